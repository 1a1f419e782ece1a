//! Sums of squares, scaled so that a norm overflows or underflows only if its value does.

use std::marker::PhantomData;

use super::super::super::Simd;
use super::super::super::floats::Floats;
use super::super::fold::{Fold, HandLoop};
use super::super::group::Group;
use super::extreme::updated;
use super::sum::{add_compensated, settle};
use super::{by_hand, two_to, wide};
use crate::tensor::{DType, Element};

/// Low enough that the least subnormal, divided by it, has a normal square.
pub const LEAST_SCALE: i64 = -700;

#[derive(Clone, Copy)]
pub struct Squares<T> {
    pub root: bool,
    pub item: PhantomData<T>,
}

impl<T: Element> Squares<T> {
    /// No square of a `float32` leaves the range of `float64`.
    const SCALES: bool = matches!(T::DTYPE, DType::F64);

    #[inline(always)]
    fn rescaled((sum, lost, scale): (f64, f64, i64), to: i64) -> (f64, f64) {
        // What a smaller factor would drop is below any rounding, and subnormals are slow.
        let factor = if Self::SCALES { two_to((2 * (scale - to)).max(-800)) } else { 1.0 };
        (sum * factor, lost * factor)
    }
}

impl<T: Element> Fold for Squares<T> {
    type Item = T;
    /// A compensated sum of the squares of `x / 2^scale`, and `scale`.
    type State = (f64, f64, i64);
    type Output = f64;
    const SEES_NAN: bool = false;

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { Self::SCALES } { Some(by_hand::along::<Self>(simd)) } else { None }
    }

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0, if Self::SCALES { LEAST_SCALE } else { 0 })
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<T>) -> Self::State {
        let mut scale = 0;
        if Self::SCALES {
            // An exponent alone is never NaN.
            let few = (0.0, |x| wide(x).and(f64::INFINITY), Floats::max);
            let all = (
                (0.0,),
                |few| (few,),
                #[inline(always)]
                |a: (f64,), b: (f64,)| (updated::<f64, true>(a.0, b.0),),
            );
            let largest = group.join_in_tiers(few, all).0.to_bits();
            scale = state.2.max(((largest >> 52) as i64 - 1023).min(1022));
        }
        let squares = group.compensated_sum(|x| {
            let scaled = wide(x) * two_to(-scale);
            scaled * scaled
        });
        let (sum, lost) = add_compensated(Self::rescaled(state, scale), squares);
        (sum, lost, scale)
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        let scale = a.2.max(b.2);
        let (a, b) = (Self::rescaled(a, scale), Self::rescaled(b, scale));
        let (sum, lost) = add_compensated(a, b);
        (sum, lost, scale)
    }

    #[inline(always)]
    fn finish(self, (sum, lost, scale): Self::State) -> f64 {
        let (sum, unit) = (settle(sum, lost), two_to(scale));
        if self.root { sum.sqrt() * unit } else { sum * unit * unit }
    }
}

/// Of `float32` items that all count, and that are small integers or have a result no wider. Like a `PlainSum`, it
/// keeps up with memory.
#[derive(Clone, Copy)]
pub struct PlainSquares {
    pub root: bool,
}

impl Fold for PlainSquares {
    type Item = f32;
    type State = (f64,);
    type Output = f64;
    const SEES_NAN: bool = false;
    const TAKES_MASK: bool = false;

    #[inline(always)]
    fn identity(self) -> (f64,) {
        (0.0,)
    }

    #[inline(always)]
    fn absorb(self, state: (f64,), group: &impl Group<f32>) -> (f64,) {
        self.merge(state, (group.sum(|x| wide(x) * wide(x)),))
    }

    #[inline(always)]
    fn merge(self, a: (f64,), b: (f64,)) -> (f64,) {
        (a.0 + b.0,)
    }

    #[inline(always)]
    fn finish(self, (sum,): (f64,)) -> f64 {
        if self.root { sum.sqrt() } else { sum }
    }
}
