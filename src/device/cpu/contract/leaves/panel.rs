//! The kernel of a blocked matrix product.

use super::super::super::simd::{CACHE_LINE, opaque, prefetch};
use super::super::vector::Vector;
use super::put;

/// Rows of the left operand that one panel product takes.
pub const ROWS: usize = 6;

/// `out[row][..width] = lhs[row][..depth] * rhs[..depth][..width]`. Steps and distances are in bytes.
#[derive(Clone, Copy)]
pub struct Panel {
    /// Those past `rows` repeat a real one.
    pub lhs: [*const u8; ROWS],
    pub lhs_step: isize,
    pub lhs_ahead: isize,
    pub rhs: *const u8,
    pub rhs_step: isize,
    pub rhs_ahead: isize,
    pub out: [*mut u8; ROWS],
    pub rows: usize,
    pub width: usize,
    pub depth: usize,
    pub accumulate: bool,
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
pub unsafe fn panel<V: Vector, const VECTORS: usize, const PARTIAL: bool>(job: &Panel) {
    let tail = job.width - (VECTORS - 1) * V::LANES;
    let is_tail = |vector: usize| PARTIAL && vector == VECTORS - 1;
    let (lhs, mut along, mut rhs) = (job.lhs, 0, job.rhs.cast::<V::Number>());
    unsafe {
        for row in 0..ROWS {
            (0..VECTORS).for_each(|v| prefetch(job.out[row], (v * size_of::<V>()) as isize));
        }
        let mut sums = [[V::splat(Default::default()); VECTORS]; ROWS];
        let mut left = job.depth;
        while left > 0 {
            let stretch = left.min(CACHE_LINE / size_of::<V::Number>());
            left -= stretch;
            (0..ROWS).for_each(|row| prefetch(lhs[row], along + job.lhs_ahead));
            for _ in 0..stretch {
                let mut columns = sums[0];
                for v in 0..VECTORS {
                    let from = rhs.add(v * V::LANES);
                    columns[v] = if is_tail(v) { V::load_first(from, tail) } else { V::load(from) };
                    if (v * size_of::<V>()).is_multiple_of(CACHE_LINE) {
                        prefetch(from, job.rhs_ahead);
                    }
                }
                for row in 0..ROWS {
                    let factor = V::splat(*lhs[row].offset(along).cast());
                    for v in 0..VECTORS {
                        sums[row][v] = sums[row][v].add_product(factor, columns[v]);
                    }
                }
                along = opaque(along + job.lhs_step);
                rhs = rhs.wrapping_byte_offset(job.rhs_step);
            }
        }
        for row in 0..ROWS {
            if row < job.rows {
                for v in 0..VECTORS {
                    let to = job.out[row].cast::<V::Number>().add(v * V::LANES);
                    put(sums[row][v], to, is_tail(v).then_some(tail), job.accumulate);
                }
            }
        }
    }
}
