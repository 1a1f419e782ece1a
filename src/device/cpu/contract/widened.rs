//! Products with little reuse whose dtypes no kernel reads as they are. Casting each slab beforehand is quicker
//! than gathering its elements.

use super::super::Tuning;
use super::direct::Walk;
use super::kinds::{LONG_DOT, direct_walk};
use super::relaid::{CACHED_COPY_BYTES, LEAST_FLOPS};
use super::slabs::{Slabs, groups};
use crate::program::{BufferId, Contract, LHS, Map, OUT, Place, RHS};
use crate::tensor::{Axes, Axis, DType};

/// With more rows and columns than this, a blocked product casts as it packs at little cost.
const FEW: usize = 4;
/// Up to so many, it does only if its tiles' rows follow a side of at least [`LONG_SIDE`].
const SEVERAL: usize = 16;
const LONG_SIDE: usize = 256;

/// Slabs in which each of the [`tensors`] is small, if the product is of that kind.
pub fn slabs(step: &Contract, tuning: Tuning) -> Option<Slabs> {
    let largest = tensors(step).max_by_key(|&own| bytes(step, own))?;
    let suits = match direct_walk(step) {
        Some(walk) => walk == Walk::AcrossOutputs,
        None => casts_short_runs(step) && step.depth.count() < LONG_DOT,
    };
    // Only real floats have kernels for many short sums. Any others would be gathered after the cast.
    let has_kernel = step.batch.is_empty()
        || direct_walk(step).is_none()
        || step.depth.is_empty()
        || matches!(step.accumulator(), DType::F32 | DType::F64);
    if !suits || !has_kernel || step.cost().flops < LEAST_FLOPS {
        return None;
    }
    let most = tuning.copy_bytes.min(CACHED_COPY_BYTES);
    let slabs = Slabs::of(step, largest, bytes(step, largest), most)?;
    let first = &slabs.cut(step)[0];
    tensors(step).all(|own| bytes(first, own) <= most).then_some(slabs)
}

fn casts_short_runs(step: &Contract) -> bool {
    let [short, long] = match step.rows.count() < step.columns.count() {
        true => [&step.rows, &step.columns],
        false => [&step.columns, &step.rows],
    };
    short.count() <= FEW
        || short.count() <= SEVERAL && (long.count() < LONG_SIDE || short.finest_stride(OUT) == 1)
}

/// Those that do not have the accumulator's dtype.
pub fn tensors(step: &Contract) -> impl Iterator<Item = usize> {
    [LHS, RHS, OUT].into_iter().filter(|&own| step.places[own].dtype != step.accumulator())
}

fn axes(step: &Contract, tensor: usize) -> Vec<Axis<3>> {
    let all = groups(&mut step.clone()).map(|own| own.to_vec()).concat();
    all.into_iter().filter(|axis| axis.strides[tensor] != 0).collect()
}

/// Of a tensor once it is cast.
pub fn bytes(step: &Contract, tensor: usize) -> usize {
    axes(step, tensor)
        .iter()
        .fold(step.accumulator().size(), |all, axis| all.saturating_mul(axis.len))
}

/// Makes a tensor dense in `buffer`, in its own order. Gives the cast to there or, of the result, from there.
pub fn apply(step: &mut Contract, tensor: usize, buffer: BufferId) -> Map {
    let (own, given) = (axes(step, tensor), step.places[tensor]);
    let dense = |stride: isize| {
        let finer = own.iter().filter(|axis| axis.strides[tensor].abs() < stride.abs());
        finer.fold(isize::from(stride != 0), |all, axis| all * axis.len as isize)
    };
    let wide = Place { buffer, offset: 0, dtype: step.accumulator() };
    step.places[tensor] = wide;
    for group in groups(step) {
        *group = group.map(|mut strides| {
            strides[tensor] = dense(strides[tensor]);
            strides
        });
    }
    let both = |axis: &Axis<3>| Axis {
        len: axis.len,
        strides: [axis.strides[tensor], dense(axis.strides[tensor])],
    };
    let cast = own.iter().map(both).collect::<Axes<2>>().in_order_of(1);
    match tensor {
        OUT => Map::copy(wide, given, &cast.map(|[given, dense]| [dense, given])),
        _ => Map::copy(given, wide, &cast),
    }
}
