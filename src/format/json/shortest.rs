//! The shortest text of floats, with no branch on their digits. A general printer spends its time on wrong guesses
//! and on one long chain of steps.
//!
//! A number is scaled by the power of ten that brings the gap to its neighbours between 0.1 and 1. At most one integer
//! is then within half a gap, and if none is, one more decimal always does. What is too near to call is left to `zmij`.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use wide::u8x16;

use super::powers::{BITS, POWERS_OF_TEN, REACH};
use super::window::highest_bit;

pub const BATCH: usize = 64;
/// What [`Batch::print`] may overwrite.
pub const ROOM: usize = 64;
/// Several times the error of a scaled number's first decimal.
const DOUBT: f64 = 1e-5;
const UNKNOWN: i32 = i32::MIN;

pub trait Float: zmij::Float + Into<f64> + Copy {
    const FRACTION_BITS: i32;
    /// The size of the binary exponents that are printed here.
    const MOST_EXPONENT: i32;
    /// The decimal exponents that are not written.
    const PLAIN: RangeInclusive<isize>;
    /// A number's digits end a field of so many, after at least seven zeros.
    const FIELD: usize;

    fn exponent(self) -> i32;
}

impl Float for f32 {
    const FRACTION_BITS: i32 = 23;
    const MOST_EXPONENT: i32 = 126;
    const PLAIN: RangeInclusive<isize> = -6..=12;
    const FIELD: usize = 16;

    #[inline(always)]
    fn exponent(self) -> i32 {
        (self.abs().to_bits() >> 23) as i32 - 127
    }
}

impl Float for f64 {
    const FRACTION_BITS: i32 = 52;
    const MOST_EXPONENT: i32 = 780;
    const PLAIN: RangeInclusive<isize> = -5..=15;
    const FIELD: usize = 32;

    #[inline(always)]
    fn exponent(self) -> i32 {
        (self.abs().to_bits() >> 52) as i32 - 1023
    }
}

/// Each power of ten as its first 26 bits, whose product with 27 others is exact, and the rest.
static SCALES: [[f64; 2]; 2 * REACH] = {
    let (mut table, mut at) = ([[0.0; 2]; 2 * REACH], 0);
    while at < 2 * REACH {
        let (bits, exponent) = POWERS_OF_TEN[at];
        let (rest, unit) = (bits % (1 << (BITS - 26)), two_to(exponent));
        (table[at], at) = ([(bits - rest) as f64 * unit, rest as f64 * unit], at + 1);
    }
    table
};

/// The text of each decimal exponent, whose last byte is its length.
static EXPONENTS: [[u8; 8]; 2 * REACH] = {
    let (mut table, mut at) = ([*b"e+      "; 2 * REACH], 0);
    while at < 2 * REACH {
        let (text, mut size) = (&mut table[at], at.abs_diff(REACH));
        let mut end = 3 + (size >= 10) as usize + (size >= 100) as usize;
        (text[1], text[7]) = (if at < REACH { b'-' } else { b'+' }, end as u8);
        while end > 2 {
            (text[end - 1], size, end) = (b'0' + (size % 10) as u8, size / 10, end - 1);
        }
        at += 1;
    }
    table
};

pub struct Batch<F> {
    /// A field for each number, with the point left out. Zeros follow the last, to be read past it.
    digits: [u8; 32 * (BATCH + 2)],
    /// How many digits of the field come before the point, which may be far outside it, or [`UNKNOWN`].
    points: [i32; BATCH],
    /// Whether any may be written with an exponent.
    pub has_exponents: bool,
    float: PhantomData<F>,
}

impl<F: Float> Batch<F> {
    pub fn new() -> Self {
        Self { digits: [b'0'; _], points: [0; _], has_exponents: false, float: PhantomData }
    }

