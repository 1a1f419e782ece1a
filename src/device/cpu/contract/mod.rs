//! Runs a [`Contract`], reading operands and writing results in whatever order they lie.
//!
//! | Kind of shape, about in the order that they are tried | Driver |
//! |---|---|
//! | A real matrix times a complex one | Any, after [`parts`] has made the product real |
//! | Several rows times a stack of matrices | [`blocked`], after [`stack`] has made batches of those |
//! | Short rows, each times a factor of its own | [`scaling`] |
//! | Sets of points, each times a small matrix or summed into one | [`points`] |
//! | Many tiny products | [`tiny`] for the least with AVX-512, and otherwise [`small`] |
//! | A matrix or a few rows times a few vectors, along memory | [`queries`] |
//! | A large tensor times a small matrix, into rows of the result | [`gate`] |
//! | Large ones with short runs, crossed axes or interleaved batches, if an estimate says that those below would be slower | [`bricks`] |
//! | Tiny products in other dtypes or orders, and others with a few cells beside one long axis | [`planes`] |
//! | Elementwise and outer products, and other sums across memory | [`runs`], after [`nest`] has arranged them |
//! | Small or thin products with their batches innermost | [`runs`] |
//! | Other products in awkward orders | Any, after [`relaid`] has copied a tensor in [`slabs`] |
//! | Elementwise and outer products with no long run | [`elementwise`] |
//! | Thin products whose dtypes differ, or are narrow | Any, on slabs that [`widened`] has cast |
//! | Matrix products, skinny and small ones included | [`blocked`], with [`panels`], [`pairs`] or [`library`] |
//! | Several rows times a large matrix, across memory | [`blocked`], with [`passing`] |
//! | A matrix times its own transpose | [`blocked`], for the half that [`symmetry`] leaves |
//! | Dot products and matrix-vector products along memory | [`direct`], a few outputs at a time |
//! | A vector or a few times a matrix, across memory | [`row`], unless its rows are short or the result is large |
//! | Products with little reuse that cannot be arranged | [`direct`], an output to a lane |

mod block;
mod blocked;
mod bricks;
mod direct;
mod elementwise;
mod gate;
#[cfg(target_arch = "x86_64")]
mod items;
mod kinds;
mod leaves;
mod library;
mod nest;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod panels;
mod parts;
mod passing;
mod planes;
#[cfg(target_arch = "x86_64")]
mod points;
mod queries;
mod relaid;
mod row;
mod runs;
#[cfg(target_arch = "x86_64")]
mod scaling;
mod slabs;
mod small;
mod stack;
mod stages;
mod symmetry;
#[cfg(target_arch = "x86_64")]
mod tiny;
mod vector;
mod weave;
mod widened;

use super::cast::same_bits;
use super::cut::Cut;
use super::{Launch, Tuning};
use crate::device::lowering::Lowering;
use crate::program::{Contract, OUT};
use blocked::Blocked;
use bricks::Bricks;
use direct::{Direct, Walk};
use elementwise::Elementwise;
use gate::Gate;
use kinds::{by_size, crossing_axis, direct_walk, has_short_rows, outlying_axis};
use nest::{Nest, SHORTEST_RUN, SMALL_COPY_BYTES};
use planes::Planes;
use relaid::Order;
use row::RowProduct;
use runs::Runs;
use slabs::Slabs;
pub use stages::add_up;
use stages::{
    lower_arranged, lower_in_parts, lower_in_slabs, lower_in_slices, lower_relaid, lower_runs,
    lower_widened,
};

/// The operands of a shorter sum are gathered as quickly as they are copied.
const SHORT_SUM: usize = 8;
/// A run along the result that pays for being taken alone.
const LONG_RUN: usize = 32;
/// A program of so many is not given more for the sake of speed. They are outside the memory budget.
const MANY_KERNELS: usize = 4096;
/// Nothing else proves that two rewrites never undo each other, which would overflow the stack.
const MOST_REWRITES: usize = 6;

/// The drivers that can cut the depth into parts.
#[derive(Clone, Copy)]
enum Driver {
    Row,
    Direct(Walk),
    Passing,
    Blocked,
}

