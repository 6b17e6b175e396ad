//! The loaded objects and their unwinder, for stack walks. Reading it is signal-safe.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Module, MustNotAllocateDuringUnwind, Unwinder,
};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::{Registers, Step};

use super::loaded::Loaded;

pub type UnwindCache = CacheX86_64<MustNotAllocateDuringUnwind>;

/// No function has a larger frame, so a step that claims one has gone astray.
const LARGEST_FRAME: u64 = 8 << 20;

pub struct Table {
    /// By address.
    objects: Vec<Arc<Loaded>>,
    unwinder: UnwinderX86_64<&'static [u8], MustNotAllocateDuringUnwind>,
}

static CURRENT: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());
static READERS: AtomicUsize = AtomicUsize::new(0);

/// Tables that were replaced while a walk may have been reading them.
#[derive(Default)]
pub struct Retired(Vec<AtomicPtr<Table>>);

/// Keeps a table from being freed.
pub struct Lease(&'static Table);

impl Deref for Lease {
    type Target = Table;

    fn deref(&self) -> &Table {
        self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        READERS.fetch_sub(1, SeqCst);
    }
}

impl Table {
    pub fn lease() -> Option<Lease> {
        READERS.fetch_add(1, SeqCst);
        // SAFETY: a table is freed only when it has been replaced and then no reader is counted.
        let table = unsafe { CURRENT.load(SeqCst).as_ref() };
        if table.is_none() {
            READERS.fetch_sub(1, SeqCst);
        }
        table.map(Lease)
    }

    pub fn publish(objects: &[Arc<Loaded>], retired: &mut Retired) {
        let mut table = Self { objects: objects.to_vec(), unwinder: UnwinderX86_64::new() };
        table.objects.sort_by_key(|object| object.code.start);
        for module in table.objects.iter().filter_map(|object| module(object)) {
            table.unwinder.add_module(module);
        }
        retired.0.push(CURRENT.swap(Box::into_raw(Box::new(table)), SeqCst).into());
        if READERS.load(SeqCst) == 0 {
            for old in retired.0.drain(..).map(AtomicPtr::into_inner).filter(|old| !old.is_null()) {
                // SAFETY: it was boxed here, and any new reader gets the new table.
                drop(unsafe { Box::from_raw(old) });
            }
        }
    }

    /// The threads that were reading are gone.
    pub fn after_fork() {
        READERS.store(0, SeqCst);
    }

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
        let frame = match FrameAddress::from_return_address(registers.pc) {
            Some(returns_to) if address != registers.pc => returns_to,
            _ => FrameAddress::from_instruction_pointer(address),
        };
        let mut next = UnwindRegsX86_64::new(registers.pc, registers.sp, registers.fp);
        let mut read = |at| memory.u64(at).ok_or(());
        match self.unwinder.unwind_frame(frame, &mut next, cache, &mut read) {
            Ok(None | Some(0)) => Step::Root,
            Ok(Some(pc)) if (1..LARGEST_FRAME).contains(&next.sp().wrapping_sub(registers.sp)) => {
                Step::Caller(Registers { pc, sp: next.sp(), fp: next.bp() })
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
