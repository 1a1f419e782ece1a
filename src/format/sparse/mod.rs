//! Packs a COO or CSR array into dense rows, one for each cell of a reduction's result. Rows of one
//! length lie together, as a matrix. The cost follows the values and the result, never the shape.

mod coordinates;
mod counted;

use bytemuck::{Pod, cast_slice_mut};
pub use coordinates::{Coordinates, check_types};
use counted::Counted;

use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::memory::{Account, Buffer};
use crate::sort;
use crate::tensor::{DType, Layout, Shape, Shown, Tensor, TensorType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Absent {
    #[default]
    Zero,
    Masked,
}

#[derive(Clone, Debug)]
pub struct Packing {
    pub shape: Shape,
    pub reduced: Vec<bool>,
    pub result: TensorType,
    /// Of the `where` mask, over the whole shape.
    pub mask: Option<Layout>,
    pub absent: Absent,
    /// Whether the order within a row matters, and each element's position is wanted.
    pub with_positions: bool,
}

pub struct Packed {
    /// Each matrix's row length and number of rows, shortest first.
    pub groups: Vec<(usize, usize)>,
    /// The rows' elements; their positions among the reduced axes; the absent zeros of each row beyond
    /// the one that it holds; and each cell's row.
    pub tensors: [Tensor; Self::TENSORS],
}

impl Packed {
    pub const TENSORS: usize = 4;
}

/// A position among the reduced axes, and the number of the value there.
type Entry = [u64; 2];
/// Set in the number of a value that the mask hides.
const HIDDEN: u64 = 1 << 63;

fn filled<T: Pod>(account: &Account, count: usize, value: T) -> Result<Buffer> {
    let mut buffer = Buffer::new(account, count * size_of::<T>())?;
    cast_slice_mut(&mut buffer).fill(value);
    Ok(buffer)
}

impl Packing {
    /// Cells that have no values share a row, unless a mask tells them apart.
    fn shares_empty_rows(&self) -> bool {
        self.mask.is_none() || self.absent == Absent::Masked
    }

    /// The most that [`Packing::pack`] spends.
    pub fn bytes(&self, values: &TensorType) -> usize {
        let (count, cells) = (values.elements() as u128, self.result.elements() as u128);
        let rows = if self.shares_empty_rows() { cells.min(count + 1) } else { cells };
        let element = values.dtype.size() as u128 + if self.with_positions { 8 } else { 0 };
        let by_cell = if self.shares_empty_rows() { 16 } else { 24 };
        (64 + by_cell * cells + 32 * count + (count + rows) * element + 8 * rows)
            .try_into()
            .unwrap_or(usize::MAX)
    }

    pub fn pack(
        &self,
        values: &Tensor,
        coordinates: &Coordinates,
        mask: Option<&Tensor>,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<Packed> {
        coordinates.check_indptr()?;
        // An empty array has no cell that a value could be in, which the coordinates will show.
        let cells = if self.shape.contains(&0) { 0 } else { self.result.elements() };
        let counted = Counted::new(
            &self.shape,
            &self.reduced,
            mask.map(|mask| &mask.data()[..]).zip(self.mask.as_ref()),
        );
        let (mut ends, mut entries) =
            (filled(account, cells, 0usize)?, Buffer::new(account, 16 * coordinates.count)?);
        let (ends, entries) =
            (cast_slice_mut::<_, usize>(&mut ends), cast_slice_mut::<_, Entry>(&mut entries));
        self.group_by_cell(coordinates, &counted, ends, entries, cancel)?;
        let span = |cell: usize| cell.checked_sub(1).map_or(0, |before| ends[before])..ends[cell];

        // Each cell's row length, for which its row's number is put later.
        let mut rows_of_cells = filled(account, self.result.elements(), 0usize)?;
        let row_of = &mut cast_slice_mut::<_, usize>(&mut rows_of_cells)[..cells];
        let mut totals =
            filled(account, if self.shares_empty_rows() { 1 } else { cells }, f64::NAN)?;
        let mut absent_zeros = |cell: usize, shown: usize| match self.absent {
            Absent::Zero => counted.total(cell, cast_slice_mut(&mut totals)) - shown as f64,
            Absent::Masked => 0.0,
        };
        let shown = |own: &[Entry]| own.iter().filter(|[_, value]| value & HIDDEN == 0).count();
        let (mut longest, mut first_empty) = (0, None);
        for (cell, len) in row_of.iter_mut().enumerate() {
            cancel.check()?;
            sort_row(&mut entries[span(cell)], coordinates, cancel)?;
            let shown = shown(&entries[span(cell)]);
            *len = shown + usize::from(absent_zeros(cell, shown) > 0.0);
            longest = longest.max(*len);
            first_empty =
                first_empty.or((span(cell).is_empty() && self.shares_empty_rows()).then_some(cell));
        }
        let stand_in =
            |cell: usize| first_empty.filter(|&first| first < cell && span(cell).is_empty());

        // For each length, the next row and the next element to fill.
        let mut next = filled(account, longest + 1, [0usize; 2])?;
        let next = cast_slice_mut::<_, [usize; 2]>(&mut next);
        (0..cells)
            .filter(|&cell| stand_in(cell).is_none())
            .for_each(|cell| next[row_of[cell]][0] += 1);
        let (mut groups, mut rows, mut elements) = (Vec::new(), 0, 0);
        for (len, own) in next.iter_mut().enumerate().filter(|(_, own)| own[0] > 0) {
            let [count, _] = std::mem::replace(own, [rows, elements]);
            groups.push((len, count));
            (rows, elements) = (rows + count, elements + count * len);
        }

        let (dtype, size) = (values.ty().dtype, values.ty().dtype.size());
        let mut packed = filled(account, elements * size, 0u8)?;
        let mut positions = filled(account, if self.with_positions { elements } else { 0 }, 0u64)?;
        let mut further_zeros = filled(account, rows, 0f64)?;
        for cell in 0..cells {
            cancel.check()?;
            if let Some(first) = stand_in(cell) {
                row_of[cell] = row_of[first];
                continue;
            }
            let (own, [row, start]) = (&entries[span(cell)], next[row_of[cell]]);
            next[row_of[cell]] = [row + 1, start + row_of[cell]];
            row_of[cell] = row;
            let zeros = absent_zeros(cell, shown(own));
            cast_slice_mut(&mut further_zeros)[row] = (zeros - 1.0).max(0.0);
            // The zero is already in place, wherever no value is put.
            let gap = (zeros > 0.0 && self.with_positions).then(|| first_gap(own, cell, &counted));
            let positions = cast_slice_mut::<_, u64>(&mut positions);
            let mut before_gap = 0;
            for (rank, &[position, value]) in
                own.iter().filter(|[_, value]| value & HIDDEN == 0).enumerate()
            {
                let follows_gap = gap.is_some_and(|gap| gap < position);
                let at = start + rank + usize::from(follows_gap);
                move_element(&mut packed, at, values.data(), value as usize, size);
                positions.get_mut(at).into_iter().for_each(|place| *place = position);
                before_gap += usize::from(!follows_gap);
            }
            gap.into_iter().for_each(|gap| positions[start + before_gap] = gap);
        }

        let list = |dtype: DType, data: Buffer| {
            Ok(Tensor::new(TensorType::new(dtype, &[data.len() / dtype.size()])?, data.freeze()))
        };
        let rows_of_cells =
            Tensor::new(TensorType::new(DType::I64, self.result.shape())?, rows_of_cells.freeze());
        let [packed, positions, zeros]: [Result<_>; 3] =
            [list(dtype, packed), list(DType::I64, positions), list(DType::F64, further_zeros)];
        Ok(Packed { groups, tensors: [packed?, positions?, zeros?, rows_of_cells] })
    }

    /// A counting sort, which keeps values that were in order so. `ends` gets where each cell's end.
    fn group_by_cell(
        &self,
        coordinates: &Coordinates,
        counted: &Counted,
        ends: &mut [usize],
        entries: &mut [Entry],
        cancel: &Cancel,
    ) -> Result<()> {
        let row_major = |reduced: bool| {
            let (mut strides, mut step) = (vec![0; self.shape.len()], 1u64);
            for axis in (0..self.shape.len()).rev().filter(|&axis| self.reduced[axis] == reduced) {
                (strides[axis], step) = (step, step.wrapping_mul(self.shape[axis] as u64));
            }
            strides
        };
        let (of_cell, of_position) = (row_major(false), row_major(true));
        let of_mask: Vec<_> = (0..self.shape.len())
            .map(|axis| self.mask.as_ref().map_or(0, |mask| mask.strides[axis] as u64))
            .collect();
        coordinates.offsets([&of_cell], |_, [cells]| {
            cells.iter().for_each(|&cell| ends[cell as usize] += 1);
            cancel.check()
        })?;
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        coordinates.offsets(
            [&of_cell, &of_position, &of_mask],
            |first, [cells, positions, in_mask]| {
                for (own, &cell) in cells.iter().enumerate() {
                    let hidden = if counted.lets_through(in_mask[own]) { 0 } else { HIDDEN };
                    entries[ends[cell as usize]] = [positions[own], (first + own) as u64 | hidden];
                    ends[cell as usize] += 1;
                }
                cancel.check()
            },
        )
    }
}

/// Puts one cell's values in order, and refuses two at the same place.
fn sort_row(row: &mut [Entry], coordinates: &Coordinates, cancel: &Cancel) -> Result<()> {
    if row.is_sorted_by(|a, b| a[0] < b[0]) {
        return Ok(());
    }
    sort::in_stages(row, |&[key, index]| u128::from(key) << 64 | u128::from(index), cancel)?;
    let index = |entry: &Entry| coordinates.of((entry[1] & !HIDDEN) as usize);
    // Positions that have wrapped can be equal for different places.
    for tied in row.chunk_by(|a, b| a[0] == b[0]).filter(|tied| tied.len() > 1) {
        let mut seen = std::collections::HashSet::new();
        for entry in tied {
            cancel.check()?;
            if !seen.insert(blake3::hash(bytemuck::cast_slice(&index(entry)))) {
                let (value, index) = (entry[1] & !HIDDEN, index(entry));
                let detail = error!(
                    Invalid,
                    "value {value} is at {}, where another is too; add repeated values up first",
                    Shown(&index)
                );
                return Err(detail.at("indices"));
            }
        }
    }
    Ok(())
}

/// The first position that counts and has no value. There is one.
fn first_gap(row: &[Entry], cell: usize, counted: &Counted) -> u64 {
    let next = |from| counted.next(cell, from).expect("the cell has absent zeros");
    row.iter()
        .fold(next(0), |gap, &[position, _]| if position == gap { next(gap + 1) } else { gap })
}

#[inline(always)]
fn move_element(target: &mut [u8], to: usize, source: &[u8], from: usize, size: usize) {
    match size {
        4 => target.as_chunks_mut::<4>().0[to] = source.as_chunks().0[from],
        8 => target.as_chunks_mut::<8>().0[to] = source.as_chunks().0[from],
        _ => target[to * size..][..size].copy_from_slice(&source[from * size..][..size]),
    }
}
