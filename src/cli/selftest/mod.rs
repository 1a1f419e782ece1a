//! `tensord selftest`: checks each device against the plainest CPU path, one thread with no wide SIMD.

mod cases;
mod data;
mod requests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use requests::Case;

use super::flags::Flags;
use super::serve::find_gpus;
use super::{in_parallel, say};
use crate::device::cpu::{Cpu, Simd};
use crate::device::{Device, Failure};
use crate::program::Plan;

/// Failures that are printed in full, for each device.
const SHOWN: usize = 20;

pub fn run(flags: &Flags, quick: bool) -> Result<(), String> {
    let mut devices: Vec<Arc<dyn Device>> = vec![Arc::new(flags.cpu())];
    match find_gpus(flags)? {
        Ok(gpus) => devices.extend(gpus),
        Err(reason) => say(format!("no GPU: {reason}")),
    }
    let reference = Cpu::new(1, *Simd::available().last().expect("there is a baseline"), 0);
    let cases = if quick { cases::sample() } else { cases::all() };
    let mut failures = 0;
    for device in &devices {
        let start = Instant::now();
        // Several at once, which both compiles in parallel and makes the streams overlap.
        let outcomes =
            in_parallel(&cases, flags.threads(), |case| check(case, &**device, &reference));
        say(format!(
            "\n{} ({}), {:.1} s",
            device.name(),
            device.model(),
            start.elapsed().as_secs_f64()
        ));
        failures += report(&cases, &outcomes);
    }
    if failures > 0 {
        return Err(format!("{failures} cases failed"));
    }
    say(format!("\nAll {} cases passed on each device.", cases.len()));
    Ok(())
}

/// The error as a share of the tolerance.
fn check(case: &Case, device: &dyn Device, reference: &dyn Device) -> Result<f64, String> {
    let plan = case.plan().map_err(|error| error.detail)?;
    let inputs = data::inputs(&case.inputs, case.name.starts_with("nan"));
    let is_refusal = |detail: &str| matches!(&plan, Plan::Whole(program) if program.refusals.iter().any(|own| own.detail == detail));
    match [device, reference].map(|device| requests::run(&plan, &inputs, device)) {
        [Ok(found), Ok(expected)] => {
            found.iter().zip(&expected).try_fold(0f64, |worst, (found, expected)| {
                Ok(worst.max(data::compare(found, expected, case.tolerance(expected.ty().dtype))?))
            })
        }
        [Err(Failure::Request(found)), Err(Failure::Request(expected))]
            if found.detail == expected.detail && is_refusal(&found.detail) =>
        {
            Ok(0.0)
        }
        [Err(failure), _] => Err(failure.into_reason()),
        [_, Err(failure)] => Err(format!("only the reference failed: {}", failure.into_reason())),
    }
}

/// Prints a row for each family, and gives the number of failures.
fn report(cases: &[Case], outcomes: &[Result<f64, String>]) -> usize {
    let mut families = BTreeMap::<&str, (usize, usize, f64)>::new();
    for (case, outcome) in cases.iter().zip(outcomes) {
        let (count, failed, worst) = families.entry(&case.family).or_default();
        *count += 1;
        match outcome {
            Ok(share) => *worst = worst.max(*share),
            Err(_) => *failed += 1,
        }
    }
    say(format!("  {:36} cases  failed  worst error / tolerance", "family"));
    for (family, (count, failed, worst)) in families {
        say(format!("  {family:36} {count:5} {failed:7}  {worst:.3}"));
    }
    let failures = || {
        cases
            .iter()
            .zip(outcomes)
            .filter_map(|(case, outcome)| Some((case, outcome.as_ref().err()?)))
    };
    failures().take(SHOWN).for_each(|(case, reason)| say(format!("  FAILED {case}: {reason}")));
    failures().count()
}
