//! A real product along rows, whose lanes stay in registers from one end of a row to the other.

use super::super::super::super::Simd;
use super::super::super::super::bundle::{BLOCK, Bundle, each, for_bundles};
use super::super::super::super::floats::Floats;
use super::super::super::block::Block;
use super::super::super::fold::{Fold, HandLoop};
use super::super::super::lanes::States;
use super::super::product::WIDE;
use super::super::two_to;
use super::{Run, halve};

/// Adding this leaves an integer that is not negative in the low bits.
pub const LOW_BITS: f64 = (1u64 << 52) as f64;

/// A product in each lane.
pub struct Scaled<V: Bundle> {
    pub mantissa: V::Wide,
    pub exponent: V::Wide,
}

impl<V: Bundle> Scaled<V> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { mantissa: Floats::splat(1.0), exponent: Floats::splat(0.0) }
    }

    /// Four `float32` factors cannot leave the range of `float64`, so only their product is normalised.
    #[inline(always)]
    pub fn multiply(&mut self, block: [V; BLOCK]) {
        // Apart from the running exponent, so that the additions need not wait for each other.
        let (mut factors, mut lost) = (each!(block, |x| x.widen()), V::Wide::splat(-0.0));
        if V::IS_WIDE {
            factors = each!(factors, |x| normalise(x, &mut lost));
        }
        let [a, b, c, d] = factors;
        self.mantissa = normalise(self.mantissa * ((a * b) * (c * d)), &mut lost);
        self.exponent = self.exponent + lost;
    }
}

/// `value` as a number between 2^-52 and 4, unless it is zero or not finite. Adds the power of two
/// that it has lost to `exponent`.
#[inline(always)]
fn normalise<V: Floats<Number = f64>>(value: V, exponent: &mut V) -> V {
    value * normaliser(inverse_size(value), exponent)
}

/// A power of two that would bring `value` between 2 and 4.
#[inline(always)]
pub fn inverse_size<V: Floats<Number = f64>>(value: V) -> V {
    V::splat(f64::INFINITY).without(value)
}

/// The factor that normalises a number of that inverse size. Adds what it takes away to `exponent`.
#[inline(always)]
pub fn normaliser<V: Floats<Number = f64>>(inverse_size: V, exponent: &mut V) -> V {
    let factor = inverse_size.clamp(f64::MIN_POSITIVE, two_to(1022));
    let biased = factor.lower_exponent().or(V::splat(LOW_BITS));
    *exponent = *exponent + (V::splat(LOW_BITS + 1023.0) - biased);
    factor
}

/// For `float32`, and for `float64`.
pub fn along(simd: Simd) -> [HandLoop; 2] {
    for_bundles!(simd, leaf = unsafe fn leaf<V: Bundle>(states: States, at: usize, block: &Block) {
        // SAFETY: as the caller of a `HandLoop` promises.
        unsafe { along_rows::<V>(states, at, block) }
    })
}

#[inline(always)]
unsafe fn along_rows<V: Bundle>(states: States, at: usize, block: &Block) {
    for row in 0..block.rows {
        // SAFETY: the row has at least a bundle, and a state.
        unsafe {
            let run = Run::<V>::new(block.items.below(row), 0, block.width, 1.0);
            let mut product = Scaled::new();
            for index in 0..run.blocks {
                run.prefetch(index);
                product.multiply(run.block(index));
            }
            run.prefetch(run.blocks);
            product.multiply(run.last);
            // By now each mantissa is between 1 and 2, unless it is zero or not finite.
            let own = (
                halve(product.mantissa.numbers(), |a, b| a * b),
                halve(product.exponent.numbers(), |a, b| a + b) as i64,
            );
            let mantissa = states.plane(0).cast::<f64>().add(at + row);
            let exponent = states.plane(1).cast::<i64>().add(at + row);
            (*mantissa, *exponent) = WIDE.merge((*mantissa, *exponent), own);
        }
    }
}
