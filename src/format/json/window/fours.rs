//! Plain numbers as the nearest `float64`, four at a time with AVX2.

use std::arch::x86_64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::Number;

/// So many digits fit the fraction of a float. Up to eight more make a correction.
const HEAD: usize = 15;
const TAIL: usize = 8;

/// What to do with a head, by its length and the place of its point.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Layout {
    /// Moves the digits to the end of a register, without the point.
    picks: [u8; 16],
    /// Ten to the number of decimals, and its inverse.
    scales: [f64; 2],
}

static LAYOUTS: [[Layout; HEAD + 1]; HEAD + 1] = {
    let mut table = [[Layout { picks: [0x80; 16], scales: [1.0; 2] }; HEAD + 1]; HEAD + 1];
    let mut entry = 0;
    while entry < (HEAD + 1) * (HEAD + 1) {
        let (mut from, point, mut to, mut scale) =
            (entry / (HEAD + 1), entry % (HEAD + 1), 16, 1.0);
        let layout = &mut table[from][point];
        while from > 0 {
            from -= 1;
            if from != point {
                to -= 1;
                layout.picks[to] = from as u8;
            }
            if from > point {
                scale *= 10.0;
            }
        }
        layout.scales = [scale, 1.0 / scale];
        entry += 1;
    }
    table
};

/// Unless they may be `LONG`, no number has more than [`HEAD`] bytes. NaN stands for one that is too long,
/// or too near to a tie to tell.
#[target_feature(enable = "avx2,fma,bmi1")]
pub fn read<'a, const LONG: bool>(
    numbers: impl Iterator<Item = [Number<'a>; 4]>,
    values: &mut [[f64; 4]],
) {
    for (values, numbers) in values.iter_mut().zip(numbers) {
        // The first and third share a register, so that joining the two puts all four in order.
        let halves = |low: [u8; 16], high: [u8; 16]| _mm256_set_m128i(cast(high), cast(low));
        let head = |index: usize| numbers[index].0.as_chunks::<16>().0[0];
        let heads = [halves(head(0), head(2)), halves(head(1), head(3))];
        let find =
            |heads| _mm256_movemask_epi8(_mm256_cmpeq_epi8(heads, _mm256_set1_epi8(b'.' as i8)));
        let points = [find(heads[0]) as u32, find(heads[1]) as u32];
        let point =
            |i: usize| (points[i % 2] >> (i / 2 * 16) | 1 << HEAD).trailing_zeros() as usize;
        let layouts: [_; 4] = from_fn(|i| {
            let len = if LONG { numbers[i].1.min(HEAD) } else { numbers[i].1 % (HEAD + 1) };
            &LAYOUTS[len][point(i)]
        });

        // A sign comes before zero, and so counts for nothing.
        let digits = |bytes| _mm256_subs_epu8(bytes, _mm256_set1_epi8(b'0' as i8));
        let fours = |digits| {
            let twos = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
            _mm256_madd_epi16(twos, _mm256_set1_epi32(1 << 16 | 100))
        };
        let aligned = |i: usize| {
            fours(_mm256_shuffle_epi8(
                digits(heads[i]),
                halves(layouts[i].picks, layouts[i + 2].picks),
            ))
        };
        let eights = _mm256_madd_epi16(
            _mm256_packs_epi32(aligned(0), aligned(1)),
            _mm256_set1_epi32(1 << 16 | 10_000),
        );
        let joined = |pairs, scale: i64| {
            let value = _mm256_add_epi64(
                _mm256_mul_epu32(pairs, _mm256_set1_epi64x(scale)),
                _mm256_srli_epi64::<32>(pairs),
            );
            let low_bits = _mm256_set1_pd((1u64 << 52) as f64);
            _mm256_sub_pd(_mm256_or_pd(cast(value), low_bits), low_bits)
        };
        let whole = joined(eights, 100_000_000);
        let scales = |i: usize| cast(halves(cast(layouts[i].scales), cast(layouts[i + 2].scales)));
        let (scale, inverse) =
            (_mm256_unpacklo_pd(scales(0), scales(1)), _mm256_unpackhi_pd(scales(0), scales(1)));

        let value = if LONG {
            let tails: [u64; 4] =
                from_fn(|i| cast::<[u8; TAIL], _>(from_fn(|at| numbers[i].0[HEAD + at])));
            let lengths: __m256i = cast::<[u64; 4], _>(from_fn(|i| numbers[i].1 as u64));
            let kept =
                _mm256_slli_epi64::<3>(_mm256_subs_epu16(lengths, _mm256_set1_epi64x(HEAD as i64)));
            let beyond = _mm256_sllv_epi64(_mm256_set1_epi64x(-1), kept);
            let tail = joined(fours(_mm256_andnot_si256(beyond, digits(cast(tails)))), 10_000);
            let tail = _mm256_mul_pd(tail, _mm256_set1_pd(1e-8));
            // What the quotient left over and the tail make a small correction, whose error is within the doubt.
            let quotient = _mm256_mul_pd(whole, inverse);
            let left = _mm256_fnmadd_pd(quotient, scale, whole);
            let size = _mm256_add_pd(_mm256_andnot_pd(_mm256_set1_pd(-0.0), left), tail);
            let (excess, doubt) = (
                _mm256_add_pd(left, tail),
                _mm256_mul_pd(size, _mm256_set1_pd(8.0 * f64::EPSILON)),
            );
            let low = _mm256_fmadd_pd(_mm256_sub_pd(excess, doubt), inverse, quotient);
            let high = _mm256_fmadd_pd(_mm256_add_pd(excess, doubt), inverse, quotient);
            // A tail has to be all decimals.
            let longest: [u64; 4] =
                from_fn(|i| if point(i) < HEAD { HEAD + TAIL } else { HEAD } as u64);
            let is_too_long = _mm256_cmpgt_epi64(lengths, cast(longest));
            _mm256_or_pd(
                low,
                _mm256_or_pd(_mm256_cmp_pd::<_CMP_NEQ_UQ>(low, high), cast(is_too_long)),
            )
        } else {
            // Both are exact, so the quotient is rounded once.
            _mm256_div_pd(whole, scale)
        };
        let firsts = _mm256_unpacklo_epi64(heads[0], heads[1]);
        let signs =
            _mm256_slli_epi64::<63>(_mm256_cmpeq_epi8(firsts, _mm256_set1_epi8(b'-' as i8)));
        *values = cast(_mm256_or_pd(value, cast(signs)));
    }
}
