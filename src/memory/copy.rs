//! Copies of many bytes.

/// Below the length at which the C library turns to the CPU's string instruction.
const PIECE: usize = 2048;

/// As `copy_from_slice`. On AMD's cores that instruction is up to five times slower than a loop unless
/// both sides are aligned alike, which bytes from the network seldom are.
#[inline]
pub fn copy_bytes(to: &mut [u8], from: &[u8]) {
    if from.len() <= PIECE || !is_amd() {
        return to.copy_from_slice(from);
    }
    assert_eq!(to.len(), from.len());
    to.chunks_mut(PIECE).zip(from.chunks(PIECE)).for_each(|(to, from)| to.copy_from_slice(from));
}

/// Whether the CPU is AMD's, whose memory is best used in other ways than Intel's.
pub fn is_amd() -> bool {
    // No other maker has this extension.
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
