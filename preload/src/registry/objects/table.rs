//! The loaded objects and their unwinder, for stack walks. Reading it is signal-safe.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::{Registers, Step};

use super::loaded::Loaded;
use crate::sys::arch::{self, UnwindCache, Unwinder};

/// No function has a larger frame, so a step that claims one has gone astray.
const LARGEST_FRAME: u64 = 8 << 20;

pub struct Table {
    /// By address.
    objects: Vec<Arc<Loaded>>,
    unwinder: Unwinder,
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
        let mut table = Table { objects: objects.to_vec(), unwinder: Unwinder::new() };
        table.objects.sort_by_key(|object| object.code.start);
        for module in table.objects.iter().filter_map(|object| module(object)) {
            table.unwinder.add_module(module);
        }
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

    /// Unwinds one frame. `address` is `registers.pc` for an interrupted function, and just before
    /// it for one that has made a call.
    pub fn step(
        &self,
        registers: Registers,
        address: u64,
        cache: &mut UnwindCache,
        memory: &impl Memory,
    ) -> Step {
        if self.find(address).is_some_and(|object| !object.is_intact(memory)) {
            return Step::Lost;
        }
        let frame = match FrameAddress::from_return_address(registers.pc) {
            Some(returns_to) if address != registers.pc => returns_to,
            _ => FrameAddress::from_instruction_pointer(address),
        };
        match arch::unwind_frame(&self.unwinder, frame, registers, cache, memory) {
            Ok(None) => Step::Root,
            Ok(Some(caller))
                if (1..LARGEST_FRAME).contains(&caller.sp.wrapping_sub(registers.sp)) =>
            {
                Step::Caller(caller)
            }
            _ => Step::Lost,
        }
    }
}

fn module(object: &Loaded) -> Option<Module<&'static [u8]>> {
    let info = object.unwind_info?;
    let span = |address: u64, bytes: &[u8]| Some(address..address + bytes.len() as u64);
    let sections = ExplicitModuleSectionInfo {
        eh_frame_hdr_svma: span(info.index_address, info.index),
        eh_frame_hdr: Some(info.index),
        eh_frame_svma: span(info.entries_address, info.entries),
        eh_frame: Some(info.entries),
        ..Default::default()
    };
    Some(Module::new(String::new(), object.code.clone(), object.bias, sections))
}
