//! The choice of a fold for a [`Scatter`](crate::program::Scatter), which takes an element at a time. Narrow items
//! would gain it nothing, so it has few.

use std::marker::PhantomData;

use super::super::super::Simd;
use super::super::scatter::cells::{CellFold, erase};
use super::exact::{Count, WrappingSquares, WrappingSum};
use super::extreme::{Extreme, Ordered};
use super::norm::Squares;
use super::sum::{PlainSum, Sum};
use super::tally::Tally;
use crate::program::{Fold, Method};
use crate::tensor::DType;

pub fn for_cells(method: &Method, simd: Simd) -> Box<dyn CellFold> {
    let (skip_nan, is_exact) = (method.skip_nan, method.is_exact());
    let is_narrow = method.float_item() == DType::F32;
    match method.fold {
        Fold::Sum if is_exact => erase(WrappingSum::<i64>(PhantomData), simd, false),
        Fold::Sum if is_narrow && method.output.size() <= 4 => {
            erase(PlainSum::<f32>::new(None), simd, skip_nan)
        }
        Fold::Sum => erase(PlainSum::<f64>::new(None), simd, skip_nan),
        Fold::Mean => erase(Sum::<f64>::new(true, true), simd, skip_nan),
        Fold::Squares { .. } if is_exact => erase(WrappingSquares, simd, false),
        Fold::Squares { root } if is_narrow => {
            erase(Squares::<f32> { root, item: PhantomData }, simd, false)
        }
        Fold::Squares { root } => erase(Squares::<f64> { root, item: PhantomData }, simd, false),
        Fold::Min | Fold::Max => match method.input {
            DType::U64 => extreme::<u64>(method, simd),
            _ if is_exact => extreme::<i64>(method, simd),
            _ if is_narrow => extreme::<f32>(method, simd),
            _ => extreme::<f64>(method, simd),
        },
        count => erase(Count(Tally::for_fold(count).expect("a scatter has no other")), simd, false),
    }
}

fn extreme<T: Ordered>(method: &Method, simd: Simd) -> Box<dyn CellFold> {
    match method.fold {
        Fold::Min => erase(Extreme::<T, false>(PhantomData), simd, method.skip_nan),
        _ => erase(Extreme::<T, true>(PhantomData), simd, method.skip_nan),
    }
}
