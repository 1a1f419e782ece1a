//! Each reduction of terms that are all at hand. These guard against overflow and rounding as the folds of
//! the same names do, but need no state that can be merged.

use super::super::super::bundle::{Bundle, each, sum_of};
use super::super::super::elementary::log1p;
use super::super::super::floats::{Floats, LOW_BITS, Wide};
use super::super::folds::{EXP_UNIT, LEAST_SCALE, Scaled, Shares, Tally, Total, two_to};
use super::walk::Terms;
use crate::program::{Fold, Method};

pub trait Formula: Copy {
    fn new(method: &Method) -> Self;
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide;

    /// How often `of` goes through the terms, as a rule.
    fn passes<V: Bundle>() -> usize {
        1
    }
}

#[derive(Clone, Copy)]
pub struct Sum<const SKIPS_NAN: bool> {
    mean: bool,
}

impl<const SKIPS_NAN: bool> Formula for Sum<SKIPS_NAN> {
    fn new(method: &Method) -> Self {
        Self { mean: method.fold == Fold::Mean }
    }

    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        let (mut total, mut count) = (Total::<V>::new(), V::splat(0.0));
        for mut block in terms.blocks(Floats::splat(if SKIPS_NAN { f64::NAN } else { 0.0 })) {
            if SKIPS_NAN {
                count = count + sum_of(each!(block, |x| V::splat(1.0).without(x.where_nan())));
                block = each!(block, |x| x.without(x.where_nan()));
            }
            total.add(each!(block, |x| x.widen()));
        }
        let count = if SKIPS_NAN { count.widen() } else { Floats::splat(terms.len() as f64) };
        if self.mean { total.value() / count } else { total.value() }
    }
}

#[derive(Clone, Copy)]
pub struct NonZero(Tally);

impl Formula for NonZero {
    fn new(method: &Method) -> Self {
        Self(Tally::for_fold(method.fold).expect("the fold is a count"))
    }

    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        let (zero, one) = (V::splat(0.0), V::splat(1.0));
        let mut trues = zero;
        for block in terms.blocks(zero) {
            trues = trues + sum_of(each!(block, |x| one.without(x.equals(zero))));
        }
        match self.0 {
            Tally::Number => trues.widen(),
            Tally::Any => trues.min(one).widen(),
            Tally::All => trues.equals(V::splat(terms.len() as f64)).and(one).widen(),
        }
    }
}

#[inline(always)]
fn worst<V: Bundle, const MAX: bool>() -> V {
    Floats::splat(if MAX { f64::NEG_INFINITY } else { f64::INFINITY })
}

/// Passes over a challenger that is NaN.
#[inline(always)]
fn better<V: Bundle, const MAX: bool>(challenger: V, holder: V) -> V {
    if MAX { challenger.max(holder) } else { challenger.min(holder) }
}

/// The extreme, or NaN if any term is.
#[inline(always)]
fn best_of<V: Bundle, const MAX: bool>(terms: &mut impl Terms<V>) -> V {
    let (mut best, mut has_nan) = (worst::<V, MAX>(), V::splat(0.0));
    for [a, b, c, d] in terms.blocks(best) {
        let pairs = (better::<V, MAX>(a, b), better::<V, MAX>(c, d));
        best = better::<V, MAX>(better::<V, MAX>(pairs.0, pairs.1), best);
        has_nan = has_nan.or(a.either_is_nan(b).or(c.either_is_nan(d)));
    }
    has_nan.pick(Floats::splat(f64::NAN), best)
}

#[derive(Clone, Copy)]
pub struct Extreme<const MAX: bool, const SKIPS_NAN: bool>;

impl<const MAX: bool, const SKIPS_NAN: bool> Formula for Extreme<MAX, SKIPS_NAN> {
    fn new(_: &Method) -> Self {
        Self
    }

    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        if !SKIPS_NAN {
            return best_of::<V, MAX>(terms).widen();
        }
        let nan = V::splat(f64::NAN);
        let (mut best, mut only_nan) = (worst::<V, MAX>(), nan.where_nan());
        for block in terms.blocks(nan) {
            each!(block, |x| (best, only_nan) =
                (better::<V, MAX>(x, best), only_nan.and(x.where_nan())));
        }
        only_nan.pick(nan, best).widen()
    }
}

