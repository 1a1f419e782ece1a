//! The elements that a fold takes in one go, and the few ways in which it may look at them.

use std::ops::Add;

use super::fold::{Field, Fields};
use super::folds::add_compensated;
use crate::tensor::{DType, Element};

/// Some elements of one output. Taking many at once lets a fold pay for a division, a
/// rescaling or a compensated addition once a group instead of once an element.
///
/// A group is a few rows of a column or a run of a row, and has at most 4,096 elements. Those
/// that do not count may hold anything, and leave no trace.
pub trait Group<T: Element> {
    /// Whether its elements are so few that they are loaded once, however often they are looked at.
    const IS_IN_REGISTERS: bool = false;

    /// Joins the terms of up to eight elements by the first tier, and what that gives by the second.
    /// A tier is its value for no elements, how it takes one in, and how it joins two.
    fn join_in_tiers<U: Copy, A: Fields>(
        &self,
        few: (U, impl Fn(T) -> U, impl Fn(U, U) -> U),
        all: (A, impl Fn(U) -> A, impl Fn(A, A) -> A),
    ) -> A;

    /// The first element that counts and passes `test`, and its position among the reduced axes.
    /// With none, or if the answer is not `wanted`, it may be any.
    fn find(&self, wanted: bool, test: impl Fn(T) -> bool) -> (T, i64);

    /// The number of elements, if all are known to count.
    fn whole_count(&self) -> Option<i32>;

    #[inline(always)]
    fn join<U: Field>(&self, nothing: U, term: impl Fn(T) -> U, join: impl Fn(U, U) -> U) -> U {
        let all = (
            (nothing,),
            |few| (few,),
            #[inline(always)]
            |a: (U,), b: (U,)| (join(a.0, b.0),),
        );
        self.join_in_tiers((nothing, term, &join), all).0
    }

    #[inline(always)]
    fn sum(&self, term: impl Fn(T) -> f64) -> f64 {
        self.join(0.0, term, |a, b| a + b)
    }

    /// [`Group::sum`], for a `term` that is zero for zero.
    #[inline(always)]
    fn sum_keeping_zero(&self, term: impl Fn(T) -> f64) -> f64 {
        self.sum(term)
    }

    #[inline(always)]
    fn sum_and_squares(&self, term: impl Fn(T) -> f64) -> (f64, f64) {
        let add = |a: (f64, f64), b: (f64, f64)| (a.0 + b.0, a.1 + b.1);
        let moments = |x| (term(x), term(x) * term(x));
        self.join_in_tiers(((0.0, 0.0), moments, add), ((0.0, 0.0), |few| few, add))
    }

    /// A sum of which each few terms may be added in their own precision, and widened only once.
    #[inline(always)]
    fn narrow_sum<U: Element + Add<Output = U>>(&self, term: impl Fn(T) -> U) -> f64 {
        let all = ((0.0,), |few: U| (few.cast(),), |a: (f64,), b: (f64,)| (a.0 + b.0,));
        self.join_in_tiers((U::zeroed(), term, U::add), all).0
    }

    /// A sum, and what rounding took from it. Items narrower than the sum leave it room enough, and
    /// their `term` has to be zero for zero.
    #[inline(always)]
    fn compensated_sum(&self, term: impl Fn(T) -> f64) -> (f64, f64) {
        // The compiler drops an addition of minus zero.
        if const { !matches!(T::DTYPE, DType::F64 | DType::C128) } {
            return (self.sum_keeping_zero(term), -0.0);
        }
        let all = ((0.0, 0.0), |few| (few, -0.0), add_compensated);
        self.join_in_tiers((0.0, term, |a, b| a + b), all)
    }

    /// How many elements count and pass `test`.
    #[inline(always)]
    fn count_if(&self, test: impl Fn(T) -> bool) -> i32 {
        if const { size_of::<T>() >= 4 } {
            return self.join(0, |x| i32::from(test(x)), i32::wrapping_add);
        }
        let all = ((0,), |few| (u16::from(few),), |a: (u16,), b: (u16,)| (a.0.wrapping_add(b.0),));
        self.join_in_tiers((0, |x| u8::from(test(x)), u8::wrapping_add), all).0.into()
    }

    #[inline(always)]
    fn count(&self) -> i32 {
        match self.whole_count() {
            Some(count) => count,
            None => self.count_if(|_| true),
        }
    }
}
