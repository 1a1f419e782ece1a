//! A grid as spans of bytes, to be taken a few cache lines at a time.

use super::grid::Grid;
use super::simd::CACHE_LINE;

/// What is left of contiguous runs.
#[derive(Clone, Copy)]
pub struct Spans<'a> {
    first: *mut u8,
    /// From one run to the next or, if they are listed, the bytes of an element.
    pitch: isize,
    listed: &'a [isize],
    pub run_bytes: usize,
    runs: usize,
    /// The run that is next, and how many of its bytes have been taken.
    next: [usize; 2],
}

impl Spans<'static> {
    pub const NONE: Self = Self {
        first: std::ptr::null_mut(),
        pitch: 0,
        listed: &[],
        run_bytes: 0,
        runs: 0,
        next: [0; 2],
    };

    /// The runs are its rows if those are contiguous, or else its columns, and have to be a pitch apart. A dense
    /// grid is one run.
    pub fn of(grid: Grid) -> Option<Self> {
        let grid = if grid.columns.is_contiguous() { grid } else { grid.transposed() };
        let (rows, bytes) = (grid.rows.len, grid.columns.len * grid.dtype.size());
        let (runs, run_bytes) = if grid.is_dense() { (1, rows * bytes) } else { (rows, bytes) };
        let (first, pitch) = (grid.at(0, 0), grid.bytes(grid.rows.stride));
        (grid.columns.is_contiguous() && grid.rows.is_strided()).then_some(Self {
            first,
            pitch,
            run_bytes,
            runs,
            ..Self::NONE
        })
    }
}

impl<'a> Spans<'a> {
    /// A run for each row, of a grid whose rows are contiguous.
    pub fn of_rows(grid: Grid<'a>) -> Self {
        let (first, pitch) = match grid.rows.is_strided() {
            true => (grid.at(0, 0), grid.bytes(grid.rows.stride)),
            false => (grid.base.wrapping_offset(grid.bytes(grid.columns.at(0))), grid.bytes(1)),
        };
        let run_bytes = grid.columns.len * grid.dtype.size();
        Self {
            first,
            pitch,
            listed: grid.rows.table(),
            run_bytes,
            runs: grid.rows.len,
            next: [0; 2],
        }
    }

    /// Past the last run, this is only a guess.
    #[inline(always)]
    pub fn start(&self, run: usize) -> *mut u8 {
        self.first
            .wrapping_offset(self.listed.get(run).map_or(run as isize, |&own| own) * self.pitch)
    }

    pub fn bytes(&self) -> usize {
        (self.runs - self.next[0]) * self.run_bytes - self.next[1]
    }

    /// Takes at least so many bytes, or all that are left, in spans that end with a line or a run. `each` gets a
    /// span's start and its length, then its run and how far into that it lies.
    #[inline(always)]
    pub fn take(&mut self, mut bytes: usize, mut each: impl FnMut(*mut u8, usize, [usize; 2])) {
        while bytes > 0 && self.next[0] < self.runs {
            let [run, done] = self.next;
            let start = self.start(run).wrapping_add(done);
            let to_a_line = bytes + start.addr().wrapping_add(bytes).wrapping_neg() % CACHE_LINE;
            let len = to_a_line.min(self.run_bytes - done);
            each(start, len, self.next);
            bytes = bytes.saturating_sub(len);
            self.next = if done + len == self.run_bytes { [run + 1, 0] } else { [run, done + len] };
        }
    }
}
