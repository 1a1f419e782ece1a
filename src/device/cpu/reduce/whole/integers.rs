//! Slabs of 8-bit and 16-bit integers, which are widened to 32 bits as they are loaded from where they lie. A register
//! takes as many whole rows of a slab as it can, and its halves are joined at the end.

use std::arch::x86_64::{__m256i, __m512i};
use std::slice::from_raw_parts_mut;

use super::super::super::bundle::MOST_LANES;
use super::super::super::prefetch::{FAR, IN_ORDER_AHEAD, prefetch};
use super::super::super::simd::{Level, Simd, for_level};
use super::super::fold::Fold as _;
use super::super::folds::{ByteVariance, Tally};
use super::Leaf;
use super::walk::Slabs;
use super::words::Words;
use crate::program::{Fold, Method};
use crate::tensor::{Class, DType};

/// What a lane keeps of its terms, which are all made unsigned: their sum, the greatest, the greatest above the
/// complement of its position, how many are not zero, or their sum and that of their squares.
const SUM: u8 = 0;
const BEST: u8 = 1;
const PLACE: u8 = 2;
const NONZERO: u8 = 3;
const MOMENTS: u8 = 4;

/// The complement of position 0.
const FIRST_PLACE: usize = u16::MAX as usize;
/// So many results are finished together, since a slab's few would leave most lanes empty.
const BATCH: usize = 256;

/// With the dtype that it stores, if it is quicker than the folds. Each limit is about where the two were measured
/// to be level, and is far below what would overflow a lane.
pub fn leaf_for(method: &Method, [terms, width]: [usize; 2], simd: Simd) -> Option<(Leaf, DType)> {
    let size = method.input.size();
    let keeps_own_width = matches!(method.fold, Fold::Min | Fold::Max | Fold::Any | Fold::All);
    let lanes = simd.bytes() / size_of::<u32>();
    let is_variance = matches!(method.fold, Fold::Variance { .. });
    let quicker_terms = match width {
        // Shorter rows are quicker transposed.
        1 => 5 * lanes / 2..=64 * lanes / size.pow(2),
        _ if is_variance => 5..=1024,
        _ if width <= lanes => 4..=64 * lanes,
        ..64 => 4..=256,
        64..256 => 4..=24,
        _ if keeps_own_width => return None,
        _ => 2..=16,
    };
    if method.input.is_inexact() || method.magnitude || !quicker_terms.contains(&terms) {
        return None;
    }
    let (leaf, dtype): (fn(_) -> _, _) = match (method.fold, size) {
        (Fold::Sum | Fold::Mean, 1) => (compiled::<1, SUM>, DType::I32),
        (Fold::Sum | Fold::Mean, 2) => (compiled::<2, SUM>, DType::I32),
        (Fold::Min | Fold::Max, 1) => (compiled::<1, BEST>, DType::I32),
        (Fold::Min | Fold::Max, 2) => (compiled::<2, BEST>, DType::I32),
        (Fold::ArgMin | Fold::ArgMax, 1) => (compiled::<1, PLACE>, DType::I32),
        (Fold::ArgMin | Fold::ArgMax, 2) => (compiled::<2, PLACE>, DType::I32),
        (Fold::Count | Fold::Any | Fold::All, 1) => (compiled::<1, NONZERO>, DType::I32),
        (Fold::Count | Fold::Any | Fold::All, 2) => (compiled::<2, NONZERO>, DType::I32),
        (Fold::Variance { .. }, 1) => (compiled::<1, MOMENTS>, DType::F64),
        _ => return None,
    };
    Some((leaf(simd)?, if method.fold == Fold::Mean { DType::F64 } else { dtype }))
}

fn compiled<const SIZE: usize, const KEPT: u8>(simd: Simd) -> Option<Leaf> {
    // SAFETY, of both blocks: as the caller of a leaf promises.
    for_level!(Avx2 unsafe fn avx2<const SIZE: usize, const KEPT: u8>(method: &Method, tile: &Slabs) {
        unsafe { reduce::<__m256i, SIZE, KEPT>(method, tile) }
    });
    for_level!(Avx512 unsafe fn avx512<const SIZE: usize, const KEPT: u8>(method: &Method, tile: &Slabs) {
        unsafe { reduce::<__m512i, SIZE, KEPT>(method, tile) }
    });
    match simd.level() {
        Level::Baseline => None,
        Level::Avx2 => Some(avx2::<SIZE, KEPT>),
        Level::Avx512 => Some(avx512::<SIZE, KEPT>),
    }
}

/// The bits that are flipped to make a term unsigned, and those that then make the least the greatest.
#[inline(always)]
fn flips<const SIZE: usize, const KEPT: u8>(method: &Method) -> [i32; 2] {
    let is_signed = method.input.class() == Class::Signed && KEPT != NONZERO;
    let is_reversed = matches!(method.fold, Fold::Min | Fold::ArgMin);
    [i32::from(is_signed) << (8 * SIZE - 1), i32::from(is_reversed) * ((1 << (8 * SIZE)) - 1)]
}

