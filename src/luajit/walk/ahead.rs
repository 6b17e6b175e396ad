//! Looks a few instructions ahead, out of a moment at which the VM is between two states.
//!
//! While the interpreter enters or leaves a C frame, a coroutine or a call, its registers, its C
//! frame and the coroutine disagree. What it is about to do is certain, though, and soon they agree.
//! The same goes for the C stack while an exception lands.

use super::frame::{RawFrame, VmSlot};
use super::machine::{Code, Machine, Step};
use crate::luajit::Memory;
use crate::luajit::arch::{Emulator, Flow, NativeFrame};
use crate::luajit::heap::Trace;
use crate::luajit::layout::Layout;
use crate::luajit::memory::Writes;

const MOST_INSTRUCTIONS: usize = 512;
/// One that is more calls away from landing has rewritten nothing yet.
const MOST_CALLS: usize = 8;
const MOST_ATTEMPTS: usize = 6;

/// The process as it is about to be.
pub(super) struct Ahead<'a, M> {
    machine: &'a M,
    writes: &'a Writes,
}

/// The moment at which an exception lands, if it is about to.
#[cold]
pub(super) fn land(memory: &impl Memory, frame: NativeFrame) -> Option<Emulator> {
    let mut emulator = Emulator::new(frame);
    let mut calls = 0;
    for _ in 0..MOST_INSTRUCTIONS {
        let flow = emulator.run(memory)?;
        if emulator.has_jumped_to_popped(&flow) {
            return Some(emulator);
        }
        if let Flow::Call { target } = flow {
            calls += 1;
            emulator.enter(target.filter(|_| calls <= MOST_CALLS)?)?;
        }
    }
    None
}

/// Offers `attempt` each coming call, return and dispatch of a bytecode, until it takes one.
#[cold]
pub(super) fn settle<M: Machine, T>(
    machine: &M,
    mut emulator: Emulator,
    mut attempt: impl FnMut(&Ahead<M>, NativeFrame) -> Option<T>,
) -> Option<T> {
    let (mut flow, mut attempts) = (Flow::Next, 0);
    for _ in 0..MOST_INSTRUCTIONS {
        let mut frame = emulator.frame;
        let is_native = matches!(machine.code(frame.registers.pc), Code::Native | Code::Profiler);
        if let Flow::Call { .. } = flow {
            frame.return_to(frame.registers.pc);
        }
        if is_native || !matches!(flow, Flow::Next | Flow::Branch { .. }) {
            let taken = attempt(&Ahead { machine, writes: &emulator.writes }, frame);
            attempts += 1;
            if taken.is_some() || is_native || attempts == MOST_ATTEMPTS {
                return taken;
            }
        }
        if let Flow::Call { target } = flow {
            emulator.enter(target?)?;
        }
        flow = emulator.run(machine)?;
    }
    None
}

impl<M: Memory> Memory for Ahead<'_, M> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.writes.read(self.machine, address, into)
    }
}

impl<M: Machine> Machine for Ahead<'_, M> {
    fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.machine.layouts()
    }

    fn vm(&self, global: u64, layout: &Layout) -> Option<VmSlot> {
        self.machine.vm(global, layout)
    }

    fn is_shared(&self, vm: VmSlot) -> bool {
        self.machine.is_shared(vm)
    }

    fn expect_wild_pointers(&self) {
        self.machine.expect_wild_pointers();
    }

    fn code(&self, address: u64) -> Code {
        self.machine.code(address)
    }

    fn are_in_one_object(&self, addresses: [u64; 2]) -> bool {
        self.machine.are_in_one_object(addresses)
    }

    fn step(&self, memory: &impl Memory, frame: &mut NativeFrame) -> Step {
        self.machine.step(memory, frame)
    }

    fn own_stack(&self) -> u64 {
        self.machine.own_stack()
    }

    fn trace_at(&self, vm: VmSlot, address: u64) -> Option<u32> {
        self.machine.trace_at(vm, address)
    }

    fn inlined(
        &self,
        vm: VmSlot,
        trace: &Trace,
        address: u64,
    ) -> Option<impl Iterator<Item = RawFrame>> {
        self.machine.inlined(vm, trace, address)
    }
}
