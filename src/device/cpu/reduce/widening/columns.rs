//! Sums half floats down columns. Casting them into a stage first would take longer than adding them.

use super::super::super::Simd;
use super::super::block::{Block, Everything, turn};
use super::super::columns::Band;
use super::super::fold::{Fold, HandLoop};
use super::super::lanes::{GROUP, States};
use super::{ITEMS, Lanes, STEP, for_lanes};
use crate::tensor::Element;

/// For a fold whose state is only the sum.
pub fn sums<F: Fold<State = (f64,)>>(simd: Simd) -> HandLoop {
    for_lanes!(simd, leaf::<F> = unsafe fn leaf<L: Lanes, F: Fold>(states: States, at: usize, block: &Block) {
        let mut row = 0;
        // SAFETY: as the caller of a `HandLoop` promises. Every row named is in the block.
        unsafe {
            let sums = states.plane(0).cast::<f64>().add(at);
            while row + GROUP <= block.rows {
                add::<L, F, GROUP>(sums, block.width, &Band::group(block, row, Everything));
                row += GROUP;
            }
            for row in row..block.rows {
                add::<L, F, 1>(sums, block.width, &Band::new(block, row, (1, 1), Everything));
            }
        }
    })
}

#[inline(always)]
unsafe fn add<L: Lanes, F: Fold, const N: usize>(
    sums: *mut f64,
    width: usize,
    band: &Band<F, Everything, N>,
) {
    // SAFETY: the band's rows and the sums are that wide. The last step overlaps the one before.
    unsafe {
        for at in (0..width / STEP).map(|step| step * STEP) {
            if at.is_multiple_of(turn(size_of::<F::Item>())) {
                band.prefetch(at);
            }
            add_step::<L, F::Item>(sums, &band.items, at, 0);
        }
        if !width.is_multiple_of(STEP) {
            add_step::<L, F::Item>(sums, &band.items, width - STEP, STEP - width % STEP);
        }
    }
}

#[inline(always)]
unsafe fn add_step<L: Lanes, T: Element>(
    sums: *mut f64,
    rows: &[*const u8],
    at: usize,
    taken: usize,
) {
    // SAFETY: as the caller promises.
    unsafe {
        let mut lanes = sums.add(at).cast::<L>().read_unaligned();
        for &row in rows {
            lanes.add::<T, ITEMS>((row, row), at, taken);
        }
        sums.add(at).cast::<L>().write_unaligned(lanes);
    }
}
