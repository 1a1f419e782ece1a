//! The coordinates of a sparse array's values, read where they lie in either of its two forms.
//!
//! The loops are inlined, so that each caller has them at its own SIMD width.

use std::ops::Range;

use super::integers::{Integers, with_integers};
use crate::cancel::Cancel;
use crate::error::{At, Result, error};
use crate::tensor::{Element, Shown, TensorType};

/// Values whose coordinates are decoded at a time.
pub const BATCH: usize = 1024;
/// Shorter ones, on average, are quicker taken a value at a time.
const LONG_ROW: usize = 8;
/// A row's number is written so many times at once, whatever its length.
const STAMP: usize = 32;

#[derive(Clone, Copy)]
pub struct Coordinates<'a> {
    pub shape: &'a [usize],
    pub count: usize,
    indices: Integers<'a>,
    /// From the indices along one axis to those along the next.
    axis_stride: usize,
    indptr: Option<Integers<'a>>,
}

/// Room for the offsets of a batch of values by `N` sets of strides, which must be the same at each use: those of a set
/// that is all zeros are never written.
#[repr(align(64))]
pub struct Batch<const N: usize> {
    indices: [u64; BATCH + STAMP],
    sums: [[u64; BATCH]; N],
}

impl<const N: usize> Default for Batch<N> {
    fn default() -> Self {
        Self { indices: [0; BATCH + STAMP], sums: [[0; BATCH]; N] }
    }
}

impl<const N: usize> Batch<N> {
    /// The offsets of so many values.
    pub fn first(&self, count: usize) -> [&[u64]; N] {
        self.sums.each_ref().map(|sums| &sums[..count])
    }
}

