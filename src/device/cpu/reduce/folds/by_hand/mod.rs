//! Loops of their own, nearly all written in registers, for the folds whose arithmetic would otherwise fall behind memory.

mod along;
pub mod complex;
mod down;
mod extreme;
pub mod leaders;
pub mod logsumexp;
mod nansum;
pub mod product;
mod run;
pub mod shares;
mod squares;
pub mod total;
mod variance;

pub use along::along;
pub use down::down;

/// Joins the upper half of the numbers to the lower, until one is left.
#[inline(always)]
fn halve<T: Copy>(numbers: &mut [T], join: impl Fn(T, T) -> T) -> T {
    for half in [8, 4, 2, 1] {
        for lane in 0..if half < numbers.len() { half } else { 0 } {
            numbers[lane] = join(numbers[lane], numbers[lane + half]);
        }
    }
    numbers[0]
}
