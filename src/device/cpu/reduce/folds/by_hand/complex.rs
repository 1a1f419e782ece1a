//! A complex product down columns, with the real and the imaginary parts in registers of their own.

use super::super::super::super::Simd;
use super::super::super::super::bundle::{BLOCK, Bundle, each, for_bundles};
use super::super::super::super::floats::{Floats, Wide};
use super::super::super::block::{Block, Everything, turn};
use super::super::super::columns::Band;
use super::super::super::fold::HandLoop;
use super::super::super::lanes::{GROUP, States};
use super::super::product::{Product, inverse_size};
use super::product::Gains;
use crate::tensor::{C128, Element};

/// For `complex64` items, or for `complex128`.
pub fn down<I: Element>(simd: Simd) -> HandLoop {
    let leaves: [HandLoop; 2] = for_bundles!(simd, leaf::<I> =
        unsafe fn leaf<V: Bundle, I: Element>(states: States, at: usize, block: &Block) {
            let mut row = 0;
            // SAFETY: as the caller of a `HandLoop` promises. Every row named is in the block.
            unsafe {
                while row + GROUP <= block.rows {
                    multiply::<V, I, GROUP>(states, at, block.width, &Band::group(block, row, Everything));
                    row += GROUP;
                }
                for row in row..block.rows {
                    multiply::<V, I, 1>(states, at, block.width, &Band::new(block, row, (1, 1), Everything));
                }
            }
        }
    );
    leaves[usize::from(size_of::<I>() == size_of::<C128>())]
}

/// A mantissa, and the powers of two that it has gained.
struct Scaled<W> {
    parts: [W; 2],
    gains: Gains<W>,
}

impl<W: Wide> Scaled<W> {
    #[inline(always)]
    fn new(parts: [W; 2]) -> Self {
        Self { parts, gains: Gains::new() }
    }

    #[inline(always)]
    fn normalised(&mut self, [re, im]: [W; 2]) -> [W; 2] {
        let factor = self.gains.normaliser(inverse_size(re).min(inverse_size(im)));
        [re * factor, im * factor]
    }

    #[inline(always)]
    fn multiply(&mut self, factor: [W; 2], is_wide: bool) {
        let ([a, b], [c, d]) = (self.parts, if is_wide { self.normalised(factor) } else { factor });
        self.parts = [a * c - b * d, a * d + b * c];
    }

    #[inline(always)]
    fn normalise(&mut self) {
        self.parts = self.normalised(self.parts);
    }
}

/// Each lane takes two neighbouring columns, whose four parts are a block.
#[inline(always)]
unsafe fn multiply<V: Bundle, I: Element, const N: usize>(
    states: States,
    at: usize,
    width: usize,
    band: &Band<Product<C128, I>, Everything, N>,
) {
    let (size, step) = (size_of::<I>(), 2 * V::LANES);
    // A group of normalised factors cannot leave the range, and nor can a block of narrow ones.
    let in_range = if V::IS_WIDE { GROUP } else { BLOCK };
    // SAFETY: the band's rows and the states are that wide.
    unsafe {
        let mantissas = states.plane(0).cast::<[f64; 2]>().add(at);
        let exponents = states.plane(1).cast::<i64>().add(at);
        for column in (0..width / step).map(|index| index * step) {
            (column..column + step).step_by(turn(size)).for_each(|own| band.prefetch(own));
            let [a, b, c, d] = load_mantissas::<V>(mantissas.add(column));
            let (mut even, mut odd) = (Scaled::new([a, b]), Scaled::new([c, d]));
            for rows in band.items.chunks(in_range) {
                for row in rows {
                    let [a, b, c, d] =
                        each!(V::load_across(row.add(column * size), 2 * size), |x| x.widen());
                    even.multiply([a, b], V::IS_WIDE);
                    odd.multiply([c, d], V::IS_WIDE);
                }
                even.normalise();
                odd.normalise();
            }
            let ([a, b], [c, d]) = (even.parts, odd.parts);
            store_mantissas::<V>([a, b, c, d], mantissas.add(column));
            let (mut even, mut odd) = (even.gains.exponent(), odd.gains.exponent());
            for lane in 0..V::LANES {
                *exponents.add(column + 2 * lane) += even.numbers()[lane].to_int_unchecked::<i64>();
                *exponents.add(column + 2 * lane + 1) +=
                    odd.numbers()[lane].to_int_unchecked::<i64>();
            }
        }
        for column in width / step * step..width {
            let mut product = Scaled::new(*mantissas.add(column));
            for rows in band.items.chunks(in_range) {
                for row in rows {
                    let C128 { re, im } = (*row.cast::<I>().add(column)).cast();
                    product.multiply([re, im], V::IS_WIDE);
                }
                product.normalise();
            }
            *mantissas.add(column) = product.parts;
            *exponents.add(column) += product.gains.exponent() as i64;
        }
    }
}

// SAFETY, of both blocks below: there are two mantissas for each lane, and a wide bundle is its doubles.

#[inline(always)]
unsafe fn load_mantissas<V: Bundle>(first: *const [f64; 2]) -> [V::Wide; BLOCK] {
    let (mut block, lanes) = ([V::Wide::splat(0.0); BLOCK], V::Doubles::LANES);
    for half in 0..V::LANES / lanes {
        unsafe {
            let own =
                V::Doubles::load_across(first.add(2 * half * lanes).cast(), 2 * size_of::<C128>());
            for (wide, doubles) in block.iter_mut().zip(own) {
                *(&raw mut *wide).cast::<V::Doubles>().add(half) = doubles;
            }
        }
    }
    block
}

#[inline(always)]
unsafe fn store_mantissas<V: Bundle>(block: [V::Wide; BLOCK], first: *mut [f64; 2]) {
    let lanes = V::Doubles::LANES;
    for half in 0..V::LANES / lanes {
        unsafe {
            let own = each!(block, |wide| *(&raw const wide).cast::<V::Doubles>().add(half));
            V::Doubles::store_across(
                own,
                first.add(2 * half * lanes).cast(),
                2 * size_of::<C128>(),
            );
        }
    }
}