    /// Each loop is short, so that it vectorises or its turns overlap.
    #[inline(always)]
    pub fn fill(&mut self, values: &[F; BATCH]) {
        let (mut exponents, mut decimals) = ([0i32; BATCH], [0i32; BATCH]);
        for i in 0..BATCH {
            exponents[i] = values[i].exponent();
            let is_usual = exponents[i].abs() <= F::MOST_EXPONENT;
            exponents[i] &= -i32::from(is_usual);
            let gap = (exponents[i] - F::FRACTION_BITS) & -i32::from(is_usual);
            // The factor is log10(2).
            decimals[i] = -((gap * 78_913) >> 18);
        }
        // Three bits are less than a digit.
        let is_plain =
            |own: &i32| (3 * *F::PLAIN.start() as i32..3 * *F::PLAIN.end() as i32).contains(own);
        self.has_exponents = !exponents.iter().fold(true, |all, own| all & is_plain(own));
        let mut powers = [[0.0; 2]; BATCH];
        for i in 0..BATCH {
            powers[i] = SCALES[(decimals[i] + REACH as i32 - 1) as usize % (2 * REACH)];
        }
        let (mut tops, mut lows) = ([0u32; BATCH], [0u32; BATCH]);
        for i in 0..BATCH {
            let is_sure;
            (tops[i], lows[i], is_sure) = shortest::<F>(values[i].into().abs(), powers[i]);
            self.points[i] = if is_sure { F::FIELD as i32 - decimals[i] } else { UNKNOWN };
        }
        let mut eights = [0u32; 4 * BATCH];
        for i in 0..BATCH {
            if F::FIELD == 16 {
                [eights[2 * i], eights[2 * i + 1]] = [lows[i] / 100_000_000, lows[i] % 100_000_000];
            } else {
                eights.as_chunks_mut().0[i] =
                    [0, tops[i] / 100_000_000, tops[i] % 100_000_000, lows[i]];
            }
        }
        let mut fours = [0u32; 4 * BATCH];
        for (own, eight) in fours.iter_mut().zip(&eights[..BATCH * F::FIELD / 8]) {
            *own = (eight / 10_000) | (eight % 10_000) << 16;
        }
        let mut twos = [[0u16; 2]; 8 * BATCH];
        for (own, four) in
            twos.iter_mut().zip(&bytemuck::cast_slice::<_, u16>(&fours)[..BATCH * F::FIELD / 4])
        {
            *own = [four / 100, four % 100];
        }
        for (own, two) in
            self.digits[..BATCH * F::FIELD].as_chunks_mut().0.iter_mut().zip(twos.as_flattened())
        {
            *own = ((two / 10) | ((two % 10) << 8) | 0x3030).to_le_bytes();
        }
    }

    /// Writes what `zmij` would for one of the numbers, and gives its length. `EXPONENTS_TOO` is needed if the batch
    /// `has_exponents`.
    #[inline(always)]
    pub fn print<const EXPONENTS_TOO: bool>(
        &self,
        index: usize,
        is_negative: bool,
        text: &mut [u8; ROOM],
    ) -> Option<usize> {
        let point = self.points[index];
        if point == UNKNOWN {
            return None;
        }
        let digits = &self.digits[F::FIELD * index..][..96];
        let zeros = |half: usize| {
            u8x16::from(digits.as_chunks().0[half]).simd_eq(u8x16::splat(b'0')).to_bitmask()
        };
        let nonzero = u64::from(!(zeros(0) | if F::FIELD == 16 { 0xFFFF } else { zeros(1) } << 16));
        let (mut point, mut exponent, mut is_plain) = (point as usize, 0, true);
        if EXPONENTS_TOO {
            let lead = nonzero.trailing_zeros() as usize;
            exponent = point.wrapping_sub(lead + 1) as isize;
            is_plain = F::PLAIN.contains(&exponent) | (nonzero == 0);
            point = std::hint::select_unpredictable(is_plain, point, lead + 1);
        }
        let point = point % 64;
        let first = (nonzero | 1 << point >> 1).trailing_zeros() as usize % 32;
        let last = highest_bit(nonzero | u64::from(is_plain) << point);
        let sign = usize::from(is_negative);
        let at = (sign + point - first) % 32;
        text[0] = b'-';
        text[sign..][..16].copy_from_slice(&digits[first..][..16]);
        text[at] = b'.';
        text[at + 1..][..F::FIELD].copy_from_slice(&digits[point..][..F::FIELD]);
        let length = at + 2 + last - point;
        if !EXPONENTS_TOO {
            return Some(length);
        }
        // A lone digit has no point.
        let end = (length - usize::from(last < point)) % 32;
        let suffix = &EXPONENTS[REACH.wrapping_add_signed(exponent) % (2 * REACH)];
        text[end..][..8].copy_from_slice(suffix);
        Some(end + usize::from(suffix[7]) * usize::from(!is_plain))
    }
}

