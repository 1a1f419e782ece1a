//! Lowers a product as several kernels: the copies before it, its slabs or parts, and the sum of those.

use super::super::cut::Cut;
use super::super::{Launch, Tuning, map, reduce};
use super::nest::Nest;
use super::relaid::Order;
use super::runs::Runs;
use super::slabs::Slabs;
use super::{lower, widened};
use crate::device::lowering::Lowering;
use crate::program::{BufferId, Contract, Cost, LHS, Map, OUT, RHS, Reduce};

/// Copies the operands that have `moved` before the product, and the result after it.
pub fn lower_arranged(
    step: &Contract,
    [given, mut nest]: [Nest; 2],
    moved: [bool; 3],
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) {
    for own in (0..3).filter(|&own| moved[own]) {
        nest.move_to(own, lowering.scratch(nest.moved_bytes(own)));
    }
    for own in [LHS, RHS].into_iter().filter(|&own| moved[own]) {
        copy(&given.copy(&nest, own), tuning, lowering);
    }
    lower(&nest.step(step), tuning, lowering);
    match moved[OUT] {
        true if nest.elements(OUT) == given.elements(OUT) => {
            copy(&nest.copy(&given, OUT), tuning, lowering)
        }
        true => add_up(&nest.total(&given, 1), tuning, lowering),
        false => {}
    }
}

/// For a driver that cuts the depth itself. It is given the step that writes the first part.
pub fn lower_in_parts(
    step: &Contract,
    parts: Cut,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
    push: impl FnOnce(&Contract, &mut Lowering<Launch>),
) {
    if parts.count() == 1 {
        return push(step, lowering);
    }
    let (partial, total) = step.in_parts(parts.count(), room_for(parts.count(), step, lowering));
    push(&partial, lowering);
    add_up(&total, tuning, lowering);
}

/// Sums one axis of the depth last.
pub fn lower_in_slices(
    step: &Contract,
    axis: usize,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) {
    let (partial, total) = step.in_slices(axis, room_for(step.depth[axis].len, step, lowering));
    lower(&partial, tuning, lowering);
    add_up(&total, tuning, lowering);
}

pub fn lower_in_slabs(
    step: &Contract,
    slabs: Slabs,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
    lower_slab: impl Fn(&Contract, Tuning, &mut Lowering<Launch>),
) {
    let in_parts = slabs.parts().map(|parts| step.in_parts(parts, room_for(parts, step, lowering)));
    for slab in slabs.cut(in_parts.as_ref().map_or(step, |(partial, _)| partial)) {
        lower_slab(&slab, tuning, lowering);
    }
    if let Some((_, total)) = in_parts {
        add_up(&total, tuning, lowering);
    }
}

pub fn lower_relaid(order: Order) -> impl Fn(&Contract, Tuning, &mut Lowering<Launch>) {
    move |step, tuning, lowering| {
        let (relaid, moving) = order.apply(step, lowering.scratch(order.bytes(step)));
        lower_with_copies(&relaid, &[(order.tensor, moving)], tuning, lowering);
    }
}

pub fn lower_widened(step: &Contract, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let mut wide = step.clone();
    let cast =
        |own| (own, widened::apply(&mut wide, own, lowering.scratch(widened::bytes(step, own))));
    let casts: Vec<_> = widened::tensors(step).map(cast).collect();
    lower_with_copies(&wide, &casts, tuning, lowering);
}

/// Each copy is with the tensor that it moves.
fn lower_with_copies(
    step: &Contract,
    copies: &[(usize, Map)],
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) {
    copies.iter().filter(|own| own.0 != OUT).for_each(|own| copy(&own.1, tuning, lowering));
    lower(step, tuning, lowering);
    copies.iter().filter(|own| own.0 == OUT).for_each(|own| copy(&own.1, tuning, lowering));
}

pub fn lower_runs(kernel: Runs, nest: &Nest, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let parts = kernel.parts();
    if parts == 1 {
        lowering.push(Launch::new(kernel, tuning), &nest.places, None);
        return lowering.allow(nest.overwrite());
    }
    let mut partial = nest.clone().densely(OUT, usize::MAX);
    partial.move_to(OUT, lowering.scratch(parts * nest.moved_bytes(OUT)));
    let kernel = kernel.into_parts(&partial);
    lowering.push(Launch::new(kernel, tuning), &partial.places, None);
    add_up(&partial.total(nest, parts), tuning, lowering);
}

fn copy(step: &Map, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    map::lower(step, for_side_step(step.cost(), tuning), lowering);
}

fn for_side_step(cost: Cost, tuning: Tuning) -> Tuning {
    Tuning { threads: if cost.bytes > 5e5 { tuning.threads } else { 1 }, prefetch: false, ..tuning }
}

fn room_for(parts: usize, step: &Contract, lowering: &mut Lowering<Launch>) -> BufferId {
    lowering.scratch(step.sum_bytes().saturating_mul(parts))
}

pub fn add_up(total: &Reduce, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    reduce::lower(total, for_side_step(total.cost(), tuning), lowering);
}
