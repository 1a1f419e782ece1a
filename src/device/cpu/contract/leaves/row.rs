//! A vector or a few times the rows of a matrix.

use std::mem::MaybeUninit;

use super::super::super::prefetch::{prefetch_span, prefetch_stream};
use super::super::vector::Vector;
use super::{put, take};

/// With more vectors than this, each part of the matrix is used often enough to be worth a copy.
pub const FEW_VECTORS: usize = 4;
/// The most depth of a [`Row`] with several vectors.
pub const DEEPEST_ROWS: usize = 16;

/// `out[..count][..width] = vectors[..count][..depth] * matrix[..depth][..width]`.
pub struct Row {
    /// Each with the bytes from one step of the depth to the next.
    pub vectors: (*const u8, isize),
    pub matrix: (*const u8, isize),
    /// How far ahead of the matrix to prefetch, or zero.
    pub ahead: isize,
    pub out: *mut u8,
    pub count: usize,
    /// The bytes from one vector to the next, and from one row of `out` to the next.
    pub pitches: [isize; 2],
    pub width: usize,
    pub depth: usize,
    pub accumulate: bool,
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

/// For a single vector.
#[inline(always)]
pub unsafe fn row<V: Vector>(job: &Row) {
    let mut column = 0;
    while column < job.width {
        let (at, left) = ([0, column], job.width - column);
        column += unsafe {
            match left / V::LANES {
                8.. => patch::<V, 1, 8>(job, at, None)[1],
                4.. => patch::<V, 1, 4>(job, at, None)[1],
                2.. => patch::<V, 1, 2>(job, at, None)[1],
                _ => patch::<V, 1, 1>(job, at, Some(V::LANES.min(left)))[1],
            }
        };
    }
}

#[inline(always)]
pub unsafe fn rows<V: Vector>(job: &Row) {
    let mut column = 0;
    while column < job.width {
        column += unsafe {
            match job.width - column {
                left if left >= 4 * V::LANES => columns::<V, 4>(job, column, None),
                left => columns::<V, 1>(job, column, Some(V::LANES.min(left))),
            }
        };
    }
}

/// Computes so many vectors of each row from `first` on, or `only` a few lanes. Gives the columns done.
#[inline(always)]
unsafe fn columns<V: Vector, const VECTORS: usize>(
    job: &Row,
    first: usize,
    only: Option<usize>,
) -> usize {
    let mut held = MaybeUninit::<[[V; VECTORS]; DEEPEST_ROWS]>::uninit();
    let (mut job, mut row) = (Row { ..*job }, 0);
    (job.matrix.0, job.out) = (
        job.matrix.0.wrapping_add(first * size_of::<V::Number>()),
        job.out.wrapping_add(first * size_of::<V::Number>()),
    );
    unsafe {
        if job.count > FEW_VECTORS && only.is_none() {
            assert!(job.depth <= DEEPEST_ROWS);
            // Rows a power of two apart would push each other out of the cache.
            for turn in 0..job.depth {
                let line = job.matrix.0.offset(turn as isize * job.matrix.1);
                prefetch_span(line, VECTORS * size_of::<V>(), job.ahead);
                held.as_mut_ptr()
                    .cast::<[V; VECTORS]>()
                    .add(turn)
                    .write(line.cast::<[V; VECTORS]>().read_unaligned());
            }
            (job.matrix, job.ahead) =
                ((held.as_ptr().cast(), size_of::<[V; VECTORS]>() as isize), 0);
        }
        while row < job.count {
            row += match job.count - row {
                2 | 4 => patch::<V, 2, VECTORS>(&job, [row, 0], only)[0],
                _ => patch::<V, 3, VECTORS>(&job, [row, 0], only)[0],
            };
            job.ahead = 0;
        }
    }
    VECTORS * V::LANES
}

/// The same for so many rows from `top` on. Gives the rows and the columns done.
#[inline(always)]
unsafe fn patch<V: Vector, const COUNT: usize, const VECTORS: usize>(
    job: &Row,
    [top, first]: [usize; 2],
    only: Option<usize>,
) -> [usize; 2] {
    let [vector_pitch, out_pitch] = job.pitches;
    let mut factors = job.vectors.0.wrapping_offset(top as isize * vector_pitch);
    let mut line = job.matrix.0.cast::<V::Number>().wrapping_add(first);
    unsafe {
        let mut sums = [[V::splat(Default::default()); VECTORS]; COUNT];
        for _ in 0..job.depth {
            let mut scales = [sums[0][0]; COUNT];
            for row in 0..COUNT {
                scales[row] = V::splat(*factors.offset(row as isize * vector_pitch).cast());
            }
            prefetch_stream(line, VECTORS * size_of::<V>(), job.ahead);
            for v in 0..VECTORS {
                let numbers = take(line.add(v * V::LANES), only);
                for row in 0..COUNT {
                    sums[row][v] = sums[row][v].add_product(scales[row], numbers);
                }
            }
            (factors, line) =
                (factors.wrapping_offset(job.vectors.1), line.wrapping_byte_offset(job.matrix.1));
        }
        for row in 0..COUNT {
            let to = job.out.offset((top + row) as isize * out_pitch).cast::<V::Number>();
            for v in 0..VECTORS {
                put(sums[row][v], to.add(first + v * V::LANES), only, job.accumulate);
            }
        }
    }
    [COUNT, VECTORS * V::LANES]
}
