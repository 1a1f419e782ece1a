//! Short runs of a reduced axis that are kept at first, so that the rows outside them can be folded where they lie.

use super::geometry::{LONG_ROW, WIDE};
use super::lanes::LaneFold;
use crate::program::Reduce;
use crate::tensor::{Axes, Axis};

/// Fewer bytes than this, with a gap after them, are too few to read along several streams.
const SHORT_SLAB: usize = 64 << 10;
/// A tile holds a run of up to so many lanes whole.
const MOST_IN_TILE: usize = 256;

/// Lanes that together make one output of the step.
pub struct Pieces {
    pub count: usize,
    /// From one to the next.
    pub gap: usize,
    /// Where each of the step's outputs has its first.
    pub firsts: Axes<1>,
}

impl Pieces {
    fn new(count: usize, gap: usize, outputs: usize) -> Self {
        let outside = Axis { len: outputs / gap, strides: [(count * gap) as isize] };
        Self { count, gap, firsts: Axes::from_iter([outside, Axis { len: gap, strides: [1] }]) }
    }

    /// The lanes that a tile must not part.
    pub fn run(&self) -> usize {
        self.count * self.gap
    }
}

/// A step's axes as its first pass takes them.
pub struct FirstPass {
    pub kept: Axes<3>,
    pub reduced: Axes<2>,
    /// Those that are merged as each tile ends, and those that are merged from partial states.
    pub pieces: [Pieces; 2],
}

impl FirstPass {
    pub fn of(step: &Reduce, fold: &dyn LaneFold) -> Self {
        let none = || Pieces::new(1, 1, step.kept.count());
        Self::with_short_run_kept(step, fold, none()).unwrap_or_else(|| Self {
            kept: step.kept.clone(),
            reduced: step.reduced.clone(),
            pieces: [none(), none()],
        })
    }

    /// If a short run is kept.
    pub fn rows_outside_run(&self) -> Option<usize> {
        self.pieces.iter().any(|own| own.count > 1).then(|| self.reduced.count())
    }

    /// If the finest reduced axis spans little memory, and enough rows lie outside it.
    fn with_short_run_kept(step: &Reduce, fold: &dyn LaneFold, none: Pieces) -> Option<Self> {
        if step.reduced.len() < 2 {
            return None;
        }
        let (kept, reduced) = (step.kept.in_order_of(0), step.reduced.in_order_of(0));
        let (Axis { len, strides: [stride, mask_stride] }, rows) =
            (reduced.inner(), reduced.outer().count());
        // The kept axis that lies within the run, if one does.
        let (outside, within) = match kept.inner() {
            finest @ Axis { strides: [1, ..], .. } => (kept.outer(), Axes::from_iter([finest])),
            _ => (kept, Axes::default()),
        };
        let (gap, size) = (within.count(), step.input.dtype.size());
        // Short runs are so slow to gather that partial states of an eighth their size are worth it.
        let many = (8 * fold.state_bytes() / size).max(16);
        // A row of a few vectors is mostly the work of joining their lanes, which smaller states are worth.
        let long_row = match size {
            1 if rows >= 4 * many => 256,
            2 | 4 if rows >= 4 * many => 128,
            _ => LONG_ROW,
        };
        let is_short = stride == gap as isize
            && outside.inner().strides[0] == (len * gap) as isize
            && if gap == 1 { len < long_row } else { len * gap * size < SHORT_SLAB };
        // Positions can be made whole only if the run is the last axis that they count.
        let is_ordered = step.method.fold.gives_position();
        if !is_short
            || step.repeats_input()
            || is_ordered && step.reduced.inner() != reduced.inner()
        {
            return None;
        }
        let run = Axes::from_iter([Axis { len, strides: [stride, 0, mask_stride] }]);
        let kept = outside.around(&run).around(&within).map(|[input, _, mask]| [input, 0, mask]);
        let (pieces, across) =
            (Pieces::new(len, gap, step.kept.count()), kept.in_order_of(0).inner().len);
        let fits_tiles =
            pieces.run() <= MOST_IN_TILE && across >= WIDE && across.is_multiple_of(pieces.run());
        // Where merging a lane was measured to cost as much as gathering its items.
        let enough = match gap {
            1 => (4 * fold.state_bytes() / size).max((len / 2).clamp(8, 32)),
            _ => (2 * fold.state_bytes() / size).max(4),
        };
        let pieces = match fits_tiles {
            true if rows >= enough => [pieces, none],
            false if rows >= many => [none, pieces],
            _ => return None,
        };
        let reduced = if is_ordered { step.reduced.outer() } else { reduced.outer() };
        Some(Self { kept, reduced, pieces })
    }
}
