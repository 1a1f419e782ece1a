//! Norms of any order, as sums of powers relative to the greatest, which cannot overflow.

use super::super::super::elementary::power_of_ratio;
use super::super::fold::Fold;
use super::super::group::Group;
use super::extreme::{better, updated};
use super::pick;
use super::sum::{add_compensated, settle};

/// Whether the power is a few multiplications and perhaps a square root, as the usual ones are.
pub fn is_simple(power: f64) -> bool {
    power.abs() < 8.0 && (2.0 * power).fract() == 0.0
}

#[derive(Clone, Copy)]
pub struct PowerNorm<const IS_SIMPLE: bool> {
    power: f64,
    /// Twice its size, if it is simple.
    halves: u64,
}

impl<const IS_SIMPLE: bool> PowerNorm<IS_SIMPLE> {
    pub fn new(power: f64) -> Self {
        Self { power, halves: (2.0 * power.abs()) as u64 }
    }

    /// Magnitudes in the order of their powers, and back.
    #[inline(always)]
    fn ranked(self, magnitude: f64) -> f64 {
        magnitude * 1f64.copysign(self.power)
    }

    /// The power of a magnitude, over that of a `lead` whose power is no less.
    #[inline(always)]
    fn weight(self, magnitude: f64, lead: f64) -> f64 {
        let rises = self.power > 0.0;
        let (small, large) = (pick(rises, magnitude, lead), pick(rises, lead, magnitude));
        let weight = if IS_SIMPLE {
            let (ratio, has) = (small / large, |bit: u64| self.halves & bit != 0);
            let square = ratio * ratio;
            (pick(has(1), ratio.sqrt(), 1.0) * pick(has(2), ratio, 1.0))
                * (pick(has(4), square, 1.0) * pick(has(8), square * square, 1.0))
        } else {
            pick(
                (small == 0.0) | (large == f64::INFINITY),
                0.0,
                power_of_ratio(magnitude, lead, self.power),
            )
        };
        pick(magnitude == lead, 1.0, weight)
    }

    #[inline(always)]
    fn relative_to(self, lead: f64, (own, sum, lost): (f64, f64, f64)) -> (f64, f64) {
        let weight = self.weight(own, lead);
        (sum * weight, lost * weight)
    }
}

impl<const IS_SIMPLE: bool> Fold for PowerNorm<IS_SIMPLE> {
    type Item = f64;
    /// The magnitude with the greatest power, and a compensated sum of powers relative to that.
    type State = (f64, f64, f64);
    type Output = f64;
    const SEES_NAN: bool = false;

    #[inline(always)]
    fn identity(self) -> Self::State {
        (pick(self.power > 0.0, 0.0, f64::INFINITY), 0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<f64>) -> Self::State {
        let best = group.join(f64::NEG_INFINITY, |x| self.ranked(x), updated::<f64, true>);
        let lead = self.ranked(updated::<f64, true>(self.ranked(state.0), best));
        let powers = group.compensated_sum(
            #[inline(always)]
            |x| self.weight(x, lead),
        );
        let (sum, lost) = add_compensated(self.relative_to(lead, state), powers);
        (lead, sum, lost)
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        let lead = self.ranked(better::<f64, true>(self.ranked(a.0), self.ranked(b.0)));
        let (sum, lost) = add_compensated(self.relative_to(lead, a), self.relative_to(lead, b));
        (lead, sum, lost)
    }

    fn finish(self, (lead, sum, lost): Self::State) -> f64 {
        let sum = settle(sum, lost);
        let root = sum.powf(self.power.recip());
        match root.is_normal() {
            _ if lead.is_nan() => f64::NAN,
            true => lead * root,
            false => (lead.ln() + sum.ln() / self.power).exp(),
        }
    }
}
