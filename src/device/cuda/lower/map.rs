//! Maps: plain copies have kernels of their own, and the rest are interpreted.

use bytemuck::Zeroable;

use super::super::jobs::{CopyJob, Instruction, MapJob, Nest, Opcode, THREADS, refusal_flag};
use super::super::modules::Module;
use super::{Argument, Lower};
use crate::error::Result;
use crate::program::{self, MAP_INPUTS, Map, Operation};
use crate::tensor::{Axes, DType, Scalar};

impl Lower<'_> {
    pub fn map(&mut self, step: &Map) -> Result<()> {
        let seconds = self.hardware.time(step.cost(), DType::F32);
        if step.is_plain_copy() {
            return self.copy(step, seconds);
        }
        let mut job = MapJob {
            count: step.axes.count(),
            length: step.code.len() as i32,
            output_dtype: step.output.dtype as i32,
            axes: Nest::new(&step.axes.in_order_of(Map::OUTPUT))?,
            ..MapJob::zeroed()
        };
        for (encoded, line) in job.code.iter_mut().zip(&step.code) {
            *encoded = encode(line, step);
        }
        let mut arguments = [Argument::Null; MAP_INPUTS + 2];
        arguments[MAP_INPUTS + 1] = Argument::Refusal;
        step.inputs
            .iter()
            .enumerate()
            .for_each(|(index, &input)| arguments[index] = Argument::At(input));
        arguments[Map::OUTPUT] = Argument::At(step.output);
        self.kernel((Module::Map, "map"), job.count.div_ceil(THREADS), &arguments, &job, seconds);
        Ok(())
    }

    fn copy(&mut self, step: &Map, seconds: f64) -> Result<()> {
        let dtype = step.output.dtype;
        let tile = if dtype.size() <= 4 { 64 } else { 32 };
        let (mut rows, mut columns) = step.rows_and_columns(tile, 0);
        // A tile that is mostly empty is worse than reads that the cache has to gather.
        let across = rows.count() >= 8 && columns.count() >= 8;
        if !across {
            (rows, columns) = (Axes::default(), step.axes.in_order_of(Map::OUTPUT));
        }
        let nest = |axes: &Axes<{ MAP_INPUTS + 1 }>| {
            Nest::new(&axes.map(|strides| [strides[0], strides[Map::OUTPUT]]))
        };
        let job = CopyJob {
            row_count: rows.count(),
            column_count: columns.count(),
            rows: nest(&rows)?,
            columns: nest(&columns)?,
        };
        let (name, blocks) = match across {
            true => ("copy_across", job.row_count.div_ceil(tile) * job.column_count.div_ceil(tile)),
            false => ("copy_along", job.column_count.div_ceil(4 * THREADS)),
        };
        self.kernel(
            (Module::copy(dtype), name),
            blocks,
            &[step.inputs[0], step.output].map(Argument::At),
            &job,
            seconds,
        );
        Ok(())
    }
}

fn encode(line: &program::Instruction, step: &Map) -> Instruction {
    let own =
        Instruction { dtype: line.dtype as u8, target: line.register, ..Instruction::zeroed() };
    let reading = |opcode: Opcode, operands: [u8; 3]| Instruction {
        operation: opcode as u8,
        operands: operands.map(|operand| step.code[operand as usize].register),
        source_dtype: step.code[operands[2] as usize].dtype as u8,
        ..own
    };
    match line.operation {
        Operation::Load(input) => Instruction {
            operation: Opcode::Load as u8,
            operands: [input as u8; 3],
            source_dtype: step.inputs[input].dtype as u8,
            ..own
        },
        Operation::Constant(value) => {
            let (word, dtype) = match value {
                Scalar::Signed(integer) => (integer as u64, DType::I64),
                Scalar::Unsigned(integer) => (integer, DType::U64),
                // The planner's constants are all real.
                Scalar::Float(real) | Scalar::Complex(real, _) => (real.to_bits(), DType::F64),
            };
            Instruction {
                operation: Opcode::Constant as u8,
                word,
                source_dtype: dtype as u8,
                ..own
            }
        }
        Operation::Cast(from) => reading(Opcode::Cast, [from; 3]),
        Operation::Apply(function, operands) => {
            Instruction { function: function as u8, ..reading(Opcode::Apply, operands) }
        }
        Operation::Require { condition, value, refusal } => Instruction {
            word: refusal_flag(refusal) as u64,
            ..reading(Opcode::Require, [condition, value, value])
        },
    }
}
