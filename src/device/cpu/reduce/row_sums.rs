//! Sums rows of floats no wider than `float32`, or of their squares, where they lie and four rows at a time.
//! A fold's own loop takes one row, and would join across its vector, or convert it, for longer than it adds.
//!
//! Each row has eight `float64` lanes, which are joined in one order at every SIMD width.

use std::array::from_fn;

use half::{bf16, f16};

use super::super::simd::{Level, Simd, prefetch};
use super::block::Block;
use super::folds::pick;
use super::lanes::States;
use crate::program::{Fold, Reduce};
use crate::tensor::{DType, Element};

/// The items of a row that are added at a time. A shorter row is summed one item at a time.
pub const STEP: usize = 8;
const ROWS: usize = 4;
/// A tile has only a few rows of this length.
const LONG_ROW: usize = 8192;
/// How far along each row to prefetch.
const AHEAD: isize = 1024;

/// What is added: every item, those that a mask lets through, those that are not NaN, or every square.
const ITEMS: u8 = 0;
const MASKED: u8 = 1;
const NUMBERS: u8 = 2;
const SQUARES: u8 = 3;

/// Where a row's items start, and where its mask does if it has one.
type Row = (*const u8, *const u8);
/// A sum, and how many items counted.
type Total = (f64, usize);
/// For four rows of one length, which is at least [`STEP`].
type Leaf = unsafe fn([Row; ROWS], usize) -> [Total; ROWS];

#[derive(Clone, Copy)]
pub struct RowSums {
    leaf: Leaf,
    one: unsafe fn(Row, usize) -> Total,
    size: usize,
    /// Whether each row goes in quarters, as rows are too few or too long for a tile of them to fill the
    /// loop. All rows of a request are treated alike, so that equal ones have equal sums.
    in_quarters: bool,
    /// Whether the third field of a state is a count, if there is one.
    counts: bool,
}

impl RowSums {
    /// If it can stand in for the step's fold. The sum is not compensated, so it does not serve for
    /// partial states, unless of `float16`, which `float64` adds exactly.
    pub fn of(step: &Reduce, simd: Simd) -> Option<Self> {
        let method = step.method;
        if method.input != method.output || method.magnitude {
            return None;
        }
        match method.input {
            DType::F16 if !(step.gives_states && matches!(method.fold, Fold::Squares { .. })) => {
                Self::new::<f16>(step, simd)
            }
            DType::BF16 if !step.gives_states => Self::new::<bf16>(step, simd),
            DType::F32 if !step.gives_states => Self::new::<f32>(step, simd),
            _ => None,
        }
    }

    fn new<T: Element>(step: &Reduce, simd: Simd) -> Option<Self> {
        let mask_is_along = step.reduced.in_order_of(0).inner().strides == [1, 1];
        let with = match (step.method.fold, step.mask.is_some(), step.method.skip_nan) {
            (Fold::Sum | Fold::Mean, false, false) => Self::with::<T, ITEMS>,
            (Fold::Sum | Fold::Mean, true, false) if mask_is_along => Self::with::<T, MASKED>,
            (Fold::Sum | Fold::Mean, false, true) => Self::with::<T, NUMBERS>,
            (Fold::Squares { .. }, false, false) => Self::with::<T, SQUARES>,
            _ => return None,
        };
        Some(with(step, simd))
    }

    fn with<T: Element, const TERMS: u8>(step: &Reduce, simd: Simd) -> Self {
        let leaf: Leaf = match simd.level() {
            Level::Baseline => portable::<T, TERMS>,
            #[cfg(target_arch = "x86_64")]
            _ => x86::sums::<T, TERMS>,
        };
        let in_quarters =
            step.kept.count() < 4 * ROWS || step.reduced.in_order_of(0).inner().len >= LONG_ROW;
        Self {
            leaf,
            one: item::<T, TERMS>,
            size: size_of::<T>(),
            in_quarters,
            counts: TERMS != SQUARES,
        }
    }

