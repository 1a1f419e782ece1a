//! A row of fold states, and the vectorised loops over it. This is where a fold's type is erased.

use std::ops::Range;
use std::slice;

use super::super::simd::multiversion;
use super::super::{Simd, bundle};
use super::block::{Block, Everything, Filter, Masked, SkipNan, turn};
use super::columns::absorb_columns;
use super::fold::{FIELD_BYTES, Field, Fields, Fold};
use super::runs::absorb_runs;
use crate::tensor::{DType, Element};

/// The states in a row, as a rule and at most.
pub const LANES: usize = 1024;
pub const MOST_LANES: usize = 4096;
/// Rows absorbed in one group.
pub const GROUP: usize = 8;
/// The padding keeps the four arrays out of each other's cache sets.
const PLANE_BYTES: usize = MOST_LANES * FIELD_BYTES + 320;
pub const STATES_BYTES: usize = 4 * PLANE_BYTES;

/// The address of [`STATES_BYTES`] aligned bytes: one array for each field of the states.
#[derive(Clone, Copy)]
pub struct States(pub *mut u8);

impl States {
    pub fn plane(self, field: usize) -> *mut u8 {
        self.0.wrapping_add(field * PLANE_BYTES)
    }

    /// Into its first lanes.
    ///
    /// # Safety
    /// Both rows are valid and distinct.
    pub unsafe fn copy_from(self, other: Self, fold: &dyn LaneFold, lanes: Range<usize>) {
        for (field, size) in fold.field_sizes().into_iter().enumerate() {
            let first = other.plane(field).wrapping_add(lanes.start * size);
            // SAFETY: as the caller promises.
            unsafe { self.plane(field).copy_from_nonoverlapping(first, lanes.len() * size) };
        }
    }

    pub unsafe fn field<'a, T>(self, field: usize, at: usize, width: usize) -> &'a mut [T] {
        assert!(at + width <= MOST_LANES && size_of::<T>() <= FIELD_BYTES);
        // SAFETY: in bounds by the assertion. Any bytes are a field, and callers take each once.
        unsafe { slice::from_raw_parts_mut(self.plane(field).cast::<T>().add(at), width) }
    }
}

/// A fold over the first `width` lanes of a row. Each method needs its `States` to be valid and
/// distinct, and its addresses to hold what they are said to.
pub trait LaneFold: Erased {
    fn reads_bits(&self) -> bool;
    fn drops_signs(&self) -> bool;
    fn takes_runs(&self, is_masked: bool) -> bool;
    /// Whether it has a hand-written loop along rows with no mask.
    fn runs_by_hand(&self) -> bool;
    /// The dtype of each field of the state.
    fn fields(&self) -> [Option<DType>; 4];

    fn field_sizes(&self) -> [usize; 4] {
        self.fields().map(|field| field.map_or(0, DType::size))
    }

    fn state_bytes(&self) -> usize {
        self.field_sizes().iter().sum()
    }

    unsafe fn reset(&self, states: States, width: usize);
    /// Each column into one of the lanes from `at` on.
    unsafe fn absorb(&self, states: States, at: usize, block: &Block);
    /// Each row into one of them.
    unsafe fn absorb_along(&self, states: States, at: usize, block: &Block);
    unsafe fn merge(&self, states: States, others: States, width: usize);
    unsafe fn finish(&self, states: States, width: usize, outputs: *mut u8);
}

pub fn erase<F: Fold>(fold: F, simd: Simd, skip_nan: bool) -> Box<dyn LaneFold> {
    Box::new(Vectorised { fold, simd, skip_nan })
}

#[derive(Clone, Copy)]
pub struct Vectorised<F> {
    pub fold: F,
    pub simd: Simd,
    pub skip_nan: bool,
}

/// What is still known of a fold's type, however its states lie.
pub trait Erased: Send + Sync {
    fn item(&self) -> DType;
    fn output(&self) -> DType;
}

