//! The value of a number that has only digits, a sign and a point, with no branch on its digits.

use bytemuck::cast;
use wide::{i16x8, i32x8, u8x16, u16x8};

use super::powers::{BITS, POWERS_OF_TEN, REACH};

/// Digits are loaded sixteen at a time, back from a number's end and so perhaps from before its start.
pub const MARGIN: usize = 33;
const MOST_DECIMALS: usize = 27;

/// `value / 10^decimals`.
#[derive(Clone, Copy)]
pub struct Digits {
    is_negative: bool,
    value: u64,
    decimals: usize,
    /// If not, `value` means nothing.
    fits: bool,
}

impl Digits {
    /// Of a valid number that has `len` bytes. `from` starts with it, and `until` ends with it. Unless it
    /// may be `LONG`, it has at most 16 bytes.
    #[inline(always)]
    pub fn new<const LONG: bool>(from: &[u8; 32], until: &[u8; MARGIN], len: usize) -> Self {
        let is_negative = from[0] == b'-';
        let points = |half: usize| {
            u8x16::from(from.as_chunks().0[half]).simd_eq(u8x16::splat(b'.')).to_bitmask()
        };
        let point = (points(0) | if LONG { points(1) } else { 1 } << 16).trailing_zeros() as usize;
        let has_point = point < len;
        let decimals = len.saturating_sub(point + 1);
        let count = len.wrapping_sub(usize::from(is_negative) + usize::from(has_point));
        let (count, unbroken) = (count % 32, if has_point { decimals } else { count } % 32);
        let (mut value, mut fits) = (sixteen_digits(until, 0, unbroken, count), true);
        if LONG {
            let high = sixteen_digits(until, 16, unbroken, count);
            value = value.wrapping_add(high.wrapping_mul(10u64.pow(16)));
            fits = (high < 1000) & (len <= MOST_DECIMALS + 2);
        }
        Self { is_negative, value, decimals, fits }
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let value = i64::try_from(self.value).ok().filter(|_| self.fits & (self.decimals == 0))?;
        Some(if self.is_negative { -value } else { value })
    }

    /// The nearest `float64` to the number times ten to `power`, unless that is too near to a tie to tell, or to the
    /// ends of the range. It is multiplied by the first 64 bits of a power of ten, as in Eisel and Lemire's method.
    #[inline(always)]
    pub fn float(self, power: isize) -> Option<f64> {
        /// Those bits, and the biased exponent of what their product with 2^63 stands for.
        static FACTORS: [(u64, u64); 2 * REACH] = {
            let (mut table, mut at) = ([(0, 0); 2 * REACH], 0);
            while at < 2 * REACH {
                let (bits, exponent) = POWERS_OF_TEN[at];
                let biased = exponent + BITS as i64 + 62 + 1023;
                (table[at], at) = (((bits >> (BITS - 64)) as u64, biased as u64), at + 1);
            }
            table
        };
        let at = REACH.wrapping_add_signed(power).wrapping_sub(self.decimals);
        let (factor, exponent) = FACTORS[at % (2 * REACH)];
        let zeros = (self.value | 1).leading_zeros();
        // It falls short by little more than two.
        let product = ((u128::from(self.value << zeros) * u128::from(factor)) >> 64) as u64;
        let top = product >> 63;
        let (kept, dropped) = (product >> (10 + top), product << (54 - top) >> 53);
        let is_near_tie = dropped.wrapping_sub(1024 - 5) <= 5;
        // The leading bit adds one to the exponent, and so may rounding.
        let bits = ((exponent + top - u64::from(zeros) - 1) << 52) + kept + (dropped >> 10);
        let bits = if self.value == 0 { 0 } else { bits } | u64::from(self.is_negative) << 63;
        (self.fits & (at < 2 * REACH) & !is_near_tie).then_some(f64::from_bits(bits))
    }
}

/// Those before the last `skipped`, of a number that has `count` digits. The last `unbroken` have no point
/// among them.
#[inline(always)]
fn sixteen_digits(until: &[u8; MARGIN], skipped: usize, unbroken: usize, count: usize) -> u64 {
    static NOTHING_THEN_DIGITS: [[u8; MARGIN]; 2] = [[0; MARGIN], [0x0F; MARGIN]];
    let load = |bytes: &[u8], end: usize| {
        u8x16::from(*bytes[..end - skipped].last_chunk::<16>().expect("within the margin"))
    };
    let last = |digits: usize| load(NOTHING_THEN_DIGITS.as_flattened(), MARGIN + digits);
    let (after, before) = (load(until, MARGIN), load(until, MARGIN - 1));
    let ones: u16x8 = cast((after & last(unbroken)) | (before & (last(unbroken) ^ last(count))));
    let twos: i16x8 = cast((ones * u16x8::splat(10 << 8 | 1)) >> 8);
    let fours = twos.dot(cast([[100i16, 1]; 4]));
    let fours = i16x8::from_i32x8_saturate(cast::<_, i32x8>([fours; 2]));
    let [high, low, ..]: [u32; 4] = cast(fours.dot(cast([[10_000i16, 1]; 4])));
    u64::from(high) * 100_000_000 + u64::from(low)
}

/// The value of a valid exponent that has `len` bytes after its letter, unless it has over three digits.
#[inline(always)]
pub fn exponent(text: [u8; 4], len: usize) -> Option<isize> {
    let count = len.wrapping_sub(usize::from(text[0] < b'0'));
    let last_three = u32::from_le_bytes(text).wrapping_shl(32u32.wrapping_sub(8 * len as u32));
    let digits = last_three & 0x0F0F_0F00u32.wrapping_shl(24u32.wrapping_sub(8 * count as u32));
    let [_, hundreds, tens, ones] = digits.to_le_bytes().map(isize::from);
    let sign = 1 - 2 * isize::from(text[0] == b'-');
    (count <= 3).then_some(sign * (100 * hundreds + 10 * tens + ones))
}
