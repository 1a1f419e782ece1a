//! The one step interpreter: runs a device's kernels in order, each buffer living only from its
//! first use to its last.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::Failure;
use super::arena::Arena;
use super::overwrite::Overwrite;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::program::{BufferId, Loop, Output, Place, Program, Step, Window};
use crate::tensor::{Tensor, TensorType};

/// A smaller result is as likely to find a fresh buffer in cache.
const WORTH_OVERWRITING: usize = 2 << 20;

/// A program on its way to being a device's own kernels.
pub struct Lowering<K> {
    sizes: Vec<usize>,
    /// Each with the buffers that it touches, windows being counted as what they look into.
    entries: Vec<(Entry<K>, SmallVec<[BufferId; 4]>)>,
    /// For each window, that buffer, and a power of two that divides its every offset there.
    windows: HashMap<BufferId, (BufferId, usize)>,
    /// By entry. Each has the entry that follows its step, once that has been lowered.
    overwrites: HashMap<usize, (Overwrite, usize)>,
}

enum Entry<K> {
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
    fn last_uses(&self, outputs: &[Output]) -> Vec<usize> {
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

/// What the interpreter needs of a device. Inputs are in place before it starts.
pub trait Machine<K> {
    fn allocate(&mut self, buffer: BufferId, bytes: usize) -> Result<(), Failure>;
    /// Gives `buffer` the memory of an `operand` of its size, which keeps its address. False if it cannot.
    fn inherit(&mut self, _buffer: BufferId, _operand: BufferId) -> bool {
        false
    }
    /// Makes `buffer` stand for the memory that starts `bytes` into `target`.
    fn point(&mut self, buffer: BufferId, target: BufferId, bytes: isize);
    fn launch(&mut self, kernel: &K) -> Result<(), Failure>;
    fn release(&mut self, buffer: BufferId) -> Result<(), Failure>;
}

enum Action<K> {
    /// Unless it can inherit from one of these operands.
    Allocate(BufferId, SmallVec<[BufferId; 2]>),
    Point {
        buffer: BufferId,
        arena: BufferId,
        offset: usize,
    },
    Launch(K),
    /// The body is the next `length` actions, none of which allocates.
    Repeat {
        turns: usize,
        windows: Vec<Window>,
        length: usize,
    },
    Release(BufferId),
}

pub struct Schedule<K> {
    actions: Vec<Action<K>>,
    pub sizes: Vec<usize>,
    inputs: Vec<TensorType>,
    pub outputs: Vec<Output>,
    refusals: Vec<Error>,
    /// The most bytes alive at once, inputs aside, if no buffer inherits.
    pub peak_bytes: usize,
}

impl<K> Schedule<K> {
    /// `lower` gets every step but the loops themselves.
    pub fn new(
        program: &Program,
        mut lower: impl FnMut(&Step, &mut Lowering<K>) -> Result<()>,
    ) -> Result<Self> {
        let Program { inputs, buffers, steps, outputs, refusals } = program;
        let mut lowering = Lowering {
            sizes: buffers.clone(),
            entries: Vec::new(),
            windows: HashMap::new(),
            overwrites: HashMap::new(),
        };
        lowering.lower_all(steps, &mut lower)?;
        let last_uses = lowering.last_uses(outputs);
        let mut deaths = vec![SmallVec::<[BufferId; 4]>::new(); lowering.entries.len()];
        for (buffer, &last) in last_uses.iter().enumerate().skip(inputs.len()) {
            if let Some(dead) = deaths.get_mut(last) {
                dead.push(buffer);
            }
        }
        let spent_operands = |entry: usize, buffer: BufferId| {
            let own = lowering.overwrites.get(&entry).filter(|(own, _)| own.result == buffer);
            own.map_or_else(SmallVec::new, |(own, end)| {
                own.operands.iter().copied().filter(|&operand| last_uses[operand] < *end).collect()
            })
        };
        let mut sizes = lowering.sizes;
        let mut born = vec![false; sizes.len()];
        born[..inputs.len()].fill(true);

        let mut actions = Vec::new();
        // The buffers that a loop's body makes share one arena, which is allocated before it.
        let (mut looped, mut open_loops, mut arena) = (Vec::new(), Vec::new(), Arena::default());
        for (index, ((entry, buffers), dead)) in
            lowering.entries.into_iter().zip(deaths).enumerate()
        {
            for buffer in buffers.into_iter().filter(|&b| !std::mem::replace(&mut born[b], true)) {
                if open_loops.is_empty() {
                    actions.push(Action::Allocate(buffer, spent_operands(index, buffer)));
                } else {
                    arena.place(buffer, sizes[buffer]);
                }
            }
            match entry {
                Entry::Kernel(kernel) if open_loops.is_empty() => {
                    actions.push(Action::Launch(kernel))
                }
                Entry::Kernel(kernel) => looped.push(Action::Launch(kernel)),
                Entry::Begin { turns, windows, .. } => {
                    open_loops.push(looped.len());
                    looped.push(Action::Repeat { turns, windows, length: 0 });
                }
                Entry::End => {
                    let (begin, end) = (open_loops.pop().expect("it has begun"), looped.len());
                    if let Action::Repeat { length, .. } = &mut looped[begin] {
                        *length = end - begin - 1;
                    }
                    if open_loops.is_empty() {
                        let (bytes, offsets) = std::mem::take(&mut arena).finish();
                        sizes.push(bytes);
                        let arena = sizes.len() - 1;
                        let point = |(buffer, offset)| Action::Point { buffer, arena, offset };
                        actions.push(Action::Allocate(arena, SmallVec::new()));
                        actions.extend(offsets.into_iter().map(point).chain(looped.drain(..)));
                        actions.push(Action::Release(arena));
                    }
                }
            }
            for buffer in dead {
                if open_loops.is_empty() {
                    actions.push(Action::Release(buffer))
                } else {
                    arena.free(buffer)
                }
            }
        }
        let peak_bytes = peak(&actions, &sizes);
        let (inputs, outputs, refusals) = (inputs.clone(), outputs.clone(), refusals.clone());
        Ok(Self { actions, sizes, inputs, outputs, refusals, peak_bytes })
    }

    pub fn kernels(&self) -> impl Iterator<Item = &K> {
        self.actions.iter().filter_map(|action| match action {
            Action::Launch(kernel) => Some(kernel),
            _ => None,
        })
    }

    /// Kernels index by these types, so a mismatch must never reach them.
    pub fn check_inputs(&self, inputs: &[Tensor]) {
        assert!(inputs.iter().map(Tensor::ty).eq(&self.inputs), "inputs differ from the plan");
    }

    pub fn can_refuse(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub fn refusal(&self, index: usize) -> Error {
        self.refusals[index].clone()
    }

    pub fn run(&self, machine: &mut impl Machine<K>, cancel: &Cancel) -> Result<(), Failure> {
        self.perform(&self.actions, machine, cancel)?;
        // A cancelled kernel stops early, so its output must not be mistaken for a result.
        Ok(cancel.check()?)
    }

    fn perform(
        &self,
        mut actions: &[Action<K>],
        machine: &mut impl Machine<K>,
        cancel: &Cancel,
    ) -> Result<(), Failure> {
        while let Some(action) = actions.split_off_first() {
            cancel.check()?;
            match action {
                Action::Allocate(buffer, operands) => {
                    if !operands.iter().any(|&operand| machine.inherit(*buffer, operand)) {
                        machine.allocate(*buffer, self.sizes[*buffer])?
                    }
                }
                Action::Point { buffer, arena, offset } => {
                    machine.point(*buffer, *arena, *offset as isize);
                }
                Action::Launch(kernel) => machine.launch(kernel)?,
                Action::Repeat { turns, windows, length } => {
                    let body = actions.split_off(..*length).expect("the body follows");
                    for turn in 0..*turns {
                        for Window { buffer, target, walk } in windows {
                            let elements = target.offset + walk.offsets(turn)[0];
                            machine.point(
                                *buffer,
                                target.buffer,
                                elements * target.dtype.size() as isize,
                            );
                        }
                        self.perform(body, machine, cancel)?;
                    }
                }
                Action::Release(buffer) => machine.release(*buffer)?,
            }
        }
        Ok(())
    }
}

fn peak<K>(actions: &[Action<K>], sizes: &[usize]) -> usize {
    let (mut bytes, mut peak) = (0u128, 0);
    for action in actions {
        match action {
            Action::Allocate(buffer, _) => bytes += sizes[*buffer] as u128,
            Action::Release(buffer) => bytes -= sizes[*buffer] as u128,
            _ => {}
        }
        peak = peak.max(bytes);
    }
    peak.try_into().unwrap_or(usize::MAX)
}
