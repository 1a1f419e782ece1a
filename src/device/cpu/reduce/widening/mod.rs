//! Sums of floats no wider than `float32`, which are widened as they are loaded from where they lie. They
//! go to eight `float64` lanes at every SIMD level, so the width of a register changes no bit.

pub mod columns;
mod rows;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::array::from_fn;

use bytemuck::{Pod, cast};
pub use rows::RowSums;
use wide::f64x2;

use super::folds::pick;
use crate::tensor::Element;

/// The items of a row that are added at a time. A shorter row is summed one item at a time.
pub const STEP: usize = 8;
/// The rows that are summed side by side.
const ROWS: usize = 4;
const HALF_STEPS: usize = 16;

/// What is added: every item, those that a mask lets through, those that are not NaN, or every square.
const ITEMS: u8 = 0;
const MASKED: u8 = 1;
const NUMBERS: u8 = 2;
const SQUARES: u8 = 3;
/// Or every item, with the real and the imaginary parts of complex ones kept apart.
const PAIRS: u8 = 4;
/// As `NUMBERS`, for a sum that has no use for their count.
const UNCOUNTED: u8 = 5;

/// Where a row's items start, and where its mask does if it has one.
type Row = (*const u8, *const u8);
/// A sum, and how many items counted.
type Total = (f64, usize);

/// Eight sums. Each method needs the CPU to have the type's instructions.
trait Lanes: Pod {
    /// Whether it has [`Lanes::add_halves`].
    const SPLITS_HALVES: bool = false;

    /// Adds [`HALF_STEPS`] of `float16` from each row exactly, as a sum and its error in `float32`. With AVX2
    /// that is quicker than widening each.
    unsafe fn add_halves(_: &mut [Self; ROWS], _: [*const u8; ROWS]) {
        unreachable!()
    }

    /// Adds the items of a step that count, but for the first `taken`, and gives their number.
    unsafe fn add<T: Element, const TERMS: u8>(
        &mut self,
        row: Row,
        at: usize,
        taken: usize,
    ) -> usize;
    /// Of each row, `((0 + 4) + (1 + 5)) + ((2 + 6) + (3 + 7))`.
    unsafe fn totals(rows: [Self; ROWS]) -> [f64; ROWS];
}

/// `$generic::<lanes, ..>`, compiled for the level of `$simd`. `$generic` is given as a function, whose
/// first type parameter is the [`Lanes`].
macro_rules! for_lanes {
    ($simd:expr, $generic:ident::<$($argument:tt),+> = $function:item) => {{
        $crate::device::cpu::simd::by_level!($simd, $function [
            $generic::<[wide::f64x2; 4], $($argument),+> as _,
            $generic::<[std::arch::x86_64::__m256d; 2], $($argument),+> as _,
            $generic::<std::arch::x86_64::__m512d, $($argument),+> as _
        ])
    }};
}
use for_lanes;

#[inline(always)]
unsafe fn item<T: Element, const TERMS: u8>((items, mask): Row, at: usize) -> Total {
    // SAFETY: as the caller promises.
    let (value, unmasked): (f64, _) =
        unsafe { ((*items.cast::<T>().add(at)).cast(), TERMS != MASKED || *mask.add(at) & 1 == 1) };
    let counts = unmasked & !(matches!(TERMS, NUMBERS | UNCOUNTED) && value.is_nan());
    (pick(counts, if TERMS == SQUARES { value * value } else { value }, 0.0), counts.into())
}

impl Lanes for [f64x2; 4] {
    #[inline(always)]
    unsafe fn add<T: Element, const TERMS: u8>(
        &mut self,
        row: Row,
        at: usize,
        taken: usize,
    ) -> usize {
        // SAFETY: the row has a step of items there.
        let items: [Total; STEP] = from_fn(|lane| unsafe { item::<T, TERMS>(row, at + lane) });
        let terms: Self =
            cast::<[f64; STEP], _>(from_fn(|lane| if lane < taken { 0.0 } else { items[lane].0 }));
        *self = from_fn(|pair| self[pair] + terms[pair]);
        items[taken..].iter().map(|item| item.1).sum()
    }

    #[inline(always)]
    unsafe fn totals(rows: [Self; ROWS]) -> [f64; ROWS] {
        rows.map(cast::<_, [f64; STEP]>)
            .map(|[a, b, c, d, e, f, g, h]| ((a + e) + (b + f)) + ((c + g) + (d + h)))
    }
}
