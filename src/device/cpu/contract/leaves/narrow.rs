//! The leaves that use half floats, small integers and truths where they lie.

use half::{bf16, f16};

use super::super::super::simd::{Level, Simd, for_level};
use super::super::vector::x86::{F32x8, F32x16, I32x8, I32x16};
use super::super::vector::{Exchange, Item, Vector};
use super::Leaves;
use super::across::{Stretches, stretches};
use super::crossed::{CrossedDots, crossed_dots};
use super::dots::{DOTS, Dots, dots};
use super::paced::{Pace, paced_panel};
use super::panel::{Narrowing, Panel, ROWS, narrow};
use super::row::{Row, row, rows};
use crate::tensor::{DType, Truth};

/// If this level can widen the leaves' item to their dtype.
pub fn widening(leaves: Leaves, simd: Simd) -> Option<Leaves> {
    /// `$vectors` are those of the widest panel.
    macro_rules! leaves {
        ($level:ident, $floats:ty, $integers:ty, $vectors:literal) => {{
            // SAFETY: as the caller of a leaf promises.
            for_level! { $level
                unsafe fn dots_of<V: Exchange, T: Item<V>, const PAIRS: usize>(job: &Dots) {
                    unsafe { dots::<V, T, PAIRS>(job) }
                }
                unsafe fn crossed_dots_of<V: Exchange, T: Item<V>>(job: &CrossedDots) {
                    unsafe { crossed_dots::<V, T>(job) }
                }
                unsafe fn paced_panel_of<V: Vector, T: Item<V>>(job: &Panel, pace: &Pace) {
                    unsafe { paced_panel::<V, T, $vectors, true>(job, pace) }
                }
                unsafe fn row_of<V: Vector, T: Item<V>>(job: &Row) {
                    unsafe { row::<V, T>(job) }
                }
                unsafe fn rows_of<V: Vector, T: Item<V>>(job: &Row) {
                    unsafe { rows::<V, T>(job) }
                }
                unsafe fn stretches_of<V: Vector, T: Item<V>, O: Item<V>, const SCALED: bool>(job: &Stretches) {
                    unsafe { stretches::<V, T, O, SCALED>(job) }
                }
            }
            fn reading<V: Exchange, T: Item<V>>(leaves: Leaves) -> Option<Leaves> {
                Some(Leaves {
                    dots: [dots_of::<V, T, 1>, dots_of::<V, T, DOTS>],
                    crossed_dots: crossed_dots_of::<V, T>,
                    stretches: [stretches_of::<V, T, V::Number, true>, stretches_of::<V, T, V::Number, false>],
                    item_stretches: [stretches_of::<V, T, T, true>, stretches_of::<V, T, T, false>],
                    paced_panels: [paced_panel_of::<V, T>, leaves.paced_panels[1]],
                    row: [row_of::<V, T>, rows_of::<V, T>],
                    ..leaves
                })
            }
            match (leaves.dtype, leaves.item) {
                (DType::F32, DType::F16) => reading::<$floats, f16>(leaves),
                (DType::F32, DType::BF16) => reading::<$floats, bf16>(leaves),
                (DType::F32, DType::Bool) => reading::<$floats, Truth>(leaves),
                (DType::I32, DType::I8) => reading::<$integers, i8>(leaves),
                (DType::I32, DType::U8) => reading::<$integers, u8>(leaves),
                (DType::I32, DType::I16) => reading::<$integers, i16>(leaves),
                (DType::I32, DType::U16) => reading::<$integers, u16>(leaves),
                _ => None,
            }
        }};
    }
    match simd.level() {
        Level::Baseline => None,
        Level::Avx2 => leaves!(Avx2, F32x8, I32x8, 2),
        Level::Avx512 => leaves!(Avx512, F32x16, I32x16, 4),
    }
}

/// If this level can store a panel's sums as `dtype`.
pub fn narrowing(dtype: DType, simd: Simd) -> Option<Narrowing> {
    macro_rules! leaf {
        ($level:ident, $floats:ty, $integers:ty) => {{
            // SAFETY: as the caller of a leaf promises.
            for_level! { $level
                unsafe fn narrow_of<V: Vector, T: Item<V>>(job: &Panel, rows: &[*mut u8; ROWS], bytes: [isize; 2]) {
                    unsafe { narrow::<V, T>(job, rows, bytes) }
                }
            }
            Some(match dtype {
                DType::F16 => narrow_of::<$floats, f16>,
                DType::BF16 => narrow_of::<$floats, bf16>,
                DType::Bool => narrow_of::<$floats, Truth>,
                DType::I8 | DType::U8 => narrow_of::<$integers, i8>,
                DType::I16 | DType::U16 => narrow_of::<$integers, i16>,
                _ => return None,
            })
        }};
    }
    match simd.level() {
        Level::Baseline => None,
        Level::Avx2 => leaf!(Avx2, F32x8, I32x8),
        Level::Avx512 => leaf!(Avx512, F32x16, I32x16),
    }
}
