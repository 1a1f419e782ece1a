//! Reductions: a module for the fold, a kernel for the geometry, and perhaps a second pass.

use super::super::geometry::{Geometry, Packing, Walk};
use super::super::jobs::{Nest, ReduceJob, THREADS};
use super::super::modules::{Family, Module};
use super::{Argument, Lower};
use crate::error::Result;
use crate::program::Reduce;
use crate::tensor::DType;

/// The largest state of any fold.
pub const STATE_BYTES: usize = 64;

impl Lower<'_> {
    pub fn reduce(&mut self, step: &Reduce) -> Result<()> {
        let (family, options) = Family::of(&step.method);
        let own = step.input.dtype;
        let modulus = step.method.magnitude && own.is_complex();
        let as_it_is = Module::reduce(family, own, modulus)
            .filter(|_| own.is_inexact() || !step.method.magnitude);
        let (input, module) = match as_it_is {
            Some(module) => (step.input, module),
            None => {
                let item = step.method.float_item();
                (
                    self.cast(step.input, item)?,
                    Module::reduce(family, item, false).expect("floats have every fold"),
                )
            }
        };
        // A window that moves off the 16-byte boundaries is treated as one that starts off them.
        let offset = if self.lowering.is_aligned(input.buffer, 16) { input.offset } else { 1 };
        let (ordered, size) = (step.method.fold.gives_position(), input.dtype.size());
        let Geometry { walk, teams, kept, reduced } = Geometry::new(
            &step.kept,
            &step.reduced,
            offset,
            size,
            ordered,
            self.hardware.multiprocessors,
        );
        let mut job = ReduceJob {
            options,
            teams: teams.count,
            blocks_per_part: teams.blocks_per_part(),
            units: teams.units,
            units_per_part: teams.units_per_part,
            team_size: teams.size as i32,
            magnitude: step.method.magnitude.into(),
            output_dtype: step.output.dtype as i32,
            parts: teams.parts() as i32,
            gives_states: step.gives_states.into(),
            outputs: kept.count(),
            kept: Nest::new(&kept)?,
            reduced: Nest::new(&reduced)?,
            ..bytemuck::Zeroable::zeroed()
        };
        let name = match walk {
            Walk::Rows { run, packing, packs_per_run } => {
                (job.run, job.run_stride, job.packs_per_run, job.packing) =
                    (run.len, run.strides[0], packs_per_run, packing as i32);
                job.mask_stride = run.strides[1];
                // With runs of whole packs that a team covers evenly, a thread's packs are evenly spaced.
                let even = packing == Packing::Aligned
                    && run.len == packs_per_run * (16 / size)
                    && teams.size.is_multiple_of(packs_per_run);
                if let ([outer], true) = (&reduced[..], even) {
                    job.hop = outer.strides[0] * (teams.size / packs_per_run) as isize;
                }
                "reduce_rows"
            }
            Walk::Columns { width: 1 } => "reduce_columns",
            Walk::Columns { .. } => "reduce_wide_columns",
        };

        let (outputs, parts) = (kept.count(), teams.parts());
        let partials = match parts {
            1 => Argument::Null,
            _ => Argument::At(self.scratch(DType::U8, parts * outputs * STATE_BYTES)),
        };
        let mask = step.mask.map_or(Argument::Null, Argument::At);
        let arguments = [Argument::At(input), mask, Argument::At(step.output), partials];
        self.kernel(
            (module, name),
            teams.blocks(),
            &arguments,
            &job,
            self.hardware.time(step.cost(), DType::F64),
        );
        if parts > 1 {
            // Each thread merges a few states, so that the pass is over in a few trips to memory.
            let team_size = parts.div_ceil(4).next_power_of_two().min(THREADS);
            let job =
                ReduceJob { teams: outputs, units: parts, team_size: team_size as i32, ..job };
            self.kernel(
                (module, "merge_parts"),
                outputs.div_ceil(THREADS / team_size),
                &arguments[2..],
                &job,
                5e-6,
            );
        }
        Ok(())
    }
}
