//! Drops the steps, and the buffers, that no output depends on.

use super::{BufferId, Program, Step};

pub fn prune(program: &mut Program) {
    // Most requests make nothing but their result.
    let is_result = |buffer| program.outputs.first().is_some_and(|output| output.buffer == buffer);
    if (program.inputs.len()..program.buffers.len()).all(is_result) {
        return;
    }
    let mut graph = Dependencies {
        homes: (0..program.buffers.len()).collect(),
        sources: vec![Vec::new(); program.buffers.len()],
    };
    graph.add(&program.steps);
    let mut needed = vec![false; program.buffers.len()];
    let mut pending: Vec<_> = program.outputs.iter().map(|output| output.buffer).collect();
    while let Some(buffer) = pending.pop() {
        if !std::mem::replace(&mut needed[buffer], true) {
            pending.extend(&graph.sources[buffer]);
        }
    }
    let is_needed = |buffer: BufferId| needed[graph.homes[buffer]];
    sweep(&mut program.steps, &is_needed);
    for (buffer, bytes) in program.buffers.iter_mut().enumerate().skip(program.inputs.len()) {
        *bytes *= usize::from(is_needed(buffer));
    }
}

struct Dependencies {
    /// For a window, the buffer that it looks into, and otherwise the buffer itself.
    homes: Vec<BufferId>,
    /// What the steps that write each buffer read.
    sources: Vec<Vec<BufferId>>,
}

impl Dependencies {
    fn add(&mut self, steps: &[Step]) {
        for step in steps {
            if let Step::Loop(repeated) = step {
                for window in &repeated.windows {
                    self.homes[window.buffer] = self.homes[window.target.buffer];
                }
                self.add(&repeated.body);
            } else if let Some((written, read)) = step.places().split_last() {
                let homes = read.iter().map(|place| self.homes[place.buffer]);
                self.sources[self.homes[written.buffer]].extend(homes);
            }
        }
    }
}

fn sweep(steps: &mut Vec<Step>, is_needed: &impl Fn(BufferId) -> bool) {
    steps.retain_mut(|step| match step {
        Step::Loop(repeated) => {
            repeated.windows.retain(|window| is_needed(window.buffer));
            sweep(&mut repeated.body, is_needed);
            !repeated.body.is_empty()
        }
        other => other.places().last().is_some_and(|written| is_needed(written.buffer)),
    });
}
