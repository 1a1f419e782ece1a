//! Runs a [`Map`] tile by tile, each register being one tile that stays in cache.

mod complex;
mod large;
mod leaves;
#[cfg(target_arch = "x86_64")]
mod permute;
mod series;
#[cfg(target_arch = "x86_64")]
mod shuffle;

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use super::bypass::Bypass;
use super::cast::{cast, same_bits};
use super::cut::{Cut, chunks, pieces_of};
use super::grid::{Grid, Line};
use super::moves::splat;
use super::prefetch::{STREAM_AHEAD, prefetch_span};
use super::scratch::Scratch;
use super::transfer::Transfer;
use super::{Frame, Kernel, Launch, Tuning};
use crate::device::lowering::Lowering;
use crate::device::overwrite::Overwrite;
use crate::program::{Instruction, MAP_INSTRUCTIONS, MAP_REGISTERS, Map, Operation, Place, Step};
use crate::tensor::{Axes, DType, Element, with_element};
use leaves::Leaf;

/// Elements in the tile of a copy.
const COPY_TILE: usize = 4096;
/// The size of each of the several tiles of anything longer.
const REGISTER_BYTES: usize = 4096;
/// The side of a tile that is read one way and written the other.
const SQUARE: usize = 64;
/// A shorter run is not worth a visit to memory, and so is moved in such tiles.
const SHORT_RUN_BYTES: usize = 128;
/// Of a copy that is too large to stay in cache.
const UNCACHED_BYTES: usize = 3 << 20;
const TASK: usize = 1 << 16;

pub fn lower(step: &Map, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = permute::Permutation::new(step, tuning.simd) {
        return lowering.push(Launch::new(kernel, tuning), &[step.inputs[0], step.output], None);
    } else if shuffle::lower(step, tuning, lowering) {
        return;
    }
    if let Some(kernel) = large::Transposition::new(step, tuning.simd) {
        return lowering.push(Launch::new(kernel, tuning), &[step.inputs[0], step.output], None);
    }
    let (mut rows, mut columns) = step.rows_and_columns(SQUARE, SHORT_RUN_BYTES);
    let (only_moves, turns_tiles) = (step.code.len() == 1, !rows.is_empty());
    let widest = step.code.iter().map(|line| line.dtype.size()).max().unwrap_or(1);
    let tile = if only_moves || turns_tiles { COPY_TILE } else { REGISTER_BYTES / widest };
    let width = if turns_tiles { SQUARE.max(tile / rows.count()) } else { tile };
    if (!only_moves || columns.len() > 1) && !turns_tiles {
        // Operands broadcast by whole rows, which then need no table of offsets.
        (rows, columns) = (columns.outer(), Axes::from_iter([columns.inner()]));
    }
    let width = width.min(columns.count());
    let task = if turns_tiles || only_moves { TASK } else { TASK / widest.min(4) };
    let row_cut = match turns_tiles {
        true => Cut::every(rows.count(), 4 * tile / width),
        false => Cut::every(rows.count(), task / columns.count()),
    };
    let operand = |index: usize, place: Place| Operand {
        place,
        rows: rows.of(index),
        columns: columns.of(index),
        flat_stride: Some(columns.inner().strides[index])
            .filter(|stride| step.axes.len() <= 1 && matches!(stride, 0 | 1)),
    };
    let (height, mut registers) = ((tile / width).min(rows.count()), MAP_REGISTERS);
    let line_of = |(index, own): (usize, &Instruction)| {
        let lasts = match own.operation {
            // Turned tiles are too large for there to be many of them.
            _ if turns_tiles || index + 1 == step.code.len() => Span::Tile,
            Operation::Constant(_) => Span::Task,
            Operation::Load(input) if step.axes.finest_stride(input) == usize::MAX => Span::Task,
            Operation::Load(input) if height > 1 && rows.finest_stride(input) == usize::MAX => {
                Span::Strip
            }
            _ => Span::Tile,
        };
        registers += usize::from(lasts > Span::Tile);
        let register = if lasts > Span::Tile { registers - 1 } else { own.register.into() };
        Prepared { action: action_of(own, step, tuning), dtype: own.dtype, register, lasts }
    };
    let code = step.code.iter().enumerate().map(line_of).collect();
    let reads_output = step.inputs.iter().any(|input| input.buffer == step.output.buffer);
    let kernel = MapKernel {
        inputs: step
            .inputs
            .iter()
            .enumerate()
            .map(|(index, &place)| operand(index, place))
            .collect(),
        output: operand(Map::OUTPUT, step.output),
        reads_output,
        bypasses: tuning.bypasses(step.axes.count(), step.output.dtype),
        code,
        registers,
        tuning,
        cuts: [row_cut, Cut::every(columns.count(), (task / row_cut.step).next_multiple_of(width))],
        tile: [height, width],
        // The padding keeps registers out of each other's cache sets.
        register_bytes: (tile.min(step.axes.count()) * widest).next_multiple_of(64) + 192,
    };
    lowering.push(Launch::new(kernel, tuning), &Step::Map(step.clone()).places(), None);
    if let Some(overwrite) = overwrite_of(step) {
        lowering.allow(overwrite);
    }
}

