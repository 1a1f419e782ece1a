//! Orders a group of axes for two tensors that run along different ones.

use crate::tensor::{Axes, Axis};

/// The longest run of an axis that is interleaved with another, if its length divides well.
pub const WOVEN_RUN: usize = 32;

/// `axes` in `first`'s order, but cut and interleaved so that a few hundred consecutive turns use
/// whole cache lines of `second` too, if that runs another way.
pub fn woven(axes: &Axes<3>, first: usize, second: usize) -> Axes<3> {
    woven_in_runs(axes, first, second, WOVEN_RUN)
}

pub fn woven_in_runs(axes: &Axes<3>, first: usize, second: usize, longest_run: usize) -> Axes<3> {
    let mut axes = axes.in_order_of(first).to_vec();
    let other = axes.iter().position(|axis| axis.strides[second] == 1);
    if let Some(other) = other.filter(|&other| other + 1 < axes.len()) {
        let (own, other) = (axes.pop().expect("there are two"), axes.remove(other));
        let ([own_outer, own_inner], [other_outer, other_inner]) =
            (split(own, longest_run), split(other, 24));
        axes.extend([other_outer, own_outer, other_inner, own_inner]);
    }
    axes.into_iter().collect()
}

/// An outer axis, and an inner one of at most `most` turns if the length divides well.
fn split(axis: Axis<3>, most: usize) -> [Axis<3>; 2] {
    let divisors = (8..=most).filter(|&inner| axis.len.is_multiple_of(inner));
    let inner = divisors.max_by_key(|&inner| (inner.is_multiple_of(16), inner)).unwrap_or(axis.len);
    axis.split(inner)
}
