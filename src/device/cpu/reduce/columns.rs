//! The loop that reduces a block down its columns, a vector of neighbouring lanes at a time.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Add;

use super::super::prefetch::{IN_ORDER_AHEAD, Reading, hold_back, prefetch, prefetch_far, reading};
use super::super::simd::{CACHE_LINE, opaque, opaque_address};
use super::block::{Ahead, Block, Filter, Pace, Rows, lanes_of, turn};
use super::fold::{FIELD_BYTES, Fields, Fold};
use super::folds::pick;
use super::group::Group;
use super::lanes::{A, B, C, D, GROUP, Planes, get, set};
use crate::tensor::Element;

/// How far ahead to prefetch, in all the rows of a group together. Eight rows that are each a little
/// ahead keep memory busier than one that is far ahead, and they cannot evict each other.
const LEAD_BYTES: usize = 4096;
/// The same, for a CPU that does not follow so many streams by itself.
const LONG_LEAD_BYTES: usize = 16 << 10;
/// The same along single rows, which leaves room for their states in the first-level cache.
const ROW_BY_ROW_AHEAD: isize = 10 << 10;

/// The rows of a short group, as pairs and points in space have.
const FEW: usize = 4;

/// A turn, or two if one would not fill a vector. The compiler would then mask it, and gather its items.
#[inline(always)]
fn columns_at_once<F: Fold>() -> usize {
    const { turn(size_of::<F::Item>()) }.max(turn(size_of::<f64>()))
}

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
    let is_wide = block.width >= columns_at_once::<F>();
    let mut row = 0;
    while row < block.rows {
        let left = if block.pace == Pace::RowByRow { 1 } else { block.rows - row };
        // SAFETY: every row named is in the block.
        row += unsafe {
            if left >= GROUP {
                Band::<F, K, GROUP>::group(&block, row, filter).absorb(fold, &mut states)
            } else if const { K::KEEPS_ALL } && left > 1 && is_wide {
                Band::<F, K, FEW>::new(&block, row, (left.min(FEW), 1), filter)
                    .absorb(fold, &mut states)
            } else {
                Band::<F, K, 1>::new(&block, row, (1, 1), filter).absorb(fold, &mut states)
            }
        };
    }
}

/// `N` rows of a block or, of [`FEW`], at least two.
pub struct Band<'a, F, K, const N: usize> {
    block: &'a Block<'a>,
    /// Those past `rows` repeat the last.
    pub items: [*const u8; N],
    rows: usize,
    ahead: Option<Ahead>,
    /// The rows that are wanted next.
    next: [*const u8; N],
    /// How many items ahead to prefetch.
    lead: usize,
    mask: Rows,
    position: i64,
    filter: K,
    fold: PhantomData<F>,
}

impl<'a, F: Fold, K: Filter, const N: usize> Band<'a, F, K, N> {
    /// So many `rows`, each a `gap` below the one before.
    ///
    /// # Safety
    /// The block lies in live memory, has these rows, and has a phase for each column.
    #[inline(always)]
    pub unsafe fn new(
        block: &'a Block,
        first: usize,
        (rows, gap): (usize, usize),
        filter: K,
    ) -> Self {
        let size = size_of::<F::Item>();
        let start = |row: usize| match block.picked {
            [] => block.items.below(row).base,
            picked => {
                block.items.base.wrapping_offset(picked[row.min(picked.len() - 1)] * size as isize)
            }
        };
        let (mut items, mut next) = ([block.items.base; N], [block.items.base; N]);
        for i in 0..N {
            let row = first + gap * i.min(rows - 1);
            items[i] = start(row);
            next[i] = match block.items.below(row).ahead {
                Some(ahead) if block.picked.is_empty() => ahead.base,
                _ => start(row + rows),
            };
        }
        if let Some(Ahead { is_far: true, is_cold: true, pitch, .. }) = block.items.ahead
            && reading() != Reading::AnyStreams
        {
            // What is asked for in order has to lie past all of these rows.
            let ahead = match block.pace {
                Pace::RowByRow => ROW_BY_ROW_AHEAD,
                _ => IN_ORDER_AHEAD.max(N as isize * pitch),
            };
            next[0] = next[0].wrapping_offset(ahead - IN_ORDER_AHEAD);
        }
        // Picked rows are too scattered for the hardware to follow, and so need a longer lead.
        let is_cold = block.items.ahead.is_some_and(|ahead| ahead.is_cold)
            && (block.picked.is_empty() || block.width * size > LEAD_BYTES / 2);
        let lead_bytes = match reading() {
            Reading::InOrder => LONG_LEAD_BYTES,
            // The hardware follows these unbroken streams.
            Reading::LoadedStreams
                if block.is_spread && block.items.pitch == (block.width * size) as isize =>
            {
                LEAD_BYTES / 2
            }
            _ => LEAD_BYTES,
        };
        Self {
            block,
            items,
            rows,
            ahead: block.items.ahead,
            next,
            lead: block.width.min(pick(is_cold, lead_bytes / N / size, usize::MAX)),
            mask: block.mask.unwrap_or(block.items).below(first).joined(gap),
            position: block.position + first as i64 * block.spacing,
            filter,
            fold: PhantomData,
        }
    }

