//! What a fold is, written for one lane. The compiler vectorises it.

use bytemuck::Pod;

use super::super::Simd;
use super::block::Block;
use super::group::Group;
use super::lanes::States;
use crate::tensor::{DType, Element};

/// As `LaneFold::absorb` or `absorb_along`, for a block with no mask, no picked rows, at least a bundle's
/// width and, down columns, at least one row.
pub type HandLoop = unsafe fn(States, usize, &Block);

/// One `merge` joins SIMD lanes, tasks and threads, so a state can stand for any part of a tensor.
///
/// Every method on states is `#[inline(always)]` and does not branch on data, and none uses a fused multiply-add, so
/// that all SIMD widths give the same bits.
pub trait Fold: Copy + Send + Sync + 'static {
    type Item: Element;
    type State: Fields;
    type Output: Element;
    /// Whether the fold needs a second loop that skips NaN.
    const SEES_NAN: bool = Self::Item::DTYPE.is_inexact();

    /// Whether its items are the bits of the input's elements, and not their values.
    const READS_BITS: bool = false;
    /// Whether it takes the absolute values of real items itself.
    const DROPS_SIGNS: bool = false;
    /// Whether it has a loop that reads a mask. Those that a wider fold can stand in for do not.
    const TAKES_MASK: bool = true;
    /// Whether it has a loop that runs along memory. Without this or one by hand, a long row is wrapped into a matrix.
    const TAKES_RUNS: bool = !matches!(Self::Item::DTYPE, DType::C64 | DType::C128);
    /// Whether the first tier of [`Group::join_in_tiers`] may have eight elements, or only four.
    const JOINS_EIGHT: bool = true;
    /// A block with fewer rows does not pay for a loop down it by hand.
    const ROWS_BY_HAND: usize = 1;

    /// Loops that are quicker than the compiler's. Their last bits may depend on the SIMD level.
    fn down_by_hand(_: Simd) -> Option<HandLoop> {
        None
    }

    /// The others are only for when NaN counts.
    fn down_past_nan_by_hand(_: Simd) -> Option<HandLoop> {
        None
    }

    fn along_by_hand(_: Simd) -> Option<HandLoop> {
        None
    }

    fn identity(self) -> Self::State;
    /// If the fold gives positions, a lane sees its groups in their order.
    fn absorb(self, state: Self::State, group: &impl Group<Self::Item>) -> Self::State;
    fn merge(self, a: Self::State, b: Self::State) -> Self::State;
    fn finish(self, state: Self::State) -> Self::Output;

    /// An `absorb` for folds that gain nothing from a group, given the state of a single element.
    #[inline(always)]
    fn absorb_singly(
        self,
        state: Self::State,
        group: &impl Group<Self::Item>,
        single: impl Fn(Self::Item) -> Self::State,
    ) -> Self::State {
        let merge = |a, b| self.merge(a, b);
        let all = (self.identity(), |few| few, merge);
        merge(state, group.join_in_tiers((self.identity(), single, merge), all))
    }
}

/// The most bytes in one field of a state.
pub const FIELD_BYTES: usize = 16;

/// One field of a state: an element, a pair of floats, or nothing.
pub trait Field: Pod {
    const KIND: Option<DType>;
}

impl<T: Element> Field for T {
    const KIND: Option<DType> = Some(T::DTYPE);
}

impl Field for () {
    const KIND: Option<DType> = None;
}

impl<T: Field> Field for [T; 2] {
    const KIND: Option<DType> = if T::KIND.is_some() { Some(DType::C128) } else { None };
}

/// A state as up to four fields, each of which is stored in an array of its own across lanes.
pub trait Fields: Copy {
    type A: Field;
    type B: Field;
    type C: Field;
    type D: Field;

    fn split(self) -> (Self::A, Self::B, Self::C, Self::D);
    fn join(fields: (Self::A, Self::B, Self::C, Self::D)) -> Self;
}

macro_rules! fields {
    ($(<$($T:ident),+> $state:ty: $a:ty, $b:ty, $c:ty, $d:ty; $whole:tt <=> $parts:tt)+) => {$(
        impl<$($T: Field),+> Fields for $state {
            type A = $a;
            type B = $b;
            type C = $c;
            type D = $d;

            #[inline(always)]
            fn split(self) -> ($a, $b, $c, $d) {
                let $whole = self;
                $parts
            }

            #[inline(always)]
            fn join($parts: ($a, $b, $c, $d)) -> Self {
                $whole
            }
        }
    )+};
}

fields! {
    <P> (P,): P, (), (), (); (p,) <=> (p, (), (), ())
    <P, Q> (P, Q): P, Q, (), (); (p, q) <=> (p, q, (), ())
    <P, Q, R> (P, Q, R): P, Q, R, (); (p, q, r) <=> (p, q, r, ())
    <P, Q, R, S> (P, Q, R, S): P, Q, R, S; (p, q, r, s) <=> (p, q, r, s)
}

impl<S: Fields> Fields for [S; 2] {
    type A = [S::A; 2];
    type B = [S::B; 2];
    type C = [S::C; 2];
    type D = [S::D; 2];

    #[inline(always)]
    fn split(self) -> (Self::A, Self::B, Self::C, Self::D) {
        let (x, y) = (self[0].split(), self[1].split());
        ([x.0, y.0], [x.1, y.1], [x.2, y.2], [x.3, y.3])
    }

    #[inline(always)]
    fn join((a, b, c, d): (Self::A, Self::B, Self::C, Self::D)) -> Self {
        [S::join((a[0], b[0], c[0], d[0])), S::join((a[1], b[1], c[1], d[1]))]
    }
}
