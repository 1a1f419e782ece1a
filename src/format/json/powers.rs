//! The powers of ten, from which reading and printing floats make their tables.

/// They go so far in both directions.
pub const REACH: usize = 256;
pub const BITS: u32 = 120;

/// Ten to each index less [`REACH`], as its first [`BITS`] and a binary exponent. The last dozen bits may fall short.
pub const POWERS_OF_TEN: [(u128, i64); 2 * REACH] = {
    let mut table = [(1 << (BITS - 1), 1 - BITS as i64); 2 * REACH];
    let (mut up, mut down) = (REACH + 1, REACH);
    while up < 2 * REACH {
        let (bits, exponent) = table[up - 1];
        (table[up], up) = (normalised(bits * 10, exponent), up + 1);
    }
    while down > 0 {
        let (bits, exponent) = table[down];
        (table[down - 1], down) = (normalised((bits << 4) / 10, exponent - 4), down - 1);
    }
    table
};

const fn normalised(bits: u128, exponent: i64) -> (u128, i64) {
    let excess = bits.ilog2() + 1 - BITS;
    (bits >> excess, exponent + excess as i64)
}
