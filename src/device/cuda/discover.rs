//! Finds the GPUs that work, or says in one line what to install.

use std::sync::Arc;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute::*};

use super::driver::{Context, Fault};
use super::inventory::Inventory;
use super::once::OnceMap;
use super::run::Worker;
use super::{Card, Gpu, Hardware, STREAMS, blas, nvrtc_version, trials};
use crate::device::Device;

/// CUDA 12.4 added `cuFuncGetParamInfo`, by which every launch is checked.
const OLDEST_DRIVER: i32 = 12_040;

/// Never an empty list.
pub fn discover() -> Result<Vec<Arc<dyn Device>>, String> {
    // SAFETY: only tries to load the library, which cudarc would otherwise panic without.
    if !unsafe { sys::is_culib_present() } {
        return Err("the NVIDIA driver (libcuda.so) was not found; to use a GPU, install it, or in Docker pass --gpus all".into());
    }
    // With a driver at hand, somebody meant there to be a GPU.
    let count = check_libraries().inspect_err(|reason| tracing::warn!("no GPU: {reason}"))?;
    let attempts: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..count).map(|ordinal| scope.spawn(move || open(ordinal))).collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|_| Err("a CUDA library lacks a function; update it".into()))
            })
            .collect()
    });
    let mut gpus: Vec<Arc<dyn Device>> = Vec::new();
    let mut failure = String::from("the driver sees no device");
    for (ordinal, attempt) in attempts.into_iter().enumerate() {
        match attempt {
            Ok(gpu) => gpus.push(Arc::new(gpu)),
            Err(reason) => {
                failure = format!("cuda:{ordinal} cannot be used: {reason}");
                tracing::warn!("{failure}");
            }
        }
    }
    if gpus.is_empty() { Err(failure) } else { Ok(gpus) }
}

/// The number of devices, if the three libraries are there and suit each other.
fn check_libraries() -> Result<i32, String> {
    let mut version = 0;
    // SAFETY: the library is present, and this call needs no initialisation.
    _ = unsafe { sys::cuDriverGetVersion(&mut version) };
    let driver = format!("the driver is for CUDA {}.{}", version / 1000, version % 1000 / 10);
    if version < OLDEST_DRIVER {
        return Err(format!("{driver}; install one for CUDA 12.4 or later (release 550)"));
    }
    let count = result::init().and_then(|()| result::device::get_count()).map_err(
        |DriverError(code)| {
            let cure = "install a driver that matches its kernel module";
            match code {
                sys::CUresult::CUDA_ERROR_NO_DEVICE => "the driver sees no device".to_owned(),
                _ => format!("the driver did not start ({code:?}); {cure}"),
            }
        },
    )?;
    let (nvrtc, _) = nvrtc_version()?;
    let cublas = blas::version().filter(|&major| major >= 12).ok_or(
        "cuBLAS 12 or 13 was not found; install libcublas.so (as in `pip install nvidia-cublas`) and put it on LD_LIBRARY_PATH",
    )?;
    let newer = [("NVRTC", nvrtc), ("cuBLAS", cublas)]
        .into_iter()
        .find(|&(_, major)| major > version / 1000);
    match newer {
        Some((name, major)) => Err(format!(
            "{driver}, and {name} is {major}; install a newer driver, or NVRTC and cuBLAS {}",
            version / 1000
        )),
        None => Ok(count),
    }
}

fn open(ordinal: i32) -> Result<Gpu, String> {
    let gpu = Gpu(Arc::new(card(ordinal).map_err(|Fault(reason)| reason)?));
    trials::probe(&gpu).map(|()| gpu)
}

fn card(ordinal: i32) -> Result<Card, Fault> {
    let context = Context::open(ordinal)?;
    let read = |attribute| context.attribute(attribute);
    let (major, minor) = (
        read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let multiprocessors = read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    // These only steer placement, and some systems do not report them. Clocks are in kHz.
    let or =
        |attribute, usual: f64| read(attribute).ok().filter(|&value| value > 0.0).unwrap_or(usual);
    let hardware = Hardware {
        multiprocessors: multiprocessors as usize,
        bandwidth: 2e3
            * or(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 5e6)
            * or(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256.0)
            / 8.0,
        flops: 2e3 * 128.0 * multiprocessors * or(CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1.5e6),
        double_penalty: or(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 32.0),
    };
    let workers = (0..STREAMS).map(|_| Worker::new()).collect::<Result<_, _>>()?;
    // The rest is for modules, cuBLAS's kernels and the pool's rounding.
    let memory_limit = context.free_memory()? / 10 * 9;
    Ok(Card {
        name: format!("cuda:{ordinal}"),
        model: context.model()?,
        architecture: format!("sm_{major}{minor}"),
        hardware,
        context,
        inventory: Inventory::new(workers, memory_limit),
        loaded: OnceMap::default(),
    })
}
