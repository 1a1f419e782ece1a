//! Elementwise and outer products whose tensors share no long run. The result is written in its own order,
//! and an operand that lies otherwise is first brought into that order, a tile at a time.

use std::ops::Range;

use super::super::bypass::Bypass;
use super::super::cut::{Cut, chunks, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::prefetch::prefetch;
use super::super::scratch::Scratch;
use super::super::simd::CACHE_LINE;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Tuning};
use super::leaves::{Leaves, Stretches};
use super::nest::{Nest, SHORTEST_RUN};
use super::weave::woven;
use crate::program::{LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis, C128};

/// The elements of a tile that is one stretch of the result.
const STRETCH: usize = 1024;
/// The bytes and the columns of a tile that an operand crosses, which is transposed.
const SQUARE_BYTES: usize = 16 << 10;
const SQUARE_WIDTH: usize = 64;
/// Of the largest square that is transposed in registers.
const BLOCK_SIDE: usize = 16;
/// A run of an operand that is worth a visit to memory.
const AMPLE_BYTES: usize = 256;
/// Shorter runs are quicker to gather by a table than to copy one by one.
const LONG_RUN: usize = 32;
const TASK_PRODUCTS: usize = 1 << 16;

pub struct Elementwise {
    places: [Place; 3],
    tuning: Tuning,
    leaves: Leaves,
    /// Which operand may be constant along the columns, and which is not.
    operands: [usize; 2],
    /// As each tensor sees them.
    rows: [Axes<1>; 3],
    /// Those of one tile. The others have the same pattern, further along its outermost axis.
    columns: Axes<3>,
    /// That axis, whole.
    outermost: Axis<3>,
    /// Of the rows, and of that axis.
    cuts: [Cut; 2],
    tile: [usize; 2],
    bypasses: bool,
}

impl Elementwise {
    pub fn new(nest: &Nest, tuning: Tuning) -> Option<Self> {
        let (axes, dtype) = (nest.axes(|_| true).in_order_of(OUT), nest.leaves.item);
        let needs_casts = nest.places.iter().any(|place| place.dtype != dtype);
        if needs_casts || axes.count() < STRETCH || axes.inner().strides[OUT] != 1 {
            return None;
        }
        let [other, lead] =
            if nest.elements(LHS) > nest.elements(RHS) { [RHS, LHS] } else { [LHS, RHS] };
        let is_large = |own: usize| 16 * nest.elements(own) >= axes.count();
        let stretch = Split::new(&axes, STRETCH, 0);
        let crossing = [lead, other].into_iter().filter(|&own| is_large(own)).find_map(|own| {
            let finest = axes.iter().position(|axis| axis.strides[own] == 1)?;
            let inside: usize = axes[finest + 1..].iter().map(|axis| axis.len).product();
            let suits_registers = inside >= BLOCK_SIDE && axes[finest].len >= SHORTEST_RUN;
            let wastes_lines =
                stretch.run_of(own) * dtype.size() < AMPLE_BYTES.min(nest.elements(own));
            (inside > 1 && (suits_registers || wastes_lines)).then_some((own, finest + 1))
        });
        let (split, tile_rows) = match crossing {
            Some((own, first)) => {
                let mut split = Split::new(&axes, SQUARE_WIDTH, first);
                split.rows = match is_large(LHS + RHS - own) {
                    true => woven(&split.rows, lead, other),
                    false => split.rows.in_order_of(own),
                };
                let tile_rows = (SQUARE_BYTES / dtype.size() / split.columns.count())
                    .next_multiple_of(BLOCK_SIDE);
                (split, tile_rows)
            }
            None => (stretch, 1),
        };
        let Split { rows, columns, outermost, turns } = split;
        let tiles = (TASK_PRODUCTS / (tile_rows * columns.count())).max(1);
        let across = Cut::evenly(outermost.len, turns * tiles, turns);
        let down = tiles / across.step.div_ceil(turns);
        // The rows of a square are too short to gain, if they have ragged ends.
        let is_whole_lines =
            (outermost.len * (columns.count() / turns) * dtype.size()).is_multiple_of(CACHE_LINE);
        let is_constant = |own: usize| columns.iter().all(|axis| axis.strides[own] == 0);
        Some(Self {
            places: nest.places,
            tuning,
            leaves: nest.leaves,
            operands: if is_constant(RHS) { [RHS, LHS] } else { [LHS, RHS] },
            cuts: [Cut::every(rows.count(), tile_rows * down.max(1)), across],
            rows: rows.of_each(),
            columns,
            outermost,
            tile: [tile_rows, turns],
            bypasses: (tile_rows == 1 || is_whole_lines) && tuning.bypasses(axes.count(), dtype),
        })
    }
}

