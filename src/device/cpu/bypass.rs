//! Stores large results round the caches. Writing a line that is not in cache otherwise starts by reading
//! it, which doubles the traffic to memory. A leaf does that itself if it can, so that its reading goes on
//! meanwhile. Other kernels make a small tile in a stage, and copy it out from there.

use std::ops::Range;

use super::cast::same_bits;
use super::grid::Grid;
use super::moves::copy;
use super::prefetch::prefetch;
use super::scratch::Tile;
use super::simd::{CACHE_LINE, Simd, by_level};
use super::spans::Spans;
use super::transfer::Transfer;

/// A shorter run is mostly lines that it shares with its neighbours, which have to be stored as usual.
pub const LEAST_RUN_BYTES: usize = 256;

/// Shorter rows are first joined in a stage, if they follow each other in the target.
const LEAST_ROW_BYTES: usize = 2048;

/// Stores so many whole lines, at an aligned target.
type Leaf = unsafe fn(*mut u8, *const u8, usize);

/// What it stores may be read once it has been dropped.
pub struct Bypass(Option<Leaf>);

impl Bypass {
    /// Unless it `is_wanted`, results are made where they belong.
    pub fn new(simd: Simd, is_wanted: bool) -> Self {
        Self(is_wanted.then(|| leaf_for(simd)))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Has `make` write a stage in `room`, and copies that to `target`. If the target's runs are too short
    /// to gain, `make` gets the target itself.
    ///
    /// # Safety
    /// `target` lies in live memory, which nothing else touches.
    #[inline]
    pub unsafe fn fill(&self, target: Grid, room: &mut Tile, make: impl FnOnce(Grid)) {
        let stage = self.0.and_then(|leaf| Some((leaf, stage_for(target, room)?)));
        make(stage.map_or(target, |(_, stage)| stage));
        if let Some((leaf, stage)) = stage {
            // SAFETY: as the caller promises.
            unsafe { copy_out(leaf, target, stage) };
        }
    }

    /// # Safety
    /// As [`Transfer::copy`].
    #[inline]
    pub unsafe fn copy(&self, to: Grid, from: Grid, room: &mut Tile, transfer: &mut Transfer) {
        // SAFETY: as the caller promises.
        unsafe {
            let Some(leaf) = self.0 else { return transfer.copy(to, from, 0) };
            let [to, from] =
                [to, from].map(|own| if to.columns.stride == 1 { own } else { own.transposed() });
            let has_long_rows = from.columns.len * from.dtype.size() >= LEAST_ROW_BYTES;
            let lies_alike = match to.is_dense() {
                true if !has_long_rows => from.is_dense(),
                _ => from.columns.is_contiguous(),
            };
            if lies_alike && same_bits(from.dtype, to.dtype) && has_long_runs(to) {
                return copy_out(leaf, to, from);
            }
            self.fill(to, room, |stage| transfer.copy(stage, from, 0));
        }
    }

    /// A stage in `room` that stands in for `target`, and what is to copy it there once it is full. None if
    /// the target's runs are too short to gain, or are not a pitch apart.
    pub fn drained(
        &self,
        target: Grid,
        room: &mut Tile,
    ) -> Option<(Grid<'static>, Drain<'static>)> {
        let (leaf, spans) = (self.0?, Spans::of(target)?);
        let by_rows = target.columns.is_contiguous();
        let stage = stage_for(if by_rows { target } else { target.transposed() }, room)?;
        let drain = Drain { leaf, spans, stage: Spans::of_rows(stage) };
        Some((if by_rows { stage } else { stage.transposed() }, drain))
    }

    /// What is to copy a stage to `target`. Both have contiguous rows.
    pub fn drain_of_rows<'a>(&self, target: Grid<'a>, stage: Grid<'a>) -> Option<Drain<'a>> {
        Some(Drain { leaf: self.0?, spans: Spans::of_rows(target), stage: Spans::of_rows(stage) })
    }
}

impl Drop for Bypass {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        if self.is_on() {
            // SAFETY: every x86-64 has the instruction. It orders the stores before whatever reports them done.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }
}

/// A stage on its way out a few lines at a time, so that work on the next goes on meanwhile.
pub struct Drain<'a> {
    leaf: Leaf,
    /// Of the target.
    spans: Spans<'a>,
    stage: Spans<'a>,
}

impl Drain<'_> {
    pub fn bytes(&self) -> usize {
        self.spans.bytes()
    }

