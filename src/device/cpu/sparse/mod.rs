//! Checks that each value of a sparse array has a place of its own within the shape.
//!
//! A value's key is its offset in a dense array. Keys that rise are all different, which settles the arrays that
//! SciPy and PyTorch make in one pass. Others go through a [`sieve`].

mod sieve;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cut::{Cut, chunks};
use super::prefetch::prefetch_bytes;
use super::simd::multiversion;
use super::{Cpu, Simd, Team};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::format::sparse::{self, BATCH, Batch, Coordinates};
use crate::memory::Account;

/// Values in a task, and the most that one thread takes alone.
const TASK: usize = 1 << 16;
const WORTH_SHARING: usize = 4 * TASK;

impl Cpu {
    /// The most that [`Cpu::check_coordinates`] spends on so many values.
    pub fn checking_bytes(count: usize) -> usize {
        sieve::bytes(count)
    }

    /// Gives whether they are known to be in row-major order.
    pub fn check_coordinates(
        &self,
        coordinates: &Coordinates,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<bool> {
        coordinates.check_indptr(cancel)?;
        let (shape, axes) = (coordinates.shape, 0..coordinates.shape.len());
        let keys = |strides: Vec<u64>| Keys {
            coordinates,
            strides,
            simd: self.simd,
            team: (coordinates.count > WORTH_SHARING).then_some(&self.team),
            cancel,
        };
        let cells = shape.iter().try_fold(1usize, |cells, &len| cells.checked_mul(len));
        // Offsets that wrap would often be equal, and an empty axis would leave others with no stride.
        if cells.is_none_or(|cells| cells == 0) {
            let mut random = fastrand::Rng::with_seed(0);
            let unrelated = axes.map(|_| random.u64(..) | 1).collect();
            return sieve::refuse_repeats(&keys(unrelated), account).map(|()| false);
        }
        let row_major = keys(sparse::strides(shape, axes.clone().rev()));
        if row_major.rise()? {
            return Ok(true);
        }
        if !keys(sparse::strides(shape, axes)).rise()? {
            sieve::refuse_repeats(&row_major, account)?;
        }
        Ok(false)
    }
}

struct Keys<'a> {
    coordinates: &'a Coordinates<'a>,
    strides: Vec<u64>,
    simd: Simd,
    team: Option<&'a Team>,
    cancel: &'a Cancel,
}

impl Keys<'_> {
    /// Whether they do, and all lie in the shape.
    fn rise(&self) -> Result<bool> {
        // Each is compared with the next, so neighbouring batches share one.
        let pairs = Cut::every(self.coordinates.count, TASK);
        self.all(pairs.count(), &|task| {
            let mut batch = Batch::default();
            chunks(pairs.piece(task), BATCH - 1).all(|firsts| {
                let values = firsts.start..pairs.total.min(firsts.end + 1);
                // SAFETY: the body is safe.
                self.of(values, &mut batch).is_some_and(|keys| unsafe { rise(self.simd, keys) })
            })
        })
    }

    fn of<'b>(&self, values: Range<usize>, batch: &'b mut Batch<1>) -> Option<&'b [u64]> {
        offsets(self.simd, self.coordinates, values, &self.strides, batch)
    }

    /// Whether so many tasks all give true. They stop at the first that does not.
    fn all(&self, tasks: usize, task: &(dyn Fn(usize) -> bool + Sync)) -> Result<bool> {
        let holds = AtomicBool::new(true);
        let task = |index| {
            let own = !self.cancel.is_set() && task(index);
            holds.fetch_and(own, Relaxed) && own
        };
        match self.team {
            Some(team) => team.for_each(tasks, &task),
            None => _ = (0..tasks).all(task),
        }
        self.cancel.check().map(|()| holds.into_inner())
    }
}

multiversion!(rise<>(keys: &[u64]) -> bool = each_is_below_the_next);

#[inline(always)]
fn each_is_below_the_next(keys: &[u64]) -> bool {
    keys.iter().zip(&keys[1..]).fold(true, |all, (own, next)| all & (own < next))
}

/// [`Coordinates::offsets`] by one set of strides, at this width.
pub(super) fn offsets<'b>(
    simd: Simd,
    coordinates: &Coordinates,
    values: Range<usize>,
    strides: &[u64],
    batch: &'b mut Batch<1>,
) -> Option<&'b [u64]> {
    multiversion!(fill<>(
        coordinates: &Coordinates, values: Range<usize>, strides: &[u64], batch: &mut Batch<1>
    ) -> bool = body);

    #[inline(always)]
    fn body(
        own: &Coordinates,
        values: Range<usize>,
        strides: &[u64],
        batch: &mut Batch<1>,
    ) -> bool {
        own.offsets(values, [strides], batch)
    }

    // SAFETY: the body is safe.
    let is_inside = unsafe { fill(simd, coordinates, values.clone(), strides, batch) };
    for next in coordinates.read_by(values.end..values.end + BATCH, strides) {
        prefetch_bytes(next.as_ptr(), next.len());
    }
    is_inside.then(|| batch.first(values.len())[0])
}
