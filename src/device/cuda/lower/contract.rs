//! Contractions: to cuBLAS where it is good at them, and otherwise to our own kernels.

use super::super::geometry::Teams;
use super::super::jobs::{DirectJob, Nest, THREADS, TiledJob};
use super::super::modules::Module;
use super::gemm::Arrangement;
use super::{Argument, Lower};
use crate::error::Result;
use crate::program::{Contract, LHS, OUT, RHS, Reduce};
use crate::tensor::DType;

/// As in `kernels/contract.cu`.
const TILE: usize = 64;

impl Lower<'_> {
    pub fn contract(&mut self, step: &Contract) -> Result<()> {
        let [lhs, rhs, out] = step.places;
        // Both operands need one dtype. Halves stay so, for the tensor cores.
        let item = match step.accumulator() {
            _ if !out.dtype.is_inexact() => out.dtype,
            DType::F32 if lhs.dtype == rhs.dtype && lhs.dtype.is_half() => lhs.dtype,
            accumulator => accumulator,
        };
        let step = &Contract {
            places: [self.cast(lhs, item)?, self.cast(rhs, item)?, out],
            ..step.clone()
        };

        let (rows, columns, depth) = (step.rows.count(), step.columns.count(), step.depth.count());
        let narrow = rows.min(columns);
        if !item.is_inexact() {
            return if narrow >= 8 && depth >= 4 { self.tiled(step) } else { self.direct(step) };
        }
        let tiny = rows * columns <= 16 || rows * columns * depth <= 512 || depth == 1;
        match Arrangement::of(step).filter(|_| !tiny) {
            // A matrix that is read only once is not worth copying first.
            Some(arrangement) if narrow > 1 || arrangement.copies_nothing() => {
                self.gemm(arrangement)
            }
            _ => self.direct(step),
        }
    }

    /// The step to launch, and if the depth is cut into parts, the one that then adds them up.
    fn in_parts(&mut self, step: &Contract, parts: usize) -> (Contract, Option<Reduce>) {
        if parts == 1 {
            return (step.clone(), None);
        }
        let partials = self.scratch(step.accumulator(), parts * step.outputs().count());
        let (partial, total) = step.in_parts(parts, partials.buffer);
        (partial, Some(total))
    }

    fn direct(&mut self, step: &Contract) -> Result<()> {
        let larger = if step.rows.count() >= step.columns.count() { LHS } else { RHS };
        let (count, depth) = (step.outputs().count(), step.depth.in_order_of(larger));
        // Neighbouring threads should read neighbouring memory: in one team if that lies along the
        // depth, and otherwise in different ones.
        let along_depth = depth.finest_stride(larger) < step.outputs().finest_stride(larger);
        let size = if along_depth {
            (depth.count() / 16).max(32)
        } else {
            THREADS / count.next_power_of_two().min(THREADS)
        };
        let teams = Teams::new(
            count,
            depth.count(),
            size.min(depth.count().div_ceil(4)),
            self.hardware.multiprocessors,
        );
        let (step, total) = self.in_parts(step, teams.parts());
        let job = DirectJob {
            teams: teams.count,
            blocks_per_part: teams.blocks_per_part(),
            units: teams.units,
            units_per_part: teams.units_per_part,
            team_size: teams.size as i32,
            output_dtype: step.places[OUT].dtype as i32,
            outputs: Nest::new(
                &step.outputs().in_order_of(if along_depth || depth.count() <= 2 {
                    OUT
                } else {
                    larger
                }),
            )?,
            depth: Nest::new(&depth.map(|[lhs, rhs, _]| [lhs, rhs]))?,
        };
        self.product(&step, "contract_direct", teams.blocks(), &job, total)
    }

    fn tiled(&mut self, step: &Contract) -> Result<()> {
        // A warp writes along the columns.
        let flip = step.rows.finest_stride(OUT) < step.columns.finest_stride(OUT);
        let step = &if flip { step.transposed() } else { step.clone() };
        let (rows, columns, depth) = (step.rows.count(), step.columns.count(), step.depth.count());
        let tiles = step.batch.count() * rows.div_ceil(TILE) * columns.div_ceil(TILE);
        let depth_per_part =
            depth.div_ceil((4 * self.hardware.multiprocessors / tiles).max(1)).max(256);
        let parts = depth.div_ceil(depth_per_part);
        let (step, total) = self.in_parts(step, parts);
        let along_depth = |operand, own: &crate::tensor::Axes<3>| {
            i32::from(step.depth.finest_stride(operand) < own.finest_stride(operand))
        };
        let job = TiledJob {
            batch_count: step.batch.count(),
            row_count: rows,
            column_count: columns,
            depth_count: depth,
            depth_per_part,
            output_dtype: step.places[OUT].dtype as i32,
            along_depth: along_depth(LHS, &step.rows) | along_depth(RHS, &step.columns) << 1,
            batch: Nest::new(&step.batch)?,
            rows: Nest::new(&step.rows.in_order_of(LHS).map(|[lhs, _, out]| [lhs, out]))?,
            columns: Nest::new(&step.columns.in_order_of(OUT).map(|[_, rhs, out]| [rhs, out]))?,
            depth: Nest::new(&step.depth.in_order_of(LHS).map(|[lhs, rhs, _]| [lhs, rhs]))?,
        };
        self.product(&step, "contract_tiled", parts * tiles, &job, total)
    }

    fn product(
        &mut self,
        step: &Contract,
        name: &'static str,
        blocks: usize,
        job: &impl bytemuck::Pod,
        total: Option<Reduce>,
    ) -> Result<()> {
        // Our kernels are far from the peak that cuBLAS reaches, as integer products are.
        let seconds = self.hardware.time(step.cost(), DType::I64);
        self.kernel(
            (Module::contract(step.places[LHS].dtype), name),
            blocks,
            &step.places.map(Argument::At),
            job,
            seconds,
        );
        total.map_or(Ok(()), |total| self.reduce(&total))
    }
}
