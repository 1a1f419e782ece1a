//! Runs a [`Prefix`] on the lanes of the reductions' folds, finishing after every element.
//!
//! A long axis with too few lanes beside it is cut into segments, which become lanes. A reduction folds
//! each segment, [`Carry`] turns those states into what precedes each, and the pass starts from them.

mod carry;
mod integers;
mod pass;
mod tiling;

use std::sync::Arc;

use super::super::{Launch, Tuning};
use super::folds::{self, Needs};
use super::lanes::LaneFold;
use super::parts;
use crate::device::lowering::Lowering;
use crate::device::overwrite::Overwrite;
use crate::program::{Place, Prefix, Reduce};
use crate::tensor::{Axes, Axis, DType};
use carry::{Carry, Seeds, Stored};
use integers::IntegerRows;
use pass::Pass;

/// Each costs a turn of the carry, on one thread.
const MOST_SEGMENTS: usize = 256;
/// A lane of fewer operations is done before a reduction and a carry could be.
const WORTH_CUTTING: f64 = 70e3;

pub fn lower(step: &Prefix, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    if let Some(real) = parts::running_sum(step) {
        return lower(&real, tuning, lowering);
    }
    let fold: Arc<dyn LaneFold> = folds::choose(&step.method, Needs::STATES, tuning.simd).into();
    let (kept, places) = (step.kept.in_order_of(0), [step.input, step.output]);
    let step = &Prefix { kept, ..step.clone() };
    let pass = |step: &Prefix, seeds: Option<Seeds>, lowering: &mut Lowering<Launch>| {
        let starts = seeds.as_ref().map(|own| own.stored.buffer);
        let Some(kernel) = IntegerRows::new(step, seeds.clone(), tuning) else {
            // Its threads may share rows, and would be up to 3 times as slow if they wrote what the others prefetch.
            let kernel = Pass::new(step, seeds, fold.clone(), tuning);
            return lowering.push(Launch::new(kernel, tuning), &places, starts);
        };
        lowering.push(Launch::new(kernel, tuning), &places, starts);
        lowering.allow(Overwrite::by_elements(&places, &[&step.kept[..], &[step.along]].concat()));
    };
    let Some((count, len)) = segments(step, tuning) else {
        return pass(step, None, lowering);
    };

    // Strides of the input, of the output and of the states, which have a row for each segment.
    let (kept, width) =
        (step.kept.map(|[input, output]| [input, output, 0]).with_dense(2, 1), step.kept.count());
    let [across, along] = step.along.split(len);
    let across =
        Axis { len: count, strides: [across.strides[0], across.strides[1], width as isize] };
    let lanes = Axes::from_iter([across]).around(&kept).in_order_of(0);
    let segments = Prefix { kept: lanes.map(|[input, output, _]| [input, output]), along, ..*step };
    let [totals, starts] = [count, count + 1].map(|rows| Stored {
        buffer: lowering.scratch(rows * width * 8 * step.method.state_words()),
        count: rows * width,
    });
    let folded = Place { buffer: totals.buffer, offset: 0, dtype: DType::F64 };
    super::lower(&states_of(&segments, &lanes, folded), tuning, lowering);
    let carry = Carry { fold: fold.clone(), simd: tuning.simd, totals, starts, width };
    lowering.push(Launch::new(carry, tuning), &[folded], Some(starts.buffer));
    let seeds = Seeds { stored: starts, first: 0, cells: lanes.of(2) };
    pass(&segments, Some(seeds), lowering);

    if count * len < step.along.len {
        let along = Axis { len: step.along.len - count * len, ..along };
        let rest = Prefix { along, ..moved(step, count * len) };
        let seeds = Seeds { stored: starts, first: totals.count, cells: kept.of(2) };
        pass(&rest, Some(seeds), lowering);
    }
}

/// How many there are, and their length. None if the lanes are short, or are enough to fill vectors and, for a
/// large tensor, to share between threads.
fn segments(step: &Prefix, tuning: Tuning) -> Option<(usize, usize)> {
    let (width, len) = (step.kept.count(), step.along.len);
    let enough = match step.kept.inner().strides[0] {
        // These are exact, so the threads may decide.
        _ if IntegerRows::new(step, None, tuning).is_some() => tuning.threads,
        _ if width * len < 1 << 18 => 16,
        // Each thread needs long runs of them.
        1 => 512,
        _ => 128,
    };
    if width >= enough || step.cost().operations < WORTH_CUTTING * width as f64 {
        return None;
    }
    let wanted = (len >> 12).min(MOST_SEGMENTS / width).max(64).min(len.isqrt());
    let (count, segment) = (1 << wanted.ilog2(), len >> wanted.ilog2());
    // Long ones are an odd number of cache lines, to stay out of each other's cache sets.
    Some((count, if segment < 1024 { segment } else { 16 * ((segment / 16 - 1) | 1) }))
}

/// With its first element so many turns further along.
fn moved(step: &Prefix, turns: usize) -> Prefix {
    let [input, output] = [(step.input, 0), (step.output, 1)].map(|(place, side)| Place {
        offset: place.offset + turns as isize * step.along.strides[side],
        ..place
    });
    Prefix { input, output, ..step.clone() }
}

/// The same elements, from last to first.
fn reversed(step: &Prefix) -> Prefix {
    let along = Axis { strides: step.along.strides.map(|stride| -stride), ..step.along };
    Prefix { along, ..moved(step, along.len - 1) }
}

/// The reduction that gives the state of each lane after its last element.
fn states_of(step: &Prefix, lanes: &Axes<3>, output: Place) -> Reduce {
    let step = if step.along.strides[0] < 0 { &reversed(step) } else { step };
    Reduce {
        method: step.method,
        input: step.input,
        mask: None,
        output,
        kept: lanes.map(|[input, _, state]| [input, state, 0]),
        reduced: Axes::from_iter([Axis { strides: [step.along.strides[0], 0], ..step.along }]),
        gives_states: true,
    }
}
