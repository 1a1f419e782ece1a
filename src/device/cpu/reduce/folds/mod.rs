//! The folds, and the choice of one for a method. `kernels/folds.cuh` has their CUDA twins.

mod by_hand;
mod complex;
mod exact;
mod exp;
mod extreme;
mod logsumexp;
mod magnitudes;
mod moments;
mod norm;
mod power_norm;
mod product;
mod running;
mod scattered;
mod sum;
mod tally;
mod variance;

use std::marker::PhantomData;

use half::{bf16, f16};

use super::super::Simd;
use super::lanes::{LaneFold, erase};
use crate::program::{Fold, Method, Reduce};
use crate::tensor::{C64, C128, DType, Element};
pub use by_hand::product::Scaled;
pub use by_hand::shares::Shares;
pub use by_hand::total::Total;
use complex::{ComplexSum, ComplexVariance};
use exact::{Count, IntegerMean, LongMean, WrappingProduct, WrappingSquares, WrappingSum};
pub use exp::EXP_UNIT;
use extreme::{ArgExtreme, Extreme, HalfExtreme, Ordered};
use logsumexp::{ComplexLogSumExp, LogSumExp};
use magnitudes::Magnitudes;
pub use moments::ByteVariance;
use moments::ShortVariance;
pub use norm::LEAST_SCALE;
use norm::{PlainSquares, Squares};
use power_norm::PowerNorm;
use product::{NarrowProduct, Product};
pub use running::Running;
pub use scattered::for_cells;
use sum::{PlainSum, Sum};
pub use sum::{add_compensated, settle};
use tally::NonZero;
pub use tally::Tally;
use variance::Variance;

#[derive(Clone, Copy)]
pub struct Needs {
    mask: bool,
    /// Rules out the shortcuts that have states of their own.
    portable_states: bool,
    /// The elements of each output, if there is no mask.
    terms: Option<usize>,
}

impl Needs {
    pub const STATES: Self = Self { mask: false, portable_states: true, terms: None };

    pub fn of(step: &Reduce) -> Self {
        let (mask, portable_states) = (step.mask.is_some(), step.gives_states);
        let terms = (!mask).then(|| step.reduced.count());
        Self { mask, portable_states, terms }
    }
}

