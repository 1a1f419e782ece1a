//! The order in which a block is read along its rows.

use super::block::Block;

/// The streams of a spread block.
pub const STRANDS: usize = 4;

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
    pub fn of(block: &Block) -> impl Iterator<Item = Self> {
        let cuts_rows = block.cuts_rows;
        let bands = if block.is_spread && !cuts_rows { block.rows / STRANDS } else { 0 };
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

#[cfg(test)]
mod tests {
    use super::super::super::Simd;
    use super::super::super::scratch::Tile;
    use super::super::block::{Pace, Rows};
    use super::super::folds::{Needs, choose};
    use super::super::lanes::{STATES_BYTES, States};
    use super::*;
    use crate::program::{Fold, Method};
    use crate::tensor::{DType, Element};

    /// Of each row of a spread block, which is cut if there are few.
    fn results<T: Element, R: Element>(
        simd: Simd,
        fold: Fold,
        items: &[i64],
        width: usize,
    ) -> Vec<R> {
        let (rows, items): (_, Vec<T>) =
            (items.len() / width, items.iter().map(|own| own.cast()).collect());
        let block = Block {
            items: Rows {
                base: items.as_ptr().cast(),
                pitch: (width * size_of::<T>()) as isize,
                ahead: None,
            },
            mask: None,
            rows,
            picked: &[],
            is_spread: true,
            cuts_rows: rows < STRANDS && !fold.gives_position(),
            pace: Pace::Free,
            width,
            position: 0,
            spacing: 0,
            phases: &[],
        };
        let fold = choose(&Method::new(fold, T::DTYPE, T::DTYPE), Needs::STATES, simd);
        let (mut tile, mut results) = (Tile::default(), vec![R::zeroed(); rows]);
        let states = States(tile.get(STATES_BYTES));
        assert_eq!(fold.output(), R::DTYPE);
        // SAFETY: the block is all of `items`, and there is a state and a result for each row.
        unsafe {
            fold.reset(states, rows);
            fold.absorb_along(states, 0, &block);
            fold.finish(states, rows, results.as_mut_ptr().cast());
        }
        results
    }

    fn check<T: Element>(simd: Simd, items: &[i64], width: usize) {
        let first_peak = |row: &[i64]| {
            let peak = row.iter().max().unwrap();
            row.iter().position(|own| own == peak).unwrap() as i64
        };
        let peaks: Vec<_> = items.chunks(width).map(first_peak).collect();
        assert_eq!(results::<T, i64>(simd, Fold::ArgMax, items, width), peaks);
        if T::DTYPE == DType::I64 {
            let sums: Vec<i64> = items.chunks(width).map(|row| row.iter().sum()).collect();
            return assert_eq!(results::<T, i64>(simd, Fold::Sum, items, width), sums);
        }
        let variances =
            results::<T, f64>(simd, Fold::Variance { ddof: 0.0, root: false }, items, width);
        for (row, variance) in items.chunks(width).zip(variances) {
            let (count, sum) = (width as i64, row.iter().sum::<i64>());
            let scaled = count * row.iter().map(|own| own * own).sum::<i64>() - sum * sum;
            assert!((variance * (count * count) as f64 / scaled as f64 - 1.0).abs() < 1e-13);
        }
    }

    /// Requests reach this only on some CPUs.
    #[test]
    fn a_spread_block_gives_each_row_its_own_result() {
        for (rows, width) in [(1, 8_195), (3, 300), (9, 131), (3, 8_192), (11, 1_027)] {
            let items: Vec<i64> = (0..rows * width).map(|at| (at * at % 1_009) as i64).collect();
            for simd in Simd::available() {
                check::<i64>(simd, &items, width);
                check::<f32>(simd, &items, width);
                check::<f64>(simd, &items, width);
            }
        }
    }
}
