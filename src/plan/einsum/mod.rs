//! Plans an einsum: binds its labels, finds an order, and writes one step for each pair.

mod binding;
mod emit;
mod equation;
mod order;
mod path;
mod report;
mod slices;

use std::sync::Arc;

use binding::Binding;
use emit::Contraction;
pub use equation::{Equation, Term};
use order::{Goal, Solution};
pub use order::{Optimize, OrderCache};
pub use report::Report;

use super::{Context, Planning, RESULT};
use crate::error::{At, Result};
use crate::limits;
use crate::program::{Builder, Plan, Precision, Program, View};
use crate::tensor::{DType, TensorType};

/// With no more operands than this, a search takes less time than a look in the cache.
const QUICK: usize = 6;
/// Slices are the turns of a loop, as a scan's steps are, and have the same limit.
const MOST_SLICES: f64 = limits::SCAN_STEPS as f64;

#[derive(Clone, Debug, Hash)]
pub struct Einsum {
    pub equation: Equation,
    pub dtype: Option<DType>,
    pub optimize: Optimize,
    /// Each step names operands by their positions, removes them, and appends their product.
    pub path: Option<Vec<Vec<usize>>>,
    /// The most elements in any intermediate.
    pub memory_limit: Option<usize>,
    pub precision: Precision,
}

impl Einsum {
    pub fn new(equation: Equation) -> Self {
        Self {
            equation,
            dtype: None,
            optimize: Optimize::Auto,
            path: None,
            memory_limit: None,
            precision: Precision::Highest,
        }
    }

    pub fn planning(&self) -> Planning {
        match self.equation.inputs.len().max(self.path.as_ref().map_or(0, Vec::len)) {
            ..=QUICK if self.memory_limit.is_none() => Planning::Microseconds,
            13.. if self.optimize == Optimize::Optimal => Planning::Seconds,
            65.. if self.optimize == Optimize::Auto => Planning::Seconds,
            2000.. => Planning::Seconds,
            _ => Planning::Milliseconds,
        }
    }

    pub fn plan(&self, operands: Vec<TensorType>, context: &Context) -> Result<Plan> {
        let binding = Binding::new(&self.equation, &operands)?;
        let (contraction, spare) = self.contraction(&binding, &operands, context)?;
        match slices::share_out(&contraction, context.gpus, spare) {
            Some(shares) => {
                slices::in_pieces(&contraction, &operands, &shares).map(Box::new).map(Plan::Pieces)
            }
            None => whole(&contraction, operands).map(Plan::Whole),
        }
    }

    /// The same einsum for `count` versions of the `varying` operand at once. That operand and the
    /// result get a new first axis.
    pub fn plan_batch(
        &self,
        mut operands: Vec<TensorType>,
        varying: usize,
        count: usize,
        context: &Context,
    ) -> Result<Program> {
        let mut binding = Binding::new(&self.equation, &operands)?;
        binding.add_batch(varying, count);
        operands[varying] = TensorType::new(
            operands[varying].dtype,
            &[&[count], operands[varying].shape()].concat(),
        )?;
        whole(&self.contraction(&binding, &operands, context)?.0, operands)
    }

    /// As a node of a graph.
    pub fn emit(
        &self,
        program: &mut Builder,
        operands: &[View],
        context: &Context,
    ) -> Result<View> {
        let types = operands
            .iter()
            .map(|view| TensorType::new(view.dtype, view.shape()))
            .collect::<Result<Vec<_>>>()?;
        let binding = Binding::new(&self.equation, &types)?;
        // Contractions take only strides that go forward.
        let forward = |view: &View| {
            let mut axes = view.shape().iter().zip(&view.layout.strides);
            if axes.all(|(&len, &stride)| len < 2 || stride > 0) {
                Ok(view.clone())
            } else {
                program.copy(&view.into())
            }
        };
        let operands = operands.iter().map(forward).collect::<Result<Vec<_>>>()?;
        self.contraction(&binding, &types, context)?.0.emit(program, &operands)
    }

    /// Also gives the host's bytes that the operands and the result leave.
    fn contraction<'a>(
        &self,
        binding: &'a Binding,
        operands: &[TensorType],
        context: &'a Context,
    ) -> Result<(Contraction<'a>, f64)> {
        let promoted = DType::promote_all(operands.iter().map(|ty| ty.dtype));
        let dtype = self.dtype.or(promoted).expect("a binding has an operand");
        let result =
            binding.output.iter().map(|&label| binding.sizes[label] as f64).product::<f64>();
        let fixed =
            operands.iter().map(|ty| ty.bytes() as f64).sum::<f64>() + result * dtype.size() as f64;
        let (on_host, bytes) = room_beside(fixed, context);
        // Slicing takes at most half the room, and a wide twin of the result may have a quarter.
        let has_room = result * dtype.widest().size() as f64 <= bytes / 4.0;
        let sum_dtype = match dtype.is_inexact() {
            true if has_room => dtype.widest(),
            true => dtype.promote(DType::F32),
            false => dtype,
        };
        let room = (bytes / if dtype.is_half() { 4 } else { dtype.size() } as f64).floor();
        let solution = self.solve(binding, room, MOST_SLICES, context)?;
        Ok((
            Contraction {
                binding,
                solution,
                dtype,
                sum_dtype,
                precision: self.precision,
                cancel: &context.cancel,
            },
            on_host,
        ))
    }

    fn solve(
        &self,
        binding: &Binding,
        room: f64,
        most_slices: f64,
        context: &Context,
    ) -> Result<Arc<Solution>> {
        let count = binding.inputs.len();
        let path = self.path.as_ref().filter(|path| !(path.is_empty() && count == 1));
        let path = path.map(|path| path::by_number(path, count)).transpose().at("path")?;
        if self.optimize == Optimize::Optimal {
            let most =
                path.as_ref().map_or(count, |path| path.iter().map(Vec::len).max().unwrap_or(0));
            limits::check(
                "the number of operands under \"optimal\"",
                most,
                limits::OPTIMAL_OPERANDS,
            )
            .at("optimize")?;
        }
        if count == 1 || (count == 2 && self.memory_limit.is_none()) {
            return Ok(Arc::new(Solution { order: vec![(0, 1); count - 1], cuts: Vec::new() }));
        }
        let goal = Goal {
            optimize: self.optimize,
            path: path.as_deref(),
            limit: self.memory_limit,
            room,
            most_slices,
        };
        let network = binding.network();
        let find = || order::find(&network, &goal, &context.cancel);
        if count <= QUICK {
            find().map(Arc::new)
        } else {
            context.orders.get_or_solve((&network, goal), find)
        }
    }
}

/// The bytes that `fixed` ones leave: on the host, and on the tightest device that the plan has to fit.
fn room_beside(fixed: f64, context: &Context) -> (f64, f64) {
    let on_host = 0.9 * context.memory as f64 - fixed;
    // A GPU also copies the operands that cuBLAS cannot take where they lie.
    let tightest = match context.gpu_memory.map(|bytes| (bytes as f64 - fixed) / 2.0) {
        Some(on_gpu) if context.needs_gpu => on_gpu,
        Some(on_gpu) if on_gpu > 0.0 => on_gpu.min(on_host),
        _ => on_host,
    };
    (on_host, tightest)
}

fn whole(contraction: &Contraction, operands: Vec<TensorType>) -> Result<Program> {
    let mut program = Builder::new(operands);
    let views: Vec<_> =
        (0..contraction.binding.inputs.len()).map(|index| program.input(index)).collect();
    let result = contraction.emit(&mut program, &views)?;
    program.output(RESULT, &result)?;
    Ok(program.finish())
}