#[derive(Clone, Copy)]
pub struct ArgExtreme<const MAX: bool, const SKIPS_NAN: bool>;

impl<const MAX: bool, const SKIPS_NAN: bool> Formula for ArgExtreme<MAX, SKIPS_NAN> {
    fn new(_: &Method) -> Self {
        Self
    }

    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        let (zero, one) = (V::splat(0.0), V::splat(1.0));
        let (mut best, mut found, mut position, mut has_nan) =
            (worst::<V, MAX>(), zero, zero, zero);
        for block @ [a, b, c, d] in terms.blocks(best) {
            has_nan = has_nan.or(a.either_is_nan(b).or(c.either_is_nan(d)));
            each!(block, |x| {
                let wins = if MAX { x.exceeds(best) } else { best.exceeds(x) };
                // Positions only grow.
                found = position.and(wins).max(found);
                (best, position) = (better::<V, MAX>(x, best), position + one);
            });
        }
        if SKIPS_NAN && has_nan.and(best.equals(worst::<V, MAX>())).any() {
            // No term has won in these lanes, so the first that is not NaN does. -1 says that there is none.
            let (mut leading_nans, mut only_nan) = (zero, zero.equals(zero));
            for block in terms.blocks(V::splat(f64::NAN)) {
                each!(block, |x| {
                    only_nan = only_nan.and(x.where_nan());
                    leading_nans = leading_nans + only_nan.and(one);
                });
            }
            let first = only_nan.pick(V::splat(-1.0), leading_nans);
            found = best.equals(worst::<V, MAX>()).pick(first, found);
        } else if !SKIPS_NAN && has_nan.any() {
            let (mut before_nan, mut seen) = (zero, zero);
            for block in terms.blocks(zero) {
                each!(block, |x| {
                    seen = seen.or(x.where_nan());
                    before_nan = before_nan + one.without(seen);
                });
            }
            found = has_nan.pick(before_nan, found);
        }
        found.widen()
    }
}

#[derive(Clone, Copy)]
pub struct Variance<const SKIPS_NAN: bool> {
    ddof: f64,
    root: bool,
}

impl<const SKIPS_NAN: bool> Variance<SKIPS_NAN> {
    /// A term that does not count lies at the centre, and so adds nothing.
    #[inline(always)]
    fn counted<V: Bundle>(term: V, centre: V) -> V {
        if SKIPS_NAN { term.where_nan().pick(centre, term) } else { term }
    }
}

impl<const SKIPS_NAN: bool> Formula for Variance<SKIPS_NAN> {
    fn new(method: &Method) -> Self {
        let Fold::Variance { ddof, root } = method.fold else { unreachable!() };
        Self { ddof, root }
    }

    fn passes<V: Bundle>() -> usize {
        1 + usize::from(V::IS_WIDE) + usize::from(SKIPS_NAN)
    }

