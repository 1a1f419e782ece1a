//! Sums across memory, in which each lane has an output of its own.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::super::super::bypass::{LEAST_RUN_BYTES, whole_lines};
use super::super::super::grid::Line;
use super::super::super::prefetch::prefetch;
use super::super::super::simd::CACHE_LINE;
use super::super::vector::{Item, Vector};

const ENDS_AHEAD: usize = 4096;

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

/// For each row, `out[..len] = sum(lhs[turn][..len] * rhs[turn][..len])`. Offsets are in elements.
pub struct Stretches<'a> {
    /// Of `lhs`, `rhs` and `out`.
    pub bases: [*mut u8; 3],
    pub rows: [Line<'a>; 3],
    pub turns: &'a [[isize; 2]],
    pub len: usize,
    pub ahead: [isize; 3],
    pub accumulate: bool,
    /// Whether whole lines go round the caches. Never if they accumulate.
    pub bypasses: bool,
}

/// Of a row in both operands, and in the result.
type Starts<T, O> = ([*mut T; 2], *mut O);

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
                sum = sum.add_product(Item::take(a, only), Item::take(b, only));
                (a, b) = (a.wrapping_byte_offset(lhs_pitch), b.wrapping_byte_offset(rhs_pitch));
            }
            prefetch(job.sums.cast::<V::Number>().add(lane), job.ahead[2]);
            Item::put(sum, job.sums.cast::<V::Number>().add(lane), only, job.accumulate);
            lane += V::LANES;
        }
    }
}

#[inline(always)]
pub unsafe fn stretches<V: Vector, T: Item<V>, O: Item<V>, const SCALED: bool>(job: &Stretches) {
    let (job, size) = (&Stretches { ..*job }, size_of::<O>());
    let bytes = job.len * size;
    // A ragged end is stored as usual, and would hold up the stores behind it. Rows mostly follow each other.
    let later_end = if job.bypasses { bytes + ENDS_AHEAD.next_multiple_of(bytes) } else { 0 };
    unsafe {
        for row in 0..job.rows[0].len {
            let start = |own: usize| job.bases[own].cast::<T>().offset(job.rows[own].at(row));
            let starts =
                ([start(0), start(1)], job.bases[2].cast::<O>().offset(job.rows[2].at(row)));
            let out = starts.1.cast::<u8>();
            let lines = whole_lines(out, bytes);
            if !job.bypasses || lines.len() < bytes.min(LEAST_RUN_BYTES) {
                along::<V, T, O, SCALED, false>(job, starts, 0..job.len);
                continue;
            }
            if lines.len() < bytes {
                prefetch(out, later_end as isize);
            }
            ragged_end::<V, T, O, SCALED>(job, starts, 0..lines.start / size);
            along::<V, T, O, SCALED, true>(job, starts, lines.start / size..lines.end / size);
            ragged_end::<V, T, O, SCALED>(job, starts, lines.end / size..job.len);
        }
    }
}

/// Less than a line. A masked store or a prefetch would bring the lines beside it into the cache.
#[inline(always)]
unsafe fn ragged_end<V: Vector, T: Item<V>, O: Item<V>, const SCALED: bool>(
    job: &Stretches,
    starts: Starts<T, O>,
    Range { start: mut at, end }: Range<usize>,
) {
    while at < end {
        let (count, mut stage) = (V::LANES.min(end - at), MaybeUninit::<V>::uninit());
        let only = (count < V::LANES).then_some(count);
        unsafe {
            let [sum] = sums::<V, T, SCALED, 1>(job, starts.0, at, only);
            O::store(sum, stage.as_mut_ptr().cast());
            starts.1.add(at).copy_from_nonoverlapping(stage.as_ptr().cast(), count);
        }
        at += count;
    }
}

/// Part of one row, which is whole lines if it `BYPASSES` the caches.
#[inline(always)]
unsafe fn along<V: Vector, T: Item<V>, O: Item<V>, const SCALED: bool, const BYPASSES: bool>(
    job: &Stretches,
    starts: Starts<T, O>,
    Range { start: mut at, end }: Range<usize>,
) {
    unsafe {
        while at + 4 * V::LANES <= end {
            at += stretch::<V, T, O, SCALED, BYPASSES, 4>(job, starts, at, None);
        }
        while at + V::LANES <= end {
            at += stretch::<V, T, O, SCALED, BYPASSES, 1>(job, starts, at, None);
        }
        if !BYPASSES && at < end {
            stretch::<V, T, O, SCALED, false, 1>(job, starts, at, Some(end - at));
        }
    }
}

/// So many vectors of one row from `at` on, or `only` a few lanes. Gives the numbers done.
#[inline(always)]
unsafe fn stretch<
    V: Vector,
    T: Item<V>,
    O: Item<V>,
    const SCALED: bool,
    const BYPASSES: bool,
    const VECTORS: usize,
>(
    job: &Stretches,
    starts: Starts<T, O>,
    at: usize,
    only: Option<usize>,
) -> usize {
    unsafe {
        let sums = sums::<V, T, SCALED, VECTORS>(job, starts.0, at, only);
        for v in 0..VECTORS {
            let to = starts.1.add(at + v * V::LANES);
            if BYPASSES {
                O::bypass(sums[v], to);
                continue;
            }
            if starts_line::<O>(v * V::LANES) {
                prefetch(to, job.ahead[2]);
            }
            O::put(sums[v], to, only, job.accumulate);
        }
    }
    VECTORS * V::LANES
}

#[inline(always)]
unsafe fn sums<V: Vector, T: Item<V>, const SCALED: bool, const VECTORS: usize>(
    job: &Stretches,
    [lhs, rhs]: [*mut T; 2],
    at: usize,
    only: Option<usize>,
) -> [V; VECTORS] {
    unsafe {
        let mut sums = [V::splat(Default::default()); VECTORS];
        for &[lhs_turn, rhs_turn] in job.turns {
            for v in 0..VECTORS {
                let along = at + v * V::LANES;
                let a = lhs.offset(lhs_turn).add(if SCALED { 0 } else { along });
                let b = rhs.offset(rhs_turn).add(along);
                if starts_line::<T>(v * V::LANES) {
                    prefetch(b, job.ahead[1]);
                    if !SCALED {
                        prefetch(a, job.ahead[0]);
                    }
                }
                sums[v] = sums[v].add_product(
                    if SCALED { T::splat(a) } else { T::take(a, only) },
                    T::take(b, only),
                );
            }
        }
        sums
    }
}

#[inline(always)]
fn starts_line<T>(lane: usize) -> bool {
    (lane * size_of::<T>()).is_multiple_of(CACHE_LINE)
}
