//! The finite set of kernel modules. Shapes are arguments, so no request adds to it.

use std::fmt;

use super::jobs::FoldOptions;
use crate::program::{Fold, Method};
use crate::tensor::DType;

pub const HEADERS: [(&str, &str); 4] = [
    ("complex.cuh", include_str!("../../../kernels/complex.cuh")),
    ("element.cuh", include_str!("../../../kernels/element.cuh")),
    ("block.cuh", include_str!("../../../kernels/block.cuh")),
    ("folds.cuh", include_str!("../../../kernels/folds.cuh")),
];

/// The folds of `kernels/folds.cuh`, by their names there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Wrapping,
    Count,
    Sum,
    Variance,
    Extreme,
    ArgExtreme,
    Product,
    Squares,
    PowerNorm,
    LogSumExp,
}

impl Family {
    /// The template that computes the method, and what that template is told at run time.
    pub(super) fn of(method: &Method) -> (Self, FoldOptions) {
        let (family, variant, parameter) = match method.fold {
            Fold::Sum if method.is_exact() => (Self::Wrapping, 0, 0.0),
            Fold::Product if method.is_exact() => (Self::Wrapping, 1, 0.0),
            Fold::Squares { .. } if method.is_exact() => (Self::Wrapping, 2, 0.0),
            Fold::Count => (Self::Count, 0, 0.0),
            Fold::Any => (Self::Count, 1, 0.0),
            Fold::All => (Self::Count, 2, 0.0),
            Fold::Sum | Fold::Mean => (Self::Sum, (method.fold == Fold::Mean).into(), 0.0),
            Fold::Min | Fold::Max => (Self::Extreme, (method.fold == Fold::Max).into(), 0.0),
            Fold::ArgMin | Fold::ArgMax => {
                (Self::ArgExtreme, (method.fold == Fold::ArgMax).into(), 0.0)
            }
            Fold::Variance { ddof, root } => (Self::Variance, root.into(), ddof),
            Fold::Product => (Self::Product, 0, 0.0),
            Fold::Squares { root } => (Self::Squares, root.into(), 0.0),
            Fold::PowerNorm { power } => (Self::PowerNorm, 0, power),
            Fold::LogSumExp => (Self::LogSumExp, 0, 0.0),
        };
        (family, FoldOptions { parameter, variant, skip_nan: method.skip_nan.into() })
    }
}

/// One compilation of one file of `kernels/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Module {
    Map,
    Indexing,
    /// Elements of any dtype load as the item, which is the widest of its class.
    Prefix(Family, DType),
    Copy(DType),
    Contract(DType),
    /// With `modulus`, complex items load as their absolute values.
    Reduce {
        family: Family,
        item: DType,
        modulus: bool,
    },
}

impl Module {
    pub fn all() -> Vec<Self> {
        use Family::*;
        let families = [
            Wrapping, Count, Sum, Variance, Extreme, ArgExtreme, Product, Squares, PowerNorm,
            LogSumExp,
        ];
        let mut all = vec![Self::Map, Self::Indexing, Self::Prefix(Wrapping, DType::U64)];
        all.extend([DType::I64, DType::U64, DType::F64].map(|item| Self::Prefix(Extreme, item)));
        for family in [Sum, Product, LogSumExp] {
            all.extend([DType::F64, DType::C128].map(|item| Self::Prefix(family, item)));
        }
        for item in DType::ALL {
            let reductions = families.iter().flat_map(|&family| {
                [false, true].map(|modulus| Self::reduce(family, item, modulus))
            });
            for module in
                [Self::copy(item), Self::contract(item)].into_iter().chain(reductions.flatten())
            {
                if !all.contains(&module) {
                    all.push(module);
                }
            }
        }
        all
    }

    /// Those that are ready before the first request.
    pub(super) fn common() -> [Self; 7] {
        let reduce = |family, item| Self::Reduce { family, item, modulus: false };
        [
            Self::Map,
            Self::copy(DType::F32),
            Self::contract(DType::F32),
            reduce(Family::Sum, DType::F32),
            reduce(Family::Sum, DType::F64),
            reduce(Family::Extreme, DType::F32),
            reduce(Family::Variance, DType::F32),
        ]
    }

    pub(super) fn copy(dtype: DType) -> Self {
        Self::Copy(DType::of(crate::tensor::Class::Unsigned, dtype.size()).unwrap_or(DType::C128))
    }

