//! The passes that pack one array. Values go straight to their rows, unless positions are wanted and do not rise
//! within each cell. Then they are sorted first.

use bytemuck::{Pod, cast_slice_mut};

use super::counted::Counted;
use super::rows::{Rows, Slot};
use super::sorting::{Entry, sort_values};
use super::{Absent, Coordinates, Packed, Packing};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::{Account, Buffer};
use crate::tensor::{DType, Tensor, TensorType};

/// Cells between looks at the cancel token.
const STRETCH: usize = 1 << 12;
/// A flag. With the number of the cell, it stands for the position of a row's zero until that is found.
const UNPLACED: u64 = 1 << 63;

pub struct Packer<'a> {
    pub packing: &'a Packing,
    pub coordinates: &'a Coordinates<'a>,
    pub is_row_major: bool,
    pub counted: Counted<'a>,
    pub account: &'a Account,
    pub cancel: &'a Cancel,
}

impl Packer<'_> {
    /// Each value has `SIZE` bytes.
    pub fn pack<const SIZE: usize>(&self, values: &Tensor) -> Result<Packed> {
        let Self { packing, coordinates, ref counted, cancel, .. } = *self;
        let (items, cells) = (values.data().as_chunks::<SIZE>().0, packing.cells());
        let strides = packing.strides();
        let strides = strides.each_ref().map(Vec::as_slice);
        // For each cell, `next` has the number of its values, and later the next element of its row. `row_of` is
        // room for finding the order until it gets the rows.
        let (mut next, mut rows_of_cells) =
            (self.filled(cells, 0u64)?, self.filled(packing.result.elements(), 0u64)?);
        let (next, row_of) = (
            cast_slice_mut::<_, u64>(&mut next),
            &mut cast_slice_mut::<_, u64>(&mut rows_of_cells)[..cells],
        );
        self.count(strides, next)?;
        let is_ordered =
            !packing.with_positions || self.is_row_major || self.positions_rise(strides, row_of)?;
        let mut entries = Buffer::new(
            self.account,
            if is_ordered { 0 } else { size_of::<Entry>() * items.len() },
        )?;
        let entries = cast_slice_mut::<_, Entry>(&mut entries);
        if !is_ordered {
            row_of.copy_from_slice(next);
            sort_values(coordinates, strides, counted, row_of, entries, cancel)?;
        }

        let mut totals =
            self.filled(if packing.shares_empty_rows() { 1 } else { cells }, f64::NAN)?;
        let mut shapes = RowShapes::new(packing, counted, cast_slice_mut(&mut totals));
        let mut rows = Rows::new(items.len(), shapes.shared_len());
        self.for_each_cell(|cell| {
            let RowShape { len, is_shared, .. } = shapes.of(cell, next[cell]);
            rows.count(len, is_shared);
        })?;
        let (groups, end) = rows.arrange();

        let mut packed = self.filled(end.element * SIZE, 0u8)?;
        let mut positions =
            self.filled(if packing.with_positions { end.element } else { 0 }, 0u64)?;
        let mut further_zeros = self.filled(end.row, 0f64)?;
        let mut target = Target {
            items: packed.as_chunks_mut::<SIZE>().0,
            positions: cast_slice_mut(&mut positions),
        };
        let mut sorted = entries.iter();
        let further = cast_slice_mut::<_, f64>(&mut further_zeros);
        self.for_each_cell(|cell| {
            let RowShape { len, zeros, is_shared } = shapes.of(cell, next[cell]);
            let Slot { row, element } = rows.take(len, is_shared);
            // A row's zero comes first, and is there already.
            let shown = element + usize::from(zeros > 0.0)..element + len;
            (next[cell], row_of[cell], further[row]) =
                (shown.start as u64, row as u64, (zeros - 1.0).max(0.0));
            if packing.with_positions && zeros > 0.0 {
                target.positions[element] = cell as u64 | UNPLACED;
            }
            if !is_ordered {
                for (at, &[position, value]) in shown.zip(&mut sorted) {
                    target.put(at, items[value as usize], position);
                }
            }
        })?;
        if is_ordered {
            self.deal(strides, items, next, &mut target)?;
        }
        if packing.with_positions {
            self.place_zeros(&groups, &mut target)?;
        }

        let list = |dtype: DType, data: Buffer| -> Result<_> {
            Ok(Tensor::new(TensorType::new(dtype, &[data.len() / dtype.size()])?, data.freeze()))
        };
        let rows_of_cells = Tensor::new(
            TensorType::new(DType::I64, packing.result.shape())?,
            rows_of_cells.freeze(),
        );
        let tensors = [
            list(values.ty().dtype, packed)?,
            list(DType::I64, positions)?,
            list(DType::F64, further_zeros)?,
            rows_of_cells,
        ];
        Ok(Packed { groups, tensors })
    }

    fn filled<T: Pod>(&self, count: usize, value: T) -> Result<Buffer> {
        let mut buffer = Buffer::new(self.account, count * size_of::<T>())?;
        cast_slice_mut(&mut buffer).fill(value);
        Ok(buffer)
    }

    #[inline(always)]
    fn for_each_cell(&self, mut each: impl FnMut(usize)) -> Result<()> {
        let cells = self.packing.cells();
        // Under a mask, one cell may take long to count.
        let stretch = if self.packing.shares_empty_rows() { STRETCH } else { 1 };
        for first in (0..cells).step_by(stretch) {
            for cell in first..cells.min(first + stretch) {
                each(cell);
            }
            self.cancel.check()?;
        }
        Ok(())
    }

    fn takes_rows_whole(&self) -> bool {
        self.packing.mask.is_none() && self.coordinates.has_long_rows()
    }

    /// Counts the values of each cell that the mask lets through.
    fn count(&self, [to_cell, _, to_mask]: [&[u64]; 3], shown: &mut [u64]) -> Result<()> {
        let Self { coordinates, cancel, .. } = *self;
        if let (&[step, 0], true) = (to_cell, self.takes_rows_whole()) {
            return coordinates.for_each_row(cancel, |row, values| {
                shown[row * step as usize] += values.len() as u64
            });
        }
        coordinates.for_each_batch([to_cell, to_mask], cancel, |_, [cells, in_mask]| {
            for (&cell, &offset) in cells.iter().zip(in_mask) {
                shown[cell as usize] += u64::from(self.counted.lets_through(offset));
            }
        })
    }

    /// Within every cell. `least` starts as zeros.
    fn positions_rise(
        &self,
        [to_cell, to_position, _]: [&[u64]; 3],
        least: &mut [u64],
    ) -> Result<bool> {
        let mut all_rise = true;
        self.coordinates.for_each_batch(
            [to_cell, to_position],
            self.cancel,
            |_, [cells, positions]| {
                all_rise = all_rise
                    && cells.iter().zip(positions).all(|(&cell, &position)| {
                        position >= std::mem::replace(&mut least[cell as usize], position)
                    });
            },
        )?;
        Ok(all_rise)
    }

    /// Puts each value at the `next` element of its cell's row.
    fn deal<T: Copy>(
        &self,
        mut strides: [&[u64]; 3],
        items: &[T],
        next: &mut [u64],
        target: &mut Target<T>,
    ) -> Result<()> {
        if !self.packing.with_positions {
            if let (&[step, 0], true) = (strides[0], self.takes_rows_whole()) {
                return self.coordinates.for_each_row(self.cancel, |row, values| {
                    let at = &mut next[row * step as usize];
                    target.items[*at as usize..][..values.len()]
                        .copy_from_slice(&items[values.clone()]);
                    *at += values.len() as u64;
                });
            }
            strides[1] = &[];
        }
        self.coordinates.for_each_batch(
            strides,
            self.cancel,
            |first, [cells, positions, in_mask]| {
                for (((&cell, &position), &offset), &item) in
                    cells.iter().zip(positions).zip(in_mask).zip(&items[first..])
                {
                    if self.counted.lets_through(offset) {
                        let at = next[cell as usize];
                        next[cell as usize] = at + 1;
                        target.put(at as usize, item, position);
                    }
                }
            },
        )
    }

    /// Moves each row's zero to the first position that counts and has no value. There is one.
    fn place_zeros<T>(&self, groups: &[(usize, usize)], target: &mut Target<T>) -> Result<()> {
        let mut start = 0;
        for len in groups.iter().flat_map(|&(len, rows)| std::iter::repeat_n(len, rows)) {
            self.cancel.check()?;
            let (row, positions) =
                (&mut target.items[start..][..len], &mut target.positions[start..][..len]);
            start += len;
            let Some(cell) = positions.first().and_then(|first| first.checked_sub(UNPLACED)) else {
                continue;
            };
            let next =
                |from| self.counted.next(cell as usize, from).expect("the cell has absent zeros");
            let (mut gap, mut at) = (next(0), 0);
            while positions.get(at + 1) == Some(&gap) {
                positions[at] = gap;
                row.swap(at, at + 1);
                (gap, at) = (next(gap + 1), at + 1);
            }
            positions[at] = gap;
        }
        Ok(())
    }
}