/// The result's axes as rows, and columns along which it is contiguous.
struct Split {
    rows: Axes<3>,
    columns: Axes<3>,
    outermost: Axis<3>,
    /// How many turns of the outermost axis the columns have.
    turns: usize,
}

impl Split {
    /// With about `width` columns, from the axes from `first` on.
    fn new(axes: &Axes<3>, width: usize, first: usize) -> Self {
        let (mut cut, mut inside) = (axes.len() - 1, 1);
        while cut > first
            && 2 * inside * axes[cut].len <= width
            && axes[cut - 1].strides[OUT] == (inside * axes[cut].len) as isize
        {
            (cut, inside) = (cut - 1, inside * axes[cut].len);
        }
        let outermost = axes[cut];
        let unit = if width / inside >= 2 * BLOCK_SIDE { BLOCK_SIDE } else { 1 };
        let turns = Cut::evenly(outermost.len, width / inside, unit).step;
        let columns =
            [Axis { len: turns, ..outermost }].into_iter().chain(axes[cut + 1..].to_vec());
        Self {
            rows: axes[..cut].iter().copied().collect(),
            columns: columns.collect(),
            outermost,
            turns,
        }
    }

    /// The elements of a tensor that follow each other in memory, among those in the columns.
    fn run_of(&self, own: usize) -> usize {
        let inner = footprint(&self.columns, own).inner();
        if inner.strides == [1] { inner.len } else { 1 }
    }
}

/// Each element that an operand has along `axes` once, in the order of its memory.
fn footprint(axes: &Axes<3>, own: usize) -> Axes<1> {
    axes.of(own).in_order_of(0).iter().copied().filter(|axis| axis.strides != [0]).collect()
}

impl Kernel for Elementwise {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [all_rows, all_turns] = pieces_of(self.cuts, task);
        let Scratch { tiles, tables: [a, b, c, d, e, f, g, ..], spare } = scratch;
        let mut transfer = Transfer { simd: self.tuning.simd, spare };
        let ([first, second], dtype) = (self.operands, self.leaves.item);
        let (order, full_width) = ([first, second, OUT], self.columns.count());
        let mut stages = [(0, a, b), (1, c, d)].map(|(side, table, footprint_table)| {
            let footprint = footprint(&self.columns, order[side]);
            let columns = Line::new(&self.columns.of(order[side]), 0..full_width, table);
            Stage {
                room: tiles[side].get(self.tile[0] * full_width * dtype.size()),
                gathers: self.tile[0] == 1 && !columns.is_strided() && columns.run() < LONG_RUN,
                columns,
                footprint: Line::new(&footprint, 0..footprint.count(), footprint_table),
                held: None,
            }
        });
        let bypass =
            Bypass::new(self.tuning.simd, self.bypasses && !frame.overwrites(self.places[OUT]));
        let is_scaled = stages[0].columns.is_strided() && stages[0].columns.stride == 0;
        for rows in chunks(all_rows, self.tile[0]) {
            let lines = [(first, &mut *e), (second, &mut *f), (OUT, &mut *g)]
                .map(|(own, table)| Line::new(&self.rows[own], rows.clone(), table));
            for turns in chunks(all_turns.clone(), self.tile[1]) {
                let mut job = Stretches {
                    bases: order.map(|own| {
                        let skipped = turns.start as isize * self.outermost.strides[own];
                        frame.address(self.places[own]).wrapping_offset(self.bytes(skipped))
                    }),
                    rows: lines,
                    turns: &[[0, 0]],
                    len: full_width / self.tile[1] * turns.len(),
                    ahead: order.map(|own| self.ahead(own, &rows, &turns)),
                    accumulate: false,
                    bypasses: bypass.is_on(),
                };
                for (side, stage) in stages.iter_mut().enumerate().skip(is_scaled.into()) {
                    if !stage.columns.is_contiguous() {
                        let columns = stage.columns.slice(0..job.len);
                        let from =
                            Grid { base: job.bases[side], dtype, rows: lines[side], columns };
                        // SAFETY: the grid is a tile of the operand.
                        let to = unsafe { stage.load(from, job.ahead[side], &mut transfer) };
                        (job.bases[side], job.rows[side], job.ahead[side]) = (to.base, to.rows, 0);
                    }
                }
                // SAFETY: the views lie in their buffers, and only this task has these outputs.
                unsafe { self.leaves.item_stretches[usize::from(!is_scaled)](&job) };
            }
        }
    }
}

