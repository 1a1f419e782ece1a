//! A product cut along one axis, so that a copy of one of its tensors is small in each slab.

use std::ops::Range;

use super::super::cut::{Cut, chunks};
use crate::program::{Contract, OUT};
use crate::tensor::{Axes, Axis};

/// Each is lowered before the request is known to fit in memory.
const MOST_SLABS: usize = 256;
/// Of a slab, along an axis that some tensor is contiguous in.
const LEAST_RUN: usize = 32;
/// Of every tensor, past which one cut reads memory as quickly as another.
const AMPLE_RUN: usize = 1024;
/// The last of the [`groups`].
const DEPTH: usize = 3;

#[derive(Clone, Copy)]
pub struct Slabs {
    /// The group and the place in it of the axis that is cut, if one is.
    axis: Option<(usize, usize, Cut)>,
}

impl Slabs {
    pub const WHOLE: Self = Self { axis: None };

    /// In each of which `tensor`, of so many `bytes`, has no more than `most`. Of the cuts that leave long
    /// runs, one along a batch is best, then one along an outer axis of the result, and last the depth.
    pub fn of(step: &Contract, tensor: usize, bytes: usize, most: usize) -> Option<Self> {
        let pieces = bytes.div_ceil((most / 2).max(1));
        if pieces == 1 {
            return Some(Self::WHOLE);
        }
        let result_bytes = step.sum_bytes();
        let mut cuts = Vec::new();
        for (group, axes) in groups(&mut step.clone()).into_iter().enumerate() {
            for (index, axis) in axes.iter().enumerate().filter(|own| own.1.strides[tensor] != 0) {
                let unit = if axis.strides.contains(&1) { LEAST_RUN } else { 1 };
                let cut = Cut::into_pieces(axis.len, pieces, unit);
                if bytes / axis.len * cut.step <= most
                    && cut.count() <= MOST_SLABS
                    && (group != DEPTH || result_bytes <= most / 8 / cut.count())
                {
                    let outer = if group == DEPTH { tensor } else { OUT };
                    let strides = axis.strides.map(isize::unsigned_abs).into_iter();
                    let run = strides.filter(|&own| own != 0).min().unwrap_or(0) * cut.step;
                    let appeal =
                        (run.min(AMPLE_RUN), group == 0, group != DEPTH, axis.strides[outer].abs());
                    cuts.push((appeal, (group, index, cut)));
                }
            }
        }
        cuts.into_iter().max_by_key(|own| own.0).map(|(_, axis)| Self { axis: Some(axis) })
    }

    /// The first so many `turns` of an axis, and the rest of it.
    pub fn parting(step: &Contract, axis: Axis<3>, turns: usize) -> Option<Self> {
        let place = groups(&mut step.clone()).into_iter().enumerate().find_map(|(group, axes)| {
            Some((group, axes.iter().position(|&own| own == axis)?, Cut::every(axis.len, turns)))
        });
        place.map(|axis| Self { axis: Some(axis) })
    }

    /// How many partial results there are to add up, if it is the depth that is cut.
    pub fn parts(self) -> Option<usize> {
        self.axis.filter(|own| own.0 == DEPTH).map(|(.., cut)| cut.count())
    }

    /// If there are parts, `step` writes the first, and the others follow it.
    pub fn cut(self, step: &Contract) -> Vec<Contract> {
        let Some((group, index, cut)) = self.axis else { return vec![step.clone()] };
        let slab = |(number, turns): (usize, Range<usize>)| {
            let mut slab = step.clone();
            let own = &mut groups(&mut slab)[group];
            let mut axes = own.to_vec();
            let Axis { strides, .. } = axes[index];
            axes[index].len = turns.len();
            **own = axes.into_iter().collect();
            (0..3).for_each(|own| slab.places[own].offset += turns.start as isize * strides[own]);
            if group == DEPTH {
                slab.places[OUT].offset += (number * step.outputs().count()) as isize;
            }
            slab
        };
        chunks(0..cut.total, cut.step).enumerate().map(slab).collect()
    }
}

pub fn groups(step: &mut Contract) -> [&mut Axes<3>; 4] {
    [&mut step.batch, &mut step.rows, &mut step.columns, &mut step.depth]
}
