//! Writes the steps of an einsum whose labels are bound and whose order is found.

use std::cmp::Reverse;
use std::sync::Arc;

use super::binding::{Binding, Label};
use super::order::Solution;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::plan::Elements;
use crate::program::{Builder, Contract, Precision, Step, View};
use crate::tensor::{Axes, Axis, DType, Shape};

const SHORT_AXIS: usize = 8;
/// In elements.
const SMALL_OPERAND: usize = 4096;

pub struct Contraction<'a> {
    pub binding: &'a Binding,
    pub solution: Arc<Solution>,
    pub dtype: DType,
    /// In which slices are added up.
    pub sum_dtype: DType,
    pub precision: Precision,
    pub cancel: &'a Cancel,
}

impl Contraction<'_> {
    pub fn emit(&self, program: &mut Builder, operands: &[View]) -> Result<View> {
        let result = if self.binding.sizes.contains(&0) {
            program.fill(self.dtype, &self.binding.result_shape(), 0.0)?
        } else if self.solution.cuts.is_empty() {
            self.one_slice(program, operands, &self.binding.sizes, false)?
        } else {
            self.sum_slices(program, operands, &self.every_slice())?
        };
        program.cast(&result, self.dtype)
    }

    /// `sizes` are the labels' within `operands`. A result that `is_partial` is not rounded to a half type.
    pub fn one_slice(
        &self,
        program: &mut Builder,
        operands: &[View],
        sizes: &[usize],
        is_partial: bool,
    ) -> Result<View> {
        let (holders, live) = (vec![0; sizes.len()], operands.len());
        let mut emitter = Emitter { program, contraction: self, sizes, is_partial, holders, live };
        let mut made: Vec<_> = operands
            .iter()
            .zip(&self.binding.inputs)
            .map(|(view, labels)| Some(Operand::new(view, labels)))
            .collect();
        let held = made.iter().flatten().flat_map(|operand| &operand.labels);
        held.chain(&self.binding.output).for_each(|&label| emitter.holders[label] += 1);
        // An input is made ready only when its step comes, so that few such copies are alive at once.
        let take = |emitter: &mut Emitter, made: &mut Vec<Option<Operand>>, id: usize| {
            let operand = made[id].take().expect("each is used once");
            if id < operands.len() { emitter.ready(operand) } else { Ok(operand) }
        };
        for &(left, right) in &self.solution.order {
            self.cancel.check()?;
            let (left, right) =
                (take(&mut emitter, &mut made, left)?, take(&mut emitter, &mut made, right)?);
            made.push(Some(emitter.contract(&left, &right)?));
        }
        let last = take(&mut emitter, &mut made, 2 * operands.len() - 2)?;
        let mut layout = last.view.layout.select([]);
        self.binding.output.iter().for_each(|&label| layout.push(sizes[label], last.stride(label)));
        Ok(last.view.with_layout(layout))
    }
}

/// A view whose axes have different labels and none has length 1.
#[derive(Debug)]
struct Operand {
    view: View,
    labels: Vec<Label>,
}

impl Operand {
    /// An input with repeated labels merged, and without the axes that only broadcast.
    fn new(input: &View, written: &[Label]) -> Self {
        let (mut labels, mut layout) = (Vec::new(), input.layout.select([]));
        for (axis, &label) in written.iter().enumerate() {
            let (len, stride) = (input.layout.shape[axis], input.layout.strides[axis]);
            match labels.iter().position(|&earlier| earlier == label) {
                Some(twin) => layout.strides[twin] += stride,
                None if len == 1 => {}
                None => {
                    labels.push(label);
                    layout.push(len, stride);
                }
            }
        }
        Self { view: input.with_layout(layout), labels }
    }

    /// Zero for a label that the operand lacks.
    fn stride(&self, label: Label) -> isize {
        let axis = self.labels.iter().position(|&own| own == label);
        axis.map_or(0, |axis| self.view.layout.strides[axis])
    }

    fn has(&self, label: Label) -> bool {
        self.labels.contains(&label)
    }

    /// Outermost first.
    fn labels_in_memory_order(&self) -> Vec<Label> {
        let mut labels = self.labels.clone();
        labels.sort_by_key(|&label| Reverse(self.stride(label).abs()));
        labels
    }
}

