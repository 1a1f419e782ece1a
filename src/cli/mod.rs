//! The command line: flags, and the commands that they lead to.

mod flags;
#[cfg(fuzzing)]
pub mod fuzz;
mod healthcheck;
mod kernels;
mod selftest;
mod serve;

use std::process::ExitCode;

use clap::Parser;
use flags::{Command, Flags};
use parking_lot::Mutex;

use crate::device::cpu::Team;

/// Runs tensord with the process's arguments and environment.
pub fn run() -> ExitCode {
    let flags = Flags::parse();
    crate::log::start(flags.log_level.into());
    let outcome = match &flags.command {
        None => serve::run(&flags),
        Some(Command::Openapi) => {
            say(crate::http::document().trim_end());
            Ok(())
        }
        Some(Command::Healthcheck) => healthcheck::run(&flags),
        Some(Command::Kernels(options)) => kernels::run(options, flags.threads()),
        Some(Command::Selftest { quick }) => selftest::run(&flags, *quick),
    };
    let code = outcome
        .inspect_err(|reason| tracing::error!("{reason}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    crate::log::flush();
    code
}

/// `work` of each item, in order, from several threads.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    Team::new(threads).for_each(items.len(), &|index| {
        *results[index].lock() = Some(work(&items[index]));
        true
    });
    results.into_iter().filter_map(Mutex::into_inner).collect()
}

/// Prints a line, and unlike `println!` survives a reader that has gone.
fn say(line: impl std::fmt::Display) {
    use std::io::Write;
    _ = writeln!(std::io::stdout(), "{line}");
}
