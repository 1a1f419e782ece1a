//! Tests of 64 bytes at once, and the choice of a SIMD level for the code that uses them.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod fours;

use std::sync::LazyLock;

use wide::u8x16;

pub const WINDOW: usize = 64;

/// The first bytes of a number, and its length.
pub type Number<'a> = (&'a [u8; 32], usize);

/// Asks for the line that a pass over `text` will reach a little after `at`. A long text has left the
/// core's caches since the last pass, and the hardware alone does not keep up.
#[inline(always)]
pub fn prefetch(text: &[u8], at: usize) {
    let _later = text.as_ptr().wrapping_add(at + 2048);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_later.cast());
    }
}

/// Hides where `bits` came from, at no cost. Otherwise the compiler does the arithmetic on a test's bits in
/// vectors, one byte to each.
#[inline(always)]
fn opaque(mut bits: u64) -> u64 {
    // SAFETY: the assembly is only a comment.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) bits, options(pure, nomem, nostack, preserves_flags));
    }
    bits
}

/// The place of the highest of some `bits`. For `ilog2` the compiler takes `bsr`, which is microcode on Zen 3.
#[inline(always)]
pub fn highest_bit(bits: u64) -> usize {
    63usize.wrapping_sub(opaque(bits.leading_zeros().into()) as usize) % 64
}

/// Each test gives a bit for each byte.
pub trait Window: Copy {
    /// Only for a type that no code names unless the CPU has AVX2, FMA and BMI.
    const HAS_AVX2: bool = false;

    fn load(text: &[u8; WINDOW]) -> Self;
    fn any_of<const N: usize>(self, wanted: [u8; N]) -> u64;
    /// Those from `least` to `most`.
    fn within(self, least: u8, most: u8) -> u64;

    #[inline(always)]
    fn equal(self, wanted: u8) -> u64 {
        self.any_of([wanted])
    }

    /// The first bytes of `text`, and zeros if it has too few.
    #[inline(always)]
    fn load_padded(text: &[u8]) -> Self {
        if let Some(window) = text.first_chunk() {
            prefetch(text, 0);
            return Self::load(window);
        }
        let mut padded = [0; WINDOW];
        padded[..text.len()].copy_from_slice(text);
        Self::load(&padded)
    }

    /// Lists `first` plus the place of each bit, of which there are at most 32. It may write 32 whatever
    /// their number, which leaves little to guess.
    #[inline(always)]
    fn list_places(mut bits: u64, first: u16, places: &mut [u16; WINDOW / 2]) {
        for eight in places.as_chunks_mut::<8>().0 {
            for place in eight {
                // SAFETY: it is a reference. Plain stores would be slowly gathered into a vector.
                unsafe { std::ptr::write_volatile(place, first + bits.trailing_zeros() as u16) };
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }

    /// Whether this level has a way to read four plain numbers at a time, and so has read them.
    #[inline(always)]
    fn read_floats<'a, const LONG: bool>(
        _numbers: impl Iterator<Item = [Number<'a>; 4]>,
        _values: &mut [[f64; 4]],
    ) -> bool {
        #[cfg(target_arch = "x86_64")]
        if Self::HAS_AVX2 {
            // SAFETY: as that constant promises.
            unsafe { fours::read::<LONG>(_numbers, _values) };
        }
        Self::HAS_AVX2
    }
}

#[derive(Clone, Copy)]
enum Instructions {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// Instructions that this CPU has.
#[derive(Clone, Copy)]
pub struct Level(Instructions);

impl Level {
    /// The best comes last.
    pub fn available() -> impl Iterator<Item = Self> {
        let all = [
            (Instructions::Baseline, true),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, avx2::is_available()),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512, avx512::is_available()),
        ];
        all.into_iter().filter_map(|(own, is_available)| is_available.then_some(Self(own)))
    }

    pub fn best() -> Self {
        static BEST: LazyLock<Level> =
            LazyLock::new(|| Level::available().last().expect("there is the baseline"));
        *BEST
    }
}

/// Code that is compiled for each level. `run` and what it calls must be `#[inline(always)]`.
pub trait Vectorised: Sized {
    type Output;

    fn run<W: Window>(self) -> Self::Output;

    #[inline(always)]
    fn at_best_level(self) -> Self::Output {
        self.at(Level::best())
    }

    #[inline(always)]
    fn at(self, level: Level) -> Self::Output {
        #[inline(never)]
        fn baseline<V: Vectorised>(work: V) -> V::Output {
            work.run::<Baseline>()
        }
        // SAFETY, of both blocks: a level proves that the CPU has its instructions.
        match level.0 {
            Instructions::Baseline => baseline(self),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { avx2::run(self) },
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => unsafe { avx512::run(self) },
        }
    }
}

#[derive(Clone, Copy)]
struct Baseline([u8x16; 4]);

impl Baseline {
    #[inline(always)]
    fn bits(self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        (0..4).fold(0, |bits, i| bits | u64::from(test(self.0[i]).to_bitmask()) << (16 * i))
    }
}

impl Window for Baseline {
    #[inline(always)]
    fn load(text: &[u8; WINDOW]) -> Self {
        Self(std::array::from_fn(|i| text.as_chunks().0[i].into()))
    }

    #[inline(always)]
    fn any_of<const N: usize>(self, wanted: [u8; N]) -> u64 {
        self.bits(|bytes| {
            wanted.iter().fold(u8x16::ZERO, |any, &own| any | bytes.simd_eq(u8x16::splat(own)))
        })
    }

    #[inline(always)]
    fn within(self, least: u8, most: u8) -> u64 {
        self.bits(|bytes| {
            let above = bytes - u8x16::splat(least);
            above.min(u8x16::splat(most - least)).simd_eq(above)
        })
    }
}
