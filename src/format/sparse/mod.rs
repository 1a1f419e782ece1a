//! Reads a COO or CSR array, and packs it into dense rows, one for each cell of a reduction's result. Rows of one
//! length lie together, as a matrix. The cost follows the values and the result, never the shape.

mod coordinates;
mod counted;
mod integers;
mod packer;
mod rows;
mod sorting;
mod types;

pub use coordinates::{BATCH, Batch, Coordinates};
use counted::Counted;
use packer::Packer;
pub use types::check_types;

use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::Account;
use crate::tensor::{Layout, Shape, Tensor, TensorType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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

impl Packing {
    /// Cells that have no values share a row, unless a mask tells them apart.
    fn shares_empty_rows(&self) -> bool {
        self.mask.is_none() || self.absent == Absent::Masked
    }

    /// The most that [`Packing::pack`] spends.
    pub fn bytes(&self, values: &TensorType) -> usize {
        let (count, cells) = (values.elements() as u128, self.result.elements() as u128);
        let rows = if self.shares_empty_rows() { cells.min(count + 1) } else { cells };
        let (position, entry) = if self.with_positions { (8, 16) } else { (0, 0) };
        let element = values.dtype.size() as u128 + position;
        let by_cell = if self.shares_empty_rows() { 16 } else { 24 };
        (64 + by_cell * cells + entry * count + (count + rows) * element + 8 * rows)
            .try_into()
            .unwrap_or(usize::MAX)
    }

    /// The coordinates lie in the shape, and none is repeated. `is_row_major` says that they are known to be in that order.
    pub fn pack(
        &self,
        values: &Tensor,
        (coordinates, is_row_major): (&Coordinates, bool),
        mask: Option<&Tensor>,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<Packed> {
        let mask = mask.map(|mask| &mask.data()[..]).zip(self.mask.as_ref());
        let counted = Counted::new(&self.shape, &self.reduced, mask);
        let packer = Packer { packing: self, coordinates, is_row_major, counted, account, cancel };
        match values.ty().dtype.size() {
            1 => packer.pack::<1>(values),
            2 => packer.pack::<2>(values),
            4 => packer.pack::<4>(values),
            8 => packer.pack::<8>(values),
            _ => packer.pack::<16>(values),
        }
    }

    /// Those that a value could be in, of which an empty array has none.
    fn cells(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.result.elements() }
    }

    /// From a value's coordinates to its cell, to its position among the reduced axes, and to its offset in the mask.
    fn strides(&self) -> [Vec<u64>; 3] {
        let row_major = |reduced: bool| {
            strides(
                &self.shape,
                (0..self.shape.len()).rev().filter(|&axis| self.reduced[axis] == reduced),
            )
        };
        let in_mask = self.mask.iter().flat_map(|mask| &mask.strides).map(|&stride| stride as u64);
        [row_major(false), row_major(true), in_mask.collect()]
    }
}

/// Those of a dense array that has only these `axes` of the shape, innermost first. They wrap.
pub fn strides(shape: &[usize], axes: impl Iterator<Item = usize>) -> Vec<u64> {
    let (mut strides, mut step) = (vec![0; shape.len()], 1u64);
    for axis in axes {
        (strides[axis], step) = (step, step.wrapping_mul(shape[axis] as u64));
    }
    strides
}
