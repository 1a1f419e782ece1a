//! What bounds a request's work: its memory, its deadline and its client.

use std::pin::Pin;
use std::time::{Duration, Instant};

use axum::http::request::Parts;

use super::body::Content;
use super::fields::{Fields, Vocabulary};
use super::members::Members;
use super::{App, Settings};
use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::memory::Account;
use crate::offload::offload;

/// What one request has to work with.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub app: &'a App,
    pub account: &'a Account,
    pub cancel: &'a Cancel,
}

/// Ends `work` if its account is evicted, and stops whatever it started however it ends. A
/// disconnect ends it by dropping this future. `work` is borrowed, or this would hold two copies.
pub async fn guarded<T>(
    account: &Account,
    cancel: &Cancel,
    work: Pin<&mut impl Future<Output = Result<T>>>,
) -> Result<T> {
    let _stop_work = cancel.guard();
    tokio::select! {
        biased;
        outcome = work => outcome,
        eviction = account.evicted() => Err(eviction),
    }
}

pub async fn read_fields(
    vocabulary: &'static Vocabulary,
    head: &Parts,
    content: Content,
    request: Request<'_>,
) -> Result<(Fields<'static>, Duration)> {
    let (uri, cancel) = (head.uri.clone(), request.cancel.clone());
    let effort = content.effort() + uri.query().map_or(0, str::len);
    let read = move || Fields::new(vocabulary, uri.query().unwrap_or_default(), content, &cancel);
    let mut fields = offload(effort, read).await?;
    let timeout = timeout(&mut fields, &request.app.settings)?;
    Ok((fields, timeout))
}

/// Ends `work` when `timeout` has passed since the body's last byte, whose time `received` gives.
pub async fn within<T>(
    timeout: Duration,
    received: impl Future<Output = Instant>,
    work: Pin<&mut impl Future<Output = Result<T>>>,
) -> Result<T> {
    tokio::select! {
        biased;
        outcome = work => outcome,
        () = async { tokio::time::sleep(timeout.saturating_sub(received.await.elapsed())).await } => {
            let allowed = timeout.as_millis();
            Err(error!(Deadline, "the request was not finished within its {allowed} ms; 'timeout_ms' sets that"))
        }
    }
}

fn timeout(fields: &mut Fields, settings: &Settings) -> Result<Duration> {
    let (wanted, most) = ("a positive number of milliseconds", settings.max_timeout.as_millis());
    let asked = fields.optional("timeout_ms", |json| match json.integer::<u128>(wanted)? {
        0 => Err(json.mismatch(wanted)),
        asked if asked > most => Err(error!(
            TooLarge,
            "'timeout_ms' is {asked}, past the {most} ms set by --max-timeout"
        )),
        asked => Ok(Duration::from_millis(asked as u64)),
    });
    Ok(asked?.unwrap_or(settings.timeout))
}
