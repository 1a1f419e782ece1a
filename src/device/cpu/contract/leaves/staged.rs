//! The kernels of a product in [`bricks`](super::super::bricks). Each element of a stage is a vector, and all
//! offsets are in bytes.

use super::super::super::prefetch::prefetch_listed;
use super::super::vector::{Exchange, Item, Vector};

/// Of any vector.
pub const MOST_LANES: usize = 16;
/// Of the sums that are kept in registers.
pub const STAGED_ROWS: usize = 4;
/// Of the depth, between two requests for lines. Many at once would stall the arithmetic.
pub const PACED_TURNS: usize = 16;

/// Lines that are asked for a few at a time, so that they arrive while other work goes on.
pub struct Wanted<'a>(pub [(*const u8, &'a [isize]); 3]);

impl Wanted<'_> {
    #[inline(always)]
    pub fn fetch(&mut self, count: usize) {
        if let Some((base, lines)) = self.0.iter_mut().find(|own| !own.1.is_empty()) {
            let now;
            (now, *lines) = lines.split_at(count.min(lines.len()));
            prefetch_listed(*base, now);
        }
    }
}

/// Stretches of a tensor, one for each lane, which are as many vectors of a stage once they are transposed.
pub struct Squares<'a> {
    pub lanes: [*mut u8; MOST_LANES],
    /// It has room for a whole square at every start.
    pub stage: *mut u8,
    /// In each lane, and in the stage, where they ascend.
    pub starts: &'a [[isize; 2]],
    /// Of a stretch, which is no longer than a vector.
    pub len: usize,
    /// Lines to fetch with each.
    pub pace: usize,
}

/// Each list has the offsets of the left operand, the right one and the result.
pub struct Staged<'a> {
    pub bases: [*mut u8; 3],
    /// Batches, rows, columns and the depth.
    pub lists: &'a [Vec<[isize; 3]>; 4],
    pub accumulate: bool,
    /// Lines to fetch with each block.
    pub pace: usize,
}

