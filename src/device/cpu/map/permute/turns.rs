//! Any change of a brick's order, as one transposition or two.

use super::leaf::{COLUMN_BYTES, ROW_BYTES};
use super::padded;
use crate::tensor::{Axes, Axis};

/// Starting on a matrix costs about as much as turning so many bytes of it, and so does making a table's entry.
const START_BYTES: usize = 64;
const ENTRY_BYTES: usize = 16;
/// Two turns with few ragged blocks cost no more than this. Past the most, the other copies are quicker.
const FAIR_COST: f64 = 2.5;
const MOST_COST: f64 = 4.0;

/// A bit for each axis.
type Set = u64;

/// Transposes matrices whose rows and columns may each be many axes. Strides are in bytes: the source's, then the
/// target's.
pub struct Turn {
    pub outer: Axes<2>,
    /// Dense in the source.
    pub rows: Axes<2>,
    /// Dense in the target.
    pub columns: Axes<2>,
}

pub struct Turns {
    /// The bytes that move as one.
    pub unit: usize,
    pub list: Vec<Turn>,
    /// Of the stage between two.
    pub halfway_bytes: usize,
}

impl Turns {
    /// `axes` are in the order of the target, and have elements of `unit` bytes.
    pub fn best(mut axes: Axes<2>, mut unit: usize) -> Option<Self> {
        let Axis { len, strides } = axes.inner();
        if strides[0] == unit as isize
            && (len * unit).is_power_of_two()
            && len * unit <= COLUMN_BYTES
        {
            (axes, unit) = (axes.outer(), len * unit);
        }
        let whole = Self::best_of(&axes, unit);
        if whole.as_ref().is_some_and(|own| own.cost() <= FAIR_COST) {
            return whole;
        }
        // The outer part of a long axis can then be what neither the rows nor the columns have.
        let longest = (0..axes.len()).max_by_key(|&at| axes[at].len)?;
        let parted = |least| {
            let Axis { len, .. } = axes[longest];
            let parts =
                axes[longest].split((least..=len / 2).find(|&own| len.is_multiple_of(own))?);
            Self::best_of(&[&axes[..longest], &parts, &axes[longest + 1..]].concat(), unit)
        };
        Self::cheapest(whole.into_iter().chain([4, 16].into_iter().filter_map(parted)))
    }

    fn best_of(axes: &[Axis<2>], unit: usize) -> Option<Self> {
        let with_rows =
            |rows| runs(axes, 1, unit).map(move |columns| Self::new(axes, unit, rows, columns));
        Self::cheapest(runs(axes, 0, unit).flat_map(with_rows))
    }

    fn cheapest(all: impl Iterator<Item = Self>) -> Option<Self> {
        let priced = all.map(|own| (own.cost(), own)).filter(|own| own.0 <= MOST_COST);
        priced.min_by(|a, b| a.0.total_cmp(&b.0)).map(|own| own.1)
    }

    fn new(axes: &[Axis<2>], unit: usize, rows: Set, columns: Set) -> Self {
        if rows & columns == 0 {
            return Self { unit, list: vec![Turn::new(axes, rows, columns)], halfway_bytes: 0 };
        }
        // No axis can be in both the rows and the columns, so those that are in neither go innermost on the way.
        let (others, mut there, mut back) = (!(rows | columns), axes.to_vec(), axes.to_vec());
        let mut bytes = unit;
        for set in [others, !others] {
            for at in (0..axes.len()).rev().filter(|at| set >> at & 1 == 1) {
                (there[at].strides[1], back[at].strides[0]) = (bytes as isize, bytes as isize);
                bytes *= axes[at].len;
            }
            bytes = padded(bytes);
        }
        let list = vec![Turn::new(&there, rows, others), Turn::new(&back, others, columns)];
        Self { unit, list, halfway_bytes: bytes }
    }

    /// As a multiple of what one turn of whole blocks takes.
    fn cost(&self) -> f64 {
        self.list.iter().map(|own| own.cost(self.unit)).sum()
    }
}

/// Each set of axes that is contiguous on one side.
fn runs(axes: &[Axis<2>], side: usize, unit: usize) -> impl Iterator<Item = Set> {
    let longer = move |&(set, bytes): &(Set, usize)| {
        let next = axes.iter().position(|axis| axis.strides[side] == bytes as isize)?;
        Some((set | 1 << next, bytes * axes[next].len))
    };
    std::iter::successors(Some((0, unit)), longer).skip(1).map(|(set, _)| set)
}

impl Turn {
    fn new(axes: &[Axis<2>], rows: Set, columns: Set) -> Self {
        let chosen = |set: Set| {
            (0..axes.len()).filter(|at| set >> at & 1 == 1).map(|at| axes[at]).collect::<Axes<2>>()
        };
        Self {
            outer: chosen(!(rows | columns)),
            rows: chosen(rows).in_order_of(0),
            columns: chosen(columns).in_order_of(1),
        }
    }

    fn cost(&self, unit: usize) -> f64 {
        let [height, width] = [&self.rows, &self.columns].map(|own| own.count() * unit);
        if height < COLUMN_BYTES || width < ROW_BYTES {
            return f64::INFINITY;
        }
        let blocks =
            height.next_multiple_of(COLUMN_BYTES) * width.next_multiple_of(ROW_BYTES) / unit;
        let tables = (height + width) / unit * ENTRY_BYTES / self.outer.count();
        (blocks + START_BYTES + tables) as f64 / (height * width / unit) as f64
    }
}
