//! Many tiny products whose operands each lie together, such as a batch of 3x3 matrices or the dot
//! products of short rows. A few batches are loaded at a time, and permuted into place in registers.

use std::arch::x86_64::*;

use super::super::cut::Cut;
use super::super::prefetch::{STREAM_AHEAD, prefetch};
use super::super::scratch::Scratch;
use super::super::simd::for_level;
use super::super::{Frame, Kernel, Tuning};
use super::kinds::MANY_BATCHES;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, DType};

/// The 32-bit words of a register. Each operand of a group of batches has to fit in two.
const WORDS: usize = 16;
/// Each turn of the depth costs two permutations, for however few outputs fit.
const MOST_DEPTH: usize = 8;
const TASK_BATCHES: usize = 1 << 13;

pub struct TinyProducts {
    places: [Place; 3],
    /// The words of each operand from one batch to the next, and from its first to past its last.
    strides: [usize; 3],
    spans: [usize; 3],
    /// Batches taken at a time.
    group: usize,
    /// For each register of a group's outputs and each turn of the depth, the words of both operands
    /// that its words multiply.
    picks: Vec<[[u32; WORDS]; 2]>,
    depth: usize,
    batches: Cut,
}

impl TinyProducts {
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let dtype = step.places[OUT].dtype;
        let is_float = matches!(dtype, DType::F32 | DType::F64);
        if tuning.simd.bytes() != 4 * WORDS
            || !is_float
            || step.places.iter().any(|own| own.dtype != dtype)
        {
            return None;
        }
        // An outer axis of one operand's rows serves as a batch for which the other stays put.
        let outputs = step.outputs().in_order_of(OUT);
        let (&batch, within) = outputs.split_first()?;
        let within: Axes<3> = within.iter().copied().collect();
        let (words, cells, depth) = (dtype.size() / 4, within.count(), step.depth.count());
        let all = || outputs.iter().chain(step.depth.iter());
        let is_dense = batch.strides[OUT] == cells as isize && within.with_dense(OUT, 1) == within;
        if batch.len < MANY_BATCHES
            || !is_dense
            || depth > MOST_DEPTH
            || cells > 4 * WORDS
            || all().any(|axis| axis.strides.iter().any(|&own| own < 0))
        {
            return None;
        }
        let strides = batch.strides.map(|stride| stride as usize * words);
        let last = [within.offsets(cells - 1), step.depth.offsets(depth - 1)];
        let spans = [LHS, RHS, OUT].map(|own| (last[0][own] + last[1][own] + 1) as usize * words);
        let fits = |group: &usize| {
            [LHS, RHS].iter().all(|&own| (group - 1) * strides[own] + spans[own] <= 2 * WORDS)
        };
        let group = (1..=(WORDS / strides[OUT]).max(1)).rev().find(fits)?;
        if 4 * group * strides[OUT] < WORDS {
            return None;
        }

        let pick = |register: usize, turn: usize, operand: usize| {
            std::array::from_fn(|word| {
                let cell = ((register * WORDS + word) / words).min(group * cells - 1);
                let element =
                    within.offsets(cell % cells)[operand] + step.depth.offsets(turn)[operand];
                (cell / cells * strides[operand] + element as usize * words + word % words) as u32
            })
        };
        let picks = (0..(group * strides[OUT]).div_ceil(WORDS) * depth)
            .map(|at| [LHS, RHS].map(|operand| pick(at / depth, at % depth, operand)))
            .collect();
        let batches = Cut::every(batch.len, TASK_BATCHES * group);
        Some(Self { places: step.places, strides, spans, group, picks, depth, batches })
    }

    /// Of the words that `count` batches have in an operand, those in one register.
    fn mask(&self, operand: usize, count: usize, register: usize) -> u16 {
        let words = (count - 1) * self.strides[operand] + self.spans[operand];
        ((1u32 << words.saturating_sub(register * WORDS).min(WORDS)) - 1) as u16
    }
}

impl Kernel for TinyProducts {
    fn tasks(&self) -> usize {
        self.batches.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let batches = self.batches.piece(task);
        let (groups, left) = (batches.len() / self.group, batches.len() % self.group);
        let multiply =
            if self.places[OUT].dtype == DType::F32 { multiply::<false> } else { multiply::<true> };
        for (first, groups, count) in
            [(batches.start, groups, self.group), (batches.end - left, left.min(1), left.max(1))]
        {
            let at = [LHS, RHS, OUT].map(|own| {
                frame.address(self.places[own]).wrapping_add(4 * first * self.strides[own])
            });
            // SAFETY: the CPU has AVX-512, and only this task has these batches.
            unsafe { multiply(self, at, groups, count) };
        }
    }
}

for_level! { Avx512
    /// So many `groups` of `count` batches. The masks keep every access within them.
    unsafe fn multiply<const DOUBLES: bool>(job: &TinyProducts, mut at: [*mut u8; 3], groups: usize, count: usize) {
        let masks = [LHS, RHS].map(|own| [0, 1].map(|register| job.mask(own, count, register)));
        let steps = job.strides.map(|words| 4 * count * words);
        for _ in 0..groups {
            // SAFETY: as the caller promises.
            unsafe {
                let load = |own: usize, register: usize| {
                    let from = at[own].wrapping_add(4 * WORDS * register);
                    prefetch(from, STREAM_AHEAD / 2);
                    _mm512_maskz_loadu_ps(masks[own][register], from.cast())
                };
                let operands = [[load(LHS, 0), load(LHS, 1)], [load(RHS, 0), load(RHS, 1)]];
                let mut register = 0;
                while register * job.depth < job.picks.len() {
                    let mut sum = _mm512_setzero_ps();
                    for picks in &job.picks[register * job.depth..][..job.depth] {
                        let factor = |own: usize| {
                            let pick = _mm512_loadu_si512(picks[own].as_ptr().cast());
                            _mm512_permutex2var_ps(operands[own][0], pick, operands[own][1])
                        };
                        sum = match DOUBLES {
                            false => _mm512_fmadd_ps(factor(LHS), factor(RHS), sum),
                            true => _mm512_castpd_ps(_mm512_fmadd_pd(
                                _mm512_castps_pd(factor(LHS)),
                                _mm512_castps_pd(factor(RHS)),
                                _mm512_castps_pd(sum),
                            )),
                        };
                    }
                    let to = at[OUT].wrapping_add(4 * WORDS * register);
                    prefetch(to, STREAM_AHEAD / 2);
                    _mm512_mask_storeu_ps(to.cast(), job.mask(OUT, count, register), sum);
                    register += 1;
                }
            }
            at = [LHS, RHS, OUT].map(|own| at[own].wrapping_add(steps[own]));
        }
    }
}
