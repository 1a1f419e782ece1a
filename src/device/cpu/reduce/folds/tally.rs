//! Counts of the elements that are not zero, from their bits.

use std::ops::BitAnd;

use super::super::fold::Fold;
use super::super::group::Group;
use crate::program;
use crate::tensor::{DType, Element};

/// What is wanted of such a count.
#[derive(Clone, Copy)]
pub enum Tally {
    Number,
    Any,
    All,
}

impl Tally {
    pub fn for_fold(fold: program::Fold) -> Option<Self> {
        match fold {
            program::Fold::Count => Some(Self::Number),
            program::Fold::Any => Some(Self::Any),
            program::Fold::All => Some(Self::All),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn of<T: PartialEq + From<bool>>(self, trues: T, seen: T) -> T {
        match self {
            Self::Number => trues,
            Self::Any => (trues != false.into()).into(),
            Self::All => (trues == seen).into(),
        }
    }
}

/// Of so many real elements as wide as `T`, which all count.
#[derive(Clone, Copy)]
pub struct NonZero<T> {
    tally: Tally,
    terms: u32,
    /// All but a float's sign.
    telling_bits: T,
}

impl<T: Element> NonZero<T> {
    pub fn new(tally: Tally, terms: usize, input: DType) -> Self {
        let ignored = 64 - 8 * size_of::<T>() + usize::from(input.is_inexact());
        Self { tally, terms: terms as u32, telling_bits: (u64::MAX >> ignored).cast() }
    }
}

impl<T: Element + BitAnd<Output = T>> Fold for NonZero<T> {
    type Item = T;
    type State = (u32,);
    type Output = u32;
    const READS_BITS: bool = true;
    const TAKES_MASK: bool = false;

    #[inline(always)]
    fn identity(self) -> (u32,) {
        (0,)
    }

    #[inline(always)]
    fn absorb(self, state: (u32,), group: &impl Group<T>) -> (u32,) {
        self.merge(state, (group.count_if(|x| x & self.telling_bits != T::zeroed()) as u32,))
    }

    #[inline(always)]
    fn merge(self, a: (u32,), b: (u32,)) -> (u32,) {
        (a.0.wrapping_add(b.0),)
    }

    #[inline(always)]
    fn finish(self, (trues,): (u32,)) -> u32 {
        self.tally.of(trues, self.terms)
    }
}
