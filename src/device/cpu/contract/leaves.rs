//! The innermost loops of a product, and the table of them for one dtype and SIMD width.
//!
//! Each needs the addresses in its job to hold what the job says, as numbers of the table's dtype.

#![expect(clippy::needless_range_loop, reason = "plain indexing keeps these arrays in registers")]

use std::mem::MaybeUninit;

use super::super::Simd;
use super::super::grid::Line;
use super::super::simd::{CACHE_LINE, Level, opaque, prefetch, prefetch_span, prefetch_stream};
use super::vector::{Number, Vector};
use crate::tensor::{C64, C128, DType};

/// Rows of the left operand that one panel product takes.
pub const ROWS: usize = 6;
/// Dot products that run side by side.
pub const DOTS: usize = 4;
/// The most depth of a [`Row`] with several vectors.
pub const DEEPEST_ROWS: usize = 16;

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

/// `out[i][j] = rows[i][..len] * vectors[j][..len]`, for two or three vectors.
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

#[derive(Clone, Copy)]
pub struct Leaves {
    pub dtype: DType,
    pub lanes: usize,
    /// By number of vectors, then by whether the last is partial.
    panels: &'static [[unsafe fn(&Panel); 2]],
    pub four_dots: unsafe fn(&Dots),
    pub one_dot: unsafe fn(&Dots),
    /// For two vectors, and for three.
    pub crossed_dots: [unsafe fn(&CrossedDots); 2],
    pub lanewise: unsafe fn(&Lanewise),
    /// If `lhs` is constant along a row, and if it is not.
    pub stretches: [unsafe fn(&Stretches); 2],
    pub row: unsafe fn(&Row),
}

macro_rules! leaves {
    ($dtype:ident, $level:ident, $vector:ty, $($vectors:literal)+) => {{
        // SAFETY: a table is only made for a level that the CPU has.
        super::super::simd::for_level! { $level
            unsafe fn panel_of<const VECTORS: usize, const PARTIAL: bool>(job: &Panel) {
                unsafe { panel::<$vector, VECTORS, PARTIAL>(job) }
            }
            unsafe fn dots_of<const PAIRS: usize>(job: &Dots) {
                unsafe { dots::<$vector, PAIRS>(job) }
            }
            unsafe fn crossed_dots_of<const COUNT: usize>(job: &CrossedDots) {
                unsafe { crossed_dots::<$vector, COUNT>(job) }
            }
            unsafe fn row_of(job: &Row) {
                unsafe { row::<$vector>(job) }
            }
            unsafe fn stretches_of<const SCALED: bool>(job: &Stretches) {
                unsafe { stretches::<$vector, SCALED>(job) }
            }
            unsafe fn lanewise_of(job: &Lanewise) {
                unsafe { lanewise::<$vector>(job) }
            }
        }
        Leaves {
            dtype: $dtype,
            lanes: <$vector>::LANES,
            panels: &[$([panel_of::<$vectors, false>, panel_of::<$vectors, true>]),+],
            four_dots: dots_of::<DOTS>,
            one_dot: dots_of::<1>,
            crossed_dots: [crossed_dots_of::<2>, crossed_dots_of::<3>],
            lanewise: lanewise_of,
            stretches: [stretches_of::<true>, stretches_of::<false>],
            row: row_of,
        }
    }};
}