    pub(super) fn contract(item: DType) -> Self {
        Self::Contract(if item.is_integer() { unsigned(item) } else { item })
    }

    pub(super) fn prefix(family: Family, method: &Method) -> Self {
        Self::Prefix(
            family,
            match family {
                Family::Wrapping => DType::U64,
                Family::Extreme => method.input.widest(),
                _ => method.float_item().widest(),
            },
        )
    }

    /// `None` for the rare pairs that have no module, whose items are cast to floats first.
    pub(super) fn reduce(family: Family, item: DType, modulus: bool) -> Option<Self> {
        use Family::*;
        let exists = match family {
            Sum | Extreme | PowerNorm if modulus => item.is_complex(),
            _ if modulus => false,
            Count | Sum | Variance => true,
            Wrapping => !item.is_inexact(),
            Extreme | ArgExtreme => !item.is_complex(),
            Product | LogSumExp => item.is_inexact(),
            Squares | PowerNorm => item.is_inexact() && !item.is_complex(),
        };
        let sign_is_moot = item == DType::Bool || (family == Count && item.is_integer());
        exists.then(|| Self::Reduce {
            family,
            item: if sign_is_moot { unsigned(item) } else { item },
            modulus,
        })
    }

    pub(super) fn source(self) -> &'static str {
        match self {
            Self::Map => include_str!("../../../kernels/map.cu"),
            Self::Indexing => include_str!("../../../kernels/indexing.cu"),
            Self::Prefix(..) => include_str!("../../../kernels/prefix.cu"),
            Self::Copy(_) => include_str!("../../../kernels/copy.cu"),
            Self::Contract(_) => include_str!("../../../kernels/contract.cu"),
            Self::Reduce { .. } => include_str!("../../../kernels/reduce.cu"),
        }
    }

    pub(super) fn definitions(self) -> Vec<String> {
        match self {
            Self::Map | Self::Indexing => vec![],
            Self::Prefix(family, item) => {
                Self::Reduce { family, item, modulus: false }.definitions()
            }
            Self::Contract(item) if !item.is_inexact() => {
                vec![format!("-DITEM={}", c_type(item)), "-DTILED=1".into()]
            }
            Self::Copy(item) | Self::Contract(item) => vec![format!("-DITEM={}", c_type(item))],
            Self::Reduce { family, item, modulus } => {
                let by_parts = item.is_complex() && !modulus && family != Family::Count;
                let item =
                    if modulus { format!("Modulus<{}>", c_type(item)) } else { c_type(item) };
                vec![
                    format!("-DITEM={item}"),
                    format!("-DFOLD={}{family:?}", if by_parts { "Complex" } else { "" }),
                ]
            }
        }
    }

    pub fn kernels(self) -> &'static [&'static str] {
        match self {
            Self::Map => &["map"],
            Self::Indexing => &["gather", "rank_keys", "merge_runs"],
            Self::Prefix(..) => &["fold_segments", "scan_segments"],
            Self::Copy(_) => &["copy_along", "copy_across"],
            Self::Contract(item) if item.is_inexact() => &["contract_direct"],
            Self::Contract(_) => &["contract_direct", "contract_tiled"],
            Self::Reduce { .. } => {
                &["reduce_rows", "reduce_columns", "reduce_wide_columns", "merge_parts"]
            }
        }
    }
}

fn unsigned(dtype: DType) -> DType {
    DType::of(crate::tensor::Class::Unsigned, dtype.size()).expect("integers come in both signs")
}

/// `kernels/element.cuh` names its types as `DType` names its variants.
fn c_type(dtype: DType) -> String {
    if dtype == DType::Bool { "truth".into() } else { format!("{dtype:?}").to_lowercase() }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match *self {
            Self::Map => "map".into(),
            Self::Indexing => "indexing".into(),
            Self::Prefix(family, item) => {
                format!("prefix_{family:?}_{}", c_type(item)).to_lowercase()
            }
            Self::Copy(item) => format!("copy_{}", c_type(item)),
            Self::Contract(item) => format!("contract_{}", c_type(item)),
            Self::Reduce { family, item, modulus } => format!(
                "reduce_{family:?}_{}{}",
                c_type(item),
                if modulus { "_modulus" } else { "" }
            )
            .to_lowercase(),
        })
    }
}
