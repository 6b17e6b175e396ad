//! The machine code of a patch.

use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, Decoder, FlowControl, Instruction, InstructionBlock,
};

pub const JUMP_SIZE: usize = 5;
/// A jump spans twice this, which leaves room for the moved instructions' own operands.
pub const JUMP_REACH: u64 = 1 << 30;
/// A breakpoint.
pub const PADDING: u8 = 0xcc;

pub fn jump(from: u64, to: u64) -> [u8; JUMP_SIZE] {
    let [a, b, c, d] = (to.wrapping_sub(from + JUMP_SIZE as u64) as u32).to_le_bytes();
    [0xe9, a, b, c, d]
}

/// How far into a function its jump goes.
pub fn site_of(_code: &[u8]) -> u64 {
    0
}

/// Undoes what the function does before that.
pub fn before_stub(_code: &[u8]) -> Vec<u8> {
    Vec::new()
}

/// Makes new code the one that is run, which this processor does by itself.
pub fn publish_code(_: std::ops::Range<u64>) {}

/// Goes to `target`, with `context` as a sixth argument.
pub fn stub(target: u64, context: u64) -> Vec<u8> {
    const MOVE_TO_R9: &[u8] = &[0x49, 0xb9];
    const JUMP_TO_NEXT_WORD: &[u8] = &[0xff, 0x25, 0, 0, 0, 0];
    [MOVE_TO_R9, &context.to_le_bytes(), JUMP_TO_NEXT_WORD, &target.to_le_bytes()].concat()
}

/// Code for the address `to`, which runs the function `code` once a jump has replaced its start.
pub fn move_entry(code: &[u8], entry: u64, to: u64) -> Option<Vec<u8>> {
    let instructions = || Decoder::with_ip(64, code, entry, 0).into_iter();
    let is_moved = |instruction: &Instruction| instruction.ip() < entry + JUMP_SIZE as u64;
    let mut moved: Vec<_> = instructions().take_while(is_moved).collect();
    let (last, earlier) = moved.split_last()?;
    let rest = last.next_ip();
    // A breakpoint, a call that would return to our stub, or a function too short for the jump.
    let is_unfit = |instruction: &Instruction| {
        !matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
    };
    let ends_badly = is_unfit(last) && last.flow_control() != FlowControl::UnconditionalBranch;
    let is_landed_on = instructions().any(|i| (entry + 1..rest).contains(&i.near_branch_target()));
    if earlier.iter().any(is_unfit) || ends_badly || is_landed_on {
        return None;
    }
    // Most entries can be copied, and the encoder's tables take a millisecond to set up.
    let is_plain = |instruction: &Instruction| {
        instruction.flow_control() == FlowControl::Next && !instruction.is_ip_rel_memory_operand()
    };
    if moved.iter().all(is_plain) {
        let length = rest - entry;
        return Some([&code[..length as usize], &jump(to + length, rest)].concat());
    }
    moved.push(Instruction::with_branch(Code::Jmp_rel32_64, rest).ok()?);
    let block = InstructionBlock::new(&moved, to);
    Some(BlockEncoder::encode(64, block, BlockEncoderOptions::NONE).ok()?.code_buffer)
}
