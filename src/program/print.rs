//! Programs as text, for debug logs and for tests of the planner.

use std::fmt::{Display, Formatter, Result};

use super::{Loop, Pieces, Place, Program, Step, Window};
use crate::tensor::{Axes, Shown};

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "%{}:{}", self.buffer, self.dtype)
    }
}

fn lengths<const N: usize>(axes: &Axes<N>) -> String {
    Shown(&axes.iter().map(|axis| axis.len).collect::<Vec<_>>()).to_string()
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Self::Loop(Loop { turns, windows, body }) = self {
            writeln!(f, "loop {turns} times {{")?;
            for Window { buffer, target, walk } in windows {
                writeln!(f, "%{buffer} walks {target} over {}", lengths(walk))?;
            }
            body.iter().try_for_each(|step| writeln!(f, "{step}"))?;
            return f.write_str("}");
        }
        let places = self.places();
        let (output, inputs) = places.split_last().expect("every step writes");
        write!(f, "{output} = ")?;
        match self {
            Self::Map(map) => {
                let code: Vec<_> = map.code.iter().map(|line| line.operation).collect();
                write!(f, "map {code:?} over {}", lengths(&map.axes))?;
            }
            Self::Reduce(reduce) => {
                let (kept, reduced) = (lengths(&reduce.kept), lengths(&reduce.reduced));
                write!(f, "reduce {:?} keeping {kept} over {reduced}", reduce.method.fold)?;
            }
            Self::Prefix(step) => {
                write!(f, "prefix {:?} along {}", step.method.fold, step.along.len)?
            }
            Self::Scatter(step) => {
                write!(f, "scatter {:?} of {} into {}", step.method.fold, step.count, step.outputs)?
            }
            Self::Gather(step) => write!(f, "gather over {}", lengths(&step.axes))?,
            Self::TopK(step) => write!(f, "top {} of {}", step.k, step.along.len)?,
            Self::Loop(_) => {}
            Self::Contract(step) => {
                let [batch, rows, columns, depth] =
                    [&step.batch, &step.rows, &step.columns, &step.depth].map(lengths);
                write!(f, "contract {batch} of {rows} x {columns} over {depth}")?;
            }
        }
        write!(f, " from {}", Shown(inputs))
    }
}

impl Display for Pieces {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let first = self.pieces.first().map(|piece| piece.program.to_string()).unwrap_or_default();
        let (count, finish) = (self.pieces.len(), &self.finish.program);
        write!(f, "{count} pieces, the first of which is\n{first}and then\n{finish}")
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        self.outputs.iter().try_for_each(|out| writeln!(f, "{} = %{}", out.name, out.buffer))
    }
}