impl Elementwise {
    fn bytes(&self, elements: isize) -> isize {
        elements * self.leaves.item.size() as isize
    }

    /// The bytes from one tile of a tensor to the next.
    fn ahead(&self, own: usize, rows: &Range<usize>, turns: &Range<usize>) -> isize {
        let (stride, row) = (self.outermost.strides[own], |at| self.rows[own].offsets(at)[0]);
        self.bytes(match turns.end < self.outermost.len {
            _ if !self.tuning.prefetch => 0,
            true => turns.len() as isize * stride,
            false => row(rows.end) - row(rows.start) - turns.start as isize * stride,
        })
    }
}

/// Where one operand's tiles are made dense.
struct Stage<'a> {
    room: *mut u8,
    /// Those of a whole tile, and the same in the order of memory.
    columns: Line<'a>,
    footprint: Line<'a>,
    /// Whether a tile is one row, which is copied an element at a time.
    gathers: bool,
    /// The start and width of the last such tile, which a broadcast operand often needs again.
    held: Option<(*mut u8, usize)>,
}

impl Stage<'_> {
    /// # Safety
    /// `from` lies in live memory, and has these columns or the first of them.
    unsafe fn load(&mut self, from: Grid, ahead: isize, transfer: &mut Transfer) -> Grid<'static> {
        let (start, width) = (from.at(0, 0), from.columns.len);
        let to = Grid::dense(self.room, from.dtype, from.rows.len, width, width);
        // SAFETY: as the caller promises, and the room holds a tile.
        unsafe {
            if !self.gathers {
                transfer.copy(to, from, ahead);
            } else if self.held.replace((start, width)) != Some((start, width)) {
                match from.dtype.size() {
                    1 => self.gather::<u8>(start, width, ahead),
                    2 => self.gather::<u16>(start.cast(), width, ahead),
                    4 => self.gather::<u32>(start.cast(), width, ahead),
                    8 => self.gather::<u64>(start.cast(), width, ahead),
                    _ => self.gather::<C128>(start.cast(), width, ahead),
                }
            }
        }
        to
    }

    unsafe fn gather<T: Copy>(&self, start: *const T, width: usize, ahead: isize) {
        const UNROLLED: usize = 16;
        let (room, footprint) = (self.room.cast::<T>(), self.footprint);
        let copy = |first: usize, offsets: &[isize]| {
            for (at, &offset) in offsets.iter().enumerate() {
                // SAFETY: as for `load`.
                unsafe { room.add(first + at).write(start.offset(offset).read_unaligned()) };
            }
        };
        let (blocks, rest) = self.columns.table()[..width].as_chunks::<UNROLLED>();
        for (first, offsets) in (0..).step_by(UNROLLED).zip(blocks) {
            let lines = first..footprint.len.min(first + UNROLLED);
            for at in lines.step_by(CACHE_LINE / size_of::<T>()) {
                prefetch(start.wrapping_offset(footprint.at(at)), ahead);
            }
            copy(first, offsets);
        }
        copy(width - rest.len(), rest);
    }
}
