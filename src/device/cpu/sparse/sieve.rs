//! Finds two values at one place without sorting them all.
//!
//! Each key sets a few bits of one word of a Bloom filter. One that finds them all set is a suspect, and goes into a
//! second filter. Only the few keys that this one holds are sorted. Keys that are chosen to collide cost a whole sort.

use bytemuck::{cast_slice, cast_slice_mut};
use parking_lot::Mutex;

use super::super::cut::{Cut, chunks};
use super::super::prefetch::prefetch;
use super::super::simd::multiversion;
use super::{Keys, TASK};
use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::format::sparse::{BATCH, Batch, Coordinates};
use crate::memory::{Account, Buffer};
use crate::sort;
use crate::tensor::Shown;

/// At most. About one key in 500 is then a false suspect.
const KEYS_TO_A_WORD: usize = 4;
/// The first filter has so many words for each of the second's.
const COARSENESS: usize = 32;
/// Threads fill a part of the filters each, but every one of them reads all the keys.
const MOST_PARTS: usize = 4;
/// How many keys ahead a word is asked for.
const AHEAD: usize = 32;

/// A key, and the number of its value.
type Entry = [u64; 2];

/// Of the first filter.
fn words(count: usize) -> usize {
    (count / KEYS_TO_A_WORD).max(COARSENESS).next_power_of_two()
}

/// The entries take the room of the first filter.
pub fn bytes(count: usize) -> usize {
    (words(count).max(2 * count) + words(count) / COARSENESS).saturating_mul(8)
}

/// Also refuses an index outside the shape.
pub fn refuse_repeats(keys: &Keys, account: &Account) -> Result<()> {
    let Keys { coordinates, cancel, .. } = *keys;
    let sieve = Sieve { keys, words: words(coordinates.count) };
    let mut suspects = Buffer::new(account, 8 * sieve.words / COARSENESS)?;
    let mut room = Buffer::new(account, bytes(coordinates.count) - suspects.len())?;
    if !sieve.mark(&mut cast_slice_mut(&mut room)[..sieve.words], cast_slice_mut(&mut suspects))? {
        return Err(coordinates.check_indices(cancel).expect_err("an index lies outside"));
    }
    let entries = sieve
        .collect(cast_slice(&suspects), &mut cast_slice_mut(&mut room)[..coordinates.count])?;
    sort::in_stages(entries, |&[key, _]| key, cancel)?;
    for tied in entries.chunk_by_mut(|a, b| a[0] == b[0]).filter(|tied| tied.len() > 1) {
        refuse_same_places(tied, 0, coordinates, cancel)?;
    }
    Ok(())
}

/// Of entries whose indices agree before `axis`. In a vast shape, equal keys can stand for different places.
fn refuse_same_places(
    tied: &mut [Entry],
    axis: usize,
    coordinates: &Coordinates,
    cancel: &Cancel,
) -> Result<()> {
    if axis == coordinates.shape.len() {
        let value = tied.select_nth_unstable_by_key(1, |&[_, value]| value).1[1];
        let index: Vec<_> = (0..axis).map(|axis| coordinates.index(value as usize, axis)).collect();
        let detail = error!(
            Invalid,
            "value {value} is at {}, where another is too; add repeated values up first",
            Shown(&index)
        );
        return Err(detail.at("indices"));
    }
    for [key, value] in tied.iter_mut() {
        cancel.check()?;
        *key = coordinates.index(*value as usize, axis);
    }
    sort::in_stages(tied, |&[index, _]| index, cancel)?;
    let mut still_tied = tied.chunk_by_mut(|a, b| a[0] == b[0]).filter(|tied| tied.len() > 1);
    still_tied.try_for_each(|tied| refuse_same_places(tied, axis + 1, coordinates, cancel))
}

struct Sieve<'a> {
    keys: &'a Keys<'a>,
    words: usize,
}

