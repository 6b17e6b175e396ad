//! The frame that the interpreter keeps on the C stack for each call into it.

use super::frame::VmSlot;
use super::machine::Machine;
use crate::luajit::Memory;
use crate::luajit::arch::cframe::ALIGNMENT;
use crate::luajit::arch::{self, Registers};
use crate::luajit::heap::Heap;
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
}

pub struct CFrame<'a, M> {
    pub heap: Heap<'a, M>,
    pub address: u64,
    pub thread: u64,
    pub global: u64,
    pub vm: VmSlot,
}

impl<'a, M: Machine> CFrame<'a, M> {
    /// The nearest one at or above `sp`. `expected` is an address known to hold one, or 0.
    pub(super) fn find(machine: &'a M, sp: u64, stop: Stop, expected: u64) -> Option<Self> {
        let at = |address| machine.layouts().find_map(|l| Self::at(machine, l, address, expected));
        let likely = match stop {
            Stop::Interpreter => at(sp),
            Stop::Generated if expected.wrapping_sub(sp) < NEAR => at(expected),
            _ => None,
        };
        likely.or_else(|| {
            machine.expect_wild_pointers();
            let reach = if stop == Stop::Interpreter { NEAR } else { FAR };
            let first = sp.checked_next_multiple_of(ALIGNMENT)?;
            let addresses = (first..first.checked_add(reach)?).step_by(ALIGNMENT as usize);
            addresses.take_while(|&address| machine.u8(address).is_some()).find_map(at)
        })
    }

    /// A candidate is proved by the coroutine that it names pointing back at it.
    fn at(machine: &'a M, layout: &'a Layout, address: u64, expected: u64) -> Option<Self> {
        let heap = Heap { memory: machine, layout };
        let thread = heap.reference(address + layout.objects.cframe_thread)?;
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

    pub fn caller(&self) -> Option<Registers> {
        arch::cframe::caller(self.heap.memory, self.address, self.heap.layout.cframe_size)
    }
}

fn previous<M: Memory>(heap: Heap<M>, cframe: u64) -> Option<u64> {
    Some(heap.pointer(cframe + heap.layout.cframe_previous)? & !3)
}
