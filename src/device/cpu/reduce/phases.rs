//! Merges the several lanes that an output has while it is folded.

use super::super::simd::{Simd, multiversion};
use super::Reduction;
use super::geometry::Geometry;
use super::lanes::States;

impl Reduction {
    /// Halves the phases until each output has one lane.
    pub(super) unsafe fn merge_phases(&self, states: States, others: States, outputs: usize) {
        let Geometry { width, mut phases, .. } = self.geometry;
        while phases > 1 {
            phases /= 2;
            for (field, size) in self.fold.field_sizes().into_iter().enumerate() {
                let (planes, pairs) =
                    ([states.plane(field), others.plane(field)], outputs / width * phases);
                // SAFETY: the planes hold `2 * pairs` blocks of `width` fields.
                unsafe { unzip(self.tuning.simd, planes, pairs, width * size) };
            }
            // SAFETY: both rows now hold that many states.
            unsafe { self.fold.merge(states, others, outputs * phases) };
        }
    }
}

/// Of `2 * pairs` blocks of `bytes` bytes at `evens`, packs the even ones there and the odd ones at
/// `odds`.
unsafe fn unzip(simd: Simd, [evens, odds]: [*mut u8; 2], pairs: usize, bytes: usize) {
    #[inline(always)]
    fn scalars<T: Copy>(evens: &mut [T], odds: &mut [T], pairs: &[[T; 2]]) {
        for ((even, odd), pair) in evens.iter_mut().zip(odds).zip(pairs) {
            [*even, *odd] = *pair;
        }
    }
    multiversion!(vectors<T: Copy>(evens: &mut [T], odds: &mut [T], pairs: &[[T; 2]]) = scalars);

    // The second half of the odd row is free, and holds the even ones until their row can take them.
    unsafe fn typed<T: Copy>(simd: Simd, evens: *mut u8, odds: *mut u8, pairs: usize) {
        // SAFETY: the three slices are disjoint, and within planes of `2 * pairs` fields.
        unsafe {
            let (odds, held) =
                std::slice::from_raw_parts_mut(odds.cast::<T>(), 2 * pairs).split_at_mut(pairs);
            vectors(simd, held, odds, std::slice::from_raw_parts(evens.cast(), pairs));
            evens.cast::<T>().copy_from_nonoverlapping(held.as_ptr(), pairs);
        }
    }
    // SAFETY: as the caller promises.
    unsafe {
        match bytes {
            0 => {}
            1 => typed::<u8>(simd, evens, odds, pairs),
            2 => typed::<u16>(simd, evens, odds, pairs),
            4 => typed::<u32>(simd, evens, odds, pairs),
            8 => typed::<u64>(simd, evens, odds, pairs),
            16 => typed::<[u64; 2]>(simd, evens, odds, pairs),
            _ => (0..pairs).for_each(|pair| {
                odds.add(pair * bytes)
                    .copy_from_nonoverlapping(evens.add((2 * pair + 1) * bytes), bytes);
                evens.add(pair * bytes).copy_from(evens.add(2 * pair * bytes), bytes);
            }),
        }
    }
}
