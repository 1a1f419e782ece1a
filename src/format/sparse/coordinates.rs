//! The coordinates of a sparse array's values, read where they lie in either of its two forms.

use std::ops::Range;

use crate::cancel::Cancel;
use crate::error::{At, Result, error};
use crate::tensor::{DType, Element, Shown, Tensor, TensorType, with_element};

/// Finds what is wrong with the tensors' types. `indptr` makes it CSR.
pub fn check_types(
    shape: &[usize],
    values: &TensorType,
    indices: &TensorType,
    indptr: Option<&TensorType>,
) -> Result<()> {
    let &[count] = values.shape() else {
        return Err(error!(
            Invalid,
            "'values' is a list, and not of shape {}",
            Shown(values.shape())
        )
        .at("values"));
    };
    let expect = |field: &str, ty: &TensorType, wanted: &[usize], meaning: &str| {
        // Empty lists show neither their dtype nor all their axes.
        let both_empty = ty.elements() == 0 && wanted.contains(&0);
        if !both_empty && ty.shape() != wanted {
            let (given, wanted) = (Shown(ty.shape()), Shown(wanted));
            return Err(error!(
                Invalid,
                "'{field}' has shape {given}, and needs {wanted}: {meaning}"
            )
            .at(field));
        }
        if !both_empty && !ty.dtype.is_integer() {
            return Err(error!(Invalid, "'{field}' holds integers, not {}", ty.dtype).at(field));
        }
        Ok(())
    };
    match (indptr, shape) {
        (None, _) => expect(
            "indices",
            indices,
            &[shape.len(), count],
            "a row for each axis, and a column for each value",
        ),
        (Some(indptr), [rows, _]) => {
            expect(
                "indptr",
                indptr,
                &[rows.saturating_add(1)],
                "where each row starts, and where the last ends",
            )?;
            expect("indices", indices, &[count], "with 'indptr', the column of each value")
        }
        _ => Err(error!(
            Invalid,
            "with 'indptr' the array is a matrix, and not of shape {}",
            Shown(shape)
        )
        .at("shape")),
    }
}

/// Values whose coordinates are decoded at a time.
const BATCH: usize = 1024;
/// Shorter ones, on average, are quicker taken a value at a time.
const LONG_ROW: usize = 8;

/// The tensors have passed [`check_types`].
pub struct Coordinates<'a> {
    pub shape: &'a [usize],
    pub count: usize,
    pub indices: &'a Tensor,
    pub indptr: Option<&'a Tensor>,
}

/// Elements of an integer tensor, `stride` apart. A negative one counts as too large for any axis.
#[derive(Clone, Copy)]
struct Integers<'a> {
    tensor: &'a Tensor,
    first: usize,
    stride: usize,
}

/// Evaluates `$body` with `$each` an iterator over the integers from `$from` on, as `u64`.
macro_rules! with_integers {
    ($integers:expr, $from:expr, $each:ident => $body:expr) => {{
        let Integers { tensor, first, stride } = $integers;
        with_element!(tensor.ty().dtype, T => {
            let all = &tensor.elements::<T>()[first + $from * stride..];
            if stride == 1 {
                let $each = all.iter().map(|own| own.cast::<u64>());
                $body
            } else {
                let $each = all.iter().step_by(stride).map(|own| own.cast::<u64>());
                $body
            }
        })
    }};
}

impl<'a> Integers<'a> {
    fn all(tensor: &'a Tensor) -> Self {
        Self { tensor, first: 0, stride: 1 }
    }

    fn read(self, from: usize, target: &mut [u64]) {
        with_integers!(self, from, each => target.iter_mut().zip(each).for_each(|(to, own)| *to = own))
    }

    #[inline]
    fn at(self, index: usize) -> u64 {
        with_integers!(self, index, each => { each }.next().expect("it has that many"))
    }

    fn shown(self, index: usize) -> i128 {
        let own = self.at(index);
        if self.tensor.ty().dtype == DType::U64 { own.into() } else { (own as i64).into() }
    }

    /// Gives `visit` so many in order, each with its index, until it fails.
    #[inline(always)]
    fn try_each(
        self,
        count: usize,
        cancel: &Cancel,
        mut visit: impl FnMut(usize, u64) -> Result<()>,
    ) -> Result<()> {
        let mut batch = [0; BATCH];
        for first in (0..count).step_by(BATCH) {
            cancel.check()?;
            let batch = &mut batch[..BATCH.min(count - first)];
            self.read(first, batch);
            (first..).zip(batch).try_for_each(|(index, own)| visit(index, *own))?;
        }
        Ok(())
    }
}

