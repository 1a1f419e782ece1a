//! The text of short integers, with no branch on their digits.

/// Writes an integer if it has at most eight digits, and gives its length.
#[inline(always)]
pub fn short_integer(is_negative: bool, size: u64, text: &mut [u8; 16]) -> Option<usize> {
    if size >= 100_000_000 {
        return None;
    }
    // Each step halves the fields, with the leading digits in the lower half.
    let fours = (size / 10_000) | (size % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    let digits = tens | (twos - 10 * tens) << 8;
    let (zeros, sign) =
        ((digits | 1 << 56).trailing_zeros() as usize / 8, usize::from(is_negative));
    text[0] = b'-';
    text[sign..][..8]
        .copy_from_slice(&((digits | 0x3030_3030_3030_3030) >> (8 * zeros)).to_le_bytes());
    Some(sign + 8 - zeros)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_integers_are_as_the_standard_library_writes_them() {
        // Every value of each half, since the two do not affect each other.
        for size in (0..10_000).flat_map(|four| [four, four * 10_000, four * 10_001]) {
            for (is_negative, sign) in [(false, ""), (true, "-")] {
                let mut text = [0; _];
                let length = short_integer(is_negative, size, &mut text).unwrap();
                assert_eq!(&text[..length], format!("{sign}{size}").as_bytes());
            }
        }
        assert_eq!(short_integer(false, 100_000_000, &mut [0; _]), None);
    }
}
