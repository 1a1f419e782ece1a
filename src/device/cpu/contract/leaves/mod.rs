//! The innermost loops of a product, and the table of them for one dtype and SIMD width.
//!
//! Each needs the addresses in its job to hold what the job says, as numbers of the table's dtype.

#![expect(clippy::needless_range_loop, reason = "plain indexing keeps these arrays in registers")]

mod across;
mod crossed;
mod dots;
#[cfg(target_arch = "x86_64")]
mod narrow;
mod paced;
mod panel;
mod row;
mod staged;

use super::super::Simd;
use super::super::simd::Level;
use super::vector::Vector;
use crate::program::{Contract, LHS, RHS};
use crate::tensor::{C64, C128, DType};
pub use across::{Lanewise, Stretches};
use across::{lanewise, stretches};
use crossed::crossed_dots;
pub use crossed::{CrossedDots, LONGEST_CHAIN};
use dots::dots;
pub use dots::{DOTS, Dots};
pub use paced::Pace;
use paced::{PacedPanel, paced_panel};
pub use panel::{LOW_ROWS, Listed, Panel, ROWS, packed_panel, panel};
use panel::{Narrowing, TurnRows, listed, turn_rows};
pub use row::{DEEPEST_ROWS, FEW_VECTORS, MOST_VECTORS, Row};
use row::{row, rows};
pub use staged::{MOST_LANES, PACED_TURNS, STAGED_ROWS, Squares, Staged, Wanted, staged_columns};
use staged::{stage, staged, unstage, unstage_totals};

#[derive(Clone, Copy)]
pub struct Leaves {
    pub dtype: DType,
    /// What the operands are read as, but for panels and `lanewise`, which read `dtype`.
    pub item: DType,
    pub lanes: usize,
    /// By number of vectors: for whole ones, for a partial last one, and for packed operands.
    panels: &'static [[unsafe fn(&Panel); 3]],
    /// The same, for operands that are [`Listed`].
    listed: &'static [unsafe fn(&Listed)],
    /// The one that reads items and holds them, and the one that reads those.
    pub paced_panels: [PacedPanel; 2],
    /// If the panels are those of real numbers, and take each complex one as two.
    pub turn_rows: Option<TurnRows>,
    /// If panels store a result that is narrower than `dtype`.
    pub narrowing: Option<Narrowing>,
    /// For one pair, and for [`DOTS`].
    pub dots: [unsafe fn(&Dots); 2],
    pub crossed_dots: unsafe fn(&CrossedDots),
    pub lanewise: unsafe fn(&Lanewise),
    /// If `lhs` is constant along a row, and if it is not.
    pub stretches: [unsafe fn(&Stretches); 2],
    /// The same for a result that is of `item` too. Half floats are rounded each time that they accumulate.
    pub item_stretches: [unsafe fn(&Stretches); 2],
    /// For one vector, and for several.
    pub row: [unsafe fn(&Row); 2],
    pub stage: unsafe fn(&Squares, &mut Wanted),
    /// If each lane has a left operand of its own, and if they share one.
    pub staged: [unsafe fn(&Staged, &mut Wanted); 2],
    /// If each lane has results of its own, and if they are to be added up.
    pub unstage: [unsafe fn(&Squares, &mut Wanted); 2],
}

macro_rules! leaves {
    ($dtype:ident, $level:ident, $vector:ty, $($vectors:literal)+) => {{
        // SAFETY: a table is only made for a level that the CPU has.
        super::super::simd::for_level! { $level
            unsafe fn panel_of<const VECTORS: usize, const PARTIAL: bool>(job: &Panel) {
                unsafe { panel::<$vector, VECTORS, PARTIAL>(job) }
            }
            unsafe fn packed_panel_of<const VECTORS: usize>(job: &Panel) {
                unsafe { packed_panel::<$vector, VECTORS>(job) }
            }
            unsafe fn paced_panel_of<const HOLDS: bool>(job: &Panel, pace: &Pace) {
                type Number = <$vector as Vector>::Number;
                unsafe { paced_panel::<$vector, Number, { [$($vectors),+].len() }, HOLDS>(job, pace) }
            }
            unsafe fn listed_of<const VECTORS: usize>(job: &Listed) {
                unsafe { listed::<$vector, VECTORS>(job) }
            }
            unsafe fn dots_of<const PAIRS: usize>(job: &Dots) {
                unsafe { dots::<$vector, <$vector as Vector>::Number, PAIRS>(job) }
            }
            unsafe fn crossed_dots_of(job: &CrossedDots) {
                unsafe { crossed_dots::<$vector, <$vector as Vector>::Number>(job) }
            }
            unsafe fn rows_of(job: &Row) {
                unsafe { rows::<$vector, <$vector as Vector>::Number>(job) }
            }
            unsafe fn row_of(job: &Row) {
                unsafe { row::<$vector, <$vector as Vector>::Number>(job) }
            }
            unsafe fn stretches_of<const SCALED: bool>(job: &Stretches) {
                type Number = <$vector as Vector>::Number;
                unsafe { stretches::<$vector, Number, Number, SCALED>(job) }
            }
            unsafe fn lanewise_of(job: &Lanewise) {
                unsafe { lanewise::<$vector>(job) }
            }
            unsafe fn stage_of(job: &Squares, wanted: &mut Wanted) {
                unsafe { stage::<$vector>(job, wanted) }
            }
            unsafe fn staged_of<const BROADCAST: bool>(job: &Staged, wanted: &mut Wanted) {
                unsafe { staged::<$vector, BROADCAST>(job, wanted) }
            }
            unsafe fn unstage_of(job: &Squares, wanted: &mut Wanted) {
                unsafe { unstage::<$vector>(job, wanted) }
            }
            unsafe fn unstage_totals_of(job: &Squares, wanted: &mut Wanted) {
                unsafe { unstage_totals::<$vector>(job, wanted) }
            }
        }
        Leaves {
            dtype: $dtype,
            item: $dtype,
            lanes: <$vector>::LANES,
            panels: &[$([panel_of::<$vectors, false>, panel_of::<$vectors, true>, packed_panel_of::<$vectors>]),+],
            listed: &[$(listed_of::<$vectors>),+],
            paced_panels: [paced_panel_of::<true>, paced_panel_of::<false>],
            turn_rows: None,
            narrowing: None,
            dots: [dots_of::<1>, dots_of::<DOTS>],
            crossed_dots: crossed_dots_of,
            lanewise: lanewise_of,
            stretches: [stretches_of::<true>, stretches_of::<false>],
            item_stretches: [stretches_of::<true>, stretches_of::<false>],
            row: [row_of, rows_of],
            stage: stage_of,
            staged: [staged_of::<false>, staged_of::<true>],
            unstage: [unstage_of, unstage_totals_of],
        }
    }};
}

