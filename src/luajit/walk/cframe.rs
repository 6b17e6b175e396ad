//! The frame that the interpreter keeps on the C stack for each call into it.

use super::frame::VmSlot;
use super::machine::Machine;
use crate::luajit::Memory;
use crate::luajit::arch::cframe::ALIGNMENT;
use crate::luajit::arch::{self, NativeFrame, Registers, interpreter};
use crate::luajit::heap::{Activity, Heap};
use crate::luajit::layout::{Layout, kind};

/// How far above the stack pointer a C frame can be: past a trace's spills and saved registers.
const NEAR: u64 = 4096;
/// How far we search past frames that cannot be unwound. A guard page ends the search sooner.
const FAR: u64 = 32 << 10;
/// LuaJIT refuses to nest deeper than 200.
const NESTING: usize = 1024;

/// Why a run of native frames ended short of the root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Interpreter,
    Generated,
    Lost,
    Detached,
}

pub struct CFrame<'a, M> {
    pub heap: Heap<'a, M>,
    pub address: u64,
    pub thread: u64,
    pub global: u64,
    pub vm: VmSlot,
}

impl<'a, M: Machine> CFrame<'a, M> {
    /// The one that is where it usually is. `expected` is an address known to hold one, or 0.
    pub(super) fn likely(machine: &'a M, sp: u64, stop: Stop, expected: u64) -> Option<Self> {
        match stop {
            Stop::Interpreter => Self::of_any_vm(machine, sp, expected),
            Stop::Generated if expected.wrapping_sub(sp) < NEAR => {
                Self::of_any_vm(machine, expected, expected)
            }
            _ => None,
        }
    }

    /// That of the trace which `frame` is in, if the VM is the usual one. A search would take the
    /// trace's spilled values for pointers.
    pub(super) fn of_usual_trace(machine: &'a M, frame: &NativeFrame) -> Option<Self> {
        let global = machine.usual_global()?;
        // Any other layout would make wild pointers of the VM's fields.
        let layout = machine.layouts().next().filter(|_| machine.layouts().nth(1).is_none())?;
        let heap = Heap { memory: machine, layout };
        let address = heap.likely_cframe(global);
        (address.wrapping_sub(frame.registers.sp) < NEAR).then_some(())?;
        let cframe = Self::at(machine, layout, address, 0).filter(|it| it.global == global)?;
        let is_in = |number| {
            heap.trace(global, number).is_some_and(|it| it.code.contains(&frame.address()))
        };
        let is_announced =
            matches!(heap.activity(global)?, Activity::Trace(number) if is_in(number));
        let is_own = cframe.has_lua_frames()?
            && (is_announced || machine.trace_at(cframe.vm, frame.address()).is_some_and(is_in));
        is_own.then_some(cframe)
    }

    /// The nearest one at or above `sp`.
    pub(super) fn search(machine: &'a M, sp: u64, stop: Stop, expected: u64) -> Option<Self> {
        machine.expect_wild_pointers();
        let reach = if stop == Stop::Interpreter { NEAR } else { FAR };
        let first = sp.checked_next_multiple_of(ALIGNMENT)?;
        let addresses = (first..first.checked_add(reach)?).step_by(ALIGNMENT as usize);
        addresses
            .take_while(|&address| machine.u8(address).is_some())
            .find_map(|address| Self::of_any_vm(machine, address, expected))
    }

    /// The innermost one on the thread's own stack. While the thread runs on another, that one is
    /// within a call that has yet to return.
    #[cold]
    pub(super) fn on_own_stack(machine: &'a M) -> Option<Self> {
        machine.expect_wild_pointers();
        let top = machine.own_stack() / ALIGNMENT;
        let addresses = (top.checked_sub(FAR / ALIGNMENT)?..top).rev().map(|at| at * ALIGNMENT);
        let outermost = addresses
            .take_while(|&address| machine.u8(address).is_some())
            .find_map(|address| Self::of_any_vm(machine, address, 0))?;
        let innermost = outermost.heap.likely_cframe(outermost.global);
        let is_on_it = outermost.address.checked_sub(innermost)? < 8 * FAR;
        is_on_it.then(|| Self::of_any_vm(machine, innermost, 0))?
    }

