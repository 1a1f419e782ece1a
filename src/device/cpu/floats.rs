//! Arithmetic that is written once for a float, for a register of them, and for several registers.

use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::cast;

use crate::tensor::Element;

pub trait Real:
    Element
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const IS_NARROW: bool = size_of::<Self>() == 4;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
}

macro_rules! real {
    ($($float:ty)+) => {$(
        impl Real for $float {
            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }
        }
    )+};
}
real!(f32 f64);

/// Each method works lane by lane. A comparison gives all ones where it holds.
pub trait Floats:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    type Number: Real;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Number>();

    fn splat(value: f64) -> Self;
    /// `self * factor + term`. The baseline does not fuse the two, so the last bit depends on the SIMD level.
    fn times_plus(self, factor: Self, term: Self) -> Self;
    /// `other`, unless `self` is greater. So a NaN in `self` is passed over.
    fn max(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    /// The bits that `other` does not have.
    fn without(self, other: Self) -> Self;
    fn exceeds(self, other: Self) -> Self;
    fn equals(self, other: Self) -> Self;
    fn either_is_nan(self, other: Self) -> Self;
    fn root(self) -> Self;
    /// Shifts the bits of the exponent to the low end, and back.
    fn lower_exponent(self) -> Self;
    fn raise_exponent(self) -> Self;
    /// The sum of the bits, as integers.
    fn plus_bits(self, other: Self) -> Self;
    /// Whether a comparison held in any lane.
    fn any(self) -> bool;

    /// The sum, in a loop that leaves the multipliers idle. Zen 3's adders also do its conversions.
    #[inline(always)]
    fn add_on_multiplier(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn where_nan(self) -> Self {
        self.either_is_nan(self)
    }

    /// `then` where this comparison holds.
    #[inline(always)]
    fn pick(self, then: Self, otherwise: Self) -> Self {
        then.and(self).or(otherwise.without(self))
    }

    /// NaN gives `least`.
    #[inline(always)]
    fn clamp(self, least: f64, most: f64) -> Self {
        self.max(Self::splat(least)).min(Self::splat(most))
    }

    /// # Safety
    /// There is a number for each lane at `first`.
    #[inline(always)]
    unsafe fn load(first: *const u8) -> Self {
        // SAFETY: as the caller promises.
        unsafe { first.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    fn numbers(&mut self) -> &mut [Self::Number] {
        // SAFETY: it is nothing but its lanes.
        unsafe { std::slice::from_raw_parts_mut((&raw mut *self).cast(), Self::LANES) }
    }
}

/// Lanes of `float64`.
pub trait Wide: Floats<Number = f64> {}

impl<W: Floats<Number = f64>> Wide for W {}

/// Adding this leaves an integer that is not negative in the low bits.
pub const LOW_BITS: f64 = (1u64 << 52) as f64;

/// Each is a name, its operands beside `self`, and its value in terms of those and of `$own`.
macro_rules! methods {
    ($own:ident; $($name:ident($($operand:ident),*): $value:expr),+ $(,)?) => {$(
        #[inline(always)]
        fn $name(self $(, $operand: Self)*) -> Self {
            let $own = self;
            $value
        }
    )+};
}

macro_rules! lone {
    ($($float:ty: $bits:ty),+) => {$(
        impl Floats for $float {
            type Number = Self;

            #[inline(always)]
            fn splat(value: f64) -> Self {
                value as Self
            }

            methods!(a;
                times_plus(b, c): a * b + c,
                max(b): if a > b { a } else { b },
                min(b): if a < b { a } else { b },
                and(b): cast(a.to_bits() & b.to_bits()),
                or(b): cast(a.to_bits() | b.to_bits()),
                without(b): cast(a.to_bits() & !b.to_bits()),
                exceeds(b): cast(<$bits>::from(a > b).wrapping_neg()),
                equals(b): cast(<$bits>::from(a == b).wrapping_neg()),
                either_is_nan(b): cast(<$bits>::from(a.is_nan() | b.is_nan()).wrapping_neg()),
                root(): a.sqrt(),
                lower_exponent(): cast(a.to_bits() >> (Self::MANTISSA_DIGITS - 1)),
                raise_exponent(): cast(a.to_bits() << (Self::MANTISSA_DIGITS - 1)),
                plus_bits(b): cast(a.to_bits().wrapping_add(b.to_bits())),
            );

            #[inline(always)]
            fn any(self) -> bool {
                self.to_bits() != 0
            }
        }
    )+};
}
lone!(f32: u32, f64: u64);

/// The registers of the baseline.
macro_rules! portable {
    ($($register:ident: $float:ty, $bits:ident),+) => {$(
        impl Floats for wide::$register {
            type Number = $float;

            #[inline(always)]
            fn splat(value: f64) -> Self {
                Self::from(value as $float)
            }

            methods!(a;
                times_plus(b, c): a * b + c,
                max(b): a.simd_gt(b).pick(a, b),
                min(b): b.simd_gt(a).pick(a, b),
                and(b): a & b,
                or(b): a | b,
                without(b): a & !b,
                exceeds(b): a.simd_gt(b),
                equals(b): a.simd_eq(b),
                either_is_nan(b): a.is_nan() | b.is_nan(),
                root(): a.sqrt(),
                lower_exponent(): cast(cast::<_, wide::$bits>(a) >> (<$float>::MANTISSA_DIGITS - 1)),
                raise_exponent(): cast(cast::<_, wide::$bits>(a) << (<$float>::MANTISSA_DIGITS - 1)),
                plus_bits(b): cast(cast::<_, wide::$bits>(a) + cast::<_, wide::$bits>(b)),
            );

            #[inline(always)]
            fn any(self) -> bool {
                self.to_bitmask() != 0
            }
        }
    )+};
}
portable!(f32x4: f32, u32x4, f64x2: f64, u64x2);

/// Each step is taken for all of them before the next, so a long chain of steps keeps the core busy.
#[derive(Clone, Copy)]
pub struct Several<V, const N: usize>(pub [V; N]);

macro_rules! for_each_of_several {
    ($($name:ident($($operand:ident),*))+) => {$(
        #[inline(always)]
        fn $name(mut self $(, $operand: Self)*) -> Self {
            for i in 0..N {
                self.0[i] = self.0[i].$name($($operand.0[i]),*);
            }
            self
        }
    )+};
}

macro_rules! operators_of_several {
    ($($operator:ident $name:ident),+) => {$(
        impl<V: Floats, const N: usize> $operator for Several<V, N> {
            type Output = Self;
            for_each_of_several!($name(other));
        }
    )+};
}
operators_of_several!(Add add, Sub sub, Mul mul, Div div);

impl<V: Floats, const N: usize> Floats for Several<V, N> {
    type Number = V::Number;

    #[inline(always)]
    fn splat(value: f64) -> Self {
        Self([V::splat(value); N])
    }

    for_each_of_several!(
        times_plus(b, c) max(b) min(b) and(b) or(b) without(b) exceeds(b) equals(b) either_is_nan(b)
        root() lower_exponent() raise_exponent() plus_bits(b) add_on_multiplier(b)
    );

    #[inline(always)]
    fn any(self) -> bool {
        let mut either = self.0[0];
        for i in 1..N {
            either = either.or(self.0[i]);
        }
        either.any()
    }
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::super::simd::for_level;
    use super::*;

    // SAFETY, of every block below: only code that is compiled for a register's level names its type.
    macro_rules! register {
        ($name:ident($register:ty): [$number:ty; $lanes:literal], $fraction_bits:literal;
         $($operator:ident $method:ident $intrinsic:ident),+;
         $fma:ident $max:ident $min:ident $and:ident $or:ident $and_not:ident $compare:ident
         $sqrt:ident $down:ident $up:ident $add_bits:ident $signs:ident $($fused_sum:ident)?) => {
            #[derive(Clone, Copy)]
            pub struct $name(pub $register);

            $(impl $operator for $name {
                type Output = Self;
                methods!(a; $method(b): Self(unsafe { $intrinsic(a.0, b.0) }));
            })+

            impl Floats for $name {
                type Number = $number;

                #[inline(always)]
                fn splat(value: f64) -> Self {
                    Self(cast([value as $number; $lanes]))
                }

                methods!(a;
                    times_plus(b, c): Self(unsafe { $fma(a.0, b.0, c.0) }),
                    max(b): Self(unsafe { $max(a.0, b.0) }),
                    min(b): Self(unsafe { $min(a.0, b.0) }),
                    and(b): Self(unsafe { $and(a.0, b.0) }),
                    or(b): Self(unsafe { $or(a.0, b.0) }),
                    without(b): Self(unsafe { $and_not(b.0, a.0) }),
                    exceeds(b): Self(unsafe { $compare::<_CMP_GT_OQ>(a.0, b.0) }),
                    equals(b): Self(unsafe { $compare::<_CMP_EQ_OQ>(a.0, b.0) }),
                    either_is_nan(b): Self(unsafe { $compare::<_CMP_UNORD_Q>(a.0, b.0) }),
                    root(): Self(unsafe { $sqrt(a.0) }),
                    lower_exponent(): Self(cast(unsafe { $down::<$fraction_bits>(cast(a.0)) })),
                    raise_exponent(): Self(cast(unsafe { $up::<$fraction_bits>(cast(a.0)) })),
                    plus_bits(b): Self(cast(unsafe { $add_bits(cast(a.0), cast(b.0)) })),
                );

                $(methods!(a; add_on_multiplier(b): Self(unsafe { $fused_sum(a.0, b.0) }));)?

                #[inline(always)]
                fn any(self) -> bool {
                    unsafe { $signs(self.0) != 0 }
                }
            }
        };
    }

    register!(F32x8(__m256): [f32; 8], 23;
        Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps;
        _mm256_fmadd_ps _mm256_max_ps _mm256_min_ps _mm256_and_ps _mm256_or_ps _mm256_andnot_ps
        _mm256_cmp_ps _mm256_sqrt_ps _mm256_srli_epi32 _mm256_slli_epi32 _mm256_add_epi32
        _mm256_movemask_ps fused_sum_ps);
    register!(F64x4(__m256d): [f64; 4], 52;
        Add add _mm256_add_pd, Sub sub _mm256_sub_pd, Mul mul _mm256_mul_pd, Div div _mm256_div_pd;
        _mm256_fmadd_pd _mm256_max_pd _mm256_min_pd _mm256_and_pd _mm256_or_pd _mm256_andnot_pd
        _mm256_cmp_pd _mm256_sqrt_pd _mm256_srli_epi64 _mm256_slli_epi64 _mm256_add_epi64
        _mm256_movemask_pd fused_sum_pd);
    register!(F32x16(__m512): [f32; 16], 23;
        Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps;
        _mm512_fmadd_ps _mm512_max_ps _mm512_min_ps _mm512_and_ps _mm512_or_ps _mm512_andnot_ps
        compare_f32x16 _mm512_sqrt_ps _mm512_srli_epi32 _mm512_slli_epi32 _mm512_add_epi32 signs);
    register!(F64x8(__m512d): [f64; 8], 52;
        Add add _mm512_add_pd, Sub sub _mm512_sub_pd, Mul mul _mm512_mul_pd, Div div _mm512_div_pd;
        _mm512_fmadd_pd _mm512_max_pd _mm512_min_pd _mm512_and_pd _mm512_or_pd _mm512_andnot_pd
        compare_f64x8 _mm512_sqrt_pd _mm512_srli_epi64 _mm512_slli_epi64 _mm512_add_epi64 signs);

    /// In assembly, since the compiler would turn it back into an addition.
    macro_rules! fused_sum {
        ($name:ident($register:ty): $instruction:literal, $ones:expr) => {
            for_level! { Avx2
                #[inline]
                unsafe fn $name(mut a: $register, b: $register) -> $register {
                    unsafe {
                        std::arch::asm!(
                            concat!($instruction, " {}, {}, {}"),
                            inout(ymm_reg) a,
                            in(ymm_reg) b,
                            in(ymm_reg) $ones,
                            options(pure, nomem, nostack, preserves_flags),
                        );
                    }
                    a
                }
            }
        };
    }
    fused_sum!(fused_sum_ps(__m256): "vfmadd231ps", _mm256_set1_ps(1.0));
    fused_sum!(fused_sum_pd(__m256d): "vfmadd231pd", _mm256_set1_pd(1.0));

    /// The compiler keeps the mask wherever the next step can take one.
    #[inline(always)]
    unsafe fn compare_f32x16<const TEST: i32>(a: __m512, b: __m512) -> __m512 {
        cast(unsafe { _mm512_movm_epi32(_mm512_cmp_ps_mask::<TEST>(a, b)) })
    }

    #[inline(always)]
    unsafe fn compare_f64x8<const TEST: i32>(a: __m512d, b: __m512d) -> __m512d {
        cast(unsafe { _mm512_movm_epi64(_mm512_cmp_pd_mask::<TEST>(a, b)) })
    }

    /// Of each 32 bits, which for a comparison serves doubles too.
    #[inline(always)]
    unsafe fn signs(register: impl bytemuck::Pod) -> u16 {
        unsafe { _mm512_movepi32_mask(cast(register)) }
    }
}