    /// The `N` rows that come after so many have been `taken`, in whole groups.
    ///
    /// # Safety
    /// As [`Band::new`].
    #[inline(always)]
    pub unsafe fn group(block: &'a Block, taken: usize, filter: K) -> Self {
        let (first, gap) = if block.is_spread { (taken / N, block.rows / N) } else { (taken, 1) };
        // SAFETY: as the caller promises.
        unsafe { Self::new(block, first, (N, gap), filter) }
    }

    /// Gives the number of rows.
    ///
    /// # Safety
    /// Each plane has a state for each column.
    #[inline(always)]
    unsafe fn absorb(&self, fold: F, states: &mut Planes<F>) -> usize {
        let (width, turn) = (self.block.width, columns_at_once::<F>());
        let mut done = 0;
        // SAFETY: every lane named is below the width.
        unsafe {
            while width >= turn && done < width {
                // The last turn overlaps the one before, whose states are then put back. A choice for each
                // lane would become a branch, and stop the loop vectorising.
                let (start, mut held) = (done.min(width - turn), MaybeUninit::<Held>::uninit());
                if start < done {
                    for_each_field::<F>(states, done - turn, &mut held, |own, held, bytes| {
                        held.copy_from_nonoverlapping(own, bytes)
                    });
                }
                for line in 0..turn * size_of::<F::Item>() / CACHE_LINE {
                    self.prefetch(done + line * CACHE_LINE / size_of::<F::Item>());
                }
                self.keep_pace();
                let first = self.column(start);
                for lane in lanes_of(turn) {
                    let column = Column { lane, ..first };
                    set::<F>(
                        states,
                        start + lane,
                        fold.absorb(get::<F>(states, start + lane), &column),
                    );
                }
                if start < done {
                    for_each_field::<F>(states, done - turn, &mut held, |own, held, bytes| {
                        own.copy_from_nonoverlapping(held, bytes)
                    });
                }
                done += turn;
            }
            // A block narrower than a turn is not worth a second vector loop.
            while N != FEW && done < width {
                let column = self.column(done);
                set::<F>(states, done, fold.absorb(get::<F>(states, done), &column));
                done = opaque(done as isize + 1) as usize;
            }
        }
        self.rows
    }

    /// The compiler would lose track of where the rows come from, and check at each turn whether they overlap the
    /// states. Where that seems too dear, it leaves the loop scalar.
    #[inline(always)]
    fn column(&self, at: usize) -> Column<'_, F, K, N> {
        let mut items = self.items;
        for row in &mut items {
            *row = opaque_address(row.wrapping_add(at * size_of::<F::Item>()));
        }
        let mask = opaque_address(self.mask.base.wrapping_add(at));
        let phases = opaque_address(self.block.phases.as_ptr().wrapping_add(at).cast()).cast();
        Column { band: self, items, mask, phases, lane: 0 }
    }

    /// For each turn of a loop that may outrun memory.
    #[inline(always)]
    pub fn keep_pace(&self) {
        if const { N == GROUP && K::KEEPS_ALL } && self.block.pace != Pace::Free {
            hold_back();
        }
    }

    /// Asks for a line further along each row, or near the start of each of the next.
    #[inline(always)]
    pub fn prefetch(&self, column: usize) {
        match self.ahead {
            None => {}
            Some(Ahead { item_size, is_far: true, .. }) => {
                prefetch_far::<N>(self.next[0].wrapping_add(column * self.rows * item_size));
            }
            Some(Ahead { item_size, .. }) => {
                let (lead, width) = (column + self.lead, self.block.width);
                let (rows, at) =
                    if lead < width { (&self.items, lead) } else { (&self.next, lead - width) };
                (0..N).for_each(|row| prefetch(rows[row], (at * item_size) as isize));
            }
        }
        if K::READS_MASK && column.is_multiple_of(CACHE_LINE) {
            for row in 0..N {
                let Some(ahead) = self.mask.below(row).ahead else { return };
                prefetch(ahead.base, column as isize);
            }
        }
    }
}

/// Room for each field of a turn's states.
type Held = [[u8; CACHE_LINE * FIELD_BYTES]; 4];

