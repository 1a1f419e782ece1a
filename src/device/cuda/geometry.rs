//! The launch geometry of a reduction: a pure function of its shape and the number of
//! multiprocessors, which is what makes results repeatable on one model of GPU.

use super::jobs::THREADS;
use crate::tensor::{Axes, Axis};

/// Loads that a thread has in flight, as in `kernels/block.cuh`.
const IN_FLIGHT: usize = 4;
/// Whole waves of blocks, whether two, three, four or six fit a multiprocessor at once.
const BLOCKS_PER_MULTIPROCESSOR: usize = 12;

/// `kernels/reduce.cu` numbers and explains these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gathered,
    Aligned,
    Shifted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Along the innermost reduced axis.
    Rows { run: Axis<2>, packing: Packing, packs_per_run: usize },
    /// Down `width` neighbouring columns.
    Columns { width: usize },
}

/// How teams of threads share out work that each team goes through unit by unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Teams {
    pub count: usize,
    pub size: usize,
    pub units: usize,
    pub units_per_part: usize,
}

impl Teams {
    /// `size` is what suits the memory layout. Teams grow, and their units are cut into parts, if
    /// that is what it takes to fill the GPU.
    pub fn new(count: usize, units: usize, size: usize, multiprocessors: usize) -> Self {
        let size = size.next_power_of_two().min(THREADS);
        let blocks = count.div_ceil(THREADS / size);
        let round = IN_FLIGHT * size;
        // A part of fewer than four rounds would not repay its share of the second pass.
        let parts =
            (multiprocessors * BLOCKS_PER_MULTIPROCESSOR / blocks).min(units / (4 * round)).max(1);
        Self { count, size, units, units_per_part: units.div_ceil(parts).next_multiple_of(round) }
    }

    pub fn parts(&self) -> usize {
        self.units.div_ceil(self.units_per_part)
    }

    pub fn blocks_per_part(&self) -> usize {
        self.count.div_ceil(THREADS / self.size)
    }

    pub fn blocks(&self) -> usize {
        self.parts() * self.blocks_per_part()
    }
}

#[derive(Clone, Debug)]
pub struct Geometry {
    pub walk: Walk,
    pub teams: Teams,
    pub kept: Axes<3>,
    /// For rows, all but the run.
    pub reduced: Axes<2>,
}

