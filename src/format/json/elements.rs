//! The elements of valid JSON lists in order, whatever the nesting, a kilobyte of text at a time.
//!
//! Numbers are nearly all of a large request, and a parser that branches on each digit spends its time on
//! wrong guesses. Only what is certain is answered here. Anything else is left to the general parsers.

use std::array::from_fn;

use super::digits::{Digits, MARGIN, exponent};
use super::value_end;
use super::window::{Number, Vectorised, WINDOW, Window, prefetch};

const STRETCH: usize = 1024;
/// Numbers of up to so many bytes take less work.
const SHORT: u16 = 15;
/// Room for every element's start or end, and for a few that are written past the last.
const PLACES: usize = STRETCH / 2 + WINDOW;

/// A stretch, with a margin on both sides.
type Padded = [u8; MARGIN + STRETCH + WINDOW];

/// Where each element starts in a stretch, and where each ends.
type Spans = [[u16; PLACES]; 2];

/// What elements are read as.
pub trait Value: Copy {
    /// For an element that is left to the general parsers. No other has this value.
    const UNKNOWN: Self;

    /// Of `false` and of `true`.
    const TRUTHS: [Self; 2];

    fn of(digits: Digits) -> Option<Self>;

    /// Of a number whose `digits` are followed by an exponent.
    #[inline(always)]
    fn scaled(_digits: Digits, _power: isize) -> Option<Self> {
        None
    }

    /// Of as many `spans` of `padded` as there are values. Those are a multiple of four.
    #[inline(always)]
    fn read<W: Window, const LONG: bool>(padded: &Padded, spans: &Spans, values: &mut [Self]) {
        one_by_one::<Self, LONG>(padded, spans, values);
    }
}

impl Value for f64 {
    const UNKNOWN: Self = Self::NAN;
    const TRUTHS: [Self; 2] = [0.0, 1.0];

    #[inline(always)]
    fn scaled(digits: Digits, power: isize) -> Option<Self> {
        digits.float(power)
    }

    #[inline(always)]
    fn of(digits: Digits) -> Option<Self> {
        digits.float(0)
    }

    #[inline(always)]
    fn read<W: Window, const LONG: bool>(padded: &Padded, spans: &Spans, values: &mut [Self]) {
        let fours = spans[0].as_chunks::<4>().0.iter().zip(spans[1].as_chunks::<4>().0);
        let fours = fours.map(|(starts, ends)| from_fn(|i| number(padded, starts[i], ends[i])));
        if !W::read_floats::<LONG>(fours, values.as_chunks_mut().0) {
            one_by_one::<Self, LONG>(padded, spans, values);
        }
    }
}

impl Value for i64 {
    const UNKNOWN: Self = Self::MIN;
    const TRUTHS: [Self; 2] = [0, 1];

    #[inline(always)]
    fn of(digits: Digits) -> Option<Self> {
        digits.integer()
    }
}

/// The narrowest dtype that surely holds an element.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Bool,
    Int64,
    Unknown,
}

impl Value for Fit {
    const UNKNOWN: Self = Self::Unknown;
    const TRUTHS: [Self; 2] = [Self::Bool; 2];

    #[inline(always)]
    fn of(digits: Digits) -> Option<Self> {
        digits.integer().map(|_| Self::Int64)
    }
}

/// A stale span gives nonsense, but no panic.
#[inline(always)]
fn number(padded: &Padded, start: u16, end: u16) -> Number<'_> {
    let from = padded[MARGIN + usize::from(start) % STRETCH..].first_chunk();
    (from.expect("within the margin"), end.wrapping_sub(start).into())
}

#[inline(always)]
fn digits<const LONG: bool>(padded: &Padded, start: u16, end: u16) -> Digits {
    let (from, len) = number(padded, start, end);
    let until = padded[usize::from(end) % STRETCH..].first_chunk().expect("within the margin");
    Digits::new::<LONG>(from, until, len)
}

#[inline(always)]
fn one_by_one<V: Value, const LONG: bool>(padded: &Padded, spans: &Spans, values: &mut [V]) {
    for ((value, &start), &end) in values.iter_mut().zip(&spans[0]).zip(&spans[1]) {
        *value = V::of(digits::<LONG>(padded, start, end)).unwrap_or(V::UNKNOWN);
    }
}

