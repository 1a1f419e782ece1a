//! Sums rows of floats no wider than `float32` where they lie, four rows at a time. A fold's own loop
//! takes one row, and would join across its vector, or convert it, for longer than it adds.
//!
//! Each row has eight `float64` lanes, which are joined in one order at every SIMD width.

use std::array::from_fn;

use half::{bf16, f16};

use super::super::simd::{Level, Simd, prefetch};
use super::block::Block;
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

/// The sums of four rows of one length, which is at least [`STEP`].
type Leaf = unsafe fn([*const u8; ROWS], usize) -> [f64; ROWS];

#[derive(Clone, Copy)]
pub struct RowSums {
    leaf: Leaf,
    one: unsafe fn(*const u8, usize) -> f64,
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
            && !(method.skip_nan || method.magnitude || step.mask.is_some());
        match method.input {
            DType::F16 if suits => Some(Self::new::<f16>(step, simd)),
            DType::BF16 if suits && !step.gives_states => Some(Self::new::<bf16>(step, simd)),
            DType::F32 if suits && !step.gives_states => Some(Self::new::<f32>(step, simd)),
            _ => None,
        }
    }

    fn new<T: Element>(step: &Reduce, simd: Simd) -> Self {
        let leaf: Leaf = match simd.level() {
            Level::Baseline => portable::<T>,
            #[cfg(target_arch = "x86_64")]
            _ => x86::sums::<T>,
        };
        let in_quarters =
            step.kept.count() < 4 * ROWS || step.reduced.in_order_of(0).inner().len >= LONG_ROW;
        Self { leaf, one: item::<T>, size: size_of::<T>(), in_quarters }
    }

    /// As `LaneFold::absorb_along`, for the states of a `PlainSum` or a `Sum`.
    ///
    /// # Safety
    /// The block lies in live memory, and each of its rows has a state from `at` on.
    pub unsafe fn absorb(&self, states: States, at: usize, block: &Block) {
        let (start, width) = (|row| block.items.below(row).base, block.width);
        // SAFETY: as the caller promises. These planes hold the sum and any count.
        unsafe {
            let [sums, counts] = [0, 2].map(|field| states.plane(field).cast::<f64>().add(at));
            if self.in_quarters || width < STEP {
                (0..block.rows).for_each(|row| *sums.add(row) += self.alone(start(row), width));
            } else {
                // Rows from far apart, so that each is a stream of its own. The last may be repeated.
                let gap = block.rows.div_ceil(ROWS);
                for first in 0..gap {
                    let found = (self.leaf)(
                        from_fn(|i| start((first + i * gap).min(block.rows - 1))),
                        width,
                    );
                    for (row, sum) in (first..block.rows).step_by(gap).zip(found) {
                        *sums.add(row) += sum;
                    }
                }
            }
            (0..block.rows).for_each(|row| *counts.add(row) += width as f64);
        }
    }

    /// One row, in quarters.
    unsafe fn alone(&self, row: *const u8, len: usize) -> f64 {
        let quarter = if len >= ROWS * STEP { len / ROWS } else { 0 };
        // SAFETY: the row has `len` items.
        unsafe {
            let [a, b, c, d] = match quarter {
                0 => [0.0; ROWS],
                _ => (self.leaf)(from_fn(|i| row.add(i * quarter * self.size)), quarter),
            };
            (ROWS * quarter..len).fold((a + b) + (c + d), |sum, at| sum + (self.one)(row, at))
        }
    }
}

#[inline(always)]
unsafe fn item<T: Element>(row: *const u8, at: usize) -> f64 {
    // SAFETY: as the caller promises.
    unsafe { *row.cast::<T>().add(at) }.cast()
}

/// The last step overlaps the one before, and leaves out what that has added.
unsafe fn portable<T: Element>(rows: [*const u8; ROWS], len: usize) -> [f64; ROWS] {
    rows.map(|row| {
        let mut lanes = [0.0; STEP];
        // SAFETY: the row has `len` items.
        unsafe {
            for start in (0..len / STEP).map(|step| step * STEP) {
                prefetch(row.cast::<T>().add(start), 4 * AHEAD);
                lanes = from_fn(|lane| lanes[lane] + item::<T>(row, start + lane));
            }
            for (lane, sum) in lanes.iter_mut().enumerate().skip(STEP - len % STEP) {
                *sum += item::<T>(row, len - STEP + lane);
            }
        }
        let [a, b, c, d] = from_fn(|lane| lanes[lane] + lanes[lane + 4]);
        (a + b) + (c + d)
    })
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::super::super::simd::{CACHE_LINE, for_level};
    use super::*;

    for_level! { Avx2
        pub unsafe fn sums<T: Element>(rows: [*const u8; ROWS], len: usize) -> [f64; ROWS] {
            let mut lanes = [[_mm256_setzero_pd(); 2]; ROWS];
            let mut add = |row: usize, [low, high]: [__m128; 2]| {
                lanes[row][0] = _mm256_add_pd(lanes[row][0], _mm256_cvtps_pd(low));
                lanes[row][1] = _mm256_add_pd(lanes[row][1], _mm256_cvtps_pd(high));
            };
            // SAFETY: each row has `len` items, which are at least a step.
            unsafe {
                let (mut at, line) = (0, CACHE_LINE / size_of::<T>());
                while at + STEP <= len {
                    if at % line == 0 {
                        rows.iter().for_each(|row| prefetch(row.cast::<T>().add(at), AHEAD));
                    }
                    (0..ROWS).for_each(|row| add(row, load::<T>(rows[row], at)));
                    at += STEP;
                }
                if at < len {
                    let repeated = _mm256_set1_epi32((STEP - 1 - len % STEP) as i32);
                    let is_new = _mm256_cmpgt_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), repeated);
                    let is_new: [__m128; 2] = bytemuck::cast(is_new);
                    for (index, &row) in rows.iter().enumerate() {
                        let last = load::<T>(row, len - STEP);
                        add(index, [_mm_and_ps(last[0], is_new[0]), _mm_and_ps(last[1], is_new[1])]);
                    }
                }
            }
            let row = |row: usize| _mm256_add_pd(lanes[row][0], lanes[row][1]);
            let (first, second) = (_mm256_hadd_pd(row(0), row(1)), _mm256_hadd_pd(row(2), row(3)));
            bytemuck::cast(_mm256_add_pd(
                _mm256_permute2f128_pd::<0x20>(first, second),
                _mm256_permute2f128_pd::<0x31>(first, second),
            ))
        }

        #[inline]
        unsafe fn load<T: Element>(row: *const u8, at: usize) -> [__m128; 2] {
            let from = row.wrapping_add(at * size_of::<T>());
            // SAFETY: the row has a step of items there.
            unsafe {
                let first = _mm_loadu_si128(from.cast());
                let zero = _mm_setzero_si128();
                match T::DTYPE {
                    DType::F32 => bytemuck::cast([first, _mm_loadu_si128(from.add(16).cast())]),
                    DType::F16 => bytemuck::cast(_mm256_cvtph_ps(first)),
                    _ => bytemuck::cast([_mm_unpacklo_epi16(zero, first), _mm_unpackhi_epi16(zero, first)]),
                }
            }
        }
    }
}
