//! Dot products along memory, a few at a time.

use super::super::super::simd::{CACHE_LINE, opaque, prefetch, prefetch_stream};
use super::super::vector::{Number, Vector};
use super::take;

/// Dot products that run side by side.
pub const DOTS: usize = 4;
/// Bounds how many additions follow each other in a lane of [`CrossedDots`].
const LONGEST_CHAIN: usize = 128;

/// `sums[i * gap] += lhs[i][..len] * rhs[i][..len]`.
pub struct Dots {
    pub lhs: [*const u8; DOTS],
    pub rhs: [*const u8; DOTS],
    pub len: usize,
    pub ahead: [isize; 2],
    pub sums: *mut u8,
    /// From one sum to the next, in numbers.
    pub gap: usize,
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

/// A lone pair spreads over all the accumulators, to hide the latency of addition.
#[inline(always)]
pub unsafe fn dots<V: Vector, const PAIRS: usize>(job: &Dots) {
    let (lhs, rhs) =
        (job.lhs.map(|p| p.cast::<V::Number>()), job.rhs.map(|p| p.cast::<V::Number>()));
    let step = DOTS / PAIRS * V::LANES;
    unsafe {
        let mut sums = [V::splat(Default::default()); DOTS];
        let mut at = 0;
        while at + step <= job.len {
            for i in 0..DOTS {
                let at = at + i / PAIRS * V::LANES;
                let (a, b) = (lhs[i % PAIRS].add(at), rhs[i % PAIRS].add(at));
                if PAIRS > 1 {
                    prefetch(a, job.ahead[0]);
                    prefetch(b, job.ahead[1]);
                } else if (i * size_of::<V>()).is_multiple_of(CACHE_LINE) {
                    prefetch_stream(a, CACHE_LINE, job.ahead[0]);
                    prefetch_stream(b, CACHE_LINE, job.ahead[1]);
                }
                sums[i] = sums[i].add_product(V::load(a), V::load(b));
            }
            at += step;
        }
        while at < job.len {
            let count = V::LANES.min(job.len - at);
            for i in 0..PAIRS {
                let (a, b) =
                    (V::load_first(lhs[i].add(at), count), V::load_first(rhs[i].add(at), count));
                sums[i] = sums[i].add_product(a, b);
            }
            at += count;
        }
        if PAIRS == 1 {
            sums[0] = sums[0].add(sums[1]).add(sums[2].add(sums[3]));
        }
        for i in 0..PAIRS {
            let to = job.sums.cast::<V::Number>().add(i * job.gap);
            *to = (*to).plus(sums[i].total());
        }
    }
}

#[inline(always)]
pub unsafe fn crossed_dots<V: Vector, const COUNT: usize>(job: &CrossedDots) {
    let (mut at, mut ahead) = (0, job.ahead.0);
    let mut totals = [[V::Number::default(); COUNT]; DOTS];
    unsafe {
        while at < job.len {
            let (is_first, end) = (at == 0, job.len.min(at + LONGEST_CHAIN * V::LANES));
            let mut sums = [[V::splat(Default::default()); COUNT]; DOTS];
            while at + V::LANES <= end {
                job.rows.iter().for_each(|&row| prefetch(row, ahead));
                add_crossed(&mut sums, job, at, None);
                (at, ahead) =
                    (opaque((at + V::LANES) as isize) as usize, opaque(ahead + job.ahead.1));
            }
            if at < end {
                add_crossed(&mut sums, job, at, Some(end - at));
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
unsafe fn add_crossed<V: Vector, const COUNT: usize>(
    sums: &mut [[V; COUNT]; DOTS],
    job: &CrossedDots,
    at: usize,
    only: Option<usize>,
) {
    unsafe {
        let mut vectors = sums[0];
        for v in 0..COUNT {
            vectors[v] = take(
                job.vectors.0.offset(v as isize * job.vectors.1).cast::<V::Number>().add(at),
                only,
            );
        }
        for row in 0..DOTS {
            let numbers = take(job.rows[row].cast::<V::Number>().add(at), only);
            for v in 0..COUNT {
                sums[row][v] = sums[row][v].add_product(numbers, vectors[v]);
            }
        }
    }
}
