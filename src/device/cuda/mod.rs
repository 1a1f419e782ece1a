//! CUDA GPUs as devices. The only module that knows cudarc.
//!
//! [`lower`] turns steps into launches and is pure. [`driver`] and [`blas`] wrap the libraries,
//! which are loaded at run time, so that the binary builds and starts without them.

mod blas;
mod compile;
mod discover;
mod driver;
mod geometry;
mod hardware;
mod inventory;
mod jobs;
mod lower;
mod modules;
mod once;
mod run;
mod staging;
mod trials;

use std::sync::Arc;
use std::time::Duration;

pub use compile::{Compiled, KernelReport, compile, nvrtc_version};
pub use discover::discover;
use driver::{Context, Function};
use hardware::Hardware;
use inventory::Inventory;
use lower::Launch;
pub use modules::Module;
use once::OnceMap;

use super::schedule::Schedule;
use super::{Device, Failure, Prepared, Run, seconds};
use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::memory::{Account, human};
use crate::program::{Program, sum_over};
use crate::tensor::{ContentKey, Tensor, TensorType};

/// While one stream computes, a second can upload and a third download.
const STREAMS: usize = 3;
/// What one thread copies through pinned memory in a second.
const TRANSFER_RATE: f64 = 10e9;

/// A stored tensor stays once it is uploaded, so that cost is shared with later requests.
const EXPECTED_USES: usize = 16;

#[derive(Clone)]
struct Gpu(Arc<Card>);

type Kernels = Arc<[(&'static str, Function)]>;

struct Card {
    name: String,
    model: String,
    architecture: String,
    hardware: Hardware,
    context: Context,
    inventory: Inventory,
    loaded: OnceMap<Module, Kernels>,
}

impl Card {
    /// The module's kernels, compiled and loaded if this is their first use.
    fn kernels(&self, module: Module) -> Result<Kernels, Failure> {
        self.loaded.get_or_make(module, || {
            let compiled = compile::cached(module, &self.architecture).map_err(Failure::Passing)?;
            let functions = self.context.load(&compiled.cubin, module.kernels());
            functions.map(Kernels::from).map_err(|fault| self.context.judge(fault))
        })
    }
}

impl Device for Gpu {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn model(&self) -> String {
        format!("{}, {}", self.0.model, self.0.architecture)
    }

    fn workers(&self) -> usize {
        STREAMS
    }

    fn memory(&self) -> Option<(usize, usize)> {
        Some((self.0.inventory.limit, self.0.inventory.used()))
    }

    fn warm_up(&self) -> Result<(), Failure> {
        std::thread::scope(|scope| {
            let loads = Module::common().map(|module| scope.spawn(move || self.0.kernels(module)));
            loads
                .into_iter()
                .try_for_each(|load| load.join().expect("loading does not panic").map(drop))
        })?;
        trials::warm_up_cublas(self)
    }

    fn estimate(&self, program: &Program, keys: &[Option<ContentKey>]) -> Duration {
        let steps = sum_over(&program.steps, &|step| self.0.hardware.step_time(step));
        let copies = (program.inputs.len() + program.outputs.len()) as f64;
        let upload = |(input, key): (&TensorType, &Option<ContentKey>)| match *key {
            None => input.bytes(),
            Some(key) if self.0.inventory.holds(key) => 0,
            Some(_) => input.bytes() / EXPECTED_USES,
        };
        let downloads = program.outputs.iter().map(|output| output.ty.bytes());
        let moved: f64 = program
            .inputs
            .iter()
            .zip(keys)
            .map(upload)
            .chain(downloads)
            .map(|bytes| bytes as f64)
            .sum();
        seconds(60e-6 + copies * 5e-6 + moved / TRANSFER_RATE + steps)
    }

    fn prepare(&self, program: &Program) -> Result<Box<dyn Prepared>> {
        let Card { name, hardware, inventory: Inventory { limit: memory_limit, .. }, .. } =
            &*self.0;
        let too_large = |bytes: usize| {
            let (bytes, limit) = (human(bytes), human(*memory_limit));
            error!(
                TooLarge,
                "the request needs at least {bytes} on {name}, which has {limit}; use device auto or cpu"
            )
        };
        // Checked first, as lowering a product takes time in step with its size.
        if let Some(&largest) = program.buffers.iter().max().filter(|&&bytes| bytes > *memory_limit)
        {
            return Err(too_large(largest));
        }
        let schedule = lower::schedule(program, hardware)?;
        let inputs = &schedule.sizes[..program.inputs.len()];
        let device_bytes = inputs.iter().copied().fold(schedule.peak_bytes, usize::saturating_add);
        if device_bytes > *memory_limit {
            return Err(too_large(device_bytes));
        }
        Ok(Box::new(GpuProgram { card: self.0.clone(), schedule, device_bytes }))
    }
}

struct GpuProgram {
    card: Arc<Card>,
    schedule: Schedule<Launch>,
    device_bytes: usize,
}

impl Prepared for GpuProgram {
    fn host_bytes(&self) -> usize {
        self.schedule.outputs.iter().map(|output| output.ty.bytes()).sum()
    }

    fn run(&self, inputs: &[Tensor], account: &Account, cancel: &Cancel) -> Result<Run, Failure> {
        self.schedule.check_inputs(inputs);
        // Compiling comes first, so that it holds neither a stream nor memory.
        for module in self.schedule.kernels().filter_map(Launch::module) {
            cancel.check()?;
            self.card.kernels(module)?;
        }
        run::run(self, inputs, account, cancel)
    }
}

/// Each kernel of ours that `program` would launch on a GPU of this many multiprocessors.
#[cfg(test)]
pub fn kernels_used(program: &Program, multiprocessors: usize) -> Vec<(Module, &'static str)> {
    let hardware = Hardware { multiprocessors, bandwidth: 3e12, flops: 6e13, double_penalty: 2.0 };
    let schedule = lower::schedule(program, &hardware).unwrap();
    let used = schedule.kernels().filter_map(|launch| match &launch.work {
        lower::Work::Kernel(kernel) => Some((kernel.module, kernel.name)),
        lower::Work::Gemm(_) => None,
    });
    used.collect()
}
