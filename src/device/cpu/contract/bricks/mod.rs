//! Products in any order of axes, a brick at a time. A brick is a piece of every axis, such that each tensor's
//! share of it lies in long runs and all three fit in cache.
//!
//! Each lane of a vector takes a part of one axis, and does just what the others do. A tensor's stage is a copy of its share
//! with a whole vector for each element of a lane. It is filled by transposing squares, whose rows are plain runs from each lane,
//! whatever axes those cross. The arithmetic then finds its vectors by tables.

mod kernel;
mod layout;
mod rival;
mod shape;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::super::{Launch, Tuning};
use super::leaves::Leaves;
use super::passing;
use super::stages::lower_in_parts;
use crate::device::lowering::Lowering;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::Axis;
use kernel::Bricklayer;
use shape::{MOST_AXES, Shape};

/// Of choosing a shape and making its tables.
const START_CYCLES: f64 = 1e5;
/// The shorter side of a product of narrow matrices. With less, nothing is packed, and with more, packing pays.
const NARROW_SIDES: Range<usize> = 9..64;

pub struct Bricks {
    step: Contract,
    shape: Shape,
    leaves: Leaves,
}

impl Bricks {
    /// If they should be quicker than the other drivers.
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let leaves = Leaves::new(step.accumulator(), tuning.simd);
        if tuning.simd.bytes() <= 16 || has_own_driver(step, tuning) {
            return None;
        }
        let [usual, lost] = rival::cycles(step, &axes_of(step)?, &leaves);
        // The estimates are too rough to tell a smaller gain, and the other drivers are tuned for such orders.
        if lost < START_CYCLES + usual / 9.0 {
            return None;
        }
        let plan = |step: Contract| {
            let stored = step.places.map(|own| own.dtype);
            let (shape, cycles) =
                Shape::best(&axes_of(&step)?, stored, &leaves, tuning.copy_bytes)?;
            Some((Self { step, shape, leaves }, cycles))
        };
        let plans = [step.clone(), step.transposed()].into_iter().filter_map(plan);
        let (bricks, cycles) = plans.min_by(|a, b| a.1.total_cmp(&b.1))?;
        (cycles + START_CYCLES < usual + lost).then_some(bricks)
    }

    pub fn lower(self, tuning: Tuning, lowering: &mut Lowering<Launch>) {
        let Self { step, mut shape, leaves } = self;
        let parts = shape.tasks().0;
        lower_in_parts(&step, parts, tuning, lowering, |&Contract { places, .. }, lowering| {
            if parts.count() > 1 {
                shape.stored[OUT] = places[OUT].dtype;
                let mut stride = 1;
                for axis in shape.axes.iter_mut().rev().filter(|axis| axis.strides[OUT] != 0) {
                    (axis.strides[OUT], stride) = (stride, stride * axis.len as isize);
                }
            }
            let kernel = Bricklayer::new(places, shape, leaves, tuning.simd);
            lowering.push(Launch::new(kernel, tuning), &places, None);
        });
    }
}

/// Whether the other drivers are made for such a product, which the estimates do not know.
fn has_own_driver(step: &Contract, tuning: Tuning) -> bool {
    let side = step.rows.count().min(step.columns.count());
    // Those for vectors and for elementwise and outer products cast in registers.
    let is_matrix = side > 1 && !step.depth.is_empty();
    let casts = step.places.iter().any(|own| own.dtype != step.accumulator());
    let packs_slowly = NARROW_SIDES.contains(&side)
        && [LHS, RHS].into_iter().all(|own| rival::packs_slowly(step, own));
    (casts && !is_matrix)
        || (is_plain(step) && (!packs_slowly || passing::oriented(step, tuning).is_some()))
}

/// Whether each tensor is whole matrices, one after another.
fn is_plain(step: &Contract) -> bool {
    let groups = [&step.rows, &step.columns, &step.depth];
    let is_inside_batches = |axis: &Axis<3>| {
        (0..3).all(|own| axis.strides[own].unsigned_abs() < step.batch.finest_stride(own))
    };
    step.batch.len() <= 1
        && groups.iter().all(|own| own.len() <= 1 && own.iter().all(is_inside_batches))
}

/// In the order of partial results, and then the depth. None unless two tensors or all move forward along each.
fn axes_of(step: &Contract) -> Option<Vec<Axis<3>>> {
    let axes = [&step.batch[..], &step.rows, &step.columns, &step.depth].concat();
    let suits = |Axis { strides, .. }: &Axis<3>| {
        strides.iter().all(|&own| own >= 0) && strides.iter().filter(|&&own| own > 0).count() >= 2
    };
    (axes.len() <= MOST_AXES && axes.iter().all(suits)).then_some(axes)
}
