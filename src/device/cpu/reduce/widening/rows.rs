//! Sums rows, or their squares, in four registers at a time.
//! A fold's own loop takes one row, and would join across its vector, or convert it, for longer than it adds.

use half::{bf16, f16};

use super::super::super::prefetch::{
    IN_ORDER_AHEAD, prefetch, prefetch_later, prefetch_span, takes_streams,
};
use super::super::super::simd::{CACHE_LINE, Simd, opaque};
use super::super::block::{Ahead, Block};
use super::super::lanes::States;
use super::{
    HALF_STEPS, ITEMS, Lanes, MASKED, NUMBERS, PAIRS, ROWS, Row, SQUARES, STEP, Total, UNCOUNTED,
    for_lanes, item,
};
use crate::program::{Fold, Reduce};
use crate::tensor::{Axis, DType, Element};

/// A tile has only a few rows of this length.
const LONG_ROW: usize = 8192;
/// A shorter row does not pay for adding its own four registers together.
const LONE_ROW: usize = 128;
/// A shorter row is quicker to gather than to take alone.
const GATHERED_ROW: usize = 64;
/// How far along each row to prefetch.
const AHEAD: isize = 1024;

type Leaf = unsafe fn(States, usize, &Block, Way);

/// What the four registers take. All rows of a request are treated alike, so that equal ones have equal sums.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// A row each.
    Rows,
    /// A quarter of one row each, as rows are too few or too long for a tile of them to fill the loop.
    Quarters,
    /// One row's steps in turn, for a CPU that reads one stream more quickly than four.
    Turns,
}

#[derive(Clone, Copy)]
pub struct RowSums {
    leaf: Leaf,
    way: Way,
}

impl RowSums {
    /// If it can stand in for the step's fold. The sum is not compensated, so it does not serve for
    /// partial states, unless of `float16`, whose error is then no more than if the input were whole.
    pub fn of(step: &Reduce, simd: Simd) -> Option<Self> {
        let method = step.method;
        let is_short = step.reduced.in_order_of(0).inner().len < GATHERED_ROW;
        let widens_halves = method.input.is_half()
            && method.output == DType::F32
            && matches!(method.fold, Fold::Sum | Fold::Mean);
        let has_room = method.input == method.output || widens_halves;
        if !has_room || method.magnitude || is_short && has_few_in_line(step) {
            return None;
        }
        match method.input {
            DType::F16 if !(step.gives_states && matches!(method.fold, Fold::Squares { .. })) => {
                Self::new::<f16>(step, simd)
            }
            DType::BF16 if !step.gives_states => Self::new::<bf16>(step, simd),
            DType::F32 if !step.gives_states => Self::new::<f32>(step, simd),
            DType::C64 if !step.gives_states => Self::of_pairs(step, simd),
            _ => None,
        }
    }

    /// Only for many results of a few rows each. Any others are as quick taken as columns.
    fn of_pairs(step: &Reduce, simd: Simd) -> Option<Self> {
        let is_sum = matches!(step.method.fold, Fold::Sum | Fold::Mean);
        let reduced = step.reduced.in_order_of(0);
        let Axis { len, strides: [1, _] } = reduced.inner() else { return None };
        let suits = (STEP + 1..LONG_ROW).contains(&len)
            && step.kept.count() >= 16 * ROWS
            && reduced.outer().count() < 16;
        (is_sum && suits && step.mask.is_none() && !step.method.skip_nan)
            .then(|| Self::with::<f32, PAIRS>(step, simd))
    }

    fn new<T: Element>(step: &Reduce, simd: Simd) -> Option<Self> {
        let mask_is_along = step.reduced.in_order_of(0).inner().strides == [1, 1];
        let with = match (step.method.fold, step.mask.is_some(), step.method.skip_nan) {
            (Fold::Sum | Fold::Mean, false, false) => Self::with::<T, ITEMS>,
            (Fold::Sum | Fold::Mean, true, false) if mask_is_along => Self::with::<T, MASKED>,
            (Fold::Sum, false, true) if !step.gives_states => Self::with::<T, UNCOUNTED>,
            (Fold::Sum | Fold::Mean, false, true) => Self::with::<T, NUMBERS>,
            (Fold::Squares { .. }, false, false) => Self::with::<T, SQUARES>,
            _ => return None,
        };
        Some(with(step, simd))
    }

