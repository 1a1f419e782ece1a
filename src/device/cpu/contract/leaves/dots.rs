//! Dot products along memory, a few at a time.

use super::super::super::grid::Line;
use super::super::super::prefetch::{prefetch, prefetch_stream};
use super::super::super::simd::{CACHE_LINE, opaque};
use super::super::vector::{Exchange, Item, Number, Vector};

/// Dot products that run side by side.
pub const DOTS: usize = 4;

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

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
pub unsafe fn dots<V: Exchange, T: Item<V>, const PAIRS: usize>(job: &Dots) {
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
            let sums = if PAIRS == 1 { [sums[0].total(); DOTS] } else { totals(sums) };
            for i in 0..PAIRS {
                let to = job.sums.cast::<V::Number>().add(first + i * gap);
                *to = (*to).plus(sums[i]);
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

/// The total of each. They share their steps, which takes under half of the instructions.
#[inline(always)]
pub unsafe fn totals<V: Exchange>([a, b, c, d]: [V; DOTS]) -> [V::Number; DOTS] {
    #[inline(always)]
    unsafe fn joined<V: Exchange, const APART: usize>(a: V, b: V) -> V {
        let [a, b] = unsafe { a.exchange::<APART>(b) };
        unsafe { a.add(b) }
    }
    unsafe {
        if V::LANES < DOTS {
            return [a.total(), b.total(), c.total(), d.total()];
        }
        const { assert!(V::LANES <= 4 * DOTS) };
        let mut fours = [[V::Number::default(); DOTS]; 4];
        joined::<V, 2>(joined::<V, 1>(a, b), joined::<V, 1>(c, d)).store(fours.as_mut_ptr().cast());
        match V::LANES / DOTS {
            1 => fours[0],
            2 => fours[0].add(fours[1]),
            _ => fours[0].add(fours[2]).add(fours[1].add(fours[3])),
        }
    }
}
