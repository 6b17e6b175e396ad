//! Writes unsigned LEB128 numbers, which both our format and Tarantool's are made of.

/// The widest number that fits in eight bytes.
const WORD_BITS: u32 = 56;

#[inline(always)]
pub fn put_number(out: &mut Vec<u8>, number: u64) {
    if number < 0x80 {
        out.push(number as u8);
    } else if number >> WORD_BITS == 0 {
        // Addresses differ in length, so a loop would end at a branch that is hard to predict.
        let length = number_bytes(number) as usize;
        let continues = 0x0080_8080_8080_8080 >> (64 - 8 * length);
        let end = out.len() + length;
        out.extend_from_slice(&(spread(number) | continues).to_le_bytes());
        out.truncate(end);
    } else {
        put_widest(out, number);
    }
}

#[cold]
fn put_widest(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(&(spread(number) | 0x8080_8080_8080_8080).to_le_bytes());
    put_number(out, number >> WORD_BITS);
}

/// Gives a byte to each of the lowest eight groups of seven bits.
#[inline(always)]
fn spread(bits: u64) -> u64 {
    let bits = bits & 0x0000_0000_0fff_ffff | (bits & 0x00ff_ffff_f000_0000) << 4;
    let bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x0fff_c000_0fff_c000) << 2;
    bits & 0x007f_007f_007f_007f | (bits & 0x3f80_3f80_3f80_3f80) << 1
}

#[inline(always)]
pub fn number_bytes(number: u64) -> u64 {
    u64::from((number | 1).ilog2() / 7 + 1)
}

/// The length, and then the bytes.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_are_written_seven_bits_at_a_time() {
        let patterns = [1 << 63, u64::MAX, 0x9e37_79b9_7f4a_7c15, 0];
        for number in (0..64).flat_map(|shift| patterns.map(|pattern| pattern >> shift)) {
            let (mut expected, mut rest) = (vec![0xff], number);
            while rest >= 0x80 {
                expected.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            expected.push(rest as u8);
            let mut written = vec![0xff];
            put_number(&mut written, number);
            assert_eq!(written, expected, "{number:#x}");
            assert_eq!(number_bytes(number), expected.len() as u64 - 1);
        }
    }
}
