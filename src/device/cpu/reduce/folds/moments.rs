//! Variances from a sum and a sum of squares, where those are exact or have bits to spare. Unlike Chan's
//! update, they divide only at the end.

use super::super::super::Simd;
use super::super::super::elementary::ROUNDER;
use super::super::super::floats::Floats;
use super::super::fold::{Fold, HandLoop};
use super::super::group::Group;
use super::exact::byte_sum;
use super::variance::Variance;
use super::{by_hand, pick, wide};
use crate::program::{self, Method};
use crate::tensor::DType;

/// The sum of the squared deviations from the mean. Moving the origin to the integer nearest that first
/// keeps it exact for integers, until nothing is left to cancel.
#[inline(always)]
pub fn deviations<W: Floats>(count: W, sum: W, squares: W, over_count: impl Fn(W) -> W) -> W {
    let centre = (over_count(sum) + W::splat(ROUNDER)) - W::splat(ROUNDER);
    let rest = sum - count * centre;
    (squares - centre * (sum + rest)) - over_count(rest * rest)
}

/// Of two states of a [`ShortVariance`].
#[inline(always)]
pub fn merged_moments<W: Floats>(a: (W, W, W, W), b: (W, W, W, W)) -> (W, W, W, W) {
    let origin = a.0.equals(W::splat(0.0)).pick(b.1, a.1);
    let gap = b.1 - origin;
    let sum = b.2 + b.0 * gap;
    (a.0 + b.0, origin, a.2 + sum, a.3 + (b.3 + gap * (b.2 + sum)))
}

/// Of `float32` items that all count, and that are small integers or have a result no wider.
#[derive(Clone, Copy)]
pub struct ShortVariance(pub Variance<f32>);

impl ShortVariance {
    /// Squares of the distances from one term exceed those from the mean by at most the count. That then
    /// costs 14 of the 29 bits that there are to spare.
    pub const MOST_TERMS: usize = 1 << 14;
}

impl Fold for ShortVariance {
    type Item = f32;
    /// The count, the first term, and the sums of the distances from that and of their squares.
    type State = (f64, f64, f64, f64);
    type Output = f64;
    const SEES_NAN: bool = false;
    const TAKES_MASK: bool = false;
    const TAKES_RUNS: bool = false;
    const ROWS_BY_HAND: usize = Variance::<f32>::ROWS_BY_HAND;

    fn down_by_hand(simd: Simd) -> Option<HandLoop> {
        Some(by_hand::down::<Self>(simd))
    }

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        Some(by_hand::along::<Self>(simd))
    }

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0, 0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<f32>) -> Self::State {
        let origin = pick(state.0 == 0.0, wide(group.find(true, |_| true).0), state.1);
        let (sum, squares) = group.sum_and_squares(|x| wide(x) - origin);
        (state.0 + f64::from(group.count()), origin, state.2 + sum, state.3 + squares)
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        merged_moments(a, b)
    }

    #[inline(always)]
    fn finish(self, (count, _, sum, squares): Self::State) -> f64 {
        self.0.of(count, deviations(count, sum, squares, |own| own / count))
    }
}

/// Of so many bytes, which all count.
#[derive(Clone, Copy)]
pub struct ByteVariance {
    variance: Variance<f32>,
    terms: f64,
    /// Flipping a sign bit adds the same to every term.
    flip: u8,
}

impl ByteVariance {
    /// If it can stand in for `method`.
    pub fn of(method: &Method, terms: usize) -> Option<Self> {
        let program::Fold::Variance { ddof, root } = method.fold else { return None };
        (method.input.size() == 1 && !method.magnitude && terms <= u32::MAX as usize).then(|| {
            Self {
                variance: Variance::new(ddof, root, method.skip_nan),
                terms: terms as f64,
                flip: if method.input == DType::I8 { 0 } else { 0x80 },
            }
        })
    }

    /// As the state of a [`Variance`].
    pub fn portable(self, (sum, squares): (f64, f64)) -> (f64, f64, f64, f64) {
        let (count, centre) = (self.terms, (sum / self.terms).round());
        let squares = deviations(count, sum, squares, |own| own / count);
        (count, centre + f64::from(self.flip), (sum - count * centre) / count, squares)
    }
}

impl Fold for ByteVariance {
    type Item = u8;
    /// The sum, and that of the squares. They are exact. For integers, the compiler would add each term in 64 bits.
    type State = (f64, f64);
    type Output = f64;
    const READS_BITS: bool = true;
    const JOINS_EIGHT: bool = false;
    const TAKES_MASK: bool = false;

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<u8>) -> Self::State {
        // Four of these fit 16 bits, as four squares would not.
        let term = |x: u8| i16::from((x ^ self.flip) as i8);
        let few = (0, |x| (term(x) * (term(x) + 1)) as u16, u16::wrapping_add);
        let all = ((0,), |few| (i32::from(few),), |a: (i32,), b: (i32,)| (a.0.wrapping_add(b.0),));
        let (sum, products) = (byte_sum(group, term), group.join_in_tiers(few, all).0);
        self.merge(state, (sum.into(), (products - sum).into()))
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        (a.0 + b.0, a.1 + b.1)
    }

    #[inline(always)]
    fn finish(self, (sum, squares): Self::State) -> f64 {
        self.variance.of(self.terms, deviations(self.terms, sum, squares, |own| own / self.terms))
    }
}
