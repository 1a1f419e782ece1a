//! The text of integers, with no branch on their digits but for how many eights there are.

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = 0x3030_3030_3030_3030;

/// Writes an integer, and gives its length.
#[inline(always)]
pub fn print(is_negative: bool, size: u64, text: &mut [u8; 32]) -> usize {
    text[0] = b'-';
    let mut at = usize::from(is_negative);
    let mut write = |size: u64, is_first: bool| {
        let digits = eight_digits(size);
        let zeros = if is_first { (digits | 1 << 56).trailing_zeros() as usize / 8 } else { 0 };
        text[at..][..8].copy_from_slice(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes());
        at += 8 - zeros;
    };
    if size >= EIGHT_DIGITS {
        let high = size / EIGHT_DIGITS;
        if high >= EIGHT_DIGITS {
            write(high / EIGHT_DIGITS, true);
        }
        write(high % EIGHT_DIGITS, high < EIGHT_DIGITS);
        write(size % EIGHT_DIGITS, false);
    } else {
        write(size, true);
    }
    at
}

/// A byte for each. Each step halves the fields, with the leading digits in the lower half.
#[inline(always)]
fn eight_digits(size: u64) -> u64 {
    let fours = (size / 10_000) | (size % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | (twos - 10 * tens) << 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_as_the_standard_library_writes_them() {
        // Every value of each four digits, since they do not affect each other.
        let factors = [1, 10_000, 10_001, EIGHT_DIGITS, 1_000_100_010_001, 10u64.pow(15)];
        let edges = (1..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]);
        let sizes = (0..10_000).flat_map(|four| factors.map(|factor| four * factor));
        for size in sizes.chain(edges).chain([u64::MAX]) {
            for (is_negative, sign) in [(false, ""), (true, "-")] {
                let mut text = [0; _];
                let length = print(is_negative, size, &mut text);
                assert_eq!(&text[..length], format!("{sign}{size}").as_bytes());
            }
        }
    }
}
