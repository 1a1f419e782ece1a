//! Multiplies a block of `bfloat16` two turns of the depth at a time, which AMD's cores do as quickly as one.
//!
//! The instruction is two fused multiply-adds that take subnormals for zero. Blocks in which there could be
//! any are left to the usual kernels, so the result has the bits that those would give.

use std::arch::x86_64::{__m512, __m512bh, _mm512_dpbf16_ps};
use std::mem::transmute;
use std::slice;

use super::super::grid::{Grid, Line};
use super::super::scratch::Tile;
use super::super::simd::{Level, Simd, for_level};
use super::super::transfer::Transfer;
use super::blocked::{Block, FEW_ROWS};
use super::leaves::{Leaves, Panel, packed_panel, panel};
use super::panels;
use super::vector::Vector;
use super::vector::x86::F32x16;
use crate::memory::is_amd;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::DType;

/// The bits of 2^-56. Every sum of products of numbers from there on is a multiple of 2^-126.
const LEAST_MAGNITUDE: u16 = (127 - 56) << 7;
/// Of each dimension. A smaller product does not repay pairing its operands.
const LEAST_LENGTH: usize = 2 * FEW_ROWS;

pub fn suits(step: &Contract, simd: Simd) -> bool {
    [LHS, RHS].iter().all(|&own| step.places[own].dtype == DType::BF16)
        && [&step.rows, &step.columns, &step.depth].iter().all(|own| own.count() >= LEAST_LENGTH)
        && step.accumulator() == DType::F32
        && simd.level() == Level::Avx512
        && is_amd()
        && is_x86_feature_detected!("avx512bf16")
}

/// Sixteen `float32` sums, or as many pairs of factors, of which the earlier has the upper half.
#[derive(Clone, Copy)]
struct Pairs(F32x16);

// SAFETY, of every block here: as `Vector` requires of its callers.
impl Vector for Pairs {
    type Number = f32;
    const LANES: usize = F32x16::LANES;

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        Self(unsafe { F32x16::splat(value) })
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        Self(unsafe { F32x16::load(from) })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        Self(unsafe { F32x16::load_first(from, count) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        unsafe { self.0.store(to) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        unsafe { self.0.store_first(to, count) }
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(unsafe { self.0.add(other.0) })
    }

    #[inline(always)]
    unsafe fn add_product(self, a: Self, b: Self) -> Self {
        unsafe {
            let [a, b] = transmute::<[__m512; 2], [__m512bh; 2]>([a.0.0, b.0.0]);
            Self(F32x16(_mm512_dpbf16_ps(self.0.0, a, b)))
        }
    }

    #[inline(always)]
    unsafe fn total(self) -> f32 {
        unsafe { self.0.total() }
    }
}

// SAFETY, of both: as the caller of a leaf promises.
for_level! { Avx512
    #[target_feature(enable = "avx512bf16")]
    unsafe fn panel_of<const VECTORS: usize, const PARTIAL: bool>(job: &Panel) {
        unsafe { panel::<Pairs, VECTORS, PARTIAL>(job) }
    }

    #[target_feature(enable = "avx512bf16")]
    unsafe fn packed_panel_of<const VECTORS: usize>(job: &Panel) {
        unsafe { packed_panel::<Pairs, VECTORS>(job) }
    }
}

const fn panels_of<const VECTORS: usize>() -> [unsafe fn(&Panel); 3] {
    [panel_of::<VECTORS, false>, panel_of::<VECTORS, true>, packed_panel_of::<VECTORS>]
}

static PANELS: [[unsafe fn(&Panel); 3]; 4] =
    [panels_of::<1>(), panels_of::<2>(), panels_of::<3>(), panels_of::<4>()];

/// As [`panels::multiply`].
///
/// # Safety
/// As there, and the block is of a step that [`suits`].
pub unsafe fn multiply(
    block: &Block,
    leaves: &Leaves,
    tiles: &mut [Tile],
    transfer: &mut Transfer,
) {
    let ([lhs, rhs, _], (packed, own)) = (block.grids, tiles.split_at_mut(2));
    let (rows, depth, columns) = (lhs.rows.len, lhs.columns.len, rhs.columns.len);
    let turns = depth.div_ceil(2);
    let pitch = panels::packed_pitch(turns, 4);
    let lhs_pairs = Grid::dense(own[0].get(4 * rows * pitch), DType::F32, rows, turns, pitch);
    let [rhs_rows, rhs_pairs] = [1, 2].map(|tile| own[tile].get(4 * turns * columns));
    for batch in 0..block.batches[OUT].len {
        let grids @ [lhs, rhs, out] =
            [LHS, RHS, OUT].map(|i| block.grids[i].shifted(block.batches[i].at(batch)));
        let batches = block.batches.map(|_| Line::strided(1, 0));
        // SAFETY: each tile holds its operand, with a turn of zeros after an odd depth.
        unsafe {
            transfer.copy(
                Grid::dense(lhs_pairs.base, lhs.dtype, rows, depth, 2 * pitch),
                lhs,
                panels::ahead_for_packing(lhs),
            );
            transfer.copy(
                Grid::dense(rhs_rows, rhs.dtype, depth, columns, columns),
                rhs,
                panels::ahead_for_packing(rhs),
            );
            rhs_rows.add(2 * depth * columns).write_bytes(0, 2 * (depth % 2) * columns);
            let mut least = pair_rows(
                slice::from_raw_parts_mut(rhs_pairs.cast(), turns * columns),
                slice::from_raw_parts(rhs_rows.cast(), 2 * turns * columns),
                columns,
            );
            for first in (0..rows).map(|row| lhs_pairs.at(row, 0)) {
                first.cast::<u16>().add(depth).write_bytes(0, depth % 2);
                least = least.min(swap_halves(slice::from_raw_parts_mut(first.cast(), turns)));
            }
            let (grids, leaves) = match least >= rank(LEAST_MAGNITUDE) {
                true => (
                    [lhs_pairs, Grid::dense(rhs_pairs, DType::F32, turns, columns, columns), out],
                    leaves.with_panels(&PANELS),
                ),
                false => (grids, *leaves),
            };
            panels::multiply(&Block { grids, batches, ..*block }, &leaves, packed, transfer);
        }
    }
}

/// Orders numbers by their magnitudes, but with zero last.
#[inline(always)]
fn rank(bits: u16) -> u16 {
    (bits << 1).wrapping_sub(1)
}

// Each gives the least [`rank`] that it met.
for_level! { Avx512
    fn swap_halves(pairs: &mut [u32]) -> u16 {
        pairs.iter_mut().for_each(|pair| *pair = pair.rotate_left(16));
        least_rank(bytemuck::cast_slice(pairs))
    }

    fn pair_rows(pairs: &mut [u32], rows: &[u16], width: usize) -> u16 {
        for (pairs, two) in pairs.chunks_exact_mut(width).zip(rows.chunks_exact(2 * width)) {
            for ((pair, &earlier), &later) in pairs.iter_mut().zip(two).zip(&two[width..]) {
                *pair = u32::from(earlier) << 16 | u32::from(later);
            }
        }
        least_rank(rows)
    }
}

#[inline(always)]
fn least_rank(numbers: &[u16]) -> u16 {
    numbers.iter().fold(u16::MAX, |least, &bits| least.min(rank(bits)))
}
