//! The loaded objects, for stack walks. Reading it is signal-safe.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};

use super::loaded::Loaded;

pub struct Table {
    /// By address.
    objects: Vec<Arc<Loaded>>,
    /// No two tables have the same.
    pub(super) generation: u64,
}

/// The newest table, and how many walks are reading one.
#[derive(Default)]
pub struct SharedTable {
    current: AtomicPtr<Table>,
    readers: AtomicUsize,
}

/// Tables that were replaced while a walk may have been reading them.
#[derive(Default)]
pub struct Retired(Vec<AtomicPtr<Table>>);

/// Keeps a table from being freed.
pub struct Lease(&'static Table, &'static AtomicUsize);

impl Deref for Lease {
    type Target = Table;

    fn deref(&self) -> &Table {
        self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.1.fetch_sub(1, SeqCst);
    }
}

impl SharedTable {
    pub fn lease(&'static self) -> Option<Lease> {
        self.readers.fetch_add(1, SeqCst);
        // SAFETY: a table is freed only when it has been replaced and then no reader is counted.
        let table = unsafe { self.current.load(SeqCst).as_ref() };
        if table.is_none() {
            self.readers.fetch_sub(1, SeqCst);
        }
        table.map(|table| Lease(table, &self.readers))
    }

    pub fn publish(&self, objects: &[Arc<Loaded>], retired: &mut Retired) {
        static PUBLISHED: AtomicU64 = AtomicU64::new(0);
        let generation = PUBLISHED.fetch_add(1, SeqCst);
        let mut table = Table { objects: objects.to_vec(), generation };
        table.objects.sort_by_key(|object| object.code.start);
        retired.0.push(self.current.swap(Box::into_raw(Box::new(table)), SeqCst).into());
        if self.readers.load(SeqCst) == 0 {
            for old in retired.0.drain(..).map(AtomicPtr::into_inner).filter(|old| !old.is_null()) {
                // SAFETY: it was boxed here, and any new reader gets the new table.
                drop(unsafe { Box::from_raw(old) });
            }
        }
    }

    /// For a forked child, in which the threads that were reading are gone.
    pub fn hand_over(&self) -> Self {
        Self { current: self.current.swap(std::ptr::null_mut(), SeqCst).into(), readers: 0.into() }
    }
}

impl Table {
    pub fn find(&self, address: u64) -> Option<&Loaded> {
        let after = self.objects.partition_point(|object| object.code.start <= address);
        Some(&**self.objects[..after].last()?).filter(|object| address < object.code.end)
    }
}
