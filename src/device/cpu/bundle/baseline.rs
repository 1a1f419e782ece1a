//! Eight lanes, in the registers that every CPU has.

use bytemuck::cast;
use wide::{f32x4, f64x2};

use super::super::floats::Several;
use super::{BLOCK, Bundle, row_at};

pub const LANES: usize = 8;

pub type F32x8 = Several<f32x4, 2>;
pub type F64x8 = Several<f64x2, 4>;

// SAFETY, of every block below: as `load_across` requires.

impl Bundle for F32x8 {
    type Wide = F64x8;
    type Doubles = F64x8;

    #[inline(always)]
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
        let row =
            |row: usize| unsafe { row_at(first, pitch, row).cast::<f32x4>().read_unaligned() };
        let low = f32x4::transpose([row(0), row(1), row(2), row(3)]);
        let high = f32x4::transpose([row(4), row(5), row(6), row(7)]);
        std::array::from_fn(|term| Several([low[term], high[term]]))
    }

    #[inline(always)]
    unsafe fn store_across([a, b, c, d]: [Self; BLOCK], first: *mut u8, pitch: usize) {
        for half in 0..2 {
            let rows = f32x4::transpose([a.0[half], b.0[half], c.0[half], d.0[half]]);
            for (row, &values) in rows.iter().enumerate() {
                unsafe {
                    row_at(first, pitch, 4 * half + row).cast::<f32x4>().write_unaligned(values)
                };
            }
        }
    }

    #[inline(always)]
    fn widen(self) -> F64x8 {
        Several(cast(cast::<_, [f32; LANES]>(self.0).map(f64::from)))
    }
}

impl Bundle for F64x8 {
    type Wide = Self;
    type Doubles = F64x8;

    #[inline(always)]
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
        let mut block = [[0.0; LANES]; BLOCK];
        for lane in 0..LANES {
            let row = unsafe { row_at(first, pitch, lane).cast::<[f64; BLOCK]>().read_unaligned() };
            block.iter_mut().zip(row).for_each(|(terms, own)| terms[lane] = own);
        }
        let [a, b, c, d] = block;
        [Several(cast(a)), Several(cast(b)), Several(cast(c)), Several(cast(d))]
    }

    #[inline(always)]
    unsafe fn store_across([a, b, c, d]: [Self; BLOCK], first: *mut u8, pitch: usize) {
        let [a, b, c, d]: [[f64; LANES]; BLOCK] = cast([a.0, b.0, c.0, d.0]);
        for lane in 0..LANES {
            unsafe {
                row_at(first, pitch, lane)
                    .cast::<[f64; BLOCK]>()
                    .write([a[lane], b[lane], c[lane], d[lane]])
            };
        }
    }

    #[inline(always)]
    fn widen(self) -> Self {
        self
    }
}
