//! What machine code itself tells of where a function returns to.

use super::emulator::Emulator;
use super::native_frame::{LINK, NativeFrame};
use crate::arch::aarch64::{Branch, Instruction};
use crate::luajit::Memory;
use crate::luajit::arch::flow::Flow;

const MOST_INSTRUCTIONS: usize = 512;

fn branch_at(memory: &impl Memory, address: u64) -> Option<Branch> {
    Instruction(memory.u32(address).filter(|_| address.is_multiple_of(Instruction::SIZE))?).branch()
}

/// Whether a call instruction ends at `address`.
pub fn follows_call(memory: &impl Memory, address: u64) -> bool {
    matches!(
        branch_at(memory, address.wrapping_sub(Instruction::SIZE)),
        Some(Branch::Call(_) | Branch::CallTo(_))
    )
}

/// Whether the code at a return address only hands the result to another function.
pub fn passes_result_on(memory: &impl Memory, address: u64) -> bool {
    matches!(branch_at(memory, address), Some(Branch::Call(_)))
}

/// The caller of a function that has no usable unwind entry, found by following its code to a
/// return. Every path there takes the same off the stack, so any will do.
pub fn caller_by_code(memory: &impl Memory, frame: &NativeFrame) -> Option<NativeFrame> {
    let mut emulator = Emulator::new(*frame);
    emulator.frame.set(LINK, frame.link());
    // A bit for each branch, which goes the other way each time, and so leaves any loop.
    let mut turns = 0_u128;
    for _ in 0..MOST_INSTRUCTIONS {
        let before = emulator.frame.registers.pc;
        let flow = emulator.step(memory)?;
        let pc = emulator.frame.registers.pc;
        let returns_to = match flow {
            Flow::Next => continue,
            Flow::Branch { target, .. } => {
                let turn = 1 << (pc % 127);
                emulator.frame.registers.pc = if turns & turn == 0 { pc } else { target };
                turns ^= turn;
                continue;
            }
            Flow::Call { .. } => {
                emulator.frame.return_to(pc);
                continue;
            }
            _ if emulator.has_jumped_to_popped(&flow) => {
                emulator.frame.is_running = true;
                return Some(emulator.frame);
            }
            // Only a tail call goes through these two, as in the linker's stubs.
            Flow::ComputedJump
                if matches!(branch_at(memory, before), Some(Branch::JumpTo(16 | 17))) =>
            {
                NativeFrame::unsigned(emulator.frame.get(LINK)?)
            }
            Flow::ComputedJump => continue,
            Flow::Return => pc,
        };
        emulator.frame.return_to(returns_to);
        emulator.frame.set_return_slot(emulator.link_slot);
        return follows_call(memory, returns_to).then_some(emulator.frame);
    }
    None
}

/// A frame record can lie anywhere in its frame, so nothing above `sp` proves one.
pub fn frame_pointer_of(_: &impl Memory, _sp: u64, _function: u64) -> Option<u64> {
    None
}
