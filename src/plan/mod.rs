//! Turns checked requests into programs. Sees dtypes, shapes and attributes, and never a device. Of
//! data it sees only a sparse array's row lengths, and the small tensors that decide an ONNX model's shapes.
//!
//! Everything that NumPy decides (result dtypes, empty axes, what is an error) is decided here,
//! once for all devices.

pub mod cumulative;
pub mod einsum;
mod elements;
pub mod graph;
pub mod onnx;
pub mod reduce;

use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use elements::{Elements, cast_for_fold};

use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::program::{Builder, Program};
use crate::tensor::{DType, Shown, TensorType};

/// What a plan may depend on beyond its request. None of it changes with the server's load.
#[derive(Clone, Debug)]
pub struct Context {
    pub cancel: Cancel,
    /// The host's budget in bytes.
    pub memory: usize,
    /// That of the smallest GPU, even if the request names another. `None` if it may use none.
    pub gpu_memory: Option<usize>,
    /// Whether it may not run on the CPU.
    pub needs_gpu: bool,
    /// How many GPUs could share the work.
    pub gpus: usize,
    pub orders: Arc<einsum::OrderCache>,
}

impl Context {
    /// All of it that can change a plan.
    pub fn limits(&self) -> impl Hash {
        let Self { memory, gpu_memory, needs_gpu, gpus, cancel: _, orders: _ } = *self;
        (memory, gpu_memory, needs_gpu, gpus)
    }
}

impl Default for Context {
    fn default() -> Self {
        Self {
            cancel: Cancel::default(),
            memory: usize::MAX,
            gpu_memory: None,
            needs_gpu: false,
            gpus: 0,
            orders: Arc::default(),
        }
    }
}

/// How long planning a request may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planning {
    Microseconds,
    Milliseconds,
    Seconds,
}

/// The name of the one output of a one-operation route.
const RESULT: &str = "result";

/// The program whose result is its input, made row-major.
pub fn identity(input: TensorType) -> Result<Program> {
    let mut program = Builder::new(vec![input]);
    program.output(RESULT, &program.input(0))?;
    Ok(program.finish())
}

/// The axis that a caller's number means, among `rank` of them. `shape` is for the error.
fn axis_index(axis: i64, rank: usize, shape: &[usize]) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
    index.ok().filter(|&index| index < rank).ok_or_else(|| {
        error!(Invalid, "axis {axis} is out of range for shape {} (rank {rank})", Shown(shape))
    })
}

/// For each of `rank` axes, whether it is among `axes`.
fn axis_set(axes: &[i64], rank: usize, shape: &[usize]) -> Result<Vec<bool>> {
    let mut named = vec![false; rank];
    for &axis in axes {
        if std::mem::replace(&mut named[axis_index(axis, rank, shape)?], true) {
            return Err(error!(Invalid, "axis {axis} is named twice in {}", Shown(axes)));
        }
    }
    Ok(named)
}

/// Refuses complex numbers on behalf of `what`, which compares its elements.
fn check_ordered(what: impl Display, dtype: DType) -> Result<()> {
    if dtype.is_complex() {
        return Err(error!(Invalid, "{what} needs an order, and {dtype} numbers have none"));
    }
    Ok(())
}
