//! Multiplies a block with the `gemm` crate, on one thread.

use gemm::Parallelism;

use super::super::Simd;
use super::super::grid::Grid;
use super::super::scratch::Tile;
use super::super::transfer::Transfer;
use super::block::Block;
use super::leaves::Leaves;
use crate::program::{LHS, OUT, RHS};
use crate::tensor::{C64, C128, DType, Element};

/// Of a product with so many rows, columns and turns of the depth.
pub fn repays_packing(sizes: [usize; 3]) -> bool {
    sizes.iter().all(|&size| size >= 4) && sizes.into_iter().fold(1, usize::saturating_mul) >= 2048
}

fn is_small([rows, columns, _]: [usize; 3]) -> bool {
    rows.max(columns) <= 24
}

/// Whether packing for the real panels would be most of a complex product's work.
pub fn is_thin(sizes @ [rows, columns, depth]: [usize; 3]) -> bool {
    is_small(sizes) || rows.min(columns).max(depth) <= 8
}

/// `gemm` takes any float without AVX2, for which our kernels have no hand-written vectors. It also takes
/// thin complex products, but for the small ones with AVX-512, where our complex panel is quicker.
pub fn is_better(dtype: DType, simd: Simd, sizes: [usize; 3]) -> bool {
    repays_packing(sizes)
        && match simd.bytes() {
            16 => dtype.is_inexact(),
            32 => dtype.is_complex() && is_thin(sizes),
            _ => dtype.is_complex() && is_thin(sizes) && !is_small(sizes),
        }
}

/// # Safety
/// The block's grids lie in live memory, one stride describes each dimension of its output, and
/// nothing else touches that.
pub unsafe fn multiply(
    block: &Block,
    leaves: &Leaves,
    tiles: &mut [Tile],
    transfer: &mut Transfer,
) {
    let dtype = leaves.dtype;
    for batch in 0..block.batches[OUT].len {
        let grid = |operand: usize| block.grid(operand, batch);
        let [lhs, rhs] = [LHS, RHS].map(|operand| {
            let grid @ Grid { rows, columns, .. } = grid(operand);
            if grid.dtype == dtype && rows.is_strided() && columns.is_strided() {
                return grid;
            }
            let tile = tiles[operand].get(rows.len * columns.len * dtype.size());
            let dense = Grid::dense(tile, dtype, rows.len, columns.len, columns.len);
            // SAFETY: the tile holds the grid.
            unsafe { transfer.copy(dense, grid, 0) };
            dense
        });
        let product = match dtype {
            DType::F32 => product::<f32>,
            DType::F64 => product::<f64>,
            DType::C64 => product::<C64>,
            _ => product::<C128>,
        };
        // SAFETY: all three are now plainly strided, and of `dtype`.
        unsafe { product(grid(OUT), lhs, rhs, block.accumulate) };
    }
}

unsafe fn product<T: Element>(out: Grid, lhs: Grid, rhs: Grid, accumulate: bool) {
    let one = 1.0f64.cast::<T>();
    // SAFETY: as the caller promises.
    unsafe {
        gemm::gemm(
            out.rows.len,
            out.columns.len,
            lhs.columns.len,
            out.at(0, 0).cast(),
            out.columns.stride,
            out.rows.stride,
            accumulate,
            lhs.at(0, 0).cast(),
            lhs.columns.stride,
            lhs.rows.stride,
            rhs.at(0, 0).cast(),
            rhs.columns.stride,
            rhs.rows.stride,
            one,
            one,
            false,
            false,
            false,
            Parallelism::None,
        );
    }
}