pub fn lower(step: &Contract, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let step = &parts::real_product(step, tuning).unwrap_or_else(|| with_signed_places(step));
    let batched = stack::as_batches(step, tuning);
    let step = batched.as_ref().unwrap_or(step);
    let may_rewrite = tuning.rewrites < MOST_REWRITES;
    let (nest, tuning) =
        (Nest::of(step, tuning.simd), Tuning { rewrites: tuning.rewrites + 1, ..tuning });
    if may_rewrite && widened::casts_little(step, tuning) {
        return lower_widened(step, tuning, lowering);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(nest) = &nest
        && let Some(kernel) = scaling::Scaling::new(nest, tuning)
    {
        lowering.push(Launch::new(kernel, tuning), &step.places, None);
        return lowering.allow(nest.overwrite());
    }
    let has_long_runs = nest
        .as_ref()
        .and_then(Nest::run)
        .is_some_and(|run| run.len >= LONG_RUN.min(tuning.simd.bytes().max(32) / 2));
    let small = small_products(step, tuning).filter(|_| !(has_long_runs && step.depth.is_empty()));
    #[cfg(target_arch = "x86_64")]
    if points::lower(step, small.is_some(), tuning, lowering) {
        return;
    }
    if let Some(launch) = small {
        return lowering.push(launch, &step.places, None);
    }
    if queries::lower(step, tuning, lowering) {
        return;
    }
    let gate = Gate::new(step, tuning);
    // Only batches can put a gate's tensor in an order that it reads badly.
    if (gate.is_none() || !step.batch.is_empty())
        && let Some(bricks) = Bricks::new(step, tuning)
    {
        return bricks.lower(tuning, lowering);
    }
    if let Some(kernel) = gate {
        return lowering.push(Launch::new(kernel, tuning), &step.places, None);
    }
    if let Some(axis) =
        crossing_axis(step).or_else(|| outlying_axis(step, tuning)).filter(|_| may_rewrite)
    {
        return lower_in_slices(step, axis, tuning, lowering);
    }
    let oriented = RowProduct::oriented(step, tuning).filter(|own| {
        passing::oriented(own, tuning).is_none() || !passing::beats_rows(own, tuning)
    });
    if oriented.is_none()
        && let Some(kernel) = Planes::new(step, tuning)
    {
        return lowering.push(Launch::new(kernel, tuning), &step.places, None);
    }
    if oriented.is_none() && has_short_rows(step, tuning.simd) {
        return lower_as_it_lies(step, None, tuning, lowering);
    }
    let may_relay = may_rewrite && oriented.is_none() && lowering.kernels() < MANY_KERNELS;
    if let Some(mut nest) = nest.filter(|_| oriented.is_none()) {
        if let Some((axis, piece)) = nest.worth_tiling(tuning.copy_bytes).filter(|_| may_relay) {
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
        // A panel does several short rows of an outer product at once, but has to cast narrow ones.
        let suits_panels = step.rows.count().min(step.columns.count()) > 2
            && direct_walk(step).is_none()
            && nest.leaves.item == nest.leaves.dtype;
        if let Some(kernel) = Runs::new(&nest, tuning) {
            if has_long_runs || !suits_panels {
                return lower_runs(kernel, &nest, tuning, lowering);
            }
        } else if step.depth.is_empty()
            && let Some(kernel) = Elementwise::new(&nest, tuning)
        {
            lowering.push(Launch::new(kernel, tuning), &step.places, None);
            return lowering.allow(nest.overwrite());
        }
    }
    if may_relay && widened::would_gather(step) && widened::lower(step, tuning, lowering) {
        return;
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
    lower_as_it_lies(step, oriented, tuning, lowering);
}

/// `oriented` is the step as [`RowProduct`] takes it, if it does.
fn lower_as_it_lies(
    step: &Contract,
    oriented: Option<Contract>,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) {
    let passing = passing::oriented(step, tuning);
    let (step, driver) = match (&oriented, direct_walk(step), &passing) {
        (Some(step), ..) => (step, Driver::Row),
        (_, Some(walk), _) => (step, Driver::Direct(walk)),
        (.., Some(step)) => (step, Driver::Passing),
        _ => (step, Driver::Blocked),
    };
    if matches!(driver, Driver::Direct(_) | Driver::Blocked)
        && widened::is_thin(step, tuning)
        && widened::lower(step, tuning, lowering)
    {
        return;
    }
    let parts = match driver {
        Driver::Row => RowProduct::parts(step),
        Driver::Direct(walk) => Direct::parts(step, walk),
        Driver::Passing => passing::parts(step),
        Driver::Blocked => Blocked::parts(step),
    };
    lower_in_parts(step, parts, tuning, lowering, |step, lowering| {
        let launch = match driver {
            Driver::Row => Launch::new(RowProduct::new(step, parts, tuning), tuning),
            Driver::Direct(walk) => Launch::new(Direct::new(step, walk, parts, tuning), tuning),
            Driver::Passing => Launch::new(Blocked::passing(step, parts, tuning), tuning),
            Driver::Blocked => return Blocked::lower(step, parts, tuning, lowering),
        };
        lowering.push(launch, &step.places, None);
    });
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

/// For a product that would be gathered, as its result is too large to be copied whole.
fn slabs_to_arrange(step: &Contract, tuning: Tuning) -> Option<Vec<Contract>> {
    let [larger, _] = by_size(step);
    let has_run =
        step.batch.iter().any(|axis| axis.strides[larger] == 1 && axis.len >= SHORTEST_RUN);
    if !has_run || direct_walk(step) != Some(Walk::AcrossOutputs) {
        return None;
    }
    let bytes = step.sum_bytes();
    let slabs = Slabs::of(step, OUT, bytes, tuning.copy_bytes.min(SMALL_COPY_BYTES))?;
    let slabs = slabs.parts().is_none().then(|| slabs.cut(step)).filter(|all| all.len() > 1)?;
    Nest::of(&slabs[0], tuning.simd)?.arranged(tuning.copy_bytes).map(|_| slabs)
}

/// The depth in parts of at least `least`, if the outputs alone give fewer than enough tasks.
fn parts_for(depth: usize, output_tasks: usize, least: usize) -> Cut {
    const ENOUGH_TASKS: usize = 32;
    Cut::into_pieces(depth, (ENOUGH_TASKS / output_tasks).min(depth / least), 256)
}