    fn with<T: Element, const TERMS: u8>(step: &Reduce, simd: Simd) -> Self {
        let leaf: Leaf = for_lanes!(simd, leaf::<T, TERMS> =
            unsafe fn leaf<L: Lanes, T: Element, const TERMS: u8>(states: States, at: usize, block: &Block, way: Way) {
                // SAFETY: as the caller promises.
                unsafe { absorb::<L, T, TERMS>(states, at, block, way) }
            }
        );
        let len = step.reduced.in_order_of(0).inner().len;
        let way = match len {
            LONE_ROW.. if !takes_streams() => Way::Turns,
            ..LONG_ROW if step.kept.count() >= 4 * ROWS && !has_few_in_line(step) => Way::Rows,
            _ => Way::Quarters,
        };
        Self { leaf, way }
    }

    /// As `LaneFold::absorb_along`, for the states of a `PlainSum`, a `Sum`, a `ComplexSum`, a `Squares` or
    /// a `PlainSquares`.
    ///
    /// # Safety
    /// The block lies in live memory, and each of its rows has a state from `at` on.
    pub unsafe fn absorb(&self, states: States, at: usize, block: &Block) {
        // SAFETY: as the caller promises.
        unsafe { (self.leaf)(states, at, block, self.way) }
    }
}

/// Whether there are several runs of rows at one pitch, each too short to fill the four registers.
fn has_few_in_line(step: &Reduce) -> bool {
    let kept = step.kept.in_order_of(0);
    kept.len() > 1 && kept.inner().len < ROWS
}

#[inline(always)]
unsafe fn absorb<L: Lanes, T: Element, const TERMS: u8>(
    states: States,
    at: usize,
    block: &Block,
    way: Way,
) {
    let (items, mask) = (block.items, block.mask.unwrap_or(block.items));
    let Block { rows, width, .. } = *block;
    let start = |row: usize| (items.below(row).base, mask.below(row).base);
    let parts = if TERMS == PAIRS { 2 } else { 1 };
    // SAFETY: as the caller promises. These planes hold the sums and, unless of squares, any counts.
    unsafe {
        let [sums, counts] = [0, 2].map(|field| states.plane(field).cast::<f64>().add(at * parts));
        if TERMS == ITEMS || TERMS == PAIRS {
            (0..rows * parts).for_each(|lane| *counts.add(lane) += width as f64);
        }
        let add = |row: usize, (sum, count): Total| {
            *sums.add(row) += sum;
            if TERMS == MASKED || TERMS == NUMBERS {
                *counts.add(row) += count as i64 as f64;
            }
        };
        if TERMS != PAIRS && way == Way::Turns && width >= STEP {
            let ahead = match items.ahead {
                None => 0,
                Some(Ahead { is_far: true, .. }) => IN_ORDER_AHEAD,
                Some(Ahead { base, .. }) => base.addr().wrapping_sub(items.base.addr()) as isize,
            };
            for row in 0..rows {
                add(row, in_turns::<L, T, TERMS>(start(row), width, ahead));
            }
            return;
        }
        if TERMS != PAIRS && (way == Way::Quarters || width < STEP) {
            for row in 0..rows {
                add(row, in_quarters::<L, T, TERMS>(start(row), width));
            }
            return;
        }
        assert!(width * parts >= STEP);
        // Rows from far apart, so that each is a stream of its own. Those left over are taken four times.
        let whole = rows / ROWS;
        for (firsts, gap) in [(0..whole, whole), (ROWS * whole..rows, 0)] {
            for first in firsts {
                let first = opaque(first as isize) as usize;
                let own = [first, first + gap, first + 2 * gap, first + 3 * gap];
                let (lanes, counts) = four::<L, T, TERMS>(own.map(start), width * parts);
                let totals = L::totals(lanes);
                for i in 0..ROWS {
                    if i > 0 && gap == 0 {
                        break;
                    }
                    if TERMS == PAIRS {
                        let [a, b, c, d, e, f, g, h]: [f64; STEP] = bytemuck::cast(lanes[i]);
                        *sums.add(2 * own[i]) += (a + e) + (c + g);
                        *sums.add(2 * own[i] + 1) += (b + f) + (d + h);
                    } else {
                        add(own[i], (totals[i], counts[i]));
                    }
                }
            }
        }
        if items.ahead.is_some_and(|ahead| ahead.is_far) {
            // The next block's streams start while these states are finished.
            for line in (0..AHEAD as usize).step_by(CACHE_LINE) {
                (0..ROWS)
                    .for_each(|i| prefetch_later(start(rows + i * whole).0.wrapping_add(line)));
            }
        }
    }
}

