//! What machine code itself tells of where a function returns to.

use super::emulator::Emulator;
use super::native_frame::{LINK, NativeFrame};
use crate::arch::aarch64::{Branch, Instruction};
use crate::luajit::Memory;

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

/// For following the code of `frame` to its return.
pub fn begin(frame: &NativeFrame) -> Emulator {
    let mut emulator = Emulator::new(*frame);
    emulator.frame.set(LINK, frame.link());
    emulator
}

/// Only a tail call goes through these two registers, as in the linker's stubs.
pub fn may_be_tail_call(memory: &impl Memory, jump: u64) -> bool {
    matches!(branch_at(memory, jump), Some(Branch::JumpTo(16 | 17)))
}

pub fn take_return_address(emulator: &mut Emulator, _: &impl Memory) -> Option<u64> {
    emulator.frame.get(LINK).map(NativeFrame::unsigned)
}

pub fn end(emulator: &Emulator) -> Option<NativeFrame> {
    let mut frame = emulator.frame;
    frame.set_return_slot(emulator.link_slot);
    Some(frame)
}

/// A frame record can lie anywhere in its frame, so nothing above `sp` proves one.
pub fn frame_pointer_of(_: &impl Memory, _sp: u64, _function: u64) -> Option<u64> {
    None
}
