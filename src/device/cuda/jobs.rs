//! The argument structs of `kernels/`, byte for byte. Their fields are explained there, and every
//! launch compares their sizes with the kernel's.

use bytemuck::{Pod, Zeroable};

use crate::error::{Result, error};
use crate::program::{MAP_INPUTS, MAP_INSTRUCTIONS};
use crate::tensor::Axes;

pub const THREADS: usize = 256;
/// Keeps every job within the 4 KiB that a kernel's arguments may take.
const MAX_AXES: usize = 32;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Nest<const N: usize> {
    rank: i64,
    length: [i64; MAX_AXES],
    stride: [[i64; MAX_AXES]; N],
}

// SAFETY: nothing but `i64`, so there is no padding.
unsafe impl<const N: usize> Zeroable for Nest<N> {}
// SAFETY: as above.
unsafe impl<const N: usize> Pod for Nest<N> {}

impl<const N: usize> Nest<N> {
    pub fn new(axes: &Axes<N>) -> Result<Self> {
        if axes.len() > MAX_AXES {
            let count = axes.len();
            return Err(error!(
                Unsupported,
                "a GPU walks at most {MAX_AXES} separate axes, and this needs {count}; use device auto or cpu"
            ));
        }
        let mut nest =
            Self { rank: axes.len().max(1) as i64, length: [1; MAX_AXES], ..Self::zeroed() };
        for (index, axis) in axes.iter().rev().enumerate() {
            nest.length[index] = axis.len as i64;
            (0..N).for_each(|operand| nest.stride[operand][index] = axis.strides[operand] as i64);
        }
        Ok(nest)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FoldOptions {
    pub parameter: f64,
    pub variant: i32,
    pub skip_nan: i32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ReduceJob {
    pub options: FoldOptions,
    pub teams: usize,
    pub blocks_per_part: usize,
    pub units: usize,
    pub units_per_part: usize,
    pub run: usize,
    pub run_stride: isize,
    pub packs_per_run: usize,
    pub hop: isize,
    pub mask_stride: isize,
    pub outputs: usize,
    pub team_size: i32,
    pub packing: i32,
    pub magnitude: i32,
    pub output_dtype: i32,
    pub parts: i32,
    pub gives_states: i32,
    pub kept: Nest<3>,
    pub reduced: Nest<2>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CopyJob {
    pub row_count: usize,
    pub column_count: usize,
    pub rows: Nest<2>,
    pub columns: Nest<2>,
}

/// `Operation` in `kernels/map.cu` numbers these in the same order.
#[derive(Clone, Copy)]
pub enum Opcode {
    Load,
    Constant,
    Cast,
    Apply,
    Require,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instruction {
    pub word: u64,
    pub operation: u8,
    pub function: u8,
    pub dtype: u8,
    pub target: u8,
    pub operands: [u8; 3],
    pub source_dtype: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct MapJob {
    pub count: usize,
    pub length: i32,
    pub output_dtype: i32,
    pub code: [Instruction; MAP_INSTRUCTIONS],
    pub axes: Nest<{ MAP_INPUTS + 1 }>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DirectJob {
    pub teams: usize,
    pub blocks_per_part: usize,
    pub units: usize,
    pub units_per_part: usize,
    pub team_size: i32,
    pub output_dtype: i32,
    pub outputs: Nest<3>,
    pub depth: Nest<2>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TiledJob {
    pub batch_count: usize,
    pub row_count: usize,
    pub column_count: usize,
    pub depth_count: usize,
    pub depth_per_part: usize,
    pub output_dtype: i32,
    pub along_depth: i32,
    pub batch: Nest<3>,
    pub rows: Nest<2>,
    pub columns: Nest<2>,
    pub depth: Nest<2>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PrefixJob {
    pub options: FoldOptions,
    pub lanes: usize,
    pub length: usize,
    pub segment: usize,
    pub threads: usize,
    pub strides: [isize; 2],
    pub dtypes: [i32; 2],
    pub kept: Nest<2>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GatherJob {
    pub count: usize,
    pub length: usize,
    pub stride: isize,
    pub item_bytes: i32,
    pub refusal: i32,
    pub axes: Nest<3>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TopKJob {
    pub count: usize,
    pub length: usize,
    pub runs: usize,
    pub span: usize,
    pub held: usize,
    pub merged_held: usize,
    pub strides: [isize; 2],
    pub dtype: i32,
    pub largest: i32,
    pub kept: Nest<2>,
}

/// Kernels keep the greatest flag, which starts as 0 and is that of the lowest refusal.
pub fn refusal_flag(refusal: usize) -> i32 {
    i32::MAX - refusal as i32
}

pub fn refusal_of(flag: i32) -> Option<usize> {
    (flag > 0).then(|| (i32::MAX - flag) as usize)
}
