//! The fuzzer's way in. Compiled only by cargo-fuzz.

use std::sync::{Arc, LazyLock};

use clap::Parser;
use tokio::runtime::Runtime;

use super::flags::Flags;
use super::serve::assemble;
use crate::http::Routes;

/// Posts to a server in this process, and panics if that answers 500.
pub fn fuzz(uri: &str, content_type: &str, accept: &str, body: &[u8]) {
    static SERVER: LazyLock<(Runtime, Routes)> = LazyLock::new(|| {
        let flags = Flags::parse_from(
            "tensord --threads 1 --max-memory 4MiB --max-timeout 1s --store fuzz/target/store"
                .split(' '),
        );
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let app = assemble(&flags, Err("fuzzing".into()), ([127, 0, 0, 1], 0).into()).unwrap();
        (runtime, Routes::new(Arc::new(app)))
    });
    let (runtime, routes) = &*SERVER;
    let status = runtime.block_on(routes.post(uri, content_type, accept, body));
    assert_ne!(status, Some(500));
}
