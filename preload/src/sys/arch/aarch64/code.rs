//! The machine code of a patch, which replaces one instruction.

use std::arch::asm;
use std::ops::Range;

use ljprof_core::arch::aarch64::{Branch, Instruction};

pub const JUMP_SIZE: usize = 4;
/// A jump spans a little more, which leaves room for the stubs themselves.
pub const JUMP_REACH: u64 = 127 << 20;
/// Four of them are no instruction.
pub const PADDING: u8 = 0;

pub fn jump(from: u64, to: u64) -> [u8; JUMP_SIZE] {
    (0x1400_0000 | (to.wrapping_sub(from) >> 2) as u32 & 0x03ff_ffff).to_le_bytes()
}

pub(super) fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Puts a constant in a register.
pub(super) fn constant(register: u32, value: u64) -> [u32; 4] {
    const FIRST_PART: u32 = 0xd280_0000;
    const LATER_PART: u32 = 0xf280_0000;
    [0, 1, 2, 3].map(|part| {
        let bits = u32::from((value >> (16 * part)) as u16);
        (if part == 0 { FIRST_PART } else { LATER_PART }) | part << 21 | bits << 5 | register
    })
}

fn first(code: &[u8]) -> Option<Instruction> {
    Instruction::each(code, 0).next().map(|it| it.1)
}

/// How far into a function its jump goes. An indirect call can only land on its first instruction,
/// if that is a landing.
pub fn site_of(code: &[u8]) -> u64 {
    let is_landing = first(code).is_some_and(|it| it.is_landing() || it.unsigning().is_some());
    if is_landing { Instruction::SIZE } else { 0 }
}

/// Undoes what the function does before that, which may be to sign its return address.
pub fn before_stub(code: &[u8]) -> Vec<u8> {
    bytes(first(code).and_then(Instruction::unsigning).map(|it| it.0))
}

/// Goes to `target`, with `context` as a sixth argument.
pub fn stub(target: u64, context: u64) -> Vec<u8> {
    const JUMP_TO_X16: u32 = 0xd61f_0200;
    bytes(constant(5, context).into_iter().chain(constant(16, target)).chain([JUMP_TO_X16]))
}

/// Code for the address `to`, which runs the function `code` once a jump has replaced its site.
pub fn move_entry(code: &[u8], entry: u64, to: u64) -> Option<Vec<u8>> {
    let site = entry + site_of(code);
    let (_, it) = Instruction::each(code, entry).find(|it| it.0 == site)?;
    // Such a branch would come to the stub with other values in the registers.
    let leads_back = |(address, it): (u64, Instruction)| matches!(it.branch(), Some(Branch::Conditional(distance)) if address.wrapping_add_signed(distance) == site);
    if it.traps() || it.is_literal_load() || Instruction::each(code, entry).any(leads_back) {
        return None;
    }
    let mut moved = code[..(site - entry) as usize].to_vec();
    let jump_to = |moved: &mut Vec<u8>, target: u64| {
        let from = to + moved.len() as u64;
        (from.abs_diff(target) < 128 << 20).then(|| moved.extend(jump(from, target)))
    };
    match (it.branch(), it.relative_address(site)) {
        (Some(Branch::Call(_) | Branch::CallTo(_)), _) => return None,
        (Some(Branch::Jump(distance)), _) => {
            jump_to(&mut moved, site.wrapping_add_signed(distance))?
        }
        (Some(Branch::Conditional(distance)), _) => {
            let field = ((1 << it.distance_bits()) - 1) << 5;
            moved.extend(bytes([it.0 & !field | 2 << 5]));
            jump_to(&mut moved, site + Instruction::SIZE)?;
            jump_to(&mut moved, site.wrapping_add_signed(distance))?;
        }
        (_, address) => {
            moved.extend(
                address.map_or(bytes([it.0]), |address| bytes(constant(it.field(0, 5), address))),
            );
            jump_to(&mut moved, site + Instruction::SIZE)?;
        }
    }
    Some(moved)
}

/// Makes new code the one that is run: the caches of data and of instructions are apart.
pub fn publish_code(code: Range<u64>) {
    const SHORTEST_LINE: usize = 16;
    let lines = || (code.start & !15..code.end).step_by(SHORTEST_LINE);
    // SAFETY: these change no memory, and the caller has just written to these addresses.
    unsafe {
        lines().for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack)));
        asm!("dsb ish", options(nostack));
        lines().for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack)));
        asm!("dsb ish", "isb", options(nostack));
    }
}