/// Of an element whose first bytes that no plain number has are at `place`.
#[inline(always)]
fn unusual<V: Value>(padded: &Padded, [start, place, end]: [u16; 3]) -> Option<V> {
    let (text, len) = number(padded, place, end);
    let is_number = matches!(number(padded, start, end).0[0], b'-'..=b'9');
    if !is_number || text[0] | 0x20 != b'e' {
        return None;
    }
    let power = exponent([text[1], text[2], text[3], text[4]], len - 1)?;
    V::scaled(digits::<true>(padded, start, place), power)
}

/// Reads so many elements if all are `true` or `false`, as those of a mask are.
#[inline(always)]
fn truths<V: Value>(padded: &Padded, starts: &[u16], values: &mut [V]) -> bool {
    starts.iter().zip(values).all(|(&start, value)| {
        let first = padded[MARGIN + usize::from(start) % STRETCH];
        let is_true = usize::from(first == b't');
        *value = V::TRUTHS[is_true];
        first == b"ft"[is_true]
    })
}

pub struct Elements<'a, V> {
    text: &'a [u8],
    /// Where the current stretch starts, and where the next does.
    start: usize,
    next: usize,
    padded: Padded,
    spans: Spans,
    values: [V; STRETCH / 2],
}

impl<'a, V: Value> Elements<'a, V> {
    #[inline(always)]
    pub fn new(text: &'a [u8]) -> Self {
        let (padded, spans, values) = ([b' '; _], [[0; _]; 2], [V::UNKNOWN; _]);
        Self { text, start: 0, next: 0, padded, spans, values }
    }

    /// Moves on to the next stretch, unless the text has ended. A string with a space, a comma or a
    /// bracket in it is taken for several elements, so the caller must stop at the first.
    pub fn advance(&mut self) -> Option<usize> {
        (self.next < self.text.len()).then(|| self.at_best_level())
    }

    /// As many as [`Elements::advance`] gave, and then stale ones.
    pub fn values(&self) -> &[V] {
        &self.values
    }

    /// The text of an element of this stretch.
    pub fn text(&self, index: usize) -> &'a [u8] {
        let [start, end] = [0, 1].map(|side| self.start + usize::from(self.spans[side][index]));
        let is_whole = start < end && self.text[start] != b'"';
        &self.text[start..if is_whole { end } else { value_end(self.text, start) }]
    }

    /// Finds the spans, and gives the number of starts and of ends. Each window also gets a bit for each
    /// run of bytes that no plain number has.
    #[inline(always)]
    fn split<W: Window>(
        &mut self,
        len: usize,
        oddities: &mut [u64; STRETCH / WINDOW],
    ) -> [usize; 2] {
        let (mut counts, mut carry) = ([0; 2], 0);
        let windows = self.padded[MARGIN..].as_chunks::<WINDOW>().0;
        for (index, odd) in oddities.iter_mut().enumerate().take(len.div_ceil(WINDOW)) {
            prefetch(self.text, self.start + index * WINDOW);
            let window = W::load(&windows[index]);
            let inside = !(window.within(0, b' ') | window.any_of(*b",[]"));
            let strange = inside & !window.within(b'-', b'9');
            *odd = strange & !(strange << 1);
            let follows = inside << 1 | carry;
            for (side, edges) in [(0, inside & !follows), (1, follows & !inside)] {
                let places = self.spans[side][counts[side]..].first_chunk_mut();
                W::list_places(edges, (index * WINDOW) as u16, places.expect("there is room"));
                counts[side] += edges.count_ones() as usize;
            }
            carry = inside >> 63;
        }
        counts
    }
}

