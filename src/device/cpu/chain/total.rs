//! A step that adds a chain's rows together. Each slab gives a part of it, and a last kernel joins the parts.

use super::super::contract::add_up;
use super::super::reduce::piecewise;
use super::super::{Launch, Tuning, lower_step};
use crate::device::lowering::Lowering;
use crate::program::{BufferId, Contract, Reduce, Step};

#[derive(Clone, Copy, Debug)]
pub enum Total<'a> {
    Reduce(&'a Reduce),
    Contract(&'a Contract),
}

impl Total<'_> {
    pub fn part_bytes(self) -> usize {
        match self {
            Self::Reduce(step) => piecewise::part_bytes(step),
            Self::Contract(step) => step.sum_bytes(),
        }
    }

    /// The step that writes a part instead, at the start of `buffer`.
    pub fn part(self, buffer: BufferId) -> Step {
        match self {
            Self::Reduce(step) => Step::Reduce(piecewise::part(step, buffer)),
            Self::Contract(step) => Step::Contract(step.in_parts(1, buffer).0),
        }
    }

    /// `step` is a [`Total::part`] with only some of the rows.
    pub fn lower_part(self, step: &Step, tuning: Tuning, lowering: &mut Lowering<Launch>) {
        match (self, step) {
            (Self::Reduce(whole), Step::Reduce(part)) => {
                piecewise::lower_part(part, whole, tuning, lowering)
            }
            _ => lower_step(step, tuning, lowering),
        }
    }

    /// Joins so many `parts`, which follow each other in `buffer`.
    pub fn lower_join(
        self,
        parts: usize,
        buffer: BufferId,
        tuning: Tuning,
        lowering: &mut Lowering<Launch>,
    ) {
        match self {
            Self::Reduce(step) => piecewise::lower_join(step, parts, buffer, tuning, lowering),
            Self::Contract(step) => add_up(&step.in_parts(parts, buffer).1, tuning, lowering),
        }
    }
}
