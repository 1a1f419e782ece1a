//! The table of dtypes, and NumPy's rules for combining them.

use std::fmt;

use crate::error::{Result, error, excerpt, nearest};

/// In the order of NumPy's promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $class:ident $size:literal,)+) => {
        /// `kernels/element.cuh` numbers these in the same order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType { $($variant),+ }

        impl DType {
            pub const ALL: [Self; 15] = [$(Self::$variant),+];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }

            pub const fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class),+ }
            }

            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size),+ }
            }
        }
    };
}

dtypes! {
    Bool "bool" Bool 1,
    I8 "int8" Signed 1,
    I16 "int16" Signed 2,
    I32 "int32" Signed 4,
    I64 "int64" Signed 8,
    U8 "uint8" Unsigned 1,
    U16 "uint16" Unsigned 2,
    U32 "uint32" Unsigned 4,
    U64 "uint64" Unsigned 8,
    F16 "float16" Float 2,
    BF16 "bfloat16" Float 2,
    F32 "float32" Float 4,
    F64 "float64" Float 8,
    C64 "complex64" Complex 8,
    C128 "complex128" Complex 16,
}

impl DType {
    pub fn parse(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name).ok_or_else(|| {
            let names = Self::ALL.map(Self::name);
            let cure = match name {
                "float" | "double" => "float32 or float64",
                "int" | "long" | "integer" => "int32 or int64",
                "complex" => "complex64 or complex128",
                "half" => "float16",
                _ => nearest(name, names),
            };
            let (name, names) = (excerpt(name), names.join(", "));
            error!(Invalid, "'{name}' is not a dtype; did you mean {cure}? The dtypes are {names}")
        })
    }

    /// The first of that class and size, so `float16` before `bfloat16`.
    pub fn of(class: Class, size: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.class() == class && dtype.size() == size)
    }

    /// Floats and complex numbers.
    pub const fn is_inexact(self) -> bool {
        matches!(self.class(), Class::Float | Class::Complex)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    pub fn is_complex(self) -> bool {
        self.class() == Class::Complex
    }

    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The dtype of one part of a complex number, and otherwise itself.
    pub fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The dtype of the same class that holds the most.
    pub fn widest(self) -> Self {
        match self.class() {
            Class::Bool | Class::Signed => Self::I64,
            Class::Unsigned => Self::U64,
            Class::Float => Self::F64,
            Class::Complex => Self::C128,
        }
    }

    pub fn is_aligned(self, bytes: &[u8]) -> bool {
        bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(self.real().size())
    }

    /// `numpy.result_type`, which is not associative: integers each meet the float on their own.
    pub fn promote_all(dtypes: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let highest = dtypes.clone().max_by_key(|dtype| dtype.class())?;
        Some(dtypes.fold(highest, Self::promote))
    }

    /// `numpy.promote_types`.
    pub fn promote(self, other: Self) -> Self {
        let (low, high) = if self.class() <= other.class() { (self, other) } else { (other, self) };
        let part_size = match (low.class(), high.class()) {
            _ if low == high => return high,
            (Class::Bool, _) => return high,
            (Class::Float, Class::Float) if low.size() == high.size() => return Self::F32,
            (Class::Unsigned, Class::Signed) if low == Self::U64 => return Self::F64,
            (Class::Unsigned, Class::Signed)
            | (Class::Unsigned | Class::Signed, Class::Float | Class::Complex) => {
                (2 * low.size()).min(8)
            }
            _ => low.real().size(),
        };
        if part_size <= high.real().size() {
            return high;
        }
        let size = if high.is_complex() { 2 * part_size } else { part_size };
        Self::of(high.class(), size).expect("every class reaches eight bytes a part")
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
