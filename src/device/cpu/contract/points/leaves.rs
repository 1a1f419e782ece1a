//! The loops over sets of points, a register of whole points at a time.

#![expect(clippy::needless_range_loop, reason = "plain indexing keeps these arrays in registers")]

use std::arch::x86_64::{_mm256_permutevar8x32_epi32, _mm512_permutexvar_epi32};
use std::mem::{MaybeUninit, transmute_copy};

use super::super::super::grid::Line;
use super::super::super::prefetch::prefetch_stream;
use super::super::super::simd::{CACHE_LINE, Level, Simd, for_level};
use super::super::vector::Vector;
use super::super::vector::x86::*;
use crate::program::{LHS, OUT, RHS};
use crate::tensor::DType;

/// Of each result of a point.
pub const MOST_TERMS: usize = 16;
/// Of each lane, which all have to stay in registers.
pub const MOST_SUMS: usize = 4;
/// The most additions that follow each other in a register.
pub const CHAIN: usize = 32;
/// The registers that share each turn of a loop over the terms.
const TOGETHER: usize = 4;

pub type Leaf = unsafe fn(&Sets);

/// For each 32-bit word of a register, the word that it takes.
#[repr(align(64))]
pub struct Picks([u32; 16]);

impl Picks {
    /// For lanes of `size` bytes. One with no `source` takes the last, which is zero unless the points fill them all.
    pub fn new(size: usize, source: impl Fn(usize) -> Option<usize>) -> Self {
        let words = size / size_of::<u32>();
        Self(std::array::from_fn(|word| {
            source(word / words).map_or(u32::MAX, |lane| (lane * words + word % words) as u32)
        }))
    }
}

/// How points lie in a register: so many of them, each with `width` lanes.
pub struct Lanes {
    pub per_register: usize,
    pub width: usize,
    /// Each tensor's numbers from one point to the next.
    pub pitches: [usize; 3],
    /// Of the left operand for each term, or of the right for each sum.
    pub turns: Vec<Picks>,
    /// Gives every point the lanes of the first.
    pub repeated: Picks,
    /// Each takes the upper half of the points that the one before left.
    pub halvings: Vec<Picks>,
}

