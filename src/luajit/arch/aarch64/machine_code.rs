//! Decodes a trace's machine code.

use crate::arch::aarch64::{Branch, Instruction};
use crate::luajit::Memory;
use crate::luajit::arch::{Found, Mark};

/// Puts the landmarks of a trace in `found`, in order, and counts them. `exit` tells which exit a
/// branch to an address is.
pub fn landmarks(
    _number: u32,
    (start, bytes): (u64, &[u8]),
    exit: impl Fn(u64) -> Option<u16>,
    found: &mut [Found],
) -> Option<usize> {
    let (code, mut count) = (start..start + bytes.len() as u64, 0);
    // The last `b.ls` over a few instructions: where it lands, and how much had been found.
    let mut skip = (0, 0);
    for (address, it) in Instruction::each(bytes, start) {
        let next = address + Instruction::SIZE;
        let marks = match it.branch() {
            Some(Branch::Call(_) | Branch::CallTo(_)) => [Some(Mark::Call), None],
            Some(Branch::Conditional(distance)) => {
                let target = address.wrapping_add_signed(distance);
                if code.contains(&target) {
                    skip = if it.is(0xff00_001f, 0x5400_0009) { (target, count) } else { skip };
                    continue;
                }
                // That ends a step of the collector, which no instruction asks for.
                if next == skip.0 {
                    count = count.min(skip.1);
                    continue;
                }
                [exit(target).map(Mark::Exit), None]
            }
            Some(_) => continue,
            None => arithmetic(it),
        };
        for mark in marks.into_iter().flatten() {
            *found.get_mut(count)? = (mark, (next - start) as u32);
            count += 1;
        }
    }
    Some(count)
}

/// One instruction can do two of the IR's.
fn arithmetic(it: Instruction) -> [Option<Mark>; 2] {
    let (is_comparison, is_move) = (it.register(0) == 31, it.register(5) == 31);
    let shift = (it.field(10, 6) != 0).then_some(Mark::Shift);
    let logic = [Mark::And, Mark::Or, Mark::Xor, Mark::And][it.field(29, 2) as usize];
    let mark = match it {
        _ if it.is(0xff00_0000, 0x1f00_0000) => {
            let sum = if it.bit(15) == it.bit(21) { Mark::FloatAdd } else { Mark::FloatSubtract };
            return [Some(Mark::FloatMultiply), Some(sum)];
        }
        _ if it.is(0xff20_0c00, 0x1e20_0800) => match it.field(12, 4) {
            0 => Mark::FloatMultiply,
            1 => Mark::FloatDivide,
            2 => Mark::FloatAdd,
            3 => Mark::FloatSubtract,
            _ => Mark::FloatOther,
        },
        _ if it.is(0xff20_7c00, 0x1e20_4000) => match it.field(15, 6) {
            3 | 8.. => Mark::FloatOther,
            4..=7 => Mark::Convert,
            _ => return [None; 2],
        },
        _ if it.is(0xff20_0c00, 0x1e20_0c00) => Mark::FloatOther,
        _ if it.is(0x7f20_fc00, 0x1e20_0000) && it.field(16, 3) < 6 => Mark::Convert,
        _ if is_comparison || is_move => return [None; 2],
        _ if it.is(0x1f00_0000, 0x1b00_0000) => {
            return [Some(Mark::Multiply), (it.register(10) != 31).then_some(Mark::Add)];
        }
        _ if it.is(0x1f20_0000, 0x0b00_0000) => return [shift, Some(Mark::Add)],
        _ if it.is(0x1f00_0000, 0x0a00_0000) => return [shift, Some(logic)],
        _ if it.is(0x1f80_0000, 0x1100_0000) || it.is(0x1f00_0000, 0x0b00_0000) => Mark::Add,
        _ if it.is(0x1f80_0000, 0x1200_0000) => logic,
        _ if it.is(0x1f00_0000, 0x1300_0000) || it.is(0x7fe0_f000, 0x1ac0_2000) => Mark::Shift,
        _ => return [None; 2],
    };
    [Some(mark), None]
}

/// A trace's stubs follow the instruction that loads its number. Each calls what comes before
/// that, unless it has been patched to jump to a side trace.
pub fn exit(memory: &impl Memory, stub: u64) -> Option<u16> {
    let at = |address| memory.u32(address).map(Instruction);
    let loads_number =
        |&address: &u64| at(address).is_some_and(|it| it.is(0xffe0_001f, 0x5280_0000));
    let mut stubs = (0..=u16::MAX).map_while(|back| {
        let address = stub.checked_sub(Instruction::SIZE * u64::from(back))?;
        match at(address)?.branch()? {
            Branch::Call(distance) => Some(address.wrapping_add_signed(distance)),
            Branch::Jump(_) => Some(0),
            _ => None,
        }
        .map(|shared| (address, shared))
    });
    let load = stubs.find_map(|(address, shared)| match shared {
        0 => Some(address - Instruction::SIZE).filter(loads_number),
        _ => [shared + 8, shared + 12].into_iter().find(loads_number),
    })?;
    (stub.checked_sub(load + Instruction::SIZE)? / Instruction::SIZE).try_into().ok()
}
