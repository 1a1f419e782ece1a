//! Items as the vectorised loops get them: contiguous rows, and which of their elements count.

use super::fold::Fold;
use crate::tensor::Element;

/// Contiguous rows.
#[derive(Clone, Copy)]
pub struct Rows {
    pub base: *const u8,
    /// Between rows, in bytes.
    pub pitch: isize,
    /// How far ahead the bytes lie that are wanted soon, or zero if they are in cache.
    pub ahead: isize,
}

impl Rows {
    #[inline(always)]
    pub fn below(self, row: usize) -> Self {
        Self { base: self.base.wrapping_offset(row as isize * self.pitch), ..self }
    }
}

/// A matrix of items. Either each column or each row goes to one lane.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub items: Rows,
    /// A byte for each item, which is 0 if it does not count.
    pub mask: Option<Rows>,
    pub rows: usize,
    pub width: usize,
    /// An item's position among the reduced axes is `position + row * spacing + phases[column]` down
    /// columns, and `position + column` along rows.
    pub position: i64,
    pub spacing: i64,
    pub phases: &'a [i64],
}

impl Block<'_> {
    /// A row that is reduced along its length, as a block of one column.
    pub fn as_column(&self, row: usize, item_size: usize) -> Self {
        let turned = |rows: Rows, size| Rows { pitch: size as isize, ahead: 0, ..rows.below(row) };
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
    const KEEPS_ALL: bool = false;

    fn keeps_nan(self) -> bool;

    /// An item, and whether it counts.
    ///
    /// # Safety
    /// The row at `items` has this column, and so has the one at `mask` if it is read.
    #[inline(always)]
    unsafe fn load<F: Fold>(self, items: *const u8, mask: *const u8, at: usize) -> (F::Item, bool) {
        // SAFETY: as the caller promises.
        let (value, unmasked) =
            unsafe { (*items.cast::<F::Item>().add(at), !Self::READS_MASK || *mask.add(at) != 0) };
        (value, unmasked & !(F::SEES_NAN && (!self.keeps_nan() & value.is_nan())))
    }
}

#[derive(Clone, Copy)]
pub struct Everything;
#[derive(Clone, Copy)]
pub struct SkipNan;
/// With whether NaN is skipped too.
#[derive(Clone, Copy)]
pub struct Masked(pub bool);

impl Filter for Everything {
    const KEEPS_ALL: bool = true;

    #[inline(always)]
    fn keeps_nan(self) -> bool {
        true
    }
}

impl Filter for SkipNan {
    #[inline(always)]
    fn keeps_nan(self) -> bool {
        false
    }
}

impl Filter for Masked {
    const READS_MASK: bool = true;

    #[inline(always)]
    fn keeps_nan(self) -> bool {
        !self.0
    }
}

/// The items that a vector loop takes at each turn: a cache line, or eight.
pub const fn turn(item_size: usize) -> usize {
    if item_size > 8 { 8 } else { 64 / item_size }
}
