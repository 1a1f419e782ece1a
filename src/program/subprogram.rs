//! The part of an unfinished program that computes one value, for a planner that needs that value.

use std::collections::HashSet;

use super::{Output, Program, Step, View, sum_over};
use crate::tensor::{DType, TensorType};

/// Held and gone through together. A subprogram runs on the planner's thread, outside the budget.
const MOST_BYTES: f64 = 16e6;

impl Program {
    /// The program whose result is the whole buffer of `view`, with the inputs that it does not need
    /// made empty. `None` if that depends on a loop, or is too much work to do while planning.
    pub fn subprogram(&self, view: &View) -> Option<Self> {
        let (mut needed, mut unwritten) =
            (HashSet::from([view.buffer]), HashSet::from([view.buffer]));
        let mut steps = Vec::new();
        for step in self.steps.iter().rev() {
            if matches!(step, Step::Loop(own) if own.windows.iter().any(|window| needed.contains(&window.target.buffer)))
            {
                return None;
            }
            let places = step.places();
            if let Some((written, read)) =
                places.split_last().filter(|(written, _)| needed.contains(&written.buffer))
            {
                unwritten.remove(&written.buffer);
                unwritten.extend(
                    read.iter().map(|place| place.buffer).filter(|&buffer| needed.insert(buffer)),
                );
                steps.push(step.clone());
            }
        }
        steps.reverse();
        // What nothing writes is an input, or else the window of a loop that is being planned.
        let in_loop =
            unwritten.iter().any(|&buffer| buffer >= self.inputs.len() && self.buffers[buffer] > 0);
        let held: f64 = needed.iter().map(|&buffer| self.buffers[buffer] as f64).sum();
        let work = sum_over(&steps, &|step| step.cost().bytes + step.cost().flops / 16.0);
        let nothing = TensorType::new(DType::Bool, &[0]).ok()?;
        let input = |(index, ty): (usize, &TensorType)| {
            if needed.contains(&index) { ty.clone() } else { nothing.clone() }
        };
        let output = Output {
            name: "value".into(),
            buffer: view.buffer,
            ty: TensorType::new(view.dtype, view.shape()).ok()?,
        };
        (!in_loop && held + work <= MOST_BYTES).then(|| Self {
            inputs: self.inputs.iter().enumerate().map(input).collect(),
            buffers: self.buffers.clone(),
            steps,
            outputs: vec![output],
            refusals: self.refusals.clone(),
        })
    }
}
