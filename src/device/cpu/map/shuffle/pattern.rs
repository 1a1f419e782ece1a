//! The part of a copy that repeats along a long axis, and the table that describes it.

use crate::tensor::{Axes, Axis};

/// The bytes of a register of the output, and of a window on the input.
pub const REGISTER: usize = 32;
const WINDOW: isize = 16;
/// Picks a zero.
const NOTHING: u8 = 0x80;

/// Strides are in bytes: the input's, then the output's.
#[derive(Clone)]
pub struct Pattern {
    pub outer: Axes<2>,
    pub long: Axis<2>,
    /// Of the long axis in one pattern.
    pub turns: usize,
    /// Of an element.
    pub size: usize,
    /// The axes that lie within the long one only in the input, and so part the output into streams.
    streams: Axes<2>,
    /// One pattern's stretch of each stream.
    run: Axes<2>,
    /// Of the window that ends with the pattern's last byte.
    last_start: isize,
}

/// Some of a register's bytes. Offsets are from the pattern's first element.
pub struct Window {
    /// For each byte of the register, one of this window.
    pub picks: [u8; REGISTER],
    pub start: isize,
    /// In a register's first window: where it goes, and how many it has.
    pub target: isize,
    pub windows: usize,
}

impl Pattern {
    /// With the axis at `index` as the long one. `axes` are in the order of the output, and count elements.
    pub fn along(axes: &Axes<2>, index: usize, size: usize) -> Option<Self> {
        let axes = axes.map(|strides| strides.map(|stride| stride * size as isize));
        let (long, within) = (axes[index], &axes[index + 1..]);
        let (streams, outer): (Vec<_>, Vec<_>) = axes[..index]
            .iter()
            .partition(|axis| (1..long.strides[0].abs()).contains(&axis.strides[0].abs()));
        let bytes = size * within.iter().map(|axis| axis.len).product::<usize>();
        // Whole registers, unless the stretch is so long that an overlap costs little.
        let suits = |turns: &usize| {
            (turns * bytes).is_multiple_of(REGISTER) || turns * bytes > 4 * REGISTER
        };
        let turns = (1..=REGISTER).find(suits).filter(|&turns| turns <= long.len)?;
        let run: Axes<2> = [Axis { len: turns, ..long }].iter().chain(within).copied().collect();
        let is_dense = run.of(1).len() == 1 && run.inner().strides[1] == size as isize;

        let reaches =
            || streams.iter().chain(&run[..]).map(|axis| (axis.len - 1) as isize * axis.strides[0]);
        let lowest: isize = reaches().map(|reach| reach.min(0)).sum();
        let last_start =
            reaches().map(|reach| reach.max(0)).sum::<isize>() + size as isize - WINDOW;
        let (outer, streams) = (outer.into_iter().collect(), streams.into_iter().collect());
        (is_dense && last_start >= lowest).then_some(Self {
            outer,
            long,
            turns,
            size,
            streams,
            run,
            last_start,
        })
    }

    pub fn elements(&self) -> usize {
        self.streams.count() * self.run.count()
    }

    pub fn registers(&self) -> usize {
        self.streams.count() * (self.run.count() * self.size).div_ceil(REGISTER)
    }

    pub fn most_windows(&self) -> usize {
        self.registers() * REGISTER / self.size
    }

    /// Writes each register's windows in turn.
    pub fn tabulate(&self, mut table: &mut [Window]) {
        let (len, lanes) = (self.run.count(), REGISTER / self.size);
        let sources: Vec<_> = (0..len).map(|at| self.run.offsets(at)[0]).collect();
        for [source, target] in (0..self.streams.count()).map(|own| self.streams.offsets(own)) {
            // The last register overlaps the one before.
            for at in (0..len).step_by(lanes).map(|at| at.min(len - lanes)) {
                let count = self.cover(source, &sources[at..at + lanes], table);
                (table[0].target, table[0].windows) = (target + (at * self.size) as isize, count);
                table = &mut table[count..];
            }
        }
    }

    /// Writes the fewest windows that hold the `elements` of a stream from `base` on, and gives their number.
    fn cover(&self, base: isize, elements: &[isize], table: &mut [Window]) -> usize {
        let sources = || elements.iter().map(|offset| base + offset);
        let (mut covered, mut count) = (isize::MIN, 0);
        while let Some(first) = sources().filter(|&own| own >= covered).min() {
            let Window { picks, start, .. } = &mut table[count];
            (*start, *picks) = (first.min(self.last_start), [NOTHING; REGISTER]);
            (covered, count) = (*start + WINDOW, count + 1);
            for (lane, source) in
                sources().enumerate().filter(|own| (first..covered).contains(&own.1))
            {
                let bytes = picks[lane * self.size..][..self.size].iter_mut();
                bytes.zip((source - *start) as u8..).for_each(|(pick, byte)| *pick = byte);
            }
        }
        count
    }
}
