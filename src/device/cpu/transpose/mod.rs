//! Transposition in registers, for a source that is contiguous down its columns and a target that
//! is contiguous along its rows.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;

use super::Simd;
use super::grid::Grid;
use super::transfer::copy_elements;

/// A stretch of two grids that one stride each describes. Its columns are contiguous in the source,
/// and its rows in the target.
#[derive(Clone, Copy)]
#[cfg(target_arch = "x86_64")]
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

/// # Safety
/// As [`Transfer::copy`](super::transfer::Transfer::copy). `from.rows` and `to.columns` have
/// stride 1, and both dtypes have one size.
pub unsafe fn transpose(simd: Simd, to: Grid, from: Grid, ahead: isize) {
    #[cfg(target_arch = "x86_64")]
    if simd.level() >= super::simd::Level::Avx2 {
        let kernel = match to.dtype.size() {
            1 => avx2::transpose::<16>,
            2 => avx2::transpose::<8>,
            4 => avx2::transpose::<4>,
            8 => avx2::transpose::<2>,
            _ => avx2::transpose::<1>,
        };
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
                // SAFETY: the CPU has each level that is used, and the patch lies in both grids.
                unsafe {
                    let rest = match simd.bytes() {
                        64 => avx512::transpose(patch, to.dtype.size(), ahead),
                        _ => patch,
                    };
                    kernel(rest, ahead);
                }
            }
        }
        return;
    }
    let _ = (simd, ahead);
    // SAFETY: as the caller promises.
    unsafe { copy_elements(to, from, 0) }
}
