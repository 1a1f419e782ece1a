//! Starts the server, and decides when it stops.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::flags::{Flags, GpuUse};
use super::say;
use crate::device::cpu::Simd;
use crate::device::{Device, cuda};
use crate::http::{self, Access, App, Settings};
use crate::memory::{Budget, human};
use crate::pool::Pool;
use crate::store::Store;

/// How long an unready server goes on accepting, so that load balancers notice first.
const NOTICE: Duration = Duration::from_secs(5);

pub fn run(flags: &Flags) -> Result<(), String> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(flags.threads())
        // Enough that a few long parses do not hold up the short ones.
        .max_blocking_threads(4 * flags.threads() + 8)
        .enable_all()
        .build()
        .map_err(|cause| format!("cannot start: {cause}"))?;
    let outcome = runtime.block_on(serve(flags));
    runtime.shutdown_background();
    outcome
}

/// The GPUs that the flags allow, or why there are none.
pub fn find_gpus(flags: &Flags) -> Result<Result<Vec<Arc<dyn Device>>, String>, String> {
    match flags.gpu {
        GpuUse::Off => Ok(Err("--gpu is off".into())),
        GpuUse::Auto => Ok(cuda::discover()),
        GpuUse::Require => cuda::discover()
            .map(Ok)
            .map_err(|reason| format!("--gpu require, and no GPU: {reason}")),
    }
}

async fn serve(flags: &Flags) -> Result<(), String> {
    if flags.api_key.iter().any(|key| key.trim().is_empty()) {
        return Err("--api-key is empty; give a key or leave the flag out".into());
    }
    let listen = |kind| signal(kind).map_err(|cause| format!("cannot handle signals: {cause}"));
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    // Handled, so that a limit on file size fails one write and does not end the process.
    let _file_too_large = listen(SignalKind::from_raw(libc::SIGXFSZ))?;
    let gpus = find_gpus(flags)?;
    let no_gpu = gpus.as_ref().err().cloned();
    let cannot_listen =
        |cause| format!("cannot listen on {} port {}: {cause}", flags.host, flags.port);
    let listener =
        TcpListener::bind((flags.host.as_str(), flags.port)).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let app = Arc::new(assemble(flags, gpus, address)?);
    announce(&app, address, no_gpu.as_deref());
    tokio::spawn(release_idle_pages(app.budget.clone()));

    let mut outcome = Ok(());
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            () = app.pool.gpus_gone(), if flags.gpu == GpuUse::Require => {
                outcome = Err("--gpu require, and no GPU is left".to_owned());
            }
        }
        app.draining.store(true, Ordering::Relaxed);
        tracing::info!("unready; finishing open requests and stopping");
        tokio::time::sleep(NOTICE).await;
    };
    tokio::select! {
        () = http::serve(listener, http::Routes::new(app.clone()), stop, app.settings.max_timeout) => {}
        _ = interrupt.recv() => {}
    }
    outcome
}

pub fn assemble(
    flags: &Flags,
    gpus: Result<Vec<Arc<dyn Device>>, String>,
    address: SocketAddr,
) -> Result<App, String> {
    let cpu = flags.cpu();
    let settings = Settings {
        threads: flags.threads(),
        simd: cpu.simd().name(),
        simd_available: Simd::available().into_iter().map(Simd::name).collect(),
        max_body: flags.max_body,
        max_queue: flags.max_queue,
        timeout: flags.timeout.min(flags.max_timeout),
        max_timeout: flags.max_timeout,
    };
    let trimmed = |list: &[String]| list.iter().map(|item| item.trim().to_owned()).collect();
    let access = Access {
        keys: trimmed(&flags.api_key),
        origins: trimmed(&flags.cors_origin),
        hosts: trimmed(&flags.allow_host),
        on_loopback: address.ip().is_loopback(),
    };
    let pool = Pool::new(Arc::new(cpu.clone()), gpus, flags.max_queue);
    let budget = Budget::new(flags.max_memory());
    let store = Store::new(flags.store()?, budget.clone());
    Ok(App {
        pool,
        cpu,
        store,
        budget,
        settings,
        access,
        metrics: Default::default(),
        draining: AtomicBool::new(false),
    })
}

fn announce(app: &App, address: SocketAddr, no_gpu: Option<&str>) {
    say(format!("tensord listening on http://{address}"));
    for device in app.pool.stations().iter().map(|station| station.device()) {
        let memory = device.memory().map_or(app.budget.limit(), |(limit, _)| limit);
        say(format!("  {}: {}, {} of memory", device.name(), device.model(), human(memory)));
    }
    if let Some(reason) = no_gpu {
        say(format!("  no GPU: {reason}"));
    }
    let host = if address.ip().is_unspecified() {
        format!("localhost:{}", address.port())
    } else {
        address.to_string()
    };
    let key = if app.access.keys.is_empty() { "" } else { " -H \"Authorization: Bearer $KEY\"" };
    let request = r#"{"subscripts": "ij,jk->ik", "operands": [[[1,2],[3,4]], [[5,6],[7,8]]]}"#;
    say(format!(
        "Browse http://{host}/docs, or try:\n  curl http://{host}/einsum{key} -d '{request}'"
    ));
    if !app.access.on_loopback && app.access.keys.is_empty() {
        tracing::warn!(
            "listening beyond loopback with no --api-key: anyone who can reach {address} can use this server"
        );
    }
}

async fn release_idle_pages(budget: Arc<Budget>) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        budget.release_idle_pages();
    }
}
