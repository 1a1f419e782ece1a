//! Where a value of valid JSON ends.

use memchr::memchr2;

use super::window::{Vectorised, WINDOW, Window};

/// Of the value that starts at `start`.
pub fn value_end(text: &[u8], start: usize) -> usize {
    match text[start] {
        b'[' | b'{' => Closing { text, start }.at_best_level(),
        b'"' => string_end(text, start),
        _ => {
            let is_within = |byte: &&u8| **byte > b' ' && !b",]}".contains(byte);
            start + 1 + text[start + 1..].iter().take_while(is_within).count()
        }
    }
}

fn string_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at += memchr2(b'"', b'\\', &text[at..]).expect("valid JSON closes its strings");
        if text[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
}

/// The search for the end of a list or an object.
struct Closing<'a> {
    text: &'a [u8],
    start: usize,
}

impl Vectorised for Closing<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<W: Window>(self) -> usize {
        let Self { text, start } = self;
        // Each closing bracket is two past its opening one.
        let (open, mut at, mut depth) = (text[start], start + 1, 1);
        loop {
            let window = W::load_padded(&text[at..]);
            let marks = window.any_of([open, open + 2, b'"']);
            if marks == 0 {
                at += WINDOW;
                continue;
            }
            let (opening, quotes) = (window.equal(open), window.equal(b'"'));
            let mut brackets = marks & quotes.wrapping_sub(1) & !quotes;
            while brackets != 0 {
                let place = brackets.trailing_zeros() as usize;
                depth = depth + 2 * (opening >> place & 1) - 1;
                if depth == 0 {
                    return at + place + 1;
                }
                brackets &= brackets - 1;
            }
            at = match quotes {
                0 => at + WINDOW,
                _ => string_end(text, at + quotes.trailing_zeros() as usize),
            };
        }
    }
}
