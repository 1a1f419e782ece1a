//! Runs a [`Contract`], reading operands and writing results in whatever order they lie.
//!
//! | Kind of shape | Driver |
//! |---|---|
//! | Matrix products, skinny and small ones included | [`blocked`], with [`panels`], [`pairs`] or [`library`] |
//! | Dot products and matrix-vector products along memory | [`direct`], a few outputs at a time |
//! | A matrix times a few vectors, along memory | [`queries`] |
//! | A vector or a few times a matrix, across memory | [`row`] |
//! | Many tiny products | [`tiny`] for the least with AVX-512, and otherwise [`small`] |
//! | Elementwise and outer products, and other sums across memory | [`runs`], after [`nest`] has arranged them |
//! | Small or thin products with their batches innermost | [`runs`] |
//! | Other products in awkward orders | Any of those, after [`relaid`] has copied a tensor in [`slabs`] |
//! | Elementwise and outer products with no long run | [`elementwise`] |
//! | Products with little reuse and dtypes that differ, or are narrow | Any of those, after [`widened`] has cast them in [`slabs`] |
//! | Those that cannot be arranged | [`direct`], an output to a lane |

mod blocked;
mod direct;
mod elementwise;
mod leaves;
mod library;
mod nest;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod panels;
mod queries;
mod relaid;
mod row;
mod runs;
mod slabs;
mod small;
#[cfg(target_arch = "x86_64")]
mod tiny;
mod vector;
mod widened;

use super::cast::same_bits;
use super::cut::Cut;
use super::{Launch, Tuning, map, reduce};
use crate::device::schedule::Lowering;
use crate::program::{BufferId, Contract, Cost, LHS, Map, OUT, RHS, Reduce};
use crate::tensor::{Axes, Axis};
use blocked::Blocked;
use direct::{Direct, Walk};
use elementwise::Elementwise;
use nest::{Nest, SHORTEST_RUN, SMALL_COPY_BYTES};
use queries::Queries;
use relaid::Order;
use row::RowProduct;
use runs::Runs;
use slabs::Slabs;

/// A shorter sum does not pay for adding across a vector.
const LONG_DOT: usize = 16;
/// A run of a sum that is worth a visit to memory.
const AMPLE_DOT: usize = 256;
/// A shorter sum across two orders is quicker to gather than to take in two passes.
const CROSSED_DOT: usize = 1024;
/// The operands of a shorter sum are gathered as quickly as they are copied.
const SHORT_SUM: usize = 8;
/// A run along the result that pays for being taken alone.
const LONG_RUN: usize = 32;
/// A program of so many is not given more for the sake of speed. They are outside the memory budget.
const MANY_KERNELS: usize = 4096;
/// Nothing else proves that two rewrites never undo each other, which would overflow the stack.
const MOST_REWRITES: usize = 6;
/// The longest run of an axis that is interleaved with another, if its length divides well.
const WOVEN_RUN: usize = 32;
/// Enough to fill the lanes with one element of each.
const MANY_BATCHES: usize = 32;

/// The drivers that can cut the depth into parts.
#[derive(Clone, Copy)]
enum Driver {
    Row,
    Direct(Walk),
    Blocked,
}

