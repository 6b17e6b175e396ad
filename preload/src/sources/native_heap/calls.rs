//! What is done around each call of an allocator that its gate has stopped.

use std::sync::atomic::Ordering::Relaxed;

use ljprof_core::event::HeapKind;

use super::countdown;
use super::live::{self, FILTER};
use super::sampler::Chosen;
use super::state::NATIVE_HEAP;
use crate::pipeline::PIPELINE;
use crate::sources::nesting;
use crate::sys::arch::Gate;
use crate::sys::{guard, local, process};

/// For a function whose first argument is a size, and that calls no other of those that are patched.
pub fn countdown_gate() -> Gate {
    // With musl, each thread can have the word at another distance.
    if cfg!(target_env = "musl") {
        return Gate::Always;
    }
    Gate::Countdown(local::with(|local| local.native.countdown.as_ptr() as u64))
}

/// For a function that frees its first argument, or its second.
pub fn filter_gate(is_second: bool) -> Gate {
    Gate::Filter { is_second, start: FILTER.as_ptr() as u64, mask: FILTER.len() as u32 - 1 }
}

/// `call` gives the new block, or 0.
#[inline(always)]
pub fn allocate(heap: HeapKind, size: u64, call: impl FnOnce() -> u64) -> u64 {
    let block = nesting::nested(call);
    if block != 0 && !countdown::lets_pass(size) {
        consider(heap, block, size);
    }
    block
}

/// To be called first, since another thread can have the address as soon as it is free.
#[inline(always)]
pub fn free(block: u64) {
    if live::may_hold(block) {
        take(block).inspect(|&id| report_free(id));
    }
}

#[inline(always)]
pub fn reallocate(old: u64, size: u64, call: impl FnOnce() -> u64) -> u64 {
    let id = if live::may_hold(old) { take(old) } else { None };
    allocate(HeapKind::Malloc, size, || {
        let new = call();
        match id {
            Some(id) if new == 0 && size != 0 => remember(old, id),
            Some(id) => report_free(id),
            None => {}
        }
        new
    })
}

/// For when no recording follows them any longer.
pub fn forget_blocks() {
    NATIVE_HEAP.get().inspect(|state| state.live.clear());
}

#[cold]
fn consider(heap: HeapKind, block: u64, size: u64) {
    let Some((pipeline, state)) = PIPELINE.get().zip(NATIVE_HEAP.get()) else { return };
    let wanted = if guard::has_failed() { 0 } else { pipeline.native.interval.load(Relaxed) };
    // All of our code on a host's thread postpones cancellation.
    let is_the_hosts = local::with(|local| {
        ![&local.is_ours, &local.postpones_cancellation, &local.native.is_nested]
            .iter()
            .any(|it| it.load(Relaxed))
    });
    if let Some(interval) = countdown::choose(size, wanted)
        && is_the_hosts
        && process::is_current()
        && let Some(id) = state.samplers.record(pipeline, Chosen { heap, size, interval })
    {
        remember(block, id);
    }
}

#[cold]
fn remember(block: u64, id: u64) {
    guard::contain(|| NATIVE_HEAP.get()?.live.insert(block, id))
        .flatten()
        .inspect(|&id| report_free(id));
}

#[cold]
fn take(block: u64) -> Option<u64> {
    guard::contain(|| NATIVE_HEAP.get()?.live.remove(block))?
}

#[cold]
fn report_free(id: u64) {
    guard::contain(|| PIPELINE.get().inspect(|pipeline| pipeline.native.note_free(id)));
}
