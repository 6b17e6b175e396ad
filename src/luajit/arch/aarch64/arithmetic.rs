//! The integer operations, apart from any registers. Values are of 32 or 64 bits.

pub const NEGATIVE: u8 = 8;
pub const ZERO: u8 = 4;
pub const CARRY: u8 = 2;
pub const OVERFLOW: u8 = 1;

pub fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

pub fn sign_extended(value: u64, bits: u32) -> u64 {
    ((value << (64 - bits)) as i64 >> (64 - bits)) as u64
}

pub fn flags_of(value: u64, bits: u32) -> u8 {
    (u8::from(value >> (bits - 1) & 1 != 0) * NEGATIVE) | (u8::from(value & ones(bits) == 0) * ZERO)
}

pub fn sum(a: u64, b: u64, subtracts: bool, bits: u32) -> (u64, u8) {
    let (a, b) = (a & ones(bits), if subtracts { !b } else { b } & ones(bits));
    let whole = u128::from(a) + u128::from(b) + u128::from(subtracts);
    let value = whole as u64 & ones(bits);
    let overflows = ((a ^ value) & (b ^ value)) >> (bits - 1) != 0;
    (value, flags_of(value, bits) | (u8::from(whole >> bits != 0) * CARRY) | u8::from(overflows))
}

pub fn holds(condition: u32, flags: u8) -> bool {
    let [negative, zero, carry, overflow] =
        [NEGATIVE, ZERO, CARRY, OVERFLOW].map(|it| flags & it != 0);
    let is_so = match condition >> 1 {
        0 => zero,
        1 => carry,
        2 => negative,
        3 => overflow,
        4 => carry && !zero,
        5 => negative == overflow,
        6 => negative == overflow && !zero,
        _ => return true,
    };
    is_so != (condition & 1 != 0)
}

/// `kind` is left, right, right with the sign, or round.
pub fn shifted(value: u64, kind: u32, by: u32, bits: u32) -> u64 {
    let (value, by) = (value & ones(bits), by % bits);
    ones(bits)
        & match kind {
            0 => value << by,
            1 => value >> by,
            2 => (sign_extended(value, bits) as i64 >> by) as u64,
            _ => value >> by | value << ((bits - by) % bits),
        }
}

/// `kind` gives the width in its low two bits, and in the next whether it has a sign.
pub fn extended(value: u64, kind: u32) -> u64 {
    let bits = 8 << (kind & 3);
    if kind & 4 != 0 { sign_extended(value, bits) } else { value & ones(bits) }
}

/// The constant of a logical operation: a run of ones, turned round and repeated.
pub fn pattern(is_widest: bool, turn: u32, run: u32) -> Option<u64> {
    let size = 1 << (u32::from(is_widest) << 6 | !run & 63).checked_ilog2()?;
    let element = shifted(ones(run % size + 1), 3, turn, size);
    Some((0..64).step_by(size as usize).fold(0, |all, place| all | element << place))
}

/// Bits `turn` to `top` go to the bottom; or if `top` is lower, the bits up to it are shifted left.
pub fn bit_field(
    value: u64,
    old: u64,
    kind: u32,
    (turn, top): (u32, u32),
    bits: u32,
) -> Option<u64> {
    (turn.max(top) < bits).then_some(())?;
    let (field, width, place) = if top >= turn {
        (value >> turn, top - turn + 1, 0)
    } else {
        (value, top + 1, bits - turn)
    };
    Some(match kind {
        0 => sign_extended(field, width) << place,
        1 => old & !(ones(width) << place) | (field & ones(width)) << place,
        _ => (field & ones(width)) << place,
    })
}
