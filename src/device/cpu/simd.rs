//! The SIMD widths, and the one way in which a leaf is compiled for all of them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    /// What every CPU of the target has: SSE2, or NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// A width that this CPU has. Holding one is what makes it safe to run code of that width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Level);

impl Simd {
    /// Widest first.
    pub fn available() -> Vec<Self> {
        #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut, reason = "there is one level"))]
        let mut levels = vec![Self(Level::Baseline)];
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") && has!("popcnt") {
                levels.insert(0, Self(Level::Avx2));
                if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                    levels.insert(0, Self(Level::Avx512));
                }
            }
        }
        levels
    }

    pub(super) fn level(self) -> Level {
        self.0
    }

    pub fn name(self) -> &'static str {
        match self.bytes() {
            64 => "avx512",
            32 => "avx2",
            _ => "baseline",
        }
    }

    /// The widest that is no wider than this, nor than so many bytes.
    pub(super) fn at_most(self, bytes: usize) -> Self {
        let fits = |own: &Self| own.bytes() <= bytes.min(self.bytes());
        Self::available().into_iter().find(fits).unwrap_or(Self(Level::Baseline))
    }

    /// The width of a register.
    pub fn bytes(self) -> usize {
        16 << self.0 as usize
    }
}

/// Compiles each function for one level's instructions.
macro_rules! for_level {
    (Baseline $($function:item)+) => { $($function)+ };
    (Avx2 $($function:item)+) => {$(
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,popcnt")]
        $function
    )+};
    (Avx512 $($function:item)+) => {$(
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,popcnt,avx512f,avx512bw,avx512dq,avx512vl")]
        $function
    )+};
}
pub(super) use for_level;

/// The one of three values that is for the level of `$simd`. Each may name `$function`, which is compiled
/// for that level.
macro_rules! by_level {
    ($simd:expr, $function:item [$baseline:expr, $avx2:expr, $avx512:expr]) => {{
        use $crate::device::cpu::simd::{Level, for_level};
        match $simd.level() {
            Level::Baseline => {
                for_level!(Baseline $function);
                $baseline
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => {
                for_level!(Avx2 $function);
                $avx2
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => {
                for_level!(Avx512 $function);
                $avx512
            }
        }
    }};
}
pub(super) use by_level;

/// Defines `$name(simd, ...)`, which runs the `#[inline(always)]` function `$body` as compiled for
/// that width, under `$body`'s own safety conditions.
///
/// A closure would be shorter, but only parameters tell the vectoriser that slices do not overlap.
macro_rules! multiversion {
    ($name:ident<$($T:ident: $bound:path),*>($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)? = $body:ident) => {
        #[allow(unused_unsafe, clippy::too_many_arguments)]
        unsafe fn $name<$($T: $bound),*>(simd: $crate::device::cpu::Simd, $($arg: $type),*) $(-> $result)? {
            use $crate::device::cpu::simd::{Level, for_level};
            for_level!(Baseline #[inline(never)] unsafe fn baseline<$($T: $bound),*>($($arg: $type),*) $(-> $result)? {
                unsafe { $body::<$($T),*>($($arg),*) }
            });
            for_level!(Avx2 unsafe fn avx2<$($T: $bound),*>($($arg: $type),*) $(-> $result)? {
                unsafe { $body::<$($T),*>($($arg),*) }
            });
            for_level!(Avx512 unsafe fn avx512<$($T: $bound),*>($($arg: $type),*) $(-> $result)? {
                unsafe { $body::<$($T),*>($($arg),*) }
            });
            // SAFETY: a `Simd` proves that the CPU has its level.
            unsafe {
                match simd.level() {
                    Level::Baseline => baseline::<$($T),*>($($arg),*),
                    #[cfg(target_arch = "x86_64")]
                    Level::Avx2 => avx2::<$($T),*>($($arg),*),
                    #[cfg(target_arch = "x86_64")]
                    Level::Avx512 => avx512::<$($T),*>($($arg),*),
                }
            }
        }
    };
}
pub(super) use multiversion;

pub(super) const CACHE_LINE: usize = 64;

for_level! { Avx2
    /// Stores the first `bytes` of `values`. A masked store takes several times as long on AMD's cores.
    ///
    /// # Safety
    /// `to` has room for them.
    #[inline]
    pub(super) unsafe fn store_bytes(mut to: *mut u8, values: std::arch::x86_64::__m256i, bytes: usize) {
        use std::arch::x86_64::*;
        // SAFETY: each bit of `bytes` stands for one store of that size.
        unsafe {
            if bytes == 32 {
                return _mm256_storeu_si256(to.cast(), values);
            }
            let mut half = _mm256_castsi256_si128(values);
            if bytes & 16 != 0 {
                _mm_storeu_si128(to.cast(), half);
                (to, half) = (to.add(16), _mm256_extracti128_si256::<1>(values));
            }
            if bytes & 8 != 0 {
                _mm_storel_epi64(to.cast(), half);
                (to, half) = (to.add(8), _mm_srli_si128::<8>(half));
            }
            if bytes & 4 != 0 {
                _mm_storeu_si32(to, half);
                (to, half) = (to.add(4), _mm_srli_si128::<4>(half));
            }
            if bytes & 2 != 0 {
                _mm_storeu_si16(to, half);
                (to, half) = (to.add(2), _mm_srli_si128::<2>(half));
            }
            if bytes & 1 != 0 {
                *to = _mm_cvtsi128_si32(half) as u8;
            }
        }
    }
}

/// Hides how `offset` was computed, at no cost. Otherwise the compiler turns one offset that is added
/// to several pointers into an addition for each.
#[inline(always)]
pub(super) fn opaque(mut offset: isize) -> isize {
    // SAFETY: the assembly is only a comment.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) offset, options(pure, nomem, nostack, preserves_flags))
    };
    offset
}

/// The same for an address, from which the compiler would step along every other that follows from it.
#[inline(always)]
#[expect(clippy::pointers_in_nomem_asm_block, reason = "nothing is read through it")]
pub(super) fn opaque_address(mut address: *const u8) -> *const u8 {
    // SAFETY: the assembly is only a comment.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags))
    };
    address
}
