//! Permutes tiny axes beside a long one, as between planar and interleaved channels. A few turns of the long
//! axis make a pattern that repeats, and each register of it is picked from windows on the input by a table.

use std::arch::x86_64::*;
use std::array::from_fn;

use super::super::cut::{Cut, pieces_of};
use super::super::prefetch::prefetch;
use super::super::scratch::Scratch;
use super::super::simd::{Simd, for_level};
use super::super::{Frame, Kernel};
use crate::program::{Map, Place};
use crate::tensor::{Axes, Axis};

/// The bytes of a register of the output, and of a window on the input.
const REGISTER: usize = 32;
const WINDOW: usize = 16;
/// Patterns that go side by side, and share the loads from the table.
const AT_ONCE: usize = 4;
/// Of a pattern. Its table is up to 40 times as large, and has to stay in cache.
const MOST_ELEMENTS: usize = 1024;
/// A smaller copy is over before the table is made.
const LEAST_ELEMENTS: usize = 1 << 15;
const TASK_BYTES: usize = 256 << 10;
const AHEAD: isize = 512;
/// Picks nothing.
const NOTHING: u8 = 0x80;

pub struct Shuffle {
    /// The input, then the output.
    places: [Place; 2],
    /// All strides and offsets are in bytes.
    outer: Axes<2>,
    long: Axis<2>,
    /// The turns of the long axis in a pattern.
    turns: usize,
    /// Where each register goes, and how many of the windows it takes.
    registers: Vec<(isize, usize)>,
    windows: Vec<Window>,
    /// Of the outer axes, and of the whole patterns along the long one.
    cuts: [Cut; 2],
}

struct Window {
    start: isize,
    /// For each byte of the register, one of this window.
    picks: [u8; REGISTER],
}

impl Shuffle {
    pub fn new(step: &Map, simd: Simd) -> Option<Self> {
        if simd.bytes() < REGISTER || !step.is_plain_copy() || step.axes.count() < LEAST_ELEMENTS {
            return None;
        }
        let size = step.output.dtype.size();
        let axes = step.axes.map(|own| [own[0], own[Map::OUTPUT]]).in_order_of(1);
        if !is_quicker(&axes, size) {
            return None;
        }
        let split = (0..axes.len()).filter_map(|long| Split::at(&axes, long, size));
        let Split { outer, streams, run, long, turns } = split.min_by_key(Split::elements)?;

        let in_bytes = |strides: [isize; 2]| strides.map(|stride| stride * size as isize);
        let (streams, run) = (streams.map(in_bytes), run.map(in_bytes));
        let source = |stream: usize, byte: usize| {
            streams.offsets(stream)[0] + run.offsets(byte / size)[0] + (byte % size) as isize
        };
        let run_bytes = run.count() * size;
        let sources: Vec<_> = (0..streams.count() * run_bytes)
            .map(|byte| source(byte / run_bytes, byte % run_bytes))
            .collect();
        let last_start = sources.iter().max()? + 1 - WINDOW as isize;
        if last_start < *sources.iter().min()? {
            return None;
        }
        let (mut registers, mut windows) = (Vec::new(), Vec::new());
        for (stream, sources) in sources.chunks(run_bytes).enumerate() {
            // The last register overlaps the one before.
            for at in (0..run_bytes).step_by(REGISTER).map(|at| at.min(run_bytes - REGISTER)) {
                let before = windows.len();
                windows.extend(cover(from_fn(|byte| sources[at + byte]), last_start));
                registers.push((streams.offsets(stream)[1] + at as isize, windows.len() - before));
            }
        }
        let (patterns, in_a_task) = (long.len / turns, TASK_BYTES / sources.len());
        Some(Self {
            places: [step.inputs[0], step.output],
            cuts: [
                Cut::every(outer.count(), in_a_task / patterns),
                Cut::evenly(patterns, in_a_task, AT_ONCE),
            ],
            outer: outer.map(in_bytes),
            long: Axis { len: long.len, strides: in_bytes(long.strides) },
            turns,
            registers,
            windows,
        })
    }
}

/// Whether this beats a transposition, or a copy of runs. Each limit is about where they were measured to be level.
fn is_quicker(axes: &Axes<2>, size: usize) -> bool {
    let [read, written] = [0, 1].map(|side| axes.in_order_of(side).inner());
    match (written.strides[0], size) {
        (0 | 1, _) => written.len < 8 && written.len * size < REGISTER,
        _ if read.strides[0] != 1 => size <= 4,
        (_, 1) if read.len < 8 || written.len < 16 => true,
        (_, 2) if read.len.min(written.len) < 8 => true,
        _ => read.len * written.len * size < 512,
    }
}

