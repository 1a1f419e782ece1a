//! A loop nest over several operands at once: the form in which devices get their shapes.

use std::cmp::Reverse;
use std::ops::Deref;

use smallvec::SmallVec;

/// One loop, and how far each of `N` operands moves in one turn of it, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis<const N: usize> {
    pub len: usize,
    pub strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    /// As an outer axis and an inner one of so many turns. Any that are left over are dropped.
    pub fn split(self, inner: usize) -> [Self; 2] {
        let strides = self.strides.map(|stride| stride * inner as isize);
        [Self { len: self.len / inner, strides }, Self { len: inner, ..self }]
    }
}

/// Outermost first. No axis has length 1, and neighbours that walk as one axis are one axis.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Axes<const N: usize>(SmallVec<[Axis<N>; 3]>);

impl<const N: usize> FromIterator<Axis<N>> for Axes<N> {
    fn from_iter<I: IntoIterator<Item = Axis<N>>>(axes: I) -> Self {
        let mut merged = SmallVec::<[Axis<N>; 3]>::new();
        for axis in axes.into_iter().filter(|axis| axis.len != 1) {
            let span = axis.strides.map(|stride| stride * axis.len as isize);
            match merged.last_mut() {
                Some(outer) if outer.strides == span => {
                    *outer = Axis { len: outer.len * axis.len, strides: axis.strides };
                }
                _ => merged.push(axis),
            }
        }
        Self(merged)
    }
}

impl<const N: usize> Deref for Axes<N> {
    type Target = [Axis<N>];

    fn deref(&self) -> &[Axis<N>] {
        &self.0
    }
}

impl<const N: usize> Axes<N> {
    /// The number of turns of the whole nest.
    pub fn count(&self) -> usize {
        self.iter().map(|axis| axis.len).product()
    }

    /// The innermost axis. A nest of no axes turns once, and counts as contiguous.
    pub fn inner(&self) -> Axis<N> {
        self.last().copied().unwrap_or(Axis { len: 1, strides: [1; N] })
    }

    /// All but the innermost axis.
    pub fn outer(&self) -> Self {
        Self(self[..self.len().saturating_sub(1)].into())
    }

    /// The same turns, in the order that walks `operand` through memory. Axes along which it does
    /// not move go outermost.
    pub fn in_order_of(&self, operand: usize) -> Self {
        let mut axes = self.0.clone();
        axes.sort_by_key(|axis| Reverse(axis.strides[operand].unsigned_abs().wrapping_sub(1)));
        axes.into_iter().collect()
    }

    /// The shortest step that `operand` takes, or `usize::MAX` if it never moves.
    pub fn finest_stride(&self, operand: usize) -> usize {
        let strides = self.iter().map(|axis| axis.strides[operand].unsigned_abs());
        strides.filter(|&stride| stride != 0).min().unwrap_or(usize::MAX)
    }

    /// The same nest over other operands.
    pub fn map<const M: usize>(&self, strides: impl Fn([isize; N]) -> [isize; M]) -> Axes<M> {
        self.iter().map(|axis| Axis { len: axis.len, strides: strides(axis.strides) }).collect()
    }

    /// The nest as one operand sees it, which may have fewer axes.
    pub fn of(&self, operand: usize) -> Axes<1> {
        self.map(|strides| [strides[operand]])
    }

    /// The nest as each operand sees it.
    pub fn of_each(&self) -> [Axes<1>; N] {
        std::array::from_fn(|operand| self.of(operand))
    }

    /// This nest around another.
    pub fn around(&self, inner: &Self) -> Self {
        self.iter().chain(inner.iter()).copied().collect()
    }

    /// The same nest with `operand` laid out densely, its innermost stride being `unit`.
    pub fn with_dense(&self, operand: usize, unit: usize) -> Self {
        let mut axes = self.0.clone();
        let mut stride = unit;
        for axis in axes.iter_mut().rev() {
            axis.strides[operand] = stride as isize;
            stride *= axis.len;
        }
        axes.into_iter().collect()
    }

    /// Each operand's offset at turn `index`.
    #[inline]
    pub fn offsets(&self, mut index: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for (depth, axis) in self.iter().enumerate().rev() {
            let turn;
            (index, turn) =
                if depth == 0 { (0, index) } else { (index / axis.len, index % axis.len) };
            for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
                *offset += turn as isize * stride;
            }
        }
        offsets
    }
}
