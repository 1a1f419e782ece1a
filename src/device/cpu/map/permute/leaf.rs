//! The loop of a [`Turn`], which finds rows and columns by tables.

use std::arch::x86_64::*;
use std::array::from_fn;

use super::super::super::simd::{CACHE_LINE, for_level};
use super::super::super::traffic::Traffic;
use super::super::super::transpose::transpose_halves;
use super::turns::Turn;
use crate::tensor::Axes;

/// A block has so much of each column, and of each row.
pub const COLUMN_BYTES: usize = 16;
pub const ROW_BYTES: usize = 32;
/// The rows of two blocks' width between one share of the traffic and the next.
const PACED_ROWS: usize = 16;
/// The first-level cache holds at least so many lines that are this far apart.
const WAYS: usize = 8;
const SET_PITCH: usize = 4096;

#[derive(Clone, Copy)]
pub struct Tables<'a> {
    unit: usize,
    outer: &'a Axes<2>,
    /// Where each column starts in the source, and each row in the target.
    columns: &'a [isize],
    rows: &'a [isize],
    /// Whether neighbouring columns would evict each other from the first-level cache before their lines were used up.
    is_crowded: bool,
}

impl<'a> Tables<'a> {
    pub fn new(turn: &'a Turn, unit: usize, [columns, rows]: &'a mut [Vec<isize>; 2]) -> Self {
        let [columns, rows] =
            [(turn.columns.of(0), columns), (turn.rows.of(1), rows)].map(|(axes, table)| {
                table.clear();
                table.resize(axes.count(), 0);
                let mut inner = 1;
                for axis in axes.iter().rev() {
                    (inner..inner * axis.len)
                        .for_each(|at| table[at] = table[at - inner] + axis.strides[0]);
                    inner *= axis.len;
                }
                &table[..]
            });
        let in_one_set = |own: &&isize| own.unsigned_abs() % SET_PITCH < CACHE_LINE;
        let is_crowded = rows.len() * unit >= CACHE_LINE
            && columns.iter().take(2 * ROW_BYTES / unit).filter(in_one_set).count() >= WAYS;
        Self { unit, outer: &turn.outer, columns, rows, is_crowded }
    }

    /// How many shares of the traffic move during the turn.
    pub fn pauses(&self) -> usize {
        let pairs = self.outer.count() * (self.columns.len() * self.unit).div_ceil(2 * ROW_BYTES);
        (pairs * self.rows.len().next_multiple_of(COLUMN_BYTES / self.unit)).div_ceil(PACED_ROWS)
    }

    /// From the first address to the second.
    ///
    /// # Safety
    /// The CPU has AVX2, both hold the turn, and the traffic may move.
    pub unsafe fn apply(&self, places: [*mut u8; 2], traffic: &mut Traffic) {
        let leaf = match self.unit {
            1 => in_blocks::<16>,
            2 => in_blocks::<8>,
            4 => in_blocks::<4>,
            8 => in_blocks::<2>,
            _ => in_blocks::<1>,
        };
        // SAFETY: as the caller promises.
        unsafe { leaf(*self, places, traffic) }
    }
}

for_level! { Avx2
    /// A block has `ROWS` rows, and twice as many columns. The last along each side overlaps the one before.
    unsafe fn in_blocks<const ROWS: usize>(tables: Tables, places: [*mut u8; 2], traffic: &mut Traffic) {
        let (Tables { outer, columns, rows, is_crowded, .. }, unit) = (tables, COLUMN_BYTES / ROWS);
        let (last_row, last_column, mut credit) = (rows.len() - ROWS, columns.len() - 2 * ROWS, 0);
        // A line of each column of two blocks, if they are crowded.
        let mut lines = [[_mm256_setzero_si256(); 2]; 2 * ROW_BYTES];
        let (in_lines, mut first): ([isize; 2 * ROW_BYTES], _) = (from_fn(|at| (at * CACHE_LINE) as isize), 0);
        for offsets in (0..outer.count()).map(|matrix| outer.offsets(matrix)) {
            let [source, target] = [0, 1].map(|side| places[side].wrapping_offset(offsets[side]));
            // Two blocks side by side, so that a line of the target is written whole.
            for left in (0..columns.len().div_ceil(4 * ROWS)).map(|pair| (pair * 4 * ROWS).min(last_column)) {
                let right = (left + 2 * ROWS).min(last_column);
                for row in (0..rows.len().div_ceil(ROWS)).map(|block| (block * ROWS).min(last_row)) {
                    // SAFETY: as the caller promises, and the tables have these entries.
                    unsafe {
                        if credit == 0 {
                            traffic.move_a_share();
                            credit = PACED_ROWS;
                        }
                        credit -= ROWS;
                        let (mut from, mut columns) = (source.add(row * unit), &columns[left..right + 2 * ROWS]);
                        if is_crowded {
                            if row == 0 || row + ROWS > first + 4 * ROWS {
                                first = row.min(rows.len() - 4 * ROWS);
                                for (line, &start) in lines.iter_mut().zip(columns) {
                                    *line = source.add(first * unit).offset(start).cast::<[__m256i; 2]>().read_unaligned();
                                }
                            }
                            (from, columns) = (lines.as_mut_ptr().cast::<u8>().add((row - first) * unit), &in_lines);
                        }
                        let rows = rows.as_ptr().add(row);
                        block::<ROWS>(from, columns.as_ptr(), target.add(left * unit), rows);
                        if right > left {
                            block::<ROWS>(from, columns.as_ptr().add(right - left), target.add(right * unit), rows);
                        }
                    }
                }
            }
        }
    }

    #[inline]
    unsafe fn block<const ROWS: usize>(source: *const u8, columns: *const isize, target: *mut u8, rows: *const isize) {
        let mut lines = [_mm256_setzero_si256(); ROWS];
        // SAFETY: as the caller promises.
        unsafe {
            for (lane, both) in lines.iter_mut().enumerate() {
                let (low, high) = (source.offset(*columns.add(lane)), source.offset(*columns.add(lane + ROWS)));
                *both = _mm256_loadu2_m128i(high.cast(), low.cast());
            }
            for (lane, values) in transpose_halves(lines).into_iter().enumerate() {
                _mm256_storeu_si256(target.offset(*rows.add(lane)).cast(), values);
            }
        }
    }
}
