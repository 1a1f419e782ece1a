//! Takes a fold along the rows of a block in one pass, and along several at once if it is spread.

use super::super::super::super::Simd;
use super::super::super::super::bundle::{BLOCK, Bundle, for_bundles};
use super::super::super::block::Block;
use super::super::super::fold::{Fold, HandLoop};
use super::super::super::lanes::{Planes, States, get, planes, set};
use super::super::super::strands::{STRANDS, Strands};
use super::run::Run;
use crate::tensor::DType;
use crate::tensor::Element;

/// A fold of `float32` or `float64`, whose lanes stay in registers from one end of a run to the other. Each
/// method is `#[inline(always)]`, and `V` is the bundle of its items.
pub trait Along: Fold {
    type Lanes<V: Bundle>: Copy;
    /// One that merges as any other does.
    const MERGER: Self;
    /// Of a run. A `float32` can count its blocks.
    const MOST_ITEMS: usize = 1 << 20;

    fn start<V: Bundle>(run: &Run<V>) -> Self::Lanes<V>;
    /// Items that leave no trace.
    fn padding<V: Bundle>(lanes: &Self::Lanes<V>) -> V;
    fn add<V: Bundle>(lanes: &mut Self::Lanes<V>, block: [V; BLOCK]);
    fn state<V: Bundle>(lanes: Self::Lanes<V>, run: &Run<V>) -> Self::State;

    /// Adds the rest of a run, after so many blocks.
    #[inline(always)]
    fn add_rest<V: Bundle>(mut lanes: Self::Lanes<V>, run: &Run<V>, done: usize) -> Self::Lanes<V> {
        for index in done..run.blocks() {
            run.prefetch(index);
            // SAFETY: the block is whole.
            Self::add(&mut lanes, unsafe { run.block(index) });
        }
        if !run.len.is_multiple_of(Run::<V>::BLOCK_ITEMS) {
            run.prefetch(run.blocks());
            let last = run.last(Self::padding(&lanes));
            Self::add(&mut lanes, last);
        }
        lanes
    }
}

pub fn along<F: Along>(simd: Simd) -> HandLoop {
    let leaves: [HandLoop; 2] = for_bundles!(simd, leaf::<F> =
        unsafe fn leaf<V: Bundle, F: Along>(states: States, at: usize, block: &Block) {
            if const { size_of::<V::Number>() == size_of::<F::Item>() } {
                // SAFETY: as the caller of a `HandLoop` promises.
                unsafe { along_rows::<V, F>(states, at, block) }
            }
        }
    );
    leaves[usize::from(F::Item::DTYPE == DType::F64)]
}

#[inline(always)]
unsafe fn along_rows<V: Bundle, F: Along>(states: States, at: usize, block: &Block) {
    // SAFETY: each row has at least a bundle, and a state.
    unsafe {
        let mut states = planes::<F>(states, at, block.rows);
        for strands in Strands::of(block) {
            match strands.count {
                1 => absorb::<V, F, 1>(&mut states, block, strands),
                _ => absorb::<V, F, STRANDS>(&mut states, block, strands),
            }
        }
    }
}

#[inline(always)]
unsafe fn absorb<V: Bundle, F: Along, const N: usize>(
    states: &mut Planes<F>,
    block: &Block,
    strands: Strands,
) {
    for done in (0..strands.length).step_by(F::MOST_ITEMS) {
        let len = F::MOST_ITEMS.min(strands.length - done);
        // SAFETY: as the caller promises. No run is shorter than the first.
        unsafe {
            let runs: [Run<V>; N] = std::array::from_fn(|strand| {
                let (row, first) = strands.start(strand);
                let is_last = strand + 1 == N && done + len == strands.length;
                Run::new(
                    block,
                    row,
                    first + done..if is_last { block.width } else { first + done + len },
                )
            });
            let mut lanes = [F::start(&runs[0]); N];
            for strand in 1..N {
                lanes[strand] = F::start(&runs[strand]);
            }
            let together = if N > 1 { runs[0].blocks() } else { 0 };
            for index in 0..together {
                for strand in 0..N {
                    runs[strand].prefetch(index);
                    F::add(&mut lanes[strand], runs[strand].block(index));
                }
            }
            for (strand, run) in runs.iter().enumerate() {
                let own = F::state(F::add_rest(lanes[strand], run, together), run);
                let (row, _) = strands.start(strand);
                set::<F>(states, row, F::MERGER.merge(get::<F>(states, row), own));
            }
        }
    }
}
