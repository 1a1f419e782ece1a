//! One case of the selftest: a request of any kind, and how it is run on one device.

use std::fmt;

use crate::cancel::Cancel;
use crate::device::cpu::Totals;
use crate::device::{Device, Failure, run_alone};
use crate::error::Result;
use crate::memory::Budget;
use crate::plan::Context;
use crate::plan::cumulative::Cumulative;
use crate::plan::einsum::Einsum;
use crate::plan::graph::Graph;
use crate::plan::reduce::{Chunk, Chunked, Extras, Overlap, Reduction};
use crate::program::{Feed, Piece, Plan, Precision, Use};
use crate::tensor::{DType, Shape, Tensor, TensorType};

pub enum Request {
    Reduce(Reduction, Extras<usize>),
    /// Of two chunks that follow each other along the first axis, whose states the host merges.
    InPieces(Reduction),
    Cumulative(Cumulative),
    Einsum(Einsum),
    Graph(Graph),
}

pub struct Case {
    pub family: String,
    pub name: String,
    pub request: Request,
    pub inputs: Vec<TensorType>,
}

impl Case {
    pub fn plan(&self) -> Result<Plan> {
        let (inputs, context) = (self.inputs.clone(), &Context::default());
        match &self.request {
            Request::Reduce(request, extras) => request.plan(inputs, *extras).map(Plan::Whole),
            Request::InPieces(request) => {
                let mut shape = Shape::from(inputs[0].shape());
                let starting_at = |first| Chunk {
                    start: (0..shape.len()).map(|axis| if axis == 0 { first } else { 0 }).collect(),
                    step: None,
                };
                let chunks = vec![starting_at(0), starting_at(shape[0])];
                shape[0] *= 2;
                let array = Chunked { shape, overlap: Overlap::Replica, chunks };
                request
                    .plan_chunked(&array, &inputs, &[None; 2], Extras::default(), context)
                    .map(Box::new)
                    .map(Plan::Pieces)
            }
            Request::Cumulative(request) => request.plan(inputs[0].clone()).map(Plan::Whole),
            Request::Einsum(request) => request.plan(inputs, context),
            Request::Graph(graph) => {
                graph.plan(inputs, &vec![false; self.inputs.len()], context).map(Plan::Whole)
            }
        }
    }

    /// The relative difference that two correct devices may show in a result of `dtype`.
    pub fn tolerance(&self, dtype: DType) -> f64 {
        match (dtype.real(), &self.request) {
            (DType::BF16, _) => 2f64.powi(-7),
            (DType::F16, _) => 2f64.powi(-10),
            (DType::F32, Request::Einsum(einsum)) if einsum.precision == Precision::Tf32 => {
                2f64.powi(-9)
            }
            // Products accumulate in `float32`, where reductions round once.
            (DType::F32, Request::Einsum(..)) => 2f64.powi(-17),
            (DType::F32, _) => 2f64.powi(-21),
            // Each of many multiplications rounds.
            _ if self.name.starts_with("prod") => 1e-11,
            _ => 1e-12,
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} of", self.family, self.name)?;
        self.inputs.iter().try_for_each(|ty| write!(f, " {ty}"))
    }
}

/// The plan's outputs. Pieces run one after another, and need nothing of each other.
pub fn run(plan: &Plan, inputs: &[Tensor], device: &dyn Device) -> Result<Vec<Tensor>, Failure> {
    let plan = match plan {
        Plan::Whole(program) => return Ok(run_alone(device, program, inputs)?.outputs),
        Plan::Pieces(plan) => plan,
    };
    let run_piece = |piece: &Piece, total: Option<&Tensor>| {
        let fed =
            |feed: &Feed| if let Feed::Input(index) = feed { Some(&inputs[*index]) } else { total };
        run_alone(
            device,
            &piece.program,
            &piece.feeds.iter().filter_map(fed).cloned().collect::<Vec<_>>(),
        )
    };
    let (total, account, cancel) = (
        plan.total.as_ref().expect("a reduction"),
        Budget::new(usize::MAX).open(),
        Cancel::default(),
    );
    account.admit_at_once(total.bytes())?;
    let mut totals = Totals::new(total, &account, &cancel)?;
    for piece in &plan.pieces {
        for (states, own_use) in run_piece(piece, None)?.outputs.iter().zip(&piece.uses) {
            if let Use::Share(share) = own_use {
                totals.merge(states, share, &cancel)?;
            }
        }
    }
    Ok(run_piece(&plan.finish, Some(&totals.finish(&cancel)?))?.outputs)
}
