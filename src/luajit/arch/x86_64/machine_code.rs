//! Decodes a trace's machine code.

use iced_x86::{Decoder, FlowControl, Mnemonic, OpKind};

use crate::luajit::Memory;
use crate::luajit::arch::{Found, Mark};

/// Puts the landmarks of trace `number` in `found`, in order, and counts them. `exit` tells which
/// exit a branch to an address is.
pub fn landmarks(
    number: u32,
    (start, bytes): (u64, &[u8]),
    exit: impl Fn(u64) -> Option<u16>,
    found: &mut [Found],
) -> Option<usize> {
    use Mnemonic::*;
    let code = start..start + bytes.len() as u64;
    let (mut is_announced, mut count) = (false, 0);
    // The last `jb` over a few instructions: where it lands, and how much had been found.
    let mut skip = (0, 0);
    for instruction in Decoder::with_ip(64, bytes, start, 0) {
        let target = instruction.near_branch_target();
        let mark = match (instruction.flow_control(), instruction.mnemonic()) {
            (FlowControl::Call | FlowControl::IndirectCall, _) => Some(Mark::Call),
            (FlowControl::ConditionalBranch, Jb) if code.contains(&target) => {
                skip = (target, count);
                None
            }
            // That ends a step of the collector, which no instruction asks for.
            (FlowControl::ConditionalBranch, Jne)
                if instruction.next_ip() == skip.0 && !code.contains(&target) =>
            {
                count = count.min(skip.1);
                None
            }
            (FlowControl::ConditionalBranch, _) if !code.contains(&target) => {
                exit(target).map(Mark::Exit)
            }
            // Until a trace has written its number, any exit is its parent's.
            (_, Mov)
                if !is_announced
                    && instruction.op0_kind() == OpKind::Memory
                    && instruction.try_immediate(1).is_ok_and(|n| n == number.into()) =>
            {
                is_announced = true;
                count = 0;
                None
            }
            (_, Addsd | Addss) => Some(Mark::FloatAdd),
            (_, Subsd | Subss) => Some(Mark::FloatSubtract),
            (_, Mulsd | Mulss) => Some(Mark::FloatMultiply),
            (_, Divsd | Divss) => Some(Mark::FloatDivide),
            (_, Roundsd | Sqrtsd | Minsd | Maxsd) => Some(Mark::FloatOther),
            (_, Cvtsi2sd | Cvttsd2si | Cvtsd2ss | Cvtss2sd | Cvtsi2ss | Cvttss2si) => {
                Some(Mark::Convert)
            }
            (_, Add | Sub | Lea) => Some(Mark::Add),
            (_, Imul) => Some(Mark::Multiply),
            (_, And) => Some(Mark::And),
            (_, Or) => Some(Mark::Or),
            (_, Xor) if instruction.op0_register() != instruction.op1_register() => Some(Mark::Xor),
            (_, Shl | Shr | Sar | Rol | Ror | Shlx | Shrx | Sarx | Rorx) => Some(Mark::Shift),
            _ => None,
        };
        if let Some(mark) = mark {
            *found.get_mut(count)? = (mark, (instruction.next_ip() - start) as u32);
            count += 1;
        }
    }
    Some(count)
}

/// Exit stubs come in groups of 32. Each pushes its number's low byte, and the group the high one.
pub fn exit(memory: &impl Memory, stub: u64) -> Option<u16> {
    const PUSH: u8 = 0x6a;
    let [PUSH, low] = memory.array(stub)? else { return None };
    let [PUSH, high] = memory.array(stub + 4 * u64::from(32 - low % 32) - 2)? else { return None };
    Some(u16::from_le_bytes([low, high]))
}
