//! A vector or a few times the rows of a matrix.

use std::mem::MaybeUninit;

use super::super::super::prefetch::{prefetch_span, prefetch_stream};
use super::super::vector::{Item, Vector};

/// With more vectors than this, each part of the matrix is used often enough to be worth a copy.
pub const FEW_VECTORS: usize = 4;
/// The most vectors of a [`Row`]. With more, panels are quicker.
pub const MOST_VECTORS: usize = 20;
/// The most depth of one with several.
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
pub unsafe fn row<V: Vector, T: Item<V>>(job: &Row) {
    let mut column = 0;
    while column < job.width {
        let (at, left) = ([0, column], job.width - column);
        column += unsafe {
            match left / V::LANES {
                8.. => patch::<V, T, T, 1, 8>(job, at, None)[1],
                4.. => patch::<V, T, T, 1, 4>(job, at, None)[1],
                2.. => patch::<V, T, T, 1, 2>(job, at, None)[1],
                _ => patch::<V, T, T, 1, 1>(job, at, Some(V::LANES.min(left)))[1],
            }
        };
    }
}

#[inline(always)]
pub unsafe fn rows<V: Vector, T: Item<V>>(job: &Row) {
    assert!(job.count <= MOST_VECTORS && job.depth <= DEEPEST_ROWS);
    let mut factors = MaybeUninit::uninit();
    let is_narrow = size_of::<T>() < size_of::<V::Number>();
    let job =
        if is_narrow { &unsafe { with_wide_vectors::<V, T>(job, &mut factors) } } else { job };
    let mut column = 0;
    while column < job.width {
        column += unsafe {
            match job.width - column {
                left if left >= 4 * V::LANES => columns::<V, T, 4>(job, column, None),
                left => columns::<V, T, 1>(job, column, Some(V::LANES.min(left))),
            }
        };
    }
}

/// Widening a factor each time that it is used would take as long as its products.
#[inline(always)]
unsafe fn with_wide_vectors<V: Vector, T: Item<V>>(
    job: &Row,
    room: &mut MaybeUninit<[[V::Number; DEEPEST_ROWS]; MOST_VECTORS]>,
) -> Row {
    let (first, size) = (room.as_mut_ptr().cast::<V::Number>(), size_of::<V::Number>() as isize);
    for row in 0..job.count {
        for turn in 0..job.depth {
            let offset = row as isize * job.pitches[0] + turn as isize * job.vectors.1;
            unsafe {
                let factor = T::splat(job.vectors.0.offset(offset).cast());
                factor.store_first(first.add(row * DEEPEST_ROWS + turn), 1);
            }
        }
    }
    let pitches = [DEEPEST_ROWS as isize * size, job.pitches[1]];
    Row { vectors: (first.cast(), size), pitches, ..*job }
}

/// Computes so many vectors of each row from `first` on, or `only` a few lanes. Gives the columns done.
#[inline(always)]
unsafe fn columns<V: Vector, T: Item<V>, const VECTORS: usize>(
    job: &Row,
    first: usize,
    only: Option<usize>,
) -> usize {
    let mut held = MaybeUninit::<[[V; VECTORS]; DEEPEST_ROWS]>::uninit();
    let mut job = Row { ..*job };
    (job.matrix.0, job.out) = (
        job.matrix.0.wrapping_add(first * size_of::<T>()),
        job.out.wrapping_add(first * size_of::<V::Number>()),
    );
    unsafe {
        if job.count <= FEW_VECTORS || only.is_some() {
            patches::<V, T, VECTORS>(job, only);
            return VECTORS * V::LANES;
        }
        // Rows a power of two apart would push each other out of the cache.
        for turn in 0..job.depth {
            let line = job.matrix.0.offset(turn as isize * job.matrix.1).cast::<T>();
            prefetch_span(line, VECTORS * V::LANES * size_of::<T>(), job.ahead);
            for v in 0..VECTORS {
                let to = held.as_mut_ptr().cast::<V>().add(turn * VECTORS + v);
                to.write(T::load(line.add(v * V::LANES)));
            }
        }
        let matrix = (held.as_ptr().cast(), size_of::<[V; VECTORS]>() as isize);
        patches::<V, V::Number, VECTORS>(Row { matrix, ahead: 0, ..job }, None);
    }
    VECTORS * V::LANES
}

/// The first columns of every row. The matrix is of `M`.
#[inline(always)]
unsafe fn patches<V: Vector, M: Item<V>, const VECTORS: usize>(mut job: Row, only: Option<usize>) {
    let mut row = 0;
    while row < job.count {
        row += unsafe {
            match job.count - row {
                2 | 4 => patch::<V, V::Number, M, 2, VECTORS>(&job, [row, 0], only)[0],
                _ => patch::<V, V::Number, M, 3, VECTORS>(&job, [row, 0], only)[0],
            }
        };
        job.ahead = 0;
    }
}

/// So many rows from `top` on, and columns from `first` on. Gives the rows and the columns done.
#[inline(always)]
unsafe fn patch<V: Vector, T: Item<V>, M: Item<V>, const COUNT: usize, const VECTORS: usize>(
    job: &Row,
    [top, first]: [usize; 2],
    only: Option<usize>,
) -> [usize; 2] {
    let [vector_pitch, out_pitch] = job.pitches;
    let mut factors = job.vectors.0.wrapping_offset(top as isize * vector_pitch);
    let mut line = job.matrix.0.cast::<M>().wrapping_add(first);
    unsafe {
        let mut sums = [[V::splat(Default::default()); VECTORS]; COUNT];
        for _ in 0..job.depth {
            let mut scales = [sums[0][0]; COUNT];
            for row in 0..COUNT {
                scales[row] = T::splat(factors.offset(row as isize * vector_pitch).cast());
            }
            prefetch_stream(line, VECTORS * V::LANES * size_of::<M>(), job.ahead);
            for v in 0..VECTORS {
                let numbers = M::take(line.add(v * V::LANES), only);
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
                Item::put(sums[row][v], to.add(first + v * V::LANES), only, job.accumulate);
            }
        }
    }
    [COUNT, VECTORS * V::LANES]
}