/// Items are read as the fold's own type, so a few types serve all fifteen dtypes.
pub fn choose(method: &Method, needs: Needs, simd: Simd) -> Box<dyn LaneFold> {
    let skip_nan = method.skip_nan;
    let item = if method.is_exact() { method.input } else { method.float_item() };
    macro_rules! float {
        ($T:ident => $fold:expr) => {
            if item == DType::F32 {
                type $T = f32;
                erase($fold, simd, skip_nan)
            } else {
                type $T = f64;
                erase($fold, simd, skip_nan)
            }
        };
    }
    let (complex, mean) = (item.is_complex(), method.fold == Fold::Mean);
    // `float64` adds a task's small integers or their squares exactly, and has 29 bits to spare for a `float32` result.
    let has_room = !method.input.is_inexact() || method.output.size() <= 4;
    let counts = mean || needs.portable_states;
    let has_short_positions = item == DType::F32
        && !skip_nan
        && needs.terms.is_some_and(|terms| terms <= i32::MAX as usize);
    let own_terms = needs.terms.filter(|_| !needs.portable_states);
    if let Some(fold) = own_terms.and_then(|terms| shortcut(method, terms, simd)) {
        return fold;
    }
    match method.fold {
        Fold::Count | Fold::Any | Fold::All => {
            erase(Count(Tally::for_fold(method.fold).expect("the fold is a count")), simd, false)
        }
        Fold::ArgMin if has_short_positions => {
            erase(ArgExtreme::<f32, false, i32>(PhantomData), simd, false)
        }
        Fold::ArgMax if has_short_positions => {
            erase(ArgExtreme::<f32, true, i32>(PhantomData), simd, false)
        }
        Fold::Min | Fold::Max | Fold::ArgMin | Fold::ArgMax => match item {
            _ if needs.mask && item.size() < 4 => ordering::<i32>(method, simd),
            DType::I8 => ordering::<i8>(method, simd),
            DType::I16 => ordering::<i16>(method, simd),
            DType::I32 => ordering::<i32>(method, simd),
            DType::I64 => ordering::<i64>(method, simd),
            DType::U8 | DType::Bool => ordering::<u8>(method, simd),
            DType::U16 => ordering::<u16>(method, simd),
            DType::U32 => ordering::<u32>(method, simd),
            DType::U64 => ordering::<u64>(method, simd),
            DType::F32 => ordering::<f32>(method, simd),
            _ => ordering::<f64>(method, simd),
        },
        Fold::Sum | Fold::Mean
            if !method.magnitude
                && !needs.portable_states
                && matches!(method.input, DType::U8 | DType::Bool) =>
        {
            match method.fold {
                Fold::Mean => erase(exact::ByteMean, simd, false),
                _ => erase(WrappingSum::<u8>(PhantomData), simd, false),
            }
        }
        Fold::Sum if method.is_exact() => match item {
            DType::I8 if !needs.mask => erase(WrappingSum::<i8>(PhantomData), simd, false),
            DType::I8 | DType::I16 => erase(WrappingSum::<i16>(PhantomData), simd, false),
            DType::U8 | DType::U16 | DType::I32 => {
                erase(WrappingSum::<i32>(PhantomData), simd, false)
            }
            _ => erase(WrappingSum::<i64>(PhantomData), simd, false),
        },
        Fold::Product if method.is_exact() => erase(WrappingProduct, simd, false),
        Fold::Squares { .. } if method.is_exact() => erase(WrappingSquares, simd, false),

        Fold::Sum | Fold::Mean if complex => {
            let parts = Sum::new(mean, counts);
            match item {
                DType::C64 => erase(ComplexSum(parts, PhantomData::<C64>), simd, skip_nan),
                _ => erase(ComplexSum(parts, PhantomData::<C128>), simd, skip_nan),
            }
        }
        Fold::Product if item == DType::C64 && !needs.mask && !skip_nan => {
            erase(Product::<C128, C64>(PhantomData), simd, false)
        }
        Fold::Product if complex => erase(Product::<C128>(PhantomData), simd, skip_nan),
        Fold::Variance { ddof, root } if complex => {
            erase(ComplexVariance(Variance::new(ddof, root, skip_nan)), simd, skip_nan)
        }
        Fold::LogSumExp if complex => erase(ComplexLogSumExp, simd, false),

        Fold::Sum | Fold::Mean
            if own_terms.is_some() && !skip_nan && (item == DType::F64 || has_room) =>
        {
            let divisor = own_terms.filter(|_| mean).map(|terms| terms as f64);
            let in_place = has_room && !method.magnitude;
            match method.input {
                DType::F16 if in_place => erase(PlainSum::<f16>::new(divisor), simd, false),
                DType::BF16 if in_place => erase(PlainSum::<bf16>::new(divisor), simd, false),
                _ if method.magnitude && !method.input.is_complex() => {
                    float!(T => Magnitudes(PlainSum::<T>::new(divisor)))
                }
                _ => float!(T => PlainSum::<T>::new(divisor)),
            }
        }
        Fold::Sum | Fold::Mean => float!(T => Sum::<T>::new(mean, counts)),
        Fold::Product if item == DType::F32 && needs.terms.is_some() && !skip_nan => {
            erase(NarrowProduct, simd, false)
        }
        Fold::Product => erase(Product::<f64>(PhantomData), simd, skip_nan),
        Fold::Variance { ddof, root } if !has_room => {
            erase(Variance::<f64>::new(ddof, root, skip_nan), simd, skip_nan)
        }
        Fold::Variance { ddof, root }
            if item == DType::F32
                && !skip_nan
                && own_terms.is_some_and(|terms| terms <= ShortVariance::MOST_TERMS) =>
        {
            erase(ShortVariance(Variance::new(ddof, root, false)), simd, false)
        }
        Fold::Variance { ddof, root } => float!(T => Variance::<T>::new(ddof, root, skip_nan)),
        Fold::Squares { root } if own_terms.is_some() && item == DType::F32 && has_room => {
            erase(PlainSquares { root }, simd, false)
        }
        Fold::Squares { root } => float!(T => Squares::<T> { root, item: PhantomData }),
        Fold::PowerNorm { power } if power_norm::is_simple(power) => {
            erase(PowerNorm::<true>::new(power), simd, false)
        }
        Fold::PowerNorm { power } => erase(PowerNorm::<false>::new(power), simd, false),
        Fold::LogSumExp => float!(T => LogSumExp::<T>(PhantomData)),
    }
}