pub fn lower(step: &Contract, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let step = &with_signed_places(step);
    let may_rewrite = tuning.rewrites < MOST_REWRITES;
    let (nest, tuning) =
        (Nest::of(step, tuning.simd), Tuning { rewrites: tuning.rewrites + 1, ..tuning });
    let has_long_runs = nest.as_ref().and_then(Nest::run).is_some_and(|run| run.len >= LONG_RUN);
    if let Some(launch) =
        small_products(step, tuning).filter(|_| !(has_long_runs && step.depth.is_empty()))
    {
        return lowering.push(launch, &step.places, None);
    }
    if let Some(kernel) = Queries::new(step, tuning) {
        return lowering.push(Launch::new(kernel, tuning), &step.places, None);
    }
    if let Some(axis) = crossing_axis(step).or_else(|| outlying_axis(step)).filter(|_| may_rewrite)
    {
        let len = step.depth[axis].len;
        let (partial, total) = step.in_slices(axis, room_for(len, step, lowering));
        lower(&partial, tuning, lowering);
        return add_up(&total, tuning, lowering);
    }
    let oriented = RowProduct::oriented(step, tuning);
    if let Some(mut nest) = nest.filter(|_| oriented.is_none()) {
        if let Some((axis, piece)) = nest.worth_tiling(tuning.copy_bytes).filter(|_| may_rewrite) {
            let (whole, step) = (axis.len - axis.len % piece, &nest.step(step));
            if whole == axis.len {
                nest = nest.tiled(axis, piece);
            } else if let Some(slabs) = Slabs::parting(step, axis, whole) {
                return lower_in_slabs(step, slabs, tuning, lowering, lower);
            }
        }
        if let Some((arranged, moved)) = nest.arranged(tuning.copy_bytes).filter(|_| may_rewrite) {
            return lower_arranged(step, [nest, arranged], moved, tuning, lowering);
        }
        // A panel does several short rows of an outer product at once.
        let suits_panels =
            step.rows.count().min(step.columns.count()) > 2 && direct_walk(step).is_none();
        if let Some(kernel) = Runs::new(&nest, tuning) {
            if has_long_runs || !suits_panels {
                return lower_runs(kernel, &nest, tuning, lowering);
            }
        } else if step.depth.is_empty()
            && let Some(kernel) = Elementwise::new(&nest, tuning)
        {
            return lowering.push(Launch::new(kernel, tuning), &step.places, None);
        }
    }
    let may_relay = may_rewrite && oriented.is_none() && lowering.kernels() < MANY_KERNELS;
    if may_relay && let Some(slabs) = widened::slabs(step, tuning) {
        return lower_in_slabs(step, slabs, tuning, lowering, lower_widened);
    }
    if may_relay
        && let Some((order, slabs)) = Order::of_crossed_vectors(step, tuning)
            .or_else(|| Order::of_crossed_result(step, tuning))
    {
        return lower_in_slabs(step, slabs, tuning, lowering, lower_relaid(order));
    }
    if may_relay && let Some(slabs) = slabs_to_arrange(step, tuning) {
        return slabs.iter().for_each(|slab| lower(slab, tuning, lowering));
    }
    let suits_as_it_lies = direct_walk(step)
        .is_some_and(|walk| walk == Walk::AlongDepth || step.depth.count() < SHORT_SUM);
    if !suits_as_it_lies
        && may_relay
        && let Some((order, slabs)) = Order::wanted(step, tuning)
    {
        return lower_in_slabs(step, slabs, tuning, lowering, lower_relaid(order));
    }
    let (step, driver) = match &oriented {
        Some(step) => (step, Driver::Row),
        None => (step, direct_walk(step).map_or(Driver::Blocked, Driver::Direct)),
    };
    let parts = match driver {
        Driver::Row => RowProduct::parts(step),
        Driver::Direct(walk) => Direct::parts(step, walk),
        Driver::Blocked => Blocked::parts(step),
    };
    let push = |lowering: &mut Lowering<Launch>, step: &Contract| {
        let launch = match driver {
            Driver::Row => Launch::new(RowProduct::new(step, parts, tuning), tuning),
            Driver::Direct(walk) => Launch::new(Direct::new(step, walk, parts, tuning), tuning),
            Driver::Blocked => Launch::new(Blocked::new(step, parts, tuning), tuning),
        };
        lowering.push(launch, &step.places, None);
    };
    if parts.count() == 1 {
        return push(lowering, step);
    }
    let (partial, total) = step.in_parts(parts.count(), room_for(parts.count(), step, lowering));
    push(lowering, &partial);
    add_up(&total, tuning, lowering);
}

/// Wrapping arithmetic is the same for both signs, and the kernels know only one.
fn with_signed_places(step: &Contract) -> Contract {
    let (mut step, dtype) = (step.clone(), step.accumulator());
    step.places
        .iter_mut()
        .filter(|own| same_bits(own.dtype, dtype))
        .for_each(|own| own.dtype = dtype);
    step
}