impl Coordinates<'_> {
    /// The indices along an axis, unless they are the rows of a CSR array. There is a value.
    fn stored(&self, axis: usize) -> Option<Integers<'_>> {
        if self.indptr.is_some() {
            return (axis == 1).then(|| Integers::all(self.indices));
        }
        let strides = self.indices.ty().layout().strides;
        Some(Integers {
            tensor: self.indices,
            first: axis * strides[0] as usize,
            stride: (strides[1] as usize).max(1),
        })
    }

    /// Finds what lies outside the shape. The other methods rely on it.
    pub fn check(&self, cancel: &Cancel) -> Result<()> {
        if let Some(indptr) = self.indptr.map(Integers::all) {
            let (rows, count, mut before) = (self.shape[0], self.count as u64, 0);
            indptr.try_each(rows + 1, cancel, |row, start| {
                let falls = start < std::mem::replace(&mut before, start);
                if falls || start > count || (row == 0 && start > 0) || (row == rows && start < count) {
                    let start = indptr.shown(row);
                    return Err(error!(Invalid, "'indptr' must rise from 0 to the {count} values, but its element {row} is {start}").at("indptr"));
                }
                Ok(())
            })?;
        }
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
        let (indptr, mut start) = (Integers::all(self.indptr.expect("it is CSR")), 0);
        let ends = Integers { first: 1, ..indptr };
        ends.try_each(self.shape[0], cancel, |row, end| {
            visit(row, std::mem::replace(&mut start, end as usize)..end as usize);
            cancel.check()
        })
    }

    /// Whether the columns of a CSR array rise within each row, which is so if they fall only where rows start.
    pub fn columns_rise(&self, cancel: &Cancel) -> Result<bool> {
        let (columns, mut falls, mut before) = (Integers::all(self.indices), 0, 0);
        // The first counts as a fall if it is zero, here and below.
        columns.try_each(self.count, cancel, |_, column| {
            falls += usize::from(column <= std::mem::replace(&mut before, column));
            Ok(())
        })?;
        self.for_each_row(cancel, |_, values| {
            if !values.is_empty() {
                let before = values.start.checked_sub(1).map_or(0, |last| columns.at(last));
                falls -= usize::from(columns.at(values.start) <= before);
            }
        })?;
        Ok(falls == 0)
    }

    /// The coordinates along `axis` of as many values as `target` holds, from `first` on.
    fn along(&self, axis: usize, first: usize, target: &mut [u64]) {
        match self.stored(axis) {
            Some(indices) => indices.read(first, target),
            None => self.rows(first, target),
        }
    }

    /// Marks where each row starts and then carries it on, which does not branch on the rows' lengths.
    fn rows(&self, first: usize, target: &mut [u64]) {
        let indptr = Integers::all(self.indptr.expect("only CSR has no stored rows"));
        let (mut row, mut above) = (0, self.shape[0]);
        while above - row > 1 {
            let middle = row.midpoint(above);
            if indptr.at(middle) <= first as u64 { row = middle } else { above = middle }
        }
        target.fill(0);
        target[0] = row as u64;
        with_integers!(indptr, row + 1, starts => {
            for (later, start) in (row as u64 + 1..).zip(starts) {
                let Some(mark) = target.get_mut(start as usize - first) else { break };
                *mark = later;
            }
        });
        target.iter_mut().fold(0, |before, own| {
            *own = before.max(*own);
            *own
        });
    }

    pub fn of(&self, value: usize) -> Vec<u64> {
        let mut index = vec![0; self.shape.len()];
        index.chunks_mut(1).enumerate().for_each(|(axis, own)| self.along(axis, value, own));
        index
    }

    /// Gives `visit` the first of each batch of values, and for each value its offset by each set of
    /// `strides`. Missing strides are zero. Offsets wrap, since a shape may have more cells than any integer counts.
    pub fn offsets<const N: usize>(
        &self,
        strides: [&[u64]; N],
        cancel: &Cancel,
        mut visit: impl FnMut(usize, [&[u64]; N]),
    ) -> Result<()> {
        let (mut indices, mut sums) = ([0; BATCH], [[0u64; BATCH]; N]);
        for first in (0..self.count).step_by(BATCH) {
            let (len, mut is_begun) = (BATCH.min(self.count - first), [false; N]);
            for axis in 0..self.shape.len() {
                let steps = strides.map(|own| own.get(axis).copied().unwrap_or(0));
                if steps != [0; N] {
                    self.along(axis, first, &mut indices[..len]);
                }
                for set in (0..N).filter(|&set| steps[set] != 0) {
                    add_multiples(
                        &mut sums[set][..len],
                        &indices[..len],
                        steps[set],
                        std::mem::replace(&mut is_begun[set], true),
                    );
                }
            }
            visit(first, sums.each_ref().map(|sums| &sums[..len]));
            cancel.check()?;
        }
        Ok(())
    }

    /// Adds one for each value, at its offset by `strides`.
    pub fn count_cells(&self, strides: &[u64], counts: &mut [u64], cancel: &Cancel) -> Result<()> {
        self.offsets([strides], cancel, |_, [cells]| {
            cells.iter().for_each(|&cell| counts[cell as usize] += 1)
        })
    }
}

/// Unless the sums are begun, they are those of an earlier batch and count as zero.
fn add_multiples(sums: &mut [u64], indices: &[u64], stride: u64, is_begun: bool) {
    if !is_begun && stride == 1 {
        return sums.copy_from_slice(indices);
    }
    for (sum, index) in sums.iter_mut().zip(indices) {
        *sum = index.wrapping_mul(stride).wrapping_add(if is_begun { *sum } else { 0 });
    }
}
