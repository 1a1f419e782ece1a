//! A two-dimensional window on a strided tensor, each dimension being a stretch of a loop nest.

use std::ops::Range;

use crate::tensor::{Axes, DType};

/// The offsets, in elements, of consecutive turns of a loop nest.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub len: usize,
    /// Between neighbours within a run of the innermost axis.
    pub stride: isize,
    first: isize,
    /// The length of those runs, and how much of the first one precedes this line.
    run: usize,
    lead: usize,
    /// Every offset, unless the line lies within one run.
    table: &'a [isize],
}

impl<'a> Line<'a> {
    pub fn strided(len: usize, stride: isize) -> Self {
        Self { len, stride, first: 0, run: len, lead: 0, table: &[] }
    }

    /// Any offsets, which are `stride` apart where they are neighbours.
    pub fn listed(table: &'a [isize], stride: isize) -> Self {
        Self { len: table.len(), stride, first: 0, run: 1, lead: 0, table }
    }

    /// The turns `range` of `axes`. `table` is only room to work in.
    #[inline]
    pub fn new(axes: &Axes<1>, range: Range<usize>, table: &'a mut Vec<isize>) -> Self {
        if axes.len() > 1 {
            return Self::of_nest(axes, range, table);
        }
        let [stride] = axes.inner().strides;
        Self { first: range.start as isize * stride, ..Self::strided(range.len(), stride) }
    }

    fn of_nest(axes: &Axes<1>, range: Range<usize>, table: &'a mut Vec<isize>) -> Self {
        let inner = axes.inner();
        let (len, [stride], [first]) = (range.len(), inner.strides, axes.offsets(range.start));
        let lead = range.start % inner.len;
        if lead + len <= inner.len {
            return Self { first, ..Self::strided(len, stride) };
        }
        // The next axis out is stepped along, so that offsets are divided out only when it wraps.
        let next = axes[axes.len() - 2];
        let (mut turn, mut start) =
            (range.start / inner.len % next.len, first - lead as isize * stride);
        let mut skipped = lead;
        table.clear();
        while table.len() < len {
            let end = inner.len.min(skipped + len - table.len());
            table.extend((skipped..end).map(|at| start + at as isize * stride));
            (skipped, turn, start) = (0, turn + 1, start + next.strides[0]);
            if turn == next.len {
                (turn, start) = (0, axes.offsets(range.start + table.len())[0]);
            }
        }
        Self { len, stride, first, run: inner.len, lead, table }
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> isize {
        if self.table.is_empty() {
            self.first + index as isize * self.stride
        } else {
            self.table[index]
        }
    }

    /// Every offset, or none if the line is strided.
    pub fn table(&self) -> &'a [isize] {
        self.table
    }

    /// Whether one stride describes the whole line.
    pub fn is_strided(&self) -> bool {
        self.table.is_empty()
    }

    pub fn is_contiguous(&self) -> bool {
        self.is_strided() && (self.stride == 1 || self.len == 1)
    }

    /// Whether memory is contiguous from each run to the next, and not along them.
    pub fn crosses_runs(&self) -> bool {
        let second = self.run_end(0);
        self.run >= 4
            && second + self.run < self.len
            && self.at(second + self.run) == self.at(second) + 1
    }

    /// The line as blocks of runs, each run being one element further on than the last. Gives where each
    /// block starts, how many runs it has, and their length.
    pub fn crossings(self) -> impl Iterator<Item = (usize, [usize; 2])> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let start = Some(next).filter(|&start| start < self.len)?;
            let (first, width) = (self.at(start), self.run_end(start) - start);
            let follows = |&run: &usize| {
                let at = start + run * width;
                at < self.len
                    && self.run_end(at) == at + width
                    && self.at(at) == first + run as isize
            };
            let height = 1 + (1..).take_while(follows).count();
            next += height * width;
            Some((start, [height, width]))
        })
    }

    /// The usual length of the line's runs.
    pub fn run(&self) -> usize {
        self.run.min(self.len)
    }

    /// The usual length of the line's contiguous stretches.
    pub fn contiguous_run(&self) -> usize {
        if self.stride == 1 { self.run() } else { 1 }
    }

    /// Where the run that holds `index` ends.
    #[inline]
    pub fn run_end(&self, index: usize) -> usize {
        if self.is_strided() {
            return self.len;
        }
        self.len.min(index + self.run - (self.lead + index) % self.run)
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let (len, first) = (range.len(), self.at(range.start));
        if self.run_end(range.start) >= range.end {
            return Self { first, ..Self::strided(len, self.stride) };
        }
        let lead = (self.lead + range.start) % self.run;
        Self { len, first, lead, table: &self.table[range], ..*self }
    }

    /// The stretches over which both lines keep their strides.
    pub fn common_runs(self, other: Self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let run =
                (start < self.len).then(|| start..self.run_end(start).min(other.run_end(start)))?;
            start = run.end;
            Some(run)
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Grid<'a> {
    pub base: *mut u8,
    pub dtype: DType,
    pub rows: Line<'a>,
    pub columns: Line<'a>,
}

impl<'a> Grid<'a> {
    /// Row-major, with rows `pitch` elements apart.
    pub fn dense(base: *mut u8, dtype: DType, rows: usize, columns: usize, pitch: usize) -> Self {
        let rows = Line::strided(rows, pitch as isize);
        Self { base, dtype, rows, columns: Line::strided(columns, 1) }
    }

    pub fn single_row(base: *mut u8, dtype: DType, columns: Line<'a>) -> Self {
        Self { base, dtype, rows: Line::strided(1, 0), columns }
    }

    /// Whether the elements follow each other in memory, row after row.
    #[inline]
    pub fn is_dense(&self) -> bool {
        let Self { rows, columns, .. } = self;
        columns.is_contiguous()
            && (rows.len == 1 || (rows.is_strided() && rows.stride == columns.len as isize))
    }

    #[inline]
    pub fn with_rows(self, range: Range<usize>) -> Self {
        Self { rows: self.rows.slice(range), ..self }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut u8 {
        self.base.wrapping_offset(self.bytes(self.rows.at(row) + self.columns.at(column)))
    }

    #[inline(always)]
    pub fn bytes(&self, elements: isize) -> isize {
        elements * self.dtype.size() as isize
    }

    /// The same window, `elements` further on.
    pub fn shifted(self, elements: isize) -> Self {
        Self { base: self.base.wrapping_offset(self.bytes(elements)), ..self }
    }
}