struct Emitter<'a> {
    program: &'a mut Builder,
    contraction: &'a Contraction<'a>,
    sizes: &'a [usize],
    is_partial: bool,
    /// For each label, how many live operands have it, the result included.
    holders: Vec<usize>,
    live: usize,
}

impl Emitter<'_> {
    /// An input ready to contract: labels that nothing else has are summed away.
    fn ready(&mut self, Operand { mut view, mut labels }: Operand) -> Result<Operand> {
        let dtype = self.contraction.dtype;
        // Steps cast to their accumulator as they read, which for these dtypes is another type.
        if dtype.is_half() || dtype == DType::Bool {
            view = self.program.cast(&view, dtype)?;
        }
        let lone: Vec<_> = labels.iter().map(|&label| self.holders[label] == 1).collect();
        if lone.contains(&true) {
            let stored = self.storage_dtype();
            view = Elements::all(&view, &lone).sum(self.program, dtype, stored)?;
            labels.retain(|&label| self.holders[label] > 1);
        }
        Ok(Operand { view, labels })
    }

    /// Half types are rounded only at the end.
    fn storage_dtype(&self) -> DType {
        let dtype = self.contraction.dtype;
        if dtype.is_half() && (self.live > 1 || self.is_partial) { DType::F32 } else { dtype }
    }

    fn contract(&mut self, lhs: &Operand, rhs: &Operand) -> Result<Operand> {
        self.live -= 1;
        let (shared, rows): (Vec<_>, Vec<_>) =
            lhs.labels.iter().partition(|&&label| rhs.has(label));
        let columns: Vec<_> = rhs.labels.iter().copied().filter(|&label| !lhs.has(label)).collect();
        shared.iter().for_each(|&label: &Label| self.holders[label] -= 1);
        let (batch, depth): (Vec<_>, Vec<_>) = shared.iter().partition(|&&l| self.holders[l] > 1);

        let labels = match self.live {
            1 => self
                .contraction
                .binding
                .output
                .iter()
                .copied()
                .filter(|&l| self.sizes[l] > 1)
                .collect(),
            _ => intermediate_layout(lhs, rhs, &batch),
        };
        let shape: Shape = labels.iter().map(|&label| self.sizes[label]).collect();
        let out = Operand { view: self.program.allocate(self.storage_dtype(), &shape)?, labels };
        let operands = [lhs, rhs, &out];
        let axes = |labels: &[Label]| -> Axes<3> {
            let axis = |&label: &Label| Axis {
                len: self.sizes[label],
                strides: operands.map(|operand| operand.stride(label)),
            };
            labels.iter().map(axis).collect()
        };
        let step = Contract {
            places: operands.map(|operand| operand.view.place()),
            batch: axes(&batch),
            rows: axes(&rows),
            columns: axes(&columns),
            depth: axes(&depth),
            precision: self.contraction.precision,
        };
        self.program.push(Step::Contract(step));
        Ok(out)
    }
}

/// An order of labels for a product in which the larger operand streams through untransposed.
fn intermediate_layout(lhs: &Operand, rhs: &Operand, batch: &[Label]) -> Vec<Label> {
    let lhs_is_larger = lhs.view.layout.elements() >= rhs.view.layout.elements();
    let (large, small) = if lhs_is_larger { (lhs, rhs) } else { (rhs, lhs) };
    let order = large.labels_in_memory_order();
    let batch: Vec<_> = order.iter().copied().filter(|label| batch.contains(label)).collect();
    let of_large: Vec<_> = order.iter().copied().filter(|&label| !small.has(label)).collect();
    let mut of_small = small.labels_in_memory_order();
    of_small.retain(|&label| !large.has(label));
    // Short axes give no long runs to keep, and the CPU needs none if a small operand's labels come last.
    let has_short_axes = large.view.shape().iter().all(|&len| len <= SHORT_AXIS);
    let is_gate =
        has_short_axes && batch.is_empty() && small.view.layout.elements() <= SMALL_OPERAND;
    match order.last() {
        _ if is_gate => [of_large, of_small].concat(),
        finest if finest == batch.last() => [of_large, of_small, batch].concat(),
        finest if finest == of_large.last() => [batch, of_small, of_large].concat(),
        _ => [batch, of_large, of_small].concat(),
    }
}
