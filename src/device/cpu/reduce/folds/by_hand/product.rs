//! A real product in each lane, and its loop along rows.

use super::super::super::super::bundle::{BLOCK, Bundle, each};
use super::super::super::super::floats::{Floats, LOW_BITS, Wide};
use super::super::product::{NarrowProduct, Product, WIDE, inverse_size, normaliser};
use super::along::Along;
use super::halve;
use super::run::Run;

/// The powers of two by which numbers have been multiplied.
#[derive(Clone, Copy)]
pub struct Gains<W> {
    /// The sum of their biased exponents, in the low bits of [`LOW_BITS`].
    biased: W,
    count: i32,
}

impl<W: Wide> Gains<W> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { biased: W::splat(LOW_BITS), count: 0 }
    }

    /// Notes the [`normaliser`] for a number of that inverse size, and gives it.
    #[inline(always)]
    pub fn normaliser(&mut self, inverse_size: W) -> W {
        let factor = normaliser(inverse_size);
        (self.biased, self.count) =
            (self.biased.plus_bits(factor.lower_exponent()), self.count + 1);
        factor
    }

    /// Of the power of two that undoes them all.
    #[inline(always)]
    pub fn exponent(self) -> W {
        W::splat(LOW_BITS + 1023.0 * f64::from(self.count)) - self.biased
    }
}

/// A product in each lane.
#[derive(Clone, Copy)]
pub struct Scaled<V: Bundle> {
    pub mantissa: V::Wide,
    pub gains: Gains<V::Wide>,
}

impl<V: Bundle> Scaled<V> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { mantissa: Floats::splat(1.0), gains: Gains::new() }
    }

    /// Four `float32` factors cannot leave the range of `float64`, so only their product is normalised.
    #[inline(always)]
    pub fn multiply(&mut self, block: [V; BLOCK]) {
        let mut factors = each!(block, |x| x.widen());
        if V::IS_WIDE {
            factors = each!(factors, |x| x * self.gains.normaliser(inverse_size(x)));
        }
        let [a, b, c, d] = factors;
        let product = self.mantissa * ((a * b) * (c * d));
        self.mantissa = product * self.gains.normaliser(inverse_size(product));
    }
}

macro_rules! along {
    ($($fold:ty = $merger:expr),+) => {$(
        impl Along for $fold {
            type Lanes<V: Bundle> = Scaled<V>;
            const MERGER: Self = $merger;

            #[inline(always)]
            fn start<V: Bundle>(_: &Run<V>) -> Scaled<V> {
                Scaled::new()
            }

            #[inline(always)]
            fn padding<V: Bundle>(_: &Scaled<V>) -> V {
                V::splat(1.0)
            }

            #[inline(always)]
            fn add<V: Bundle>(product: &mut Scaled<V>, block: [V; BLOCK]) {
                product.multiply(block);
            }

            #[inline(always)]
            fn state<V: Bundle>(mut product: Scaled<V>, _: &Run<V>) -> (f64, i64) {
                let exponent = halve(product.gains.exponent().numbers(), |a, b| a + b);
                (halve(product.mantissa.numbers(), |a, b| a * b), exponent as i64)
            }
        }
    )+};
}
along!(NarrowProduct = NarrowProduct, Product<f64> = WIDE);
