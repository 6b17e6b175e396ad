//! What machine code itself tells of where a function returns to.

use iced_x86::{Decoder, FlowControl};

use super::emulator::{Emulator, Flow};
use super::native_frame::NativeFrame;
use crate::luajit::Memory;

const MOST_INSTRUCTIONS: usize = 512;

/// Whether a call instruction ends at `address`.
pub fn follows_call(memory: &impl Memory, address: u64) -> bool {
    let bytes = address.checked_sub(8).and_then(|start| memory.array::<8>(start));
    let is_call = |bytes: &[u8]| {
        let it = Decoder::new(64, bytes, 0).decode();
        it.len() == bytes.len()
            && matches!(it.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
    };
    bytes.is_some_and(|bytes| [3, 6, 5, 2, 4, 1].iter().any(|&start| is_call(&bytes[start..])))
}

/// The caller of a function that has no usable unwind entry, found by following its code to a
/// return. Every path there takes the same off the stack, so any will do.
pub fn caller_by_code(memory: &impl Memory, frame: &NativeFrame) -> Option<NativeFrame> {
    let mut emulator = Emulator::new(*frame);
    // A bit for each branch, which goes the other way each time, and so leaves any loop.
    let mut turns = 0_u128;
    for _ in 0..MOST_INSTRUCTIONS {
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
            // A switch of fibers, or the landing of an exception.
            _ if emulator.has_jumped_to_popped(&flow) => {
                emulator.frame.is_running = true;
                return Some(emulator.frame);
            }
            // A tail call, if the checks below hold.
            Flow::ComputedJump => emulator.pop(memory)?,
            Flow::Return => pc,
        };
        emulator.frame.return_to(returns_to);
        // Past a call that never returns, the code is another function's, and ends out of line.
        let is_aligned = emulator.frame.registers.sp.is_multiple_of(16);
        return (is_aligned && follows_call(memory, returns_to)).then_some(emulator.frame);
    }
    None
}