pub struct Sets<'a> {
    /// Each tensor's base, and where the sets start from there. The one that stays put has a row of
    /// `width` numbers for each turn.
    pub tensors: [(*mut u8, Line<'a>); 3],
    /// In each set.
    pub points: usize,
    pub lanes: &'a Lanes,
    pub ahead: [isize; 3],
}

/// The one that adds the points up into so many `sums` for each lane, or else gives each point its results.
pub fn leaf_for(dtype: DType, simd: Simd, sums: Option<usize>) -> Option<Leaf> {
    macro_rules! leaves {
        ($level:ident; $($dtype:ident $vector:ty),+) => {{
            // SAFETY: as the caller of a leaf promises.
            for_level! { $level
                unsafe fn map_of<V: Vector>(job: &Sets) {
                    unsafe { map::<V>(job) }
                }
                unsafe fn sum_of<V: Vector, const SUMS: usize>(job: &Sets) {
                    unsafe { sum::<V, SUMS>(job) }
                }
            }
            fn all<V: Vector>() -> [Leaf; 1 + MOST_SUMS] {
                [map_of::<V>, sum_of::<V, 1>, sum_of::<V, 2>, sum_of::<V, 3>, sum_of::<V, 4>]
            }
            match dtype {
                $(DType::$dtype => Some(all::<$vector>()[sums.unwrap_or(0)]),)+
                _ => None,
            }
        }};
    }
    match simd.level() {
        Level::Baseline => None,
        Level::Avx2 => leaves!(Avx2; F32 F32x8, F64 F64x4, I32 I32x8, C64 C64x4),
        Level::Avx512 => {
            leaves!(Avx512; F32 F32x16, F64 F64x8, I32 I32x16, I64 I64x8, C64 C64x8, C128 C128x4)
        }
    }
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
unsafe fn permuted<V: Vector>(values: V, Picks(words): &Picks) -> V {
    unsafe {
        if size_of::<V>() == 32 {
            return transmute_copy(&_mm256_permutevar8x32_epi32(
                transmute_copy(&values),
                transmute_copy(words),
            ));
        }
        transmute_copy(&_mm512_permutexvar_epi32(transmute_copy(words), transmute_copy(&values)))
    }
}

/// Where each tensor has the next point.
struct Cursor<V: Vector> {
    at: [*mut V::Number; 3],
    pitches: [usize; 3],
    ahead: [isize; 3],
}

impl<V: Vector> Cursor<V> {
    #[inline(always)]
    fn new(job: &Sets, set: usize) -> Self {
        let start = |own: usize| {
            let (base, starts) = &job.tensors[own];
            base.cast::<V::Number>().wrapping_offset(starts.at(set))
        };
        Self {
            at: [start(LHS), start(RHS), start(OUT)],
            pitches: job.lanes.pitches,
            ahead: job.ahead,
        }
    }

    /// Moves one tensor past so many `points`. Gives where they start, and their numbers.
    #[inline(always)]
    fn pass(&mut self, own: usize, points: usize) -> (*mut V::Number, usize) {
        let (first, count) = (self.at[own], points * self.pitches[own]);
        prefetch_stream(first, CACHE_LINE, self.ahead[own]);
        self.at[own] = first.wrapping_add(count);
        (first, count)
    }

    #[inline(always)]
    unsafe fn load(&mut self, own: usize, points: usize) -> V {
        let (first, count) = self.pass(own, points);
        unsafe { V::load_first(first, count) }
    }
}

#[inline(always)]
unsafe fn map<V: Vector>(job: &Sets) {
    let &Lanes { per_register, width, ref turns, ref repeated, .. } = job.lanes;
    let mut factors = [MaybeUninit::<V>::uninit(); MOST_TERMS];
    let factors = &mut factors[..turns.len()];
    unsafe {
        for set in 0..job.tensors[LHS].1.len {
            let (mut cursor, mut left) = (Cursor::<V>::new(job, set), job.points);
            for (turn, factor) in factors.iter_mut().enumerate() {
                let row = V::load_first(cursor.at[RHS].add(turn * width), width);
                factor.write(permuted(row, repeated));
            }
            while left >= TOGETHER * per_register {
                left -= map_registers::<V, TOGETHER>(&mut cursor, per_register, turns, factors);
            }
            while left > 0 {
                left -= map_registers::<V, 1>(&mut cursor, per_register.min(left), turns, factors);
            }
        }
    }
}

/// `N` registers of so many `points` each. Gives the points done.
#[inline(always)]
unsafe fn map_registers<V: Vector, const N: usize>(
    cursor: &mut Cursor<V>,
    points: usize,
    turns: &[Picks],
    factors: &[MaybeUninit<V>],
) -> usize {
    unsafe {
        let mut results = [V::splat(Default::default()); N];
        let mut given = results;
        for i in 0..N {
            given[i] = cursor.load(LHS, points);
        }
        for (picks, factor) in turns.iter().zip(factors) {
            for i in 0..N {
                results[i] =
                    results[i].add_product(factor.assume_init(), permuted(given[i], picks));
            }
        }
        for i in 0..N {
            let (first, count) = cursor.pass(OUT, points);
            results[i].store_first(first, count);
        }
    }
    N * points
}

#[inline(always)]
unsafe fn sum<V: Vector, const SUMS: usize>(job: &Sets) {
    let &Lanes { per_register, width, ref turns, ref halvings, .. } = job.lanes;
    let turns = &turns[..SUMS];
    unsafe {
        let zeros = [V::splat(Default::default()); SUMS];
        for set in 0..job.tensors[LHS].1.len {
            let (mut cursor, mut left) = (Cursor::<V>::new(job, set), job.points);
            let mut totals = zeros;
            while left >= per_register {
                let (mut sums, end) = (zeros, left.saturating_sub(CHAIN * per_register));
                while left >= end + per_register {
                    left -= add_register(&mut sums, &mut cursor, per_register, turns);
                }
                for i in 0..SUMS {
                    totals[i] = totals[i].add(sums[i]);
                }
            }
            if left > 0 {
                add_register(&mut totals, &mut cursor, left, turns);
            }
            for upper in halvings {
                for i in 0..SUMS {
                    totals[i] = totals[i].add(permuted(totals[i], upper));
                }
            }
            for i in 0..SUMS {
                totals[i].store_first(cursor.at[OUT].add(i * width), width);
            }
        }
    }
}

/// Gives the `points` done.
#[inline(always)]
unsafe fn add_register<V: Vector, const SUMS: usize>(
    sums: &mut [V; SUMS],
    cursor: &mut Cursor<V>,
    points: usize,
    turns: &[Picks],
) -> usize {
    unsafe {
        let (own, other) = (cursor.load(LHS, points), cursor.load(RHS, points));
        for i in 0..SUMS {
            sums[i] = sums[i].add_product(own, permuted(other, &turns[i]));
        }
    }
    points
}