    /// As `LaneFold::absorb_along`, for the states of a `PlainSum`, a `Sum` or a `Squares`.
    ///
    /// # Safety
    /// The block lies in live memory, and each of its rows has a state from `at` on.
    pub unsafe fn absorb(&self, states: States, at: usize, block: &Block) {
        let (mask, width) = (block.mask.unwrap_or(block.items), block.width);
        let start = |row: usize| (block.items.below(row).base, mask.below(row).base);
        // SAFETY: as the caller promises. These planes hold the sum and any count.
        unsafe {
            let [sums, counts] = [0, 2].map(|field| states.plane(field).cast::<f64>().add(at));
            let add = |row: usize, (sum, count): Total| {
                *sums.add(row) += sum;
                if self.counts {
                    *counts.add(row) += count as i64 as f64;
                }
            };
            if self.in_quarters || width < STEP {
                return (0..block.rows).for_each(|row| add(row, self.alone(start(row), width)));
            }
            // Rows from far apart, so that each is a stream of its own. The last may be repeated.
            let gap = block.rows.div_ceil(ROWS);
            for first in 0..gap {
                let totals =
                    (self.leaf)(from_fn(|i| start((first + i * gap).min(block.rows - 1))), width);
                for (i, total) in totals.into_iter().enumerate() {
                    if first + i * gap < block.rows {
                        add(first + i * gap, total);
                    }
                }
            }
        }
    }

    /// One row, in quarters.
    unsafe fn alone(&self, row: Row, len: usize) -> Total {
        let quarter = if len >= ROWS * STEP { len / ROWS } else { 0 };
        let from = |at: usize| (row.0.wrapping_add(at * self.size), row.1.wrapping_add(at));
        let add = |a: Total, b: Total| (a.0 + b.0, a.1 + b.1);
        // SAFETY: the row has `len` items.
        unsafe {
            let [a, b, c, d] = match quarter {
                0 => [(0.0, 0); ROWS],
                _ => (self.leaf)(from_fn(|i| from(i * quarter)), quarter),
            };
            (ROWS * quarter..len)
                .fold(add(add(a, b), add(c, d)), |all, at| add(all, (self.one)(row, at)))
        }
    }
}

#[inline(always)]
unsafe fn item<T: Element, const TERMS: u8>((items, mask): Row, at: usize) -> Total {
    // SAFETY: as the caller promises.
    let (value, unmasked): (f64, _) =
        unsafe { ((*items.cast::<T>().add(at)).cast(), TERMS != MASKED || *mask.add(at) & 1 == 1) };
    let counts = unmasked & !(TERMS == NUMBERS && value.is_nan());
    (pick(counts, if TERMS == SQUARES { value * value } else { value }, 0.0), counts.into())
}

