//! Runs a job of many programs, a few at a time and each on the device that suits it.
//!
//! Whatever has to happen in order is a baton that one piece passes to the next that needs it: each
//! input's reader, and the running total. So the order of merging never depends on timing.

mod memory;

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot::{self, Receiver, Sender};

use super::{
    DeviceChoice, Finished, Funding, Input, Pool, Reusable, Stopwatch, Submission, Timing, loading,
};
use crate::cancel::Cancel;
use crate::device::cpu::Totals;
use crate::error::{Result, error};
use crate::memory::{Account, Buffer};
use crate::offload::offload;
use crate::program::{Feed, Piece, Pieces, Slot, Use};
use crate::tensor::Tensor;

/// An input that is read as it is needed.
pub trait Stream: Send {
    /// The next of its little-endian bytes. The last call also checks the whole.
    fn next_block<'a>(
        &'a mut self,
        bytes: usize,
        account: &'a Account,
    ) -> BoxFuture<'a, Result<Buffer>>;

    /// If a client sets the pace, receives the first block and pays for it as it comes. Gives what was paid.
    fn start(&mut self, _bytes: usize) -> BoxFuture<'_, Result<usize>> {
        Box::pin(std::future::ready(Ok(0)))
    }

    /// Whether a client sets the pace. The job can then be evicted, as any upload can.
    fn is_upload(&self) -> bool;
}

/// With the number of its input.
pub type Streams = Vec<(usize, Box<dyn Stream>)>;

/// Something to wait for and, once it has been used, to pass on.
struct Baton<T> {
    taken: Receiver<T>,
    passed: Sender<T>,
}

/// The end of a chain of batons.
struct Relay<T>(Receiver<T>);

impl<T> Relay<T> {
    fn new(first: T) -> Self {
        let (start, end) = oneshot::channel();
        _ = start.send(first);
        Self(end)
    }

    fn extend(&mut self) -> Baton<T> {
        let (passed, end) = oneshot::channel();
        Baton { taken: std::mem::replace(&mut self.0, end), passed }
    }
}

/// If the piece that was to send it has failed, that piece's error ends the job.
async fn arrival<T>(receiver: Receiver<T>) -> T {
    match receiver.await {
        Ok(value) => value,
        Err(_) => std::future::pending().await,
    }
}

/// A piece and its connections to the others.
struct Wired {
    piece: Piece,
    reusable: Arc<Reusable>,
    readers: Vec<Baton<Box<dyn Stream>>>,
    /// One for each feed that is a slot.
    incoming: Vec<Receiver<Tensor>>,
    outgoing: HashMap<Slot, Vec<Sender<Tensor>>>,
    totals: Option<Baton<Totals>>,
}

/// What all pieces of a job have in common.
struct Shared<'a> {
    inputs: &'a [Option<Tensor>],
    pointers: &'a [String],
    account: &'a Account,
    cancel: &'a Cancel,
    placed: AtomicUsize,
}

