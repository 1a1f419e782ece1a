//! The order in which a block is read along its rows.

use super::block::Block;

/// The streams of a spread block.
pub const STRANDS: usize = 4;
/// A row that is long enough to be all of them.
const LONG_ROW_BYTES: usize = 64 << 10;

/// Stretches that take turns: a row from each quarter of a block, the quarters of one row, or a lone row.
#[derive(Clone, Copy)]
pub struct Strands {
    /// One, or [`STRANDS`].
    pub count: usize,
    /// Of each. The last also has what is left of its row.
    pub length: usize,
    first: usize,
    rows_apart: usize,
    items_apart: usize,
}

impl Strands {
    /// Those that make up a block.
    #[inline(always)]
    pub fn of(block: &Block, item_size: usize) -> impl Iterator<Item = Self> {
        let bands = if block.is_spread { block.rows / STRANDS } else { 0 };
        let cuts_rows = block.is_spread && bands == 0 && block.width * item_size >= LONG_ROW_BYTES;
        let length = if cuts_rows { block.width / STRANDS } else { block.width };
        (0..bands).chain(STRANDS * bands..block.rows).map(move |first| {
            let (count, rows_apart, items_apart) = match first < bands {
                true => (STRANDS, bands, 0),
                false if cuts_rows => (STRANDS, 0, length),
                false => (1, 0, 0),
            };
            Self { count, length, first, rows_apart, items_apart }
        })
    }

    /// The row of one, and the column at which it starts.
    #[inline(always)]
    pub fn start(self, strand: usize) -> (usize, usize) {
        (self.first + strand * self.rows_apart, strand * self.items_apart)
    }
}
