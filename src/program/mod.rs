//! What the planner writes and devices run. Knows neither einsum nor any device.
//!
//! A [`Program`] cannot be wrong: its views lie inside their buffers, no step is empty, and each
//! buffer is written whole before it is read. Devices rely on that without checking.

mod builder;
mod contract;
mod expr;
mod fuse;
mod hoist;
mod indexing;
mod map;
mod pieces;
mod print;
mod prune;
mod reduce;
mod scatter;
mod stack;
mod subprogram;
mod view;

use std::sync::Arc;

use smallvec::SmallVec;

pub use builder::Builder;
pub use contract::{Contract, LHS, OUT, Precision, RHS};
pub use expr::Expr;
pub use indexing::{Gather, TopK};
pub use map::{Function, Instruction, MAP_INPUTS, MAP_INSTRUCTIONS, MAP_REGISTERS, Map, Operation};
pub use pieces::{Feed, Piece, Pieces, Plan, Read, Share, Slot, Total, Use};
pub use reduce::{Fold, Method, Prefix, Reduce};
pub use scatter::Scatter;
pub use view::{View, nest};

use crate::error::Error;
use crate::tensor::{Axes, DType, TensorType};

/// An index into [`Program::buffers`].
pub type BufferId = usize;

/// The first element of a strided view. The step's axes give the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub buffer: BufferId,
    pub dtype: DType,
    /// In elements.
    pub offset: isize,
}

impl Place {
    /// Of complex numbers, the same memory as their real and imaginary parts.
    pub fn as_parts(self) -> Self {
        Self { dtype: self.dtype.real(), offset: 2 * self.offset, ..self }
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    Map(Map),
    Reduce(Reduce),
    Contract(Contract),
    Prefix(Prefix),
    Scatter(Box<Scatter>),
    Gather(Gather),
    TopK(TopK),
    Loop(Loop),
}

impl Step {
    /// What the step reads, then what it writes. A loop has none of its own.
    pub fn places(&self) -> SmallVec<[Place; 5]> {
        match self {
            Self::Map(map) => map.inputs.iter().copied().chain([map.output]).collect(),
            Self::Reduce(step) => {
                [step.input].into_iter().chain(step.mask).chain([step.output]).collect()
            }
            Self::Contract(Contract { places, .. }) | Self::Gather(Gather { places, .. }) => {
                places[..].into()
            }
            Self::Prefix(Prefix { input, output, .. }) | Self::TopK(TopK { input, output, .. }) => {
                [*input, *output][..].into()
            }
            Self::Scatter(step) => step.places().collect(),
            Self::Loop(_) => SmallVec::new(),
        }
    }

    /// Nothing for a loop, whose body [`sum_over`] counts.
    pub fn cost(&self) -> Cost {
        match self {
            Self::Map(step) => step.cost(),
            Self::Reduce(step) => step.cost(),
            Self::Contract(step) => step.cost(),
            Self::Prefix(step) => step.cost(),
            Self::Scatter(step) => step.cost(),
            Self::Gather(step) => step.cost(),
            Self::TopK(step) => step.cost(),
            Self::Loop(_) => Cost::default(),
        }
    }
}

/// Runs the same steps again and again. Only its windows differ between turns.
#[derive(Clone, Debug)]
pub struct Loop {
    pub turns: usize,
    pub windows: Vec<Window>,
    pub body: Vec<Step>,
}

/// A buffer with no memory of its own, which at each turn of a loop is another part of `target`'s.
#[derive(Clone, Debug)]
pub struct Window {
    pub buffer: BufferId,
    pub target: Place,
    /// How far from `target` each turn is, in elements.
    pub walk: Axes<1>,
}

/// With those of a loop's body counted once.
pub fn count_steps(steps: &[Step]) -> usize {
    let own = |step: &Step| if let Step::Loop(own) = step { count_steps(&own.body) } else { 1 };
    steps.iter().map(own).sum()
}

/// The sum of `each` over every step that runs, as often as it runs.
pub fn sum_over(steps: &[Step], each: &impl Fn(&Step) -> f64) -> f64 {
    let own = |step: &Step| match step {
        Step::Loop(Loop { turns, body, .. }) => *turns as f64 * sum_over(body, each),
        other => each(other),
    };
    steps.iter().map(own).sum()
}

#[derive(Clone, Debug)]
pub struct Output {
    pub name: Arc<str>,
    /// Holds the tensor, row-major, and nothing else.
    pub buffer: BufferId,
    pub ty: TensorType,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Input `i` is buffer `i`.
    pub inputs: Vec<TensorType>,
    /// The size of each buffer in bytes.
    pub buffers: Vec<usize>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Output>,
    /// Errors that depend on the data. A step raises one by its index.
    pub refusals: Vec<Error>,
}

/// The work in a step, from which each device estimates its time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Memory read and written.
    pub bytes: f64,
    /// Real multiplications and additions in a matrix product.
    pub flops: f64,
    /// Other arithmetic, in units of one addition.
    pub operations: f64,
}