impl Pool {
    pub(super) async fn run_pieces(
        &self,
        plan: Box<Pieces>,
        inputs: Vec<Input>,
        mut streams: Streams,
        (device, reply_bytes): (DeviceChoice, usize),
        account: &Account,
        cancel: &Cancel,
    ) -> Result<Finished> {
        let (mut watch, mut timing) = (Stopwatch(Instant::now()), Timing::default());
        self.check_choice(device)?;
        // Its pieces will take no places in the queue, so an overloaded server has to refuse it now.
        if self.stations.iter().any(|station| station.running() >= station.device().workers()) {
            drop(self.queue.join()?);
        }
        let (plan, at_once, bytes) = self.measure(plan, device, account, cancel).await?;
        timing.compute += watch.lap();
        let mut needed = loading::bytes(&inputs, account, bytes.saturating_add(reply_bytes))?;
        // An upload has to earn its memory, or stalled ones would take it from those that are arriving.
        for (input, stream) in streams.iter_mut().filter(|(_, stream)| stream.is_upload()) {
            let mut reads = plan.pieces.iter().flat_map(|piece| &piece.reads);
            if let Some(first) = reads.find(|read| read.input == *input) {
                let paid = stream.start(first.ty.bytes()).await;
                needed -= paid.map_err(|error| error.under(&inputs[*input].pointer))?;
            }
        }
        let is_upload = streams.iter().any(|(_, stream)| stream.is_upload());
        match is_upload {
            true => self.queue.wait_for(account.reserve(needed)).await??,
            false => self.admit(account, needed).await?,
        }
        timing.queue += watch.lap();
        let pointers: Vec<_> = inputs.iter().map(|input| input.pointer.clone()).collect();
        let inputs = loading::load(inputs, account, cancel).await?;
        timing.decode += watch.lap();

        let Pieces { mut pieces, total, finish } = *plan;
        let (payer, token) = (account.clone(), cancel.clone());
        let effort = total.as_ref().map_or(0, |total| total.bytes());
        let totals = offload(effort, move || {
            total.map(|total| Totals::new(&total, &payer, &token)).transpose()
        });
        let mut totals = totals.await?.map(Relay::new);
        // The last program only tidies what the others found, unless there are none.
        let last_device = if pieces.is_empty() { device } else { DeviceChoice::Cpu };
        pieces.push(finish);
        let mut wired = wire(pieces, streams, &mut totals);
        let finish = wired.pop().expect("just pushed");

        let placed = AtomicUsize::new(0);
        let shared = Shared { inputs: &inputs, pointers: &pointers, account, cancel, placed };
        let runs = stream::iter(wired).map(|wired| self.run_piece(wired, device, None, &shared));
        let mut ran: Vec<_> = runs.buffered(at_once).try_collect().await?;
        account.admit(0).await?;
        let total = match totals {
            Some(Relay(end)) => {
                let (totals, cancel) = (arrival(end).await, cancel.clone());
                Some(offload(effort, move || totals.finish(&cancel)).await?)
            }
            None => None,
        };
        let mut finished = self.run_piece(finish, last_device, total, &shared).await?;
        // Pieces overlap, so their times can add up to more than has passed.
        let (passed, busy) =
            (watch.lap(), ran.iter().chain([&finished]).map(|own| own.timing.compute).sum());
        timing.compute += passed.min(busy);
        timing.decode += passed.saturating_sub(busy);
        timing.kernel = ran.iter().filter_map(|own| own.timing.kernel).reduce(|a, b| a + b);
        finished.fallback = ran.iter_mut().find_map(|own| own.fallback.take());
        if !ran.is_empty() {
            let names = self.stations.iter().map(|station| station.device().name());
            finished.device = names
                .filter(|&name| ran.iter().any(|own| own.device == name))
                .collect::<Vec<_>>()
                .join(", ");
        }
        Ok(Finished { timing, ..finished })
    }

