//! What a thunk can jump to. Each takes an allocator's arguments, and then its hook.
//! Runs on the thread of its VM, within every allocation.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ljprof_core::event::Block;

use super::chain::{self, OWN_STUBS};
use super::hook::{Entry, HOOKS, Hook};
use crate::pipeline::{Demand, PIPELINE};
use crate::registry::context::{InVm, Walking};
use crate::sources::nesting::nested;
use crate::sources::threads;
use crate::sys::{arch, guard};

arch::allocator_stubs!(HOOKS: [Hook; OWN_STUBS], stopped, refused_in_stub);

pub(super) unsafe extern "C-unwind" fn reconfiguring(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
    hook: &Hook,
) -> *mut c_void {
    // SAFETY: the VM is calling its allocator.
    let in_vm = unsafe { InVm::assume() };
    if threads::run_ours(|| reconfigure(hook, in_vm)).flatten().is_none() {
        hook.pass_calls_on();
    }
    // SAFETY: every entry takes these arguments; the host's allocator ignores the last.
    unsafe {
        std::mem::transmute::<usize, Entry>(hook.entry.load(SeqCst))(
            data, block, old_size, new_size, hook,
        )
    }
}

fn reconfigure(hook: &Hook, in_vm: InVm) -> Option<()> {
    loop {
        let demand = Demand::unpack(hook.demand.load(SeqCst));
        hook.configure(in_vm, demand)?;
        let entry = match demand {
            _ if demand == Demand::default() => hook.original.load(Relaxed),
            Demand { every: true, .. } => recalling as Entry as usize,
            _ => hook.stub(),
        };
        hook.entry.store(entry, SeqCst);
        // SAFETY: the VM is calling its allocator.
        hook.take_shortcut(unsafe { chain::pointer_at(chain::address_in(hook.vm(in_vm)?)) });
        // Another thread may have asked for something else, and had its entry overwritten.
        if hook.demand.load(SeqCst) == demand.pack() {
            return Some(());
        }
    }
}

/// Takes the calls that the stub does not pass on.
unsafe extern "C-unwind" fn stopped(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
    hook: &Hook,
) -> *mut c_void {
    let entry = hook.entry.load(Relaxed);
    // SAFETY: the VM is calling its allocator, and the call is passed on once in each case. Every
    // entry takes these arguments.
    unsafe {
        if entry != hook.stub() {
            return std::mem::transmute::<usize, Entry>(entry)(
                data, block, old_size, new_size, hook,
            );
        }
        let in_vm = InVm::assume();
        if !hook.lets_pass(in_vm, block as u64, new_size as u64) {
            return recording(data, block, old_size, new_size, hook);
        }
        let new = nested(|| hook.original()(data, block, old_size, new_size));
        if new.is_null() && new_size != 0 { refused(new_size, hook, in_vm) } else { new }
    }
}

/// Only the last two arguments mean anything.
unsafe extern "C-unwind" fn refused_in_stub(
    _: *mut c_void,
    _: *mut c_void,
    _: usize,
    new_size: usize,
    hook: &Hook,
) -> *mut c_void {
    if new_size == 0 {
        return std::ptr::null_mut();
    }
    // SAFETY: the VM is calling its allocator.
    refused(new_size, hook, unsafe { InVm::assume() })
}

/// Records every call, most of them without leaving the host's stack.
unsafe extern "C-unwind" fn recalling(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
    hook: &Hook,
) -> *mut c_void {
    let old = Block { address: block as u64, size: old_size as u64 };
    // SAFETY: this is that entry, and the VM's own call is passed on in each case.
    unsafe {
        if new_size == 0 && (block.is_null() || hook.recorder_unchecked().recall_sweep(old)) {
            return hook.original()(data, block, old_size, new_size);
        }
        recalling_stack(data, block, old_size, new_size, hook)
    }
}

/// Apart, so that the path above needs no stack frame.
#[inline(never)]
unsafe extern "C-unwind" fn recalling_stack(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
    hook: &Hook,
) -> *mut c_void {
    let old = Block { address: block as u64, size: old_size as u64 };
    // SAFETY: `recalling` is the caller, and each use ends with its closure.
    let recorder = || unsafe { hook.recorder_unchecked() };
    let countdown = recorder().countdown.wrapping_sub(new_size as i64);
    // SAFETY: the VM is calling its allocator, and nothing here changes our notes on its code.
    let walking = unsafe { Walking::assume() };
    let in_vm = walking.in_vm();
    let recalled = guard::catch(|| match new_size {
        0 => recorder().recall_free(hook.vm(in_vm)?, walking, old),
        _ => recorder().recall_place(hook.vm(in_vm).filter(|_| countdown > 0)?, walking, old),
    });
    if recalled.flatten().is_none() {
        // SAFETY: the VM's own call, passed on.
        return unsafe { recording(data, block, old_size, new_size, hook) };
    }
    // SAFETY: the same.
    let new = nested(|| unsafe { hook.original()(data, block, old_size, new_size) });
    if new_size != 0 {
        if new.is_null() {
            return refused(new_size, hook, in_vm);
        }
        recorder().countdown = countdown;
        guard::catch(|| {
            recorder().complete(old, Block { address: new as u64, size: new_size as u64 })
        });
    }
    new
}

#[cold]
#[inline(never)]
fn refused(size: usize, hook: &Hook, in_vm: InVm) -> *mut c_void {
    if hook.record(in_vm, |recorder, call| recorder.refused(call, size as u64)).is_some() {
        guard::contain(|| PIPELINE.get().map(|pipeline| pipeline.flush_before_abort()));
    }
    std::ptr::null_mut()
}

#[inline(never)]
unsafe extern "C-unwind" fn recording(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
    hook: &Hook,
) -> *mut c_void {
    let old = Block { address: block as u64, size: old_size as u64 };
    let size = new_size as u64;
    // SAFETY: the VM is calling its allocator.
    let in_vm = unsafe { InVm::assume() };
    // SAFETY: the VM's own call, passed on once in each case.
    let pass_on = || unsafe { hook.original()(data, block, old_size, new_size) };
    if new_size == 0 {
        if !block.is_null() {
            hook.record(in_vm, |recorder, call| recorder.free(call, old));
        }
        return pass_on();
    }
    // The block that moves may be the Lua stack itself, so that is walked first.
    let prepared = (!block.is_null())
        .then(|| hook.record(in_vm, |recorder, call| recorder.prepare(call, old.address, size)));
    let new = nested(pass_on);
    if new.is_null() {
        return refused(new_size, hook, in_vm);
    }
    let new_block = Block { address: new as u64, size };
    hook.record(in_vm, |recorder, call| match prepared {
        Some(is_sampled) => recorder.resize(old, new_block, is_sampled == Some(true)),
        None => recorder.allocate(call, new_block),
    });
    new
}
