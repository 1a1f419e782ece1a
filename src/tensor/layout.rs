//! What is known of a tensor without its data, and strided ways of looking at that data.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use super::DType;
use crate::error::{Result, error, excerpt};
use crate::limits;

pub type Shape = SmallVec<[usize; 6]>;

/// So that no offset in bytes overflows, even as the widest dtype.
const MOST_ELEMENTS: usize = isize::MAX as usize / 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    RowMajor,
    ColumnMajor,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub dtype: DType,
    shape: Shape,
    pub order: Order,
}

impl TensorType {
    /// Row-major. Refuses shapes on which arithmetic could overflow, empty ones included.
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        limits::check("the rank", shape.len(), limits::RANK)?;
        let extent = shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len.max(1)));
        if extent.is_none_or(|extent| extent > MOST_ELEMENTS) {
            let shape = Shown(shape);
            return Err(error!(TooLarge, "shape {shape} is past any memory limit (--max-memory)"));
        }
        Ok(Self { dtype, shape: shape.into(), order: Order::RowMajor })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.elements() * self.dtype.size()
    }

    pub fn layout(&self) -> Layout {
        let mut strides = SmallVec::from_elem(0, self.shape.len());
        let mut step = 1;
        for fastest_first in 0..self.shape.len() {
            let axis = match self.order {
                Order::RowMajor => self.shape.len() - 1 - fastest_first,
                Order::ColumnMajor => fastest_first,
            };
            strides[axis] = step;
            step *= self.shape[axis].max(1) as isize;
        }
        Layout { offset: 0, shape: self.shape.clone(), strides }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, Shown(&self.shape))
    }
}

/// Prints a list as `[2,3]`, cut short if it is too long for an error.
pub struct Shown<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Shown<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().take(limits::ECHO_BYTES).map(T::to_string).collect();
        write!(f, "[{}]", excerpt(&items.join(",")))
    }
}

/// Where each element of a view lies, in elements. Transposes, broadcasts and diagonals are
/// layouts over the same data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub offset: isize,
    pub shape: Shape,
    pub strides: SmallVec<[isize; 6]>,
}

impl Layout {
    /// Of a shape whose cells `isize` can count.
    pub fn row_major(shape: &[usize]) -> Self {
        TensorType { dtype: DType::Bool, shape: shape.into(), order: Order::RowMajor }.layout()
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn push(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
    }

    /// These axes, in this order. An axis left out is held at index 0.
    pub fn select(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut selected = Self { offset: self.offset, ..Self::default() };
        axes.into_iter().for_each(|axis| selected.push(self.shape[axis], self.strides[axis]));
        selected
    }

    /// The axes for which `wanted` is true.
    pub fn filter(&self, wanted: impl Fn(usize) -> bool) -> Self {
        self.select((0..self.shape.len()).filter(|&axis| wanted(axis)))
    }

    /// `len` elements of `axis`, `step` apart from `start` on.
    pub fn slice(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let mut sliced = self.clone();
        sliced.offset += if len > 0 { start as isize * self.strides[axis] } else { 0 };
        sliced.strides[axis] *= if len > 1 { step } else { 1 };
        sliced.shape[axis] = len;
        sliced
    }

    pub fn insert(&mut self, axis: usize, len: usize, stride: isize) {
        self.shape.insert(axis, len);
        self.strides.insert(axis, stride);
    }

    /// Whether the elements follow each other in memory, in row-major order.
    pub fn is_row_major(&self) -> bool {
        let mut step = 1;
        self.shape.iter().zip(&self.strides).rev().all(|(&len, &stride)| {
            let dense = step;
            step *= len.max(1) as isize;
            len == 1 || stride == dense
        })
    }

    /// From the lowest offset to one past the highest.
    pub fn reach(&self) -> Range<isize> {
        if self.shape.contains(&0) {
            return 0..0;
        }
        let spans =
            self.shape.iter().zip(&self.strides).map(|(&len, stride)| (len as isize - 1) * stride);
        spans.fold(self.offset..self.offset + 1, |reach, span| {
            reach.start + span.min(0)..reach.end + span.max(0)
        })
    }

    /// By NumPy's rule, or `None` where that fails.
    pub fn broadcast_to(&self, shape: &[usize]) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let mut wide = Self { offset: self.offset, ..Self::default() };
        for (axis, &len) in shape.iter().enumerate() {
            let stride = match axis.checked_sub(added) {
                Some(own) if self.shape[own] == len => self.strides[own],
                Some(own) if self.shape[own] != 1 => return None,
                _ => 0,
            };
            wide.push(len, stride);
        }
        Some(wide)
    }
}

/// The shape that all of these broadcast to by NumPy's rule, if there is one.
pub fn broadcast_shapes<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Option<Shape> {
    let mut joint = Shape::new();
    for shape in shapes {
        joint.insert_many(0, std::iter::repeat_n(1, shape.len().saturating_sub(joint.len())));
        for (known, &len) in joint.iter_mut().rev().zip(shape.iter().rev()) {
            match (*known, len) {
                (1, _) => *known = len,
                _ if len == 1 || len == *known => {}
                _ => return None,
            }
        }
    }
    Some(joint)
}
