//! Folds that give a result after every element: `absorb` of one and `finish`, in one vectorised loop.

use std::marker::PhantomData;
use std::ops::Range;

use super::super::super::Simd;
use super::super::super::floats::Floats;
use super::super::super::simd::{multiversion, opaque_address};
use super::super::block::Rows;
use super::super::fold::Fold;
use super::super::lanes::{A, B, C, D, States, get, planes, set};
use super::exact::{WrappingProduct, WrappingSum};
use super::exp::{EXP_UNIT, scaled_exp_in_parts};
use super::extreme::{Extreme, Ordered, better};
use super::logsumexp::{ComplexLogSumExp, LogSumExp};
use super::product::{Factor, Product, normalise};
use super::sum::Sum;
use super::{add_compensated, pick, settle, two_to, wide};
use crate::program::{self, Method};
use crate::tensor::{C64, C128, DType, Element, round_to_odd};

/// Takes some lanes, their items and the room for their results, and the number of rows of each.
type Leaf = unsafe fn(Simd, States, Range<usize>, [Rows; 2], usize);

/// Its states are those of the fold that is chosen for `Needs::STATES`.
#[derive(Clone, Copy)]
pub struct Running {
    /// Of its items, and of its results.
    pub dtype: DType,
    pub leaf: Leaf,
}

impl Running {
    /// `item` is what that fold takes. A complex sum is to be given as the sums of its parts.
    pub fn new(method: &Method, item: DType) -> Self {
        use program::Fold as F;
        macro_rules! real {
            ($T:ident => $fold:ty) => {
                match (method.float_item(), method.output) {
                    (DType::F32, output) if output == DType::F32 || output.is_half() => {
                        type $T = f32;
                        if output.is_half() {
                            Self::of::<$fold, $T, ToOdd>()
                        } else {
                            Self::of::<$fold, $T, ToNearest>()
                        }
                    }
                    _ => {
                        type $T = f64;
                        Self::of::<$fold, $T, ToNearest>()
                    }
                }
            };
        }
        match method.fold {
            F::Min => Self::extreme::<false>(item),
            F::Max => Self::extreme::<true>(item),
            F::Sum if method.is_exact() => Self::of::<WrappingSum<i64>, i64, ToNearest>(),
            F::Sum => real!(T => Sum<T>),
            F::Product if method.is_exact() => Self::of::<WrappingProduct, i64, ToNearest>(),
            F::Product if [method.input, method.output] == [DType::C64; 2] => {
                Self::of::<Product<C128>, C64, ToNearest>()
            }
            F::Product if item.is_complex() => Self::of::<Product<C128>, C128, ToNearest>(),
            F::Product => real!(T => Product<f64>),
            _ if item.is_complex() => Self::of::<ComplexLogSumExp, C128, ToNearest>(),
            _ => {
                let running = real!(T => LogSumExp<T>);
                assert_eq!(running.dtype, item, "the peak in a state has the type of the items");
                running
            }
        }
    }

    fn extreme<const MAX: bool>(item: DType) -> Self {
        macro_rules! one_of {
            ($($T:ty)+) => {
                match item {
                    $(<$T>::DTYPE => Self::of::<Extreme<$T, MAX>, $T, ToNearest>(),)+
                    _ => Self::of::<Extreme<f64, MAX>, f64, ToNearest>(),
                }
            };
        }
        one_of!(i8 i16 i32 i64 u8 u16 u32 u64 f32)
    }

    fn of<F: Runs<T>, T: Element, R: Rounding>() -> Self {
        Self { dtype: T::DTYPE, leaf: leaf::<F, T, R> }
    }
}

/// A fold that can take one `T` at a time. It need keep up only the fields that show in its results.
trait Runs<T>: Fold {
    fn next(state: Self::State, item: T) -> (Self::State, Self::Output);
}

impl<T: Element> Runs<T> for Sum<T> {
    #[inline(always)]
    fn next((sum, lost, count): Self::State, term: T) -> (Self::State, f64) {
        let (sum, lost) = add_compensated((sum, lost), (wide(term), -0.0));
        ((sum, lost, count), settle(sum, lost))
    }
}

impl<W: Factor, T: Element> Runs<T> for Product<W> {
    #[inline(always)]
    fn next((mantissa, exponent): (W, i64), factor: T) -> ((W, i64), W) {
        let (fold, factor) = (Self(PhantomData), factor.cast::<W>());
        if const { size_of::<T>() == size_of::<W>() } {
            let state = fold.merge((mantissa, exponent), normalise(factor));
            return (state, fold.finish(state));
        }
        // A `float32` is far from the ends of the range of `float64`, as a factor and as a result.
        let state = fold.merge((mantissa, exponent), (factor, 0));
        (state, state.0 * two_to(state.1.clamp(-900, 900)))
    }
}

