//! One program for several jobs that differ only in the data of some inputs.

use super::{BufferId, LHS, MAP_INPUTS, Map, OUT, Place, Program, RHS, Step};
use crate::error::{Result, error};
use crate::tensor::{Axes, Axis, TensorType};

impl Program {
    /// For each buffer, whether any of it depends on these inputs. The program has no loop.
    pub fn depending_on(&self, inputs: &[BufferId]) -> Vec<bool> {
        let mut depends = vec![false; self.buffers.len()];
        inputs.iter().for_each(|&input| depends[input] = true);
        for places in self.steps.iter().map(Step::places) {
            let written = places[places.len() - 1].buffer;
            depends[written] = places.iter().any(|place| depends[place.buffer]);
        }
        depends
    }

    /// Each buffer that depends on the `varying` inputs becomes `count` of them, and its tensor gains a first
    /// axis. The other buffers are computed once. The program has no loop.
    pub fn stacked(&self, varying: &[BufferId], count: usize) -> Result<Self> {
        let (varies, mut stacked) = (self.depending_on(varying), self.clone());
        for (_, bytes) in stacked.buffers.iter_mut().enumerate().filter(|own| varies[own.0]) {
            *bytes = bytes.checked_mul(count).ok_or_else(|| error!(TooLarge, "too many jobs"))?;
        }
        let outputs = stacked.outputs.iter_mut().map(|output| (output.buffer, &mut output.ty));
        for (buffer, ty) in stacked.inputs.iter_mut().enumerate().chain(outputs) {
            if varies[buffer] {
                *ty = TensorType::new(ty.dtype, &[&[count], ty.shape()].concat())?;
            }
        }
        let stride = |place: Place| match varies[place.buffer] {
            true => (self.buffers[place.buffer] / place.dtype.size()) as isize,
            false => 0,
        };
        for step in &mut stacked.steps {
            if step.places().last().is_some_and(|written| varies[written.buffer]) {
                repeat(step, count, stride);
            }
        }
        Ok(stacked)
    }
}

/// Gives the step an outermost axis, along which each place moves by its `stride`.
fn repeat(step: &mut Step, count: usize, stride: impl Fn(Place) -> isize) {
    fn wrap<const N: usize>(axes: &mut Axes<N>, len: usize, strides: [isize; N]) {
        *axes = Axes::from_iter([Axis { len, strides }]).around(axes);
    }
    match step {
        Step::Map(map) => {
            let mut strides = [0; MAP_INPUTS + 1];
            strides.iter_mut().zip(&map.inputs).for_each(|(own, &input)| *own = stride(input));
            strides[Map::OUTPUT] = stride(map.output);
            wrap(&mut map.axes, count, strides);
        }
        Step::Reduce(own) => {
            let strides = [stride(own.input), stride(own.output), own.mask.map_or(0, &stride)];
            wrap(&mut own.kept, count, strides);
        }
        Step::Contract(product) => {
            let strides = [LHS, RHS, OUT].map(|own| stride(product.places[own]));
            let axes = match (strides[LHS], strides[RHS]) {
                (1.., 0) => &mut product.rows,
                (0, 1..) => &mut product.columns,
                _ => &mut product.batch,
            };
            wrap(axes, count, strides);
        }
        Step::Prefix(own) => wrap(&mut own.kept, count, [own.input, own.output].map(stride)),
        Step::TopK(own) => wrap(&mut own.kept, count, [own.input, own.output].map(stride)),
        Step::Gather(own) => wrap(&mut own.axes, count, own.places.map(stride)),
        Step::Loop(_) | Step::Scatter(_) => unreachable!("no such program is stacked"),
    }
}
