//! Who may ask: API keys, and the checks that stop web pages from using a local server.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, IF_NONE_MATCH, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use subtle::{Choice, ConstantTimeEq};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::headers::{EXPOSED, REQUEST_ID};
use super::problem::Problem;
use crate::error::excerpt;

/// Not `Debug`, so that the keys cannot reach a log.
#[derive(Default)]
pub struct Access {
    pub keys: Vec<String>,
    /// `*` stands for all.
    pub origins: Vec<String>,
    pub hosts: Vec<String>,
    pub on_loopback: bool,
}

impl Access {
    pub(super) fn check(&self, request: &Request) -> Result<(), Problem> {
        let header = |name| {
            request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
        };
        let forbidden = |detail| Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail));
        // HTTP/2 has the host in the URI.
        let host =
            header(HOST).or_else(|| request.uri().authority().map(|host| host.as_str().into()));

        // A page can point its own name at 127.0.0.1, and is then its own origin.
        if let Some(host) = host.as_deref().filter(|host| !self.allows_host(host)) {
            return forbidden(format!(
                "the Host '{}' is not allowed on a loopback server with no key; add it with --allow-host",
                excerpt(host)
            ));
        }
        if let Some(origin) = header(ORIGIN) {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            let is_own =
                authority.zip(host.as_deref()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
            if !is_own && !allows_origin(&self.origins, origin.as_bytes()) {
                return forbidden(format!(
                    "pages from the Origin '{}' may not call this server; add it with --cors-origin",
                    excerpt(&*origin)
                ));
            }
        }
        let path = request.uri().path();
        let is_open = matches!(path, "/" | "/healthz" | "/readyz" | "/openapi.json" | "/docs")
            || path.starts_with("/docs/")
            || path.starts_with("/page/");
        if self.keys.is_empty()
            || is_open
            || header(AUTHORIZATION).is_some_and(|value| self.knows(&value))
        {
            return Ok(());
        }
        let detail = "this route needs the header 'Authorization: Bearer KEY', with a key that the server has";
        Err(Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail.to_owned()))
    }

    fn allows_host(&self, host: &str) -> bool {
        if !self.on_loopback || !self.keys.is_empty() {
            return true;
        }
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let listed = |allowed: &String| {
            allowed == "*" || [name, host].iter().any(|it| it.eq_ignore_ascii_case(allowed))
        };
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.hosts.iter().any(listed)
    }

    /// Takes the same time wherever a key differs, and whichever key matches.
    fn knows(&self, authorization: &str) -> bool {
        let Some((scheme, given)) = authorization.split_once(' ') else { return false };
        let matches = self.keys.iter().map(|key| key.as_bytes().ct_eq(given.trim().as_bytes()));
        scheme.eq_ignore_ascii_case("bearer")
            && matches.fold(Choice::from(0), |any, this| any | this).into()
    }

    pub(super) fn cors(&self) -> Option<CorsLayer> {
        let origins = Some(self.origins.clone()).filter(|origins| !origins.is_empty())?;
        let allowed = move |origin: &HeaderValue, _: &_| allows_origin(&origins, origin.as_bytes());
        let layer = CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(allowed))
            .allow_methods([Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::DELETE])
            .allow_headers(AllowHeaders::list([
                ACCEPT,
                AUTHORIZATION,
                CONTENT_TYPE,
                IF_NONE_MATCH,
                REQUEST_ID,
                HeaderName::from_static("traceparent"),
                HeaderName::from_static("tracestate"),
            ]))
            .expose_headers(EXPOSED)
            .max_age(std::time::Duration::from_secs(600));
        Some(layer)
    }
}

fn allows_origin(origins: &[String], origin: &[u8]) -> bool {
    let matches =
        |allowed: &String| allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin);
    origins.iter().any(|allowed| allowed == "*" || matches(allowed))
}
