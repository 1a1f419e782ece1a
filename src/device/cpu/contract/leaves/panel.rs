//! The kernel of a blocked matrix product.

use super::super::super::bypass;
use super::super::super::floats::Real;
use super::super::super::prefetch::prefetch;
use super::super::super::simd::{CACHE_LINE, Simd, multiversion, opaque};
use super::super::vector::{Item, Vector};
use crate::tensor::Element;

/// Rows of the left operand that one panel product takes.
pub const ROWS: usize = 6;
/// With no more rows than this, [`panel`] leaves the others out of its work.
pub const LOW_ROWS: usize = 4;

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
    pub out_ahead: isize,
    pub rows: usize,
    pub width: usize,
    pub depth: usize,
    pub accumulate: bool,
    /// Whether the results go round the caches. Each row is then whole lines, and does not accumulate.
    pub bypasses: bool,
}

type Sums<V, const VECTORS: usize, const HEIGHT: usize> = [[V; VECTORS]; HEIGHT];

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
pub unsafe fn panel<V: Vector, const VECTORS: usize, const PARTIAL: bool>(job: &Panel) {
    unsafe {
        match job.rows {
            1..=2 => of_height::<V, VECTORS, PARTIAL, 2>(job),
            3..=LOW_ROWS => of_height::<V, VECTORS, PARTIAL, LOW_ROWS>(job),
            _ => of_height::<V, VECTORS, PARTIAL, ROWS>(job),
        }
    }
}

#[inline(always)]
unsafe fn of_height<V: Vector, const VECTORS: usize, const PARTIAL: bool, const HEIGHT: usize>(
    job: &Panel,
) {
    let tail = PARTIAL.then(|| job.width - (VECTORS - 1) * V::LANES);
    let (lhs, mut along, mut rhs) = (job.lhs, 0, job.rhs);
    unsafe {
        if !job.bypasses {
            (0..ROWS).for_each(|row| prefetch_lines::<V, VECTORS>(job.out[row], job.out_ahead));
        }
        let mut sums = [[V::splat(Default::default()); VECTORS]; HEIGHT];
        let mut left = job.depth;
        while left > 0 {
            let stretch = left.min(CACHE_LINE / size_of::<V::Number>());
            left -= stretch;
            (0..ROWS).for_each(|row| prefetch(lhs[row], along + job.lhs_ahead));
            for _ in 0..stretch {
                prefetch_lines::<V, VECTORS>(rhs, job.rhs_ahead);
                step(&mut sums, (&lhs, along), rhs, tail);
                along = opaque(along + job.lhs_step);
                rhs = rhs.wrapping_offset(job.rhs_step);
            }
        }
        store(sums, job, tail);
    }
}

/// For whole vectors of a dense right operand that is in cache, and contiguous rows of the left. It has a
/// fifth fewer instructions, which shows when another thread shares the core.
#[inline(always)]
pub unsafe fn packed_panel<V: Vector, const VECTORS: usize>(job: &Panel) {
    // The compiler reorders an unrolled sum of integers, and then spills it. A slot of the stack that
    // straddles two pages would halve the speed.
    let unrolled = const { if V::Number::DTYPE.is_inexact() { 4 } else { 1 } };
    let (size, pitch) = (size_of::<V::Number>() as isize, size_of::<[V; VECTORS]>());
    let (lhs, mut along, mut rhs) = (job.lhs, 0, job.rhs);
    let (end, line) = (job.depth as isize * size, CACHE_LINE as isize);
    let mut outputs = job.out[..if job.bypasses { 0 } else { ROWS }].iter();
    unsafe {
        let mut sums = [[V::splat(Default::default()); VECTORS]; ROWS];
        while along + line <= end {
            // A row at a time, since so many misses at once would stall the loads behind them.
            if let Some(&row) = outputs.next() {
                prefetch_lines::<V, VECTORS>(row, 0);
            }
            if job.lhs_ahead != 0 {
                (0..ROWS).for_each(|row| prefetch(lhs[row], along + job.lhs_ahead));
            }
            let stop = along + line;
            while along < stop {
                for turn in 0..unrolled {
                    if size_of::<V>() < CACHE_LINE {
                        prefetch_lines::<V, VECTORS>(rhs, 512);
                    }
                    step(&mut sums, (&lhs, along + turn as isize * size), rhs, None);
                    rhs = rhs.add(pitch);
                }
                along = opaque(along + unrolled as isize * size);
            }
        }
        while along < end {
            step(&mut sums, (&lhs, along), rhs, None);
            (along, rhs) = (opaque(along + size), rhs.add(pitch));
        }
        store(sums, job, None);
    }
}

/// A product of any number of rows, whose left operand is at the sums of two lists of offsets. All are in bytes.
pub struct Listed<'a> {
    pub lhs: *const u8,
    pub rows: &'a [isize],
    pub depth: &'a [isize],
    /// What is prefetched of `depth`, for every row or only for one in a few.
    pub lines: &'a [isize],
    pub rows_lie_apart: bool,
    pub lhs_ahead: isize,
    /// Each with the pitch of its rows. Those of `rhs` are whole vectors.
    pub rhs: (*const u8, isize),
    pub out: (*mut u8, isize),
    pub width: usize,
}