/// The row has at least a [`STEP`].
#[inline(always)]
unsafe fn in_turns<L: Lanes, T: Element, const TERMS: u8>(
    row: Row,
    len: usize,
    ahead: isize,
) -> Total {
    let (mut lanes, mut count, mut at) = ([L::zeroed(); ROWS], 0, 0);
    let look_ahead = |at: usize| {
        for line in (0..ROWS * STEP * size_of::<T>()).step_by(CACHE_LINE) {
            prefetch(row.0.cast::<T>().wrapping_add(at), ahead + line as isize);
        }
    };
    // SAFETY: the row has `len` items.
    unsafe {
        while at + ROWS * STEP <= len {
            look_ahead(at);
            for own in &mut lanes {
                count += own.add::<T, TERMS>(row, at, 0);
                at += STEP;
            }
        }
        look_ahead(at);
        while at + STEP <= len {
            count += lanes[0].add::<T, TERMS>(row, at, 0);
            at += STEP;
        }
        // The last step overlaps the one before.
        if at < len {
            count += lanes[1].add::<T, TERMS>(row, len - STEP, STEP - len % STEP);
        }
        let [a, b, c, d] = L::totals(lanes);
        ((a + b) + (c + d), count)
    }
}

#[inline(always)]
unsafe fn in_quarters<L: Lanes, T: Element, const TERMS: u8>(row: Row, len: usize) -> Total {
    let quarter = if len >= ROWS * STEP { len / ROWS } else { 0 };
    let nth = |i: usize| {
        (row.0.wrapping_add(i * quarter * size_of::<T>()), row.1.wrapping_add(i * quarter))
    };
    let add = |a: Total, b: Total| (a.0 + b.0, a.1 + b.1);
    // SAFETY: the row has `len` items.
    unsafe {
        let (lanes, counts) = match quarter {
            0 => ([L::zeroed(); ROWS], [0; ROWS]),
            _ => four::<L, T, TERMS>([nth(0), nth(1), nth(2), nth(3)], quarter),
        };
        let [a, b, c, d] = L::totals(lanes);
        (ROWS * quarter..len).fold(((a + b) + (c + d), counts.iter().sum()), |all, at| {
            add(all, item::<T, TERMS>(row, at))
        })
    }
}

/// Each row has `len` items, which are at least a [`STEP`].
#[inline(always)]
unsafe fn four<L: Lanes, T: Element, const TERMS: u8>(
    rows: [Row; ROWS],
    len: usize,
) -> ([L; ROWS], [usize; ROWS]) {
    let (mut lanes, mut counts) = ([L::zeroed(); ROWS], [0; ROWS]);
    let (mut at, line) = (0, CACHE_LINE / size_of::<T>());
    // SAFETY: as the caller promises.
    unsafe {
        while const { L::SPLITS_HALVES && matches!(T::DTYPE, DType::F16) && TERMS == ITEMS }
            && at + HALF_STEPS * STEP <= len
        {
            let starts = rows.map(|row| row.0.add(at * size_of::<T>()));
            for start in starts {
                prefetch_span(start, HALF_STEPS * STEP * size_of::<T>(), AHEAD);
            }
            L::add_halves(&mut lanes, starts);
            at += HALF_STEPS * STEP;
        }
        while at + line <= len {
            for row in 0..ROWS {
                prefetch(rows[row].0.cast::<T>().add(at), AHEAD);
                for step in 0..line / STEP {
                    counts[row] += lanes[row].add::<T, TERMS>(rows[row], at + step * STEP, 0);
                }
            }
            at += line;
        }
        while at + STEP <= len {
            for row in 0..ROWS {
                prefetch(rows[row].0.cast::<T>().add(at), AHEAD);
                counts[row] += lanes[row].add::<T, TERMS>(rows[row], at, 0);
            }
            at += STEP;
        }
        // The last step overlaps the one before.
        if at < len {
            for row in 0..ROWS {
                counts[row] += lanes[row].add::<T, TERMS>(rows[row], len - STEP, STEP - len % STEP);
            }
        }
    }
    (lanes, counts)
}

#[cfg(test)]
mod tests {
    use wide::f64x2;

    use super::*;

    /// Requests reach only one of the two with long rows, by the CPU's maker.
    #[test]
    fn both_ways_add_each_item_of_a_row_once() {
        for len in STEP..300 {
            let items: Vec<f32> = (1..=len).map(|at| (at * at) as f32).collect();
            let mask: Vec<u8> = (0..len).map(|at| u8::from(at % 3 != 0)).collect();
            let kept = || items.iter().zip(&mask).filter(|pair| *pair.1 == 1);
            let expected = (kept().map(|pair| f64::from(*pair.0)).sum(), kept().count());
            let row = (items.as_ptr().cast(), mask.as_ptr());
            // SAFETY: the row has `len` items, and every CPU has these lanes.
            unsafe {
                assert_eq!(in_turns::<[f64x2; 4], f32, MASKED>(row, len, 0), expected);
                assert_eq!(in_quarters::<[f64x2; 4], f32, MASKED>(row, len), expected);
            }
        }
    }
}
