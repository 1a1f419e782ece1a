//! A scan as a loop step. Sequences and collections are windows that move along their axes. A state has
//! two halves that change roles at each step, so states may swap and nothing is copied back.

use super::value::result_type;
use super::{Planner, Typing, Value};
use crate::error::{At, Result, error};
use crate::limits;
use crate::memory::ALIGNMENT;
use crate::plan::axis_index;
use crate::program::{Builder, Expr, View, Window};
use crate::tensor::{Axes, Axis, DType, Layout, Shown, TensorType};

/// With fewer steps than this a product gains little from leaving the loop.
const HOISTED_STEPS: usize = 4;
/// The most that the results of a scan's hoisted products may take.
const HOISTED_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Direction {
    pub axis: i64,
    pub reverse: bool,
}

pub struct Signature {
    pub initial: Vec<Value>,
    pub sequences: Vec<(Value, Direction)>,
    pub collections: Vec<Direction>,
    pub length: Option<usize>,
}

/// Plans one step from the states and the sequences' items. Gives the next states, then what is
/// collected. The outer values that it reads have been [settled](Planner::settle).
pub type Body<'a> = dyn FnMut(&mut Planner, Vec<Value>, Vec<Value>) -> Result<Vec<Value>> + 'a;

enum Attempt {
    Planned(Vec<Value>),
    /// The dtypes that the body gave its untyped states, with which it has to be planned again.
    Retyped(Vec<DType>),
}

impl Planner<'_> {
    /// Gives the final states, then the collections.
    pub fn scan(&mut self, signature: &Signature, body: &mut Body) -> Result<Vec<Value>> {
        let steps = count_steps(signature)?;
        self.open_scans.push(steps);
        limits::check(
            "the depth of scans within scans",
            self.open_scans.len(),
            limits::SCAN_DEPTH,
        )?;
        let in_all = self.open_scans.iter().fold(1usize, |all, &own| all.saturating_mul(own));
        self.scan_steps = self.scan_steps.saturating_add(in_all);
        limits::check("the number of scan steps in all", self.scan_steps, limits::SCAN_STEPS)?;

        let counted = self.scan_steps;
        let mut dtypes: Vec<_> = signature.initial.iter().map(Value::dtype).collect();
        // A dtype spreads to one more state at each attempt, and few chains are longer than this.
        for attempts_left in (0..=signature.initial.len().min(16) + 1).rev() {
            self.scan_steps = counted;
            self.count_planned(1 + signature.initial.len() + signature.sequences.len())?;
            match self.attempt(signature, steps, &dtypes, attempts_left > 0, body)? {
                Attempt::Retyped(found) => dtypes = found,
                Attempt::Planned(results) => {
                    self.open_scans.pop();
                    return Ok(results);
                }
            }
        }
        unreachable!("the last attempt may not retype")
    }

    fn attempt(
        &mut self,
        signature: &Signature,
        steps: usize,
        dtypes: &[DType],
        may_retype: bool,
        body: &mut Body,
    ) -> Result<Attempt> {
        let program = &mut self.program;
        let mut windows = Vec::new();
        let (mut halves, mut states, mut items) = (Vec::new(), Vec::new(), Vec::new());
        for (sequence, direction) in &signature.sequences {
            let whole = program.evaluate(&sequence.expr)?;
            items.push(sequence.seen_as(walk(program, &whole, *direction, &mut windows)?));
        }
        for (index, (initial, &dtype)) in signature.initial.iter().zip(dtypes).enumerate() {
            let own = Halves::new(program, dtype, initial.shape())?;
            let first = initial.exactly(dtype, program).at("initial").at(index).at("states")?;
            program.assign(&own.half(0), &first)?;
            // An untyped state gives way, as its initial value would, until the body has typed it.
            let is_loose = initial.typing != Typing::Typed && dtype == initial.dtype();
            let typing = if is_loose { Typing::Untyped } else { Typing::Typed };
            states.push(Value { expr: own.window(program, 0, steps, &mut windows).into(), typing });
            halves.push(own);
        }

        let mut mark = program.mark();
        let given = self.scoped(|planner| body(planner, states, items))?;
        let (program, (next, collected)) = (&mut self.program, given.split_at(halves.len()));
        let mut found = dtypes.to_vec();
        for (index, (next, initial)) in next.iter().zip(&signature.initial).enumerate() {
            let (own, shape) = (dtypes[index], initial.shape());
            found[index] = match (next.typing, initial.typing) {
                (Typing::Number, _) => result_type(&[Expr::number(own, 0.0).into(), next.clone()]),
                (Typing::Untyped, Typing::Typed) if own.is_inexact() => own,
                _ => next.dtype(),
            };
            if next.shape() != shape
                || (found[index] != own && !(may_retype && initial.typing != Typing::Typed))
            {
                let (before, after) = (Shown(shape), Shown(next.shape()));
                let detail = match next.shape() == shape {
                    true => error!(
                        Invalid,
                        "state {index} is {own} before a step and {} after it, but must keep its dtype",
                        next.dtype()
                    ),
                    false => error!(
                        Invalid,
                        "state {index} has shape {before} before a step and {after} after it, but must keep its shape"
                    ),
                };
                return Err(detail.at("next").at(index).at("states"));
            }
        }
        if found != *dtypes {
            program.take_back(mark);
            return Ok(Attempt::Retyped(found));
        }

        let mut results = Vec::new();
        for (own, next) in halves.iter().zip(next) {
            let target = own.window(program, 1, steps, &mut windows);
            program.settle_in(&target, &next.to(target.dtype)?)?;
            results.push(own.half(steps % 2).into());
        }
        for (index, (value, direction)) in collected.iter().zip(&signature.collections).enumerate()
        {
            let mut shape = value.shape().to_vec();
            shape.insert(
                axis_index(direction.axis, shape.len() + 1, &shape)
                    .at("axis")
                    .at(index)
                    .at("collect")?,
                steps,
            );
            let whole = program.allocate(value.dtype(), &shape)?;
            let target = walk(program, &whole, *direction, &mut windows)?;
            program.settle_in(&target, &value.expr)?;
            results.push(whole.into());
        }
        if steps >= HOISTED_STEPS {
            let room = (self.context.memory.min(self.context.gpu_memory.unwrap_or(usize::MAX))
                / 16)
                .min(HOISTED_BYTES);
            program.hoist_products(&mut mark, &mut windows, signature.sequences.len(), room);
        }
        program.repeat(mark, steps, windows);
        Ok(Attempt::Planned(results))
    }
}

