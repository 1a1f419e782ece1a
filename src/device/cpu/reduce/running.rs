//! Running sums and products along rows that are contiguous, which need no transposed copy.

use super::super::Simd;
use super::super::bundle::{BLOCK, Bundle, MOST_LANES, each, for_bundles};
use super::super::floats::Floats;
use super::super::prefetch::{STREAM_AHEAD, prefetch};
use super::block::Rows;
use super::folds::{add_compensated, settle};
use super::lanes::States;
use crate::program::{Fold, Method};
use crate::tensor::{DType, Element};

/// Goes on from a state for each row, which is that of the method's fold. Takes the items, the results, and
/// the number of rows and their length.
type Leaf = unsafe fn(States, Rows, Rows, [usize; 2]);

#[derive(Clone, Copy)]
pub struct RowScan {
    /// Of its items, and of its results.
    pub dtype: DType,
    /// The rows that it works on at once.
    pub rows: usize,
    pub leaf: Leaf,
}

impl RowScan {
    pub fn new(method: &Method, simd: Simd) -> Option<Self> {
        let sums: [Leaf; 2] = for_bundles!(simd, leaf =
            unsafe fn leaf<V: Bundle>(states: States, items: Rows, results: Rows, size: [usize; 2]) {
                // SAFETY: as the caller of a leaf promises.
                unsafe { float_sums::<V>(states, items, results, size) }
            }
        );
        let (dtype, leaf): (DType, Leaf) = match method.fold {
            _ if method.skip_nan || method.magnitude => return None,
            Fold::Sum if method.is_exact() => (DType::I64, integers::<true>),
            Fold::Product if method.is_exact() => (DType::I64, integers::<false>),
            Fold::Sum if method.float_item().is_complex() => return None,
            Fold::Sum if [method.float_item(), method.output] == [DType::F32; 2] => {
                (DType::F32, sums[0])
            }
            Fold::Sum => (DType::F64, sums[1]),
            _ => return None,
        };
        Some(Self { dtype, rows: if method.is_exact() { 1 } else { MOST_LANES }, leaf })
    }
}

/// One at a time, which keeps up with memory.
unsafe fn integers<const ADDS: bool>(
    states: States,
    items: Rows,
    results: Rows,
    [rows, len]: [usize; 2],
) {
    for row in 0..rows {
        let (from, to) =
            (items.below(row).base.cast::<i64>(), results.below(row).base.cast::<i64>());
        // SAFETY: as the caller of a leaf promises.
        unsafe {
            let state = states.plane(0).cast::<i64>().add(row);
            *state = (0..len).fold(*state, |before, at| {
                let item = *from.add(at);
                if at % 8 == 0 {
                    prefetch(from.add(at), STREAM_AHEAD);
                    prefetch(to.add(at), STREAM_AHEAD);
                }
                let after =
                    if ADDS { before.wrapping_add(item) } else { before.wrapping_mul(item) };
                *to.cast_mut().add(at) = after;
                after
            });
        }
    }
}

/// A row to each lane, transposed in registers.
#[inline(always)]
unsafe fn float_sums<V: Bundle>(
    states: States,
    items: Rows,
    results: Rows,
    [rows, len]: [usize; 2],
) {
    let (size, whole) = (size_of::<V::Number>(), len - len % BLOCK);
    let state_of =
        |row: usize| [0, 1].map(|field| states.plane(field).cast::<f64>().wrapping_add(row));
    // SAFETY: as the caller of a leaf promises.
    unsafe {
        for row in (0..rows / V::LANES).map(|bundle| bundle * V::LANES) {
            let ([sum, lost], from, to) = (state_of(row), items.below(row), results.below(row));
            let mut state = (V::Wide::load(sum.cast()), V::Wide::load(lost.cast()));
            for at in (0..whole).step_by(BLOCK) {
                let block = V::load_across(from.base.add(at * size), from.pitch as usize);
                // Each turn asks for as many lines as it uses, or for the next rows if these are short.
                for own in [from, to] {
                    let ahead =
                        if own.pitch < 1024 { own.pitch * V::LANES as isize * 2 } else { 512 };
                    for line in 0..BLOCK {
                        prefetch(
                            own.below((at + line) % V::LANES).base.wrapping_add(at * size),
                            ahead,
                        );
                    }
                }
                let sums = each!(block, |terms| {
                    state = add_compensated(state, (terms.widen(), V::Wide::splat(-0.0)));
                    V::narrow(settle(state.0, state.1))
                });
                V::store_across(sums, to.base.cast_mut().add(at * size), to.pitch as usize);
            }
            sum.cast::<V::Wide>().write_unaligned(state.0);
            lost.cast::<V::Wide>().write_unaligned(state.1);
        }
        for row in 0..rows {
            let [sum, lost] = state_of(row);
            let [from, to] = [items, results].map(|own| own.below(row).base.cast::<V::Number>());
            for at in if row < rows - rows % V::LANES { whole } else { 0 }..len {
                (*sum, *lost) = add_compensated((*sum, *lost), ((*from.add(at)).cast(), -0.0));
                *to.cast_mut().add(at) = settle(*sum, *lost).cast();
            }
        }
    }
}
