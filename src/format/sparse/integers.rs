//! Indices of any integer dtype, read as `u64`. A negative one counts as too large for any axis.

use std::ops::Range;

use super::coordinates::BATCH;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tensor::{DType, Element};

/// Elements `stride` apart.
#[derive(Clone, Copy)]
pub struct Integers<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
    pub stride: usize,
}

/// Evaluates `$body` with `$each` an iterator over the integers from `$from` on, of which there is one.
macro_rules! with_integers {
    ($integers:expr, $from:expr, $each:ident => $body:expr) => {{
        let Integers { dtype, bytes, stride } = $integers;
        $crate::tensor::with_element!(dtype, T => {
            if const { T::DTYPE.is_inexact() } {
                unreachable!("indices are integers");
            } else if stride == 1 {
                let all = &bytemuck::cast_slice::<_, T>(bytes)[$from..];
                let $each = all.iter().map(|own| own.cast::<u64>());
                $body
            } else {
                let all = &bytemuck::cast_slice::<_, T>(bytes)[$from * stride..];
                let $each = all.iter().step_by(stride).map(|own| own.cast::<u64>());
                $body
            }
        })
    }};
}
pub(super) use with_integers;

impl<'a> Integers<'a> {
    pub fn new(dtype: DType, bytes: &'a [u8], stride: usize) -> Self {
        Self { dtype, bytes, stride }
    }

    /// Starting so many elements further on in memory.
    #[inline(always)]
    pub fn shifted(self, elements: usize) -> Self {
        Self { bytes: &self.bytes[elements * self.dtype.size()..], ..self }
    }

    #[inline(always)]
    pub fn read(self, from: usize, target: &mut [u64]) {
        with_integers!(self, from, each => for (to, own) in target.iter_mut().zip(each) {
            *to = own;
        })
    }

    /// The bytes of those that there are.
    #[inline(always)]
    pub fn span(self, indices: Range<usize>) -> &'a [u8] {
        let offset = |index: usize| self.bytes.len().min(index * self.stride * self.dtype.size());
        &self.bytes[offset(indices.start)..offset(indices.end)]
    }

    #[inline]
    pub fn at(self, index: usize) -> u64 {
        with_integers!(self, index, each => { each }.next().expect("it has that many"))
    }

    /// Whether none of so many is below the one before, or too large for 63 bits.
    pub fn never_fall(self, count: usize, cancel: &Cancel) -> Result<bool> {
        let (mut batch, mut signs) = ([0; BATCH + 1], 0);
        for first in (0..count).step_by(BATCH) {
            cancel.check()?;
            let batch = &mut batch[..(BATCH + 1).min(count - first)];
            self.read(first, batch);
            let pairs = batch.iter().zip(&batch[1..]);
            signs |= pairs.fold(0, |signs, (own, next)| signs | next | next.wrapping_sub(*own));
        }
        Ok(signs >> 63 == 0)
    }

    pub fn shown(self, index: usize) -> i128 {
        let own = self.at(index);
        if self.dtype == DType::U64 { own.into() } else { (own as i64).into() }
    }

    /// Gives `visit` so many in order, each with its index, until it fails.
    #[inline(always)]
    pub fn try_each(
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