impl<'a> Coordinates<'a> {
    /// Each tensor is its type, which has passed [`check_types`](super::check_types), and its bytes.
    pub fn new(
        shape: &'a [usize],
        count: usize,
        (ty, bytes): (&TensorType, &'a [u8]),
        indptr: Option<(&TensorType, &'a [u8])>,
    ) -> Self {
        let (axis_stride, stride) = match ty.layout().strides[..] {
            [axis_stride, stride] => (axis_stride as usize, stride.max(1) as usize),
            _ => (0, 1),
        };
        let indices = Integers::new(ty.dtype, bytes, stride);
        let indptr = indptr.map(|(ty, bytes)| Integers::new(ty.dtype, bytes, 1));
        Self { shape, count, indices, axis_stride, indptr }
    }

    /// The indices along an axis, unless they are the rows of a CSR array. There is a value.
    #[inline(always)]
    fn stored(&self, axis: usize) -> Option<Integers<'a>> {
        match self.indptr {
            Some(_) => (axis == 1).then_some(self.indices),
            None => Some(self.indices.shifted(axis * self.axis_stride)),
        }
    }

    /// The other methods rely on it.
    pub fn check_indptr(&self, cancel: &Cancel) -> Result<()> {
        let Some(indptr) = self.indptr else { return Ok(()) };
        let (rows, count, mut before) = (self.shape[0], self.count as u64, 0);
        if [indptr.at(0), indptr.at(rows)] == [0, count] && indptr.never_fall(rows + 1, cancel)? {
            return Ok(());
        }
        indptr.try_each(rows + 1, cancel, |row, start| {
            let falls = start < std::mem::replace(&mut before, start);
            if falls || start > count || (row == 0 && start > 0) || (row == rows && start < count) {
                let start = indptr.shown(row);
                let detail = error!(
                    Invalid,
                    "'indptr' must rise from 0 to the {count} values, but its element {row} is {start}"
                );
                return Err(detail.at("indptr"));
            }
            Ok(())
        })
    }

    /// Names the first index that lies outside the shape, if there is one.
    pub fn check_indices(&self, cancel: &Cancel) -> Result<()> {
        for (axis, &len) in self.shape.iter().enumerate().filter(|_| self.count > 0) {
            let Some(indices) = self.stored(axis) else { continue };
            indices.try_each(self.count, cancel, |value, index| {
                if index < len as u64 {
                    return Ok(());
                }
                let (index, shape) = (indices.shown(value), Shown(self.shape));
                Err(error!(
                    Invalid,
                    "value {value} has the index {index} on axis {axis}, outside shape {shape}"
                ))
                .at("indices")
            })?;
        }
        Ok(())
    }

    /// Whether it is CSR, with rows that are long enough to be worth taking whole.
    #[inline(always)]
    pub fn has_long_rows(&self) -> bool {
        self.indptr.is_some() && self.count / LONG_ROW > self.shape[0]
    }

    /// Gives `visit` each row of a CSR array, and the numbers of its values.
    #[inline(always)]
    pub fn for_each_row(
        &self,
        cancel: &Cancel,
        mut visit: impl FnMut(usize, Range<usize>),
    ) -> Result<()> {
        let (ends, mut start) = (self.indptr.expect("it is CSR").shifted(1), 0);
        ends.try_each(self.shape[0], cancel, |row, end| {
            visit(row, std::mem::replace(&mut start, end as usize)..end as usize);
            cancel.check()
        })
    }

    /// The coordinates of some `values` along `axis`. `room` has a [`STAMP`] to spare.
    #[inline(always)]
    fn along<'b>(&self, axis: usize, values: Range<usize>, room: &'b mut [u64]) -> &'b [u64] {
        match self.stored(axis) {
            Some(indices) => indices.read(values.start, &mut room[..values.len()]),
            None if self.has_long_rows() => self.rows::<STAMP>(values.clone(), room),
            None => self.rows::<LONG_ROW>(values.clone(), room),
        }
        &room[..values.len()]
    }

    /// In a CSR array.
    fn row_of(&self, value: usize) -> usize {
        let (indptr, mut row, mut above) = (self.indptr.expect("it is CSR"), 0, self.shape[0]);
        while above - row > 1 {
            let middle = row.midpoint(above);
            if indptr.at(middle) <= value as u64 { row = middle } else { above = middle }
        }
        row
    }

    /// Each row is written `WIDTH` at a time and the next covers the excess, so few branches depend on their lengths.
    #[inline(always)]
    fn rows<const WIDTH: usize>(&self, values: Range<usize>, room: &mut [u64]) {
        let mut start = 0;
        // Searching again passes over a long stretch of empty rows.
        while start < values.len() {
            let first = self.row_of(values.start + start);
            with_integers!(self.indptr.expect("it is CSR"), first + 1, ends => {
                for (row, end) in (first as u64..).zip(ends).take(BATCH) {
                    let end = values.end.min(end as usize) - values.start;
                    loop {
                        room[start..start + WIDTH].fill(row);
                        start += WIDTH;
                        if start >= end {
                            break;
                        }
                    }
                    start = end;
                    if end == values.len() {
                        break;
                    }
                }
            });
        }
    }

    /// The memory that [`offsets`](Self::offsets) would read for these, but for `indptr`.
    #[inline(always)]
    pub fn read_by(&self, values: Range<usize>, strides: &[u64]) -> impl Iterator<Item = &[u8]> {
        let axes = (0..self.shape.len()).filter(|&axis| strides[axis] != 0);
        axes.filter_map(move |axis| Some(self.stored(axis)?.span(values.clone())))
    }

    pub fn index(&self, value: usize, axis: usize) -> u64 {
        self.stored(axis).map_or_else(|| self.row_of(value) as u64, |indices| indices.at(value))
    }

    /// Fills the batch with the offsets of `values` by each set of `strides`. Missing strides are zero. Offsets wrap,
    /// since a shape may have more cells than any integer counts.
    ///
    /// Gives whether every index that has a stride lies in the shape.
    #[inline(always)]
    pub fn offsets<const N: usize>(
        &self,
        values: Range<usize>,
        strides: [&[u64]; N],
        Batch { indices, sums }: &mut Batch<N>,
    ) -> bool {
        let mut is_begun = [false; N];
        for (axis, &len) in self.shape.iter().enumerate() {
            let steps = strides.map(|own| own.get(axis).copied().unwrap_or(0));
            if steps.iter().all(|&step| step == 0) {
                continue;
            }
            let indices = self.along(axis, values.clone(), indices);
            for set in (0..N).filter(|&set| steps[set] != 0) {
                let is_begun = std::mem::replace(&mut is_begun[set], true);
                if !add_multiples(&mut sums[set], indices, len as u64, steps[set], is_begun) {
                    return false;
                }
            }
        }
        true
    }

    /// Gives `visit` the first of each batch of values, and their [`offsets`](Self::offsets). All lie in the shape.
    pub fn for_each_batch<const N: usize>(
        &self,
        strides: [&[u64]; N],
        cancel: &Cancel,
        mut visit: impl FnMut(usize, [&[u64]; N]),
    ) -> Result<()> {
        let mut batch = Batch::default();
        for first in (0..self.count).step_by(BATCH) {
            let values = first..self.count.min(first + BATCH);
            assert!(self.offsets(values.clone(), strides, &mut batch));
            visit(first, batch.first(values.len()));
            cancel.check()?;
        }
        Ok(())
    }
}

/// Unless the sums are begun, they are those of an earlier batch and count as zero. Gives whether all the indices
/// are below `len`, which fits 63 bits.
#[inline(always)]
fn add_multiples(sums: &mut [u64], indices: &[u64], len: u64, stride: u64, is_begun: bool) -> bool {
    // Signs stand in for comparisons, which not every SIMD width has at 64 bits.
    let (mut signs, kept) = (0, if is_begun { !0 } else { 0 });
    for (sum, &index) in sums.iter_mut().zip(indices) {
        signs |= index | !index.wrapping_sub(len);
        *sum = (*sum & kept).wrapping_add(if stride == 1 {
            index
        } else {
            index.wrapping_mul(stride)
        });
    }
    signs >> 63 == 0
}
