//! Feeds a tile's elements and their mask to its lanes: each from where it lies if possible, and
//! otherwise through a stage.

mod along;
mod down;
mod magnitudes;

use std::ops::Range;
use std::slice;

use super::super::super::Frame;
use super::super::super::grid::{Grid, Line};
use super::super::super::prefetch::FAR;
use super::super::super::scratch::{Scratch, Tile};
use super::super::super::simd::{Simd, multiversion};
use super::super::super::transfer::Transfer;
use super::super::block::{Ahead, Rows};
use super::super::lanes::States;
use super::Reduction;
use crate::tensor::{C64, C128, DType, Element};
use magnitudes::take_magnitudes;

/// Elements between looks at the cancel token.
const STRETCH: usize = 1 << 18;

/// Less memory than this, with a gap after it, is over before prefetching far ahead has paid.
const LONG_STREAM: isize = 4 * FAR;
/// How far to prefetch along each stream of a spread block.
const SPREAD_AHEAD: isize = 512;

/// Absorbs `positions` of the reduced axes for each of `outputs`.
///
/// # Safety
/// As [`Kernel::run`](super::super::Kernel::run), and `outputs` is a tile of the geometry.
pub unsafe fn absorb_tile(
    reduction: &Reduction,
    states: States,
    outputs: Range<usize>,
    positions: Range<usize>,
    frame: &Frame,
    scratch: &mut Scratch,
) {
    let absorb = if reduction.geometry.along_rows { along::absorb } else { down::absorb };
    // SAFETY: as the caller promises.
    unsafe { absorb(reduction, states, outputs, positions, frame, scratch) }
}

/// Whether `grid` is all of a stretch of memory, and is long or is followed by what is read next.
fn is_stream(grid: Grid, reduction: &Reduction) -> bool {
    let bytes = grid.bytes((grid.rows.len * grid.columns.len) as isize);
    (grid.is_dense() || grid.transposed().is_dense())
        && (bytes >= LONG_STREAM || reduction.geometry.reduced.len() == 1)
}

/// Makes grids into contiguous rows.
struct Stages<'a> {
    /// For items and for the mask, unless they are read in place.
    tiles: [Option<*mut u8>; 2],
    item: DType,
    /// What items are loaded as, if their magnitudes are then taken.
    signed: Option<DType>,
    skip_nan: bool,
    transfer: Transfer<'a>,
}

impl<'a> Stages<'a> {
    /// For grids of up to `most` elements.
    fn new(
        reduction: &Reduction,
        in_place: [bool; 2],
        most: usize,
        tiles: &mut [Tile; 8],
        spare: &'a mut [Tile; 2],
    ) -> Self {
        let (method, item) = (reduction.step.method, reduction.fold.item());
        let loaded = if method.input.is_complex() { method.input } else { item };
        let signed = method.magnitude.then_some(loaded);
        let sizes = [signed.unwrap_or(item).size(), 1];
        let tiles =
            [0, 1].map(|own| (!in_place[own]).then(|| tiles[2 + own].get(most * sizes[own])));
        Self {
            tiles,
            item,
            signed,
            skip_nan: method.skip_nan,
            transfer: Transfer { simd: reduction.tuning.simd, spare },
        }
    }

    /// # Safety
    /// The grid lies in live memory, and fits the stage or has contiguous rows at one stride.
    #[inline]
    unsafe fn items(&mut self, grid: Grid, ahead: isize) -> Rows {
        let Some(stage) = self.tiles[0] else { return where_they_lie(grid, ahead) };
        let pitch = match grid.columns.is_contiguous() && grid.rows.is_strided() {
            true => Some(grid.rows.stride),
            // Any rows will do that cover the same memory.
            false => grid.transposed().is_dense().then_some(grid.columns.len as isize),
        };
        let later = pitch.and_then(|pitch| look_ahead(grid, pitch, ahead, false));
        // SAFETY: as the caller promises.
        unsafe {
            let now = if later.is_some() { 0 } else { ahead };
            self.copy(stage, self.signed.unwrap_or(self.item), grid, now);
            if let Some(signed) = self.signed {
                take_magnitudes(
                    self.transfer.simd,
                    stage,
                    signed,
                    grid.rows.len * grid.columns.len,
                );
            }
        }
        Rows { base: stage, pitch: (grid.columns.len * self.item.size()) as isize, ahead: later }
    }

