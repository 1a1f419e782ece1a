//! Cuts a tensor that is read as it is reduced into blocks that follow each other in memory. The cut
//! depends on the shape, the budget and the kind of source, never on how the bytes happen to arrive.

use super::Reduction;
use crate::error::{Result, error};
use crate::tensor::{Order, Shape, TensorType};

const MOST_BYTES: usize = 128 << 20;
/// With this many of a block's bytes for each state, merging the states costs little beside the fold.
const BYTES_PER_STATE: usize = 128;

pub struct Cut<'a> {
    ty: &'a TensorType,
    /// Outermost in memory first.
    axes: Vec<usize>,
    /// Of every block but the last along the axis that is cut.
    shape: Shape,
}

impl<'a> Cut<'a> {
    /// `ty` is not empty, its source wants blocks of at `least` so many bytes, and the request streams
    /// `in_all` bytes.
    pub fn new(
        ty: &'a TensorType,
        reduced: &[bool],
        least: usize,
        in_all: usize,
        memory: usize,
    ) -> Self {
        let mut axes: Vec<_> = (0..ty.shape().len()).collect();
        if ty.order == Order::ColumnMajor {
            axes.reverse();
        }
        let most = (memory / 8).min(MOST_BYTES);
        // Blocks grow so that their plans stay few and small beside the budget.
        let mut bytes = least.max(in_all / (memory >> 15).clamp(1, 1 << 13)).min(most);
        loop {
            let (mut shape, mut room) = (Shape::from(ty.shape()), bytes / ty.dtype.size());
            for &axis in axes.iter().rev() {
                shape[axis] = shape[axis].min(room).max(1);
                room /= ty.shape()[axis];
            }
            let cut = Self { ty, axes: axes.clone(), shape };
            if bytes == most
                || cut.finishes_cells(reduced)
                || cut.bytes_per_state(reduced) >= BYTES_PER_STATE
            {
                return cut;
            }
            bytes = most.min(2 * bytes);
        }
    }

    /// Whether each block has all the elements of its cells of the result, and so needs no states.
    fn finishes_cells(&self, reduced: &[bool]) -> bool {
        (0..reduced.len()).all(|axis| !reduced[axis] || self.shape[axis] == self.ty.shape()[axis])
    }

    fn bytes_per_state(&self, reduced: &[bool]) -> usize {
        (0..reduced.len())
            .filter(|&axis| reduced[axis])
            .map(|axis| self.shape[axis])
            .product::<usize>()
            * self.ty.dtype.size()
    }

    /// Where each block starts and its type, in the order of memory.
    pub fn blocks(&self, limit: usize) -> Result<Vec<(Shape, TensorType)>> {
        let whole = self.ty.shape();
        let along = |axis: usize| whole[axis].div_ceil(self.shape[axis]);
        let count: usize = (0..whole.len()).map(along).product();
        if count > limit {
            let ty = self.ty;
            return Err(error!(
                TooLarge,
                "within --max-memory, {ty} takes {count} blocks, past the limit of {limit}"
            ));
        }
        let block = |mut index: usize| {
            let (mut start, mut shape) = (self.shape.clone(), self.shape.clone());
            for &axis in self.axes.iter().rev() {
                start[axis] *= index % along(axis);
                shape[axis] = shape[axis].min(whole[axis] - start[axis]);
                index /= along(axis);
            }
            let mut ty = TensorType::new(self.ty.dtype, &shape)?;
            ty.order = self.ty.order;
            Ok((start, ty))
        };
        (0..count).map(block).collect()
    }
}

impl Reduction {
    /// Whether reducing a tensor block by block takes less memory than holding it.
    pub fn gains_by_streaming(&self, ty: &TensorType, memory: usize) -> bool {
        self.check(ty.shape(), ty.dtype, false).is_ok_and(|checked| {
            let per_state = checked.lengths(true).iter().product::<usize>() * ty.dtype.size();
            ty.elements() > 0
                && !checked.is_lossy_variance()
                && (per_state >= BYTES_PER_STATE
                    || Cut::new(ty, &checked.reduced, MOST_BYTES, ty.bytes(), memory)
                        .finishes_cells(&checked.reduced))
        })
    }
}
