//! A large tensor times a small matrix along any of its axes, as a gate acts on a quantum state. The tensor is read where
//! it lies, by tables of offsets, since each element is used too few times to repay packing.

use std::ops::Range;

use super::super::cut::{Cut, chunks};
use super::super::grid::{Grid, Line};
use super::super::scratch::{Scratch, Tile};
use super::super::simd::CACHE_LINE;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Tuning};
use super::kinds::mostly_writes;
use super::leaves::{Leaves, Listed};
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis};

const MOST_COLUMNS: usize = 128;
const MOST_DEPTH: usize = 64;
/// Lines that are a multiple of this far apart share a set of the first-level cache.
const SET_PERIOD_BYTES: usize = 4096;
const TILE_ROWS: usize = 256;
const TASK_BYTES: usize = 512 << 10;

pub struct Gate {
    places: [Place; 3],
    tuning: Tuning,
    leaves: Leaves,
    batch: Axes<3>,
    /// As the tensor and the matrix see it.
    depth: [Axes<1>; 2],
    /// As the matrix sees them. The result has them contiguous.
    columns: Axes<1>,
    rows: Tiles,
    /// Between the result's rows.
    pitch: isize,
    /// The tiles of one batch.
    tasks: Cut,
}

impl Gate {
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let step = &step.with_more_rows();
        let [rows, columns] = [&step.rows, &step.columns].map(|own| own.in_order_of(OUT));
        let (&[Axis { strides: [pitch], .. }], &[Axis { strides: [1], len: width }]) =
            (&rows.of(OUT)[..], &columns.of(OUT)[..])
        else {
            return None;
        };
        let (dtype, depth) = (step.accumulator(), step.depth.in_order_of(LHS));
        let row_bytes = width * dtype.size();
        // Other kernels fill their lanes from a long run of the tensor, which is better if few columns would fill these.
        let most_depth = match row_bytes {
            ..=16 if rows.of(LHS).inner().len >= 16 && rows.finest_stride(LHS) == 1 => 0,
            ..=16 => MOST_DEPTH / 2,
            _ => MOST_DEPTH,
        };
        // A tile would then use a few elements of each line.
        let crosses = rows.inner().strides[LHS].unsigned_abs() > rows.finest_stride(LHS)
            && rows.finest_stride(LHS) < depth.finest_stride(LHS);
        // Each of the batches that share a line would fetch it again.
        let interleaves = step.batch.finest_stride(LHS) == 1
            && step.batch.count().min(CACHE_LINE / dtype.size()) >= 8;
        let suits_panels = tuning.simd.bytes() == CACHE_LINE
            && row_bytes.is_multiple_of(CACHE_LINE)
            && rows.len() + depth.len() + step.batch.len() == 2
            && mostly_writes(step, 4);
        let suits = [LHS, OUT].iter().all(|&own| step.places[own].dtype == dtype)
            && tuning.simd.bytes() > 16
            && (2..=most_depth).contains(&depth.count())
            && !(crosses || interleaves || suits_panels || repays_packing(step, &rows))
            && width <= MOST_COLUMNS
            && rows.count() >= TILE_ROWS;
        if !suits {
            return None;
        }
        let simd = tuning.simd.at_most(row_bytes.next_power_of_two().max(32));
        let leaves = Leaves::new(dtype, simd);
        let rows = Tiles::of(&rows.of(LHS));
        let tile_bytes = rows.first.count() * width.max(depth.count()) * dtype.size();
        let pieces = (rows.count() * tile_bytes).div_ceil(TASK_BYTES);
        Some(Self {
            places: step.places,
            tuning: Tuning { simd, ..tuning },
            leaves: if dtype.is_complex() { leaves.with_real_panels(simd) } else { leaves },
            batch: step.batch.in_order_of(OUT),
            depth: [LHS, RHS].map(|own| depth.of(own)),
            columns: columns.of(RHS),
            tasks: Cut::into_pieces(
                rows.count(),
                pieces.next_multiple_of(tuning.threads.div_ceil(step.batch.count())),
                1,
            ),
            rows,
            pitch,
        })
    }

    /// What the leaves take each number for.
    fn parts(&self) -> usize {
        1 + usize::from(self.leaves.turn_rows.is_some())
    }

    /// In whole vectors, with a row for each of the [`parts`](Self::parts) of each turn of the depth.
    ///
    /// # Safety
    /// `matrix` lies in live memory.
    unsafe fn pack(&self, matrix: Grid, tile: &mut Tile, spare: &mut [Tile; 2]) -> Grid<'static> {
        let (Leaves { dtype, lanes, turn_rows, .. }, simd) = (self.leaves, self.tuning.simd);
        let (depth, width) = (matrix.rows.len, matrix.columns.len);
        let pitch = self.parts() * width.next_multiple_of(lanes);
        let bytes = depth * pitch * dtype.size();
        let packed = Grid::dense(tile.get(bytes), dtype, depth, width, pitch);
        // SAFETY: the tile holds it.
        unsafe {
            packed.base.write_bytes(0, bytes);
            Transfer { simd, spare }.copy(packed, matrix, 0);
            if let Some(turn_rows) = turn_rows {
                turn_rows(simd, packed.base, [depth, pitch / 2]);
            }
        }
        packed
    }
}

