//! A product with little to reuse, seen in the order of its largest tensor. That one can then be read or
//! written in long runs, if the smaller ones are first copied into its order.

use super::super::Simd;
use super::leaves::Leaves;
use crate::device::overwrite::Overwrite;
use crate::program::{BufferId, Contract, Fold, LHS, Map, Method, OUT, Place, RHS, Reduce};
use crate::tensor::{Axes, Axis, DType};

/// The shortest run that is of use, and one past which there is little more to gain.
pub const SHORTEST_RUN: usize = 8;
const AMPLE_RUN: usize = 64;
/// What a run is lengthened to by a piece of the next axis.
const TILED_RUN: usize = 256;
/// The products of two matrices that a lane may work through.
const MOST_IN_A_LANE: usize = 1000;
/// The products for each element read, with which it may work through any number.
const MOST_REUSE: usize = 4;
/// Copies of a smaller product's tensors would cost more in launches than they save.
const WORTH_ARRANGING: usize = 1 << 15;
/// A copy that is larger than this has to be small beside the lead.
pub const SMALL_COPY_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Nest {
    pub places: [Place; 3],
    /// They read the operands as they are. A result that is moved has their dtype.
    pub leaves: Leaves,
    /// The largest tensor.
    pub lead: usize,
    /// Outermost first. The result stays put along those that are summed.
    axes: Vec<Axis<3>>,
}

impl Nest {
    pub fn of(step: &Contract, simd: Simd) -> Option<Self> {
        let has_reuse = step.rows.count().min(step.columns.count()) > 2 && !step.depth.is_empty();
        // Each lane then has a product of its own, which for small ones is quicker than parting them.
        let (rows, columns) = (step.rows.count(), step.columns.count());
        let is_light =
            step.products() <= MOST_IN_A_LANE || rows * columns <= MOST_REUSE * (rows + columns);
        let runs_along_batches = is_light
            && step.batch.iter().any(|axis| axis.strides == [1; 3] && axis.len >= AMPLE_RUN);
        let leaves = Leaves::reading(step, simd).filter(|_| !has_reuse || runs_along_batches)?;
        let all = step.outputs().around(&step.depth);
        let lead = [RHS, LHS, OUT].into_iter().max_by_key(|&own| elements(&all, own))?;
        Some(Self { places: step.places, leaves, lead, axes: all.in_order_of(lead).to_vec() })
    }

    /// Those of the axes that pass `test`.
    pub fn axes(&self, test: impl Fn([isize; 3]) -> bool) -> Axes<3> {
        self.axes.iter().copied().filter(|axis| test(axis.strides)).collect()
    }

    /// The innermost axis, if each tensor is contiguous or constant along it.
    pub fn run(&self) -> Option<Axis<3>> {
        let inner = self.axes(|_| true).inner();
        inner.strides.iter().all(|stride| matches!(stride, 0 | 1)).then_some(inner)
    }

    fn run_length(&self) -> usize {
        self.run().map_or(0, |run| run.len)
    }

    /// A long axis just outside a short run, which a smaller tensor lacks, and pieces of it that are short
    /// enough for that tensor to repeat along one. They divide the axis if any will.
    pub fn worth_tiling(&self, copy_bytes: usize) -> Option<(Axis<3>, usize)> {
        let (axis, piece) = self.long_axis_in_pieces()?;
        // The run that a nest is arranged to, and the bytes that are copied for that.
        let outcome = |nest: &Self| match nest.arranged(copy_bytes) {
            Some((own, moved)) => {
                (own.run_length(), (0..3).filter(|&i| moved[i]).map(|i| own.moved_bytes(i)).sum())
            }
            None => (nest.run_length(), 0),
        };
        let [(run, copied), (tiled_run, tiled_copied)] =
            [self, &self.tiled(axis, piece)].map(outcome);
        // A sum keeps a short run in registers, and so gains nothing from a longer one.
        let sums = self.axes.iter().any(|axis| axis.strides[OUT] == 0);
        let is_short = run < if sums { SHORTEST_RUN } else { AMPLE_RUN / 2 };
        let little = self.bytes(self.lead) / 8;
        let gains = (is_short && tiled_copied <= little) || tiled_copied + little < copied;
        (gains && tiled_run >= AMPLE_RUN).then_some((axis, piece))
    }

    fn long_axis_in_pieces(&self) -> Option<(Axis<3>, usize)> {
        let inside = |index: usize| self.axes[index + 1..].iter().map(|axis| axis.len).product();
        let index =
            (0..self.axes.len()).rfind(|&own| self.axes[own].len * inside(own) >= AMPLE_RUN)?;
        let (axis, inside): (_, usize) = (self.axes[index], inside(index));
        let aim = 1 << (axis.len / 16).min(TILED_RUN.div_ceil(inside)).checked_ilog2()?;
        let divisors = (aim / 2 + 1..=2 * aim).filter(|&piece| axis.len.is_multiple_of(piece));
        let piece = divisors.max_by_key(|&own| ((own * inside).is_multiple_of(16), own));
        Some((axis, piece.unwrap_or(aim)))
    }

