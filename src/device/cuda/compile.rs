//! NVRTC: a module's source to machine code. Needs no GPU.

use std::ffi::{CStr, CString};
use std::sync::{Arc, LazyLock};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use super::modules::{HEADERS, Module};
use super::once::OnceMap;

const INSTALL: &str = "install NVRTC 12 or 13 (libnvrtc.so and libnvrtc-builtins.so, as in `pip install nvidia-cuda-nvrtc`) and put it on LD_LIBRARY_PATH";

pub struct Compiled {
    pub cubin: Vec<u8>,
    log: String,
}

/// What the assembler said of one kernel.
#[derive(Debug, Default, PartialEq)]
pub struct KernelReport {
    pub name: String,
    pub registers: usize,
    pub shared_bytes: usize,
    /// Local memory, its callees' included.
    pub stack_bytes: usize,
    pub spill_bytes: usize,
}

/// NVRTC's major and minor version, or what to install.
pub fn nvrtc_version() -> Result<(i32, i32), String> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: cudarc panics on a missing library, so it is looked for first.
    unsafe {
        if !sys::is_culib_present() {
            return Err(format!("NVRTC was not found; {INSTALL}"));
        }
        _ = sys::nvrtcVersion(&mut major, &mut minor);
    }
    if major < 12 {
        return Err(format!("NVRTC {major}.{minor} is too old; {INSTALL}"));
    }
    Ok((major, minor))
}

/// Compiles once for all the GPUs of an architecture. Only callers of the same module wait.
pub(super) fn cached(module: Module, architecture: &str) -> Result<Arc<Compiled>, String> {
    static CACHE: LazyLock<OnceMap<(Module, String), Arc<Compiled>>> =
        LazyLock::new(OnceMap::default);
    let make = || compile_with(module, architecture, None).map(Arc::new);
    CACHE.get_or_make((module, architecture.to_owned()), make)
}

/// Bypasses the cache on disk that newer NVRTCs keep, which would leave the assembler's log out.
pub fn compile(module: Module, architecture: &str) -> Result<Compiled, String> {
    compile_with(module, architecture, (nvrtc_version()? >= (12, 9)).then_some("--no-cache"))
}

/// [`nvrtc_version`] must have succeeded.
fn compile_with(
    module: Module,
    architecture: &str,
    option: Option<&str>,
) -> Result<Compiled, String> {
    let failed = |NvrtcError(code)| format!("NVRTC failed on {module}: {code:?}");
    let program = Program::new(module).map_err(failed)?;
    // No fast-math: it flushes subnormals and loosens division.
    let mut options = vec![
        format!("--gpu-architecture={architecture}"),
        "--std=c++17".into(),
        "--ptxas-options=-v".into(),
    ];
    options.extend(module.definitions().into_iter().chain(option.map(String::from)));
    // SAFETY: the program is live, and each buffer has the size that NVRTC asked for.
    unsafe {
        let outcome = result::compile_program(program.0, &options);
        let log = result::get_program_log(program.0).map_err(failed)?;
        let log = CStr::from_bytes_until_nul(bytemuck::cast_slice(&log))
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        if let Err(NvrtcError(code)) = outcome {
            tracing::debug!("NVRTC's log for {module}:\n{log}");
            let cure = match code {
                sys::nvrtcResult::NVRTC_ERROR_INVALID_OPTION => {
                    format!("; install an NVRTC that knows {architecture}")
                }
                sys::nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE => format!("; {INSTALL}"),
                _ => String::new(),
            };
            let first = log.lines().find(|line| line.contains("error")).unwrap_or_default();
            return Err(format!("{} {first}{cure}", failed(NvrtcError(code))));
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program.0, &mut size).result().map_err(failed)?;
        let mut cubin = vec![0u8; size];
        sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()).result().map_err(failed)?;
        Ok(Compiled { cubin, log })
    }
}

struct Program(sys::nvrtcProgram);

impl Program {
    fn new(module: Module) -> Result<Self, NvrtcError> {
        let c_string = |text: &str| CString::new(text).expect("sources have no zero byte");
        let (source, name) = (c_string(module.source()), c_string(&module.to_string()));
        let (names, headers) =
            (HEADERS.map(|(name, _)| c_string(name)), HEADERS.map(|(_, text)| c_string(text)));
        let [names, headers] =
            [&names, &headers].map(|strings| strings.each_ref().map(|string| string.as_ptr()));
        let mut program = std::ptr::null_mut();
        // SAFETY: the strings outlive the call, which copies them.
        unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                HEADERS.len() as i32,
                headers.as_ptr(),
                names.as_ptr(),
            )
        }
        .result()?;
        Ok(Self(program))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and this is its only owner.
        _ = unsafe { result::destroy_program(self.0) };
    }
}

impl Compiled {
    pub fn reports(&self) -> Vec<KernelReport> {
        let report = |section: &str| {
            let figures = |unit: &'static str| {
                let before = section
                    .match_indices(unit)
                    .filter_map(|(at, _)| section[..at].rsplit(' ').next());
                before.filter_map(|figure| figure.parse::<usize>().ok())
            };
            KernelReport {
                name: section.split('\'').next().unwrap_or_default().to_owned(),
                registers: figures(" registers").sum(),
                shared_bytes: figures(" bytes smem").sum(),
                stack_bytes: figures(" bytes stack frame").sum(),
                spill_bytes: figures(" bytes spill stores").sum(),
            }
        };
        self.log.split("Compiling entry function '").skip(1).map(report).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spills_are_read_from_the_assembler_log() {
        let log = "ptxas info    : Compiling entry function 'first' for 'sm_90'
                   ptxas         .     24 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads
                   ptxas info    : Used 40 registers, used 1 barriers, 2048 bytes smem
                   ptxas info    : Compiling entry function 'second' for 'sm_90'
                   ptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
                   ptxas info    : Used 8 registers";
        let reports = Compiled { cubin: vec![], log: log.into() }.reports();
        let first = KernelReport {
            name: "first".into(),
            registers: 40,
            shared_bytes: 2048,
            stack_bytes: 24,
            spill_bytes: 16,
        };
        assert_eq!(
            reports,
            [first, KernelReport { name: "second".into(), registers: 8, ..Default::default() }]
        );
    }
}
