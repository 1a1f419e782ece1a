//! The dot products of every row of a matrix with each of a few vectors, four rows by up to four vectors at a time.

use super::super::super::prefetch::prefetch;
use super::super::super::simd::opaque;
use super::super::vector::{Exchange, Item, Vector};
use super::dots::{DOTS, totals};

/// Bounds how many additions follow each other in a lane.
pub const LONGEST_CHAIN: usize = 128;

/// `out[i][j] = rows[i][..len] * vectors[j][..len]`. Each pair is for the rows and then the vectors, and
/// distances are in bytes.
pub struct CrossedDots {
    /// There are at least two vectors.
    pub counts: [usize; 2],
    /// The first, and the distance to the next.
    pub operands: [(*const u8, isize); 2],
    pub out: (*mut u8, [isize; 2]),
    pub len: usize,
    /// Where the same numbers lie for later work. Zero for vectors that stay in cache.
    pub ahead: [isize; 2],
    /// Whether the rows of a band are taken from far apart, so that each is a stream of its own.
    pub is_spread: bool,
    /// Never with spread rows, the last of which may be in several bands.
    pub accumulate: bool,
}

/// A band of rows, of which the last may be repeated, and the first of a group of vectors.
struct Patch {
    rows: [*const u8; DOTS],
    vectors: *const u8,
    out: [*mut u8; DOTS],
    /// How far past the start of each row to prefetch at first, and how much further at each step.
    row_ahead: (isize, isize),
    vector_ahead: isize,
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
pub unsafe fn crossed_dots<V: Exchange, T: Item<V>>(job: &CrossedDots) {
    let job = &CrossedDots { ..*job };
    let ([rows, vectors], [matrix, first_vector]) = (job.counts, job.operands);
    // Only AVX-512 has the registers for four.
    let most = if size_of::<V>() == 64 { 4 } else { 3 };
    let (bands, groups) = (rows.div_ceil(DOTS), vectors.div_ceil(most));
    let (step, gap) = if job.is_spread { (1, bands) } else { (DOTS, 1) };
    // Each group asks for its share of a later row, so that memory is never left idle.
    let pace = (V::LANES * size_of::<T>()).div_ceil(groups) as isize;
    let share = (job.len * size_of::<T>() / groups) as isize;
    for band in 0..bands {
        let mut patch = Patch {
            rows: [matrix.0; DOTS],
            vectors: first_vector.0,
            out: [job.out.0; DOTS],
            row_ahead: (job.ahead[0], pace),
            vector_ahead: 0,
        };
        for i in 0..DOTS {
            let row = (band * step + i * gap).min(rows - 1) as isize;
            patch.rows[i] = matrix.0.wrapping_offset(row * matrix.1);
            patch.out[i] = job.out.0.wrapping_offset(row * job.out.1[0]);
        }
        for group in 0..groups {
            let count = vectors / groups + usize::from(group < vectors % groups);
            patch.vector_ahead = if band == group.min(bands - 1) { job.ahead[1] } else { 0 };
            unsafe {
                match count {
                    4 if most == 4 => multiply::<V, T, 4>(job, &patch),
                    3 => multiply::<V, T, 3>(job, &patch),
                    _ => multiply::<V, T, 2>(job, &patch),
                }
            }
            patch.vectors = patch.vectors.wrapping_offset(count as isize * first_vector.1);
            for out in &mut patch.out {
                *out = out.wrapping_offset(count as isize * job.out.1[1]);
            }
            patch.row_ahead.0 += share;
        }
    }
}

#[inline(always)]
unsafe fn multiply<V: Exchange, T: Item<V>, const COUNT: usize>(job: &CrossedDots, patch: &Patch) {
    let (mut at, mut ahead) = (0, patch.row_ahead.0);
    unsafe {
        while at < job.len {
            let (accumulate, end) =
                (job.accumulate || at > 0, job.len.min(at + LONGEST_CHAIN * V::LANES));
            let mut sums = [[V::splat(Default::default()); DOTS]; COUNT];
            while at + V::LANES <= end {
                add_products::<V, T, COUNT>(&mut sums, job, patch, [at as isize, ahead], None);
                (at, ahead) =
                    (opaque((at + V::LANES) as isize) as usize, opaque(ahead + patch.row_ahead.1));
            }
            if at < end {
                add_products::<V, T, COUNT>(
                    &mut sums,
                    job,
                    patch,
                    [at as isize, ahead],
                    Some(end - at),
                );
                at = end;
            }
            for v in 0..COUNT {
                let out = |row: usize| {
                    patch.out[row].offset(v as isize * job.out.1[1]).cast::<V::Number>()
                };
                let mut results = totals(sums[v]);
                if accumulate {
                    results = results.add([*out(0), *out(1), *out(2), *out(3)]);
                }
                for row in 0..DOTS {
                    *out(row) = results[row];
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn add_products<V: Vector, T: Item<V>, const COUNT: usize>(
    sums: &mut [[V; DOTS]; COUNT],
    job: &CrossedDots,
    patch: &Patch,
    [at, ahead]: [isize; 2],
    only: Option<usize>,
) {
    unsafe {
        let mut vectors = [sums[0][0]; COUNT];
        for v in 0..COUNT {
            let from = patch.vectors.offset(v as isize * job.operands[1].1).cast::<T>().offset(at);
            if patch.vector_ahead != 0 {
                prefetch(from, patch.vector_ahead);
            }
            vectors[v] = T::take(from, only);
        }
        for row in 0..DOTS {
            prefetch(patch.rows[row], ahead);
            let numbers = T::take(patch.rows[row].cast::<T>().offset(at), only);
            for v in 0..COUNT {
                sums[v][row] = sums[v][row].add_product(numbers, vectors[v]);
            }
        }
    }
}
