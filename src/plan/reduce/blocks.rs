//! Cuts a tensor that is read as it is reduced into blocks that follow each other in memory. The cut
//! depends on the shape, the budget and the kind of source, never on how the bytes happen to arrive.

use super::Reduction;
use crate::error::{Result, error};
use crate::tensor::{Order, Shape, TensorType};

/// An upload's block of this size stays in the core's cache, and is reduced there between two reads of the socket.
pub const UPLOAD_BLOCK_BYTES: usize = 1 << 20;
/// With this many of a block's bytes for each state, merging the states costs little beside the fold.
const BYTES_PER_STATE: usize = 128;
/// An upload is held whole for speed only if the budget has room for so many.
const HELD_AT_ONCE: usize = 64;

/// Of a block.
fn most_bytes(memory: usize) -> usize {
    (memory / 8).min(128 << 20)
}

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
        let most = most_bytes(memory);
        // Blocks grow so that their plans stay few and small beside the budget.
        let mut bytes = least.max(in_all / (memory >> 15).clamp(1, 1 << 13)).min(most);
        loop {
            let cut = Self::at_most(ty, bytes);
            if bytes == most
                || cut.finishes_cells(reduced)
                || cut.bytes_per_state(reduced) >= BYTES_PER_STATE
            {
                return cut;
            }
            bytes = most.min(2 * bytes);
        }
    }

    /// Into blocks of up to so many `bytes`.
    fn at_most(ty: &'a TensorType, bytes: usize) -> Self {
        let mut axes: Vec<_> = (0..ty.shape().len()).collect();
        if ty.order == Order::ColumnMajor {
            axes.reverse();
        }
        let (mut shape, mut room) = (Shape::from(ty.shape()), bytes / ty.dtype.size());
        for &axis in axes.iter().rev() {
            shape[axis] = shape[axis].min(room).max(1);
            room /= ty.shape()[axis];
        }
        Self { ty, axes, shape }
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
    /// Whether reducing a tensor block by block takes less memory than holding it or, for one that is easily held,
    /// less time.
    pub fn gains_by_streaming(&self, ty: &TensorType, memory: usize) -> bool {
        let Ok(checked) = self.check(ty.shape(), ty.dtype, false) else { return false };
        if ty.elements() == 0 || checked.is_lossy_variance() {
            return false;
        }
        let reduced = &checked.reduced;
        if ty.bytes() <= most_bytes(memory).min(memory / HELD_AT_ONCE) {
            return Cut::at_most(ty, UPLOAD_BLOCK_BYTES).bytes_per_state(reduced)
                >= 2 * BYTES_PER_STATE;
        }
        let per_state = checked.lengths(true).iter().product::<usize>() * ty.dtype.size();
        per_state >= BYTES_PER_STATE || Cut::at_most(ty, most_bytes(memory)).finishes_cells(reduced)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{AxisChoice, Op};
    use super::*;
    use crate::tensor::DType;

    #[test]
    fn a_tensor_that_is_easily_held_streams_only_if_its_blocks_leave_little() {
        const GIB: usize = 1 << 30;
        for (shape, axis, memory, streams) in [
            ([4096, 4096], 0, 8 * GIB, true),
            ([4096, 4096], 1, 8 * GIB, true),
            ([512, 32768], 0, 8 * GIB, false),
            ([512, 32768], 0, 2 * GIB, true),
            ([4096, 32768], 0, 8 * GIB, true),
            ([1 << 22, 4], 1, 8 * GIB, false),
            ([120_000, 32], 1, GIB / 8, true),
            ([2, 1 << 26], 0, GIB, false),
        ] {
            let sum = Reduction::new(Op::parse("sum").unwrap(), AxisChoice::One(axis));
            let ty = TensorType::new(DType::F32, &shape).unwrap();
            assert_eq!(sum.gains_by_streaming(&ty, memory), streams, "{ty} {axis} in {memory}");
        }
    }
}
