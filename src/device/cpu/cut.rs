//! Cutting a range of indices into pieces.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub total: usize,
    /// The length of every piece but the last.
    pub step: usize,
}

impl Cut {
    pub fn every(total: usize, step: usize) -> Self {
        Self { total, step: step.clamp(1, total.max(1)) }
    }

    /// At most `pieces` about equal pieces, each a multiple of `unit` but for the last.
    pub fn into_pieces(total: usize, pieces: usize, unit: usize) -> Self {
        Self::every(total, total.div_ceil(pieces.max(1)).next_multiple_of(unit))
    }

    /// About equal pieces of about `most` or less.
    pub fn evenly(total: usize, most: usize, unit: usize) -> Self {
        Self::into_pieces(total, total.div_ceil(most.max(1)), unit)
    }

    pub fn count(self) -> usize {
        self.total.div_ceil(self.step)
    }

    pub fn piece(self, index: usize) -> Range<usize> {
        index * self.step..self.total.min((index + 1) * self.step)
    }

    /// As [`Cut::piece`], in a range that is many of `total`, each cut alike.
    pub fn repeated_piece(self, index: usize) -> Range<usize> {
        let (first, piece) = (index / self.count() * self.total, self.piece(index % self.count()));
        first + piece.start..first + piece.end
    }
}

/// `range` in consecutive pieces of `step`.
pub fn chunks(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let piece = start..range.end.min(start + step);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// The piece of each cut that task number `task` has. The last cut varies fastest.
pub fn pieces_of<const N: usize>(cuts: [Cut; N], mut task: usize) -> [Range<usize>; N] {
    let mut pieces = [const { 0..0 }; N];
    if task == 0 {
        // In a loop of tiny steps, the divisions would be much of the work.
        return cuts.map(|cut| cut.piece(0));
    }
    for (piece, cut) in pieces.iter_mut().zip(cuts).rev() {
        *piece = cut.piece(task % cut.count());
        task /= cut.count();
    }
    pieces
}
