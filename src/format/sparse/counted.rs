//! Which of the positions behind one cell of a result a mask lets count, without visiting them all.

use crate::tensor::{Axes, Axis, Layout};

pub struct Counted<'a> {
    /// A lone true byte if there is no mask.
    bytes: &'a [u8],
    /// From a cell of the result to its offset in the mask, and to its number among the distinct ones.
    kept: Axes<2>,
    /// Not merged, since their product may overflow.
    reduced: Vec<Axis<1>>,
}

impl<'a> Counted<'a> {
    pub fn new(shape: &[usize], reduced: &[bool], mask: Option<(&'a [u8], &Layout)>) -> Self {
        let stride = |axis: usize| mask.map_or(0, |(_, layout)| layout.strides[axis]);
        let mut distinct = 1;
        let mut number = |axis: usize| {
            let own = if stride(axis) == 0 { 0 } else { distinct };
            distinct *= if own == 0 { 1 } else { shape[axis] as isize };
            Axis { len: shape[axis], strides: [stride(axis), own] }
        };
        Self {
            bytes: mask.map_or(&[1], |(bytes, _)| bytes),
            kept: (0..shape.len()).filter(|&axis| !reduced[axis]).map(&mut number).collect(),
            reduced: (0..shape.len())
                .filter(|&axis| reduced[axis])
                .map(|axis| Axis { len: shape[axis], strides: [stride(axis)] })
                .collect(),
        }
    }

    pub fn lets_through(&self, offset: u64) -> bool {
        self.bytes[offset as usize] != 0
    }

    /// How many positions count. `known` has a place for each cell, and starts out as NaN.
    pub fn total(&self, cell: usize, known: &mut [f64]) -> f64 {
        let [start, number] = self.kept.offsets(cell);
        let total = &mut known[number as usize];
        if total.is_nan() {
            *total = self.count(start, &self.reduced);
        }
        *total
    }

    fn count(&self, offset: isize, axes: &[Axis<1>]) -> f64 {
        match axes {
            [] => self.bytes[offset as usize].into(),
            [Axis { len, strides: [0] }, inner @ ..] => *len as f64 * self.count(offset, inner),
            [Axis { len, strides: [stride] }, inner @ ..] => {
                (0..*len as isize).map(|i| self.count(offset + i * stride, inner)).sum()
            }
        }
    }

    /// The first position from `from` on that counts, if `from` is a position. Positions fit 64 bits.
    pub fn next(&self, cell: usize, from: u64) -> Option<u64> {
        if self.bytes == [1] {
            return Some(from);
        }
        self.search(self.kept.offsets(cell)[0], &self.reduced, from)
    }

    fn search(&self, offset: isize, axes: &[Axis<1>], from: u64) -> Option<u64> {
        let Some((Axis { len, strides: [stride] }, inner)) = axes.split_first() else {
            return (from == 0 && self.lets_through(offset as u64)).then_some(0);
        };
        let span: u64 = inner.iter().map(|axis| axis.len as u64).product();
        // Where the mask only repeats, one whole repetition shows all that there is.
        let end =
            if *stride == 0 { (*len as u64).min(from.div_ceil(span) + 1) } else { *len as u64 };
        (from / span..end).find_map(|i| {
            Some(
                i * span
                    + self.search(
                        offset + i as isize * stride,
                        inner,
                        from.saturating_sub(i * span),
                    )?,
            )
        })
    }
}