impl Leaves {
    /// `dtype` is a contraction's accumulator.
    pub fn new(dtype: DType, simd: Simd) -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use super::vector::x86::*;
            match (simd.level(), dtype) {
                (Level::Avx512, DType::F32) => return leaves!(dtype, Avx512, F32x16, 1 2 3 4),
                (Level::Avx512, DType::F64) => return leaves!(dtype, Avx512, F64x8, 1 2 3 4),
                (Level::Avx512, DType::I32) => return leaves!(dtype, Avx512, I32x16, 1 2 3 4),
                (Level::Avx512, DType::I64) => return leaves!(dtype, Avx512, I64x8, 1 2 3),
                (Level::Avx512, DType::C64) => return leaves!(dtype, Avx512, C64x8, 1 2 3),
                (Level::Avx512, DType::C128) => return leaves!(dtype, Avx512, C128x4, 1 2 3),
                (Level::Baseline, _) => {}
                (_, DType::F32) => return leaves!(dtype, Avx2, F32x8, 1 2),
                (_, DType::F64) => return leaves!(dtype, Avx2, F64x4, 1 2),
                (_, DType::I32) => return leaves!(dtype, Avx2, I32x8, 1 2),
                (_, DType::I64) => return leaves!(dtype, Avx2, [i64; 4], 1),
                (_, DType::C64) => return leaves!(dtype, Avx2, C64x4, 1),
                (_, _) => return leaves!(dtype, Avx2, C128x2, 1),
            }
        }
        let _ = (simd, Level::Baseline);
        match dtype {
            DType::F32 => leaves!(dtype, Baseline, [f32; 4], 1 2),
            DType::F64 => leaves!(dtype, Baseline, [f64; 2], 1 2),
            DType::I32 => leaves!(dtype, Baseline, [i32; 4], 1 2),
            DType::I64 => leaves!(dtype, Baseline, [i64; 2], 1),
            DType::C64 => leaves!(dtype, Baseline, [C64; 2], 1),
            _ => leaves!(dtype, Baseline, [C128; 1], 1),
        }
    }

    /// With the real panels for a complex dtype. They need a packed right operand, with a second row for
    /// each of its own: `(a + bi) * z = a * z + b * (i * z)`.
    pub fn with_real_panels(self, simd: Simd) -> Self {
        let real = Self::new(self.dtype.real(), simd);
        let turn_rows = if real.dtype == DType::F32 { turn_rows::<f32> } else { turn_rows::<f64> };
        Self {
            lanes: real.lanes / 2,
            panels: real.panels,
            listed: real.listed,
            turn_rows: Some(turn_rows),
            ..self
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn with_panels(self, panels: &'static [[unsafe fn(&Panel); 3]]) -> Self {
        Self { panels, ..self }
    }

    /// With leaves that read both operands of `step` as they are, if there are such.
    pub fn reading(step: &Contract, simd: Simd) -> Option<Self> {
        let (leaves, dtype) = (Self::new(step.accumulator(), simd), step.places[LHS].dtype);
        match dtype {
            _ if dtype != step.places[RHS].dtype => None,
            _ if dtype == leaves.dtype => Some(leaves),
            #[cfg(target_arch = "x86_64")]
            _ => narrow::widening(Self { item: dtype, ..leaves }, simd),
            #[cfg(not(target_arch = "x86_64"))]
            _ => None,
        }
    }

    /// With panels that store their sums as `result`, if it is narrow and there are such.
    pub fn storing(self, result: DType, simd: Simd) -> Self {
        #[cfg(target_arch = "x86_64")]
        return Self { narrowing: narrow::narrowing(result, simd), ..self };
        #[cfg(not(target_arch = "x86_64"))]
        {
            _ = (result, simd);
            self
        }
    }

    /// For a driver that can cast into a stage whatever they do not read as it is.
    pub fn for_staging(step: &Contract, simd: Simd) -> Self {
        Self::reading(step, simd).unwrap_or_else(|| Self::new(step.accumulator(), simd))
    }

    /// The widest panel.
    pub fn panel_width(&self) -> usize {
        self.panels.len() * self.lanes
    }

    pub fn listed(&self, width: usize) -> unsafe fn(&Listed) {
        self.listed[width.div_ceil(self.lanes) - 1]
    }

    pub fn panel(&self, width: usize, is_packed: bool) -> unsafe fn(&Panel) {
        let [whole, partial, packed] = self.panels[width.div_ceil(self.lanes) - 1];
        match width.is_multiple_of(self.lanes) {
            true if is_packed => packed,
            true => whole,
            false => partial,
        }
    }
}
