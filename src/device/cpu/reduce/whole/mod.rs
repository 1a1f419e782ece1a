//! Reductions with few terms to each result. A bundle of results at a time is worked out whole, in registers,
//! where resetting, storing and finishing their states would take longer than reading the terms.

mod dense;
mod formulas;
#[cfg(target_arch = "x86_64")]
mod integers;
mod joined;
mod walk;
#[cfg(target_arch = "x86_64")]
mod words;

use super::super::bundle::{Bundle, MOST_LANES, for_bundles};
use super::super::simd::Simd;
use super::super::{Launch, Tuning};
use super::folds::Tally;
use crate::program::{Fold, Method, Place, Reduce};
use crate::tensor::{Axis, DType};
use dense::Dense;
use formulas::{ArgExtreme, Extreme, Formula, LogSumExp, NonZero, Product, Squares, Sum, Variance};
use joined::Joined;
use walk::Slabs;

/// The items of a tile stay in the first-level cache if they have to be cast.
const TILE_BYTES: usize = 16 << 10;
/// A slab of up to this size is not cut.
const SMALL_SLAB: usize = 4 * TILE_BYTES;
const TASK_BYTES: usize = 256 << 10;
/// How far along each of several distant rows to prefetch.
const ROW_AHEAD: usize = 1024;

type Leaf = unsafe fn(&Method, &Slabs);

/// A step's leaf, and what it is run on.
#[derive(Clone, Copy)]
struct Work {
    method: Method,
    input: Place,
    output: Place,
    tuning: Tuning,
    leaf: Leaf,
    /// What the leaf reads, and what it writes.
    item: DType,
    result: DType,
}

impl Work {
    fn new(step: &Reduce, item: DType, (leaf, result): (Leaf, DType), tuning: Tuning) -> Self {
        let Reduce { method, input, output, .. } = *step;
        Self { method, input, output, tuning, leaf, item, result }
    }

    fn by_formula(step: &Reduce, item: DType, is_rows: bool, tuning: Tuning) -> Option<Self> {
        let leaf = leaf_for(&step.method, item, is_rows, tuning.simd)?;
        Some(Self::new(step, item, (leaf, result_for(&step.method)), tuning))
    }
}

/// For one reduced axis of a dense input, if a formula beats the folds.
pub fn of_slabs(step: &Reduce, mut tuning: Tuning) -> Option<Launch> {
    let (method, shape @ [_, terms, width]) =
        (&step.method, dense_shape(step).filter(|_| suits(step))?);
    #[cfg(target_arch = "x86_64")]
    if let Some(leaf) = integers::leaf_for(method, [terms, width], tuning.simd) {
        return Some(Launch::new(
            Dense::new(Work::new(step, method.input, leaf, tuning), shape),
            tuning,
        ));
    }
    let item =
        item_for(method).filter(|&own| is_quicker(method, own, [terms, width], tuning.simd))?;
    if joined::beats_empty_lanes(method.fold, item, [terms, width])
        && let Some(kernel) = Joined::new(step, item, tuning)
    {
        return Some(Launch::new(kernel, tuning));
    }
    if item == DType::F32 && (2..=MOST_LANES / 2).contains(&width) {
        // Further lanes would be empty, and would still have to be widened.
        tuning.simd = tuning.simd.at_most(32);
    }
    Some(Launch::new(Dense::new(Work::by_formula(step, item, width == 1, tuning)?, shape), tuning))
}

/// For any other layout, if a formula beats a fold that `gathers` its items, or one that does not.
pub fn of_separated(step: &Reduce, gathers: bool, tuning: Tuning) -> Option<Launch> {
    let pays = suits(step) && dense_shape(step).is_none() && joined::beats_fold(step, gathers);
    let kernel = Joined::new(step, item_for(&step.method).filter(|_| pays)?, tuning)?;
    Some(Launch::new(kernel, tuning))
}

fn suits(step: &Reduce) -> bool {
    // A formula rounds as the dtype that it stores does, which for the sum in a state is not the method's.
    let is_final = !step.gives_states && step.output.dtype == step.method.output;
    step.mask.is_none() && is_final && step.kept.count() >= 2 * MOST_LANES
}

/// `[slabs, terms, width]`, if the input is dense in that shape and the output in `[slabs, width]`.
fn dense_shape(step: &Reduce) -> Option<[usize; 3]> {
    let [Axis { len: terms, strides: [width, _] }] = step.reduced[..] else { return None };
    let kept = step.kept.in_order_of(0);
    let is_slabs = |axis: &Axis<3>| axis.strides[..2] == [terms as isize * width, width];
    let is_width = |axis: &Axis<3>| axis.strides[..2] == [1, 1] && axis.len as isize == width;
    let slabs = match &kept[..] {
        [only] if is_width(only) => 1,
        [only] if width == 1 && is_slabs(only) => only.len,
        [outer, inner] if is_slabs(outer) && is_width(inner) => outer.len,
        _ => return None,
    };
    (terms > 0 && width > 0).then_some([slabs, terms, width as usize])
}