/// The last step overlaps the one before, and leaves out what that has added.
unsafe fn portable<T: Element, const TERMS: u8>(rows: [Row; ROWS], len: usize) -> [Total; ROWS] {
    rows.map(|row| {
        let (mut lanes, mut count) = ([0.0; STEP], 0);
        let mut add = |start: usize, lane: usize| {
            // SAFETY: the row has `len` items.
            let (value, counts) = unsafe { item::<T, TERMS>(row, start + lane) };
            (lanes[lane], count) = (lanes[lane] + value, count + counts);
        };
        for start in (0..len / STEP).map(|step| step * STEP) {
            prefetch(row.0.cast::<T>().wrapping_add(start), 4 * AHEAD);
            (0..STEP).for_each(|lane| add(start, lane));
        }
        (STEP - len % STEP..STEP).for_each(|lane| add(len - STEP, lane));
        let [a, b, c, d] = from_fn(|lane| lanes[lane] + lanes[lane + 4]);
        ((a + b) + (c + d), count)
    })
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::super::super::simd::{CACHE_LINE, for_level};
    use super::*;

    /// A byte for each item of a step, as a mask has.
    const ALL: u64 = u64::from_le_bytes([1; STEP]);

    for_level! { Avx2
        pub unsafe fn sums<T: Element, const TERMS: u8>(rows: [Row; ROWS], len: usize) -> [Total; ROWS] {
            let (mut lanes, mut counts) = ([[_mm256_setzero_pd(); 2]; ROWS], [0; ROWS]);
            let (mut at, line) = (0, CACHE_LINE / size_of::<T>());
            // SAFETY: each row has `len` items, which are at least a step.
            unsafe {
                while at + line <= len {
                    for row in 0..ROWS {
                        prefetch(rows[row].0.cast::<T>().add(at), AHEAD);
                        for step in 0..line / STEP {
                            counts[row] += add::<T, TERMS>(&mut lanes[row], rows[row], at + step * STEP, ALL);
                        }
                    }
                    at += line;
                }
                while at + STEP <= len {
                    for row in 0..ROWS {
                        prefetch(rows[row].0.cast::<T>().add(at), AHEAD);
                        counts[row] += add::<T, TERMS>(&mut lanes[row], rows[row], at, ALL);
                    }
                    at += STEP;
                }
                if at < len {
                    let new = ALL << (8 * (STEP - len % STEP));
                    for row in 0..ROWS {
                        counts[row] += add::<T, TERMS>(&mut lanes[row], rows[row], len - STEP, new);
                    }
                }
            }
            let row = |row: usize| _mm256_add_pd(lanes[row][0], lanes[row][1]);
            let (first, second) = (_mm256_hadd_pd(row(0), row(1)), _mm256_hadd_pd(row(2), row(3)));
            let [a, b, c, d]: [f64; ROWS] = bytemuck::cast(_mm256_add_pd(
                _mm256_permute2f128_pd::<0x20>(first, second),
                _mm256_permute2f128_pd::<0x31>(first, second),
            ));
            [(a, counts[0]), (b, counts[1]), (c, counts[2]), (d, counts[3])]
        }
    }

    /// Adds those of a step that are `wanted` and unmasked, and gives their number.
    #[inline(always)]
    unsafe fn add<T: Element, const TERMS: u8>(
        lanes: &mut [__m256d; 2],
        (items, mask): Row,
        at: usize,
        mut wanted: u64,
    ) -> usize {
        // SAFETY: the row has a step of items there, and the caller has AVX2.
        unsafe {
            let (from, zero) = (items.add(at * size_of::<T>()), _mm_setzero_si128());
            let first = _mm_loadu_si128(from.cast());
            let mut halves: [__m128; 2] = match T::DTYPE {
                DType::F32 => bytemuck::cast([first, _mm_loadu_si128(from.add(16).cast())]),
                DType::F16 => bytemuck::cast(_mm256_cvtph_ps(first)),
                _ => bytemuck::cast([
                    _mm_unpacklo_epi16(zero, first),
                    _mm_unpackhi_epi16(zero, first),
                ]),
            };
            if TERMS == MASKED {
                wanted &= mask.add(at).cast::<u64>().read_unaligned();
            }
            if TERMS == MASKED || wanted != ALL {
                let flags = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(wanted as i64));
                let keep: [__m128; 2] =
                    bytemuck::cast(_mm256_sub_epi32(_mm256_setzero_si256(), flags));
                halves = [_mm_and_ps(halves[0], keep[0]), _mm_and_ps(halves[1], keep[1])];
            }
            let mut count = wanted.count_ones();
            if TERMS == NUMBERS {
                let all = _mm256_set_m128(halves[1], halves[0]);
                let is_nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(all, all);
                count -= _mm256_movemask_ps(is_nan).count_ones();
                halves = bytemuck::cast(_mm256_andnot_ps(is_nan, all));
            }
            for (lanes, half) in lanes.iter_mut().zip(halves) {
                // The square of a `float32` is exact, so fusing changes no bit.
                let wide = _mm256_cvtps_pd(half);
                *lanes = if TERMS == SQUARES {
                    _mm256_fmadd_pd(wide, wide, *lanes)
                } else {
                    _mm256_add_pd(*lanes, wide)
                };
            }
            count as usize
        }
    }
}
