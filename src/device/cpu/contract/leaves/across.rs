//! Sums across memory, in which each lane has an output of its own.

use super::super::super::grid::Line;
use super::super::super::prefetch::prefetch;
use super::super::super::simd::CACHE_LINE;
use super::super::vector::Vector;
use super::{put, take};

/// `sums[lane] = sum(lhs[row][lane] * rhs[row][lane])`, over `depth` rows.
pub struct Lanewise {
    /// Each operand's first row, and the bytes from one row to the next.
    pub operands: [(*const u8, isize); 2],
    /// Of the operands, and of the sums.
    pub ahead: [isize; 3],
    pub depth: usize,
    pub width: usize,
    pub sums: *mut u8,
    pub accumulate: bool,
}

/// For each row, `out[..len] = sum(lhs[turn][..len] * rhs[turn][..len])`. Offsets are in numbers.
pub struct Stretches<'a> {
    /// Of `lhs`, `rhs` and `out`.
    pub bases: [*mut u8; 3],
    pub rows: [Line<'a>; 3],
    pub turns: &'a [[isize; 2]],
    pub len: usize,
    pub ahead: [isize; 3],
    pub accumulate: bool,
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
pub unsafe fn lanewise<V: Vector>(job: &Lanewise) {
    let [(lhs, lhs_pitch), (rhs, rhs_pitch)] = job.operands;
    let whole = job.width - job.width % V::LANES;
    unsafe {
        let mut lane = 0;
        while lane < job.width {
            let only = (lane == whole).then_some(job.width - whole);
            let (mut a, mut b) =
                (lhs.cast::<V::Number>().add(lane), rhs.cast::<V::Number>().add(lane));
            let mut sum = V::splat(Default::default());
            for _ in 0..job.depth {
                prefetch(a, job.ahead[0]);
                prefetch(b, job.ahead[1]);
                sum = sum.add_product(take(a, only), take(b, only));
                (a, b) = (a.wrapping_byte_offset(lhs_pitch), b.wrapping_byte_offset(rhs_pitch));
            }
            prefetch(job.sums.cast::<V::Number>().add(lane), job.ahead[2]);
            put(sum, job.sums.cast::<V::Number>().add(lane), only, job.accumulate);
            lane += V::LANES;
        }
    }
}

#[inline(always)]
pub unsafe fn stretches<V: Vector, const SCALED: bool>(job: &Stretches) {
    let job = &Stretches { ..*job };
    unsafe {
        for row in 0..job.rows[0].len {
            let start =
                |own: usize| job.bases[own].cast::<V::Number>().offset(job.rows[own].at(row));
            let (starts, mut at) = ([start(0), start(1), start(2)], 0);
            while at + 4 * V::LANES <= job.len {
                at += stretch::<V, SCALED, 4>(job, starts, at, None);
            }
            while at + V::LANES <= job.len {
                at += stretch::<V, SCALED, 1>(job, starts, at, None);
            }
            if at < job.len {
                stretch::<V, SCALED, 1>(job, starts, at, Some(job.len - at));
            }
        }
    }
}

/// So many vectors of one row from `at` on, or `only` a few lanes. Gives the numbers done.
#[inline(always)]
unsafe fn stretch<V: Vector, const SCALED: bool, const VECTORS: usize>(
    job: &Stretches,
    [lhs, rhs, out]: [*mut V::Number; 3],
    at: usize,
    only: Option<usize>,
) -> usize {
    let starts_line = |v: usize| (v * size_of::<V>()).is_multiple_of(CACHE_LINE);
    unsafe {
        let mut sums = [V::splat(Default::default()); VECTORS];
        for &[lhs_turn, rhs_turn] in job.turns {
            for v in 0..VECTORS {
                let along = at + v * V::LANES;
                let a = lhs.offset(lhs_turn).add(if SCALED { 0 } else { along });
                let b = rhs.offset(rhs_turn).add(along);
                if starts_line(v) {
                    prefetch(b, job.ahead[1]);
                    if !SCALED {
                        prefetch(a, job.ahead[0]);
                    }
                }
                sums[v] = sums[v]
                    .add_product(if SCALED { V::splat(*a) } else { take(a, only) }, take(b, only));
            }
        }
        for v in 0..VECTORS {
            let to = out.add(at + v * V::LANES);
            if starts_line(v) {
                prefetch(to, job.ahead[2]);
            }
            put(sums[v], to, only, job.accumulate);
        }
    }
    VECTORS * V::LANES
}
