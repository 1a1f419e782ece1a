//! Cuts a product into slabs that fit a core's cache once they are cast.

use super::super::super::cut::Cut;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axes, Axis};

/// The most of all three tensors, as the accumulator.
pub const SLAB_BYTES: usize = 384 << 10;
/// The search takes time by about the fourth power of their number.
const MOST_AXES: usize = 10;
/// Axes whose last piece may be shorter. Each doubles the programs that are lowered.
const MOST_RAGGED: usize = 3;
/// What starting a run of a cast costs, in elements.
const RUN_COST: f64 = 32.0;
/// A partial sum is stored wide, and read again.
const PARTIAL_COST: f64 = 4.0;
/// Beside casting each tensor once. With more, the product has enough reuse to be packed.
const MOST_COST: f64 = 2.0;
/// The last of batches, rows, columns and the depth.
const DEPTH: usize = 3;

#[derive(Clone, Copy)]
struct Piece {
    group: usize,
    strides: [isize; 3],
    cut: Cut,
}

impl Piece {
    fn is_ragged(&self) -> bool {
        !self.cut.total.is_multiple_of(self.cut.step)
    }
}

/// The way from slab to slab along one axis.
pub struct Turn {
    pub axis: Axis<3>,
    /// A power of two of its own if the last slab is shorter, and otherwise zero.
    pub number: usize,
}

/// One for each axis of a product.
#[derive(Clone)]
pub struct Pieces(Vec<Piece>);

impl Pieces {
    /// Halves one axis after another, each time the one that adds least to the casting. If that cuts the depth,
    /// the result's strides are those of [`Contract::in_parts`].
    pub fn of(step: &Contract, most_partial_bytes: usize) -> Option<Self> {
        let mut pieces = Self(Vec::new());
        for (group, axes) in
            [&step.batch, &step.rows, &step.columns, &step.depth].iter().enumerate()
        {
            let whole =
                |&Axis { len, strides }| Piece { group, strides, cut: Cut::every(len, len) };
            pieces.0.extend(axes.iter().map(whole));
        }
        if pieces.0.len() > MOST_AXES {
            return None;
        }
        let (room, most_cost) = (SLAB_BYTES / step.accumulator().size(), MOST_COST * pieces.cost());
        let is_allowed = |own: &Self| {
            own.0.iter().filter(|piece| piece.is_ragged()).count() <= MOST_RAGGED
                && own.parts() <= (most_partial_bytes / step.sum_bytes()).max(1)
                && own.cost() <= most_cost
        };
        while pieces.elements() > room as f64 {
            let (cost, elements) = (pieces.cost(), pieces.elements());
            let price = |own: &Self| (own.cost() - cost) / (elements - own.elements());
            let halved = (0..pieces.0.len()).filter_map(|axis| pieces.halved(axis));
            pieces = halved.filter(is_allowed).min_by(|a, b| price(a).total_cmp(&price(b)))?;
        }
        if pieces.parts() > 1 {
            let mut stride = 1;
            for own in pieces.0.iter_mut().rev().filter(|own| own.group != DEPTH) {
                (own.strides[OUT], stride) = (stride, stride * own.cut.total as isize);
            }
        }
        Some(pieces)
    }

    fn halved(&self, axis: usize) -> Option<Self> {
        let (mut pieces, Cut { total, step }) = (self.clone(), self.0[axis].cut);
        // A long piece is whole vectors.
        pieces.0[axis].cut = Cut::evenly(total, step.div_ceil(2), if step >= 64 { 16 } else { 1 });
        (step > 1).then_some(pieces)
    }

    /// Into how many the depth is cut.
    pub fn parts(&self) -> usize {
        self.0.iter().filter(|own| own.group == DEPTH).map(|own| own.cut.count()).product()
    }

    fn along(&self, tensor: usize) -> impl Iterator<Item = &Piece> {
        self.0.iter().filter(move |own| own.strides[tensor] != 0)
    }

    /// A tensor's elements in one slab.
    fn share(&self, tensor: usize) -> f64 {
        self.along(tensor).map(|own| own.cut.step as f64).product()
    }

    fn elements(&self) -> f64 {
        [LHS, RHS, OUT].map(|tensor| self.share(tensor)).iter().sum()
    }

    /// Of those elements, how many follow each other in memory.
    fn run(&self, tensor: usize) -> usize {
        let continuing = |run: usize| {
            self.along(tensor).find(|own| own.strides[tensor] == run as isize && own.cut.step > 1)
        };
        let mut run = 1;
        while let Some(own) = continuing(run) {
            run *= own.cut.step;
        }
        run
    }

    /// Of casting all slabs, in elements.
    fn cost(&self) -> f64 {
        let of = |tensor: usize| {
            let weight = if tensor == OUT && self.parts() > 1 { PARTIAL_COST } else { 1.0 };
            self.share(tensor) * (weight + RUN_COST / self.run(tensor) as f64)
        };
        let slabs = self.0.iter().map(|own| own.cut.total as f64 / own.cut.step as f64);
        slabs.product::<f64>() * [LHS, RHS, OUT].map(of).iter().sum::<f64>()
    }

    /// Each with its [`Turn::number`].
    fn numbered(&self) -> impl Iterator<Item = (&Piece, usize)> {
        self.0.iter().scan(1, |next, own| {
            let number = if own.is_ragged() { *next } else { 0 };
            *next += number;
            Some((own, number))
        })
    }

    /// The slab at the ends of the axes whose numbers add up to `ends`, moved to the start of the tensors.
    pub fn slab(&self, step: &Contract, ends: usize) -> Contract {
        let mut groups = [const { Vec::new() }; 4];
        for (&Piece { group, strides, cut }, number) in self.numbered() {
            let len = if ends & number == 0 { cut.step } else { cut.total % cut.step };
            groups[group].push(Axis { len, strides });
        }
        let [batch, rows, columns, depth] = groups.map(Axes::from_iter);
        Contract { batch, rows, columns, depth, ..*step }
    }

    /// Innermost first, in the order of the largest tensor. Each piece of the depth has a partial result.
    pub fn walk(&self, step: &Contract) -> Vec<Turn> {
        let (mut part, mut walk) = (step.outputs().count() as isize, Vec::new());
        for (own, number) in self.numbered().filter(|(own, _)| own.cut.count() > 1) {
            let (len, mut strides) =
                (own.cut.count(), own.strides.map(|by| by * own.cut.step as isize));
            if own.group == DEPTH {
                (strides[OUT], part) = (part, part * len as isize);
            }
            walk.push(Turn { axis: Axis { len, strides }, number });
        }
        let larger = |a: usize, b: usize| if self.share(a) >= self.share(b) { a } else { b };
        walk.sort_by_key(|own| own.axis.strides[larger(larger(LHS, RHS), OUT)]);
        walk
    }
}
