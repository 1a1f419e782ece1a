//! Multiplies a block of `bfloat16` two turns of the depth at a time, which AMD's cores do as quickly as one.
//!
//! The instruction is two fused multiply-adds that take subnormals for zero. Blocks in which there could be
//! any are left to the usual kernels, so the result has the bits that those would give.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute;

use super::super::grid::{Grid, Line};
use super::super::prefetch::prefetch;
use super::super::scratch::Tile;
use super::super::simd::{Level, Simd, for_level};
use super::super::transfer::Transfer;
use super::block::Block;
use super::leaves::{Leaves, Panel, packed_panel, panel};
use super::panels;
use super::vector::Vector;
use super::vector::x86::F32x16;
use crate::memory::is_amd;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axes, Axis, DType};

/// The bits of 2^-56. Every sum of products of numbers from there on is a multiple of 2^-126.
const LEAST_MAGNITUDE: u16 = (127 - 56) << 7;
/// A shallower or smaller product does not repay pairing its operands.
const LEAST_DEPTH: usize = 4;
const LEAST_PRODUCTS: usize = 1 << 15;
/// The numbers in a register, and the columns of the widest panel.
const HALVES: usize = 2 * Pairs::LANES;
const STRIP: usize = PANELS.len() * Pairs::LANES;

pub fn suits(step: &Contract, simd: Simd) -> bool {
    [LHS, RHS].iter().all(|&own| step.places[own].dtype == DType::BF16)
        && step.depth.count() >= LEAST_DEPTH
        && step.products() >= LEAST_PRODUCTS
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
    let strips = own[1].get(4 * turns * columns.next_multiple_of(STRIP));
    let (whole, mut table) = (columns - columns % STRIP, Vec::new());
    let nest = [(columns.div_ceil(STRIP), turns * STRIP), (STRIP, 1)]
        .map(|(len, stride)| Axis { len, strides: [stride as isize] });
    let in_strips = Line::new(&Axes::from_iter(nest), 0..columns, &mut table);
    let paired = leaves.with_panels(&PANELS);
    for batch in 0..block.batches[OUT].len {
        let grids @ [lhs, rhs, out] =
            [LHS, RHS, OUT].map(|i| block.grids[i].shifted(block.batches[i].at(batch)));
        let alone = Block { grids, batches: [Line::strided(1, 0); 3], ..*block };
        // SAFETY: as the caller promises, and each tile holds its operand.
        unsafe {
            let least = [
                pair_along(lhs_pairs, with_contiguous_rows(lhs, &mut own[2], transfer)),
                pair_down(strips.cast(), with_contiguous_rows(rhs, &mut own[2], transfer)),
            ];
            if least.iter().any(|&own| own < Ranks::LEAST_SAFE) {
                panels::multiply(&alone, leaves, packed, transfer);
                continue;
            }
            for own in [0..whole, whole..columns].into_iter().filter(|own| !own.is_empty()) {
                let (base, pitch) = (strips.add(4 * turns * own.start), strip_pitch(own.len()));
                let rhs = Grid::dense(base, DType::F32, turns, own.len(), pitch);
                let rhs = Grid { columns: in_strips.slice(0..own.len()), ..rhs };
                let grids = [lhs_pairs, rhs, Grid { columns: out.columns.slice(own), ..out }];
                let strip = Block { grids, rhs_is_packed: true, ..alone };
                panels::multiply(&strip, &paired, packed, transfer);
            }
        }
    }
}

fn strip_pitch(width: usize) -> usize {
    width.next_multiple_of(Pairs::LANES).min(STRIP)
}