/// For so many `terms` that all count, a fold that spares them the usual one's cast, or needs only a narrower one.
fn shortcut(method: &Method, terms: usize, simd: Simd) -> Option<Box<dyn LaneFold>> {
    let Method { fold, input, skip_nan, magnitude, .. } = *method;
    if magnitude || input.is_complex() || terms > u32::MAX as usize {
        return None;
    }
    let is_max = matches!(fold, Fold::Max | Fold::Any);
    let bytes_fit = terms <= u32::MAX as usize / 255;
    Some(match (fold, input) {
        // The extremes stay in bytes, where a count has to widen.
        (Fold::Any | Fold::All, DType::Bool) => ordering::<u8>(
            &Method { fold: if is_max { Fold::Max } else { Fold::Min }, ..*method },
            simd,
        ),
        (Fold::Min | Fold::Max, DType::F16) => {
            erase(HalfExtreme::<f16>::new(is_max, skip_nan), simd, false)
        }
        (Fold::Min | Fold::Max, DType::BF16) => {
            erase(HalfExtreme::<bf16>::new(is_max, skip_nan), simd, false)
        }
        (Fold::Sum, DType::U8 | DType::Bool) if bytes_fit => {
            erase(WrappingSum::<u8, u32>(PhantomData), simd, false)
        }
        (Fold::Mean, DType::U8 | DType::Bool) if bytes_fit => {
            erase(IntegerMean::<u8, u32>::of(terms), simd, false)
        }
        (Fold::Mean, DType::I8) => erase(IntegerMean::<i8>::of(terms), simd, false),
        (Fold::Mean, DType::I16) => erase(IntegerMean::<i16>::of(terms), simd, false),
        (Fold::Mean, DType::U16 | DType::I32) => erase(IntegerMean::<i32>::of(terms), simd, false),
        (Fold::Mean, DType::I64 | DType::U64) => erase(LongMean::new(terms, input), simd, false),
        (Fold::Variance { .. }, _) => erase(ByteVariance::of(method, terms)?, simd, false),
        _ => match (Tally::for_fold(fold)?, input.size()) {
            (tally, 1) => erase(NonZero::<u8>::new(tally, terms, input), simd, false),
            (tally, 2) => erase(NonZero::<u16>::new(tally, terms, input), simd, false),
            (tally, 4) => erase(NonZero::<u32>::new(tally, terms, input), simd, false),
            (tally, _) => erase(NonZero::<u64>::new(tally, terms, input), simd, false),
        },
    })
}

fn ordering<T: Ordered>(method: &Method, simd: Simd) -> Box<dyn LaneFold> {
    match method.fold {
        Fold::Min => erase(Extreme::<T, false>(PhantomData), simd, method.skip_nan),
        Fold::Max => erase(Extreme::<T, true>(PhantomData), simd, method.skip_nan),
        Fold::ArgMin => erase(ArgExtreme::<T, false>(PhantomData), simd, method.skip_nan),
        _ => erase(ArgExtreme::<T, true>(PhantomData), simd, method.skip_nan),
    }
}

#[inline(always)]
fn wide<T: Element>(value: T) -> f64 {
    value.cast()
}

/// A choice between two values already computed, which vectorises as a blend.
#[inline(always)]
pub fn pick<T>(condition: bool, then: T, otherwise: T) -> T {
    // Without the hint, the compiler moves the work for `then` behind a branch and gives up.
    if const { size_of::<T>() <= 8 } {
        return std::hint::select_unpredictable(condition, then, otherwise);
    }
    if condition { then } else { otherwise }
}

/// Two to a power within the normal range.
#[inline(always)]
pub fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
