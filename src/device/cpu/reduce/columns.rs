//! The loop that reduces a block down its columns, a vector of neighbouring lanes at a time.

use super::super::simd::{CACHE_LINE, opaque, prefetch};
use super::block::{Block, Filter, Rows, lanes_of, turn};
use super::fold::{Fields, Fold};
use super::folds::pick;
use super::group::Column;
use super::lanes::{A, B, C, D, GROUP, Planes, get, set};

/// How far ahead to prefetch, in all the rows of a group together. Eight rows that are each a little
/// ahead keep memory busier than one that is far ahead, and they cannot evict each other.
const LEAD_BYTES: usize = 4096;

/// The rows of a short group, as pairs and points in space have.
const FEW: usize = 4;

/// # Safety
/// The block lies in live memory, and each plane has a state for each of its columns.
#[inline(always)]
pub unsafe fn absorb_columns<F: Fold, K: Filter>(
    fold: F,
    a: &mut [A<F>],
    b: &mut [B<F>],
    c: &mut [C<F>],
    d: &mut [D<F>],
    block: &Block,
    filter: K,
) {
    let (mut states, block) = ((a, b, c, d), *block);
    let is_wide = block.width >= turn(size_of::<F::Item>());
    let mut row = 0;
    while row < block.rows {
        let (left, rest) = (block.rows - row, block.row(row));
        // SAFETY: every row named is in the block.
        row += unsafe {
            if left >= GROUP {
                absorb_rows::<F, K, GROUP>(
                    fold,
                    &mut states,
                    &Block { rows: GROUP, ..rest },
                    filter,
                )
            } else if const { K::KEEPS_ALL } && left > 1 && is_wide {
                absorb_rows::<F, K, FEW>(
                    fold,
                    &mut states,
                    &Block { rows: left.min(FEW), ..rest },
                    filter,
                )
            } else {
                absorb_rows::<F, K, 1>(fold, &mut states, &rest, filter)
            }
        };
    }
}

/// Gives the number of rows, which is `N` or, of [`FEW`], at least two.
#[inline(always)]
unsafe fn absorb_rows<F: Fold, K: Filter, const N: usize>(
    fold: F,
    states: &mut Planes<F>,
    block: &Block,
    filter: K,
) -> usize {
    let (size, turn) = (size_of::<F::Item>(), const { turn(size_of::<F::Item>()) });
    let mask = block.mask.unwrap_or(block.items);
    let mut done = 0;
    // SAFETY: every lane named is below the width.
    unsafe {
        while block.width >= turn && done < block.width {
            // The last turn overlaps the one before, and leaves its states as they are.
            let start = done.min(block.width - turn);
            prefetch_rows::<N>(block.items, start, block.width, LEAD_BYTES / N / size);
            if K::READS_MASK && done.is_multiple_of(CACHE_LINE) {
                prefetch_rows::<N>(mask, start, block.width, LEAD_BYTES / N / size);
            }
            for i in lanes_of(turn) {
                let old = get::<F>(states, start + i);
                let new = fold.absorb(old, &column::<F, K, N>(block, mask, start + i, filter));
                let (is_new, new, old) =
                    (i as u8 >= (done - start) as u8, new.split(), old.split());
                let fields = (
                    pick(is_new, new.0, old.0),
                    pick(is_new, new.1, old.1),
                    pick(is_new, new.2, old.2),
                    pick(is_new, new.3, old.3),
                );
                set::<F>(states, start + i, Fields::join(fields));
            }
            done += turn;
        }
        // A block narrower than a turn is not worth a second vector loop.
        while N != FEW && done < block.width {
            let column = column::<F, K, N>(block, mask, done, filter);
            set::<F>(states, done, fold.absorb(get::<F>(states, done), &column));
            done = opaque(done as isize + 1) as usize;
        }
    }
    block.rows
}

#[inline(always)]
unsafe fn column<F: Fold, K: Filter, const N: usize>(
    block: &Block,
    mask: Rows,
    lane: usize,
    filter: K,
) -> Column<F::Item, N> {
    let (mut values, mut counts) = ([bytemuck::Zeroable::zeroed(); N], [true; N]);
    // SAFETY: the block has this column in these rows, and a phase for it.
    unsafe {
        for i in 0..N {
            let is_there = N != FEW || i < 2 || i < block.rows;
            let row = pick(is_there, i, 0);
            let (value, counted) =
                filter.load::<F>(block.items.below(row).base, mask.below(row).base, lane);
            (values[i], counts[i]) = (value, counted & is_there);
        }
        let position = block.position + *block.phases.as_ptr().add(lane);
        Column { values, counts, position, spacing: block.spacing }
    }
}

/// Asks for the line `lead` items past `column` in the first `N` rows, or in those that follow them.
#[inline(always)]
fn prefetch_rows<const N: usize>(rows: Rows, column: usize, width: usize, lead: usize) {
    let Some(ahead) = rows.ahead else { return };
    let column = column + pick(ahead.is_cold, lead.min(width), width);
    let (base, column) =
        pick(column < width, (rows.base, column), (ahead.base, column.wrapping_sub(width)));
    let mut line = base.wrapping_add(column * ahead.item_size);
    for _ in 0..N {
        prefetch(line, 0);
        line = line.wrapping_offset(ahead.pitch);
    }
}
