//! Steps to launches. Pure: it sees a description of the GPU, and calls no library.

mod contract;
mod gemm;
mod indexing;
mod map;
mod prefix;
mod reduce;

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::Hardware;
use super::blas::Gemm;
use super::modules::Module;
use crate::device::lowering::Lowering;
use crate::device::schedule::Schedule;
use crate::error::{Result, error};
use crate::program::{Map, Place, Program, Step};
use crate::tensor::{Axes, Axis, DType};

/// The estimated seconds of the longest launch, and so about how long a cancellation can take.
pub const SLICE: f64 = 0.03;
/// Well within the limit on a grid.
const MOST_BLOCKS: usize = 1 << 30;

pub struct Launch {
    pub work: Work,
    pub seconds: f64,
}

pub enum Work {
    Kernel(KernelLaunch),
    Gemm(Gemm),
}

/// The kernel's parameters are `arguments`, the first block's number, and `job`.
pub struct KernelLaunch {
    pub module: Module,
    pub name: &'static str,
    pub blocks: Range<usize>,
    pub arguments: SmallVec<[Argument; 5]>,
    pub job: Arc<[u8]>,
}

#[derive(Clone, Copy)]
pub enum Argument {
    At(Place),
    /// The stream's flag for errors that depend on the data.
    Refusal,
    Null,
}

impl Launch {
    pub fn module(&self) -> Option<Module> {
        match &self.work {
            Work::Kernel(kernel) => Some(kernel.module),
            Work::Gemm(_) => None,
        }
    }
}

pub fn schedule(program: &Program, hardware: &Hardware) -> Result<Schedule<Launch>> {
    Schedule::new(program, |step, lowering| {
        let mut lower = Lower { hardware, lowering };
        match step {
            Step::Map(step) => lower.map(step),
            Step::Reduce(step) => lower.reduce(step),
            Step::Contract(step) => lower.contract(step),
            Step::Prefix(step) => lower.prefix(step),
            Step::Gather(step) => lower.gather(step),
            Step::TopK(step) => lower.top_k(step),
            Step::Scatter(_) => Err(error!(Unsupported, "a GPU takes a sparse array only as rows")),
            Step::Loop(_) => unreachable!("the schedule runs loops"),
        }
    })
}

struct Lower<'a> {
    hardware: &'a Hardware,
    lowering: &'a mut Lowering<Launch>,
}

impl Lower<'_> {
    fn kernel(
        &mut self,
        (module, name): (Module, &'static str),
        blocks: usize,
        arguments: &[Argument],
        job: &impl Pod,
        seconds: f64,
    ) {
        let place = |argument: &Argument| {
            if let Argument::At(place) = *argument { Some(place) } else { None }
        };
        let places: SmallVec<[_; 5]> = arguments.iter().filter_map(place).collect();
        let job: Arc<[u8]> = bytemuck::bytes_of(job).into();
        // A slice is never so thin that it would leave multiprocessors idle.
        let step = blocks
            .div_ceil((seconds / SLICE).ceil() as usize)
            .clamp(8 * self.hardware.multiprocessors, MOST_BLOCKS);
        for first in (0..blocks).step_by(step) {
            let own = first..blocks.min(first + step);
            let seconds = seconds * own.len() as f64 / blocks as f64;
            let kernel = KernelLaunch {
                module,
                name,
                blocks: own,
                arguments: arguments.into(),
                job: job.clone(),
            };
            self.lowering.push(Launch { work: Work::Kernel(kernel), seconds }, &places, None);
        }
    }

    fn scratch(&mut self, dtype: DType, elements: usize) -> Place {
        Place { buffer: self.lowering.scratch(elements * dtype.size()), dtype, offset: 0 }
    }

    /// The same view of a copy of the whole buffer in `dtype`, so that strides still hold.
    fn cast(&mut self, place: Place, dtype: DType) -> Result<Place> {
        if place.dtype == dtype {
            return Ok(place);
        }
        let len = self.lowering.size(place.buffer) / place.dtype.size();
        let copy = self.scratch(dtype, len);
        self.map(&Map::copy(
            Place { offset: 0, ..place },
            copy,
            &Axes::from_iter([Axis { len, strides: [1, 1] }]),
        ))?;
        Ok(Place { offset: place.offset, ..copy })
    }
}