impl Leaves {
    /// `dtype` is a contraction's accumulator.
    pub fn new(dtype: DType, simd: Simd) -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use super::vector::x86::*;
            match (simd.level(), dtype) {
                (Level::Avx512, DType::F32) => return leaves!(dtype, Avx512, F32x16, 1 2 3 4),
                (Level::Avx512, DType::F64) => return leaves!(dtype, Avx512, F64x8, 1 2 3 4),
                (Level::Avx512, DType::I32) => return leaves!(dtype, Avx512, I32x16, 1 2 3 4),
                (Level::Avx512, DType::I64) => return leaves!(dtype, Avx512, I64x8, 1 2 3),
                (Level::Baseline, _) => {}
                (_, DType::F32) => return leaves!(dtype, Avx2, F32x8, 1 2),
                (_, DType::F64) => return leaves!(dtype, Avx2, F64x4, 1 2),
                (_, DType::I32) => return leaves!(dtype, Avx2, I32x8, 1 2),
                (_, DType::I64) => return leaves!(dtype, Avx2, [i64; 4], 1),
                (_, DType::C64) => return leaves!(dtype, Avx2, [C64; 4], 1),
                (_, _) => return leaves!(dtype, Avx2, [C128; 2], 1),
            }
        }
        let _ = (simd, Level::Baseline);
        match dtype {
            DType::F32 => leaves!(dtype, Baseline, [f32; 4], 1 2),
            DType::F64 => leaves!(dtype, Baseline, [f64; 2], 1 2),
            DType::I32 => leaves!(dtype, Baseline, [i32; 4], 1 2),
            DType::I64 => leaves!(dtype, Baseline, [i64; 2], 1),
            DType::C64 => leaves!(dtype, Baseline, [C64; 2], 1),
            _ => leaves!(dtype, Baseline, [C128; 1], 1),
        }
    }

    /// The widest panel.
    pub fn panel_width(&self) -> usize {
        self.panels.len() * self.lanes
    }

    pub fn panel(&self, width: usize) -> unsafe fn(&Panel) {
        self.panels[width.div_ceil(self.lanes) - 1][usize::from(!width.is_multiple_of(self.lanes))]
    }
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
unsafe fn panel<V: Vector, const VECTORS: usize, const PARTIAL: bool>(job: &Panel) {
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

/// Loads a vector, or its first few lanes.
#[inline(always)]
unsafe fn take<V: Vector>(from: *const V::Number, only: Option<usize>) -> V {
    unsafe { if let Some(count) = only { V::load_first(from, count) } else { V::load(from) } }
}

/// Stores or adds a vector, or its first few lanes.
#[inline(always)]
unsafe fn put<V: Vector>(value: V, to: *mut V::Number, only: Option<usize>, accumulate: bool) {
    unsafe {
        match (only, accumulate) {
            (None, false) => value.store(to),
            (None, true) => value.add(V::load(to)).store(to),
            (Some(count), false) => value.store_first(to, count),
            (Some(count), true) => value.add(V::load_first(to, count)).store_first(to, count),
        }
    }
}

/// A lone pair spreads over all the accumulators, to hide the latency of addition.
#[inline(always)]
unsafe fn dots<V: Vector, const PAIRS: usize>(job: &Dots) {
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
unsafe fn crossed_dots<V: Vector, const COUNT: usize>(job: &CrossedDots) {
    let (mut at, mut ahead) = (0, job.ahead.0);
    unsafe {
        let mut sums = [[V::splat(Default::default()); COUNT]; DOTS];
        while at + V::LANES <= job.len {
            job.rows.iter().for_each(|&row| prefetch(row, ahead));
            add_crossed(&mut sums, job, at, None);
            (at, ahead) = (opaque((at + V::LANES) as isize) as usize, opaque(ahead + job.ahead.1));
        }
        if at < job.len {
            add_crossed(&mut sums, job, at, Some(job.len - at));
        }
        for row in 0..DOTS {
            for v in 0..COUNT {
                *job.out.0[row].offset(v as isize * job.out.1).cast() = sums[row][v].total();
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

#[inline(always)]
unsafe fn lanewise<V: Vector>(job: &Lanewise) {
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
unsafe fn stretches<V: Vector, const SCALED: bool>(job: &Stretches) {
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

#[inline(always)]
unsafe fn row<V: Vector>(job: &Row) {
    let (job, mut column) = (&Row { ..*job }, 0);
    while column < job.width {
        column += unsafe {
            match (job.width - column) / V::LANES {
                8.. if job.count == 1 => columns::<V, 8>(job, column, None),
                4.. => columns::<V, 4>(job, column, None),
                2.. if job.count == 1 => columns::<V, 2>(job, column, None),
                _ => columns::<V, 1>(job, column, Some(V::LANES.min(job.width - column))),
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
        if job.count > 4 && only.is_none() {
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
                _ if const { VECTORS == 2 || VECTORS == 8 } => {
                    patch::<V, 1, VECTORS>(&job, row, only)
                }
                1 => patch::<V, 1, VECTORS>(&job, row, only),
                2 | 4 => patch::<V, 2, VECTORS>(&job, row, only),
                _ => patch::<V, 3, VECTORS>(&job, row, only),
            };
            job.ahead = 0;
        }
    }
    VECTORS * V::LANES
}

/// The first columns of so many rows from `top` on. Gives the rows done.
#[inline(always)]
unsafe fn patch<V: Vector, const COUNT: usize, const VECTORS: usize>(
    job: &Row,
    top: usize,
    only: Option<usize>,
) -> usize {
    let [vector_pitch, out_pitch] = job.pitches;
    let mut factors = job.vectors.0.wrapping_offset(top as isize * vector_pitch);
    let mut line = job.matrix.0.cast::<V::Number>();
    unsafe {
        let mut sums = [[V::splat(Default::default()); VECTORS]; COUNT];
        for _ in 0..job.depth {
            let mut scales = [sums[0][0]; COUNT];
            for row in 0..COUNT {
                scales[row] = V::splat(*factors.offset(row as isize * vector_pitch).cast());
            }
            prefetch_span(line, VECTORS * size_of::<V>(), job.ahead);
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
                put(sums[row][v], to.add(v * V::LANES), only, job.accumulate);
            }
        }
    }
    COUNT
}
