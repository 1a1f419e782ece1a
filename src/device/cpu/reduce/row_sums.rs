//! Sums rows of floats no wider than `float32` where they lie, four rows at a time. A fold's own loop
//! takes one row, and would join across its vector, or convert it, for longer than it adds.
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
    /// Whether each row goes in quarters, as a tile has too few to fill the loop. All rows of a request are
    /// treated alike, so that equal ones have equal sums.
    in_quarters: bool,
}

impl RowSums {
    /// If it can stand in for the step's fold. The sum is not compensated, so it does not serve for
    /// partial states, unless of `float16`, which `float64` adds exactly.
    pub fn of(step: &Reduce, simd: Simd) -> Option<Self> {
        let method = step.method;
        let suits = matches!(method.fold, Fold::Sum | Fold::Mean)
            && method.input == method.output
            && !(method.skip_nan || method.magnitude)
            && (step.mask.is_none() || step.reduced.in_order_of(0).inner().strides == [1, 1]);
        match method.input {
            DType::F16 if suits => Some(Self::new::<f16>(step, simd)),
            DType::BF16 if suits && !step.gives_states => Some(Self::new::<bf16>(step, simd)),
            DType::F32 if suits && !step.gives_states => Some(Self::new::<f32>(step, simd)),
            _ => None,
        }
    }

    fn new<T: Element>(step: &Reduce, simd: Simd) -> Self {
        if step.mask.is_some() {
            Self::with::<T, true>(step, simd)
        } else {
            Self::with::<T, false>(step, simd)
        }
    }

    fn with<T: Element, const MASKED: bool>(step: &Reduce, simd: Simd) -> Self {
        let leaf: Leaf = match simd.level() {
            Level::Baseline => portable::<T, MASKED>,
            #[cfg(target_arch = "x86_64")]
            _ => x86::sums::<T, MASKED>,
        };
        let in_quarters =
            step.kept.count() < 4 * ROWS || step.reduced.in_order_of(0).inner().len >= LONG_ROW;
        Self { leaf, one: item::<T, MASKED>, size: size_of::<T>(), in_quarters }
    }

    /// As `LaneFold::absorb_along`, for the states of a `PlainSum` or a `Sum`.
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
                *counts.add(row) += count as i64 as f64;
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
unsafe fn item<T: Element, const MASKED: bool>((items, mask): Row, at: usize) -> Total {
    // SAFETY: as the caller promises.
    let (value, counts) =
        unsafe { (*items.cast::<T>().add(at), !MASKED || *mask.add(at) & 1 == 1) };
    (pick(counts, value.cast(), 0.0), counts.into())
}

/// The last step overlaps the one before, and leaves out what that has added.
unsafe fn portable<T: Element, const MASKED: bool>(rows: [Row; ROWS], len: usize) -> [Total; ROWS] {
    rows.map(|row| {
        let (mut lanes, mut count) = ([0.0; STEP], 0);
        let mut add = |start: usize, lane: usize| {
            // SAFETY: the row has `len` items.
            let (value, counts) = unsafe { item::<T, MASKED>(row, start + lane) };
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
        pub unsafe fn sums<T: Element, const MASKED: bool>(rows: [Row; ROWS], len: usize) -> [Total; ROWS] {
            let (mut lanes, mut counts) = ([[_mm256_setzero_pd(); 2]; ROWS], [0; ROWS]);
            let (mut at, line) = (0, CACHE_LINE / size_of::<T>());
            // SAFETY: each row has `len` items, which are at least a step.
            unsafe {
                while at + STEP <= len {
                    if at % line == 0 {
                        rows.iter().for_each(|row| prefetch(row.0.cast::<T>().add(at), AHEAD));
                    }
                    for row in 0..ROWS {
                        counts[row] += add::<T, MASKED>(&mut lanes[row], rows[row], at, ALL);
                    }
                    at += STEP;
                }
                if at < len {
                    let new = ALL << (8 * (STEP - len % STEP));
                    for row in 0..ROWS {
                        counts[row] += add::<T, MASKED>(&mut lanes[row], rows[row], len - STEP, new);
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
    unsafe fn add<T: Element, const MASKED: bool>(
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
            if MASKED {
                wanted &= mask.add(at).cast::<u64>().read_unaligned();
            }
            if MASKED || wanted != ALL {
                let flags = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(wanted as i64));
                let keep: [__m128; 2] =
                    bytemuck::cast(_mm256_sub_epi32(_mm256_setzero_si256(), flags));
                halves = [_mm_and_ps(halves[0], keep[0]), _mm_and_ps(halves[1], keep[1])];
            }
            lanes[0] = _mm256_add_pd(lanes[0], _mm256_cvtps_pd(halves[0]));
            lanes[1] = _mm256_add_pd(lanes[1], _mm256_cvtps_pd(halves[1]));
        }
        wanted.count_ones() as usize
    }
}
