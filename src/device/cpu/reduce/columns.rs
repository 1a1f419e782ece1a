//! The loop that reduces a block down its columns, a vector of neighbouring lanes at a time.

use super::super::simd::{CACHE_LINE, opaque, prefetch};
use super::block::{Block, Filter, Rows, turn};
use super::fold::{Fields, Fold};
use super::folds::pick;
use super::group::Column;
use super::lanes::{A, B, C, D, GROUP, Planes, get, set};

/// How far along each row to prefetch. Eight rows that are each a little ahead keep memory busier
/// than one that is far ahead, and they cannot evict each other.
const LEAD_BYTES: usize = 512;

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
    let grouped = block.rows - block.rows % GROUP;
    // SAFETY: every row named is in the block.
    unsafe {
        for group in 0..block.rows / GROUP {
            absorb_rows::<F, K, GROUP>(fold, &mut states, &block.row(group * GROUP), filter);
        }
        for row in grouped..block.rows {
            absorb_rows::<F, K, 1>(fold, &mut states, &block.row(row), filter);
        }
    }
}

/// The first `N` rows.
#[inline(always)]
unsafe fn absorb_rows<F: Fold, K: Filter, const N: usize>(
    fold: F,
    states: &mut Planes<F>,
    block: &Block,
    filter: K,
) {
    let (size, turn) = (size_of::<F::Item>(), const { turn(size_of::<F::Item>()) });
    let mask = block.mask.unwrap_or(block.items);
    let mut done = 0;
    // SAFETY: every lane named is below the width.
    unsafe {
        while block.width >= turn && done < block.width {
            // The last turn overlaps the one before, and leaves its states as they are.
            let start = done.min(block.width - turn);
            if block.items.ahead != 0 {
                prefetch_rows::<N>(block.items, start * size, turn * size, block.width * size);
            }
            if K::READS_MASK && mask.ahead != 0 && done.is_multiple_of(CACHE_LINE) {
                prefetch_rows::<N>(mask, start, 1, block.width);
            }
            for i in 0..turn {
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
        while done < block.width {
            let column = column::<F, K, N>(block, mask, done, filter);
            set::<F>(states, done, fold.absorb(get::<F>(states, done), &column));
            done = opaque(done as isize + 1) as usize;
        }
    }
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
            (values[i], counts[i]) =
                filter.load::<F>(block.items.below(i).base, mask.below(i).base, lane);
        }
        let position = block.position + *block.phases.as_ptr().add(lane);
        Column { values, counts, position, spacing: block.spacing }
    }
}

/// Asks for what follows these bytes of the first `N` rows: more of them, and then of the next rows.
#[inline(always)]
fn prefetch_rows<const N: usize>(rows: Rows, at: usize, bytes: usize, row_bytes: usize) {
    let lead = at + LEAD_BYTES.min(row_bytes);
    let ahead = lead as isize + pick(lead < row_bytes, 0, rows.ahead - row_bytes as isize);
    for row in 0..N {
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            prefetch(rows.below(row).base, ahead + (line * CACHE_LINE) as isize);
        }
    }
}