impl Geometry {
    /// `offset` is that of the first element. Reduced axes keep their order if `ordered`.
    pub fn new(
        kept: &Axes<3>,
        reduced: &Axes<2>,
        offset: isize,
        item_size: usize,
        ordered: bool,
        multiprocessors: usize,
    ) -> Self {
        let kept = kept.in_order_of(0);
        let reduced = if ordered { reduced.clone() } else { reduced.in_order_of(0) };
        let (outputs, pack) = (kept.count(), 16 / item_size);
        let (across, run) = (kept.inner(), reduced.inner());
        // Whether every one of these steps lands on a multiple of `unit` elements.
        let aligned = |unit: usize, kept: &Axes<3>, reduced: &Axes<2>| {
            let strides = kept
                .iter()
                .map(|axis| axis.strides[0])
                .chain(reduced.iter().map(|axis| axis.strides[0]));
            strides.chain([offset]).all(|stride| stride.unsigned_abs().is_multiple_of(unit))
        };

        if outputs == 1 || (!reduced.is_empty() && run.strides[0].abs() < across.strides[0].abs()) {
            let outer = reduced.outer();
            let packing = match run.strides {
                [1, _] if aligned(pack, &kept, &outer) => Packing::Aligned,
                [1, _] if run.len >= 4 * pack => Packing::Shifted,
                _ => Packing::Gathered,
            };
            let packs_per_run =
                (run.len + if packing == Packing::Shifted { pack - 1 } else { 0 }).div_ceil(pack);
            let units = packs_per_run * outer.count();
            // A thread should have several rounds, to repay the merging, but a team should read whole
            // cache lines, and few outputs need wide teams to fill the GPU. Where short runs lie apart,
            // a team is as wide as one, so that a warp reads neighbouring outputs' runs together.
            let filling = multiprocessors * 2 * THREADS / outputs;
            let size = match packs_per_run {
                _ if outer.is_empty() => {
                    units.div_ceil(IN_FLIGHT).min((units / 16).max(8).max(filling))
                }
                128.. => 1 << (packs_per_run / IN_FLIGHT).ilog2(),
                _ => {
                    packs_per_run.max(THREADS / outputs.next_power_of_two().min(THREADS)).min(units)
                }
            };
            let teams = Teams::new(outputs, units, size, multiprocessors);
            return Self {
                walk: Walk::Rows { run, packing, packs_per_run },
                teams,
                kept,
                reduced: outer,
            };
        }

        let wide = pack.min(4);
        let is_wide = across.strides[0] == 1
            && across.len.is_multiple_of(wide)
            && aligned(wide, &kept.outer(), &reduced);
        let width = if is_wide { wide } else { 1 };
        let (count, rows) = (outputs / width, reduced.count());
        // A warp spans 32 teams if there are that many, and the rest of a block shares their rows.
        let size = (THREADS / count.next_power_of_two().min(32)).min(rows.div_ceil(2 * IN_FLIGHT));
        Self {
            walk: Walk::Columns { width },
            teams: Teams::new(count, rows, size, multiprocessors),
            kept,
            reduced,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of row-major `float32` on 132 multiprocessors.
    fn geometry(shape: &[usize], axes: &[usize]) -> Geometry {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let kept: Axes<3> =
            kept.map(|axis| Axis { len: shape[axis], strides: [stride(axis), 0, 0] }).collect();
        let reduced = axes
            .iter()
            .map(|&axis| Axis { len: shape[axis], strides: [stride(axis), 0] })
            .collect();
        Geometry::new(&kept.with_dense(1, 1), &reduced, 0, 4, false, 132)
    }

    #[test]
    fn each_kind_of_shape_gets_its_own_geometry() {
        let rows = |len, packing, packs_per_run| Walk::Rows {
            run: Axis { len, strides: [1, 0] },
            packing,
            packs_per_run,
        };
        let columns = |width| Walk::Columns { width };
        type Indices<'a> = &'a [usize];
        let cases: [(&str, Indices, Indices, Walk, usize, bool); 9] = [
            ("one long row", &[1 << 34], &[0], rows(1 << 34, Packing::Aligned, 1 << 32), 256, true),
            ("long rows", &[16384, 16384], &[1], rows(16384, Packing::Aligned, 4096), 256, false),
            ("odd rows", &[100_000, 1001], &[1], rows(1001, Packing::Shifted, 251), 16, false),
            ("short rows", &[1 << 24, 8], &[1], rows(8, Packing::Aligned, 2), 1, false),
            ("short odd rows", &[1 << 24, 3], &[1], rows(3, Packing::Gathered, 1), 1, false),
            ("separated axes", &[16384, 2048, 8], &[0, 2], rows(8, Packing::Aligned, 2), 2, true),
            ("columns", &[16384, 16384], &[0], columns(4), 8, true),
            ("narrow columns", &[1 << 26, 4], &[0], columns(4), 256, true),
            ("odd columns", &[4, 50_000_001], &[0], columns(1), 1, false),
        ];
        let wrong: Vec<_> = cases
            .into_iter()
            .map(|(name, shape, axes, walk, size, has_parts)| {
                (name, geometry(shape, axes), (walk, size, has_parts))
            })
            .filter(|(_, found, expected)| {
                (found.walk, found.teams.size, found.teams.parts() > 1) != *expected
                    || found.teams.blocks() < 8 * 132
            })
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn teams_cover_every_element_and_no_part_is_empty() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let shape: Vec<_> = (0..random.usize(1..5))
                .map(|_| 1 + random.usize(..1 << random.clone().usize(..12)))
                .collect();
            let axes: Vec<_> = (0..shape.len()).filter(|_| random.bool()).collect();
            let Geometry { walk, teams, reduced, .. } = geometry(&shape, &axes);
            let elements = match walk {
                Walk::Columns { width } => teams.count * width * teams.units,
                Walk::Rows { run, packs_per_run, .. } => {
                    assert!(
                        packs_per_run * 4 >= run.len
                            && teams.units == packs_per_run * reduced.count()
                    );
                    teams.count * run.len * reduced.count()
                }
            };
            assert_eq!(elements, shape.iter().product::<usize>(), "{shape:?} over {axes:?}");
            assert!(
                teams.size.is_power_of_two()
                    && teams.blocks_per_part() * THREADS >= teams.count * teams.size
            );
            assert!((teams.parts() - 1) * teams.units_per_part < teams.units);
        }
    }
}
