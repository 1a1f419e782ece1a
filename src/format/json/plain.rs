//! Lists of plain numbers, 64 bytes at a time. They are nearly all of a large JSON request, and a
//! parser that branches on each digit spends its time on wrong guesses.
//!
//! Only what is certain is answered here. Anything else is left to the general parsers.

use bytemuck::cast;
use wide::{i16x8, i32x8, u8x16, u16x8};

const WINDOW: usize = 64;
/// Digits are loaded sixteen at a time, back from a number's end and so perhaps from before its start.
const MARGIN: usize = 33;
/// Any number of so many digits fits 64 bits.
const MOST_DIGITS: usize = 19;

/// The valid numbers with which some text starts, as far as they end within a window. Each field has
/// a bit for each number, at that place in it.
#[derive(Clone)]
struct Marks {
    /// The place of the last of `ends`.
    end: usize,
    minus_signs: u64,
    first_digits: u64,
    integer_ends: u64,
    fraction_ends: u64,
    /// The comma or bracket.
    ends: u64,
}

impl Marks {
    /// `text` starts where an item of a list may.
    #[inline(always)]
    fn scan(text: &[u8]) -> Option<Self> {
        let text: &[u8; WINDOW] = text.first_chunk()?;
        if !matches!(text[0], b' ' | b'-'..=b'9') {
            return None;
        }
        let bytes: [u8x16; 4] = std::array::from_fn(|i| text.as_chunks().0[i].into());
        let is = |wanted: u8| bits(bytes, |bytes| bytes.simd_eq(u8x16::splat(wanted)));
        let digit = bits(bytes, |bytes| {
            let value = bytes - u8x16::splat(b'0');
            value.min(u8x16::splat(9)).simd_eq(value)
        });
        let letter_e =
            bits(bytes, |bytes| (bytes | u8x16::splat(0x20)).simd_eq(u8x16::splat(b'e')));
        let (comma, minus, point) = (is(b','), is(b'-'), is(b'.'));

        // A marker for each number moves through JSON's grammar. An addition carries it over digits.
        let past = |markers: u64, optional: u64| (markers & !optional) | (markers & optional) << 1;
        let past_digits = |markers: u64| markers.wrapping_add(digit) & !digit;
        let starts = past(comma << 1 | 1, is(b' '));
        let first_digits = past(starts, minus);
        let integer_ends = past_digits(first_digits);
        let fractions = (integer_ends & point) << 1;
        let fraction_ends = past_digits(fractions) | (integer_ends & !point);
        let exponents = past((fraction_ends & letter_e) << 1, minus | is(b'+'));
        let ends = past_digits(exponents) | (fraction_ends & !letter_e);

        let leading_zeros = (first_digits & is(b'0')) << 1 & digit;
        let closing = ends & is(b']');
        let wrong = (first_digits | fractions | exponents) & !digit | leading_zeros;
        let stops = wrong | (ends & !comma & !closing) | closing << 1;
        let ends = ends & stops.wrapping_sub(1) & !stops;
        // Nearly always the last comma, which is known early enough for the next window to start on.
        let mut end = (comma | 1).ilog2() as usize;
        if ends >> end != 1 {
            end = last_of(ends)?;
        }
        let minus_signs = starts & minus;
        Some(Self { end, minus_signs, first_digits, integer_ends, fraction_ends, ends })
    }
}

/// Those numbers, to be read.
#[derive(Clone)]
pub struct Window<'a> {
    /// The margin, and then the window.
    text: &'a [u8; MARGIN + WINDOW],
    marks: Marks,
}

impl<'a> Window<'a> {
    /// An item of a list may start `at` that place. The first few of a text have no margin, and so no window.
    #[inline(always)]
    pub fn scan(text: &'a [u8], at: usize) -> Option<Self> {
        let text: &[u8; MARGIN + WINDOW] = text[at.checked_sub(MARGIN)?..].first_chunk()?;
        Some(Self { text, marks: Marks::scan(&text[MARGIN..])? })
    }

    /// Where the comma or bracket is that follows the last number.
    #[inline(always)]
    pub fn end(&self) -> usize {
        self.marks.end
    }

