//! Sums, means and variances, in `float64` whatever the items.

use std::marker::PhantomData;

use super::super::fold::Fold;
use super::super::group::Group;
use super::{pick, wide};
use crate::tensor::{C128, Element};

/// Adds two sums, each with what rounding took from it, and keeps exactly what it takes now.
#[inline(always)]
pub fn add_compensated((a, a_lost): (f64, f64), (b, b_lost): (f64, f64)) -> (f64, f64) {
    let total = a + b;
    let taken = total - a;
    (total, (a_lost + b_lost) + ((a - (total - taken)) + (b - taken)))
}

/// An infinite sum leaves NaN in `lost`, which must not reach the result.
#[inline(always)]
pub fn settle(sum: f64, lost: f64) -> f64 {
    pick(lost.is_nan(), sum, sum + lost)
}

#[derive(Clone, Copy)]
pub struct Sum<T, const OF_HALVES: bool = false> {
    mean: bool,
    /// Whether the number of terms is wanted, which under a mask takes a pass of its own.
    counts: bool,
    item: PhantomData<T>,
}

impl<T, const OF_HALVES: bool> Sum<T, OF_HALVES> {
    pub fn new(mean: bool, counts: bool) -> Self {
        Self { mean, counts, item: PhantomData }
    }

    #[inline(always)]
    fn absorb_part<I: Element>(
        self,
        (sum, lost, count): (f64, f64, f64),
        group: &impl Group<I>,
        part: impl Fn(I) -> f64,
    ) -> (f64, f64, f64) {
        let terms = if OF_HALVES {
            // A few `float16` add up in `float32` with 13 bits to spare.
            (group.narrow_sum(I::cast::<f32>), -0.0)
        } else {
            group.compensated_sum(part)
        };
        let (sum, lost) = add_compensated((sum, lost), terms);
        (sum, lost, if self.counts { count + f64::from(group.count()) } else { count })
    }
}

impl<T: Element, const OF_HALVES: bool> Fold for Sum<T, OF_HALVES> {
    type Item = T;
    /// The sum, what it lost, and the number of terms.
    type State = (f64, f64, f64);
    type Output = f64;

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<T>) -> Self::State {
        self.absorb_part(state, group, wide)
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        let (sum, lost) = add_compensated((a.0, a.1), (b.0, b.1));
        (sum, lost, a.2 + b.2)
    }

    #[inline(always)]
    fn finish(self, (sum, lost, count): Self::State) -> f64 {
        if self.mean { settle(sum, lost) / count } else { settle(sum, lost) }
    }
}

#[derive(Clone, Copy)]
pub struct Variance<T> {
    ddof: f64,
    root: bool,
    /// NumPy's `nanvar` gives NaN with no degrees of freedom, where its `var` divides by zero.
    no_freedom: f64,
    item: PhantomData<T>,
}

impl<T> Variance<T> {
    pub fn new(ddof: f64, root: bool, skips_nan: bool) -> Self {
        Self { ddof, root, no_freedom: if skips_nan { f64::NAN } else { 0.0 }, item: PhantomData }
    }

    #[inline(always)]
    fn absorb_part<I: Element>(
        self,
        state: (f64, f64, f64, f64),
        group: &impl Group<I>,
        part: impl Fn(I) -> f64,
    ) -> (f64, f64, f64, f64) {
        let is_first = state.0 == 0.0;
        let origin = pick(is_first, part(group.find(is_first, |_| true).0), state.1);
        let count = f64::from(group.count());
        let mean = group.sum(|x| part(x) - origin) / pick(count == 0.0, 1.0, count);
        let squares = group.sum(|x| {
            let deviation = (part(x) - origin) - mean;
            deviation * deviation
        });
        chan((state.0, origin, state.2, state.3), count, mean, squares)
    }

    #[inline(always)]
    fn of(self, count: f64, squares: f64) -> f64 {
        let variance = squares / pick(count > self.ddof, count - self.ddof, self.no_freedom);
        if self.root { variance.sqrt() } else { variance }
    }
}

/// Two passes over each group, then Chan's update. Values are taken relative to the first one seen,
/// so that a large offset costs no digits.
impl<T: Element> Fold for Variance<T> {
    type Item = T;
    /// The count, that origin, the mean relative to it, and the sum of squared deviations.
    type State = (f64, f64, f64, f64);
    type Output = f64;

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0, 0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<T>) -> Self::State {
        self.absorb_part(state, group, wide)
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        let origin = pick(a.0 == 0.0, b.1, a.1);
        chan((a.0, origin, a.2, a.3), b.0, pick(b.0 == 0.0, 0.0, (b.1 - origin) + b.2), b.3)
    }

    #[inline(always)]
    fn finish(self, state: Self::State) -> f64 {
        self.of(state.0, state.3)
    }
}

#[inline(always)]
fn chan(
    state: (f64, f64, f64, f64),
    more: f64,
    their_mean: f64,
    their_squares: f64,
) -> (f64, f64, f64, f64) {
    let (count, origin, mean, squares) = state;
    let total = count + more;
    let gap = their_mean - mean;
    let step = gap * (more / pick(total == 0.0, 1.0, total));
    (total, origin, mean + step, squares + (their_squares + step * count * gap))
}

/// Defines a complex fold that runs a real one on each part.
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
