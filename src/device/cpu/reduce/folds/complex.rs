//! Complex folds that run a real one on each part.

use std::marker::PhantomData;

use super::super::fold::Fold;
use super::super::group::Group;
use super::sum::Sum;
use super::variance::Variance;
use crate::tensor::{C128, Element};

macro_rules! by_parts {
    ($([$($generics:tt)*] $name:ty: $item:ty, $real:ty => $output:ty,
       |$fold:ident, $re:ident, $im:ident| $finish:expr;)+) => {$(
        impl<$($generics)*> Fold for $name {
            type Item = $item;
            type State = [<$real as Fold>::State; 2];
            type Output = $output;

            #[inline(always)]
            fn identity(self) -> Self::State {
                [self.0.identity(); 2]
            }

            #[inline(always)]
            fn absorb(self, [re, im]: Self::State, group: &impl Group<$item>) -> Self::State {
                let re = self.0.absorb_part(re, group, |z| z.cast::<C128>().re);
                [re, self.0.absorb_part(im, group, |z| z.cast::<C128>().im)]
            }

            #[inline(always)]
            fn merge(self, a: Self::State, b: Self::State) -> Self::State {
                [self.0.merge(a[0], b[0]), self.0.merge(a[1], b[1])]
            }

            #[inline(always)]
            fn finish(self, [$re, $im]: Self::State) -> $output {
                let $fold = self.0;
                $finish
            }
        }
    )+};
}

#[derive(Clone, Copy)]
pub struct ComplexSum<T>(pub Sum<f64>, pub PhantomData<T>);
#[derive(Clone, Copy)]
pub struct ComplexVariance(pub Variance<f64>);

by_parts! {
    [T: Element] ComplexSum<T>: T, Sum<f64> => C128, |sum, re, im| C128::new(sum.finish(re), sum.finish(im));
    [] ComplexVariance: C128, Variance<f64> => f64, |variance, re, im| variance.of(re.0, re.3 + im.3);
}
