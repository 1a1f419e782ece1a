//! Checks lists of numbers 64 bytes at a time, so that the general parser need only see the rest.
//!
//! A marker for each number moves through JSON's grammar, as a bit for each byte of a window. A window starts
//! where a number has ended, or at the bracket before the first.

use super::window::{Vectorised, WINDOW, Window, highest_bit, prefetch};

/// Moves on the markers that are at an `optional` byte.
#[inline(always)]
fn past(markers: u64, optional: u64) -> u64 {
    (markers & !optional) | (markers & optional) << 1
}

/// Moves markers to the ends of the `runs` that they start. An addition carries them there.
#[inline(always)]
fn past_all(markers: u64, runs: u64) -> u64 {
    ((markers & runs).wrapping_add(runs) | markers) & !runs
}

/// Where the numbers at `starts` end, and where any goes wrong.
#[inline(always)]
fn past_numbers<W: Window, const EXPONENTS: bool>(window: W, starts: u64) -> (u64, u64) {
    let (digit, minus, point) = (window.within(b'0', b'9'), window.equal(b'-'), window.equal(b'.'));
    let (letter_e, plus) =
        if EXPONENTS { (window.any_of(*b"eE"), window.equal(b'+')) } else { (0, 0) };
    let first_digits = past(starts, minus);
    let integer_ends = past_all(first_digits, digit);
    let fractions = (integer_ends & point) << 1;
    let fraction_ends = past_all(fractions, digit) | (integer_ends & !point);
    let exponents = past((fraction_ends & letter_e) << 1, minus | plus);
    let leading_zeros = (first_digits & window.equal(b'0')) << 1 & digit;
    let wrong = (first_digits | fractions | exponents) & !digit | leading_zeros;
    (past_all(exponents, digit) | (fraction_ends & !letter_e), wrong)
}

/// The same for the words that may stand among numbers.
#[inline(always)]
fn past_words<W: Window>(window: W, starts: u64) -> (u64, u64) {
    let (mut ends, mut wrong) = (0, 0);
    for word in [&b"true"[..], b"false", b"null", b"NaN"] {
        let mut markers = starts & window.equal(word[0]);
        for &letter in if markers == 0 { &[] } else { word } {
            wrong |= markers & !window.equal(letter);
            markers <<= 1;
        }
        ends |= markers;
    }
    (ends, wrong)
}

/// The place of the window's last comma, if only valid numbers without exponents come before it, each after a comma
/// and at most one space.
#[inline(always)]
fn end_of_plain_numbers<W: Window>(text: &[u8; WINDOW], is_first: bool) -> Option<usize> {
    let window = W::load(text);
    let comma = window.equal(b',') | u64::from(is_first);
    let (ends, wrong) = past_numbers::<W, false>(window, past(comma << 1, window.equal(b' ')));
    let stops = wrong | ((ends | 1) & !comma);
    // The last comma is known early enough for the next window to start on.
    let end = highest_bit(comma | 1);
    ((ends & stops.wrapping_sub(1) & !stops) >> end == 1).then_some(end)
}

/// Valid numbers and what lies between them.
#[derive(Clone, Copy, Default)]
struct Stretch {
    end: usize,
    /// Whether one list ends within it, and the next begins.
    has_break: bool,
    /// Whether it has white space that a string may not have.
    has_control: bool,
    /// Whether [`end_of_plain_numbers`] is unlikely to take what follows.
    is_unusual: bool,
}

/// Up to the last number that ends within a window. It is out of line, so that its caller branches and need not wait.
struct Thorough<'a> {
    text: &'a [u8; WINDOW],
    is_first: bool,
}

impl Vectorised for Thorough<'_> {
    type Output = Option<Stretch>;

    #[inline(always)]
    fn run<W: Window>(self) -> Option<Stretch> {
        let (window, first) = (W::load(self.text), u64::from(self.is_first));
        let control = window.any_of(*b"\t\n\r");
        let (space, comma) = (control | window.equal(b' '), window.equal(b',') | first);
        let (closing, opening) = (window.equal(b']'), window.equal(b'['));
        let closed = past_all(closing << 1, space);
        let next_lists = past_all((closed & comma) << 1, space);
        let starts = past_all(((comma & !closed) | next_lists) << 1, space);

        let words = starts & window.any_of(*b"tfnN");
        let (mut ends, mut wrong) = past_numbers::<W, true>(window, starts & !words);
        if words != 0 {
            let (more, further) = past_words(window, words);
            (ends, wrong) = (ends | more, wrong | further);
        }
        wrong |= past_all(ends | 1, space) & !(comma | closing);
        wrong |= (closed & !comma) | (next_lists & !opening);
        let end = (ends & wrong.wrapping_sub(1) & !wrong).checked_ilog2()?;
        let has = |bits: u64| bits & ((1 << end) - 1) != 0;
        Some(Stretch {
            end: end as usize,
            has_break: has(closing),
            has_control: has(control),
            is_unusual: has(closing | control | words | window.any_of(*b"eE")),
        })
    }
}

