//! Running sums and products of integers along long rows. One element at a time keeps up with memory, and
//! needs no transposing.

use super::super::super::bypass::{self, Bypass};
use super::super::super::cut::{Cut, chunks};
use super::super::super::prefetch::{STREAM_AHEAD, prefetch};
use super::super::super::scratch::Scratch;
use super::super::super::{Frame, Kernel, Tuning};
use super::carry::Seeds;
use crate::program::{Fold, Prefix};
use crate::tensor::{DType, Element};

/// Shorter rows are quicker side by side.
const LEAST_LEN: usize = 32;
/// Of a task, and between looks at the cancel token.
const STRETCH: usize = 1 << 15;

/// Goes on from a value over so many items and results, which are each a stride apart, and gives the last.
type Leaf = unsafe fn(i64, *const u8, *mut i64, isize, usize) -> i64;

pub struct IntegerRows {
    step: Prefix,
    seeds: Option<Seeds>,
    /// Through the caches, and round them.
    leaves: [Leaf; 2],
    bypasses: bool,
    tuning: Tuning,
    tasks: Cut,
}

impl IntegerRows {
    pub fn new(step: &Prefix, seeds: Option<Seeds>, tuning: Tuning) -> Option<Self> {
        let (method, [from, to]) = (step.method, step.along.strides);
        let suits = method.is_exact() && method.output.size() == 8 && step.along.len >= LEAST_LEN;
        if !suits || from != to || to.abs() != 1 {
            return None;
        }
        // Going backwards, each row leaves lines half written for the next to finish.
        let bypasses =
            to == 1 && tuning.bypasses(step.kept.count() * step.along.len, method.output);
        let leaves = match method.fold {
            Fold::Sum => [leaf_for::<true, false>, leaf_for::<true, true>],
            Fold::Product => [leaf_for::<false, false>, leaf_for::<false, true>],
            _ => return None,
        }
        .map(|choose| choose(method.input));
        let tasks = Cut::every(step.kept.count(), STRETCH / step.along.len);
        Some(Self { step: step.clone(), seeds, leaves, bypasses, tuning, tasks })
    }
}

impl Kernel for IntegerRows {
    fn tasks(&self) -> usize {
        self.tasks.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let Prefix { method, input, output, ref kept, along } = self.step;
        let bypass = Bypass::new(self.tuning.simd, self.bypasses && !frame.overwrites(output));
        let (leaf, stride) = (self.leaves[usize::from(bypass.is_on())], along.strides[1]);
        for row in self.tasks.piece(task) {
            let [from, to] = kept.offsets(row);
            // SAFETY: only this task has this row, and the carry wrote its seed.
            unsafe {
                let mut value = match &self.seeds {
                    Some(seeds) => seeds.integer(frame, row),
                    None => (method.fold == Fold::Product).into(),
                };
                for stretch in chunks(0..along.len, STRETCH).take_while(|_| !frame.cancel.is_set())
                {
                    let skipped = stretch.start as isize * stride;
                    let items =
                        frame.address(input).offset((from + skipped) * input.dtype.size() as isize);
                    let results = frame.address(output).cast::<i64>().offset(to + skipped);
                    value = leaf(value, items, results, stride, stretch.len());
                }
            }
        }
    }
}

fn leaf_for<const ADDS: bool, const BYPASSES: bool>(input: DType) -> Leaf {
    match input {
        DType::I8 => leaf::<i8, ADDS, BYPASSES>,
        DType::I16 => leaf::<i16, ADDS, BYPASSES>,
        DType::I32 => leaf::<i32, ADDS, BYPASSES>,
        DType::U8 | DType::Bool => leaf::<u8, ADDS, BYPASSES>,
        DType::U16 => leaf::<u16, ADDS, BYPASSES>,
        DType::U32 => leaf::<u32, ADDS, BYPASSES>,
        _ => leaf::<i64, ADDS, BYPASSES>,
    }
}

unsafe fn leaf<T: Element, const ADDS: bool, const BYPASSES: bool>(
    mut value: i64,
    items: *const u8,
    mut results: *mut i64,
    stride: isize,
    len: usize,
) -> i64 {
    let mut items = items.cast::<T>();
    let mut take = |count: usize| {
        prefetch(items, stride * STREAM_AHEAD);
        if !BYPASSES {
            prefetch(results, stride * STREAM_AHEAD);
        }
        for _ in 0..count {
            // SAFETY: as the caller of a leaf promises.
            unsafe {
                let item = (*items).cast();
                value = if ADDS { value.wrapping_add(item) } else { value.wrapping_mul(item) };
                if BYPASSES { bypass::store(value, results.cast()) } else { *results = value }
            }
            (items, results) = (items.wrapping_offset(stride), results.wrapping_offset(stride));
        }
    };
    (0..len / 8).for_each(|_| take(8));
    take(len % 8);
    value
}