impl<F: Fold> Erased for Vectorised<F> {
    fn item(&self) -> DType {
        F::Item::DTYPE
    }

    fn output(&self) -> DType {
        F::Output::DTYPE
    }
}

/// Whether a [`HandLoop`](super::fold::HandLoop) can take the block.
fn is_plain(block: &Block) -> bool {
    block.mask.is_none() && block.picked.is_empty() && block.width >= bundle::MOST_LANES
}

pub type A<F> = <<F as Fold>::State as Fields>::A;
pub type B<F> = <<F as Fold>::State as Fields>::B;
pub type C<F> = <<F as Fold>::State as Fields>::C;
pub type D<F> = <<F as Fold>::State as Fields>::D;
pub type Planes<'a, F> = (&'a mut [A<F>], &'a mut [B<F>], &'a mut [C<F>], &'a mut [D<F>]);

/// # Safety
/// The row is valid, and nothing else refers to these lanes.
pub unsafe fn planes<'a, F: Fold>(states: States, at: usize, width: usize) -> Planes<'a, F> {
    // SAFETY: the four planes are disjoint.
    unsafe {
        let s = states;
        (s.field(0, at, width), s.field(1, at, width), s.field(2, at, width), s.field(3, at, width))
    }
}

/// Calls a leaf with the filter that a block needs.
macro_rules! filtered {
    ($leaf:ident, $this:ident, $planes:expr, $block:ident) => {{
        let ((a, b, c, d), Vectorised { fold, simd, skip_nan }) = ($planes, *$this);
        if const { F::TAKES_MASK } && $block.mask.is_some() {
            $leaf(simd, fold, a, b, c, d, $block, Masked)
        } else if const { F::SEES_NAN } && skip_nan {
            $leaf(simd, fold, a, b, c, d, $block, SkipNan)
        } else {
            assert!($block.mask.is_none());
            $leaf(simd, fold, a, b, c, d, $block, Everything)
        }
    }};
}

// SAFETY, of every block below: as `LaneFold` requires of its callers.
impl<F: Fold> LaneFold for Vectorised<F> {
    fn reads_bits(&self) -> bool {
        F::READS_BITS
    }

    fn drops_signs(&self) -> bool {
        F::DROPS_SIGNS
    }

    fn takes_runs(&self, is_masked: bool) -> bool {
        F::TAKES_RUNS || (self.runs_by_hand() && !is_masked)
    }

    fn runs_by_hand(&self) -> bool {
        F::along_by_hand(self.simd).is_some() && !self.skip_nan
    }

    fn fields(&self) -> [Option<DType>; 4] {
        [A::<F>::KIND, B::<F>::KIND, C::<F>::KIND, D::<F>::KIND]
    }

    unsafe fn reset(&self, states: States, width: usize) {
        let (a, b, c, d) = unsafe { planes::<F>(states, 0, width) };
        unsafe { reset(self.simd, self.fold, a, b, c, d) }
    }

    unsafe fn absorb(&self, states: States, at: usize, block: &Block) {
        assert!(block.phases.len() >= block.width);
        let by_hand = if self.skip_nan { F::down_past_nan_by_hand } else { F::down_by_hand };
        if let Some(down) =
            by_hand(self.simd).filter(|_| is_plain(block) && block.rows >= F::ROWS_BY_HAND)
        {
            return unsafe { down(states, at, block) };
        }
        unsafe { filtered!(down, self, planes::<F>(states, at, block.width), block) }
    }

    unsafe fn absorb_along(&self, states: States, at: usize, block: &Block) {
        if let Some(along) =
            F::along_by_hand(self.simd).filter(|_| is_plain(block) && !self.skip_nan)
        {
            return unsafe { along(states, at, block) };
        }
        if const { F::TAKES_RUNS } && block.width >= turn(size_of::<F::Item>()) {
            return unsafe { filtered!(along, self, planes::<F>(states, at, block.rows), block) };
        }
        // What is left of a row at the end of a part.
        for row in 0..block.rows {
            unsafe { self.absorb(states, at + row, &block.as_column(row, size_of::<F::Item>())) };
        }
    }

