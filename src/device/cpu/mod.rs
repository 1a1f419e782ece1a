//! The CPU as a device.
//!
//! Drivers walk axes and are not generic. They hand cache-sized tiles to leaves, which alone are
//! compiled for each element type and SIMD width. Wherever the order of additions shows in a
//! result, work is cut by shape alone, so the number of threads never changes a bit.

mod affinity;
mod bundle;
mod bypass;
mod cast;
mod chain;
mod contract;
mod cut;
mod elementary;
mod floats;
mod gather;
mod grid;
mod machine;
mod map;
mod moves;
mod prefetch;
mod reduce;
mod scratch;
mod simd;
mod slab;
mod spans;
mod sparse;
#[cfg(target_arch = "x86_64")]
mod spread;
mod team;
mod top_k;
mod traffic;
mod transfer;
mod transpose;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use super::lowering::Lowering;
use super::{Device, Prepared, seconds};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::is_amd;
use crate::program::{BufferId, Place, Program, Step, sum_over};
use crate::tensor::{ContentKey, DType};
use bundle::{Bundle, for_bundles};
use chain::Unit;
use machine::CpuProgram;
pub use reduce::Totals;
use scratch::Scratch;
pub use simd::Simd;
pub use team::Team;

/// Below this, waking another thread costs more than it saves.
const WORTH_SHARING: f64 = 250e-6;
/// Smaller operands are probably in cache, where prefetching only costs.
const WORTH_PREFETCHING: f64 = 1e6;
/// Little of such a result is still in cache when it is read. The gain has been measured only on AMD's cores.
const WORTH_BYPASSING: usize = 8 << 20;
/// A large request must hold little more than its inputs and result.
const MOST_COPY_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Cpu {
    simd: Simd,
    team: Arc<Team>,
    copy_bytes: usize,
    bypass_bytes: usize,
}

impl Cpu {
    /// `memory` is the host's budget, of which a little may go to copies that are only for speed.
    pub fn new(threads: usize, simd: Simd, memory: usize) -> Self {
        prefetch::adapt_to_cpu();
        Self {
            simd,
            team: Arc::new(Team::new(threads)),
            copy_bytes: MOST_COPY_BYTES.min(memory / 128),
            bypass_bytes: if is_amd() { WORTH_BYPASSING } else { usize::MAX },
        }
    }

    /// With results stored round the caches from this size on.
    pub fn bypassing_from(self, bytes: Option<usize>) -> Self {
        Self { bypass_bytes: bytes.unwrap_or(self.bypass_bytes), ..self }
    }

    pub fn simd(&self) -> Simd {
        self.simd
    }

    /// Seconds on one core.
    fn serial_time(&self, step: &Step) -> f64 {
        let (cost, width) = (step.cost(), self.simd.bytes() as f64);
        let number = if let Step::Contract(own) = step { own.accumulator() } else { DType::F32 };
        let lanes = width / number.real().size() as f64;
        let is_fused = number.is_inexact() && self.simd.level() > simd::Level::Baseline;
        let flops_a_second = lanes * if is_fused { 8e9 } else { 3e9 };
        cost.bytes / 8e9 + cost.flops / flops_a_second + cost.operations / (0.4e9 * width)
    }

    /// For steps that one kernel will run.
    fn tuning(&self, steps: &[Step]) -> Tuning {
        let serial_time = sum_over(steps, &|step| self.serial_time(step));
        Tuning {
            simd: self.simd,
            threads: if serial_time < WORTH_SHARING { 1 } else { self.team.threads() },
            prefetch: sum_over(steps, &|step| step.cost().bytes) > WORTH_PREFETCHING,
            copy_bytes: self.copy_bytes,
            bypass_bytes: self.bypass_bytes,
            rewrites: 0,
            repeats: 1.0,
        }
    }
}

fn lower_step(step: &Step, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    match step {
        Step::Map(step) => map::lower(step, tuning, lowering),
        Step::Reduce(step) => reduce::lower(step, tuning, lowering),
        Step::Contract(step) => contract::lower(step, tuning, lowering),
        Step::Prefix(step) => reduce::prefix::lower(step, tuning, lowering),
        Step::Scatter(step) => reduce::scatter::lower(step, tuning, lowering),
        Step::Gather(step) => gather::lower(step, tuning, lowering),
        Step::TopK(step) => top_k::lower(step, tuning, lowering),
        Step::Loop(_) => unreachable!("the schedule runs loops"),
    }
}

