//! The one step interpreter: runs a device's kernels in order, each buffer living only from its
//! first use to its last.

use smallvec::SmallVec;

use super::Failure;
use super::arena::Arena;
use super::lowering::{Entry, Lowering};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::program::{BufferId, Output, Program, Step, Window};
use crate::tensor::{Tensor, TensorType};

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
        lower: impl FnMut(&Step, &mut Lowering<K>) -> Result<()>,
    ) -> Result<Self> {
        let Program { inputs, outputs, refusals, .. } = program;
        let lowering = Lowering::new(program, lower)?;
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
