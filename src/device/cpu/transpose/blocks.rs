//! Patches of 4 and 8-byte elements, in any bundle's registers.

use super::super::bundle::{BLOCK, Bundle, four_rows};
use super::super::prefetch::prefetch_later;
use super::super::simd::CACHE_LINE;
use super::Patch;

/// A register of each of a block's rows at a time. The last block overlaps the one before. Gives the columns
/// that are too few for a bundle.
///
/// # Safety
/// The patch is live, has at least a block of rows, and has elements as large as the bundle's numbers.
#[inline(always)]
pub unsafe fn in_blocks<V: Bundle>(mut patch: Patch, ahead: isize) -> Patch {
    let Patch { source_pitch, target_pitch, height, .. } = patch;
    let size = size_of::<V::Number>();
    while patch.width >= V::LANES {
        for row in (0..height).step_by(BLOCK) {
            if ahead != 0 {
                // Four columns with each block, and so all of them with each line's worth of blocks.
                let (line, within) = (row * size / CACHE_LINE, row * size % CACHE_LINE / size);
                let first = patch.source.wrapping_offset(ahead + within as isize * source_pitch);
                for start in
                    four_rows(first.wrapping_add(line * CACHE_LINE), source_pitch as usize, 0)
                {
                    prefetch_later(start);
                }
            }
            let row = row.min(height - BLOCK);
            // SAFETY: the block lies in the patch.
            unsafe {
                let rows = V::load_across(patch.source.add(row * size), source_pitch as usize);
                for (start, values) in
                    four_rows(patch.target, target_pitch as usize, row).into_iter().zip(rows)
                {
                    start.cast::<V>().write_unaligned(values);
                }
            }
        }
        patch.source = patch.source.wrapping_offset(V::LANES as isize * source_pitch);
        patch.target = patch.target.wrapping_add(size_of::<V>());
        patch.width -= V::LANES;
    }
    patch
}