/// The axes, seen from one that is to be the long one.
struct Split {
    outer: Axes<2>,
    /// Those that lie within it only in the input, and so part the output into streams.
    streams: Axes<2>,
    /// One pattern's stretch of each stream.
    run: Axes<2>,
    long: Axis<2>,
    turns: usize,
}

impl Split {
    /// `axes` are in the order of the output.
    fn at(axes: &Axes<2>, index: usize, size: usize) -> Option<Self> {
        let (long, within) = (axes[index], &axes[index + 1..]);
        let (streams, outer): (Vec<_>, Vec<_>) = axes[..index]
            .iter()
            .partition(|axis| (1..long.strides[0].abs()).contains(&axis.strides[0].abs()));
        let bytes = size * within.iter().map(|axis| axis.len).product::<usize>();
        // Whole registers, unless the stretch is so long that an overlap costs little.
        let suits = |turns: &usize| {
            (turns * bytes).is_multiple_of(REGISTER) || turns * bytes > 4 * REGISTER
        };
        let turns = (1..=REGISTER).find(suits)?;
        let run: Axes<2> = [Axis { len: turns, ..long }].iter().chain(within).copied().collect();
        let (outer, streams) = (outer.into_iter().collect(), streams.into_iter().collect());
        let split = Self { outer, streams, run, long, turns };
        let is_dense = matches!(split.run.of(1)[..], [Axis { strides: [1], .. }]);
        (is_dense && long.len >= 2 * AT_ONCE * turns && split.elements() <= MOST_ELEMENTS)
            .then_some(split)
    }

    fn elements(&self) -> usize {
        self.streams.count() * self.run.count()
    }
}

/// The fewest windows that hold a register's `sources`, with none starting after `last_start`.
fn cover(sources: [isize; REGISTER], last_start: isize) -> impl Iterator<Item = Window> {
    let mut covered = isize::MIN;
    std::iter::from_fn(move || {
        let first = *sources.iter().filter(|&&own| own >= covered).min()?;
        let start = first.min(last_start);
        covered = start + WINDOW as isize;
        let pick = |own: isize| {
            if (first..covered).contains(&own) { (own - start) as u8 } else { NOTHING }
        };
        Some(Window { start, picks: sources.map(pick) })
    })
}

impl Kernel for Shuffle {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let [outer, patterns] = pieces_of(self.cuts, task);
        // The last task also has what is left over, in a pattern that overlaps the one before.
        let end = if patterns.end == self.cuts[1].total {
            self.long.len
        } else {
            patterns.end * self.turns
        };
        for offsets in outer.map(|turn| self.outer.offsets(turn)) {
            for first in (patterns.start * self.turns..end).step_by(AT_ONCE * self.turns) {
                let turns = from_fn(|i| (first + i * self.turns).min(end - self.turns) as isize);
                let [from, to] = [0, 1].map(|side| {
                    let base = frame.address(self.places[side]).wrapping_offset(offsets[side]);
                    turns.map(|turn| base.wrapping_offset(turn * self.long.strides[side]))
                });
                // SAFETY: the CPU has AVX2, the views lie in their buffers, and only this task has these turns.
                unsafe { shuffle(self, from, to) };
            }
        }
    }
}

for_level! { Avx2
    /// Each window lies between two bytes of its own pattern, and so within the input.
    unsafe fn shuffle(job: &Shuffle, from: [*mut u8; AT_ONCE], to: [*mut u8; AT_ONCE]) {
        let mut rest = &job.windows[..];
        for &(target, count) in &job.registers {
            let (windows, mut registers) = (&rest[..count], [_mm256_setzero_si256(); AT_ONCE]);
            rest = &rest[count..];
            // SAFETY: as the caller promises.
            unsafe {
                for window in windows {
                    let picks = _mm256_loadu_si256(window.picks.as_ptr().cast());
                    prefetch(from[0], window.start + AHEAD);
                    prefetch(from[AT_ONCE / 2], window.start + AHEAD);
                    for (register, from) in registers.iter_mut().zip(from) {
                        let bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128(from.offset(window.start).cast()));
                        *register = _mm256_or_si256(*register, _mm256_shuffle_epi8(bytes, picks));
                    }
                }
                for (register, to) in registers.into_iter().zip(to) {
                    prefetch(to, target + AHEAD);
                    _mm256_storeu_si256(to.offset(target).cast(), register);
                }
            }
        }
    }
}