    /// With an axis as two: its whole pieces, and the turns of one.
    pub fn tiled(&self, axis: Axis<3>, piece: usize) -> Self {
        let axes = self
            .axes
            .iter()
            .flat_map(|&own| if own == axis { own.split(piece).to_vec() } else { vec![own] });
        Self { axes: axes.collect(), ..*self }
    }

    /// The same product with much longer runs, and which tensors that lays out anew.
    pub fn arranged(&self, copy_bytes: usize) -> Option<(Self, [bool; 3])> {
        let size = self.bytes(self.lead);
        let length = Self::run_length;
        if self.elements(self.lead) < WORTH_ARRANGING || length(self) >= AMPLE_RUN {
            return None;
        }
        let mut best: Option<(Self, _)> = None;
        for first in (0..self.axes.len()).rev() {
            let run: Axes<3> = self.axes[first..].iter().copied().collect();
            let moved = [LHS, RHS, OUT]
                .map(|own| !matches!(run.of(own)[..], [Axis { strides: [0 | 1], .. }]));
            let nest = (0..3)
                .filter(|&own| moved[own])
                .fold(self.clone(), |nest, own| nest.densely(own, first));
            // Any copy is quicker than gathering, but only a small one pays for lengthening a run.
            let has_run = length(best.as_ref().map_or(self, |(nest, _)| nest)) >= SHORTEST_RUN;
            let share = |part: usize, bytes: usize| (size / part).min(bytes);
            let most = (size / 8).max(match has_run {
                true => share(4, SMALL_COPY_BYTES),
                false => share(1, SMALL_COPY_BYTES).max(share(3, copy_bytes)),
            });
            if moved[self.lead] || (0..3).any(|own| moved[own] && nest.moved_bytes(own) > most) {
                break;
            }
            best = Some((nest, moved));
            if run.count() >= AMPLE_RUN {
                break;
            }
        }
        best.filter(|(nest, _)| length(nest) >= (2 * length(self)).max(SHORTEST_RUN))
    }

    /// With one tensor dense in this order, and having every axis from `first` on. An operand repeats itself
    /// along those that it lacked, and the result is left unsummed along them.
    pub fn densely(mut self, own: usize, first: usize) -> Self {
        let mut stride = 1;
        for (index, axis) in self.axes.iter_mut().enumerate().rev() {
            if index >= first || axis.strides[own] != 0 {
                (axis.strides[own], stride) = (stride, stride * axis.len as isize);
            }
        }
        self
    }

    pub fn elements(&self, own: usize) -> usize {
        elements(&self.axes, own)
    }

    fn bytes(&self, own: usize) -> usize {
        self.elements(own).saturating_mul(self.places[own].dtype.size())
    }

    fn moved_dtype(&self, own: usize) -> DType {
        if own == OUT { self.leaves.dtype } else { self.places[own].dtype }
    }

    pub fn moved_bytes(&self, own: usize) -> usize {
        self.elements(own).saturating_mul(self.moved_dtype(own).size())
    }

    pub fn move_to(&mut self, own: usize, buffer: BufferId) {
        self.places[own] = Place { buffer, offset: 0, dtype: self.moved_dtype(own) };
    }

    /// One tensor's strides here and in `other`, which has the same axes, along those that both have.
    fn beside(&self, other: &Self, own: usize) -> impl Iterator<Item = Axis<2>> {
        let pair = move |(a, b): (&Axis<3>, &Axis<3>)| Axis {
            len: a.len,
            strides: [a.strides[own], b.strides[own]],
        };
        self.axes.iter().zip(&other.axes).map(pair).filter(|axis| axis.strides != [0, 0])
    }

    /// The step that takes one tensor from here to where `other` has it.
    pub fn copy(&self, other: &Self, own: usize) -> Map {
        Map::copy(self.places[own], other.places[own], &self.beside(other, own).collect())
    }

    /// The step that adds up the result, of which there are so many `parts` here, into `other`'s.
    pub fn total(&self, other: &Self, parts: usize) -> Reduce {
        let (summed, kept): (Vec<_>, Vec<_>) =
            self.beside(other, OUT).partition(|axis| axis.strides[1] == 0);
        let (input, output) = (self.places[OUT], other.places[OUT]);
        let parts = Axis { len: parts, strides: [self.elements(OUT) as isize, 0] };
        Reduce {
            method: Method::new(Fold::Sum, input.dtype, output.dtype),
            input,
            mask: None,
            output,
            kept: Axes::from_iter(kept).map(|[input, output]| [input, output, 0]),
            reduced: [parts].into_iter().chain(summed).collect(),
            gives_states: false,
        }
    }

    pub fn overwrite(&self) -> Overwrite {
        Overwrite::by_elements(&self.places, &self.axes)
    }

    /// As a step like `model`.
    pub fn step(&self, model: &Contract) -> Contract {
        Contract {
            places: self.places,
            batch: self.axes(|strides| !strides.contains(&0)),
            rows: self.axes(|[_, rhs, out]| rhs == 0 && out != 0),
            columns: self.axes(|[lhs, rhs, out]| lhs == 0 && rhs != 0 && out != 0),
            depth: self.axes(|[.., out]| out == 0),
            ..*model
        }
    }
}

fn elements(axes: &[Axis<3>], own: usize) -> usize {
    axes.iter().filter(|axis| axis.strides[own] != 0).map(|axis| axis.len).product()
}
