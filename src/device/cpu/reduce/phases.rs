//! Merges the several lanes that an output has while it is folded.

use super::Reduction;
use super::geometry::Geometry;
use super::lanes::States;

impl Reduction {
    /// Merges the later half of each strip's phases into the earlier, until each output has one lane.
    pub(super) unsafe fn merge_phases(&self, states: States, others: States, outputs: usize) {
        let Geometry { width, mut phases, .. } = self.geometry;
        while phases > 1 {
            phases /= 2;
            for (field, size) in self.fold.field_sizes().into_iter().enumerate() {
                let planes = [states.plane(field), others.plane(field)];
                // SAFETY: the planes hold so many strips, of two such halves.
                unsafe { unzip(planes, outputs / width, phases * width * size) };
            }
            // SAFETY: both rows now hold that many states.
            unsafe { self.fold.merge(states, others, outputs * phases) };
        }
    }
}

/// Of `2 * pairs` blocks of `bytes` bytes at `evens`, packs the even ones there and the odd ones at
/// `odds`.
unsafe fn unzip([evens, odds]: [*mut u8; 2], pairs: usize, bytes: usize) {
    #[inline(always)]
    unsafe fn blocks(evens: *mut u8, odds: *mut u8, pairs: usize, bytes: usize) {
        for pair in 0..pairs {
            // SAFETY: as the caller promises.
            unsafe {
                odds.add(pair * bytes)
                    .copy_from_nonoverlapping(evens.add((2 * pair + 1) * bytes), bytes);
                evens.add(pair * bytes).copy_from(evens.add(2 * pair * bytes), bytes);
            }
        }
    }
    // SAFETY: as the caller promises. A copy of a known size takes no call.
    unsafe {
        match bytes {
            0 => {}
            4 => blocks(evens, odds, pairs, 4),
            8 => blocks(evens, odds, pairs, 8),
            16 => blocks(evens, odds, pairs, 16),
            32 => blocks(evens, odds, pairs, 32),
            64 => blocks(evens, odds, pairs, 64),
            _ => blocks(evens, odds, pairs, bytes),
        }
    }
}