fn small_products(step: &Contract, tuning: Tuning) -> Option<Launch> {
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = tiny::TinyProducts::new(step, tuning) {
        return Some(Launch::new(kernel, tuning));
    }
    small::SmallProducts::new(step, tuning).map(|kernel| Launch::new(kernel, tuning))
}

/// Copies the operands that have `moved` before the product, and the result after it.
fn lower_arranged(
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

/// For a product that would be gathered, as its result is too large to be copied whole.
fn slabs_to_arrange(step: &Contract, tuning: Tuning) -> Option<Vec<Contract>> {
    let [larger, _] = by_size(step);
    let has_run =
        step.batch.iter().any(|axis| axis.strides[larger] == 1 && axis.len >= SHORTEST_RUN);
    if !has_run || direct_walk(step) != Some(Walk::AcrossOutputs) {
        return None;
    }
    let bytes = step.outputs().count().saturating_mul(step.accumulator().size());
    let slabs = Slabs::of(step, OUT, bytes, tuning.copy_bytes.min(SMALL_COPY_BYTES))?;
    let slabs = slabs.parts().is_none().then(|| slabs.cut(step)).filter(|all| all.len() > 1)?;
    Nest::of(&slabs[0], tuning.simd)?.arranged(tuning.copy_bytes).map(|_| slabs)
}

fn lower_in_slabs(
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

fn lower_relaid(order: Order) -> impl Fn(&Contract, Tuning, &mut Lowering<Launch>) {
    move |step, tuning, lowering| {
        let (relaid, moving) = order.apply(step, lowering.scratch(order.bytes(step)));
        lower_with_copies(&relaid, &[(order.tensor, moving)], tuning, lowering);
    }
}

fn lower_widened(step: &Contract, tuning: Tuning, lowering: &mut Lowering<Launch>) {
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

fn lower_runs(kernel: Runs, nest: &Nest, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let parts = kernel.parts();
    if parts == 1 {
        return lowering.push(Launch::new(kernel, tuning), &nest.places, None);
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
    lowering.scratch(parts * step.outputs().count() * step.accumulator().size())
}

fn add_up(total: &Reduce, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    reduce::lower(total, for_side_step(total.cost(), tuning), lowering);
}

/// Of a dot product whose operands run along different summed axes, as in `ij,ji->`, one of those.
/// Summing it last lets an operand be transposed tile by tile.
fn crossing_axis(step: &Contract) -> Option<usize> {
    let along = |operand: usize| step.depth.iter().position(|axis| axis.strides[operand] == 1);
    let (left, right) = (along(LHS)?, along(RHS)?);
    let is_dot = step.rows.is_empty() && step.columns.is_empty();
    // The right operand's is the quicker, unless it leaves many partial sums.
    let last = if step.depth[left].len < step.depth[right].len.min(64) { left } else { right };
    (is_dot && left != right && step.depth.count() >= CROSSED_DOT).then_some(last)
}

/// Of a matrix times a vector whose sum is in short runs, as in `bca,ba->c`, the summed axis that lies
/// outside the matrix's rows. Summing that one last lets the matrix be read in order.
fn outlying_axis(step: &Contract) -> Option<usize> {
    let (matrix, rows) = match (&step.rows, &step.columns) {
        (rows, none) if none.is_empty() => (LHS, rows),
        (none, columns) if none.is_empty() => (RHS, columns),
        _ => return None,
    };
    let is_run =
        |axis: &Axis<3>| axis.strides[..OUT] == [1, 1] && (LONG_DOT..AMPLE_DOT).contains(&axis.len);
    let other = 1 - step.depth.iter().position(is_run).filter(|_| step.depth.len() == 2)?;
    // The partial sums have to be small beside the matrix.
    let run_bytes = step.depth[1 - other].len * step.places[matrix].dtype.size();
    let are_few = run_bytes >= 16 * step.accumulator().size()
        && step.outputs().iter().all(|axis| axis.strides[matrix] != 0);
    let lies_outside =
        step.depth[other].strides[matrix].unsigned_abs() > rows.finest_stride(matrix);
    (are_few && lies_outside).then_some(other)
}

/// How to walk a product in which blocking would find too little to reuse.
fn direct_walk(step: &Contract) -> Option<Walk> {
    let (rows, columns, depth) = (step.rows.count(), step.columns.count(), step.depth.count());
    let outputs = step.batch.count() * rows * columns;
    let along_memory = |operand: usize| {
        step.depth.iter().any(|axis| axis.strides[operand] == 1 && axis.len >= LONG_DOT)
    };
    let [larger, smaller] = by_size(step);
    let few = rows.min(columns) <= 2 || rows * columns <= 9;
    if few && along_memory(larger) && (along_memory(smaller) || rows.max(columns) >= 8) {
        return Some(Walk::AlongDepth);
    }
    if (outputs < 8 && depth >= LONG_DOT)
        || interleaved(step).is_some_and(|(own, _)| along_memory(LHS + RHS - own))
    {
        return Some(Walk::AlongDepth);
    }
    let batch_is_finest =
        step.batch.finest_stride(OUT) == 1 || step.batch.finest_stride(larger) == 1;
    // Setting a block up costs as much as gathering this many products.
    let tiny = rows * columns * depth <= 48 && step.batch.count() >= MANY_BATCHES;
    let nothing_to_reuse = rows * columns <= 3 || tiny || (batch_is_finest && (few || depth == 1));
    nothing_to_reuse.then_some(Walk::AcrossOutputs)
}

/// The operands, with the larger first.
fn by_size(step: &Contract) -> [usize; 2] {
    if step.rows.count() >= step.columns.count() { [LHS, RHS] } else { [RHS, LHS] }
}

/// Of dots whose terms lie among those of a few others, as in `nc,n->c`, that operand and how many they are.
fn interleaved(step: &Contract) -> Option<(usize, usize)> {
    let [larger, smaller] = by_size(step);
    let (free, outputs) = ([step.rows.count(), step.columns.count()], step.outputs());
    let of = |own: usize| {
        let len =
            outputs.iter().find(|axis| axis.strides[own] == 1 && axis.len < SHORTEST_RUN)?.len;
        let follows =
            |axis: &Axis<3>| axis.strides[own] == len as isize && axis.len >= 4 * LONG_DOT;
        (free[LHS + RHS - own] == 1 && step.depth.iter().any(follows)).then_some((own, len))
    };
    of(larger).or_else(|| of(smaller))
}

/// Whether `operand` lies along outputs too few to transpose, and is gathered an element at a time.
fn has_tiny_runs(step: &Contract, operand: usize) -> bool {
    step.outputs().iter().any(|axis| axis.strides[operand] == 1 && axis.len < 4)
}

/// `axes` in `first`'s order, but cut and interleaved so that a few hundred consecutive turns use
/// whole cache lines of `second` too, if that runs another way.
fn woven(axes: &Axes<3>, first: usize, second: usize) -> Axes<3> {
    woven_in_runs(axes, first, second, WOVEN_RUN)
}

fn woven_in_runs(axes: &Axes<3>, first: usize, second: usize, longest_run: usize) -> Axes<3> {
    let mut axes = axes.in_order_of(first).to_vec();
    let other = axes.iter().position(|axis| axis.strides[second] == 1);
    if let Some(other) = other.filter(|&other| other + 1 < axes.len()) {
        let (own, other) = (axes.pop().expect("there are two"), axes.remove(other));
        let ([own_outer, own_inner], [other_outer, other_inner]) =
            (split(own, longest_run), split(other, 24));
        axes.extend([other_outer, own_outer, other_inner, own_inner]);
    }
    axes.into_iter().collect()
}

/// An outer axis, and an inner one of at most `most` turns if the length divides well.
fn split(axis: Axis<3>, most: usize) -> [Axis<3>; 2] {
    let divisors = (8..=most).filter(|&inner| axis.len.is_multiple_of(inner));
    let inner = divisors.max_by_key(|&inner| (inner.is_multiple_of(16), inner)).unwrap_or(axis.len);
    axis.split(inner)
}

/// The depth in parts of at least `least`, if the outputs alone give fewer than enough tasks.
fn parts_for(depth: usize, output_tasks: usize, least: usize) -> Cut {
    const ENOUGH_TASKS: usize = 32;
    Cut::into_pieces(depth, (ENOUGH_TASKS / output_tasks).min(depth / least), 256)
}