macro_rules! wrapping {
    ($($fold:ty: $join:ident),+) => {$(
        impl Runs<i64> for $fold {
            #[inline(always)]
            fn next((before,): (i64,), item: i64) -> ((i64,), i64) {
                ((before.$join(item),), before.$join(item))
            }
        }
    )+};
}
wrapping!(WrappingSum<i64>: wrapping_add, WrappingProduct: wrapping_mul);

impl<T: Ordered, const MAX: bool> Runs<T> for Extreme<T, MAX> {
    #[inline(always)]
    fn next((holder, seen): (T, u8), item: T) -> ((T, u8), T) {
        let best = better::<T, MAX>(holder, item);
        let best = pick(best.is_nan(), T::NONE, best);
        ((best, seen), best)
    }
}

impl<T: Ordered + Floats> Runs<T> for LogSumExp<T> {
    /// Whichever of the item and the old peak is lower joins the rest, so one exponential serves.
    #[inline(always)]
    fn next((peak, ties, rest): Self::State, item: T) -> (Self::State, f64) {
        let (power, growth) = scaled_exp_in_parts(-(wide(item) - wide(peak)).abs());
        let (rises, total) = (item > peak, ties + rest);
        let share = pick(item == peak, 1.0, (growth * power + power) * EXP_UNIT);
        let (ties, rest) = if const { size_of::<T>() == 4 } {
            (pick(rises, 1.0, ties), pick(rises, total * share, rest + share))
        } else {
            // Only their sum shows, so the two can be a sum and what it lost, which does not drift. A slight
            // rise then changes that sum by a term, since scaling it again and again would drift too.
            let restarts = rises & (power * EXP_UNIT < 1.0);
            let term = pick(rises, pick(restarts, total * share, 1.0 + total * growth), share);
            let before = (pick(restarts, 1.0, ties), pick(restarts, 0.0, rest));
            let (sum, lost) = add_compensated(before, (term, -0.0));
            (sum + lost, lost - ((sum + lost) - sum))
        };
        let state = (better::<T, true>(peak, item), ties, rest);
        (state, Self(PhantomData).finish(state))
    }
}

impl Runs<C128> for ComplexLogSumExp {
    fn next(state: Self::State, item: C128) -> (Self::State, C128) {
        let state = Self.merge(state, Self::single(item));
        (state, Self.finish(state))
    }
}

trait Rounding {
    fn round<W: Element, T: Element>(result: W) -> T;
}

struct ToNearest;
/// For `float32` results that are yet to be rounded to a half type.
struct ToOdd;

impl Rounding for ToNearest {
    #[inline(always)]
    fn round<W: Element, T: Element>(result: W) -> T {
        result.cast()
    }
}

impl Rounding for ToOdd {
    #[inline(always)]
    fn round<W: Element, T: Element>(result: W) -> T {
        round_to_odd(result.cast()).cast()
    }
}

/// # Safety
/// The states are valid, and each row has an aligned number for each lane.
unsafe fn leaf<F: Runs<T>, T: Element, R: Rounding>(
    simd: Simd,
    states: States,
    lanes: Range<usize>,
    rows: [Rows; 2],
    count: usize,
) {
    // SAFETY: as the caller promises.
    unsafe {
        let (a, b, c, d) = planes::<F>(states, lanes.start, lanes.len());
        advance::<T, F, R>(simd, a, b, c, d, &rows, count)
    }
}

multiversion!(advance<T: Element, F: Runs<T>, R: Rounding>(
    a: &mut [A<F>], b: &mut [B<F>], c: &mut [C<F>], d: &mut [D<F>], rows: &[Rows; 2], count: usize,
) = advance_lanes);

#[inline(always)]
unsafe fn advance_lanes<T: Element, F: Runs<T>, R: Rounding>(
    a: &mut [A<F>],
    b: &mut [B<F>],
    c: &mut [C<F>],
    d: &mut [D<F>],
    &[items, results]: &[Rows; 2],
    count: usize,
) {
    let (width, mut states) = (a.len(), (a, b, c, d));
    for row in 0..count {
        // Hiding the pitches keeps the check for overlaps to this row. One for all fails if they go backwards.
        let items = opaque_address(items.below(row).base).cast::<T>();
        let results = opaque_address(results.below(row).base).cast::<T>().cast_mut();
        for lane in 0..width {
            // SAFETY: the planes are as wide as the rows.
            unsafe {
                let (state, output) = F::next(get::<F>(&states, lane), *items.add(lane));
                set::<F>(&mut states, lane, state);
                *results.add(lane) = R::round(output);
            }
        }
    }
}