    /// Whether every number is written as an integer, and surely fits `int64`.
    pub fn has_only_short_integers(&self) -> bool {
        self.clone().all(|(token, digits)| {
            token.len() < MOST_DIGITS && digits.is_some_and(|own| own.decimals == 0)
        })
    }
}

/// Out of line, so that its caller branches and need not wait for `bits`.
#[cold]
#[inline(never)]
fn last_of(bits: u64) -> Option<usize> {
    bits.checked_ilog2().map(|place| place as usize)
}

/// A bit for each byte that passes `test`.
#[inline(always)]
fn bits(bytes: [u8x16; 4], test: impl Fn(u8x16) -> u8x16) -> u64 {
    (0..4).fold(0, |bits, i| bits | u64::from(test(bytes[i]).to_bitmask()) << (16 * i))
}

impl<'a> Iterator for Window<'a> {
    /// Each number's text, and its digits unless it has an exponent or too many.
    type Item = (&'a [u8], Option<Digits>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.marks.ends == 0 {
            return None;
        }
        let take = |markers: &mut u64| {
            let first = markers.trailing_zeros() as usize % WINDOW;
            *markers &= markers.wrapping_sub(1);
            first
        };
        let (first, point) =
            (take(&mut self.marks.first_digits), take(&mut self.marks.integer_ends));
        let (fraction_end, end) = (take(&mut self.marks.fraction_ends), take(&mut self.marks.ends));
        let is_negative = (self.marks.minus_signs << 1) >> first & 1 == 1;
        let has_point = fraction_end > point;
        let decimals = fraction_end - point - usize::from(has_point);
        let (count, mut digits) = (point - first + decimals, None);
        if fraction_end == end && count <= MOST_DIGITS {
            let unbroken = if has_point { decimals } else { count };
            let mut value = self.sixteen_digits(end, 0, unbroken, count);
            if count > 16 {
                value += self.sixteen_digits(end, 16, unbroken, count) * 10u64.pow(16);
            }
            digits = Some(Digits { is_negative, value, decimals });
        }
        Some((&self.text[MARGIN + first - usize::from(is_negative)..MARGIN + end], digits))
    }
}

impl Window<'_> {
    /// Those before the last `skipped`, of a number that has `count` digits and ends at `end`. The last
    /// `unbroken` have no point among them.
    #[inline(always)]
    fn sixteen_digits(&self, end: usize, skipped: usize, unbroken: usize, count: usize) -> u64 {
        static NOTHING_THEN_DIGITS: [[u8; MARGIN]; 2] = [[0; MARGIN], [0x0F; MARGIN]];
        let load = |bytes: &[u8], end: usize| {
            u8x16::from(*bytes[..end - skipped].last_chunk::<16>().expect("within the margin"))
        };
        let last = |digits: usize| load(NOTHING_THEN_DIGITS.as_flattened(), MARGIN + digits);
        let (after, before) = (load(self.text, MARGIN + end), load(self.text, MARGIN + end - 1));
        let ones: u16x8 =
            cast((after & last(unbroken)) | (before & (last(unbroken) ^ last(count))));
        let twos: i16x8 = cast((ones * u16x8::splat(10 << 8 | 1)) >> 8);
        let fours = twos.dot(cast([[100i16, 1]; 4]));
        let fours = i16x8::from_i32x8_saturate(cast::<_, i32x8>([fours; 2]));
        let [high, low, ..]: [u32; 4] = cast(fours.dot(cast([[10_000i16, 1]; 4])));
        u64::from(high) * 100_000_000 + u64::from(low)
    }
}

/// `value / 10^decimals`.
#[derive(Clone, Copy)]
pub struct Digits {
    is_negative: bool,
    value: u64,
    decimals: usize,
}

impl Digits {
    #[inline(always)]
    pub fn integer(self) -> Option<i128> {
        let value = i128::from(self.value);
        (self.decimals == 0).then_some(if self.is_negative { -value } else { value })
    }