/// As [`STAGED_ROWS`], for vectors of so many bytes.
pub const fn staged_columns(bytes: usize) -> usize {
    if bytes == 64 { 4 } else { 2 }
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

#[inline(always)]
pub unsafe fn stage<V: Exchange>(job: &Squares, wanted: &mut Wanted) {
    let only = Some(job.len).filter(|&len| len < V::LANES);
    for &[memory, stage] in job.starts {
        wanted.fetch(job.pace);
        unsafe {
            let mut square = [V::splat(Default::default()); MOST_LANES];
            for lane in 0..V::LANES {
                square[lane] = Item::take(job.lanes[lane].offset(memory).cast::<V::Number>(), only);
            }
            transpose(&mut square);
            for turn in 0..V::LANES {
                square[turn].store(job.stage.offset(stage).cast::<V>().add(turn).cast());
            }
        }
    }
}

#[inline(always)]
pub unsafe fn unstage<V: Exchange>(job: &Squares, wanted: &mut Wanted) {
    let only = Some(job.len).filter(|&len| len < V::LANES);
    for &[memory, stage] in job.starts {
        wanted.fetch(job.pace);
        unsafe {
            let mut square = [V::splat(Default::default()); MOST_LANES];
            for turn in 0..V::LANES {
                square[turn] = V::load(job.stage.offset(stage).cast::<V>().add(turn).cast());
            }
            transpose(&mut square);
            for lane in 0..V::LANES {
                Item::put(
                    square[lane],
                    job.lanes[lane].offset(memory).cast::<V::Number>(),
                    only,
                    false,
                );
            }
        }
    }
}

/// As [`unstage`], for lanes that all have parts of the same sums.
#[inline(always)]
pub unsafe fn unstage_totals<V: Vector>(job: &Squares, wanted: &mut Wanted) {
    for &[memory, stage] in job.starts {
        wanted.fetch(job.pace);
        for turn in 0..job.len {
            unsafe {
                let total = V::load(job.stage.offset(stage).cast::<V>().add(turn).cast()).total();
                job.lanes[0].offset(memory).cast::<V::Number>().add(turn).write(total);
            }
        }
    }
}

#[inline(always)]
unsafe fn transpose<V: Exchange>(square: &mut [V; MOST_LANES]) {
    #[inline(always)]
    unsafe fn round<V: Exchange, const APART: usize>(square: &mut [V; MOST_LANES]) {
        for pair in 0..if APART < V::LANES { V::LANES / 2 } else { 0 } {
            let first = pair / APART * 2 * APART + pair % APART;
            [square[first], square[first + APART]] =
                unsafe { square[first].exchange::<APART>(square[first + APART]) };
        }
    }
    unsafe {
        round::<V, 1>(square);
        round::<V, 2>(square);
        round::<V, 4>(square);
        round::<V, 8>(square);
    }
}

/// A left operand that is `BROADCAST` to the lanes has numbers where the others have vectors.
#[inline(always)]
pub unsafe fn staged<V: Vector, const BROADCAST: bool>(job: &Staged, wanted: &mut Wanted) {
    unsafe {
        match job.lists[2].len() {
            1 => apart::<V, BROADCAST>(job, wanted),
            _ if const { staged_columns(size_of::<V>()) == 4 } => {
                in_blocks::<V, BROADCAST, 4>(job, wanted)
            }
            _ => in_blocks::<V, BROADCAST, 2>(job, wanted),
        }
    }
}

#[inline(always)]
unsafe fn factor<V: Vector, const BROADCAST: bool>(from: *const u8) -> V {
    unsafe { if BROADCAST { V::splat(*from.cast()) } else { V::load(from.cast()) } }
}

/// For one column, whose rows are listed among the batches. A few go side by side, and those that are lacking repeat
/// the last.
#[inline(always)]
unsafe fn apart<V: Vector, const BROADCAST: bool>(job: &Staged, wanted: &mut Wanted) {
    let [batches, .., depth] = job.lists;
    for batches in batches.chunks(STAGED_ROWS) {
        unsafe {
            let mut bases = [job.bases; STAGED_ROWS];
            for at in 0..STAGED_ROWS {
                bases[at] = moved(job.bases, &batches[at.min(batches.len() - 1)]);
            }
            let mut sums = [V::splat(Default::default()); STAGED_ROWS];
            for turns in depth.chunks(PACED_TURNS) {
                wanted.fetch(job.pace);
                for &[left, right, _] in turns {
                    for at in 0..STAGED_ROWS {
                        let term = V::load(bases[at][1].offset(right).cast());
                        sums[at] = sums[at]
                            .add_product(factor::<V, BROADCAST>(bases[at][0].offset(left)), term);
                    }
                }
            }
            for at in 0..STAGED_ROWS {
                if at < batches.len() {
                    Item::put(sums[at], bases[at][2].cast::<V::Number>(), None, job.accumulate);
                }
            }
        }
    }
}

#[inline(always)]
fn moved([lhs, rhs, out]: [*mut u8; 3], by: &[isize; 3]) -> [*mut u8; 3] {
    [lhs.wrapping_offset(by[0]), rhs.wrapping_offset(by[1]), out.wrapping_offset(by[2])]
}

#[inline(always)]
unsafe fn in_blocks<V: Vector, const BROADCAST: bool, const WIDTH: usize>(
    job: &Staged,
    wanted: &mut Wanted,
) {
    let [batches, rows, columns, _] = job.lists;
    for batch in batches {
        let bases = moved(job.bases, batch);
        for columns in columns.chunks(WIDTH) {
            for rows in rows.chunks(STAGED_ROWS) {
                unsafe {
                    match rows.len() {
                        1 => block::<V, BROADCAST, WIDTH, 1>(job, bases, rows, columns, wanted),
                        2 => block::<V, BROADCAST, WIDTH, 2>(job, bases, rows, columns, wanted),
                        3 => block::<V, BROADCAST, WIDTH, 3>(job, bases, rows, columns, wanted),
                        _ => block::<V, BROADCAST, WIDTH, STAGED_ROWS>(
                            job, bases, rows, columns, wanted,
                        ),
                    }
                }
            }
        }
    }
}

/// Columns that are lacking repeat the last, and are not stored.
#[inline(always)]
unsafe fn block<V: Vector, const BROADCAST: bool, const WIDTH: usize, const HEIGHT: usize>(
    job: &Staged,
    [lhs, rhs, out]: [*mut u8; 3],
    rows: &[[isize; 3]],
    columns: &[[isize; 3]],
    wanted: &mut Wanted,
) {
    let (mut lhs, mut rhs) = ([lhs; HEIGHT], [rhs; WIDTH]);
    unsafe {
        for row in 0..HEIGHT {
            lhs[row] = lhs[row].offset(rows[row][0]);
        }
        for column in 0..WIDTH {
            rhs[column] = rhs[column].offset(columns[column.min(columns.len() - 1)][1]);
        }
        let mut sums = [[V::splat(Default::default()); WIDTH]; HEIGHT];
        for turns in job.lists[3].chunks(PACED_TURNS) {
            wanted.fetch(job.pace);
            for &[left, right, _] in turns {
                let mut terms = sums[0];
                for column in 0..WIDTH {
                    terms[column] = V::load(rhs[column].offset(right).cast());
                }
                for row in 0..HEIGHT {
                    let factor = factor::<V, BROADCAST>(lhs[row].offset(left));
                    for column in 0..WIDTH {
                        sums[row][column] = sums[row][column].add_product(factor, terms[column]);
                    }
                }
            }
        }
        for column in 0..WIDTH {
            if column < columns.len() {
                for row in 0..HEIGHT {
                    let to = out.offset(rows[row][2] + columns[column][2]).cast::<V::Number>();
                    Item::put(sums[row][column], to, None, job.accumulate);
                }
            }
        }
    }
}
