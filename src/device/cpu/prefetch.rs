//! Asks for memory before it is read, and paces its readers. The kind of CPU also decides in which order
//! some sums are taken, and so their last bits.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::simd::{CACHE_LINE, Simd, opaque_address};
use crate::memory::is_amd;

/// How far ahead of a sequential read to prefetch.
pub(super) const STREAM_AHEAD: isize = 4096;

/// Asks for the cache line `ahead` bytes past `address`, which need not be mapped.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T, ahead: isize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.wrapping_byte_offset(ahead).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (address, ahead);
}

/// [`prefetch`] into the second-level cache, for a line that the first could not hold for long enough.
#[inline(always)]
pub(super) fn prefetch_later(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as for `prefetch`.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// The distance for memory that will all be read in order, which [`prefetch_far`] then asks for. It is
/// odd, so that a pitch is seldom taken for it, which would only misdirect the prefetching.
pub(super) const FAR: isize = FAR_BLOCK as isize + 1;
const FAR_BLOCK: usize = 32 << 10;
/// What that comes to for a CPU that is asked in order. The lines go to the first level, since asking for
/// the second slows those that are in the third by a quarter.
pub(super) const IN_ORDER_AHEAD: isize = 16 << 10;

/// How a CPU's cores best read memory.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Reading {
    /// AMD's with AVX-512, which read several streams at as little as half of their speed.
    InOrder,
    /// AMD's others, as measured on Zen 3, have up to half as much again in flight along several distant streams, but only
    /// along those that they load from.
    LoadedStreams,
    /// Intel's gain as much from streams that are only prefetched.
    AnyStreams,
}

static READING: AtomicU8 = AtomicU8::new(Reading::InOrder as u8);

/// Chooses how memory is read, for the whole process.
pub(super) fn adapt_to_cpu() {
    let reading = match Simd::available()[0].bytes() {
        _ if !is_amd() => Reading::AnyStreams,
        64 => Reading::InOrder,
        _ => Reading::LoadedStreams,
    };
    READING.store(reading as u8, Relaxed);
}

#[inline(always)]
pub(super) fn reading() -> Reading {
    // SAFETY: nothing else is stored there.
    unsafe { std::mem::transmute::<u8, Reading>(READING.load(Relaxed)) }
}

/// Whether several distant streams are read more quickly than one.
#[inline(always)]
pub(super) fn takes_streams() -> bool {
    reading() != Reading::InOrder
}

/// Asks for `LINES` lines, of at most eight, for a reader that is [`FAR`] behind `address`. One that passes
/// every address of a block has then asked for all of it, in order or along eight streams at once.
#[inline(always)]
pub(super) fn prefetch_far<const LINES: usize>(address: *const u8) {
    const STREAMS: usize = 8;
    if reading() != Reading::AnyStreams {
        return prefetch_span(address, LINES * CACHE_LINE, IN_ORDER_AHEAD - FAR);
    }
    let address = opaque_address(address);
    let within = address.addr() % FAR_BLOCK;
    let first = within / CACHE_LINE % STREAMS / LINES * LINES;
    let start = address.wrapping_sub(within).wrapping_add(within / STREAMS);
    for stream in first..first + LINES {
        prefetch_later(start.wrapping_add(stream * (FAR_BLOCK / STREAMS)));
    }
}

/// Asks for lines that will be read much later, into the level that [`prefetch_far`] would.
#[inline(always)]
pub(super) fn prefetch_listed(base: *const u8, offsets: &[isize]) {
    match reading() {
        Reading::AnyStreams => {
            offsets.iter().for_each(|&at| prefetch_later(base.wrapping_offset(at)))
        }
        _ => offsets.iter().for_each(|&at| prefetch(base, at)),
    }
}

/// [`prefetch`] for `bytes` bytes. An `ahead` of zero asks for nothing.
#[inline(always)]
pub(super) fn prefetch_span<T>(address: *const T, bytes: usize, ahead: isize) {
    if ahead != 0 {
        prefetch_bytes(address.wrapping_byte_offset(ahead), bytes);
    }
}

#[inline(always)]
pub(super) fn prefetch_bytes<T>(first: *const T, bytes: usize) {
    let mut at = 0;
    while at < bytes {
        prefetch(first, at as isize);
        at += CACHE_LINE;
    }
}

/// [`prefetch_span`], for a distance that may be [`FAR`].
#[inline(always)]
pub(super) fn prefetch_stream<T>(address: *const T, bytes: usize, ahead: isize) {
    if ahead != FAR {
        return prefetch_span(address, bytes, ahead);
    }
    for line in 0..bytes.div_ceil(CACHE_LINE) {
        prefetch_far::<1>(address.cast::<u8>().wrapping_add(FAR_BLOCK + line * CACHE_LINE));
    }
}

/// Fills the core's window with instructions that do nothing. A light loop over several streams otherwise runs so
/// far ahead of a late line that AMD's cores with AVX-512 read memory up to a fifth more slowly.
#[inline(always)]
pub(super) fn hold_back() {
    // SAFETY: they do nothing.
    unsafe {
        std::arch::asm!(".rept 128", "nop", ".endr", options(nomem, nostack, preserves_flags))
    }
}
