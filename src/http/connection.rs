//! The accept loop, and what happens on a connection around each request.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::EXPECT;
use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Routes;
use super::socket::{Activity, Exchange, Socket};
use crate::limits;

/// A refused upload is given up on after this long a silence.
const DRAIN_SILENCE: Duration = Duration::from_secs(2);

/// Serves until `stop` resolves, and then for up to `grace` until open requests are answered.
pub async fn serve(
    listener: TcpListener,
    routes: Routes,
    stop: impl Future<Output = ()>,
    grace: Duration,
) {
    let mut builder = Builder::new(TokioExecutor::new());
    // `Socket` keeps the time limits. Hyper's own would also end idle connections.
    builder.http1().header_read_timeout(None);
    // These buffers are outside the memory budget, and every upload has two.
    builder.http1().max_buf_size(128 << 10);
    builder.http2().max_frame_size(256 << 10).max_header_list_size(128 << 10);
    let (shutdown, places) =
        (GracefulShutdown::new(), Arc::new(Semaphore::new(limits::CONNECTIONS)));
    let (mut stop, routes) = (pin!(stop), Arc::new(routes));
    loop {
        let next = async { (places.clone().acquire_owned().await, listener.accept().await) };
        let (place, stream) = tokio::select! {
            next = next => next,
            () = &mut stop => break,
        };
        let stream = match stream {
            Ok((stream, _)) => stream,
            Err(cause) => {
                // Most likely out of descriptors, which closing connections will give back.
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        _ = stream.set_nodelay(true);
        let (activity, routes) = (Activity::new(), routes.clone());
        let socket = TokioIo::new(Socket::new(stream, activity.clone()));
        let service =
            hyper::service::service_fn(move |request| exchange(routes.clone(), &activity, request));
        let connection = shutdown.watch(builder.serve_connection(socket, service).into_owned());
        tokio::spawn(async move {
            if let Err(cause) = connection.await {
                tracing::debug!("a connection ended: {cause}");
            }
            drop(place);
        });
    }
    drop(listener);
    _ = timeout(grace, shutdown.shutdown()).await;
}

fn exchange(
    routes: Arc<Routes>,
    activity: &Activity,
    request: Request<Incoming>,
) -> impl Future<Output = Result<hyper::Response<Outgoing>, Infallible>> + use<> {
    let exchange = Arc::new(activity.begin(request.version() == Version::HTTP_2));
    let awaits_permission = request.headers().contains_key(EXPECT);
    let request = request.map(|body| {
        Body::new(Drained { body: Some(body), awaits_permission, exchange: exchange.clone() })
    });
    async move {
        let response = routes.answer(request).await;
        exchange.reply_moved();
        Ok(response.map(|body| Outgoing { body, exchange }))
    }
}

/// A request's body, which is read to its end even if the request is refused. Closing on unread
/// data resets the connection, and the client would never see the refusal.
struct Drained {
    /// None once it has ended.
    body: Option<Incoming>,
    /// The client sends nothing until the first read has answered its `Expect`.
    awaits_permission: bool,
    exchange: Arc<Exchange>,
}

impl HttpBody for Drained {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.awaits_permission = false;
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = std::task::ready!(Pin::new(body).poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            self.body = None;
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        let unread =
            self.body.take().filter(|body| !body.is_end_stream() && !self.awaits_permission);
        if let Some((mut body, runtime)) = unread.zip(tokio::runtime::Handle::try_current().ok()) {
            let exchange = self.exchange.clone();
            runtime.spawn(timeout(limits::STALL_TIME, async move {
                while let Ok(Some(Ok(_))) = timeout(DRAIN_SILENCE, body.frame()).await {}
                drop(exchange);
            }));
        }
    }
}

/// A reply's body, which keeps its exchange open until hyper has taken all of it.
struct Outgoing {
    body: Body,
    exchange: Arc<Exchange>,
}

impl HttpBody for Outgoing {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.exchange.reply_moved();
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