impl Sieve<'_> {
    /// Fills both filters. Gives whether every value lies in the shape.
    fn mark(&self, seen: &mut [u64], suspects: &mut [u64]) -> Result<bool> {
        let Keys { coordinates, simd, team, cancel, .. } = *self.keys;
        let threads = team.map_or(1, |team| team.threads().min(MOST_PARTS));
        let part_words = self.words >> threads.ilog2();
        let parts = seen.chunks_mut(part_words).zip(suspects.chunks_mut(part_words / COARSENESS));
        let parts: Vec<_> = parts.map(Mutex::new).collect();
        self.keys.all(parts.len(), &|part| {
            let (seen, suspects) = &mut *parts[part].lock();
            seen.fill(0);
            suspects.fill(0);
            let (mut batch, mut hashes) = (Batch::default(), [0; BATCH]);
            let (mut own, mut spots) = ([0; BATCH], Spots::default());
            chunks(0..coordinates.count, BATCH).all(|values| {
                let Some(keys) = self.keys.of(values, &mut batch) else { return false };
                // SAFETY: the bodies are safe.
                unsafe { hash_all(simd, keys, &mut hashes) };
                let mut len = 0;
                for &hash in &hashes[..keys.len()] {
                    own[len % BATCH] = hash;
                    len += usize::from(
                        word_of(hash, self.words) & !(part_words - 1) == part * part_words,
                    );
                }
                // SAFETY: as above.
                unsafe { find_spots(simd, &own[..len], self.words, &mut spots) };
                for at in 0..len {
                    let word = |at: usize| spots.words[at] & (part_words - 1);
                    prefetch(seen.as_ptr().wrapping_add(word((at + AHEAD) % BATCH)), 0);
                    let (word, bits) = (word(at), spots.bits[at]);
                    if seen[word] & bits == bits {
                        suspects[word / COARSENESS] |= bits;
                    }
                    seen[word] |= bits;
                }
                !cancel.is_set()
            })
        })
    }

    /// The keys that the second filter holds, in any order.
    fn collect<'b>(&self, suspects: &[u64], room: &'b mut [Entry]) -> Result<&'b mut [Entry]> {
        let (tasks, simd) = (Cut::every(room.len(), TASK), self.keys.simd);
        let found = Mutex::new((room, 0));
        self.keys.all(tasks.count(), &|task| {
            let (mut batch, mut hashes, mut spots) =
                (Batch::default(), [0; BATCH], Spots::default());
            let mut own = Vec::new();
            for values in chunks(tasks.piece(task), BATCH) {
                let keys = self.keys.of(values.clone(), &mut batch).expect("they were checked");
                // SAFETY: the bodies are safe.
                unsafe {
                    hash_all(simd, keys, &mut hashes);
                    find_spots(simd, &hashes[..keys.len()], self.words / COARSENESS, &mut spots);
                }
                for (at, (&word, &bits)) in
                    spots.words.iter().zip(&spots.bits).take(keys.len()).enumerate()
                {
                    if suspects[word] & bits == bits {
                        own.push([keys[at], (values.start + at) as u64]);
                    }
                }
            }
            let (room, len) = &mut *found.lock();
            room[*len..][..own.len()].copy_from_slice(&own);
            *len += own.len();
            true
        })?;
        let (room, len) = found.into_inner();
        Ok(&mut room[..len])
    }
}

/// For each of a batch of keys, its word of a filter and its bits there.
struct Spots {
    words: [usize; BATCH],
    bits: [u64; BATCH],
}

impl Default for Spots {
    fn default() -> Self {
        Self { words: [0; BATCH], bits: [0; BATCH] }
    }
}

/// From the highest bits, so that a word of the second filter stands for neighbouring words of the first.
#[inline(always)]
fn word_of(hash: u64, words: usize) -> usize {
    (hash >> 1 >> (63 - words.trailing_zeros())) as usize
}

multiversion!(hash_all<>(keys: &[u64], hashes: &mut [u64; BATCH]) = hash_each);
multiversion!(find_spots<>(hashes: &[u64], words: usize, spots: &mut Spots) = spot_each);

#[inline(always)]
fn hash_each(keys: &[u64], hashes: &mut [u64; BATCH]) {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let stir = |bits: u64| (bits ^ bits >> 32).wrapping_mul(GOLDEN_RATIO);
    for (hash, &key) in hashes.iter_mut().zip(keys) {
        *hash = stir(stir(key));
    }
}

#[inline(always)]
fn spot_each(hashes: &[u64], words: usize, spots: &mut Spots) {
    for ((word, bits), &hash) in spots.words.iter_mut().zip(&mut spots.bits).zip(hashes) {
        let bit = |shift: u32| 1 << (hash >> shift & 63);
        (*word, *bits) = (word_of(hash, words), bit(8) | bit(14) | bit(20) | bit(26));
    }
}
