//! Checks lists of plain numbers 64 bytes at a time, so that the general parser need only see the rest.

use super::window::{Vectorised, WINDOW, Window, prefetch};

/// Of the valid numbers with which `text` starts, the place of the comma or bracket after the last that
/// ends within a window. `text` starts where an item of a list may. Unless it is `THOROUGH`, this gives up
/// at an exponent or at the end of the list.
#[inline(always)]
fn end_of_numbers<W: Window, const THOROUGH: bool>(text: &[u8]) -> Option<usize> {
    let text: &[u8; WINDOW] = text.first_chunk()?;
    if !matches!(text[0], b' ' | b'-'..=b'9') {
        return None;
    }
    prefetch(text, 0);
    let window = W::load(text);
    let (digit, [mut letter_e, mut plus, mut bracket]) = (window.within(b'0', b'9'), [0; 3]);
    if THOROUGH {
        letter_e = window.any_of(*b"eE");
        (plus, bracket) = (window.equal(b'+'), window.equal(b']'));
    }
    let (comma, minus, point) = (window.equal(b','), window.equal(b'-'), window.equal(b'.'));

    // A marker for each number moves through JSON's grammar. An addition carries it over digits.
    let past = |markers: u64, optional: u64| (markers & !optional) | (markers & optional) << 1;
    let past_digits = |markers: u64| markers.wrapping_add(digit) & !digit;
    let starts = past(comma << 1 | 1, window.equal(b' '));
    let first_digits = past(starts, minus);
    let integer_ends = past_digits(first_digits);
    let fractions = (integer_ends & point) << 1;
    let fraction_ends = past_digits(fractions) | (integer_ends & !point);
    let exponents = past((fraction_ends & letter_e) << 1, minus | plus);
    let ends = past_digits(exponents) | (fraction_ends & !letter_e);

    let leading_zeros = (first_digits & window.equal(b'0')) << 1 & digit;
    let closing = ends & bracket;
    let wrong = (first_digits | fractions | exponents) & !digit | leading_zeros;
    let stops = wrong | (ends & !comma & !closing) | closing << 1;
    let ends = ends & stops.wrapping_sub(1) & !stops;
    if THOROUGH {
        return ends.checked_ilog2().map(|place| place as usize);
    }
    // The last comma is known early enough for the next window to start on.
    let end = (comma | 1).ilog2() as usize;
    if ends >> end == 1 { Some(end) } else { Thorough(text).at_best_level() }
}

/// Out of line, so that its caller branches and need not wait for it.
struct Thorough<'a>(&'a [u8]);

impl Vectorised for Thorough<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<W: Window>(self) -> Option<usize> {
        end_of_numbers::<W, true>(self.0)
    }
}

/// `text` with a zero for the plain numbers that start each list. It is valid JSON exactly if `text` is,
/// even where those were within a string. None if that leaves much.
pub fn outline(text: &[u8]) -> Option<Vec<u8>> {
    Outlining(text).at_best_level()
}

struct Outlining<'a>(&'a [u8]);

impl Vectorised for Outlining<'_> {
    type Output = Option<Vec<u8>>;

    #[inline(always)]
    fn run<W: Window>(self) -> Self::Output {
        let Self(text) = self;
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
                && let Some(further) = end_of_numbers::<W, false>(&rest[start..])
            {
                end = start + further;
                start = end + 1;
            }
            outline.extend((end > 0).then_some(b'0'));
            rest = &rest[end..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::window::Level;
    use super::*;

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
            let text = format!("[[{}1],[{before}{middle}]]{:WINDOW$}", "12345,".repeat(80), "")
                .into_bytes();
            let outline = outline(&text).expect("it is mostly plain");
            for level in Level::available() {
                assert_eq!(Outlining(&text).at(level).as_ref(), Some(&outline));
            }
            assert_eq!(is_valid(&outline), is_valid(&text), "{before}{middle}");
            valid += usize::from(is_valid(&text));
        }
        assert!(valid > 2000, "{valid}");
    }
}