#[inline(always)]
pub unsafe fn listed<V: Vector, const VECTORS: usize>(job: &Listed) {
    let (&Listed { depth, rhs, mut out, .. }, mut rows) = (job, job.rows);
    let tail = Some(job.width % V::LANES).filter(|&lanes| lanes > 0);
    while let Some(&last) = rows.last() {
        let (mut lhs, height) = ([job.lhs.wrapping_offset(last); ROWS], rows.len().min(ROWS));
        for row in 0..ROWS {
            if row < height {
                lhs[row] = job.lhs.wrapping_offset(rows[row]);
            }
        }
        rows = &rows[height..];
        for &line in job.lines {
            prefetch(lhs[0], line + job.lhs_ahead);
            if job.rows_lie_apart {
                (1..ROWS).for_each(|row| prefetch(lhs[row], line + job.lhs_ahead));
            }
        }
        unsafe {
            let (mut sums, mut matrix) = ([[V::splat(Default::default()); VECTORS]; ROWS], rhs.0);
            for &along in depth {
                step(&mut sums, (&lhs, along), matrix, None);
                matrix = matrix.offset(rhs.1);
            }
            for row in 0..ROWS {
                if row < height {
                    store_row(sums[row], out.0, tail, false, false);
                    out.0 = out.0.wrapping_offset(out.1);
                }
            }
        }
    }
}

#[inline(always)]
pub fn prefetch_lines<V, const VECTORS: usize>(first: *const u8, ahead: isize) {
    for line in 0..size_of::<[V; VECTORS]>().div_ceil(CACHE_LINE) {
        prefetch(first, ahead + (line * CACHE_LINE) as isize);
    }
}

/// One turn of the depth. The last vector has only the lanes of its `tail`, if it has one.
#[inline(always)]
unsafe fn step<V: Vector, const VECTORS: usize, const HEIGHT: usize>(
    sums: &mut Sums<V, VECTORS, HEIGHT>,
    (lhs, along): (&[*const u8; ROWS], isize),
    rhs: *const u8,
    tail: Option<usize>,
) {
    unsafe {
        let mut columns = sums[0];
        for v in 0..VECTORS {
            columns[v] = Item::take(
                rhs.add(v * size_of::<V>()).cast::<V::Number>(),
                tail.filter(|_| v == VECTORS - 1),
            );
        }
        add_products(sums, (lhs, along), columns);
    }
}

#[inline(always)]
pub unsafe fn add_products<V: Vector, const VECTORS: usize, const HEIGHT: usize>(
    sums: &mut Sums<V, VECTORS, HEIGHT>,
    (lhs, along): (&[*const u8; ROWS], isize),
    columns: [V; VECTORS],
) {
    for row in 0..HEIGHT {
        unsafe {
            let factor = V::splat(*lhs[row].offset(along).cast());
            for v in 0..VECTORS {
                sums[row][v] = sums[row][v].add_product(factor, columns[v]);
            }
        }
    }
}

#[inline(always)]
pub unsafe fn store<V: Vector, const VECTORS: usize, const HEIGHT: usize>(
    sums: Sums<V, VECTORS, HEIGHT>,
    job: &Panel,
    tail: Option<usize>,
) {
    for row in 0..HEIGHT {
        if row < job.rows {
            unsafe { store_row(sums[row], job.out[row], tail, job.bypasses, job.accumulate) };
        }
    }
}

#[inline(always)]
unsafe fn store_row<V: Vector, const VECTORS: usize>(
    sums: [V; VECTORS],
    first: *mut u8,
    tail: Option<usize>,
    bypasses: bool,
    accumulate: bool,
) {
    for v in 0..VECTORS {
        let to = first.cast::<V::Number>().wrapping_add(v * V::LANES);
        match tail {
            None if bypasses => unsafe { bypass::store(sums[v], to.cast()) },
            _ => unsafe { Item::put(sums[v], to, tail.filter(|_| v == VECTORS - 1), accumulate) },
        }
    }
}

/// Takes a panel whose sums are in a stage, and the rows of the result. Then the bytes from those to the panel's
/// columns, and on to what is prefetched.
pub type Narrowing = unsafe fn(&Panel, &[*mut u8; ROWS], [isize; 2]);

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub unsafe fn narrow<V: Vector, T: Item<V>>(
    job: &Panel,
    rows: &[*mut u8; ROWS],
    [column, ahead]: [isize; 2],
) {
    let whole = job.width - job.width % V::LANES;
    for (from, to) in job.out.iter().zip(rows).take(job.rows) {
        let (from, to) = (from.cast::<V::Number>(), to.wrapping_offset(column).cast::<T>());
        prefetch(to, ahead);
        prefetch(to.wrapping_add(job.width / 2), ahead);
        unsafe {
            let mut at = 0;
            while at < whole {
                T::store(V::load(from.add(at)), to.add(at));
                at = opaque((at + V::LANES) as isize) as usize;
            }
            if whole < job.width {
                let left = job.width - whole;
                T::store_first(V::load_first(from.add(whole), left), to.add(whole), left);
            }
        }
    }
}

/// Writes `i` times each row into the row after it. Takes so many pairs of dense rows, of so many complex
/// numbers each.
pub type TurnRows = unsafe fn(Simd, *mut u8, [usize; 2]);

pub unsafe fn turn_rows<T: Real>(simd: Simd, first: *mut u8, [pairs, width]: [usize; 2]) {
    #[inline(always)]
    fn scalars<T: Real>(rows: &mut [[T; 2]], width: usize) {
        for pair in rows.chunks_exact_mut(2 * width) {
            let (given, turned) = pair.split_at_mut(width);
            for (to, &mut [re, im]) in turned.iter_mut().zip(given) {
                *to = [-im, re];
            }
        }
    }
    multiversion!(vectors<T: Real>(rows: &mut [[T; 2]], width: usize) = scalars);
    unsafe {
        vectors::<T>(simd, std::slice::from_raw_parts_mut(first.cast(), 2 * pairs * width), width)
    }
}
