//! Reductions with few terms to each result. A bundle of results at a time is worked out whole, in registers,
//! where resetting, storing and finishing their states would take longer than reading the terms.

mod formulas;
#[cfg(target_arch = "x86_64")]
mod integers;
mod joined;
mod walk;
#[cfg(target_arch = "x86_64")]
mod words;

use super::super::bundle::{self, BLOCK, Bundle, MOST_LANES, for_bundles};
use super::super::bypass::Bypass;
use super::super::cut::{Cut, pieces_of};
use super::super::grid::Grid;
use super::super::prefetch::FAR;
use super::super::scratch::Scratch;
use super::super::simd::Simd;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Launch, Tuning};
use super::folds::Tally;
use crate::program::{Fold, Method, Place, Reduce};
use crate::tensor::{Axis, DType};
use formulas::{ArgExtreme, Extreme, Formula, LogSumExp, NonZero, Product, Squares, Sum, Variance};
use joined::Joined;
use walk::{Ahead, Slabs};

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

struct Whole {
    work: Work,
    terms: usize,
    /// The input is dense, of shape `[slabs, terms, width]`. These cut the slabs and the width into tiles.
    cuts: [Cut; 2],
    tiles_per_task: Cut,
}

/// For one reduced axis of a dense input, if a formula beats the folds.
pub fn of_slabs(step: &Reduce, mut tuning: Tuning) -> Option<Launch> {
    let (method, shape @ [_, terms, width]) =
        (&step.method, dense_shape(step).filter(|_| suits(step))?);
    #[cfg(target_arch = "x86_64")]
    if let Some(leaf) = integers::leaf_for(method, [terms, width], tuning.simd) {
        return Some(Launch::new(
            Whole::new(Work::new(step, method.input, leaf, tuning), shape),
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
    Some(Launch::new(Whole::new(Work::by_formula(step, item, width == 1, tuning)?, shape), tuning))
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

impl Whole {
    fn new(work: Work, [slabs, terms, width]: [usize; 3]) -> Self {
        let item = work.item;
        let mut columns = (TILE_BYTES / (terms * item.size())).max(1).next_multiple_of(MOST_LANES);
        if terms * width * item.size() <= SMALL_SLAB {
            columns = columns.max(width);
        }
        let cuts = match width {
            1 => [Cut::every(slabs, columns), Cut::every(1, 1)],
            _ => [Cut::every(slabs, columns / width), Cut::evenly(width, columns, MOST_LANES)],
        };
        let tile_bytes = cuts[0].step * terms * cuts[1].step * item.size();
        Self {
            work,
            terms,
            cuts,
            tiles_per_task: Cut::every(cuts[0].count() * cuts[1].count(), TASK_BYTES / tile_bytes),
        }
    }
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

impl Kernel for Whole {
    fn tasks(&self) -> usize {
        self.tiles_per_task.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Self { work, terms, cuts: [all_slabs, all_columns], .. } = *self;
        let Work { method, input, output, tuning, leaf, item, result: dtype } = work;
        let (whole_width, size) = (all_columns.total, input.dtype.size());
        let lanes = bundle::lanes(tuning.simd, item);
        let mut transfer = Transfer { simd: tuning.simd, spare: &mut scratch.spare };
        let tiles = self.tiles_per_task.piece(task);
        let [last_slabs, last_columns] = pieces_of(self.cuts, tiles.end - 1);
        let task_end = (last_slabs.end - 1) * whole_width + last_columns.end;
        let bypasses = tuning.bypasses(all_slabs.total * whole_width, output.dtype);
        let bypass = Bypass::new(tuning.simd, bypasses);
        for tile in tiles {
            let [slabs, columns] = pieces_of(self.cuts, tile);
            let (rows, width, count) =
                (slabs.len() * terms, columns.len(), slabs.len() * columns.len());
            let first = slabs.start * terms * whole_width + columns.start;
            let shape = if width == whole_width { [1, rows * width] } else { [rows, width] };
            let grid = |base, dtype, pitch| Grid::dense(base, dtype, shape[0], shape[1], pitch);
            let source =
                grid(frame.address(input), input.dtype, whole_width).shifted(first as isize);
            let first_result = slabs.start * whole_width + columns.start;
            let target = Grid::dense(frame.address(output), output.dtype, 1, count, count)
                .shifted(first_result as isize);

            // The leaves take whole bundles and blocks, and so run past the end of a ragged tile.
            let (extra_items, extra_results) = match whole_width {
                // Those for integers read a register from any item, but store only what is wanted.
                _ if !item.is_inexact() => (MOST_LANES, 0),
                1 => {
                    let extra = count.next_multiple_of(lanes) - count;
                    (extra * terms + terms.next_multiple_of(BLOCK) - terms, extra)
                }
                _ => (width.next_multiple_of(lanes) - width, width.next_multiple_of(lanes) - width),
            };
            let end = first + (rows - 1) * whole_width + width + extra_items;
            let mut items = source;
            if input.dtype != item || end > all_slabs.total * terms * whole_width {
                let stage = scratch.tiles[0].get((rows * width + extra_items) * item.size());
                items = grid(stage, item, width);
                // SAFETY: the tile lies in the input, and the stage holds it.
                unsafe { transfer.copy(items, source, 0) };
            }
            let mut results = target;
            // Extra results may land where this task has yet to write.
            if bypasses || output.dtype != dtype || first_result + count + extra_results > task_end
            {
                let stage = scratch.tiles[1].get((count + extra_results) * dtype.size());
                results = Grid::dense(stage, dtype, 1, count, count);
            }
            let is_stream = width == whole_width;
            // A whole tile is cast before the leaf asks for any more.
            let least = if input.dtype == item { 0 } else { width * size };
            let distance =
                if is_stream { FAR as usize } else { ROW_AHEAD.min(2 * width * size).max(least) };
            let ahead = tuning.prefetch.then(|| Ahead {
                base: source.at(0, 0).wrapping_add(distance),
                step: whole_width * size,
                item_size: size,
                is_stream,
            });
            let step = items.bytes(items.rows.stride) as usize;
            let tile = Slabs {
                items: items.at(0, 0),
                slabs: slabs.len(),
                terms,
                width,
                step,
                ahead,
                results: results.at(0, 0),
                dtype,
            };
            // SAFETY: there is room for the extra items and results, and only this task has these outputs.
            unsafe {
                leaf(&method, &tile);
                if results.at(0, 0) != target.at(0, 0) {
                    bypass.copy(target, results, &mut scratch.tiles[2], &mut transfer);
                }
            }
        }
    }
}
