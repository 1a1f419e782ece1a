//! Lets a result take the memory of an operand that nothing needs afterwards. Each line is then written while it is
//! still in cache from being read, where a fresh buffer's would have to come from memory or go round the caches.

use smallvec::SmallVec;

use crate::program::{BufferId, Place};
use crate::tensor::Axis;

/// A kernel's promise that it gives the same result if that lies on top of any one of these operands.
#[derive(Clone, Debug)]
pub struct Overwrite {
    pub result: BufferId,
    pub operands: SmallVec<[BufferId; 2]>,
}

impl Overwrite {
    /// For a kernel that reads all of a result's operands before it writes that result. `places` are the operands and
    /// then the result, whose strides are the last of each axis.
    pub fn by_elements<const N: usize>(places: &[Place], axes: &[Axis<N>]) -> Self {
        let (result, read) = places.split_last().expect("every step writes");
        let lies_alike = |(index, own): (usize, &Place)| {
            (own.offset, own.dtype.size()) == (result.offset, result.dtype.size())
                && axes.iter().all(|axis| axis.strides[index] == axis.strides[N - 1])
        };
        let only_lies_alike = |&buffer: &BufferId| {
            read.iter().enumerate().filter(|(_, own)| own.buffer == buffer).all(lies_alike)
        };
        let writes_once = axes.iter().all(|axis| axis.strides[N - 1] != 0)
            && read.iter().all(|own| own.buffer != result.buffer);
        let buffers = read.iter().map(|own| own.buffer).filter(|_| writes_once);
        Self { result: result.buffer, operands: buffers.filter(only_lies_alike).collect() }
    }

    /// Leaves the operands that are still safe if a later kernel of the same step touches these `buffers`, with its
    /// own promise or none. Such kernels have other elements of the result.
    pub fn heed(&mut self, buffers: &[BufferId], later: Option<&Self>) {
        let result = self.result;
        let allowed = later.filter(|own| own.result == result).map_or(&[][..], |own| &own.operands);
        self.operands.retain(|operand| {
            allowed.contains(operand) || !(buffers.contains(operand) || buffers.contains(&result))
        });
    }
}
