//! Many tiny products, one number at a time. Without AVX-512's permutations, that is quicker than
//! gathering an element of many batches into each vector.

use std::ops::Range;

use super::super::cut::{Cut, chunks};
use super::super::scratch::Scratch;
use super::super::simd::{FAR, prefetch_stream};
use super::super::{Frame, Kernel, Tuning};
use super::MANY_BATCHES;
use super::vector::Number;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis, DType};

/// In one batch. With more, a vector has enough to do within it.
const MOST_PRODUCTS: usize = 64;
/// Batches that each cell goes through while they are in the first-level cache.
const TILE: usize = 32;
const TASK_PRODUCTS: usize = 1 << 17;

/// One cell of so many batches, given where the first is in each operand.
type Leaf = unsafe fn(&SmallProducts, [*mut u8; 3], usize);

pub struct SmallProducts {
    places: [Place; 3],
    /// In bytes: from one batch to the next, from one turn of the depth to the next, and to each cell.
    batch_steps: [isize; 3],
    depth_steps: [isize; 3],
    cells: Vec<[isize; 3]>,
    batches: Cut,
    leaf: Leaf,
    prefetch: bool,
}

impl SmallProducts {
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let (dtype, outputs) = (step.places[OUT].dtype, step.outputs().in_order_of(OUT));
        // An outer axis of one operand's rows serves as a batch for which the other stays put.
        let (&batch, within) = outputs.split_first()?;
        let (within, &[depth]): (Axes<3>, _) = (within.iter().copied().collect(), &step.depth[..])
        else {
            return None;
        };
        let lies_together = |operand: usize| {
            let stride = batch.strides[operand];
            stride == 0 || (2..=MOST_PRODUCTS as isize).contains(&stride)
        };
        let suits = step.places.iter().all(|place| place.dtype == dtype)
            && batch.len >= MANY_BATCHES
            && within.count() * depth.len <= MOST_PRODUCTS
            && batch.strides[OUT] == within.count() as isize
            && lies_together(LHS)
            && lies_together(RHS);
        let leaf = match dtype {
            _ if !suits => None,
            DType::F32 => leaf::<f32>(depth.len),
            DType::F64 => leaf::<f64>(depth.len),
            _ => None,
        }?;
        let bytes = |strides: [isize; 3]| strides.map(|stride| stride * dtype.size() as isize);
        let Axis { len, strides } = batch;
        Some(Self {
            places: step.places,
            batch_steps: bytes(strides),
            depth_steps: bytes(depth.strides),
            cells: (0..within.count()).map(|cell| bytes(within.offsets(cell))).collect(),
            batches: Cut::every(len, TASK_PRODUCTS / (within.count() * depth.len)),
            leaf,
            prefetch: tuning.prefetch,
        })
    }

    /// Each cell asks for its share of what lies ahead, so that memory is never left idle.
    fn prefetch(&self, at: [*mut u8; 3], share: Range<usize>) {
        for (&base, &step) in at.iter().zip(&self.batch_steps) {
            let step = step as usize;
            prefetch_stream(base.wrapping_add(share.start * step), share.len() * step, FAR);
        }
    }
}

fn leaf<T: Number>(depth: usize) -> Option<Leaf> {
    match depth {
        2 => Some(multiply::<T, 2>),
        3 => Some(multiply::<T, 3>),
        4 => Some(multiply::<T, 4>),
        _ => None,
    }
}

unsafe fn multiply<T: Number, const DEPTH: usize>(
    job: &SmallProducts,
    at: [*mut u8; 3],
    count: usize,
) {
    let ([mut lhs, mut rhs, mut out], steps, turns) = (at, job.batch_steps, job.depth_steps);
    for _ in 0..count {
        // SAFETY: each operand has this cell of this batch.
        unsafe {
            let product = |turn: isize| {
                (*lhs.offset(turn * turns[LHS]).cast::<T>())
                    .times(*rhs.offset(turn * turns[RHS]).cast())
            };
            *out.cast() = (1..DEPTH as isize)
                .fold(T::default().plus(product(0)), |sum, turn| sum.plus(product(turn)));
        }
        (lhs, rhs) = (lhs.wrapping_offset(steps[LHS]), rhs.wrapping_offset(steps[RHS]));
        out = out.wrapping_offset(steps[OUT]);
    }
}

impl Kernel for SmallProducts {
    fn tasks(&self) -> usize {
        self.batches.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let bases = self.places.map(|place| frame.address(place));
        let share = TILE.div_ceil(self.cells.len());
        for tile in chunks(self.batches.piece(task), TILE) {
            let first: [_; 3] = std::array::from_fn(|own| {
                bases[own].wrapping_offset(tile.start as isize * self.batch_steps[own])
            });
            for (index, cell) in self.cells.iter().enumerate() {
                if self.prefetch {
                    self.prefetch(first, TILE.min(index * share)..TILE.min((index + 1) * share));
                }
                let at = std::array::from_fn(|own| first[own].wrapping_offset(cell[own]));
                // SAFETY: the views lie in their buffers, and only this task has these batches.
                unsafe { (self.leaf)(self, at, tile.len()) };
            }
        }
    }
}