impl Device for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn model(&self) -> String {
        format!("{} threads, {}", self.team.threads(), self.simd.name())
    }

    fn workers(&self) -> usize {
        self.team.threads()
    }

    /// After half a millisecond with no wide arithmetic, Intel's cores do it at a quarter of its speed for
    /// 100 µs. A little of it now lets that time pass while the request is still being read.
    fn expect_work(&self) {
        let [multiply, _]: [unsafe fn(); 2] = for_bundles!(self.simd, multiply =
            unsafe fn multiply<V: Bundle>() {
                for _ in 0..16 {
                    let one = black_box(V::splat(1.0));
                    black_box(one.times_plus(one, one));
                }
            }
        );
        // SAFETY: a `Simd` proves that the CPU has its level.
        unsafe { multiply() }
    }

    fn estimate(&self, program: &Program, _: &[Option<ContentKey>]) -> Duration {
        // Memory bandwidth stops growing long before the cores run out.
        let threads = self.team.threads() as f64;
        let step_time = |step: &Step| {
            let (cost, serial) = (step.cost(), self.serial_time(step));
            let shared = WORTH_SHARING / 2.0 + (serial / threads).max(cost.bytes / 100e9);
            1e-6 + serial.min(shared)
        };
        seconds(sum_over(&program.steps, &step_time))
    }

    fn prepare(&self, program: &Program) -> Result<Box<dyn Prepared>> {
        let chains = chain::worth_making(program)?;
        let schedule = chain::schedule(program, &chains, |unit, lowering| match unit {
            Unit::Chain(own) => chain::lower(own, self.tuning(own.steps), lowering),
            Unit::Step(step) => lower_step(step, self.tuning(std::slice::from_ref(step)), lowering),
        })?;
        Ok(Box::new(CpuProgram { team: self.team.clone(), schedule }))
    }
}

/// What a kernel may adapt to, beyond its step.
#[derive(Clone, Copy)]
struct Tuning {
    simd: Simd,
    threads: usize,
    /// Follows from the shape alone, since it also changes the order of additions.
    prefetch: bool,
    /// The most that a tensor may be copied at a time, if that is only for speed.
    copy_bytes: usize,
    bypass_bytes: usize,
    /// How often the step has been exchanged for quicker ones on its way here.
    rewrites: usize,
    /// How many slabs its kernels serve.
    repeats: f64,
}

impl Tuning {
    /// Whether so many results are to be stored round the caches.
    fn bypasses(self, count: usize, dtype: DType) -> bool {
        count * dtype.size() >= self.bypass_bytes
    }
}

/// A step, or a stage of one, cut into tasks that may run in any order and at once.
trait Kernel: Send + Sync {
    fn tasks(&self) -> usize;

    /// # Safety
    /// `frame` holds the live buffers of the program that this kernel was lowered from. Tasks
    /// write disjoint elements, so each may run once, beside the others.
    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch);
}

struct Launch {
    kernel: Box<dyn Kernel>,
    tasks: usize,
    shared: bool,
}

impl Launch {
    fn new(kernel: impl Kernel + 'static, tuning: Tuning) -> Self {
        let tasks = kernel.tasks();
        Self { kernel: Box::new(kernel), tasks, shared: tuning.threads > 1 && tasks > 1 }
    }
}

/// What a running kernel sees.
struct Frame<'a> {
    addresses: Vec<*mut u8>,
    cancel: &'a Cancel,
    /// The lowest refusal raised, or `usize::MAX`.
    refusal: AtomicUsize,
    /// The latest result to have taken an operand's memory. A kernel that asks runs straight after its own result has.
    heir: Option<BufferId>,
}

// SAFETY: the addresses are only handed to kernels, whose tasks write disjoint elements.
unsafe impl Sync for Frame<'_> {}

impl<'a> Frame<'a> {
    fn new(addresses: Vec<*mut u8>, cancel: &'a Cancel) -> Self {
        Self { addresses, cancel, refusal: AtomicUsize::new(usize::MAX), heir: None }
    }

    /// Whether a result [overwrites](super::overwrite) an operand, and so finds its lines in cache.
    fn overwrites(&self, result: Place) -> bool {
        self.heir == Some(result.buffer)
    }

    fn address(&self, place: Place) -> *mut u8 {
        self.addresses[place.buffer].wrapping_offset(place.offset * place.dtype.size() as isize)
    }
}
