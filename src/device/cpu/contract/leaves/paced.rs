//! The widest panel, for a right operand that is on its way from memory.

use super::super::super::prefetch::prefetch_later;
use super::super::super::simd::{CACHE_LINE, opaque};
use super::super::vector::{Item, Vector};
use super::panel::{LOW_ROWS, Panel, ROWS, add_products, prefetch_lines, store};

pub type PacedPanel = unsafe fn(&Panel, &Pace);

pub struct Pace {
    /// What the panel asks for as it goes: so many `bytes` of one row after another, a row every so many `turns`.
    pub first: *const u8,
    pub pitch: isize,
    pub bytes: usize,
    pub turns: usize,
    /// Room for a dense copy of the right operand.
    pub held: *mut u8,
}

// SAFETY, of every block below: the job describes live memory, and no lane past it is touched.

/// The left operand has contiguous rows. The right one is of `T`, and a panel that `HOLDS` it makes the copy.
#[inline(always)]
pub unsafe fn paced_panel<V: Vector, T: Item<V>, const VECTORS: usize, const HOLDS: bool>(
    job: &Panel,
    pace: &Pace,
) {
    unsafe {
        match job.rows {
            ..=LOW_ROWS => of_height::<V, T, VECTORS, HOLDS, LOW_ROWS>(job, pace),
            _ => of_height::<V, T, VECTORS, HOLDS, ROWS>(job, pace),
        }
    }
}

#[inline(always)]
unsafe fn of_height<
    V: Vector,
    T: Item<V>,
    const VECTORS: usize,
    const HOLDS: bool,
    const HEIGHT: usize,
>(
    job: &Panel,
    &Pace { first: mut wanted, pitch, bytes, turns, held }: &Pace,
) {
    let size = size_of::<V::Number>() as isize;
    let (lhs, mut along, end) = (job.lhs, 0, job.depth as isize * size);
    let (mut rhs, mut held) = (job.rhs.cast::<T>(), held.cast::<[V; VECTORS]>());
    let rhs_step = if HOLDS { job.rhs_step } else { size_of::<[V; VECTORS]>() as isize };
    (0..HEIGHT).for_each(|row| prefetch_lines::<V, VECTORS>(job.out[row], 0));
    unsafe {
        let mut sums = [[V::splat(Default::default()); VECTORS]; HEIGHT];
        while along < end {
            // The usual case is unrolled, and the others are kept from it.
            if bytes == size_of::<[V; VECTORS]>() {
                for line in 0..size_of::<[V; VECTORS]>().div_ceil(CACHE_LINE) {
                    prefetch_later(wanted.wrapping_add(line * CACHE_LINE));
                }
            } else {
                let mut asked = 0;
                while asked < bytes as isize {
                    prefetch_later(wanted.wrapping_offset(asked));
                    asked = opaque(asked + CACHE_LINE as isize);
                }
            }
            wanted = wanted.wrapping_offset(pitch);
            let stop = end.min(along + turns as isize * size);
            while along < stop {
                let mut columns = sums[0];
                for v in 0..VECTORS {
                    columns[v] = T::load(rhs.add(v * V::LANES));
                }
                if HOLDS {
                    held.write(columns);
                }
                add_products(&mut sums, (&lhs, along), columns);
                (along, rhs) = (opaque(along + size), rhs.wrapping_byte_offset(rhs_step));
                held = held.wrapping_add(1);
            }
        }
        store(sums, job, None);
    }
}
