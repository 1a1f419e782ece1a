//! The best keys of one row so far. A bar keeps most keys from being looked at singly.

use wide::i8x16;

use super::super::Simd;
use super::super::simd::multiversion;
use super::keys::Key;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::sort;

/// Keys that are tested together.
const BLOCK: usize = 16;

pub struct Best<'a, K: Key> {
    k: usize,
    candidates: &'a mut [K::Candidate],
    held: usize,
    /// The worst key that may still be wanted, if any may.
    bar: Option<K>,
    /// Whether so many keys are expected to pass the bar that it should first be raised.
    is_crowded: bool,
}

/// The candidates that a row of `len` needs room for.
pub fn room(k: usize, len: usize) -> usize {
    (2 * k).max(64).min(len) + BLOCK
}

impl<'a, K: Key> Best<'a, K> {
    /// There is [`room`] in `candidates`.
    pub fn new(k: usize, candidates: &'a mut [K::Candidate]) -> Self {
        Self { k, candidates, held: 0, bar: Some(K::WORST), is_crowded: true }
    }

    /// Takes the row's next keys, from index `first` on. `spare` is at least half as long.
    pub fn offer(&mut self, simd: Simd, keys: &[K], first: usize, spare: &mut [K]) {
        #[inline(always)]
        fn take<K: Key>(best: &mut Best<K>, keys: &[K], first: usize, spare: &mut [K]) {
            if best.is_crowded {
                best.bar = best.bar.min(Some(bound(keys, best.k, spare)));
            }
            let (blocks, rest) = keys.as_chunks::<BLOCK>();
            let mut last = [K::WORST; BLOCK];
            match keys.last_chunk() {
                Some(whole) => last = *whole,
                None => last[BLOCK - rest.len()..].copy_from_slice(rest),
            }
            let mut passed = 0;
            for (index, block) in blocks.iter().enumerate() {
                passed += best.take_block(block, 0, first + index * BLOCK);
            }
            passed += best.take_block(&last, BLOCK - rest.len(), first + blocks.len() * BLOCK);
            best.is_crowded = passed > best.k;
        }
        multiversion!(vectors<K: Key>(best: &mut Best<K>, keys: &[K], first: usize, spare: &mut [K]) = take);
        // SAFETY: the body has no conditions.
        unsafe { vectors(simd, self, keys, first, spare) }
    }

    /// Takes all but so many `skipped` keys, and gives the number that passed.
    #[inline(always)]
    fn take_block(&mut self, keys: &[K; BLOCK], skipped: usize, first: usize) -> usize {
        let Some(bar) = self.bar else { return 0 };
        let mut passes = [0; BLOCK];
        for lane in 0..BLOCK {
            passes[lane] = -i8::from(keys[lane] <= bar);
        }
        let (before, mut passing) = (self.held, i8x16::new(passes).to_bitmask() >> skipped);
        if passing == 0 {
            return 0;
        }
        while passing != 0 {
            let at = passing.trailing_zeros() as usize;
            self.candidates[self.held] = keys[skipped + at].at(first + at);
            (self.held, passing) = (self.held + 1, passing & (passing - 1));
        }
        let passed = self.held - before;
        if self.held + BLOCK > self.candidates.len() {
            self.drop_losers();
        }
        passed
    }

    #[inline(never)]
    fn drop_losers(&mut self) {
        let (_, &mut last, _) = self.candidates[..self.held].select_nth_unstable(self.k - 1);
        // A later tie would lose.
        (self.held, self.bar) = (self.k, self.bar.min(K::split(last).0.before()));
    }

    /// The best in their order, after which it starts on another row.
    pub fn finish(&mut self, cancel: &Cancel) -> Result<&[K::Candidate]> {
        if self.held > self.k + 2 * BLOCK {
            self.drop_losers();
        }
        sort::in_stages(&mut self.candidates[..self.held], |&own| own, cancel)?;
        (self.held, self.bar, self.is_crowded) = (0, Some(K::WORST), true);
        Ok(&self.candidates[..self.k])
    }
}

/// A key that at least `k` of these are as good as. They are dealt into twice as many groups, and the `k`th
/// of the groups' best is seldom much worse than the `k`th of all.
#[inline(always)]
fn bound<K: Key>(keys: &[K], k: usize, spare: &mut [K]) -> K {
    let groups = (2 * k).next_multiple_of(BLOCK);
    if keys.len() < 2 * groups {
        return K::WORST;
    }
    let (blocks, leaders) = (keys.as_chunks::<BLOCK>().0, &mut spare[..groups]);
    for (first, leaders) in leaders.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        let mut least = [K::WORST; BLOCK];
        for block in blocks[first..].iter().step_by(groups / BLOCK) {
            for lane in 0..BLOCK {
                least[lane] = least[lane].min(block[lane]);
            }
        }
        *leaders = least;
    }
    let Ok(few) = <&[K; BLOCK]>::try_from(&*leaders) else {
        return *leaders.select_nth_unstable(k - 1).1;
    };
    // Counting has no branch to mispredict.
    let mut as_good = [0u32; BLOCK];
    for &other in few {
        for lane in 0..BLOCK {
            as_good[lane] += u32::from(other <= few[lane]);
        }
    }
    let mut bound = K::WORST;
    for lane in 0..BLOCK {
        bound = bound.min(if as_good[lane] >= k as u32 { few[lane] } else { K::WORST });
    }
    bound
}
