//! Follows machine code, on any processor.

#[cfg(target_arch = "aarch64")]
use super::aarch64::{emulator::Emulator, native_frame::NativeFrame, returns};
use super::flow::Flow;
#[cfg(not(target_arch = "aarch64"))]
use super::x86_64::{emulator::Emulator, native_frame::NativeFrame, returns};
use crate::luajit::Memory;

const MOST_INSTRUCTIONS: usize = 512;

impl NativeFrame {
    /// With the registers in which the interpreter keeps its frame and its place.
    pub fn with_vm_place(mut self, base: u64, pc: u64) -> Self {
        self.set(Self::VM_PLACE[0], Some(base));
        self.set(Self::VM_PLACE[1], Some(pc));
        self
    }

    /// An address within the running or calling instruction.
    #[inline]
    pub fn address(&self) -> u64 {
        self.registers.pc.wrapping_sub(u64::from(!self.is_running))
    }
}

impl Emulator {
    /// As `step`, taking the branches that the processor will.
    pub fn run(&mut self, memory: &impl Memory) -> Option<Flow> {
        let flow = self.step(memory)?;
        if let Flow::Branch { target, is_taken } = flow
            && is_taken?
        {
            self.frame.registers.pc = target;
        }
        Some(flow)
    }
}

/// The caller of a function that has no usable unwind entry, found by following its code to a
/// return. Every path there takes the same off the stack, so any will do.
pub fn caller_by_code(memory: &impl Memory, frame: &NativeFrame) -> Option<NativeFrame> {
    let mut emulator = returns::begin(frame);
    // A bit for each branch, which goes the other way each time, and so leaves any loop.
    let mut turns = 0_u128;
    // That of the last branch, for when this one ends in a trap, as musl's assertions do.
    let mut other_way = None;
    for _ in 0..MOST_INSTRUCTIONS {
        let before = emulator.frame.registers.pc;
        let Some(flow) = emulator.step(memory) else {
            emulator = other_way.take()?;
            continue;
        };
        let pc = emulator.frame.registers.pc;
        let returns_to = match flow {
            Flow::Next => continue,
            Flow::Branch { target, .. } => {
                let turn = 1 << (pc % 127);
                let ways = if turns & turn == 0 { [pc, target] } else { [target, pc] };
                other_way.insert(emulator.clone()).frame.registers.pc = ways[1];
                emulator.frame.registers.pc = ways[0];
                turns ^= turn;
                continue;
            }
            Flow::Call { .. } => {
                emulator.frame.return_to(pc);
                continue;
            }
            // A switch of fibers, or the landing of an exception.
            _ if emulator.has_jumped_to_popped(&flow) => {
                emulator.frame.is_running = true;
                return Some(emulator.frame);
            }
            Flow::ComputedJump if returns::may_be_tail_call(memory, before) => {
                returns::take_return_address(&mut emulator, memory)?
            }
            Flow::ComputedJump => continue,
            Flow::Return => pc,
        };
        emulator.frame.return_to(returns_to);
        return returns::end(&emulator).filter(|_| returns::follows_call(memory, returns_to));
    }
    None
}