impl<V: Value> Vectorised for &mut Elements<'_, V> {
    type Output = usize;

    #[inline(always)]
    fn run<W: Window>(self) -> usize {
        self.start = self.next;
        let (rest, mut oddities) = (&self.text[self.start..], [0; _]);
        let len = rest.len().min(STRETCH);
        self.padded[MARGIN..][..len].copy_from_slice(&rest[..len]);
        self.padded[MARGIN + len..][..WINDOW].fill(b' ');
        let [started, count] = self.split::<W>((len + 1).min(STRETCH), &mut oddities);
        self.next = self.start + if started == count { len } else { self.spans[0][count].into() };
        if self.next == self.start {
            // One element fills the stretch.
            (self.next, self.spans[1][0], self.values[0]) =
                (value_end(self.text, self.start), 0, V::UNKNOWN);
            return 1;
        }
        let ([starts, ends], values) = (&self.spans, &mut self.values[..count.next_multiple_of(4)]);
        if truths(&self.padded, &starts[..count], values) {
            return count;
        }
        if starts[..count].iter().zip(ends).fold(0, |most, (start, end)| most.max(end - start))
            > SHORT
        {
            V::read::<W, true>(&self.padded, &self.spans, values);
        } else {
            V::read::<W, false>(&self.padded, &self.spans, values);
        }
        let mut index = 0;
        for (window, mut odd) in oddities.into_iter().enumerate() {
            while odd != 0 {
                let place = (window * WINDOW) as u16 + odd.trailing_zeros() as u16;
                while index < count && ends[index] <= place {
                    index += 1;
                }
                if index < count {
                    let value = unusual(&self.padded, [starts[index], place, ends[index]]);
                    self.values[index] = value.unwrap_or(V::UNKNOWN);
                }
                odd &= odd - 1;
            }
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::super::window::Level;
    use super::*;

    /// Each element's text and value.
    fn read<V: Value>(text: &str, level: Level) -> Vec<(&[u8], V)> {
        let (mut elements, mut all) = (Elements::<V>::new(text.as_bytes()), Vec::new());
        while elements.next < text.len() {
            let count = (&mut elements).at(level);
            all.extend((0..count).map(|index| (elements.text(index), elements.values()[index])));
        }
        all
    }

    #[test]
    fn numbers_round_as_the_standard_library_rounds_them() {
        let (mut random, mut text, mut written) =
            (fastrand::Rng::with_seed(2), "[".to_owned(), Vec::new());
        for turn in 0..60_000 {
            let number = (random.f64() - 0.5) * 10f64.powi(random.i32(-6..17));
            let token = match random.u8(..if turn % 4000 < 2000 { 2 } else { 9 }) {
                0 => format!("{:.*}", random.usize(..9), number % 1e5),
                1 => (random.i64(..) >> random.u8(18..64)).to_string(),
                2 => format!("{number:.*}", random.usize(..32)),
                3 => number.to_string(),
                // Ties, and numbers beside them.
                4 => {
                    let (whole, half_gap) = (random.u64(1 << 43..1 << 44), 9_765_625);
                    let decimals =
                        (2 * random.u64(..512) + 1) * half_gap / 1000 + random.u64(..3) - 1;
                    format!("{whole}.{decimals:07}")
                }
                5 => format!("{}.{}", random.u64(1 << 49..1 << 50), random.u16(..3) + 1874),
                6 => format!("{:e}", f64::from_bits(random.u64(..0x7FF << 52))),
                7 => {
                    let (letter, power) =
                        (random.choice(["e", "E", "e+", "e-", "E-"]), random.u8(..));
                    let (decimals, width) = (random.usize(..20), random.usize(..5));
                    format!("{:.decimals$}{}{power:0width$}", number % 1e3, letter.unwrap())
                }
                _ => (random.i64(..) >> random.u8(..12)).to_string(),
            };
            written.push(token.clone());
            text.extend([&token, *random.choice(&[",", ",", ", ", "],[", ",\n\t "]).unwrap()]);
        }
        for level in Level::available() {
            let (floats, integers) = (read::<f64>(&text, level), read::<i64>(&text, level));
            assert_eq!((floats.len(), integers.len()), (written.len(), written.len()));
            for ((token, float), integer) in written.iter().zip(&floats).zip(&integers) {
                assert_eq!((float.0, integer.0), (token.as_bytes(), token.as_bytes()));
                assert!(
                    float.1.is_nan()
                        || float.1.to_bits() == token.parse::<f64>().unwrap().to_bits(),
                    "{token}"
                );
                assert!(integer.1 == i64::UNKNOWN || Ok(integer.1) == token.parse(), "{token}");
            }
            assert!(floats.iter().filter(|own| !own.1.is_nan()).count() > 45_000);
            let scaled = floats.iter().filter(|own| own.0.contains(&b'e') && !own.1.is_nan());
            assert!(scaled.count() > 3_000);
            assert!(integers.iter().filter(|own| own.1 != i64::UNKNOWN).count() > 20_000);
        }
    }

    #[test]
    fn other_elements_are_found_wherever_a_stretch_ends() {
        let long = "1".repeat(3 * STRETCH);
        for odd in ["1e5", "-2E-3", "true", "null", "\"NaN\"", "-Infinity", &long] {
            for spaces in (0..70).chain(STRETCH - 20..STRETCH + 3) {
                let text = format!("[{:spaces$}7,{odd},8", "");
                let expected = [(&b"7"[..], 7), (odd.as_bytes(), i64::UNKNOWN), (b"8", 8)];
                for level in Level::available() {
                    assert_eq!(read::<i64>(&text, level), expected, "{spaces} before {odd}");
                }
            }
        }
    }
}
