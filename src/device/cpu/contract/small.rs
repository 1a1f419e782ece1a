//! Many small products, with a batch in each lane. Their operands are transposed into a stage,
//! and their results back, in registers. A product then costs the same whatever the order of its axes.

use super::super::bundle::{self, BLOCK, Bundle, MOST_LANES, for_bundles, prefetch_block};
use super::super::cut::Cut;
use super::super::moves::copy;
use super::super::prefetch::FAR;
use super::super::scratch::Scratch;
use super::super::simd::{Simd, opaque};
use super::super::{Frame, Kernel, Tuning};
use super::kinds::{LONG_DOT, MANY_BATCHES};
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, DType, Element};

/// Of each operand in one batch, so that the stage stays in the first-level cache.
const MOST_ELEMENTS: usize = 256;
const LONGEST_SUM: usize = 32;
const TASK_ELEMENTS: usize = 1 << 16;

/// So many bundles of batches, given where the first is in each operand, and room for both operands of one.
type Leaf = unsafe fn(&SmallProducts, [*mut u8; 3], usize, [*mut u8; 2]);

pub struct SmallProducts {
    places: [Place; 3],
    /// In elements: from one batch to the next, and from a batch's first to past its last.
    strides: [usize; 3],
    spans: [usize; 3],
    /// The turns of the depth, and how far each moves in the stages. Those distances are in bytes.
    depth: (usize, [usize; 2]),
    /// Where each result's sum starts in the stages. The last block is filled with repeats.
    cells: Vec<[[usize; 2]; BLOCK]>,
    batches: Cut,
    leaf: Leaf,
    lanes: usize,
    prefetch: bool,
}

impl SmallProducts {
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let (dtype, outputs) = (step.places[OUT].dtype, step.outputs().in_order_of(OUT));
        // An outer axis of one operand's rows serves as a batch for which the other stays put.
        let (&batch, within) = outputs.split_first()?;
        let (within, depth): (Axes<3>, _) = (within.iter().copied().collect(), step.depth.inner());
        let (cells, row) = (within.count(), within.inner());
        // Three quarters of a register is enough for a panel.
        let fills_vectors = 4 * row.len * dtype.size() >= 3 * tuning.simd.bytes().max(32)
            && matches!(row.strides, [0, 1, 1] | [1, 0, 1]);
        // Where the kernels that work within a batch were measured to become quicker.
        let most_products = match batch.strides {
            _ if fills_vectors => 64,
            _ if cells == 1 && !batch.strides.contains(&0) => LONG_DOT - 1,
            [0, ..] | [_, 0, _] => 160,
            _ => 2048,
        };
        let mut all_strides = outputs.iter().chain(&step.depth[..]).flat_map(|axis| axis.strides);
        let suits = step.places.iter().all(|place| place.dtype == dtype)
            && batch.len >= MANY_BATCHES
            && batch.strides[OUT] == cells as isize
            && within.with_dense(OUT, 1) == within
            && all_strides.all(|stride| stride >= 0)
            && step.depth.len() <= 1
            && depth.len <= LONGEST_SUM
            && cells * depth.len <= most_products;
        if !suits {
            return None;
        }
        let [last_cell, last_turn] = [within.offsets(cells - 1), step.depth.offsets(depth.len - 1)];
        let spans = [LHS, RHS, OUT].map(|own| (last_cell[own] + last_turn[own]) as usize + 1);
        let strides = batch.strides.map(|stride| stride as usize);
        if spans.iter().chain(&strides).any(|&elements| elements > MOST_ELEMENTS) {
            return None;
        }
        let lanes = bundle::lanes(tuning.simd, dtype);
        let operands = |offsets: [isize; 3]| {
            [LHS, RHS].map(|own| offsets[own] as usize * lanes * dtype.size())
        };
        let cell = |index: usize| operands(within.offsets(index.min(cells - 1)));
        let task =
            (TASK_ELEMENTS / strides.iter().sum::<usize>()).max(256).next_multiple_of(MOST_LANES);
        Some(Self {
            places: step.places,
            strides,
            spans,
            depth: (depth.len, operands(depth.strides)),
            cells: (0..cells)
                .step_by(BLOCK)
                .map(|at| std::array::from_fn(|i| cell(at + i)))
                .collect(),
            batches: Cut::every(batch.len, task),
            leaf: leaf_for(dtype, tuning.simd)?,
            lanes,
            prefetch: tuning.prefetch,
        })
    }
}

fn leaf_for(dtype: DType, simd: Simd) -> Option<Leaf> {
    let [narrow, wide]: [Leaf; 2] = for_bundles!(simd, leaf =
        unsafe fn leaf<V: Bundle>(job: &SmallProducts, at: [*mut u8; 3], bundles: usize, stages: [*mut u8; 2]) {
            // SAFETY: as the caller promises.
            unsafe { multiply::<V>(job, at, bundles, stages) }
        }
    );
    match dtype {
        DType::F32 => Some(narrow),
        DType::F64 => Some(wide),
        _ => None,
    }
}

