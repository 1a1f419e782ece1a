//! Collects the kernels that a device makes of a program's steps, with the buffers that each touches.

use super::arena::Arena;
use super::overwrite::Overwrite;
use crate::error::Result;
use crate::program::{BufferId, Loop, Output, Place, Program, Step, Window};
use smallvec::SmallVec;
use std::collections::HashMap;

/// A smaller result is as likely to find a fresh buffer in cache.
const WORTH_OVERWRITING: usize = 2 << 20;

/// A program on its way to being a device's own kernels.
pub struct Lowering<K> {
    pub(super) sizes: Vec<usize>,
    /// Each with the buffers that it touches, windows being counted as what they look into.
    pub(super) entries: Vec<(Entry<K>, SmallVec<[BufferId; 4]>)>,
    /// For each window, that buffer, and a power of two that divides its every offset there.
    windows: HashMap<BufferId, (BufferId, usize)>,
    /// By entry. Each has the entry that follows its step, once that has been lowered.
    pub(super) overwrites: HashMap<usize, (Overwrite, usize)>,
}

pub(super) enum Entry<K> {
    Kernel(K),
    /// `end` is the index of the matching entry.
    Begin {
        turns: usize,
        windows: Vec<Window>,
        end: usize,
    },
    End,
}

impl<K> Lowering<K> {
    /// `lower` gets every step but the loops themselves.
    pub(super) fn new(
        program: &Program,
        mut lower: impl FnMut(&Step, &mut Self) -> Result<()>,
    ) -> Result<Self> {
        let mut lowering = Self {
            sizes: program.buffers.clone(),
            entries: Vec::new(),
            windows: HashMap::new(),
            overwrites: HashMap::new(),
        };
        lowering.lower_all(&program.steps, &mut lower)?;
        Ok(lowering)
    }

    /// A buffer that the program does not know of.
    pub fn scratch(&mut self, bytes: usize) -> BufferId {
        self.sizes.push(bytes);
        self.sizes.len() - 1
    }

    /// How many there are so far.
    pub fn kernels(&self) -> usize {
        self.entries.len()
    }

    pub fn size(&self, buffer: BufferId) -> usize {
        self.sizes[buffer]
    }

    /// Whether the buffer always starts on a multiple of `bytes`, a small power of two.
    pub fn is_aligned(&self, buffer: BufferId, bytes: usize) -> bool {
        self.home(buffer).1 >= bytes
    }

    fn home(&self, buffer: BufferId) -> (BufferId, usize) {
        self.windows.get(&buffer).copied().unwrap_or((buffer, Arena::ALIGNMENT))
    }

    /// Adds a kernel that touches `places`, and perhaps a scratch buffer of its own.
    pub fn push(&mut self, kernel: K, places: &[Place], scratch: Option<BufferId>) {
        let buffers = places.iter().map(|place| self.home(place.buffer).0).chain(scratch).collect();
        self.entries.push((Entry::Kernel(kernel), buffers));
    }

    /// Of the kernel that was pushed last.
    pub fn allow(&mut self, mut overwrite: Overwrite) {
        let bytes = self.sizes[overwrite.result];
        overwrite.operands.retain(|own| self.sizes[*own] == bytes && bytes >= WORTH_OVERWRITING);
        if !overwrite.operands.is_empty() {
            self.overwrites.insert(self.entries.len() - 1, (overwrite, 0));
        }
    }

    /// Makes the promises of a step's kernels, which begin at `first`, hold to its end.
    fn end_step(&mut self, first: usize) {
        let end = self.entries.len();
        for index in first..end {
            let Some((mut overwrite, _)) = self.overwrites.remove(&index) else { continue };
            for later in index + 1..end {
                let promise = self.overwrites.get(&later).map(|own| &own.0);
                overwrite.heed(&self.entries[later].1, promise);
            }
            self.overwrites.insert(index, (overwrite, end));
        }
    }

    fn lower_all(
        &mut self,
        steps: &[Step],
        lower: &mut impl FnMut(&Step, &mut Self) -> Result<()>,
    ) -> Result<()> {
        for step in steps {
            let Step::Loop(Loop { turns, windows, body }) = step else {
                let first = self.entries.len();
                lower(step, self)?;
                self.end_step(first);
                continue;
            };
            for Window { buffer, target, walk } in windows {
                let (home, alignment) = self.home(target.buffer);
                let moves = walk.iter().fold(target.offset, |all, axis| all | axis.strides[0]);
                let bytes = (moves * target.dtype.size() as isize) as usize | alignment;
                self.windows.insert(*buffer, (home, 1 << bytes.trailing_zeros()));
            }
            let begin = self.entries.len();
            self.entries.push((Entry::End, SmallVec::new()));
            self.lower_all(body, lower)?;
            let homes: SmallVec<_> = windows.iter().map(|own| self.home(own.buffer).0).collect();
            let (windows, end) = (windows.clone(), self.entries.len());
            self.entries[begin] = (Entry::Begin { turns: *turns, windows, end }, homes.clone());
            self.entries.push((Entry::End, homes));
        }
        Ok(())
    }

    /// The entry after which each buffer is dead, or `usize::MAX` if it is unused or one of the `outputs`. What is
    /// made before a loop and used in it lives to the loop's end.
    pub(super) fn last_uses(&self, outputs: &[Output]) -> Vec<usize> {
        let mut lives = vec![(usize::MAX, usize::MAX); self.sizes.len()];
        let mut open_loops = Vec::new();
        for (index, (entry, buffers)) in self.entries.iter().enumerate() {
            for &buffer in buffers {
                let first = lives[buffer].0.min(index);
                let entered_since = open_loops.iter().find(|&&(begin, _)| begin > first);
                lives[buffer] = (first, entered_since.map_or(index, |&(_, end)| end));
            }
            match entry {
                Entry::Begin { end, .. } => open_loops.push((index, *end)),
                Entry::End => _ = open_loops.pop(),
                Entry::Kernel(_) => {}
            }
        }
        outputs.iter().for_each(|output| lives[output.buffer].1 = usize::MAX);
        lives.into_iter().map(|(_, last)| last).collect()
    }
}