impl Kernel for Gate {
    fn tasks(&self) -> usize {
        self.batch.count() * self.tasks.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Scratch { tiles: [packed, ..], tables: [a, b, rows, depth, lines, ..], spare } =
            scratch;
        let (size, parts) = (self.leaves.dtype.size() as isize, self.parts());
        let line = whole(&self.rows.first, a);
        rows.clear();
        rows.extend((0..line.len).map(|row| line.at(row) * size));
        let line = whole(&self.depth[LHS], a);
        depth.clear();
        for along in (0..line.len).map(|turn| line.at(turn) * size) {
            depth.extend(&[along, along + size / 2][..parts]);
        }
        lines.clear();
        // The tiles of many short axes are compact, and were measured to be quicker without.
        lines.extend(depth.iter().filter(|_| {
            self.tuning.prefetch && self.rows.first.len() + self.rows.outer.len() <= 3
        }));
        lines.dedup_by(|next, kept| next.abs_diff(*kept) < CACHE_LINE);
        let rows_lie_apart = rows[rows.len().min(4) - 1].unsigned_abs() >= CACHE_LINE;

        let batch = self.batch.offsets(task / self.tasks.count());
        let [lhs, rhs, out] = [LHS, RHS, OUT].map(|own| {
            frame
                .address(Place { offset: self.places[own].offset + batch[own], ..self.places[own] })
        });
        let (turns, columns) = (whole(&self.depth[RHS], a), whole(&self.columns, b));
        let matrix = Grid { base: rhs, dtype: self.places[RHS].dtype, rows: turns, columns };
        // SAFETY: the view lies in its buffer.
        let matrix = unsafe { self.pack(matrix, packed, spare) };
        for index in self.tasks.piece(task % self.tasks.count()) {
            let (offset, own) = self.rows.tile(index);
            let ahead = self.rows.tile(index + 1).0 - offset;
            for strip in chunks(0..columns.len, self.leaves.panel_width()) {
                let first = own.start as isize * self.pitch + strip.start as isize;
                let job = Listed {
                    lhs: lhs.wrapping_offset(offset * size),
                    rows: &rows[..own.len()],
                    depth,
                    lines: if strip.start == 0 { lines } else { &[] },
                    rows_lie_apart,
                    lhs_ahead: ahead * size,
                    rhs: (
                        matrix.at(0, strip.start),
                        matrix.bytes(matrix.rows.stride) / parts as isize,
                    ),
                    out: (out.wrapping_offset(first * size), self.pitch * size),
                    width: parts * strip.len(),
                };
                // SAFETY: the views lie in their buffers, and only this task has these rows.
                unsafe { self.leaves.listed(strip.len())(&job) };
            }
        }
    }
}

/// Whether the depth's lines would evict each other between their uses, while the `rows` lie in runs that
/// are quick to pack.
fn repays_packing(step: &Contract, rows: &Axes<3>) -> bool {
    let period = SET_PERIOD_BYTES / step.places[LHS].dtype.size();
    let shares_a_set = |axis: &&Axis<3>| axis.strides[LHS].unsigned_abs().is_multiple_of(period);
    let rivals: usize = step.depth.iter().filter(shares_a_set).map(|axis| axis.len).product();
    // Many columns use each line again and again.
    let most_rivals = if step.columns.count() < 32 { 32 } else { 8 };
    let run = rows.of(LHS).inner();
    rivals > most_rivals && run.strides == [1] && run.len >= TILE_ROWS
}

fn whole<'a>(axes: &Axes<1>, table: &'a mut Vec<isize>) -> Line<'a> {
    Line::new(axes, 0..axes.count(), table)
}

/// Rows in tiles that share one table of offsets. Some `outer` axes are around one that is cut, and a tile has the rest whole.
struct Tiles {
    outer: Axes<1>,
    cut: Cut,
    stride: isize,
    /// The others are the same, or end sooner.
    first: Axes<1>,
}

impl Tiles {
    fn of(rows: &Axes<1>) -> Self {
        let (mut at, mut inner) = (rows.len() - 1, 1);
        while at > 0 && inner * rows[at].len <= TILE_ROWS {
            (inner, at) = (inner * rows[at].len, at - 1);
        }
        let cut = Cut::evenly(rows[at].len, TILE_ROWS / inner, 1);
        let piece = Axis { len: cut.step, ..rows[at] };
        Self {
            outer: rows[..at].iter().copied().collect(),
            cut,
            stride: piece.strides[0],
            first: [piece].iter().chain(&rows[at + 1..]).copied().collect(),
        }
    }

    fn count(&self) -> usize {
        self.outer.count() * self.cut.count()
    }

    /// Its offset, and its rows.
    fn tile(&self, index: usize) -> (isize, Range<usize>) {
        let (outer, turns) = (index / self.cut.count(), self.cut.piece(index % self.cut.count()));
        let (inner, before) = (self.first.count() / self.cut.step, outer * self.cut.total);
        let offset = self.outer.offsets(outer)[0] + turns.start as isize * self.stride;
        (offset, (before + turns.start) * inner..(before + turns.end) * inner)
    }
}
