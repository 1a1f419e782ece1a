//! Sums and counts of the `float32` that are not NaN, down columns.

use super::super::super::super::floats::{LOW_BITS, Wide};
use super::super::sum::{Sum, add_compensated};
use super::down::Down;
use crate::tensor::Element;

/// Its low bits can count downwards.
const NO_NAN: f64 = 1.5 * LOW_BITS;

/// Only for a sum that skips NaN.
impl<T: Element> Down for Sum<T> {
    /// The sum, what it lost, and [`NO_NAN`] less one for each NaN.
    type Tally<W: Wide> = [W; 3];

    #[inline(always)]
    fn start<W: Wide>(_: W) -> [W; 3] {
        [W::splat(0.0), W::splat(0.0), W::splat(NO_NAN)]
    }

    #[inline(always)]
    fn add<W: Wide>(
        [sum, lost, mut missing]: [W; 3],
        rows: usize,
        items: impl Fn(usize) -> W,
    ) -> [W; 3] {
        let mut halves = [W::splat(-0.0); 2];
        for row in 0..rows {
            let (own, half) = (items(row), &mut halves[row % 2]);
            // As an integer, a comparison that holds is -1.
            (*half, missing) =
                (*half + own.without(own.where_nan()), missing.plus_bits(own.where_nan()));
        }
        let (sum, lost) = add_compensated((sum, lost), (halves[0] + halves[1], W::splat(-0.0)));
        [sum, lost, missing]
    }

    #[inline(always)]
    fn merge_tally<W: Wide>(
        [sum, lost, count, unused]: [W; 4],
        tally: [W; 3],
        rows: f64,
    ) -> [W; 4] {
        let (sum, lost) = add_compensated((sum, lost), (tally[0], tally[1]));
        [sum, lost, count + (tally[2] - W::splat(NO_NAN - rows)), unused]
    }
}
