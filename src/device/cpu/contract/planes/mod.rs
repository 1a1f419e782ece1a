//! Products with one long axis and a few cells at each turn of it, as when points are rotated, the channels of an image
//! mixed or many small matrices multiplied. Vectors run along that axis. A tensor whose cells lie together is
//! transposed a tile at a time, through a stage that has a plane for each of them.

mod split;

use super::super::cut::{Cut, chunks, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Simd, Tuning};
use super::leaves::{Leaves, Stretches};
use super::panels::packed_pitch;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis, DType};
use split::Split;

/// Of all three tensors in one tile.
const TILE_BYTES: usize = 32 << 10;
const TASK_TILES: usize = 8;
/// The bytes to prefetch ahead, along a plane or a tensor that is dealt into planes.
const AHEAD: isize = 2048;

pub struct Planes {
    /// Only the first may lack the long axis.
    tensors: [Tensor; 3],
    leaf: unsafe fn(&Stretches),
    simd: Simd,
    outer: Axes<3>,
    /// Where each cell of the result has its planes, and how far each turn of the depth moves them.
    cells: [Vec<isize>; 3],
    turns: Vec<[isize; 2]>,
    tile: usize,
    /// Of `outer`, and of the long axis.
    cuts: [Cut; 2],
}

struct Tensor {
    place: Place,
    /// In the order of memory.
    cells: Axes<1>,
    /// Along the long axis.
    stride: isize,
    /// The dtype and the pitch of its planes, unless the leaf uses it where it lies.
    stage: Option<(DType, usize)>,
    ahead: isize,
}

impl Planes {
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let split = Split::of(step)?;
        Some(match split.long.strides[RHS] {
            0 => Self::of(&split.transposed(), &step.transposed(), tuning),
            _ => Self::of(&split, step, tuning),
        })
    }

    fn of(split @ Split { long, outer, inner }: &Split, step: &Contract, tuning: Tuning) -> Self {
        let leaves = Leaves::for_staging(step, tuning.simd);
        let (leaf, result) = match step.places[OUT].dtype == leaves.item {
            true => (leaves.item_stretches, leaves.item),
            false => (leaves.stretches, leaves.dtype),
        };
        let cells: usize = split.cells_at_each_turn().iter().sum();
        let tile = (TILE_BYTES / leaves.item.size() / cells).next_multiple_of(4 * leaves.lanes);
        let tensors = [LHS, RHS, OUT].map(|own| {
            let (place, stride) = (step.places[own], long.strides[own]);
            let dtype = if own == OUT { result } else { leaves.item };
            let pitch =
                if stride == 0 { 1 } else { packed_pitch(tile.min(long.len), dtype.size()) };
            let stage = (stride > 1 || place.dtype != dtype).then_some((dtype, pitch));
            let ahead = if tuning.prefetch && stride != 0 { AHEAD } else { 0 };
            Tensor { place, cells: split.cells(own), stride, stage, ahead }
        });
        // A stage has its planes in the order of the tensor's cells.
        let in_planes = |own: usize, stride: isize| match tensors[own].stage {
            Some((_, pitch)) if stride != 0 => {
                let finer = inner
                    .iter()
                    .filter(|axis| (1..stride.abs()).contains(&axis.strides[own].abs()));
                finer.fold(pitch, |all, axis| all * axis.len) as isize
            }
            _ => stride,
        };
        let [kept, depth] = [false, true].map(|is_summed| {
            let axes: Axes<3> = inner
                .iter()
                .copied()
                .filter(|axis| (axis.strides[OUT] == 0) == is_summed)
                .map(|axis| Axis {
                    strides: [LHS, RHS, OUT].map(|own| in_planes(own, axis.strides[own])),
                    ..axis
                })
                .collect();
            (0..axes.count()).map(|turn| axes.offsets(turn)).collect::<Vec<_>>()
        });
        let (outer, task) =
            (outer.iter().copied().collect::<Axes<3>>().in_order_of(RHS), TASK_TILES * tile);
        Self {
            cells: [LHS, RHS, OUT].map(|own| kept.iter().map(|cell| cell[own]).collect()),
            turns: depth.iter().map(|turn| [turn[LHS], turn[RHS]]).collect(),
            tensors,
            leaf: leaf[usize::from(long.strides[LHS] != 0)],
            simd: tuning.simd,
            cuts: [Cut::every(outer.count(), task / long.len), Cut::evenly(long.len, task, tile)],
            outer,
            tile,
        }
    }
}

impl Kernel for Planes {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [outer, turns] = pieces_of(self.cuts, task);
        let Scratch { tiles, tables: [a, b, c, ..], spare } = scratch;
        let mut transfer = Transfer { simd: self.simd, spare };
        let views = [(LHS, a), (RHS, b), (OUT, c)].map(|(own, table)| {
            let Tensor { place, ref cells, stride, stage, .. } = self.tensors[own];
            let (rows, columns) =
                (Line::new(cells, 0..cells.count(), table), Line::strided(1, stride));
            let stage = stage.map(|(dtype, pitch)| {
                Grid::dense(
                    tiles[own].get(rows.len * pitch * dtype.size()),
                    dtype,
                    rows.len,
                    1,
                    pitch,
                )
            });
            (Grid { base: frame.address(place), dtype: place.dtype, rows, columns }, stage)
        });
        let mut job = Stretches {
            bases: [std::ptr::null_mut(); 3],
            rows: self.cells.each_ref().map(|own| Line::listed(own, 0)),
            turns: &self.turns,
            len: 0,
            ahead: self
                .tensors
                .each_ref()
                .map(|own| if own.stage.is_none() { own.ahead } else { 0 }),
            accumulate: false,
            bypasses: false,
        };
        for offsets in outer.map(|turn| self.outer.offsets(turn)) {
            for piece in chunks(turns.clone(), self.tile) {
                let [lhs, rhs, out] = [LHS, RHS, OUT].map(|own| {
                    let ((given, stage), stride) = (views[own], self.tensors[own].stride);
                    let len = if stride == 0 { 1 } else { piece.len() };
                    let given = Grid { columns: Line::strided(len, stride), ..given }
                        .shifted(offsets[own] + piece.start as isize * stride);
                    let stage = stage.map(|own| Grid { columns: Line::strided(len, 1), ..own });
                    job.bases[own] = stage.unwrap_or(given).base;
                    stage.map(|stage| (given, stage, self.tensors[own].ahead))
                });
                let lhs =
                    lhs.filter(|_| self.tensors[LHS].stride != 0 || piece.start == turns.start);
                job.len = piece.len();
                // SAFETY: the views lie in their buffers, each stage holds a tile, and only this task has these results.
                unsafe {
                    for (given, stage, ahead) in [lhs, rhs].into_iter().flatten() {
                        transfer.copy(stage, given, ahead);
                    }
                    (self.leaf)(&job);
                    if let Some((given, stage, _)) = out {
                        transfer.copy(given, stage, 0);
                    }
                }
            }
        }
    }
}
