//! The Rust type behind each dtype, and the casts between them.

use std::hash::{Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use super::{Class, DType};

pub type C64 = num_complex::Complex<f32>;
pub type C128 = num_complex::Complex<f64>;

/// A `bool` as it lies in a buffer: 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Truth(pub u8);

/// Any element, exactly. A cast goes through one, and the compiler folds the enum away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Complex(f64, f64),
}

/// By its bits, so that the two zeros differ.
impl Hash for Scalar {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let bits = match *self {
            Self::Signed(value) => [value as u64, 0],
            Self::Unsigned(value) => [value, 0],
            Self::Float(value) => [value.to_bits(), 0],
            Self::Complex(re, im) => [re.to_bits(), im.to_bits()],
        };
        (std::mem::discriminant(self), bits).hash(hasher);
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl Scalar {
    /// The least value of a real dtype, or its greatest.
    pub fn limit(dtype: DType, greatest: bool) -> Self {
        let unused_bits = 64 - 8 * dtype.real().size();
        match dtype.class() {
            Class::Signed => {
                Self::Signed(if greatest { i64::MAX } else { i64::MIN } >> unused_bits)
            }
            Class::Bool => Self::Unsigned(greatest.into()),
            Class::Unsigned => Self::Unsigned(if greatest { u64::MAX >> unused_bits } else { 0 }),
            _ => Self::Float(if greatest { f64::INFINITY } else { f64::NEG_INFINITY }),
        }
    }
}

pub trait Element: Pod + PartialEq + Send + Sync {
    const DTYPE: DType;

    fn to_scalar(self) -> Scalar;

    /// As NumPy's `astype`: integers wrap, floats round once, imaginary parts are dropped.
    fn from_scalar(value: Scalar) -> Self;

    #[inline(always)]
    fn cast<T: Element>(self) -> T {
        T::from_scalar(self.to_scalar())
    }

    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself, in every element type")]
    fn is_nan(self) -> bool {
        self != self
    }
}

macro_rules! element {
    ($type:ty, $dtype:ident, |$this:ident| $to:expr, |$value:ident| $from:expr) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                let $this = self;
                $to
            }

            #[inline(always)]
            fn from_scalar($value: Scalar) -> Self {
                $from
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty, $dtype:ident, $scalar:ident;)+) => {$(
        element!($type, $dtype, |x| Scalar::$scalar(x.into()), |value| match value {
            Scalar::Signed(x) => x as Self,
            Scalar::Unsigned(x) => x as Self,
            Scalar::Float(x) | Scalar::Complex(x, _) if x >= TWO_TO_63 => x as u64 as Self,
            Scalar::Float(x) | Scalar::Complex(x, _) => x as i64 as Self,
        });
    )+};
}

macro_rules! floats {
    ($($real:ty, $real_dtype:ident, $complex:ty, $complex_dtype:ident;)+) => {$(
        element!($real, $real_dtype, |x| Scalar::Float(x.into()), |value| match value {
            Scalar::Signed(x) => x as Self,
            Scalar::Unsigned(x) => x as Self,
            Scalar::Float(x) | Scalar::Complex(x, _) => x as Self,
        });
        element!($complex, $complex_dtype, |z| Scalar::Complex(z.re.into(), z.im.into()), |value| {
            match value {
                Scalar::Complex(re, im) => Self::new(re as $real, im as $real),
                real => Self::new(<$real>::from_scalar(real), 0.0),
            }
        });
    )+};
}

const TWO_TO_63: f64 = (1u64 << 63) as f64;

integers! {
    i8, I8, Signed; i16, I16, Signed; i32, I32, Signed; i64, I64, Signed;
    u8, U8, Unsigned; u16, U16, Unsigned; u32, U32, Unsigned; u64, U64, Unsigned;
}
floats! { f32, F32, C64, C64; f64, F64, C128, C128; }
element!(f16, F16, |x| Scalar::Float(x.to_f32().into()), |value| Self::from_f32(narrow(value)));
element!(bf16, BF16, |x| Scalar::Float(widen(x).into()), |value| Self::from_f32(narrow(value)));
element!(Truth, Bool, |x| Scalar::Unsigned(x.0.into()), |value| {
    Self(u8::from(match value {
        Scalar::Signed(x) => x != 0,
        Scalar::Unsigned(x) => x != 0,
        Scalar::Float(x) => x != 0.0,
        Scalar::Complex(re, im) => (re != 0.0) | (im != 0.0),
    }))
});

/// Unlike `bf16::to_f32`, it has no branch to keep it from vectorising.
#[inline(always)]
fn widen(half: bf16) -> f32 {
    f32::from_bits(u32::from(half.to_bits()) << 16)
}

#[inline(always)]
fn narrow(value: Scalar) -> f32 {
    round_to_odd(f64::from_scalar(value))
}

/// Narrows so that a second rounding, to a half type, gives what one rounding would have.
#[inline(always)]
pub fn round_to_odd(wide: f64) -> f32 {
    let nearest = wide as f32;
    let (exact, rounded) = (wide.abs(), f64::from(nearest).abs());
    let truncated = nearest.to_bits() - u32::from(rounded > exact);
    f32::from_bits(truncated | u32::from(rounded != exact))
}

/// Evaluates `$body` with `$T` naming the element type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::with_element!(@arms $dtype, $T, $body,
            Bool $crate::tensor::Truth, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 u8, U16 u16, U32 u32, U64 u64, F16 half::f16, BF16 half::bf16, F32 f32, F64 f64,
            C64 $crate::tensor::C64, C128 $crate::tensor::C128)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $($crate::tensor::DType::$variant => {
                type $T = $type;
                $body
            })+
        }
    };
}
pub(crate) use with_element;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_types_round_once() {
        // Just above a tie, by less than float32 can show.
        let above_tie = |half_ulp: f64| 1.0 + half_ulp + 1e-12;
        assert_eq!(above_tie(2f64.powi(-11)).cast::<f16>().to_f64(), 1.0 + 2f64.powi(-10));
        assert_eq!(above_tie(2f64.powi(-8)).cast::<bf16>().to_f64(), 1.0 + 2f64.powi(-7));
        assert_eq!(1e300.cast::<bf16>(), bf16::INFINITY);
        assert_eq!((-1e-300).cast::<f16>().to_bits(), 0x8000);
        assert!(f64::NAN.cast::<f16>().is_nan());
    }
}