fn count_steps(signature: &Signature) -> Result<usize> {
    let mut steps = signature.length;
    for (index, (sequence, Direction { axis, .. })) in signature.sequences.iter().enumerate() {
        let shape = sequence.shape();
        let len =
            shape[axis_index(*axis, shape.len(), shape).at("axis").at(index).at("sequences")?];
        if let Some(agreed) = steps.replace(len).filter(|&agreed| agreed != len) {
            let detail = error!(
                Invalid,
                "sequence {index} (shape {}) has {len} steps along axis {axis}, but the scan has {agreed}",
                Shown(shape)
            );
            return Err(detail.at(index).at("sequences"));
        }
    }
    steps.ok_or_else(|| error!(Invalid, "a scan with no sequences needs 'length'").at("length"))
}

/// A window on one slice of `whole` after another.
fn walk(
    program: &mut Builder,
    whole: &View,
    direction: Direction,
    windows: &mut Vec<Window>,
) -> Result<View> {
    let axis = axis_index(direction.axis, whole.shape().len(), whole.shape())?;
    let len = whole.shape()[axis];
    let ordered = if direction.reverse {
        whole.slice(axis, len.saturating_sub(1), len, -1)
    } else {
        whole.clone()
    };
    let first = ordered.with_layout(ordered.layout.filter(|other| other != axis));
    let (view, window) = program
        .window(&first, Axes::from_iter([Axis { len, strides: [ordered.layout.strides[axis]] }]));
    windows.push(window);
    Ok(view)
}

/// Room for a state before and after a step.
struct Halves {
    first: View,
    /// From one half to the other, in elements.
    pitch: usize,
}

impl Halves {
    fn new(program: &mut Builder, dtype: DType, shape: &[usize]) -> Result<Self> {
        let ty = TensorType::new(dtype, shape)?;
        let pitch = ty.elements().next_multiple_of(ALIGNMENT / dtype.size());
        Ok(Self { first: program.allocate(dtype, &[2, pitch])?.with_layout(ty.layout()), pitch })
    }

    fn half(&self, which: usize) -> View {
        self.first.with_layout(Layout {
            offset: (which * self.pitch) as isize,
            ..self.first.layout.clone()
        })
    }

    /// Is on half `which` at even steps, and on the other at odd ones.
    fn window(
        &self,
        program: &mut Builder,
        which: usize,
        steps: usize,
        windows: &mut Vec<Window>,
    ) -> View {
        let across = self.pitch as isize * if which == 0 { 1 } else { -1 };
        let walk =
            [Axis { len: steps.div_ceil(2), strides: [0] }, Axis { len: 2, strides: [across] }];
        let (view, window) = program.window(&self.half(which), Axes::from_iter(walk));
        windows.push(window);
        view
    }
}
