//! The loaded objects, for stack walks. Reading it is signal-safe.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};

use super::loaded::Loaded;

pub struct Table {
    /// By address.
    objects: Vec<Arc<Loaded>>,
    /// The code of each, and whether that is ours, close together for the search.
    code: Vec<(Range<u64>, bool)>,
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
        let mut objects = objects.to_vec();
        objects.sort_by_key(|object| object.code.start);
        let code = objects.iter().map(|object| (object.code.clone(), object.is_ours)).collect();
        let table = Table { objects, code, generation };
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
        Some(&self.objects[self.position(address)?])
    }

    /// `None` if no object has that code.
    #[inline]
    pub fn is_ours(&self, address: u64) -> Option<bool> {
        Some(self.code[self.position(address)?].1)
    }

    #[inline]
    fn position(&self, address: u64) -> Option<usize> {
        let after = self.code.partition_point(|(code, _)| code.start <= address);
        after.checked_sub(1).filter(|&index| address < self.code[index].0.end)
    }
}
