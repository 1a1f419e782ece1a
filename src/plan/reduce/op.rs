//! The reductions by name: which options each takes, and the dtype of its result.

use std::fmt;

use crate::error::{Result, error, excerpt, nearest};
use crate::tensor::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Sum,
    Prod,
    Min,
    Max,
    Mean,
    Var,
    Std,
    ArgMin,
    ArgMax,
    All,
    Any,
    CountNonzero,
    Norm,
    SumSquare,
    LogSumExp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub name: &'static str,
    pub(super) base: Base,
    pub(super) skips_nan: bool,
}

macro_rules! ops {
    ($($base:ident $name:literal $(or $nan:literal)?,)+) => {
        [$(Op { name: $name, base: Base::$base, skips_nan: false },
           $(Op { name: $nan, base: Base::$base, skips_nan: true },)?)+]
    };
}

impl Op {
    pub const ALL: [Self; 24] = ops![
        Sum "sum" or "nansum",
        Prod "prod" or "nanprod",
        Min "min" or "nanmin",
        Max "max" or "nanmax",
        Mean "mean" or "nanmean",
        Var "var" or "nanvar",
        Std "std" or "nanstd",
        ArgMin "argmin" or "nanargmin",
        ArgMax "argmax" or "nanargmax",
        All "all",
        Any "any",
        CountNonzero "count_nonzero",
        Norm "norm",
        SumSquare "sum_square",
        LogSumExp "logsumexp",
    ];

    pub fn parse(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|op| op.name == name).ok_or_else(|| {
            let names = Self::ALL.map(|op| op.name);
            let cure = match name {
                "avg" | "average" => "mean",
                _ => nearest(name, names),
            };
            let (name, names) = (excerpt(name), names.join(", "));
            error!(Invalid, "'{name}' is not an op; did you mean '{cure}'? The ops are {names}")
        })
    }

    pub(in crate::plan) fn named(name: &str) -> Self {
        Self::parse(name).expect("the planner names known ops")
    }

    /// Fails unless NumPy's function of this name has the option.
    pub(super) fn check_takes(self, option: &str) -> Result<()> {
        use Base::*;
        let takers: &[Base] = match option {
            "dtype" => &[Sum, Prod, Mean, Var, Std, SumSquare],
            "ddof" => &[Var, Std],
            "ord" => &[Norm],
            _ => &[Sum, Prod, Min, Max],
        };
        if takers.contains(&self.base) {
            return Ok(());
        }
        let takers = Self::ALL.iter().filter(|op| takers.contains(&op.base));
        let takers = takers.map(|op| op.name).collect::<Vec<_>>().join(", ");
        Err(error!(Invalid, "'{self}' takes no '{option}', which is for {takers}").at(option))
    }

    pub(super) fn needs_order(self) -> bool {
        matches!(self.base, Base::Min | Base::Max | Base::ArgMin | Base::ArgMax)
    }

    /// The dtype of the result when the request names none.
    pub(in crate::plan) fn default_dtype(self, input: DType) -> DType {
        let inexact = if input.is_inexact() { input } else { DType::F64 };
        let summed = if input.is_inexact() { input } else { input.widest() };
        match self.base {
            Base::Sum | Base::Prod => summed,
            Base::SumSquare => summed.real(),
            Base::Min | Base::Max => input,
            Base::Mean | Base::LogSumExp => inexact,
            Base::Var | Base::Std | Base::Norm => inexact.real(),
            Base::ArgMin | Base::ArgMax | Base::CountNonzero => DType::I64,
            Base::All | Base::Any => DType::Bool,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