/// Gives `copy` each field of a turn's states from `first` on, its place in `held`, and its bytes.
#[inline(always)]
fn for_each_field<F: Fold>(
    (a, b, c, d): &mut Planes<F>,
    first: usize,
    held: &mut MaybeUninit<Held>,
    copy: impl Fn(*mut u8, *mut u8, usize),
) {
    let (turn, held) = (columns_at_once::<F>(), held.as_mut_ptr().cast::<u8>());
    let own = |field: usize, plane: *mut u8, size: usize| {
        copy(
            plane.wrapping_add(first * size),
            held.wrapping_add(field * size_of::<Held>() / 4),
            turn * size,
        );
    };
    own(0, a.as_mut_ptr().cast(), size_of::<A<F>>());
    own(1, b.as_mut_ptr().cast(), size_of::<B<F>>());
    own(2, c.as_mut_ptr().cast(), size_of::<C<F>>());
    own(3, d.as_mut_ptr().cast(), size_of::<D<F>>());
}

/// One element from each of a block's rows. The compiler vectorises across neighbouring columns.
struct Column<'a, F, K, const N: usize> {
    band: &'a Band<'a, F, K, N>,
    /// Where the rows, the first of their masks and the phases have lane 0.
    items: [*const u8; N],
    mask: *const u8,
    phases: *const u16,
    /// Within the block's width.
    lane: usize,
}

impl<F: Fold, K: Filter, const N: usize> Column<'_, F, K, N> {
    #[inline(always)]
    fn load(&self, row: usize) -> (F::Item, bool) {
        let Band { mask: Rows { pitch, .. }, filter, rows, .. } = self.band;
        let mask = self.mask.wrapping_offset(row as isize * pitch);
        // SAFETY: the band's rows have this column. Only an unmasked band repeats any.
        let (value, counts) = unsafe { filter.load::<F>(self.items[row], mask, self.lane) };
        (value, counts & (N != FEW || row < 2 || row < *rows))
    }

    #[inline(always)]
    fn term<U>(&self, row: usize, nothing: U, term: &impl Fn(F::Item) -> U) -> U {
        let (value, counts) = self.load(row);
        pick(counts, term(value), nothing)
    }

    #[inline(always)]
    fn pair<U: Copy>(
        &self,
        row: usize,
        (nothing, term, join): &(U, impl Fn(F::Item) -> U, impl Fn(U, U) -> U),
    ) -> U {
        join(self.term(row, *nothing, term), self.term(row + 1, *nothing, term))
    }
}

impl<F: Fold, K: Filter, const N: usize> Group<F::Item> for Column<'_, F, K, N> {
    const IS_IN_REGISTERS: bool = true;

    /// Pairwise, which is both accurate and short in latency. A loop here would be vectorised in
    /// place of the one across columns.
    #[inline(always)]
    fn join_in_tiers<U: Copy, S: Fields>(
        &self,
        few: (U, impl Fn(F::Item) -> U, impl Fn(U, U) -> U),
        (empty, widen, join_wide): (S, impl Fn(U) -> S, impl Fn(S, S) -> S),
    ) -> S {
        if const { N == 1 } {
            return widen(self.term(0, few.0, &few.1));
        }
        let join = &few.2;
        let low = join(self.pair(0, &few), self.pair(2, &few));
        if const { N == FEW } {
            return widen(low);
        }
        let high = join(self.pair(4, &few), self.pair(6, &few));
        if const { F::JOINS_EIGHT } {
            widen(join(low, high))
        } else {
            join_wide(join_wide(empty, widen(low)), widen(high))
        }
    }

    /// Items that do not count are cleared while they are narrow. Without AVX-512, widening the choice takes as long as the sum.
    #[inline(always)]
    fn sum_keeping_zero(&self, term: impl Fn(F::Item) -> f64) -> f64 {
        if const { K::KEEPS_ALL || N != GROUP } {
            return self.sum(term);
        }
        let pair = |row: usize| {
            let zero = bytemuck::Zeroable::zeroed();
            term(self.term(row, zero, &|x| x)) + term(self.term(row + 1, zero, &|x| x))
        };
        (pair(0) + pair(2)) + (pair(4) + pair(6))
    }

    /// A column gains no lanes by staying narrow, and has too few terms for their errors to cancel.
    #[inline(always)]
    fn narrow_sum<U: Element + Add<Output = U>>(&self, term: impl Fn(F::Item) -> U) -> f64 {
        self.sum(
            #[inline(always)]
            |x| term(x).cast(),
        )
    }

    #[inline(always)]
    fn find(&self, _: bool, test: impl Fn(F::Item) -> bool) -> (F::Item, i64) {
        // The row is tracked in 32 bits, and widened once.
        let (mut value, mut row) = (bytemuck::Zeroable::zeroed(), 0);
        for i in (0..N).rev() {
            let (own, counts) = self.load(i);
            let found = counts & test(own);
            (value, row) = (pick(found, own, value), pick(found, i as u32, row));
        }
        let Band { block, position, .. } = self.band;
        // SAFETY: the block has a phase for each column.
        let phase = unsafe { *self.phases.add(self.lane) };
        (value, position + i64::from(phase) + i64::from(row * block.spacing as u32))
    }

    #[inline(always)]
    fn whole_count(&self) -> Option<i32> {
        K::KEEPS_ALL.then_some(pick(N == FEW, self.band.rows, N) as i32)
    }
}
