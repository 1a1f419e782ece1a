//! Which device a program goes to: of those allowed, the one that would finish it first.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Health, Station};
use crate::device::Prepared;
use crate::error::{At, Result, error, excerpt};
use crate::program::Program;
use crate::tensor::ContentKey;

/// A piece of a job waits this long before it looks for an idler device. Shorter backlogs are mostly
/// its own job's, and heeding them would part it from its stored input by a race.
const PATIENCE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    #[default]
    Auto,
    Cpu,
    AnyGpu,
    Gpu(usize),
}

impl DeviceChoice {
    pub fn parse(text: &str) -> Result<Self> {
        let ordinal = text
            .strip_prefix("cuda:")
            .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
        match (text, ordinal.and_then(|digits| digits.parse().ok())) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::AnyGpu),
            (_, Some(ordinal)) => Ok(Self::Gpu(ordinal)),
            _ => Err(error!(
                Invalid,
                "'{}' is not a device; use auto, cpu, cuda or cuda:N",
                excerpt(text)
            )),
        }
    }

    pub(super) fn needs_gpu(self) -> bool {
        matches!(self, Self::AnyGpu | Self::Gpu(_))
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::AnyGpu => f.write_str("cuda"),
            Self::Gpu(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

pub struct Placement {
    pub station: Arc<Station>,
    pub prepared: Arc<dyn Prepared>,
    pub estimate: Duration,
}

/// `stations` are the CPU's and then the GPUs'. The pieces of a job have a `turn` each, by which they
/// are dealt round GPUs that are equally good: a backlog does not show one that is still being placed.
pub fn choose(
    stations: &[Arc<Station>],
    program: &Program,
    keys: &[Option<ContentKey>],
    (choice, turn): (DeviceChoice, Option<usize>),
    prepare: impl Fn(&Arc<Station>) -> Result<Arc<dyn Prepared>>,
) -> Result<Placement> {
    let named = match choice {
        DeviceChoice::Auto => stations,
        DeviceChoice::Cpu => &stations[..1],
        DeviceChoice::AnyGpu => &stations[1..],
        DeviceChoice::Gpu(_) => {
            let found =
                stations.iter().find(|station| station.device().name() == choice.to_string());
            found.map(std::slice::from_ref).unwrap_or_default()
        }
    };
    let mut refusal = None;
    let mut candidates = Vec::new();
    let patience = turn.map_or(Duration::ZERO, |_| PATIENCE);
    for station in named {
        match station.health() {
            Health::Retired(reason) => {
                refusal = Some(error!(
                    DeviceUnavailable,
                    "{} was retired: {reason}",
                    station.device().name()
                ));
            }
            // A named GPU is worth waiting for, and `auto` has the CPU meanwhile.
            Health::Starting if choice == DeviceChoice::Auto => {}
            _ => {
                let estimate = station.device().estimate(program, keys);
                let wait = station.backlog(estimate).saturating_sub(patience);
                candidates.push((wait + estimate, estimate, station));
            }
        }
    }
    let cpus = candidates.iter().take_while(|own| Arc::ptr_eq(own.2, &stations[0])).count();
    let gpus = &mut candidates[cpus..];
    gpus.rotate_left(turn.unwrap_or(0) % gpus.len().max(1));
    candidates.sort_by_key(|&(finish, ..)| finish);
    for (_, estimate, station) in candidates {
        match prepare(station) {
            Ok(prepared) => return Ok(Placement { station: station.clone(), prepared, estimate }),
            Err(error) => refusal = Some(error),
        }
    }
    let unknown = || {
        let names: Vec<_> = stations.iter().map(|station| station.device().name()).collect();
        error!(
            DeviceUnavailable,
            "there is no '{choice}' here; the devices are {}",
            names.join(", ")
        )
    };
    Err(refusal.unwrap_or_else(unknown)).at("device")
}
