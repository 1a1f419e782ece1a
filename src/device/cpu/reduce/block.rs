//! Items as the vectorised loops get them: contiguous rows, and which of their elements count.

use std::ops::Range;

use super::super::simd::{CACHE_LINE, opaque};
use super::fold::Fold;
use crate::tensor::Element;

/// Contiguous rows.
#[derive(Clone, Copy)]
pub struct Rows {
    pub base: *const u8,
    /// Between rows, in bytes.
    pub pitch: isize,
    /// None if all is in cache.
    pub ahead: Option<Ahead>,
}

/// The memory that is wanted next, as rows like these. It is asked for as these are folded, since a
/// core that prefetches only while it fills a stage leaves memory idle for the rest of the time.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub base: *const u8,
    pub pitch: isize,
    pub item_size: usize,
    /// Whether the rows themselves have yet to come from memory.
    pub is_cold: bool,
    /// Whether they follow each other in memory, and are at the distance `FAR`.
    pub is_far: bool,
}

impl Rows {
    #[inline(always)]
    pub fn below(self, row: usize) -> Self {
        let down = |base: *const u8, pitch: isize| base.wrapping_offset(row as isize * pitch);
        let ahead = self.ahead.map(|own| Ahead { base: down(own.base, own.pitch), ..own });
        Self { base: down(self.base, self.pitch), ahead, ..self }
    }

    /// With each `count` rows taken as one.
    #[inline(always)]
    pub fn joined(self, count: usize) -> Self {
        let ahead = self.ahead.map(|own| Ahead { pitch: own.pitch * count as isize, ..own });
        Self { pitch: self.pitch * count as isize, ahead, ..self }
    }
}

/// How a loop that could outrun memory keeps in step with it, on a CPU that reads one stream best.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Free,
    /// Each turn is padded.
    HeldBack,
    /// Rows are taken singly, so that what is prefetched stays in the first-level cache until it is read.
    RowByRow,
}

/// A matrix of items. Either each column or each row goes to one lane.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub items: Rows,
    /// A byte for each item, which is 1 if it counts and 0 if not.
    pub mask: Option<Rows>,
    pub rows: usize,
    /// Where each row starts, in items from the base, if they are not a pitch apart. Only down columns.
    pub picked: &'a [isize],
    /// Whether to read memory along several streams. Positions must not matter down columns, where each group takes
    /// a row from each eighth of the block.
    pub is_spread: bool,
    /// Whether those streams are the quarters of each row. Only along rows, and if positions do not matter.
    pub cuts_rows: bool,
    /// Only down columns.
    pub pace: Pace,
    pub width: usize,
    /// An item's position among the reduced axes is `position + row * spacing + phases[column]` down
    /// columns, and `position + column` along rows.
    pub position: i64,
    pub spacing: i64,
    pub phases: &'a [u16],
}

impl Block<'_> {
    /// A row that is reduced along its length, as a block of one column.
    pub fn as_column(&self, row: usize, item_size: usize) -> Self {
        let turned =
            |rows: Rows, size| Rows { pitch: size as isize, ahead: None, ..rows.below(row) };
        let (items, mask) = (turned(self.items, item_size), self.mask.map(|mask| turned(mask, 1)));
        Self { items, mask, rows: self.width, width: 1, spacing: 1, phases: &[0], ..*self }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Self {
        let (items, mask) = (self.items.below(row), self.mask.map(|mask| mask.below(row)));
        Self { items, mask, rows: 1, position: self.position + row as i64 * self.spacing, ..*self }
    }
}

/// Which elements count.
pub trait Filter: Copy {
    const READS_MASK: bool = false;
    const SKIPS_NAN: bool = false;
    const KEEPS_ALL: bool = !Self::READS_MASK && !Self::SKIPS_NAN;

    /// An item, and whether it counts.
    ///
    /// # Safety
    /// The row at `items` has this column, and so has the one at `mask` if it is read.
    #[inline(always)]
    unsafe fn load<F: Fold>(self, items: *const u8, mask: *const u8, at: usize) -> (F::Item, bool) {
        // SAFETY: as the caller promises.
        let (value, unmasked) = unsafe {
            (*items.cast::<F::Item>().add(at), !Self::READS_MASK || *mask.add(at) & 1 == 1)
        };
        (value, unmasked & !(Self::SKIPS_NAN && value.is_nan()))
    }
}

#[derive(Clone, Copy)]
pub struct Everything;
#[derive(Clone, Copy)]
pub struct SkipNan;
/// If NaN is skipped too, the mask says so.
#[derive(Clone, Copy)]
pub struct Masked;

impl Filter for Everything {}

impl Filter for SkipNan {
    const SKIPS_NAN: bool = true;
}

impl Filter for Masked {
    const READS_MASK: bool = true;
}

/// The items that a vector loop takes at each turn: a cache line.
pub const fn turn(item_size: usize) -> usize {
    CACHE_LINE / item_size
}

/// `0..turn`, for a loop that must become vector instructions. A short loop of known length is
/// unrolled first, and often stays scalar. Of this one the compiler knows only that it is whole turns.
#[inline(always)]
pub fn lanes_of(turn: usize) -> Range<usize> {
    let lanes = opaque(turn as isize) as usize & (3 * turn);
    // SAFETY: it is `turn`, which is a power of two.
    unsafe { std::hint::assert_unchecked(lanes > 0 && lanes <= 2 * turn) };
    0..lanes
}
