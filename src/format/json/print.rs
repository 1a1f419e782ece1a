//! The shortest text of integers and `float32` numbers of everyday size, with no branch on their
//! digits. A general printer spends its time on wrong guesses and on one long chain of steps.

use wide::u8x16;

pub const BATCH: usize = 32;
/// What [`Batch::print`] may overwrite.
pub const ROOM: usize = 32;

pub struct Batch {
    /// Sixteen for each number, with the point left out. The last is there to be read past.
    digits: [[u8; 16]; BATCH + 1],
    /// How many come before the point, or zero for a number that is left to `zmij`.
    points: [u8; BATCH],
}

impl Batch {
    /// Each loop is short, so that it vectorises or its turns overlap.
    #[inline(always)]
    pub fn new(values: &[f32; BATCH]) -> Self {
        let (mut points, mut tens) = ([0; BATCH], [0.0; BATCH]);
        for i in 0..BATCH {
            // The gap to the next number is `2^-places`. From 1 to 39, every product below is exact.
            let places = 150u16.wrapping_sub((values[i].abs().to_bits() >> 23) as u16);
            // With so many decimals, at most one number lies within half a gap. With one more, some does.
            let decimals = places.wrapping_mul(1233) >> 12;
            // Below a power of two the gap is narrower, which does not matter to an integer.
            let is_usual =
                (1..=39).contains(&places) & (values[i].to_bits() << 9 != 0 || places <= 23);
            points[i] = if is_usual { 15 - decimals as u8 } else { 0 };
        }
        for i in 0..BATCH {
            // A table would be gathered from, which is slower.
            let factor = |bit: u8, power: f64| if !points[i] & bit == 0 { 1.0 } else { power };
            tens[i] = (factor(1, 1e1) * factor(2, 1e2)) * (factor(4, 1e4) * factor(8, 1e8));
        }
        let (mut highs, mut lows) = ([0u32; BATCH], [0u32; BATCH]);
        for i in 0..BATCH {
            let power_of_two = f32::from_bits(values[i].to_bits() & 0x7F80_0000);
            let half_gap = f64::from(power_of_two) * tens[i] * f64::from(f32::EPSILON / 2.0);
            let scaled = f64::from(values[i].abs()) * tens[i];
            let is_near = (rounded(scaled) - scaled).abs() < half_gap;
            let number = whole(10.0 * if is_near { rounded(scaled) } else { scaled });
            (highs[i], lows[i]) = (number / 10_000, number % 10_000);
        }
        let mut fours = [[0u16; 4]; BATCH];
        for i in 0..BATCH {
            let top = u16::from(highs[i] >= 10_000);
            fours[i] = [0, top, (highs[i] - 10_000 * u32::from(top)) as u16, lows[i] as u16];
        }
        let mut twos = [[0u16; 2]; 4 * BATCH];
        for (own, four) in twos.iter_mut().zip(fours.as_flattened()) {
            *own = [four / 100, four % 100];
        }
        let mut digits = [[0; 16]; BATCH + 1];
        for (own, two) in
            digits.as_flattened_mut().as_chunks_mut().0.iter_mut().zip(twos.as_flattened())
        {
            *own = ((two / 10) | ((two % 10) << 8) | 0x3030).to_le_bytes();
        }
        Self { digits, points }
    }

    /// Writes what `zmij` would for one of the numbers, and gives its length.
    #[inline(always)]
    pub fn print(&self, index: usize, is_negative: bool, text: &mut [u8; ROOM]) -> Option<usize> {
        let point = usize::from(self.points[index] % 16);
        let digits = &self.digits.as_flattened()[16 * index..][..32];
        let nonzero = !u8x16::from(self.digits[index]).simd_eq(u8x16::splat(b'0')).to_bitmask();
        let first = (nonzero | 1 << point.checked_sub(1)?).trailing_zeros() as usize % 16;
        let last = (nonzero as u16 | 1 << point).ilog2() as usize;
        let sign = usize::from(is_negative);
        let at = (sign + point - first) % 16;
        text[0] = b'-';
        text[sign..][..16].copy_from_slice(&digits[first..][..16]);
        text[at] = b'.';
        text[at + 1..][..16].copy_from_slice(&digits[point..][..16]);
        Some(at + 2 + last - point)
    }
}

/// Writes an integer if it has at most eight digits, and gives its length.
#[inline(always)]
pub fn short_integer(is_negative: bool, size: u64, text: &mut [u8; ROOM]) -> Option<usize> {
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

const NO_FRACTION: f64 = (1u64 << 52) as f64;

/// The nearest integer, or of two the even one.
#[inline(always)]
fn rounded(value: f64) -> f64 {
    value + NO_FRACTION - NO_FRACTION
}

#[inline(always)]
fn whole(value: f64) -> u32 {
    (value + NO_FRACTION).to_bits() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_prints_as_zmij_does() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut printed = 0;
        for turn in 0..40_000u32 {
            let value = match random.u8(..4) {
                0 => random.i32(-100_000..100_000) as f32 / 10f32.powi(random.i32(0..9)),
                1 => f32::from_bits((random.u32(100..160) << 23) + random.u32(0..5) - 2),
                _ => (random.f32() - 0.5) * 2f32.powi(random.i32(-20..28)),
            };
            let (mut values, index, mut text) =
                ([f32::NAN; BATCH], turn as usize % BATCH, [0; ROOM]);
            values[index] = value;
            if let Some(length) = Batch::new(&values).print(index, value < 0.0, &mut text) {
                assert_eq!(str::from_utf8(&text[..length]), Ok(zmij::Buffer::new().format(value)));
                printed += 1;
            }
        }
        assert!(printed > 28_000, "{printed}");
    }

    #[test]
    fn short_integers_are_as_the_standard_library_writes_them() {
        // Every value of each half, since the two do not affect each other.
        for size in (0..10_000).flat_map(|four| [four, four * 10_000, four * 10_001]) {
            for (is_negative, sign) in [(false, ""), (true, "-")] {
                let mut text = [0; ROOM];
                let length = short_integer(is_negative, size, &mut text).unwrap();
                assert_eq!(&text[..length], format!("{sign}{size}").as_bytes());
            }
        }
        assert_eq!(short_integer(false, 100_000_000, &mut [0; ROOM]), None);
    }
}
