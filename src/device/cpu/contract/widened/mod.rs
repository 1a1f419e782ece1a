//! Products whose dtypes no kernel reads as they are, and that would use each element too little to hide its
//! packing. Their tensors are cast first, and the drivers of the accumulator's dtype multiply them.

mod kernel;
mod pieces;

use super::super::Tuning;
use super::direct::Walk;
use super::kinds::{LONG_DOT, direct_walk, interleaved};
use super::leaves::Leaves;
use super::relaid::{CACHED_COPY_BYTES, repays_copies};
use super::slabs::groups;
use crate::program::{BufferId, Contract, LHS, Map, OUT, Place, RHS};
use crate::tensor::{Axes, Axis, DType};
pub use kernel::lower;

/// With more rows and columns than this, a shallow product casts as it packs at little cost.
const FEW: usize = 4;
/// Up to so many, it does only if its tiles' rows follow a side of at least [`LONG_SIDE`].
const SEVERAL: usize = 16;
const LONG_SIDE: usize = 256;
/// With more rows and columns, a product of any depth packs as quickly. `bfloat16` may be packed without a cast.
const THIN: usize = 16;
const THIN_BFLOAT: usize = 8;
/// A dot of so many terms is cast as quickly by its own driver.
const AMPLE_DOT: usize = 512;
/// Of a product's bytes, in the tensors that are cast whole.
const SMALL_SHARE: f64 = 0.125;

/// Whether those that need it are so small that they are best cast whole.
pub fn casts_little(step: &Contract, tuning: Tuning) -> bool {
    let bytes = tensors(step).map(|own| bytes(step, own)).fold(0, usize::saturating_add);
    let most = tuning.copy_bytes.min(CACHED_COPY_BYTES);
    (1..=most).contains(&bytes)
        && bytes as f64 <= SMALL_SHARE * step.cost().bytes
        && repays_copies(step, tuning)
}

/// Whether it has short sums, whose elements would be gathered in any order.
pub fn would_gather(step: &Contract) -> bool {
    match direct_walk(step) {
        Some(walk) => walk == Walk::AcrossOutputs,
        None => casts_short_runs(step) && step.depth.count() < LONG_DOT,
    }
}

/// Whether, as it lies, it would be staged or packed a short row at a time.
pub fn is_thin(step: &Contract, tuning: Tuning) -> bool {
    match direct_walk(step) {
        Some(Walk::AcrossOutputs) => false,
        Some(Walk::AlongDepth) => {
            let is_short = step.depth.count() < AMPLE_DOT;
            match Leaves::reading(step, tuning.simd) {
                Some(leaves) => {
                    interleaved(step).is_some() && (is_short || leaves.item.size() == 1)
                }
                None => is_short || step.rows.count().max(step.columns.count()) > 1,
            }
        }
        None => {
            let is_bfloat = [LHS, RHS].iter().all(|&own| step.places[own].dtype == DType::BF16);
            step.rows.count().min(step.columns.count())
                <= if is_bfloat { THIN_BFLOAT } else { THIN }
        }
    }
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