/// None for a copy or a cast, which may go straight from one tensor to the other.
pub fn overwrite_of(step: &Map) -> Option<Overwrite> {
    let places = [&step.inputs[..], &[step.output]].concat();
    (step.code.len() > 1).then(|| Overwrite::by_elements(&places, &step.axes))
}

/// An instruction with all its choices made.
struct Prepared {
    action: Action,
    dtype: DType,
    register: usize,
    /// For how long its value holds. One that outlasts a tile has a register of its own.
    lasts: Span,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Span {
    Tile,
    /// A task's tiles that have the same columns.
    Strip,
    Task,
}

/// Where each instruction's value is: in its register, or in the input or the output itself.
type Values = [MaybeUninit<*mut u8>; MAP_INSTRUCTIONS];

enum Action {
    Load(usize),
    Fill(u128),
    Cast(usize, DType),
    Apply(Leaf, [u8; 3]),
    Require { condition: usize, value: usize, refusal: usize },
}

fn action_of(line: &Instruction, step: &Map, tuning: Tuning) -> Action {
    let dtype_of = |operand: u8| step.code[operand as usize].dtype;
    match line.operation {
        Operation::Load(input) => Action::Load(input),
        Operation::Constant(value) => with_element!(line.dtype, T => {
            let mut bytes = [0; 16];
            bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&T::from_scalar(value)));
            Action::Fill(u128::from_ne_bytes(bytes))
        }),
        Operation::Cast(from) => Action::Cast(from.into(), dtype_of(from)),
        Operation::Apply(function, operands) => {
            Action::Apply(leaves::choose(function, dtype_of(operands[2]), tuning.simd), operands)
        }
        Operation::Require { condition, value, refusal } => {
            Action::Require { condition: condition.into(), value: value.into(), refusal }
        }
    }
}

struct Operand {
    place: Place,
    rows: Axes<1>,
    columns: Axes<1>,
    /// If the map has one axis, and this operand is contiguous or constant along it. Its tiles then need
    /// no grid, whose making would be most of the work in a loop of tiny steps.
    flat_stride: Option<isize>,
}

type Tile = [std::ops::Range<usize>; 2];

impl Operand {
    #[inline(always)]
    fn flat(&self, frame: &Frame, tile: &Tile) -> Option<(*mut u8, isize)> {
        let (stride, size) = (self.flat_stride?, self.place.dtype.size() as isize);
        Some((
            frame.address(self.place).wrapping_offset(stride * size * tile[1].start as isize),
            stride,
        ))
    }

    #[inline(always)]
    fn grid<'a>(&self, frame: &Frame, tile: &Tile, tables: &'a mut [Vec<isize>; 2]) -> Grid<'a> {
        let [row_table, column_table] = tables;
        Grid {
            base: frame.address(self.place),
            dtype: self.place.dtype,
            rows: Line::new(&self.rows, tile[0].clone(), row_table),
            columns: Line::new(&self.columns, tile[1].clone(), column_table),
        }
    }
}

struct MapKernel {
    inputs: Vec<Operand>,
    output: Operand,
    reads_output: bool,
    bypasses: bool,
    code: Vec<Prepared>,
    registers: usize,
    tuning: Tuning,
    cuts: [Cut; 2],
    tile: [usize; 2],
    register_bytes: usize,
}

impl Kernel for MapKernel {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [all_rows, all_columns] = pieces_of(self.cuts, task);
        let bypass = Bypass::new(self.tuning.simd, self.bypasses && !self.is_in_place(frame));
        let (mut values, mut begins) = ([MaybeUninit::uninit(); MAP_INSTRUCTIONS], Span::Task);
        for columns in chunks(all_columns, self.tile[1]) {
            for rows in chunks(all_rows.clone(), self.tile[0]) {
                // SAFETY: only this task has this tile, and none is larger than the first of its strip or task.
                unsafe {
                    self.run_tile(
                        &[rows, columns.clone()],
                        begins,
                        &mut values,
                        &bypass,
                        frame,
                        scratch,
                    )
                };
                begins = Span::Tile;
            }
            begins = Span::Strip;
        }
    }
}

impl MapKernel {
    /// Whether the output's memory is also read, so that no leaf may write straight to it.
    fn is_in_place(&self, frame: &Frame) -> bool {
        self.reads_output || frame.overwrites(self.output.place)
    }