    /// Which of `items` count. If NaN does not, the mask has to be staged.
    ///
    /// # Safety
    /// As [`Stages::items`].
    #[inline]
    unsafe fn mask(&mut self, grid: Grid, ahead: isize, items: Rows) -> Rows {
        let Some(stage) = self.tiles[1] else { return where_they_lie(grid, ahead) };
        // SAFETY: as the caller promises.
        unsafe {
            self.copy(stage, DType::Bool, grid, ahead);
            let clear = match self.item {
                _ if !self.skip_nan => None,
                DType::F32 => Some(clear_nan::<f32> as unsafe fn(_, _, _, _)),
                DType::F64 => Some(clear_nan::<f64> as _),
                DType::C64 => Some(clear_nan::<C64> as _),
                DType::C128 => Some(clear_nan::<C128> as _),
                _ => None,
            };
            clear.inspect(|clear| {
                clear(self.transfer.simd, stage, items, [grid.rows.len, grid.columns.len])
            });
        }
        Rows { base: stage, pitch: grid.columns.len as isize, ahead: None }
    }

    unsafe fn copy(&mut self, stage: *mut u8, dtype: DType, mut from: Grid, ahead: isize) {
        let is_constant = |line: Line| line.is_strided() && line.stride == 0;
        let count = from.rows.len * from.columns.len;
        if from.is_dense() {
            from = Grid::dense(from.at(0, 0), from.dtype, 1, count, count);
        } else if is_constant(from.rows) && is_constant(from.columns) {
            from = Grid::single_row(from.at(0, 0), from.dtype, Line::strided(count, 0));
        }
        let to = Grid::dense(stage, dtype, from.rows.len, from.columns.len, from.columns.len);
        // SAFETY: as the caller promises.
        unsafe { self.transfer.copy(to, from, ahead) };
    }
}

/// Clears the byte of `counts` for each of so many rows and columns of `items` that is NaN.
unsafe fn clear_nan<T: Element>(
    simd: Simd,
    counts: *mut u8,
    items: Rows,
    [rows, width]: [usize; 2],
) {
    #[inline(always)]
    fn scalars<T: Element>(counts: &mut [u8], items: &[T]) {
        counts.iter_mut().zip(items).for_each(|(own, item)| *own &= u8::from(!item.is_nan()));
    }
    multiversion!(vectors<T: Element>(counts: &mut [u8], items: &[T]) = scalars);
    let is_dense = items.pitch == (width * size_of::<T>()) as isize;
    let (rows, width) = if is_dense { (1, rows * width) } else { (rows, width) };
    for row in 0..rows {
        // SAFETY: both have this row.
        unsafe {
            let counts = slice::from_raw_parts_mut(counts.add(row * width), width);
            vectors::<T>(simd, counts, slice::from_raw_parts(items.below(row).base.cast(), width));
        }
    }
}

#[inline]
fn where_they_lie(grid: Grid, ahead: isize) -> Rows {
    let ahead = look_ahead(grid, grid.rows.stride, ahead, true);
    Rows { base: grid.at(0, 0), pitch: grid.bytes(grid.rows.stride), ahead }
}

/// What lies `distance` bytes past `grid`, unless that is zero.
#[inline]
fn look_ahead(grid: Grid, pitch: isize, distance: isize, is_cold: bool) -> Option<Ahead> {
    let (base, item_size) = (grid.at(0, 0).wrapping_offset(distance), grid.dtype.size());
    (distance != 0).then_some(Ahead {
        base,
        pitch: grid.bytes(pitch),
        item_size,
        is_cold,
        is_far: distance == FAR,
    })
}