/// The grid or a copy of it, and how far ahead of it to prefetch.
unsafe fn with_contiguous_rows<'a>(
    grid: Grid<'a>,
    stage: &mut Tile,
    transfer: &mut Transfer,
) -> (Grid<'a>, isize) {
    let (ahead, rows, width) = (panels::ahead_for_packing(grid), grid.rows.len, grid.columns.len);
    if grid.columns.is_contiguous() {
        return (grid, ahead);
    }
    let copy = Grid::dense(stage.get(2 * rows * width), grid.dtype, rows, width, width);
    // SAFETY: the grid is an operand's, and the stage holds it.
    unsafe { transfer.copy(copy, grid, ahead) };
    (copy, 0)
}

// SAFETY, of every block below: nothing past the rows is loaded, and the targets have whole vectors. An odd depth
// ends with a turn of zeros. Both ways to pair give the least [`Ranks`] that they met.
for_level! { Avx512
    /// Pairs the neighbours in each row.
    unsafe fn pair_along(to: Grid, (from, ahead): (Grid, isize)) -> u16 {
        let mut ranks = Ranks::new();
        for row in 0..from.rows.len {
            let (target, source) = (to.at(row, 0).cast::<u16>(), from.at(row, 0).cast::<u16>());
            for at in (0..from.columns.len).step_by(HALVES) {
                unsafe {
                    let halves = ranks.load(source.add(at), from.columns.len - at, ahead);
                    _mm512_storeu_si512(target.add(at).cast(), _mm512_rol_epi32::<16>(halves));
                }
            }
        }
        ranks.least()
    }

    /// Pairs each two rows, in strips that follow each other.
    unsafe fn pair_down(strips: *mut u32, (from, ahead): (Grid, isize)) -> u16 {
        let (mut ranks, depth, width) = (Ranks::new(), from.rows.len, from.columns.len);
        let turns = depth.div_ceil(2);
        let woven = |first: usize| -> __m512i {
            bytemuck::cast(from_fn::<_, HALVES, _>(|lane| (first + lane / 2 + lane % 2 * HALVES) as u16))
        };
        let orders = [woven(0), woven(Pairs::LANES)];
        for turn in 0..turns {
            let [earlier, later] = [0, 1].map(|own| from.at((2 * turn + own).min(depth - 1), 0).cast::<u16>());
            for at in (0..width).step_by(HALVES) {
                let (strip, left) = (at - at % STRIP, width - at);
                unsafe {
                    let to = strips.add(strip * turns + turn * strip_pitch(width - strip) + at % STRIP);
                    let upper = ranks.load(earlier.add(at), left, ahead);
                    let lower = ranks.load(later.add(at), if 2 * turn + 1 < depth { left } else { 0 }, ahead);
                    _mm512_storeu_si512(to.cast(), _mm512_permutex2var_epi16(lower, orders[0], upper));
                    if left > Pairs::LANES {
                        let pairs = _mm512_permutex2var_epi16(lower, orders[1], upper);
                        _mm512_storeu_si512(to.add(Pairs::LANES).cast(), pairs);
                    }
                }
            }
        }
        ranks.least()
    }
}

/// The least in each lane so far. A number's rank is twice its bits less one, which orders magnitudes with zero last.
struct Ranks(__m512i);

impl Ranks {
    const LEAST_SAFE: u16 = 2 * LEAST_MAGNITUDE - 1;

    fn new() -> Self {
        Self(bytemuck::cast([u16::MAX; HALVES]))
    }

    /// A register of numbers, or as many as are `left`.
    #[inline(always)]
    unsafe fn load(&mut self, from: *const u16, left: usize, ahead: isize) -> __m512i {
        prefetch(from, ahead);
        unsafe {
            let halves =
                _mm512_maskz_loadu_epi16(((1u64 << left.min(HALVES)) - 1) as u32, from.cast());
            let ranks = _mm512_sub_epi16(_mm512_slli_epi16::<1>(halves), _mm512_set1_epi16(1));
            self.0 = _mm512_min_epu16(self.0, ranks);
            halves
        }
    }

    #[inline(always)]
    fn least(self) -> u16 {
        bytemuck::cast::<_, [u16; HALVES]>(self.0).into_iter().fold(u16::MAX, u16::min)
    }
}