/// Of the list that opens `text`, and of those that follow it at its depth.
#[inline(always)]
fn leading_numbers<W: Window>(text: &[u8]) -> Stretch {
    let mut all = Stretch::default();
    while let Some(window) = text[all.end..].first_chunk() {
        prefetch(window, 0);
        let is_first = all.end == 0;
        if !all.is_unusual
            && let Some(end) = end_of_plain_numbers::<W>(window, is_first)
        {
            all.end += end;
            continue;
        }
        let Some(more) = (Thorough { text: window, is_first }).at_best_level() else { break };
        all = Stretch {
            end: all.end + more.end,
            has_break: all.has_break | more.has_break,
            has_control: all.has_control | more.has_control,
            is_unusual: more.is_unusual,
        };
    }
    all
}

/// `text` with a zero for the numbers that start each list, and with two lists for any run of such lists. It is valid
/// JSON exactly if `text` is, even where those were within a string. None if that leaves much.
pub fn outline(text: &[u8]) -> Option<Vec<u8>> {
    Outlining(text).at_best_level()
}

struct Outlining<'a>(&'a [u8]);

impl Vectorised for Outlining<'_> {
    type Output = Option<Vec<u8>>;

    #[inline(always)]
    fn run<W: Window>(self) -> Self::Output {
        let Self(text) = self;
        // The outline is outside the memory budget.
        let most = (text.len() / 2).min(1 << 20);
        let (mut outline, mut rest) = (Vec::new(), text);
        loop {
            let bracket = memchr::memchr(b'[', rest);
            let kept = bracket.map_or(rest.len(), |bracket| bracket + 1);
            if outline.len() + kept > most {
                return None;
            }
            outline.extend_from_slice(&rest[..kept]);
            let Some(bracket) = bracket else { return Some(outline) };
            let Stretch { end, has_break, has_control, .. } =
                leading_numbers::<W>(&rest[bracket..]);
            for (is_there, piece) in [(has_control, "\n"), (has_break, "0],["), (end > 0, "0")] {
                outline.extend(piece.bytes().filter(|_| is_there));
            }
            rest = &rest[bracket + end.max(1)..];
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
            "0",
            "7",
            "12",
            "-3",
            "0.5",
            "1e5",
            "2E-3",
            ",",
            ",",
            ",",
            ", ",
            ",1",
            ",4.25",
            "-",
            "+",
            ".",
            "e",
            " ",
            "[",
            "]",
            "],[",
            "\"",
            "\\",
            "\n",
            "\t ] ,\r\n [ ",
            "true",
            "false",
            "null",
            "NaN",
            "t",
            "nul",
            "a",
            "\x0B",
            "}",
        ];
        let fillers = ["1.5,", "1.5, ", "-2,3],[", "7e1 ,\n  ", "true,false, NaN,"];
        // Around the numbers, lists may follow each other or not, and line breaks may be allowed or not.
        let settings = [("[", "]"), ("[", "]"), ("", ""), ("{\"a\":", "}"), ("\"", "\"")];
        let is_valid = |text: &[u8]| {
            let mut parser = jiter::Jiter::new(text).with_allow_inf_nan();
            parser.next_skip().and_then(|()| parser.finish()).is_ok()
        };
        let (mut random, mut valid) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..40_000 {
            let middle: String =
                (0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()).collect();
            let before = random.choice(fillers).unwrap().repeat(random.usize(..40));
            let after = random.choice(["", "", ",8", "9,8"]).unwrap();
            let (open, close) = random.choice(settings).unwrap();
            let many = "12345,".repeat(80);
            let text =
                format!("{open}[{many}{before}{middle}{after}]{close}{:WINDOW$}", "").into_bytes();
            let outline = outline(&text).expect("it is mostly plain");
            for level in Level::available() {
                assert_eq!(Outlining(&text).at(level).as_ref(), Some(&outline));
            }
            assert_eq!(is_valid(&outline), is_valid(&text), "{open}{before}{middle}{after}");
            valid += usize::from(is_valid(&text));
        }
        assert!(valid > 4000, "{valid}");
    }

    #[test]
    fn short_rows_words_and_indents_leave_almost_nothing() {
        for row in ["[1,2]", "[0.25, -1e-9, NaN]", "[true,false]", "[\n    1,\n    null\n  ]"] {
            let text = format!("[{}]{:WINDOW$}", [row; 500].join(",\n  "), "");
            let mut outline = outline(text.as_bytes()).unwrap();
            outline.retain(|byte| !byte.is_ascii_whitespace());
            assert_eq!(outline, b"[[0],[0]]", "{row}");
        }
    }
}