/// The float that holds each element exactly, and leaves the result room enough.
fn item_for(method: &Method) -> Option<DType> {
    let is_sum_or_order = !matches!(method.fold, Fold::Product | Fold::Squares { .. });
    match method.float_item() {
        item if item.is_complex() || method.magnitude => None,
        _ if method.is_exact() && (method.input.size() == 8 || !is_sum_or_order) => None,
        _ if method.input.is_inexact() && method.output == DType::F64 => Some(DType::F64),
        item => Some(item),
    }
}

/// Of the three dtypes that a leaf stores, the one that leaves the result to be rounded only once.
fn result_for(method: &Method) -> DType {
    match method.output {
        DType::F32 => DType::F32,
        half if half.is_half() && matches!(method.fold, Fold::Min | Fold::Max) => DType::F32,
        float if float.is_inexact() => DType::F64,
        _ => DType::I64,
    }
}

/// Whether this beats the folds. With many terms their states cost little, and they need not transpose
/// rows. Each limit is about where the two were measured to be level.
fn is_quicker(method: &Method, item: DType, [terms, width]: [usize; 2], simd: Simd) -> bool {
    let is_narrow_sum = matches!(method.fold, Fold::Sum | Fold::Mean) && item == DType::F32;
    // The folds take these in their own width.
    let is_integer = !method.input.is_inexact() && !matches!(method.fold, Fold::Variance { .. });
    let is_small = terms * width * item.size() <= SMALL_SLAB;
    let is_own_width = is_integer
        || Tally::for_fold(method.fold).is_some()
        || method.input.is_half() && matches!(method.fold, Fold::Min | Fold::Max);
    let fills_eight_lanes = item == DType::F32 && simd.bytes() == 32;
    let has_quick_runs = method.input == item && !method.skip_nan && simd.bytes() == 32;
    let most = match (method.fold, width) {
        (Fold::LogSumExp, 2..16) => 512,
        (Fold::Variance { .. }, 64..) if method.skip_nan && is_small => 32,
        (Fold::ArgMin | Fold::ArgMax, 1) if is_integer => 256,
        // A row of bytes has few turns of a vector to pay for joining across it.
        (_, 1) if is_integer && method.input.size() == 1 && terms >= 80 => 255,
        (_, 1) if is_integer && method.input.size() < 4 => 15,
        (_, 1) if is_integer => 79,
        (_, 256..) if is_own_width => 0,
        (_, 64..) if is_own_width => 8,
        (_, 1) if is_narrow_sum && !method.skip_nan => 24,
        (_, 1) if is_narrow_sum && fills_eight_lanes => 32,
        (Fold::Squares { .. }, 1) if fills_eight_lanes => 16,
        (Fold::Product, 1) if fills_eight_lanes => 96,
        (Fold::Min | Fold::Max, 1) if has_quick_runs => 640 / item.size(),
        (Fold::Variance { .. } | Fold::Product | Fold::LogSumExp, 1) if has_quick_runs => 160,
        (Fold::Min | Fold::Max | Fold::ArgMin | Fold::ArgMax, 1) => 512,
        _ if is_small => 256,
        // Each term is a stream of its own.
        (Fold::LogSumExp, _) => 30,
        _ => 16,
    };
    terms <= most
}

fn leaf_for(method: &Method, item: DType, is_rows: bool, simd: Simd) -> Option<Leaf> {
    let leaves = match (method.fold, method.skip_nan) {
        (Fold::Sum | Fold::Mean, false) => leaves::<Sum<false>>,
        (Fold::Sum | Fold::Mean, true) => leaves::<Sum<true>>,
        (Fold::Min, false) => leaves::<Extreme<false, false>>,
        (Fold::Min, true) => leaves::<Extreme<false, true>>,
        (Fold::Max, false) => leaves::<Extreme<true, false>>,
        (Fold::Max, true) => leaves::<Extreme<true, true>>,
        (Fold::ArgMin, false) => leaves::<ArgExtreme<false, false>>,
        (Fold::ArgMin, true) => leaves::<ArgExtreme<false, true>>,
        (Fold::ArgMax, false) => leaves::<ArgExtreme<true, false>>,
        (Fold::ArgMax, true) => leaves::<ArgExtreme<true, true>>,
        (Fold::Variance { .. }, false) => leaves::<Variance<false>>,
        (Fold::Variance { .. }, true) => leaves::<Variance<true>>,
        (Fold::Squares { .. }, false) => leaves::<Squares>,
        (Fold::Product, false) => leaves::<Product>,
        (Fold::LogSumExp, false) => leaves::<LogSumExp>,
        (Fold::Count | Fold::Any | Fold::All, false) => leaves::<NonZero>,
        _ => return None,
    };
    Some(leaves(simd, is_rows)[usize::from(item == DType::F64)])
}

/// For `float32` items, and for `float64`.
fn leaves<F: Formula>(simd: Simd, is_rows: bool) -> [Leaf; 2] {
    macro_rules! leaves {
        ($along_rows:tt) => {
            for_bundles!(simd, leaf::<F, $along_rows> =
                unsafe fn leaf<V: Bundle, F: Formula, const ALONG_ROWS: bool>(method: &Method, tile: &Slabs) {
                    // SAFETY: as the caller of a leaf promises.
                    unsafe { walk::reduce::<V, F, ALONG_ROWS>(F::new(method), tile) }
                }
            )
        };
    }
    if is_rows { leaves!(true) } else { leaves!(false) }
}