    /// Copies at least so many bytes, or all that are left.
    ///
    /// # Safety
    /// The stage is full, the target is live and nothing else touches it, and the [`Bypass`] is still there.
    #[inline]
    pub unsafe fn flow(&mut self, bytes: usize) {
        let all = self.spans;
        self.spans.take(bytes, |to, len, [run, done]| {
            if done == 0 {
                prefetch_ends(all.start(run + 2), all.run_bytes);
            }
            // SAFETY: these bytes lie in a run of both.
            unsafe { copy_run(self.leaf, to, self.stage.start(run).add(done), len) };
        });
    }
}

fn has_long_runs(grid: Grid) -> bool {
    let run = if grid.is_dense() {
        grid.rows.len * grid.columns.len
    } else {
        grid.columns.contiguous_run()
    };
    run * grid.dtype.size() >= LEAST_RUN_BYTES
}

fn stage_for(target: Grid, tile: &mut Tile) -> Option<Grid<'static>> {
    let (height, width, size) = (target.rows.len, target.columns.len, target.dtype.size());
    has_long_runs(target).then(|| {
        // The extra line keeps the rows out of each other's cache sets.
        let pitch = if target.is_dense() { width } else { width + CACHE_LINE / size };
        Grid::dense(tile.get(height * pitch * size), target.dtype, height, width, pitch)
    })
}

/// # Safety
/// `to` lies in live memory, and `from` has its shape and contiguous rows.
unsafe fn copy_out(leaf: Leaf, to: Grid, from: Grid) {
    // SAFETY: each run is contiguous in both grids.
    unsafe {
        if to.is_dense() && from.is_dense() {
            let (target, bytes) = (to.at(0, 0), to.rows.len * to.columns.len * to.dtype.size());
            prefetch_ends(target.wrapping_add(bytes), bytes);
            return copy_run(leaf, target, from.at(0, 0), bytes);
        }
        for run in to.columns.common_runs(from.columns) {
            for row in 0..to.rows.len {
                let bytes = run.len() * to.dtype.size();
                prefetch_ends(to.at((row + 8).min(to.rows.len - 1), run.start), bytes);
                copy_run(leaf, to.at(row, run.start), from.at(row, run.start), bytes);
            }
        }
    }
}

/// Of a later run, if they are ragged and so will be stored as usual.
fn prefetch_ends(later: *const u8, bytes: usize) {
    for end in [later, later.wrapping_add(bytes)] {
        if !end.addr().is_multiple_of(CACHE_LINE) {
            prefetch(end, 0);
        }
    }
}

#[inline]
unsafe fn copy_run(leaf: Leaf, to: *mut u8, from: *const u8, bytes: usize) {
    let Range { start, end } = whole_lines(to, bytes);
    // SAFETY: as the caller promises, and the lines between `start` and `end` are aligned.
    unsafe {
        if start > 0 {
            copy(to, from, start);
        }
        leaf(to.add(start), from.add(start), (end - start) / CACHE_LINE);
        if end < bytes {
            copy(to.add(end), from.add(end), bytes - end);
        }
    }
}

fn leaf_for(simd: Simd) -> Leaf {
    by_level! { simd,
        unsafe fn leaf<const BYTES: usize>(to: *mut u8, from: *const u8, lines: usize) {
            for at in (0..lines * CACHE_LINE / BYTES).map(|register| register * BYTES) {
                // SAFETY: as the caller of a leaf promises.
                unsafe { store(from.add(at).cast::<[u8; BYTES]>().read(), to.add(at)) };
            }
        }
        [leaf::<16>, leaf::<32>, leaf::<64>]
    }
}

/// Stores one register round the caches. That gains only if the rest of its line follows soon.
///
/// # Safety
/// The CPU has registers of this size, `to` is aligned to it, and a [`Bypass`] is on.
#[inline(always)]
pub unsafe fn store<V: Copy>(value: V, to: *mut u8) {
    // SAFETY: as the caller promises.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{
                _mm_stream_si64, _mm_stream_si128, _mm256_stream_si256, _mm512_stream_si512,
            };
            use std::mem::transmute_copy;
            match size_of::<V>() {
                8 => return _mm_stream_si64(to.cast(), transmute_copy(&value)),
                16 => return _mm_stream_si128(to.cast(), transmute_copy(&value)),
                32 => return _mm256_stream_si256(to.cast(), transmute_copy(&value)),
                64 => return _mm512_stream_si512(to.cast(), transmute_copy(&value)),
                _ => {}
            }
        }
        to.cast::<V>().write(value)
    }
}

/// Of so many `bytes` from `start` on, those that are whole lines.
#[inline(always)]
pub fn whole_lines(start: *const u8, bytes: usize) -> Range<usize> {
    let first = (start.addr().wrapping_neg() % CACHE_LINE).min(bytes);
    first..bytes - (bytes - first) % CACHE_LINE
}
