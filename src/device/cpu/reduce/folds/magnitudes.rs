//! A fold of absolute values that reads its items where they lie.

use super::super::super::floats::Real;
use super::super::fold::{Fields, Fold};
use super::super::group::Group;

#[derive(Clone, Copy)]
pub struct Magnitudes<F>(pub F);

impl<F: Fold<Item: Real>> Fold for Magnitudes<F> {
    type Item = F::Item;
    type State = F::State;
    type Output = F::Output;
    const SEES_NAN: bool = false;
    const TAKES_MASK: bool = F::TAKES_MASK;
    const DROPS_SIGNS: bool = true;

    #[inline(always)]
    fn identity(self) -> F::State {
        self.0.identity()
    }

    #[inline(always)]
    fn absorb(self, state: F::State, group: &impl Group<F::Item>) -> F::State {
        self.0.absorb(state, &Magnitudes(group))
    }

    #[inline(always)]
    fn merge(self, a: F::State, b: F::State) -> F::State {
        self.0.merge(a, b)
    }

    #[inline(always)]
    fn finish(self, state: F::State) -> F::Output {
        self.0.finish(state)
    }
}

impl<T: Real, G: Group<T>> Group<T> for Magnitudes<&G> {
    #[inline(always)]
    fn join_in_tiers<U: Copy, A: Fields>(
        &self,
        (nothing, term, join): (U, impl Fn(T) -> U, impl Fn(U, U) -> U),
        all: (A, impl Fn(U) -> A, impl Fn(A, A) -> A),
    ) -> A {
        self.0.join_in_tiers((nothing, |x: T| term(x.abs()), join), all)
    }

    #[inline(always)]
    fn find(&self, wanted: bool, test: impl Fn(T) -> bool) -> (T, i64) {
        let (found, position) = self.0.find(wanted, |x| test(x.abs()));
        (found.abs(), position)
    }

    #[inline(always)]
    fn whole_count(&self) -> Option<i32> {
        self.0.whole_count()
    }
}
