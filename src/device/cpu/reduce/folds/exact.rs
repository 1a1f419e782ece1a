//! Folds over integers and truths, in which order does not matter.

use std::marker::PhantomData;

use super::super::fold::Fold;
use super::super::group::Group;
use super::tally::Tally;
use super::two_to;
use crate::tensor::{DType, Element, Truth};

/// Defines a fold whose state is one wrapping 64-bit integer.
macro_rules! wrapping {
    ($($name:ty: $item:ty, $identity:literal, $join:ident,
       |$group:ident| $absorb:expr;)+) => {$(
        impl Fold for $name {
            type Item = $item;
            type State = (i64,);
            type Output = i64;

            #[inline(always)]
            fn identity(self) -> (i64,) {
                ($identity,)
            }

            #[inline(always)]
            fn absorb(self, state: (i64,), $group: &impl Group<$item>) -> (i64,) {
                self.merge(state, ($absorb,))
            }

            #[inline(always)]
            fn merge(self, a: (i64,), b: (i64,)) -> (i64,) {
                (a.0.$join(b.0),)
            }

            #[inline(always)]
            fn finish(self, state: (i64,)) -> i64 {
                state.0
            }
        }
    )+};
}

#[derive(Clone, Copy)]
pub struct WrappingProduct;
#[derive(Clone, Copy)]
pub struct WrappingSquares;

wrapping! {
    WrappingProduct: i64, 1, wrapping_mul, |group| group.join(1, |x| x, i64::wrapping_mul);
    WrappingSquares: i64, 0, wrapping_add, |group| group.join(0, |x| x.wrapping_mul(x), i64::wrapping_add);
}

/// In as few bits as a group's sum needs.
#[inline(always)]
fn integer_sum<T: Element>(group: &impl Group<T>) -> i64 {
    if const { matches!(T::DTYPE, DType::Bool) } {
        group.count_if(|x| x != T::zeroed()).into()
    } else if const { size_of::<T>() == 1 } {
        byte_sum(group, T::cast).into()
    } else if const { size_of::<T>() == 2 } {
        group.join(0, T::cast, i32::wrapping_add).into()
    } else {
        group.join(0, T::cast, i64::wrapping_add)
    }
}

/// Of terms that are no greater than a byte.
#[inline(always)]
pub fn byte_sum<T: Element>(group: &impl Group<T>, term: impl Fn(T) -> i16) -> i32 {
    let all = ((0,), |few| (i32::from(few),), |a: (i32,), b: (i32,)| (a.0.wrapping_add(b.0),));
    group.join_in_tiers((0, term, i16::wrapping_add), all).0
}

/// Defines a fold whose state is a sum of bytes and their number.
macro_rules! tallied {
    ($($name:ty: $item:ty => $output:ty, |$fold:pat_param, $sum:ident, $count:ident| $finish:expr;)+) => {$(
        impl Fold for $name {
            type Item = $item;
            type State = (i64, i64);
            type Output = $output;

            #[inline(always)]
            fn identity(self) -> Self::State {
                (0, 0)
            }

            #[inline(always)]
            fn absorb(self, state: Self::State, group: &impl Group<$item>) -> Self::State {
                self.merge(state, (integer_sum(group), group.count().into()))
            }

            #[inline(always)]
            fn merge(self, a: Self::State, b: Self::State) -> Self::State {
                (a.0 + b.0, a.1 + b.1)
            }

            #[inline(always)]
            fn finish(self, ($sum, $count): Self::State) -> $output {
                let $fold = self;
                $finish
            }
        }
    )+};
}

#[derive(Clone, Copy)]
pub struct Count(pub Tally);
/// Images are bytes, and need no detour through floats.
#[derive(Clone, Copy)]
pub struct ByteMean;

tallied! {
    Count: Truth => i64, |Count(tally), trues, seen| tally.of(trues, seen);
    ByteMean: u8 => f64, |_, sum, count| sum as f64 / count as f64;
}

/// A sum of integers in `S`. One of 32 bits lets twice as many lanes share a vector, if all count and are known to fit.
#[derive(Clone, Copy)]
pub struct WrappingSum<T, S = i64>(pub PhantomData<(T, S)>);

impl<T: Element, S: Element> Fold for WrappingSum<T, S> {
    type Item = T;
    type State = (S,);
    type Output = S;
    const TAKES_MASK: bool = size_of::<S>() == 8;

    #[inline(always)]
    fn identity(self) -> (S,) {
        (S::zeroed(),)
    }

    #[inline(always)]
    fn absorb(self, state: (S,), group: &impl Group<T>) -> (S,) {
        self.merge(state, (integer_sum(group).cast(),))
    }

    #[inline(always)]
    fn merge(self, a: (S,), b: (S,)) -> (S,) {
        (a.0.cast::<i64>().wrapping_add(b.0.cast()).cast(),)
    }

    #[inline(always)]
    fn finish(self, (sum,): (S,)) -> S {
        sum
    }
}

/// Such a sum over its number of terms.
#[derive(Clone, Copy)]
pub struct IntegerMean<T, S = i64> {
    sum: WrappingSum<T, S>,
    terms: f64,
}

impl<T, S> IntegerMean<T, S> {
    pub fn of(terms: usize) -> Self {
        Self { sum: WrappingSum(PhantomData), terms: terms as f64 }
    }
}

impl<T: Element, S: Element> Fold for IntegerMean<T, S> {
    type Item = T;
    type State = (S,);
    type Output = f64;
    const TAKES_MASK: bool = false;

    #[inline(always)]
    fn identity(self) -> (S,) {
        self.sum.identity()
    }

    #[inline(always)]
    fn absorb(self, state: (S,), group: &impl Group<T>) -> (S,) {
        self.sum.absorb(state, group)
    }

    #[inline(always)]
    fn merge(self, a: (S,), b: (S,)) -> (S,) {
        self.sum.merge(a, b)
    }

    #[inline(always)]
    fn finish(self, (sum,): (S,)) -> f64 {
        sum.cast::<f64>() / self.terms
    }
}

/// The mean of fewer than 2^32 integers of 64 bits, which all count. Their exact sum is quicker than casting each.
#[derive(Clone, Copy)]
pub struct LongMean {
    terms: u64,
    /// Flipping a sign bit adds as much to every term.
    flip: u64,
}

impl LongMean {
    pub fn new(terms: usize, input: DType) -> Self {
        Self { terms: terms as u64, flip: u64::from(input == DType::I64) << 63 }
    }
}

impl Fold for LongMean {
    type Item = u64;
    /// The wrapped sum, and that of the upper halves.
    type State = (u64, u64);
    type Output = f64;
    const READS_BITS: bool = true;
    const TAKES_MASK: bool = false;

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0, 0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<u64>) -> Self::State {
        self.absorb_singly(state, group, |x| (x ^ self.flip, (x ^ self.flip) >> 32))
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        (a.0.wrapping_add(b.0), a.1 + b.1)
    }

    #[inline(always)]
    fn finish(self, (wrapped, uppers): Self::State) -> f64 {
        let lowers = wrapped.wrapping_sub(uppers << 32);
        let upper = (uppers + (lowers >> 32)).wrapping_sub(self.terms * (self.flip >> 32));
        let upper = if self.flip == 0 { upper as f64 } else { upper as i64 as f64 };
        (upper * two_to(32) + f64::from(lowers as u32)) / self.terms as f64
    }
}
