//! The memory that a job of many programs takes, and so how many of them may run at once.

use super::super::{DeviceChoice, Pool, Station, placement, preparing_effort};
use super::{share_program, slots_of};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::Account;
use crate::offload::offload;
use crate::program::{Feed, Piece, Pieces};
use std::collections::HashMap;
use std::sync::Arc;

impl Pool {
    /// How many pieces to run at once, and the most memory that the job then takes.
    pub(super) async fn measure(
        &self,
        plan: Box<Pieces>,
        device: DeviceChoice,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<(Box<Pieces>, usize, usize)> {
        let (stations, room, cancel) = (self.stations.clone(), account.headroom(), cancel.clone());
        let effort_of = |piece: &Piece| preparing_effort(&piece.program);
        let preparing: usize =
            plan.pieces.chunk_by(share_program).map(|alike| effort_of(&alike[0])).sum();
        let effort: usize = plan.pieces.iter().map(effort_of).sum();
        // Counting a piece's memory takes a small part of what preparing it does.
        offload(preparing + effort / 64, move || {
            let host_bytes = |piece: &Piece, device: DeviceChoice| {
                cancel.check()?;
                // No device takes more host memory than the CPU does.
                let choice = if device.needs_gpu() { device } else { DeviceChoice::Cpu };
                let keys = vec![None; piece.program.inputs.len()];
                let prepare =
                    |own: &Arc<Station>| own.device().prepare(&piece.program).map(Arc::from);
                Ok(placement::choose(&stations, &piece.program, &keys, (choice, None), prepare)?
                    .prepared
                    .host_bytes())
            };
            let mut own = Vec::new();
            for alike in plan.pieces.chunk_by(share_program) {
                own.resize(own.len() + alike.len(), host_bytes(&alike[0], device)?);
            }
            // The last is about what the plan itself takes.
            let fixed = [
                host_bytes(&plan.finish, DeviceChoice::Cpu)?,
                plan.total.as_ref().map_or(0, |total| total.bytes()),
                effort / 2,
            ];
            let total = |at_once| {
                fixed.into_iter().fold(peak_bytes(&plan, &own, at_once), usize::saturating_add)
            };
            // One to read, one to merge, and one or two for each device. Other requests are left room.
            let at_once = (2..=1 + 2 * stations.len())
                .rev()
                .find(|&at_once| total(at_once) <= room / 4 * 3)
                .unwrap_or(1);
            let bytes = total(at_once);
            Ok((plan, at_once, bytes))
        })
        .await
    }
}

/// `own` has what each piece's program takes, its outputs included. A piece starts only when the one
/// `at_once` before it has ended.
fn peak_bytes(plan: &Pieces, own: &[usize], at_once: usize) -> usize {
    let all = || plan.pieces.iter().chain([&plan.finish]).enumerate();
    let last_fed: HashMap<_, _> = all()
        .flat_map(|(index, piece)| piece.feeds.iter().map(move |&feed| (feed, index)))
        .collect();
    let mut changes = vec![0i128; own.len() + 1 + at_once];
    let mut hold = |bytes: usize, first: usize, last: usize| {
        changes[first] += bytes as i128;
        changes[last + at_once] -= bytes as i128;
    };
    for (index, piece) in plan.pieces.iter().enumerate() {
        hold(own[index], index, index);
        slots_of(piece).for_each(|(slot, bytes)| {
            hold(bytes, index, *last_fed.get(&Feed::Slot(slot)).unwrap_or(&index))
        });
    }
    let levels = changes.iter().scan(0, |level, change| {
        *level += change;
        Some(*level)
    });
    levels.max().unwrap_or(0).try_into().unwrap_or(usize::MAX)
}