/// The elements of all the rows, and their positions if those are wanted.
struct Target<'a, T> {
    items: &'a mut [T],
    positions: &'a mut [u64],
}

impl<T> Target<'_, T> {
    #[inline]
    fn put(&mut self, at: usize, item: T, position: u64) {
        self.items[at] = item;
        if let Some(place) = self.positions.get_mut(at) {
            *place = position;
        }
    }
}

struct RowShape {
    len: usize,
    /// The absent cells that count, for all of which the row has one zero.
    zeros: f64,
    is_shared: bool,
}

struct RowShapes<'a> {
    counted: &'a Counted<'a>,
    known: &'a mut [f64],
    /// The positions of a cell that count as zero unless they have a value, if all cells have as many.
    total: Option<f64>,
}

impl<'a> RowShapes<'a> {
    fn new(packing: &Packing, counted: &'a Counted, known: &'a mut [f64]) -> Self {
        let total = match packing.absent {
            Absent::Zero if packing.cells() > 0 => {
                packing.mask.is_none().then(|| counted.total(0, known))
            }
            _ => Some(0.0),
        };
        Self { counted, known, total }
    }

    fn shared_len(&self) -> usize {
        self.total.is_some_and(|total| total > 0.0).into()
    }

    #[inline]
    fn of(&mut self, cell: usize, shown: u64) -> RowShape {
        let zeros = self.total.unwrap_or_else(|| self.counted.total(cell, self.known))
            - shown as i64 as f64;
        let is_shared = self.total.is_some() & (shown == 0);
        RowShape { len: shown as usize + usize::from(zeros > 0.0), zeros, is_shared }
    }
}