/// The digits of `size` times ten times `power`, as those before the last eight and the rest, and whether they
/// are sure. Those of a `float32` are all in the rest.
#[inline(always)]
fn shortest<F: Float>(size: f64, [power, remainder]: [f64; 2]) -> (u32, u32, bool) {
    let most = i64::from(F::MOST_EXPONENT);
    let is_usual = (size == 0.0) | ((size >= two_to(-most)) & (size < two_to(most + 1)));
    // The zeros that start a field may end the number before it.
    let size = if is_usual { size } else { 0.0 };
    let masked = |mask: u64| f64::from_bits(size.to_bits() & mask);
    let (mut top, mut scaled) = (0.0, size * power + size * remainder);
    if F::FRACTION_BITS > 26 {
        let head = masked(!0 << 27);
        top = rounded(scaled * 1e-7);
        scaled = (head * power - top * 1e7) + ((size - head) * power + size * remainder);
    }
    let power_of_two = masked(!0 << 52);
    let half_gap = power_of_two * (power + remainder) * two_to(-i64::from(F::FRACTION_BITS) - 1);
    let whole = rounded(scaled);
    let (off, tenths) = ((scaled - whole).abs(), 10.0 * (scaled - whole));
    let low = 10.0 * whole + if off < half_gap { 0.0 } else { rounded(tenths) };
    // With no remainder all is exact, and a tie goes to the even digit as it should.
    let is_tied = ((tenths - rounded(tenths)).abs() > 0.5 - DOUBT) & (remainder != 0.0);
    // Below a power of two the gap is narrower.
    let is_sure = if size == power_of_two {
        off < DOUBT
    } else {
        ((off - half_gap).abs() > DOUBT) & !is_tied
    };
    let borrow = if low < 0.0 { 1.0 } else { 0.0 };
    (integer(top - borrow), integer(low + 1e8 * borrow), is_sure & is_usual)
}

const fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

const NO_FRACTION: f64 = (3u64 << 51) as f64;

/// The nearest integer, or of two the even one.
#[inline(always)]
fn rounded(value: f64) -> f64 {
    value + NO_FRACTION - NO_FRACTION
}

#[inline(always)]
fn integer(value: f64) -> u32 {
    (value + NO_FRACTION).to_bits() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of so many batches' numbers were printed here, and with an exponent.
    fn compare<F: Float>(batches: usize, mut draw: impl FnMut() -> F) -> [usize; 2] {
        let (mut batch, mut counts) = (Batch::new(), [0; 2]);
        for _ in 0..batches {
            let values = std::array::from_fn(|_| draw());
            batch.fill(&values);
            for (index, &value) in values.iter().enumerate() {
                let (is_negative, mut text) = (value.into().is_sign_negative(), [0; ROOM]);
                let length = match batch.has_exponents {
                    true => batch.print::<true>(index, is_negative, &mut text),
                    false => batch.print::<false>(index, is_negative, &mut text),
                };
                let Some(text) = length.map(|length| &text[..length]) else { continue };
                assert_eq!(str::from_utf8(text), Ok(zmij::Buffer::new().format(value)));
                assert!(value.into().is_finite());
                counts = [counts[0] + 1, counts[1] + usize::from(text.contains(&b'e'))];
            }
        }
        counts
    }

    #[test]
    fn everyday_numbers_are_nearly_all_printed_here() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut draw = || match random.u8(..4) {
            0 => f64::from(random.i32(-100_000..100_000)) / 10f64.powi(random.i32(0..5)),
            1 => *random.choice(&[0.0, -0.0, 1.0, -0.5, 0.125, 1024.0]).unwrap(),
            _ => (random.f64() + 0.5) * 2f64.powi(random.i32(-12..23)),
        };
        for [printed, exponents] in [compare(300, &mut draw), compare(300, || draw() as f32)] {
            assert!(printed > 299 * BATCH && exponents == 0, "{printed}");
        }
    }

    #[test]
    fn any_bits_print_as_zmij_prints_them() {
        let mut random = fastrand::Rng::with_seed(4);
        let singles = compare(600, || f32::from_bits(random.u32(..)));
        let doubles = compare(600, || f64::from_bits(random.u64(..)));
        assert!(singles[1] > 400 * BATCH && doubles[1] > 400 * BATCH, "{singles:?} {doubles:?}");
    }

    #[test]
    fn so_do_ties_and_the_neighbours_of_powers() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut draw = || {
            let whole = (random.u64(..) >> random.u8(..64)) as f64;
            let number = match random.u8(..6) {
                0 => 10f64.powi(random.i32(-40..40)),
                1 => 2f64.powi(random.i32(-130..130)),
                2 => whole * 2f64.powi(random.i32(-40..9)),
                3 => whole * 10f64.powi(random.i32(0..9)),
                4 => random.f64() * 1e13,
                _ => f64::from(f32::from_bits(0x7F00_0000 | random.u32(..1 << 24))),
            };
            (number, random.choice([-2, -1, 0, 0, 0, 1, 2]).unwrap())
        };
        let singles = compare(900, || {
            let (number, step) = draw();
            f32::from_bits((number as f32).to_bits().wrapping_add_signed(step))
        });
        let doubles = compare(900, || {
            let (number, step) = draw();
            f64::from_bits(number.to_bits().wrapping_add_signed(step.into()))
        });
        assert!(singles[0] > 500 * BATCH && doubles[0] > 500 * BATCH, "{singles:?} {doubles:?}");
    }
}