    /// From the distances to a centre: one of the terms, or for `float64` nearly the mean.
    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        let (zero, one) = (V::splat(0.0), V::splat(1.0));
        let (mut count, mut centre) = (V::splat(terms.len() as f64), terms.first());
        if SKIPS_NAN {
            count = zero;
            for block in terms.blocks(V::splat(f64::NAN)) {
                count = count + sum_of(each!(block, |x| one.without(x.where_nan())));
                each!(block, |x| centre = Self::counted(centre, x));
            }
            centre = Self::counted(centre, zero);
        }
        let mut freedom = (count.widen() - Floats::splat(self.ddof)).max(zero.widen());
        if SKIPS_NAN {
            freedom = freedom.equals(zero.widen()).pick(Floats::splat(f64::NAN), freedom);
            // With a negative `ddof`, no terms still have a variance, of zero.
            count = count.max(one);
        }
        if V::IS_WIDE {
            // Scaled down, so that the centre is finite whenever the terms are.
            let scale = 0.5 / terms.len().next_power_of_two() as f64;
            let (first, mut sum) = (centre * V::splat(scale), zero);
            for block in terms.blocks(centre) {
                sum = sum
                    + sum_of(each!(block, |x| Self::counted(x, centre) * V::splat(scale) - first));
            }
            centre = (first + sum * (one / count)) * V::splat(1.0 / scale);
        }
        let (mut sum, mut squares) = (zero.widen(), Total::<V>::new());
        for block in terms.blocks(centre) {
            let distances = each!(block, |x| Self::counted(x, centre).widen() - centre.widen());
            sum = sum + sum_of(distances);
            squares.add_squares(distances);
        }
        let (zero, count, squares) = (zero.widen(), count.widen(), squares.value());
        let variance = if V::IS_WIDE {
            let excess = (sum * (one.widen() / count) * sum).min(Floats::splat(f64::MAX));
            zero.max(squares - excess) / freedom
        } else {
            (squares * count - sum * sum) / (count * freedom)
        };
        if self.root { variance.root() } else { variance }
    }
}

#[inline(always)]
fn powers_of_two<V: Wide>(exponent: V) -> V {
    (exponent + Floats::splat(LOW_BITS + 1023.0)).raise_exponent()
}

#[derive(Clone, Copy)]
pub struct Squares {
    root: bool,
}

impl Formula for Squares {
    fn new(method: &Method) -> Self {
        Self { root: method.fold == Fold::Squares { root: true } }
    }

    fn passes<V: Bundle>() -> usize {
        1 + usize::from(V::IS_WIDE)
    }

    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        let (zero, one) = (V::splat(0.0), V::Wide::splat(1.0));
        let mut unit = one;
        if V::IS_WIDE {
            let mut largest = zero;
            for block in terms.blocks(zero) {
                let [a, b, c, d] = each!(block, |x| x.and(V::splat(f64::INFINITY)));
                largest = largest.max(a.max(b).max(c.max(d)));
            }
            unit = largest.widen().clamp(two_to(LEAST_SCALE), two_to(1022));
        }
        let (mut total, inverse) = (Total::<V>::new(), one / unit);
        for block in terms.blocks(zero) {
            total.add_squares(each!(block, |x| x.widen() * inverse));
        }
        if self.root { total.value().root() * unit } else { total.value() * unit * unit }
    }
}

#[derive(Clone, Copy)]
pub struct Product;

impl Formula for Product {
    fn new(_: &Method) -> Self {
        Self
    }

    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        // So few `float32` cannot leave the range of `float64`.
        if !V::IS_WIDE && terms.len() <= 6 {
            let mut product = V::Wide::splat(1.0);
            for block in terms.blocks(Floats::splat(1.0)) {
                let [a, b, c, d] = each!(block, |x| x.widen());
                product = product * ((a * b) * (c * d));
            }
            return product;
        }
        let mut product = Scaled::<V>::new();
        for block in terms.blocks(Floats::splat(1.0)) {
            product.multiply(block);
        }
        let (mantissa, exponent) = (product.mantissa, product.gains.exponent());
        let last = exponent.clamp(-1022.0, 1023.0);
        mantissa * powers_of_two((exponent - last).clamp(-900.0, 1023.0)) * powers_of_two(last)
    }
}

#[derive(Clone, Copy)]
pub struct LogSumExp;

impl Formula for LogSumExp {
    fn new(_: &Method) -> Self {
        Self
    }

    fn passes<V: Bundle>() -> usize {
        2
    }

    #[inline(always)]
    fn of<V: Bundle>(self, terms: &mut impl Terms<V>) -> V::Wide {
        let peak = best_of::<V, true>(terms);
        let mut shares = Shares::new(peak, terms.len());
        for block in terms.blocks(worst::<V, true>()) {
            shares.add(block);
        }
        let excess = (shares.ties - V::splat(1.0)).widen() + shares.rest * Floats::splat(EXP_UNIT);
        let total = peak.widen() + log1p::<V::Number, _>(excess);
        peak.widen().where_nan().pick(Floats::splat(f64::NAN), total)
    }
}