/// # Safety
/// A register of items can be read from each one of the tile.
#[inline(always)]
unsafe fn reduce<V: Words, const SIZE: usize, const KEPT: u8>(method: &Method, tile: &Slabs) {
    let Slabs { items, slabs, terms, width, step, ahead, mut results, dtype } = *tile;
    let fitting = if step == width * SIZE { (V::LANES / width).max(1) } else { 1 };
    let halvings = fitting.min(terms.next_power_of_two()).ilog2() as usize;
    let (rows, turns, left) = (1usize << halvings, terms >> halvings, terms % (1 << halvings));
    let distance = ahead.map_or(0, |own| {
        let distance = own.base.addr().wrapping_sub(items.addr()) as isize;
        if own.is_stream { distance.wrapping_add(IN_ORDER_AHEAD - FAR) } else { distance }
    });
    let [sign, reversal] = flips::<SIZE, KEPT>(method);
    let flip = V::from_lanes(|_| (sign ^ reversal) as usize);
    let first_places =
        V::from_lanes(|lane| FIRST_PLACE - usize::from(lane as u8 / width.min(V::LANES) as u8));
    let (advance, is_left) = (
        V::from_lanes(|_| rows.wrapping_neg()),
        V::from_lanes(|lane| usize::from(lane < left * width).wrapping_neg()),
    );
    let upper_halves = [0, 1, 2, 3].map(|halving| V::from_lanes(|lane| lane + (width << halving)));

    let (mut batch, mut count) = ([[0; BATCH + 2 * MOST_LANES]; 2], 0);
    let (mut slab, mut column) = (0, 0);
    // SAFETY: as the caller promises. A batch has room for a register past its end, which the next one overwrites.
    unsafe {
        while slab < slabs {
            let mut at = items.add(slab * terms * step + column * SIZE);
            let (mut kept, mut places) = ([V::zeroed(); 2], first_places);
            for _ in 0..turns {
                prefetch(at, distance);
                kept = join::<V, KEPT>(kept, of::<V, KEPT>(V::load::<SIZE>(at), flip, places));
                (at, places) = (at.wrapping_add(rows * step), places.plus(advance));
            }
            if left > 0 {
                prefetch(at, distance);
                let [a, b] = of::<V, KEPT>(V::load::<SIZE>(at), flip, places);
                kept = join::<V, KEPT>(kept, [a.and(is_left), b.and(is_left)]);
            }
            for (halving, &upper) in upper_halves.iter().enumerate().rev() {
                if halving < halvings {
                    kept =
                        join::<V, KEPT>(kept, [kept[0].permuted(upper), kept[1].permuted(upper)]);
                }
            }
            for field in 0..if KEPT == MOMENTS { 2 } else { 1 } {
                batch[field].as_mut_ptr().add(count).cast::<V>().write_unaligned(kept[field]);
            }
            (count, column) = (count + V::LANES.min(width - column), column + V::LANES);
            if column >= width {
                (slab, column) = (slab + 1, 0);
            }
            if count >= BATCH || slab == slabs {
                finish::<SIZE, KEPT>(
                    method,
                    terms,
                    [&batch[0][..count], &batch[1][..count]],
                    results,
                );
                (results, count) = (results.add(count * dtype.size()), 0);
            }
        }
    }
}

/// What is kept of one term in each lane.
#[inline(always)]
unsafe fn of<V: Words, const KEPT: u8>(items: V, flip: V, places: V) -> [V; 2] {
    // SAFETY: the CPU has the instructions.
    unsafe {
        let term = items.xor(flip);
        match KEPT {
            PLACE => [term.raised().xor(places); 2],
            NONZERO => [items.min(V::from_lanes(|_| 1)); 2],
            _ => [term, term.squared()],
        }
    }
}

#[inline(always)]
unsafe fn join<V: Words, const KEPT: u8>(a: [V; 2], b: [V; 2]) -> [V; 2] {
    // SAFETY: the CPU has the instructions.
    unsafe {
        [
            if matches!(KEPT, BEST | PLACE) { a[0].max(b[0]) } else { a[0].plus(b[0]) },
            a[1].plus(b[1]),
        ]
    }
}

/// # Safety
/// There is room for a result for each of the `kept`.
#[inline(always)]
unsafe fn finish<const SIZE: usize, const KEPT: u8>(
    method: &Method,
    terms: usize,
    [kept, squares]: [&[i32]; 2],
    results: *mut u8,
) {
    macro_rules! put {
        ($type:ty, |$kept:ident, $squares:pat_param| $value:expr) => {{
            // SAFETY: as the caller promises.
            let results = unsafe { from_raw_parts_mut(results.cast::<$type>(), kept.len()) };
            for (result, (&$kept, &$squares)) in results.iter_mut().zip(kept.iter().zip(squares)) {
                *result = $value;
            }
        }};
    }
    let ([sign, reversal], terms) = (flips::<SIZE, KEPT>(method), terms as i32);
    match KEPT {
        SUM if method.fold == Fold::Mean => {
            put!(f64, |sum, _| f64::from(sum - sign * terms) / f64::from(terms))
        }
        SUM => put!(i32, |sum, _| sum - sign * terms),
        BEST => put!(i32, |best, _| (best ^ reversal) - sign),
        PLACE => put!(i32, |best, _| !best & FIRST_PLACE as i32),
        NONZERO => {
            let tally = Tally::for_fold(method.fold).expect("the fold is a count");
            put!(i32, |count, _| tally.of(count, terms))
        }
        _ => {
            let variance =
                ByteVariance::of(method, terms as usize).expect("the fold is a variance");
            put!(f64, |sum, squares| variance.finish((sum.into(), squares.into())))
        }
    }
}
