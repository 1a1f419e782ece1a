//! Dot products along memory, a few at a time.

use super::super::super::grid::Line;
use super::super::super::prefetch::{prefetch, prefetch_stream};
use super::super::super::simd::{CACHE_LINE, opaque};
use super::super::vector::{Item, Number, Vector};

/// Dot products that run side by side.
pub const DOTS: usize = 4;
/// Bounds how many additions follow each other in a lane of [`CrossedDots`].
const LONGEST_CHAIN: usize = 128;

/// `sums[i] += lhs[i][..len] * rhs[i][..len]`, for a whole number of groups.
pub struct Dots<'a> {
    /// Each operand's base, and where its vectors start from there, in items.
    pub operands: [(*const u8, Line<'a>); 2],
    pub len: usize,
    pub ahead: [isize; 2],
    pub sums: *mut u8,
    /// Whether the pairs of a group are taken from far apart, so that each is a stream of its own.
    pub is_spread: bool,
}

/// `out[i][j] = rows[i][..len] * vectors[j][..len]`, for two or three vectors. A row may be named twice.
pub struct CrossedDots {
    pub rows: [*const u8; DOTS],
    /// The first, and the bytes from one to the next.
    pub vectors: (*const u8, isize),
    pub len: usize,
    /// How far past the start of each row to prefetch at first, and how much further at each step.
    pub ahead: (isize, isize),
    /// Each row's first, and the bytes from one vector's to the next.
    pub out: ([*mut u8; DOTS], isize),
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
pub unsafe fn dots<V: Vector, T: Item<V>, const PAIRS: usize>(job: &Dots) {
    let job = &Dots { ..*job };
    let groups = job.operands[0].1.len / PAIRS;
    let (step, gap) = if job.is_spread { (1, groups) } else { (PAIRS, 1) };
    for group in 0..groups {
        let first = opaque((group * step) as isize) as usize;
        let mut vectors = [[std::ptr::null(); PAIRS]; 2];
        for (own, (base, starts)) in vectors.iter_mut().zip(&job.operands) {
            for i in 0..PAIRS {
                own[i] = base.cast::<T>().wrapping_offset(starts.at(first + i * gap));
            }
        }
        unsafe {
            let sums = group_of_dots::<V, T, PAIRS>(job, vectors);
            for i in 0..PAIRS {
                let to = job.sums.cast::<V::Number>().add(first + i * gap);
                *to = (*to).plus(sums[i].total());
            }
        }
    }
}

/// A lone pair spreads over all the accumulators, to hide the latency of addition.
#[inline(always)]
unsafe fn group_of_dots<V: Vector, T: Item<V>, const PAIRS: usize>(
    job: &Dots,
    [lhs, rhs]: [[*const T; PAIRS]; 2],
) -> [V; DOTS] {
    let step = DOTS / PAIRS * V::LANES;
    unsafe {
        let mut sums = [V::splat(Default::default()); DOTS];
        let mut at = 0;
        while at + step <= job.len {
            let starts_line = step * size_of::<T>() >= CACHE_LINE / 2
                || (at * size_of::<T>()).is_multiple_of(CACHE_LINE);
            for i in 0..if PAIRS > 1 && starts_line { PAIRS } else { 0 } {
                prefetch(lhs[i].add(at), job.ahead[0]);
                prefetch(rhs[i].add(at), job.ahead[1]);
            }
            for i in 0..DOTS {
                let at = at + i / PAIRS * V::LANES;
                let (a, b) = (lhs[i % PAIRS].add(at), rhs[i % PAIRS].add(at));
                if PAIRS == 1
                    && starts_line
                    && (i * V::LANES * size_of::<T>()).is_multiple_of(CACHE_LINE)
                {
                    prefetch_stream(a, CACHE_LINE, job.ahead[0]);
                    prefetch_stream(b, CACHE_LINE, job.ahead[1]);
                }
                sums[i] = sums[i].add_product(T::load(a), T::load(b));
            }
            at += step;
        }
        while at < job.len {
            let count = V::LANES.min(job.len - at);
            for i in 0..PAIRS {
                let (a, b) =
                    (T::load_first(lhs[i].add(at), count), T::load_first(rhs[i].add(at), count));
                sums[i] = sums[i].add_product(a, b);
            }
            at += count;
        }
        if PAIRS == 1 {
            sums[0] = sums[0].add(sums[1]).add(sums[2].add(sums[3]));
        }
        sums
    }
}

#[inline(always)]
pub unsafe fn crossed_dots<V: Vector, T: Item<V>, const COUNT: usize>(job: &CrossedDots) {
    let (mut at, mut ahead) = (0, job.ahead.0);
    let mut totals = [[V::Number::default(); COUNT]; DOTS];
    unsafe {
        while at < job.len {
            let (is_first, end) = (at == 0, job.len.min(at + LONGEST_CHAIN * V::LANES));
            let mut sums = [[V::splat(Default::default()); COUNT]; DOTS];
            while at + V::LANES <= end {
                job.rows.iter().for_each(|&row| prefetch(row, ahead));
                add_crossed::<V, T, COUNT>(&mut sums, job, at, None);
                (at, ahead) =
                    (opaque((at + V::LANES) as isize) as usize, opaque(ahead + job.ahead.1));
            }
            if at < end {
                add_crossed::<V, T, COUNT>(&mut sums, job, at, Some(end - at));
                at = end;
            }
            for row in 0..DOTS {
                for v in 0..COUNT {
                    let sum = sums[row][v].total();
                    totals[row][v] = if is_first { sum } else { sum.plus(totals[row][v]) };
                }
            }
        }
        for row in 0..DOTS {
            for v in 0..COUNT {
                *job.out.0[row].offset(v as isize * job.out.1).cast() = totals[row][v];
            }
        }
    }
}

#[inline(always)]
unsafe fn add_crossed<V: Vector, T: Item<V>, const COUNT: usize>(
    sums: &mut [[V; COUNT]; DOTS],
    job: &CrossedDots,
    at: usize,
    only: Option<usize>,
) {
    unsafe {
        let mut vectors = sums[0];
        for v in 0..COUNT {
            vectors[v] =
                T::take(job.vectors.0.offset(v as isize * job.vectors.1).cast::<T>().add(at), only);
        }
        for row in 0..DOTS {
            let numbers = T::take(job.rows[row].cast::<T>().add(at), only);
            for v in 0..COUNT {
                sums[row][v] = sums[row][v].add_product(numbers, vectors[v]);
            }
        }
    }
}
