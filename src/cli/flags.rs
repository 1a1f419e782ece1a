//! Every flag. All but a command's own are also `TENSORD_` variables.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::device::cpu::{Cpu, Simd};
use crate::store::Backend;

/// An HTTP service that computes einsum, reductions and scans on CPUs and CUDA GPUs. With no command, it
/// serves.
#[derive(Parser)]
#[command(version)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// The address to listen on
    #[arg(long, env = "TENSORD_HOST", global = true, default_value = "127.0.0.1")]
    pub host: String,

    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "TENSORD_PORT", global = true, default_value_t = 8080)]
    pub port: u16,

    /// CPU threads for one computation [default: the CPUs that the process may use]
    #[arg(long, env = "TENSORD_THREADS", global = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// avx512, avx2 or baseline [default: the widest that the CPU has]
    #[arg(long, env = "TENSORD_SIMD", global = true, value_parser = simd)]
    simd: Option<Simd>,

    /// The size from which results are written round the CPU's caches, as large transpositions always
    /// are [default: 8MiB on AMD, and otherwise never]
    #[arg(long, env = "TENSORD_BYPASS_CACHE", global = true, value_parser = size)]
    bypass_cache: Option<usize>,

    /// Whether to use GPUs
    #[arg(long, env = "TENSORD_GPU", global = true, value_enum, default_value_t = GpuUse::Auto)]
    pub gpu: GpuUse,

    /// Host memory for bodies, intermediates and replies, as 512MiB or 8GiB [default: 60% of the
    /// cgroup's limit or of RAM]
    #[arg(long, env = "TENSORD_MAX_MEMORY", value_parser = size)]
    max_memory: Option<usize>,

    /// The largest request body
    #[arg(long, env = "TENSORD_MAX_BODY", value_parser = size, default_value = "16GiB")]
    pub max_body: usize,

    /// How many requests may wait for memory or a worker
    #[arg(long, env = "TENSORD_MAX_QUEUE", default_value_t = 1024)]
    pub max_queue: usize,

    /// The deadline of a request that names none, as 60s or 5m
    #[arg(long, env = "TENSORD_TIMEOUT", value_parser = humantime::parse_duration, default_value = "60s")]
    pub timeout: Duration,

    /// The longest deadline of any request
    #[arg(long, env = "TENSORD_MAX_TIMEOUT", value_parser = humantime::parse_duration, default_value = "1h")]
    pub max_timeout: Duration,

    /// Where stored tensors live: a folder, or s3://bucket/prefix [default: tensord in the user's data
    /// directory]
    #[arg(long, env = "TENSORD_STORE")]
    store: Option<String>,

    /// A key that callers send as `Authorization: Bearer KEY`; repeatable, or separated by commas
    #[arg(long, env = "TENSORD_API_KEY", hide_env_values = true, value_delimiter = ',')]
    pub api_key: Vec<String>,

    /// An origin whose pages may call the server, or *; repeatable, or separated by commas
    #[arg(long, env = "TENSORD_CORS_ORIGIN", value_delimiter = ',')]
    pub cors_origin: Vec<String>,

    /// A Host to accept on loopback with no key, or *; repeatable, or separated by commas
    #[arg(long, env = "TENSORD_ALLOW_HOST", value_delimiter = ',')]
    pub allow_host: Vec<String>,

    /// error, warn, info or debug, which also prints each program
    #[arg(long, env = "TENSORD_LOG_LEVEL", global = true, default_value = "info")]
    pub log_level: tracing::Level,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GpuUse {
    /// Use those that are there
    Auto,
    /// Exit if there is none, or once none is left
    Require,
    /// Use only the CPU
    Off,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the OpenAPI document
    Openapi,
    /// Exit with 0 if the server at --host and --port is alive
    Healthcheck,
    /// Compile every CUDA kernel, and report registers and spills. Needs NVRTC, but no GPU
    Kernels(KernelOptions),
    /// Check each device against the CPU
    Selftest {
        /// Only a sample of the cases, as for a run under a sanitizer
        #[arg(long)]
        quick: bool,
    },
}

#[derive(Args)]
pub struct KernelOptions {
    /// The architecture to compile for
    #[arg(long, default_value = "sm_90")]
    pub arch: String,

    /// Only modules whose names contain this; repeatable
    #[arg(long)]
    pub only: Vec<String>,

    /// A folder in which to save each module's machine code
    #[arg(long)]
    pub out: Option<PathBuf>,
}

impl Flags {
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(
            || std::thread::available_parallelism().map_or(1, NonZero::get),
            usize::from,
        )
    }

    pub fn cpu(&self) -> Cpu {
        Cpu::new(
            self.threads(),
            self.simd.unwrap_or_else(|| Simd::available()[0]),
            self.max_memory(),
        )
        .bypassing_from(self.bypass_cache)
    }

    pub fn store(&self) -> Result<Backend, String> {
        // A container's user may have no home, and should still be able to compute.
        let default = || dirs::data_dir().unwrap_or_default().join("tensord").display().to_string();
        Backend::open(&self.store.clone().unwrap_or_else(default))
    }

    pub fn max_memory(&self) -> usize {
        self.max_memory.unwrap_or_else(|| {
            let mut system = sysinfo::System::new();
            system.refresh_memory();
            let total =
                system.cgroup_limits().map_or(system.total_memory(), |cgroup| cgroup.total_memory);
            (total / 10 * 6) as usize
        })
    }
}

fn size(text: &str) -> Result<usize, String> {
    let bytes =
        text.parse::<bytesize::ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
    bytes.filter(|&bytes| bytes > 0).ok_or_else(|| "expected a size such as 512MiB or 8GiB".into())
}

fn simd(text: &str) -> Result<Simd, String> {
    let available = Simd::available();
    let names: Vec<_> = available.iter().map(|simd| simd.name()).collect();
    available
        .into_iter()
        .find(|simd| simd.name() == text)
        .ok_or_else(|| format!("this CPU has {}", names.join(", ")))
}
