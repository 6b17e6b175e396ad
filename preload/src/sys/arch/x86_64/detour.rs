//! The machine code that a running function's sites jump to.
//!
//! It undoes the function's first instructions, and tests its gate. Most calls then run a copy of
//! those instructions, and go on in the function. The rest go to a hook.

use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, Instruction, InstructionBlock, MemoryOperand, Register,
};

use super::code::{JUMP_SIZE, PADDING, stub};
use super::prologue::{CACHE_LINE, Prologue};
use super::thread::thread_pointer;
use crate::sys::arch::gates::{Detour, FILTER_SHIFT, Gate};

impl Gate {
    /// The code to run before the hook, and a test that ends in the opcode of a short jump there.
    fn code(self) -> [Vec<u8>; 2] {
        match self {
            Self::Always => [Vec::new(), vec![0xeb]],
            Self::Countdown(word) => {
                let offset = (word.wrapping_sub(thread_pointer()) as u32).to_le_bytes();
                // add or sub fs:[offset], rdi; jbe
                let change = |opcode| [&[0x64, 0x48, opcode, 0x3c, 0x25][..], &offset].concat();
                [change(0x01), [change(0x29), vec![0x76]].concat()]
            }
            Self::Filter { is_second, start, mask } => {
                let parts: [&[u8]; _] = [
                    // mov eax, esi or edi; shr eax, FILTER_SHIFT; and eax, mask
                    &[
                        0x89,
                        if is_second { 0xf0 } else { 0xf8 },
                        0xc1,
                        0xe8,
                        FILTER_SHIFT as u8,
                        0x25,
                    ],
                    &mask.to_le_bytes(),
                    // mov r11, start; cmp byte [r11 + rax], 0; jne
                    &[0x49, 0xbb],
                    &start.to_le_bytes(),
                    &[0x41, 0x80, 0x3c, 0x03, 0x00, 0x75],
                ];
                [Vec::new(), parts.concat()]
            }
        }
    }
}

/// For the function at `entry`, whose bytes are `function`, to be put at the address `start`.
/// The hook gets `context` as a sixth argument.
pub fn detour(
    function: &[u8],
    entry: u64,
    arity: usize,
    gate: Gate,
    [hook, context]: [u64; 2],
    start: u64,
) -> Option<Detour> {
    let (prologue, mut detour) = (Prologue::find(function, entry, arity)?, Detour::default());
    let ([before_hook, test], copy) = (gate.code(), copy_of(&prologue)?);
    for (&site, step) in prologue.0.iter().filter(|(_, step)| step.is_site) {
        let to_hook = [&before_hook[..], &stub(hook, context)].concat();
        // What every call runs then begins a cache line.
        let first = (detour.code.len() + to_hook.len()).next_multiple_of(CACHE_LINE as usize);
        detour.code.resize(first - to_hook.len(), PADDING);
        detour.put(start, &to_hook, entry);
        detour.jumps.push((site, start + first as u64));
        detour.encode(start, &Vec::from_iter(step.before.undo.iter().rev().copied()))?;
        let back = (first - to_hook.len()) as i64 - (detour.code.len() + test.len() + 1) as i64;
        detour.put(start, &[&test[..], &i8::try_from(back).ok()?.to_le_bytes()].concat(), entry);
        detour.original = start + detour.code.len() as u64;
        detour.encode(start, &copy)?;
    }
    Some(detour)
}

impl Detour {
    fn encode(&mut self, start: u64, instructions: &[(Instruction, u64)]) -> Option<()> {
        let (instructions, likes): (Vec<_>, Vec<_>) = instructions.iter().copied().unzip();
        let start = start + self.code.len() as u64;
        let options = BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS;
        let block =
            BlockEncoder::encode(64, InstructionBlock::new(&instructions, start), options).ok()?;
        let places =
            block.new_instruction_offsets.into_iter().zip(likes).filter(|&(at, _)| at != u32::MAX);
        self.likenesses.extend(places.map(|(offset, like)| (start + u64::from(offset), like)));
        self.code.extend(block.code_buffer);
        Some(())
    }
}

/// Each instruction comes with the address that it is like.
fn copy_of(prologue: &Prologue) -> Option<Vec<(Instruction, u64)>> {
    let jump = |to| Some((Instruction::with_branch(Code::Jmp_rel32_64, to).ok()?, to));
    let mut copy = Vec::new();
    for (&address, step) in &prologue.0 {
        let (instruction, next) = (step.instruction, step.instruction.next_ip());
        if instruction.is_call_near() {
            // It must return into the function, which has unwind tables.
            let return_address = MemoryOperand::with_base_displ(Register::RIP, next as i64);
            let mut load =
                Instruction::with2(Code::Lea_r64_m, Register::R11, return_address).ok()?;
            load.set_ip(address);
            let push = Instruction::with1(Code::Push_r64, Register::R11).ok()?;
            copy.extend([
                (load, address),
                (push, address),
                jump(instruction.near_branch_target())?,
            ]);
            continue;
        }
        copy.push((instruction, address));
        if !prologue.0.contains_key(&next) && !instruction.is_jmp_short_or_near() {
            copy.push(jump(next)?);
        }
    }
    Some(copy)
}

/// Replaces the bytes at a site with one store, which other threads see whole or not at all.
///
/// # Safety
/// It must be writable, and nobody else may be changing its cache line.
pub unsafe fn replace_at_site(site: u64, bytes: [u8; JUMP_SIZE]) {
    let start = site.min((site | (CACHE_LINE - 1)) - 7);
    // SAFETY: the word lies within the site's cache line.
    unsafe {
        let mut word = (start as *const [u8; 8]).read();
        word[(site - start) as usize..][..JUMP_SIZE].copy_from_slice(&bytes);
        std::arch::asm!("mov qword ptr [{}], {}", in(reg) start, in(reg) u64::from_le_bytes(word), options(nostack));
    }
}
