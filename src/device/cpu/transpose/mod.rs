//! Transposition in registers, for a source that is contiguous down its columns and a target that
//! is contiguous along its rows.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod blocks;
#[cfg(target_arch = "x86_64")]
mod channels;

use std::ops::Range;

use super::Simd;
use super::bundle::{BLOCK, baseline};
use super::grid::Grid;
use super::transfer::copy_elements;
#[cfg(target_arch = "x86_64")]
pub use avx2::transpose_halves;
use blocks::in_blocks;

/// A stretch of two grids that one stride each describes. Its columns are contiguous in the source,
/// and its rows in the target.
#[derive(Clone, Copy)]
struct Patch {
    source: *const u8,
    /// Between the source's columns, in bytes.
    source_pitch: isize,
    target: *mut u8,
    /// Between the target's rows, in bytes.
    target_pitch: isize,
    height: usize,
    width: usize,
}

/// Whether elements of `size` bytes can go through registers.
pub fn has_kernel(simd: Simd, size: usize) -> bool {
    simd.bytes() >= 32 || matches!(size, 4 | 8)
}

/// # Safety
/// As [`Transfer::copy`](super::transfer::Transfer::copy). `from.rows` and `to.columns` have
/// stride 1, and both dtypes have one size.
pub unsafe fn transpose(simd: Simd, to: Grid, from: Grid, ahead: isize) {
    let size = to.dtype.size();
    #[cfg(target_arch = "x86_64")]
    if simd.level() >= super::simd::Level::Avx2 {
        let kernel = match size {
            1 => avx2::transpose::<16>,
            2 => avx2::transpose::<8>,
            4 => avx2::transpose::<4>,
            8 => avx2::transpose::<2>,
            _ => avx2::transpose::<1>,
        };
        // SAFETY: the CPU has each level that is used, and the patch lies in both grids.
        return for_each_patch(&to, &from, |patch, _| unsafe {
            let rest =
                if simd.bytes() == 64 { avx512::transpose(patch, size, ahead) } else { patch };
            kernel(channels::transpose(rest, size, ahead), ahead)
        });
    }
    let (height, width) =
        (to.rows.run().min(from.rows.run()), to.columns.run().min(from.columns.run()));
    let is_mostly_blocks = width >= 4 * baseline::LANES || width.is_multiple_of(baseline::LANES);
    if !has_kernel(simd, size) || height < BLOCK || !is_mostly_blocks {
        // SAFETY: as the caller promises.
        return unsafe { copy_elements(to, from, 0) };
    }
    // SAFETY: the patch lies in both grids.
    for_each_patch(&to, &from, |patch, [rows, columns]| unsafe {
        let rest = match size {
            _ if patch.height < BLOCK => patch,
            4 => in_blocks::<baseline::F32x8>(patch, ahead),
            _ => in_blocks::<baseline::F64x8>(patch, ahead),
        };
        if rest.width > 0 {
            let [to, from] = [to, from].map(|own| {
                own.with_rows(rows.clone())
                    .transposed()
                    .with_rows(columns.end - rest.width..columns.end)
            });
            copy_elements(to, from, 0);
        }
    })
}

/// Gives each with its rows and its columns.
#[inline(always)]
fn for_each_patch(to: &Grid, from: &Grid, each: impl Fn(Patch, [Range<usize>; 2])) {
    for columns in to.columns.common_runs(from.columns) {
        for rows in to.rows.common_runs(from.rows) {
            let patch = Patch {
                source: from.at(rows.start, columns.start),
                source_pitch: from.bytes(from.columns.stride),
                target: to.at(rows.start, columns.start),
                target_pitch: to.bytes(to.rows.stride),
                height: rows.len(),
                width: columns.len(),
            };
            each(patch, [rows, columns.clone()]);
        }
    }
}