    /// `values` has those that last longer than what this tile `begins`.
    unsafe fn run_tile(
        &self,
        tile: &Tile,
        begins: Span,
        values: &mut Values,
        bypass: &Bypass,
        frame: &Frame,
        scratch: &mut Scratch,
    ) {
        let Scratch { tiles, tables, spare } = scratch;
        let [output_tables, input_tables, ..] = tables.as_chunks_mut::<2>().0 else {
            unreachable!("there are more tables")
        };
        let simd = self.tuning.simd;
        let mut transfer = Transfer { simd, spare };
        let (height, width) = (tile[0].len(), tile[1].len());
        let count = height * width;
        let dense = |base, dtype| Grid::dense(base, dtype, height, width, width);
        let registers = tiles[0].get(self.registers * self.register_bytes);
        let straight = match self.output.flat(frame, tile) {
            _ if self.is_in_place(frame) || bypass.is_on() => None,
            Some((start, _)) => Some(start),
            None => Some(self.output.grid(frame, tile, output_tables))
                .filter(Grid::is_dense)
                .map(|own| own.at(0, 0)),
        };

        for (index, &Prepared { ref action, dtype, register, lasts }) in
            self.code.iter().enumerate()
        {
            if lasts > begins {
                continue;
            }
            let is_last = index + 1 == self.code.len();
            let last_home = straight.filter(|_| is_last && dtype == self.output.place.dtype);
            let mut home =
                last_home.unwrap_or(registers.wrapping_add(register * self.register_bytes));
            // SAFETY: views lie in their buffers. Operands are earlier values of `count` elements,
            // none of which is at `home`.
            unsafe {
                let value = |operand: usize| values[operand].assume_init();
                match action {
                    Action::Load(input) => {
                        let (input, own) = (&self.inputs[*input], self.inputs[*input].place.dtype);
                        let may_stay = (!is_last || bypass.is_on()) && same_bits(own, dtype);
                        let ahead = if self.tuning.prefetch { STREAM_AHEAD } else { 0 };
                        // A cast gains from it only if its result stays in cache, as a slab's does.
                        let cast_ahead = if self.tuning.repeats > 1.0 { ahead } else { 0 };
                        let mut contiguous = |start| match may_stay {
                            true => {
                                home = start;
                                prefetch_span(start, count * dtype.size(), ahead);
                            }
                            false => cast(simd, (home, dtype), (start, own), count, cast_ahead),
                        };
                        match input.flat(frame, tile) {
                            Some((start, 1)) => contiguous(start),
                            Some((element, _)) if same_bits(own, dtype) => {
                                splat(simd, home, element, dtype, count)
                            }
                            _ => {
                                let source = input.grid(frame, tile, input_tables);
                                if is_last && height == 1 && dtype == self.output.place.dtype {
                                    // Only a transposition needs a tile, to scatter one side at a time.
                                    let target = self.output.grid(frame, tile, output_tables);
                                    return bypass.copy(
                                        target,
                                        source,
                                        &mut tiles[1],
                                        &mut transfer,
                                    );
                                } else if source.is_dense() {
                                    contiguous(source.at(0, 0));
                                } else {
                                    transfer.copy(dense(home, dtype), source, ahead_of(source));
                                }
                            }
                        }
                    }
                    Action::Fill(element) => {
                        splat(simd, home, (&raw const *element).cast(), dtype, count)
                    }
                    Action::Cast(from, own) => {
                        cast(simd, (home, dtype), (value(*from), *own), count, 0)
                    }
                    Action::Apply(leaf, operands) => {
                        leaf(
                            home,
                            operands.map(|operand| value(operand.into()).cast_const()),
                            count,
                        );
                    }
                    Action::Require { condition, value: given, refusal } => {
                        if std::slice::from_raw_parts(value(*condition), count).contains(&0) {
                            frame.refusal.fetch_min(*refusal, Relaxed);
                        }
                        home.copy_from_nonoverlapping(value(*given), count * dtype.size());
                    }
                }
                if is_last && last_home.is_none() {
                    let target = self.output.grid(frame, tile, output_tables);
                    bypass.copy(target, dense(home, dtype), &mut tiles[1], &mut transfer);
                }
            }
            values[index].write(home);
        }
    }
}

/// How far to prefetch in a tile that is not dense: a few rows on if they are contiguous, or a few columns.
/// A column that is repeated is a stream.
fn ahead_of(tile: Grid) -> isize {
    match tile.columns.stride {
        _ if tile.rows.len == 1 => 0,
        0 if tile.rows.is_contiguous() => STREAM_AHEAD,
        1 => {
            tile.bytes(tile.rows.stride)
                * (STREAM_AHEAD / 2 / tile.bytes(tile.columns.len as isize)).max(2)
        }
        stride => tile.bytes(stride * 16),
    }
}
