//! The shape of nested lists, found without reading their numbers.

use super::window::{Vectorised, WINDOW, Window};
use super::{Json, Kind, too_deep, value_end};
use crate::cancel::Cancel;
use crate::error::{Error, Result, error, excerpt};
use crate::limits;
use crate::tensor::Shape;

pub fn measure(data: &Json, cancel: &Cancel) -> Result<Shape> {
    let mut walk =
        Walk { cancel, text: data.text(), lengths: Vec::new(), rank: None, path: Vec::new() };
    if data.kind() == Kind::Array {
        walk.list(0)?;
    }
    Ok(walk.lengths.into_iter().flatten().collect())
}

struct Walk<'a> {
    cancel: &'a Cancel,
    text: &'a [u8],
    /// At each depth, once the first list there has ended.
    lengths: Vec<Option<usize>>,
    /// The depth of the first element.
    rank: Option<usize>,
    path: Vec<usize>,
}

impl Walk<'_> {
    /// Checks the list that opens at `start`, and gives where it ends.
    fn list(&mut self, start: usize) -> Result<usize> {
        let depth = self.path.len();
        // One more than the rank, for the pairs of complex numbers.
        if depth > limits::RANK {
            return Err(too_deep());
        }
        if self.rank.is_some_and(|rank| depth >= rank) {
            return Err(self.ragged("is a list, where the others at its depth are numbers"));
        }
        if self.lengths.len() == depth {
            self.lengths.push(None);
        }
        let inside = &self.text[start + 1..];
        let (stop, commas) = Commas(inside).at_best_level();
        let (length, end) = if inside[stop] == b']' {
            let length = commas + usize::from(!inside[..stop].trim_ascii_start().is_empty());
            if length > 0 {
                self.path.push(0);
                self.element()?;
                self.path.pop();
            }
            (length, start + stop + 2)
        } else {
            self.items(start)?
        };
        match *self.lengths[depth].get_or_insert(length) {
            first if first == length => Ok(end),
            first => {
                Err(self.ragged(&format!("has {length} elements, but the first row has {first}")))
            }
        }
    }

    fn items(&mut self, start: usize) -> Result<(usize, usize)> {
        let (mut at, mut length) = (start + 1, 0);
        loop {
            match self.text[at] {
                b']' => return Ok((length, at + 1)),
                b',' | ..=b' ' => at += 1,
                _ => {
                    self.cancel.check()?;
                    self.path.push(length);
                    let end = self.item(at)?;
                    self.path.pop();
                    (at, length) = (end, length + 1);
                }
            }
        }
    }

    /// Checks the item that starts at `at`, and gives where it ends.
    fn item(&mut self, at: usize) -> Result<usize> {
        match self.text[at] {
            b'[' => self.list(at),
            b'{' => {
                let found = excerpt(&self.text[at..value_end(self.text, at)]);
                Err(error!(Invalid, "a tensor's lists hold numbers, but this one holds {found}"))
            }
            _ => self.element().map(|()| value_end(self.text, at)),
        }
    }

    fn element(&mut self) -> Result<()> {
        let depth = self.path.len();
        if *self.rank.get_or_insert(depth) != depth || self.lengths.len() > depth {
            return Err(self.ragged("is a number, where the others at its depth are lists"));
        }
        Ok(())
    }

    fn ragged(&self, problem: &str) -> Error {
        let place: String = self.path.iter().map(|index| format!("[{index}]")).collect();
        let row = self.path.last().map_or(String::new(), |row| format!("row {row}, at "));
        error!(Invalid, "the lists are ragged: {row}{}, {problem}", excerpt(&place))
    }
}

/// Gives the place of the first bracket or quote within a list, and the number of commas before it.
struct Commas<'a>(&'a [u8]);

impl Vectorised for Commas<'_> {
    type Output = (usize, usize);

    #[inline(always)]
    fn run<W: Window>(self) -> (usize, usize) {
        let (mut at, mut commas) = (0, 0);
        loop {
            let window = W::load_padded(&self.0[at..]);
            let stops = window.any_of(*b"[]\"");
            commas += (window.equal(b',') & stops.wrapping_sub(1) & !stops).count_ones() as usize;
            if stops != 0 {
                return (at + stops.trailing_zeros() as usize, commas);
            }
            at += WINDOW;
        }
    }
}
