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
        let (open, mut at, mut depth, mut is_quoted) = (text[start], start + 1, 1, false);
        'windows: loop {
            let mut marks = W::load_padded(&text[at..]).any_of([open, open + 2, b'"', b'\\']);
            while marks != 0 {
                let place = at + marks.trailing_zeros() as usize;
                marks &= marks - 1;
                match text[place] {
                    b'"' => is_quoted = !is_quoted,
                    b'\\' => {
                        at = place + 2;
                        continue 'windows;
                    }
                    _ if is_quoted => {}
                    bracket => depth = depth + 2 * usize::from(bracket == open) - 1,
                }
                if depth == 0 {
                    return place + 1;
                }
            }
            at += WINDOW;
        }
    }
}
