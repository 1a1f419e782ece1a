//! Patches whose rows or columns are a few elements that follow each other, as the channels of an image do.
//! A block would be mostly empty. With AVX2, each half of a register takes 16 bytes of every channel.

use std::arch::x86_64::*;

use super::super::prefetch::{prefetch, prefetch_span};
use super::super::simd::for_level;
use super::Patch;

/// For each line that is made and each that is given, the byte of that to take. One with its top bit set takes none.
type Picks<const N: usize> = [[[u8; 16]; N]; N];

/// Takes what it can, and gives what is left.
///
/// # Safety
/// The patch is live, and the CPU has AVX2.
pub unsafe fn transpose(patch: Patch, size: usize, ahead: isize) -> Patch {
    // SAFETY: as the caller promises.
    unsafe {
        match size {
            1 => of_size::<1>(patch, ahead),
            2 => of_size::<2>(patch, ahead),
            4 => of_size::<4>(patch, ahead),
            8 => of_size::<8>(patch, ahead),
            _ => patch,
        }
    }
}

unsafe fn of_size<const SIZE: usize>(patch: Patch, ahead: isize) -> Patch {
    let if_dense = |pitch: isize, len: usize| (pitch == (len * SIZE) as isize).then_some(len);
    // SAFETY: as the caller promises.
    unsafe {
        match (
            if_dense(patch.source_pitch, patch.height),
            if_dense(patch.target_pitch, patch.width),
        ) {
            (Some(2), _) if SIZE < 8 => deal::<2, SIZE>(patch, ahead),
            (Some(3), _) => deal::<3, SIZE>(patch, ahead),
            (Some(4), _) if SIZE < 4 => deal::<4, SIZE>(patch, ahead),
            (_, Some(2)) => interleave::<2, SIZE>(patch),
            (_, Some(3)) => interleave::<3, SIZE>(patch),
            (_, Some(4)) if SIZE < 8 => interleave::<4, SIZE>(patch),
            _ => patch,
        }
    }
}

const fn picks<const N: usize>(size: usize, deals: bool) -> Picks<N> {
    let (mut picks, mut at) = ([[[0x80; 16]; N]; N], 0);
    while at < 16 * N {
        let (channel, within) = (at / size % N, at / size / N * size + at % size);
        match deals {
            true => picks[channel][at / 16][within] = (at % 16) as u8,
            false => picks[at / 16][channel][at % 16] = within as u8,
        }
        at += 1;
    }
    picks
}

for_level! { Avx2
    /// From columns of `N` elements.
    unsafe fn deal<const N: usize, const SIZE: usize>(mut patch: Patch, ahead: isize) -> Patch {
        while patch.width >= 32 / SIZE {
            prefetch_span(patch.source, 32 * N, ahead);
            let (mut lines, source) = ([_mm256_setzero_si256(); N], patch.source.cast::<__m128i>());
            // SAFETY: these columns fill `N` registers, and one of each row.
            unsafe {
                for (at, line) in lines.iter_mut().enumerate() {
                    *line = _mm256_loadu2_m128i(source.add(N + at), source.add(at));
                }
                for (row, picks) in const { &picks::<N>(SIZE, true) }.iter().enumerate() {
                    let target = patch.target.offset(row as isize * patch.target_pitch);
                    _mm256_storeu_si256(target.cast(), gather(lines, picks));
                }
            }
            patch.source = patch.source.wrapping_add(32 * N);
            patch.target = patch.target.wrapping_add(32);
            patch.width -= 32 / SIZE;
        }
        patch
    }

    /// Into rows of `N` elements.
    unsafe fn interleave<const N: usize, const SIZE: usize>(mut patch: Patch) -> Patch {
        while patch.height >= 32 / SIZE {
            let (mut lines, target) = ([_mm256_setzero_si256(); N], patch.target.cast::<__m128i>());
            // SAFETY: these rows fill a register of each column, and `N` of the target.
            unsafe {
                for (column, line) in lines.iter_mut().enumerate() {
                    let source = patch.source.offset(column as isize * patch.source_pitch);
                    prefetch(source, 1024);
                    *line = _mm256_loadu_si256(source.cast());
                }
                prefetch_span(patch.target, 32 * N, 2048);
                for (at, picks) in const { &picks::<N>(SIZE, false) }.iter().enumerate() {
                    _mm256_storeu2_m128i(target.add(N + at), target.add(at), gather(lines, picks));
                }
            }
            patch.source = patch.source.wrapping_add(32);
            patch.target = patch.target.wrapping_add(32 * N);
            patch.height -= 32 / SIZE;
        }
        patch
    }

    #[inline]
    fn gather<const N: usize>(lines: [__m256i; N], picks: &[[u8; 16]; N]) -> __m256i {
        let mut all = _mm256_setzero_si256();
        for (line, &pick) in lines.into_iter().zip(picks) {
            all = _mm256_or_si256(all, _mm256_shuffle_epi8(line, bytemuck::cast([pick; 2])));
        }
        all
    }
}