/// # Safety
/// Each operand that moves has these batches, and reaches a block further. So do the results, where what
/// lands past them may be overwritten later. Each stage holds its operand's span, in whole blocks.
#[inline(always)]
unsafe fn multiply<V: Bundle>(
    job: &SmallProducts,
    at: [*mut u8; 3],
    bundles: usize,
    stages: [*mut u8; 2],
) {
    // SAFETY: as the caller promises.
    unsafe {
        // With the sizes known, the loops within a bundle go. Here they would be most of the work.
        match (job.spans, job.depth.0) {
            ([2, 2, 1], 2) => each_bundle::<V>(job, ([2, 2, 1], 2), at, bundles, stages),
            ([3, 3, 1], 3) => each_bundle::<V>(job, ([3, 3, 1], 3), at, bundles, stages),
            ([4, 4, 1], 4) => each_bundle::<V>(job, ([4, 4, 1], 4), at, bundles, stages),
            sizes => each_bundle::<V>(job, sizes, at, bundles, stages),
        }
    }
}

#[inline(always)]
unsafe fn each_bundle<V: Bundle>(
    job: &SmallProducts,
    (spans, depth): ([usize; 3], usize),
    at: [*mut u8; 3],
    bundles: usize,
    stages: [*mut u8; 2],
) {
    let (turns, prefetch, cells) =
        (job.depth.1, job.prefetch, &job.cells[..spans[OUT].div_ceil(BLOCK)]);
    let (size, stages) = (size_of::<V::Number>(), stages.map(|stage| stage.cast::<V>()));
    let pitches = job.strides.map(|stride| stride * size);
    // SAFETY: as the caller promises.
    unsafe {
        for own in [LHS, RHS] {
            for index in 0..if pitches[own] == 0 { spans[own] } else { 0 } {
                *stages[own].add(index) =
                    V::splat((*at[own].cast::<V::Number>().add(index)).cast());
            }
        }
        for bundle in 0..bundles {
            let skipped = opaque((bundle * V::LANES) as isize) as usize;
            let first = |own: usize| at[own].add(skipped * pitches[own]);
            let ask_ahead = |own: usize, block: usize| {
                if prefetch {
                    prefetch_block::<V>(
                        first(own)
                            .wrapping_offset(FAR)
                            .wrapping_add(block * size_of::<[V; BLOCK]>()),
                    );
                }
            };
            for own in [LHS, RHS] {
                for block in 0..if pitches[own] == 0 { 0 } else { spans[own].div_ceil(BLOCK) } {
                    ask_ahead(own, block);
                    let terms = V::load_across(first(own).add(block * BLOCK * size), pitches[own]);
                    *stages[own].cast::<[V; BLOCK]>().add(block) = terms;
                }
            }
            // The last block comes first, since a ragged one runs into the next batch.
            for (block, cells) in cells.iter().enumerate().rev() {
                ask_ahead(OUT, block);
                if spans[OUT] == 1 {
                    let [sum] = sums(&[[0, 0]], stages, depth, turns);
                    first(OUT).cast::<V>().write_unaligned(sum);
                } else {
                    let target = first(OUT).add(block * BLOCK * size);
                    V::store_across(sums(cells, stages, depth, turns), target, pitches[OUT]);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn sums<V: Bundle, const N: usize>(
    cells: &[[usize; 2]; N],
    [lhs, rhs]: [*mut V; 2],
    depth: usize,
    [lhs_turn, rhs_turn]: [usize; 2],
) -> [V; N] {
    let mut sums = [V::splat(0.0); N];
    for turn in 0..depth {
        for (sum, [a, b]) in sums.iter_mut().zip(cells) {
            // SAFETY: both lie within their spans.
            let (a, b) =
                unsafe { (*lhs.byte_add(a + turn * lhs_turn), *rhs.byte_add(b + turn * rhs_turn)) };
            *sum = a.times_plus(b, *sum);
        }
    }
    sums
}

impl Kernel for SmallProducts {
    fn tasks(&self) -> usize {
        self.batches.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let (batches, size) = (self.batches.piece(task), self.places[OUT].dtype.size());
        let lanes = self.lanes;
        let from = |batch: usize| {
            [LHS, RHS, OUT].map(|own| {
                frame.address(self.places[own]).wrapping_add(batch * self.strides[own] * size)
            })
        };
        let stages = [LHS, RHS]
            .map(|own| scratch.tiles[3 + own].get((self.spans[own] + BLOCK) * lanes * size));
        // The leaf runs up to a block past its batches, so the last few are copied to where there is room.
        let in_place = batches.len().saturating_sub(BLOCK) / lanes * lanes;
        let (left, rest) = (batches.len() - in_place, from(batches.start + in_place));
        let bytes =
            |own: usize, count: usize| ((count - 1) * self.strides[own] + self.spans[own]) * size;
        let padded =
            [LHS, RHS, OUT].map(|own| scratch.tiles[own].get(bytes(own, 2 * lanes) + BLOCK * size));
        // SAFETY: the views lie in their buffers, and only this task has these batches.
        unsafe {
            (self.leaf)(self, from(batches.start), in_place / lanes, stages);
            [LHS, RHS].into_iter().for_each(|own| copy(padded[own], rest[own], bytes(own, left)));
            (self.leaf)(self, padded, left.div_ceil(lanes), stages);
            copy(rest[OUT], padded[OUT], bytes(OUT, left));
        }
    }
}
