//! Unsigned integers that sort as elements should. The best element has the least key.

use bytemuck::{Pod, cast};

use super::super::Simd;
use super::super::simd::multiversion;
use crate::tensor::{Class, DType, Element};

pub trait Key: Element + Ord {
    const WORST: Self;
    /// A key and an index, which sort in that order.
    type Candidate: Pod + Ord;

    fn from_index(index: usize) -> Self;
    fn at(self, index: usize) -> Self::Candidate;
    fn split(candidate: Self::Candidate) -> (Self, usize);
    /// The next better key.
    fn before(self) -> Option<Self>;
    /// From the bits of a number of this class and width.
    fn ranked(self, class: Class, largest: bool) -> Self;

    /// What elements are cast to, before their bits become keys.
    fn number_for(dtype: DType) -> DType {
        let class = dtype.class().max(Class::Unsigned);
        DType::of(class, size_of::<Self>()).expect("the elements are real")
    }
}

macro_rules! keys {
    ($($key:ty: $float:ty, $candidate:ty;)+) => {$(
        impl Key for $key {
            const WORST: Self = Self::MAX;
            type Candidate = $candidate;

            #[inline(always)]
            fn from_index(index: usize) -> Self {
                index as Self
            }

            #[inline(always)]
            fn at(self, index: usize) -> $candidate {
                <$candidate>::from(self) << Self::BITS | index as $candidate
            }

            #[inline(always)]
            fn split(candidate: $candidate) -> (Self, usize) {
                ((candidate >> Self::BITS) as Self, candidate as Self as usize)
            }

            fn before(self) -> Option<Self> {
                self.checked_sub(1)
            }

            #[inline(always)]
            fn ranked(self, class: Class, largest: bool) -> Self {
                let (sign, is_float) = (1 << (Self::BITS - 1), class == Class::Float);
                let ascending = match class {
                    // Both zeros get one key.
                    Class::Float if self >= sign => self.wrapping_neg(),
                    Class::Float | Class::Signed => self ^ sign,
                    _ => self,
                };
                let key = ascending ^ Self::from(largest).wrapping_neg();
                if is_float && cast::<_, $float>(self).is_nan() { Self::MAX } else { key }
            }
        }
    )+};
}

keys! { u32: f32, u64; u64: f64, u128; }

/// Turns the bits of numbers into their keys.
pub fn rank<K: Key>(simd: Simd, bits: &mut [K], class: Class, largest: bool) {
    #[inline(always)]
    fn scalars<K: Key>(bits: &mut [K], class: Class, largest: bool) {
        match class {
            Class::Float => {
                bits.iter_mut().for_each(|own| *own = own.ranked(Class::Float, largest))
            }
            Class::Signed => {
                bits.iter_mut().for_each(|own| *own = own.ranked(Class::Signed, largest))
            }
            _ => bits.iter_mut().for_each(|own| *own = own.ranked(Class::Unsigned, largest)),
        }
    }
    multiversion!(vectors<K: Key>(bits: &mut [K], class: Class, largest: bool) = scalars);
    // SAFETY: the body has no conditions.
    unsafe { vectors(simd, bits, class, largest) }
}