    /// Only the last piece, which has no uses for them, gives its outputs back.
    async fn run_piece(
        &self,
        wired: Wired,
        device: DeviceChoice,
        total: Option<Tensor>,
        shared: &Shared<'_>,
    ) -> Result<Finished> {
        let Wired {
            piece: Piece { reads, program, feeds, uses },
            reusable,
            readers,
            incoming,
            mut outgoing,
            totals,
        } = wired;
        let Shared { account, cancel, .. } = *shared;
        let mut send = |slot: Slot, tensor: Tensor| {
            outgoing
                .remove(&slot)
                .into_iter()
                .flatten()
                .for_each(|sender| _ = sender.send(tensor.clone()));
        };
        for (read, Baton { taken, passed }) in reads.into_iter().zip(readers) {
            let mut reader = arrival(taken).await;
            let filled = reader.next_block(read.ty.bytes(), account).await;
            send(
                read.slot,
                Tensor::new(
                    read.ty,
                    filled.map_err(|error| error.under(&shared.pointers[read.input]))?.freeze(),
                ),
            );
            _ = passed.send(reader);
        }
        let (mut inputs, mut incoming) = (Vec::new(), incoming.into_iter());
        for feed in feeds {
            let tensor = match feed {
                Feed::Input(index) => shared.inputs[index].clone(),
                Feed::Slot(_) => Some(arrival(incoming.next().expect("one for each")).await),
                Feed::Total => total.clone(),
            };
            inputs.push(
                tensor.ok_or_else(|| error!(Internal, "a piece was planned without its input"))?,
            );
        }
        if program.outputs.is_empty() {
            return Ok(Finished::default());
        }

        let keys = inputs.iter().map(Tensor::key).collect();
        let submission = Submission {
            reusable,
            keys,
            device,
            batchable: None,
            funding: Funding::Prepaid,
            turn: Some(shared.placed.fetch_add(1, Ordering::Relaxed)),
        };
        let placement = self.place(&submission).await?;
        let mut finished =
            self.execute(submission, placement, inputs.into(), account, cancel).await?;
        // Pieces that run in place might otherwise never let the deadline be seen.
        tokio::task::coop::consume_budget().await;
        let mut shares = Vec::new();
        let used = uses.len();
        for (own_use, (_, tensor)) in uses.into_iter().zip(finished.outputs.drain(..used)) {
            match own_use {
                Use::Slot(slot) => send(slot, tensor),
                Use::Share(share) => shares.push((tensor, share)),
            }
        }
        if let Some(Baton { taken, passed }) = totals {
            let (mut totals, cancel) = (arrival(taken).await, cancel.clone());
            let effort = shares
                .iter()
                .map(|(states, share)| {
                    states.data().len() / 16 * (1 + share.copies.ilog2() as usize) + 256
                })
                .sum();
            let merge = move || {
                shares
                    .iter()
                    .try_for_each(|(states, share)| totals.merge(states, share, &cancel))
                    .map(|()| totals)
            };
            _ = passed.send(offload(effort, merge).await?);
        }
        Ok(finished)
    }
}

fn share_program(a: &Piece, b: &Piece) -> bool {
    Arc::ptr_eq(&a.program, &b.program)
}

/// The slots that a piece fills, and their bytes.
fn slots_of(piece: &Piece) -> impl Iterator<Item = (Slot, usize)> {
    let kept =
        piece.uses.iter().zip(&piece.program.outputs).filter_map(
            |(own_use, output)| match own_use {
                Use::Slot(slot) => Some((*slot, output.ty.bytes())),
                Use::Share(_) => None,
            },
        );
    piece.reads.iter().map(|read| (read.slot, read.ty.bytes())).chain(kept)
}

fn wire(pieces: Vec<Piece>, streams: Streams, totals: &mut Option<Relay<Totals>>) -> Vec<Wired> {
    let mut readers: HashMap<_, _> =
        streams.into_iter().map(|(input, stream)| (input, Relay::new(stream))).collect();
    let mut senders = HashMap::<Slot, Vec<_>>::new();
    let mut subscribe = |feed: &Feed| {
        let Feed::Slot(slot) = feed else { return None };
        let (sender, receiver) = oneshot::channel();
        senders.entry(*slot).or_default().push(sender);
        Some(receiver)
    };
    let incoming: Vec<Vec<_>> = pieces
        .iter()
        .map(|piece| piece.feeds.iter().filter_map(&mut subscribe).collect())
        .collect();
    let reusables: Vec<_> = pieces
        .chunk_by(share_program)
        .flat_map(|alike| repeat_n(Reusable::new(alike[0].program.clone()), alike.len()))
        .collect();
    let connect = |((piece, incoming), reusable): ((Piece, _), _)| Wired {
        reusable,
        readers: piece
            .reads
            .iter()
            .map(|read| readers.get_mut(&read.input).expect("it is streamed").extend())
            .collect(),
        outgoing: slots_of(&piece).filter_map(|(slot, _)| senders.remove_entry(&slot)).collect(),
        totals: totals
            .as_mut()
            .filter(|_| piece.uses.iter().any(|own| matches!(own, Use::Share(_))))
            .map(Relay::extend),
        incoming,
        piece,
    };
    pieces.into_iter().zip(incoming).zip(reusables).map(connect).collect()
}
