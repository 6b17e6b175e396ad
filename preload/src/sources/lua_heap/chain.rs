//! Our place in a VM's chain of allocators.
//!
//! The VM's pointer to its allocator is only ever changed by a compare-and-swap, from one way into
//! our hook to another. So any thread may do that, and a wrapper that the host sets always stays.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::hook::{HOOKS, Hook};
use crate::registry::vms::{SLOTS, Vm};
use crate::sys::arch::{self, STUB_SIZE, THUNK_SIZE};

/// So many VMs have a stub to themselves. The rest share one, behind their thunks.
pub const OWN_STUBS: usize = 64;

arch::thunks!(HOOKS: [Hook; SLOTS]);

unsafe extern "C" {
    static ljprof_thunks: u8;
    static ljprof_stubs: u8;
}

/// The allocator behind a hook. A host can hand one VM's allocator to another, which must not
/// then call the first one's hook: from another thread, or after the first has closed.
pub fn behind(allocator: usize) -> usize {
    let by_thunk = allocator.wrapping_sub(&raw const ljprof_thunks as usize) / THUNK_SIZE;
    let by_stub = allocator.wrapping_sub(&raw const ljprof_stubs as usize) / STUB_SIZE;
    let hook = HOOKS.get(by_thunk).or(HOOKS[..OWN_STUBS].get(by_stub));
    hook.map_or(allocator, |hook| hook.original.load(SeqCst))
}

pub fn is_in_stub(address: u64) -> bool {
    (address as usize).wrapping_sub(&raw const ljprof_stubs as usize) < (OWN_STUBS + 1) * STUB_SIZE
}

/// Where a VM points to its allocator.
pub fn address_in(vm: &Vm) -> u64 {
    vm.global + vm.build.layout.global.allocator()
}

/// # Safety
/// The address must be from [`address_in`], and that VM's memory must stay while the result is used.
pub unsafe fn pointer_at<'a>(address: u64) -> &'a AtomicUsize {
    // SAFETY: the word is aligned, and LuaJIT reads and writes it whole.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }
}

impl Hook {
    pub fn thunk(&self) -> usize {
        &raw const ljprof_thunks as usize + self.slot() * THUNK_SIZE
    }

    /// The entry that samples.
    pub fn stub(&self) -> usize {
        &raw const ljprof_stubs as usize + self.slot().min(OWN_STUBS) * STUB_SIZE
    }

    /// Whether a VM with this allocator has no wrapper in front of us.
    pub fn is_first(&self, allocator: usize) -> bool {
        [self.thunk(), self.stub(), self.original.load(SeqCst)].contains(&allocator)
    }

    /// Has the VM call the current entry with no thunk, if that needs none.
    pub fn take_shortcut(&self, pointer: &AtomicUsize) {
        let entry = self.entry.load(SeqCst);
        let is_own_stub = entry == self.stub() && self.slot() < OWN_STUBS;
        if self.has_shortcuts.load(Relaxed) && (is_own_stub || entry == self.original.load(SeqCst))
        {
            self.lead_to(entry, pointer);
        }
    }

    /// Has the VM call the thunk. Calls for one hook must not overlap.
    pub fn step_in(&self, pointer: &AtomicUsize) {
        if self.is_known.load(SeqCst) {
            return self.lead_to(self.thunk(), pointer);
        }
        // Whatever the VM has by now cannot lead to us, so we can go in front of it.
        _ = pointer.fetch_update(SeqCst, SeqCst, |current| {
            self.original.store(behind(current), SeqCst);
            Some(self.thunk())
        });
        self.is_known.store(true, SeqCst);
    }

    pub fn step_out(&self, pointer: &AtomicUsize) {
        self.lead_to(self.original.load(SeqCst), pointer);
    }

    fn lead_to(&self, address: usize, pointer: &AtomicUsize) {
        _ = pointer.fetch_update(SeqCst, SeqCst, |now| self.is_first(now).then_some(address));
    }
}
