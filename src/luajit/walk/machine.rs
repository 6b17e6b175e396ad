//! What a walk needs from the process around it.

use super::frame::{RawFrame, VmSlot};
use crate::luajit::Memory;
use crate::luajit::arch::{NativeFrame, Registers};
use crate::luajit::heap::Trace;
use crate::luajit::layout::Layout;

/// Where a walk starts.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// At any instruction.
    Interrupted(NativeFrame),
    /// In a call from the VM or its API, before which the VM has saved its place.
    /// `cframe` is that of the coroutine that the VM believes to be running, or 0.
    Called { registers: Registers, cframe: u64 },
    /// In a call from the VM that waits, so that what the VM is doing may be another's work.
    Waiting(NativeFrame),
}

pub enum Code {
    Interpreter,
    Native,
    /// The profiler's own, which is unwound and not shown.
    Profiler,
    /// In no loaded object: a trace, or another compiler's work.
    Generated,
}

pub enum Step {
    Caller,
    /// The same, from the function that lands exceptions, which ends by rewriting its own frame.
    CallerOfThrow,
    /// What a signal has interrupted, or what waits on another stack for this one to end.
    OtherStack,
    Root,
    /// The bottom of a stack that was made for a function, and does not say for whom.
    Detached,
    Lost,
}

/// The process around the VMs.
pub trait Machine: Memory {
    /// Every LuaJIT in the process.
    fn layouts(&self) -> impl Iterator<Item = &Layout>;
    fn vm(&self, global: u64, layout: &Layout) -> Option<VmSlot>;
    /// A guess at the global state of the innermost VM, which may be gone.
    fn usual_global(&self) -> Option<u64> {
        None
    }
    /// Whether threads take turns in the VM, as far as their walks have shown.
    fn is_shared(&self, vm: VmSlot) -> bool;
    /// Warns that the reads to come are guesses.
    fn expect_wild_pointers(&self);
    fn code(&self, address: u64) -> Code;
    fn are_in_one_object(&self, addresses: [u64; 2]) -> bool;
    /// Makes `frame` its caller's, if it has one, by the stack in `memory`.
    fn step(&self, memory: &impl Memory, frame: &mut NativeFrame) -> Step;
    /// About where the stack that this thread was started on begins.
    fn own_stack(&self) -> u64;
    /// The trace whose machine code holds `address`.
    fn trace_at(&self, vm: VmSlot, address: u64) -> Option<u32>;
    /// The frames that `trace` runs at `address`, leaf first, down to the one at its base.
    fn inlined(
        &self,
        vm: VmSlot,
        trace: &Trace,
        address: u64,
    ) -> Option<impl Iterator<Item = RawFrame>>;
}
