//! Sets of points with a few coordinates, as when each set is rotated by a matrix of its own, or gives its centroid or
//! covariance. A register takes as many whole points as fit, just as they lie, and permutations pair their
//! coordinates off. Two tensors move along the points. The third is small, and goes through a dense stage.

mod leaves;
mod set;

use super::super::cut::{Cut, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::prefetch::{FAR, STREAM_AHEAD};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Launch, Simd, Tuning};
use super::parts_for;
use super::stages::lower_in_parts;
use crate::device::lowering::Lowering;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::Axes;
use leaves::{CHAIN, Lanes, Leaf, Sets, leaf_for};
use set::Set;

/// Of the two tensors that move.
const TASK_BYTES: usize = 128 << 10;
/// In one part of a sum, which bounds how many additions follow each other.
const MOST_CHAINS: usize = 64;
/// The fewest that a set fills: at all, and if it could instead be taken as one small product.
const LEAST_REGISTERS: [usize; 2] = [6, 64];

struct Points {
    /// The left operand has the points.
    places: [Place; 3],
    leaf: Leaf,
    lanes: Lanes,
    /// As each tensor sees them.
    sets: [Axes<1>; 3],
    /// The tensor that stays put within a set, and its cells in the order of the stage.
    staged: (usize, Axes<1>),
    /// Of the sets, and of the points in one.
    cuts: [Cut; 2],
    simd: Simd,
    ahead: [isize; 3],
}

/// Lowers `step` if it is such a product. It `is_small` if a kernel for small products could take it too.
pub fn lower(
    step: &Contract,
    is_small: bool,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) -> bool {
    if leaf_for(step.accumulator(), tuning.simd, None).is_none() {
        return false;
    }
    let set_of = |own: &Contract| Set::of(own, LEAST_REGISTERS[usize::from(is_small)], tuning.simd);
    let both = [step.clone(), step.transposed()].into_iter();
    let found = both.filter_map(|own| Some((set_of(&own)?, own)));
    let Some((set, step)) = found.min_by_key(|(set, _)| set.stage().len()) else { return false };
    // A sum within a point is too short to be cut.
    let depth = step.depth.count();
    let shared = parts_for(depth, set.outer.count(), TASK_BYTES / set.point_bytes);
    let parts = Cut::every(depth, shared.step.min(MOST_CHAINS * CHAIN * set.per_register));
    lower_in_parts(&step, parts, tuning, lowering, |step, lowering| {
        let set = set_of(step).expect("parts only move a result that is staged");
        lowering.push(
            Launch::new(Points::new(step, &set, parts, tuning), tuning),
            &step.places,
            None,
        )
    });
    true
}

impl Points {
    fn new(step: &Contract, set: &Set, parts: Cut, tuning: Tuning) -> Self {
        let (sums, task) = (set.staged == OUT, TASK_BYTES / set.point_bytes);
        let points = if sums { parts } else { Cut::evenly(set.long.len, task, set.per_register) };
        let size = step.accumulator().size();
        let leaf = leaf_for(step.accumulator(), tuning.simd, sums.then(|| set.turns.count()));
        Self {
            places: step.places,
            leaf: leaf.expect("the dtype has leaves"),
            lanes: set.lanes(size),
            sets: set.outer.of_each(),
            staged: (set.staged, set.stage()),
            cuts: [Cut::every(set.outer.count(), task / points.step), points],
            simd: tuning.simd,
            ahead: [LHS, RHS, OUT]
                .map(|own| if tuning.prefetch { ahead(set, own, size) } else { 0 }),
        }
    }
}

/// How far to prefetch along a tensor that moves, whose numbers have `size` bytes.
fn ahead(set: &Set, own: usize, size: usize) -> isize {
    let run = set.long.len as isize * set.long.strides[own] * size as isize;
    match set.outer.inner().strides[own] * size as isize {
        apart if apart == run || run >= FAR => FAR,
        apart => apart * (STREAM_AHEAD / run.max(1)).max(1),
    }
}

impl Kernel for Points {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let ([sets, points], (staged, cells)) = (pieces_of(self.cuts, task), &self.staged);
        let Scratch { tiles, tables: [a, b, c, d, ..], spare } = scratch;
        let columns = Line::new(cells, 0..cells.count(), d);
        let mut grids = [(LHS, a), (RHS, b), (OUT, c)].map(|(own, table)| {
            let (place, rows) = (self.places[own], Line::new(&self.sets[own], sets.clone(), table));
            Grid { base: frame.address(place), dtype: place.dtype, rows, columns }
                .shifted((points.start * self.lanes.pitches[own]) as isize)
        });
        let (dtype, width) = (self.places[LHS].dtype, columns.len);
        let room = tiles[0].get(sets.len() * width * dtype.size());
        let stage = Grid::dense(room, dtype, sets.len(), width, width);
        let given = std::mem::replace(&mut grids[*staged], stage);
        let tensors = grids.map(|own| (own.base, own.rows));
        let job = Sets { tensors, points: points.len(), lanes: &self.lanes, ahead: self.ahead };
        let mut transfer = Transfer { simd: self.simd, spare };
        // SAFETY: the views lie in their buffers, the stage holds these sets, and only this task has their results.
        unsafe {
            if *staged == RHS {
                transfer.copy(stage, given, 0);
            }
            (self.leaf)(&job);
            if *staged == OUT {
                let part = points.start / self.cuts[1].step * self.cuts[0].total * width;
                transfer.copy(given.shifted(part as isize), stage, 0);
            }
        }
    }
}