    /// A `float64` that rounds as the number does to a float of `size` bytes, unless that takes more
    /// than a division.
    #[inline(always)]
    pub fn float(self, size: usize) -> Option<f64> {
        static DIVISORS: [f64; MOST_DIGITS] = [
            1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
            1e16, 1e17, 1e18,
        ];
        let bits = (i64::try_from(self.value).ok()? as f64 / DIVISORS[self.decimals]).to_bits();
        let is_certain = match size {
            // Both operands are exact, so the quotient is rounded once.
            8 => self.value <= 1 << 53,
            // It is within two units of the number, which must not be that near to a tie.
            _ => (bits % (1 << 29)).abs_diff(1 << 28) > 2,
        };
        is_certain.then_some(f64::from_bits(bits | u64::from(self.is_negative) << 63))
    }
}

/// `text` with a zero for the plain numbers that start each list. It is valid JSON exactly if `text` is,
/// even where those were within a string. None if that leaves much.
pub fn outline(text: &[u8]) -> Option<Vec<u8>> {
    // It is outside the memory budget.
    let most = (text.len() / 2).min(1 << 20);
    let (mut outline, mut rest) = (Vec::new(), text);
    loop {
        let kept = memchr::memchr(b'[', rest).map_or(rest.len(), |bracket| bracket + 1);
        if outline.len() + kept > most {
            return None;
        }
        outline.extend_from_slice(&rest[..kept]);
        rest = &rest[kept..];
        if rest.is_empty() {
            return Some(outline);
        }
        let (mut start, mut end) = (0, 0);
        while rest[end] != b']'
            && let Some(marks) = Marks::scan(&rest[start..])
        {
            end = start + marks.end;
            start = end + 1;
        }
        outline.extend((end > 0).then_some(b'0'));
        rest = &rest[end..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn padded(text: &str) -> Vec<u8> {
        [&[b' '; MARGIN][..], text.as_bytes(), &[b' '; WINDOW]].concat()
    }

    #[test]
    fn an_outline_is_valid_exactly_if_its_text_is() {
        let pieces = [
            "0", "7", "12", "-3", "0.5", "1e5", "2E-3", ",", ",", ",", ", ", ",1", ",4.25", "-",
            "+", ".", "e", " ", "[", "]", "],[", "\"", "\\", "\n",
        ];
        let is_valid = |text: &[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
        let (mut random, mut valid) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let middle: String =
                (0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()).collect();
            let before = "1.5,".repeat(random.usize(..40));
            let text = padded(&format!("[[{}1],[{before}{middle}]]", "12345,".repeat(80)));
            let outline = outline(&text).expect("it is mostly plain");
            assert_eq!(is_valid(&outline), is_valid(&text), "{before}{middle}");
            valid += usize::from(is_valid(&text));
        }
        assert!(valid > 2000, "{valid}");
    }

    #[test]
    fn numbers_round_as_the_standard_library_rounds_them() {
        let (mut random, mut answered) = (fastrand::Rng::with_seed(2), 0);
        for turn in 0..50_000 {
            let low = (random.f32() - 0.5) * 10f32.powi(random.i32(-3..19));
            let tie = (f64::from(low) + f64::from(low.next_up())) / 2.0;
            let number = if turn % 2 == 0 { tie } else { tie * random.f64() };
            let decimals = random.usize(..20);
            let written = format!("{number:.decimals$}");
            let text = padded(&format!("1, {written}]"));
            let (token, digits) = Window::scan(&text, MARGIN).unwrap().nth(1).unwrap();
            assert_eq!(token, written.as_bytes());
            let Some(digits) = digits else { continue };
            assert_eq!(digits.integer(), written.parse().ok());
            if let Some(wide) = digits.float(8) {
                assert_eq!(wide.to_bits(), written.parse::<f64>().unwrap().to_bits(), "{written}");
            }
            if let Some(narrow) = digits.float(4).map(|wide| wide as f32) {
                assert_eq!(
                    narrow.to_bits(),
                    written.parse::<f32>().unwrap().to_bits(),
                    "{written}"
                );
                answered += 1;
            }
        }
        assert!(answered > 15_000, "{answered}");
    }
}