    /// Stands in for the one that a yielded coroutine lacks. It has no address.
    pub(super) fn of_yielded(machine: &'a M, thread: u64) -> Option<Self> {
        machine.layouts().find_map(|layout| {
            let heap = Heap { memory: machine, layout };
            let global = heap.global_of(thread).filter(|_| heap.has_yielded(thread))?;
            Some(Self { heap, address: 0, thread, global, vm: machine.vm(global, layout)? })
        })
    }

    fn of_any_vm(machine: &'a M, address: u64, expected: u64) -> Option<Self> {
        machine.layouts().find_map(|layout| Self::at(machine, layout, address, expected))
    }

    /// A candidate is proved by the coroutine that it names pointing back at it.
    fn at(machine: &'a M, layout: &'a Layout, address: u64, expected: u64) -> Option<Self> {
        let heap = Heap { memory: machine, layout };
        let thread = heap.reference(address.checked_add(layout.objects.cframe_thread)?)?;
        if !heap.is(thread, kind::THREAD) {
            return None;
        }
        let mut chain = std::iter::successors(heap.cframe_of(thread), |&cframe| {
            (cframe != 0).then(|| previous(heap, cframe))?
        })
        .take(NESTING);
        if address != expected && !chain.any(|cframe| cframe == address) {
            return None;
        }
        let global = heap.global_of(thread)?;
        let cframe = Self { heap, address, thread, global, vm: 0 };
        match machine.vm(global, layout) {
            Some(vm) => Some(Self { vm, ..cframe }),
            // A VM that is still being made runs no Lua, and can be crossed.
            None => (!cframe.has_lua_frames()?).then_some(cframe),
        }
    }
}

impl<M: Memory> CFrame<'_, M> {
    /// The same coroutine's next one, or 0.
    pub fn previous(&self) -> Option<u64> {
        previous(self.heap, self.address)
    }

    /// False for the protected calls that LuaJIT makes into its own parser and compiler.
    #[inline(always)]
    pub fn has_lua_frames(&self) -> Option<bool> {
        let results =
            self.heap.memory.u32(self.address + self.heap.layout.objects.cframe_results)?;
        Some(results as i32 >= 0)
    }

    #[inline(always)]
    pub fn saved_pc(&self) -> Option<u64> {
        self.heap.reference(self.address + self.heap.layout.objects.cframe_pc)
    }

    /// Whether the coroutine has Lua frames under an earlier C frame.
    pub fn has_frames_below(&self) -> Option<bool> {
        let mut address = self.previous()?;
        for _ in 0..NESTING {
            let earlier = CFrame { address, ..*self };
            if address == 0 || earlier.has_lua_frames()? {
                break;
            }
            address = earlier.previous()?;
        }
        Some(address != 0)
    }

    pub fn caller(&self) -> Option<NativeFrame> {
        arch::cframe::caller(self.heap.memory, self.address, self.heap.layout.cframe_size)
    }
}

/// The caller of a C frame that its coroutine does not point at: one that a callback has yet to
/// fill or has left, or one that an error is passing. `registers` are the interpreter's, in a call.
#[cold]
pub(super) fn caller_of_unlinked(
    machine: &impl Machine,
    registers: Registers,
) -> Option<NativeFrame> {
    let layout =
        machine.layouts().find(|layout| layout.interpreter.contains(&(registers.pc - 1)))?;
    let (heap, address) = (Heap { memory: machine, layout }, registers.sp & arch::ADDRESS_MASK);
    let is_one = machine.vm(interpreter::global_of_callback(machine, registers), layout).is_some()
        || heap.is(heap.reference(address + layout.objects.cframe_thread)?, kind::THREAD);
    let caller = arch::cframe::caller(machine, address, layout.cframe_size)?;
    (is_one && arch::follows_call(machine, caller.registers.pc)).then_some(caller)
}

fn previous<M: Memory>(heap: Heap<M>, cframe: u64) -> Option<u64> {
    Some(heap.pointer(cframe + heap.layout.cframe_previous)? & !3)
}