    unsafe fn merge(&self, states: States, others: States, width: usize) {
        let (a, b, c, d) = unsafe { planes::<F>(states, 0, width) };
        unsafe { merge(self.simd, self.fold, a, b, c, d, &planes::<F>(others, 0, width)) }
    }

    unsafe fn finish(&self, states: States, width: usize, outputs: *mut u8) {
        let outputs = unsafe { slice::from_raw_parts_mut(outputs.cast(), width) };
        unsafe { finish(self.simd, self.fold, outputs, &planes::<F>(states, 0, width)) }
    }
}

multiversion!(reset<F: Fold>(
    fold: F, a: &mut [A<F>], b: &mut [B<F>], c: &mut [C<F>], d: &mut [D<F>],
) = reset_lanes);
multiversion!(down<F: Fold, K: Filter>(
    fold: F, a: &mut [A<F>], b: &mut [B<F>], c: &mut [C<F>], d: &mut [D<F>], block: &Block,
    filter: K,
) = absorb_columns);
multiversion!(along<F: Fold, K: Filter>(
    fold: F, a: &mut [A<F>], b: &mut [B<F>], c: &mut [C<F>], d: &mut [D<F>], block: &Block,
    filter: K,
) = absorb_runs);
multiversion!(merge<F: Fold>(
    fold: F, a: &mut [A<F>], b: &mut [B<F>], c: &mut [C<F>], d: &mut [D<F>], others: &Planes<F>,
) = merge_lanes);
multiversion!(finish<F: Fold>(fold: F, outputs: &mut [F::Output], states: &Planes<F>) = finish_lanes);

/// # Safety
/// `lane` is within all four planes, as it is for [`set`].
#[inline(always)]
pub unsafe fn get<F: Fold>((a, b, c, d): &Planes<F>, lane: usize) -> F::State {
    // SAFETY: as the caller promises. A bounds check would stop the loop vectorising.
    Fields::join(unsafe {
        (*a.as_ptr().add(lane), *b.as_ptr().add(lane), *c.as_ptr().add(lane), *d.as_ptr().add(lane))
    })
}

#[inline(always)]
pub unsafe fn set<F: Fold>((a, b, c, d): &mut Planes<F>, lane: usize, state: F::State) {
    let (a, b, c, d) = (a.as_mut_ptr(), b.as_mut_ptr(), c.as_mut_ptr(), d.as_mut_ptr());
    // SAFETY: as for `get`.
    unsafe { (*a.add(lane), *b.add(lane), *c.add(lane), *d.add(lane)) = state.split() }
}

#[inline(always)]
fn reset_lanes<F: Fold>(fold: F, a: &mut [A<F>], b: &mut [B<F>], c: &mut [C<F>], d: &mut [D<F>]) {
    let identity = fold.identity().split();
    a.fill(identity.0);
    b.fill(identity.1);
    c.fill(identity.2);
    d.fill(identity.3);
}

#[inline(always)]
unsafe fn merge_lanes<F: Fold>(
    fold: F,
    a: &mut [A<F>],
    b: &mut [B<F>],
    c: &mut [C<F>],
    d: &mut [D<F>],
    others: &Planes<F>,
) {
    let (width, mut states) = (a.len(), (a, b, c, d));
    for lane in 0..width {
        // SAFETY: all the planes have one width.
        unsafe {
            let state = fold.merge(get::<F>(&states, lane), get::<F>(others, lane));
            set::<F>(&mut states, lane, state);
        }
    }
}

#[inline(always)]
unsafe fn finish_lanes<F: Fold>(fold: F, outputs: &mut [F::Output], states: &Planes<F>) {
    for (lane, output) in outputs.iter_mut().enumerate() {
        // SAFETY: the planes are as wide as the outputs.
        *output = fold.finish(unsafe { get::<F>(states, lane) });
    }
}
