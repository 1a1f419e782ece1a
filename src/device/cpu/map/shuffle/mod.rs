//! Permutes tiny axes beside a long one, as between planar and interleaved channels. A few turns of the long
//! axis make a pattern that repeats, and each register of it is picked from windows on the input by a table.

mod pattern;

use std::arch::x86_64::*;
use std::array::from_fn;

use super::super::cut::{Cut, pieces_of};
use super::super::prefetch::prefetch;
use super::super::scratch::Scratch;
use super::super::simd::for_level;
use super::super::{Frame, Kernel, Launch, Tuning};
use crate::device::lowering::Lowering;
use crate::program::{BufferId, Map, Place};
use crate::tensor::Axes;
use pattern::{Pattern, REGISTER, Window};

/// Patterns that go side by side, and share the loads from the table.
const AT_ONCE: usize = 4;
/// Of a pattern, whose table has to stay in cache.
const MOST_ELEMENTS: usize = 1024;
/// With fewer elements, or fewer uses of the table, a copy does not repay making it.
const LEAST_ELEMENTS: usize = 1 << 15;
const LEAST_PATTERNS: usize = 256;
const TASK_BYTES: usize = 256 << 10;
const AHEAD: isize = 512;

/// Gives whether the step suits. The table is made in each run, so that it is paid for and soon freed.
pub fn lower(step: &Map, tuning: Tuning, lowering: &mut Lowering<Launch>) -> bool {
    let Some(pattern) = pattern_of(step).filter(|_| tuning.simd.bytes() >= REGISTER) else {
        return false;
    };
    let (places, table) = (
        [step.inputs[0], step.output],
        lowering.scratch(pattern.most_windows() * size_of::<Window>()),
    );
    let (patterns, in_a_task) =
        (pattern.long.len / pattern.turns, TASK_BYTES / (pattern.elements() * pattern.size));
    let cuts = [
        Cut::every(pattern.outer.count(), in_a_task / patterns),
        Cut::evenly(patterns, in_a_task, AT_ONCE),
    ];
    let tabulating = Tabulating { pattern: pattern.clone(), table };
    lowering.push(Launch::new(tabulating, tuning), &[], Some(table));
    lowering.push(
        Launch::new(Shuffle { places, pattern, table, cuts }, tuning),
        &places,
        Some(table),
    );
    true
}

/// The smallest, if shuffling is the quickest way.
fn pattern_of(step: &Map) -> Option<Pattern> {
    if !step.is_plain_copy() || step.axes.count() < LEAST_ELEMENTS {
        return None;
    }
    let (size, most) =
        (step.output.dtype.size(), MOST_ELEMENTS.min(step.axes.count() / LEAST_PATTERNS));
    let axes = Some(step.axes.map(|own| [own[0], own[Map::OUTPUT]]).in_order_of(1))
        .filter(|axes| is_quicker(axes, size))?;
    (0..axes.len())
        .filter_map(|long| Pattern::along(&axes, long, size))
        .filter(|own| own.long.len >= 2 * AT_ONCE * own.turns && own.elements() <= most)
        .min_by_key(Pattern::elements)
}

/// Whether this beats a transposition, or a copy of runs. Each limit is about where they were measured to be level.
fn is_quicker(axes: &Axes<2>, size: usize) -> bool {
    let [read, written] = [0, 1].map(|side| axes.in_order_of(side).inner());
    match (written.strides[0], size) {
        (-1..=1, _) => written.len < 8 && written.len * size < REGISTER,
        _ if read.strides[0] != 1 => size <= 4,
        (_, 1) if read.len < 8 || written.len < 16 => true,
        (_, 2) if read.len.min(written.len) < 8 => true,
        _ => read.len * written.len * size < 512,
    }
}

struct Tabulating {
    pattern: Pattern,
    table: BufferId,
}

impl Kernel for Tabulating {
    fn tasks(&self) -> usize {
        1
    }

    unsafe fn run(&self, _: usize, frame: &Frame, _: &mut Scratch) {
        let table = frame.addresses[self.table].cast();
        // SAFETY: the buffer has room for so many, and any bytes are a window.
        self.pattern.tabulate(unsafe {
            std::slice::from_raw_parts_mut(table, self.pattern.most_windows())
        });
    }
}

struct Shuffle {
    /// The input, then the output.
    places: [Place; 2],
    pattern: Pattern,
    table: BufferId,
    /// Of the outer axes, and of the whole patterns along the long one.
    cuts: [Cut; 2],
}

impl Kernel for Shuffle {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let Pattern { ref outer, long, turns, .. } = self.pattern;
        let ([outer_turns, patterns], registers) =
            (pieces_of(self.cuts, task), self.pattern.registers());
        // The last task also has what is left over, in a pattern that overlaps the one before.
        let end = if patterns.end == self.cuts[1].total { long.len } else { patterns.end * turns };
        for offsets in outer_turns.map(|turn| outer.offsets(turn)) {
            for first in (patterns.start * turns..end).step_by(AT_ONCE * turns) {
                let starts = from_fn(|i| (first + i * turns).min(end - turns) as isize);
                let [from, to] = [0, 1].map(|side| {
                    let base = frame.address(self.places[side]).wrapping_offset(offsets[side]);
                    starts.map(|turn| base.wrapping_offset(turn * long.strides[side]))
                });
                // SAFETY: the CPU has AVX2, the table has been made, and only this task has these turns.
                unsafe { shuffle(frame.addresses[self.table].cast(), registers, from, to) };
            }
        }
    }
}

for_level! { Avx2
    unsafe fn shuffle(mut table: *const Window, count: usize, from: [*mut u8; AT_ONCE], to: [*mut u8; AT_ONCE]) {
        for _ in 0..count {
            let mut registers = [_mm256_setzero_si256(); AT_ONCE];
            // SAFETY: as the caller promises. Each window lies between two elements of its pattern.
            unsafe {
                let Window { target, windows, .. } = *table;
                for window in std::slice::from_raw_parts(table, windows) {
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
                table = table.add(windows);
            }
        }
    }
}
