//! What machine code itself tells of where a function returns to.

use iced_x86::{Decoder, FlowControl};

use super::emulator::Emulator;
use super::native_frame::NativeFrame;
use crate::luajit::Memory;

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

/// Whether the code at a return address only hands the result to another function.
pub fn passes_result_on(memory: &impl Memory, address: u64) -> bool {
    // mov edi, eax or mov rdi, rax; call
    matches!(memory.array(address), Some([0x89, 0xc7, 0xe8, _] | [0x48, 0x89, 0xc7, 0xe8]))
}

/// For following the code of `frame` to its return.
pub fn begin(frame: &NativeFrame) -> Emulator {
    let mut emulator = Emulator::new(*frame);
    emulator.skips_copies = true;
    emulator
}

/// Any computed jump is taken for one, if the checks of its return hold.
pub fn may_be_tail_call(_: &impl Memory, _jump: u64) -> bool {
    true
}

pub fn take_return_address(emulator: &mut Emulator, memory: &impl Memory) -> Option<u64> {
    emulator.pop(memory)
}

/// Past a call that never returns, the code is another function's, and ends out of line.
pub fn end(emulator: &Emulator) -> Option<NativeFrame> {
    Some(emulator.frame).filter(|it| it.registers.sp.is_multiple_of(16))
}

/// That of a running `function` which keeps one, found by the direct call of it that is above `sp`.
pub fn frame_pointer_of(memory: &impl Memory, sp: u64, function: u64) -> Option<u64> {
    const LARGEST_FRAME: u64 = 32 << 10;
    let calls_it = |address: u64| {
        let start = address.checked_sub(5)?;
        let call = Decoder::with_ip(64, &memory.array::<5>(start)?, start, 0).decode();
        Some(call.is_call_near() && call.near_branch_target() == function)
    };
    let places = (sp.checked_next_multiple_of(16)?..sp.checked_add(LARGEST_FRAME)?).step_by(16);
    let mut returns = places.map_while(|place| Some((place, memory.u64(place + 8)?)));
    returns.find(|&(_, address)| calls_it(address) == Some(true)).map(|(place, _)| place)
}
