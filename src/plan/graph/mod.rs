//! Plans a graph: every node goes through the same planners as its own route, into one program.
//!
//! Elementwise nodes only build an [`Expr`](crate::program::Expr), which is computed when something
//! needs it in memory. All nodes are planned, and so checked. The builder then drops the unused ones.

mod elementwise;
pub mod gather;
mod nodes;
mod operator;
mod planner;
pub(super) mod scan;
pub(super) mod shaping;
mod value;

use std::collections::HashSet;

pub use elementwise::Elementwise;
pub use operator::Operator;
pub(super) use planner::{Planner, defined_twice};
pub use scan::Direction;
pub use shaping::Shaping;
pub(super) use value::{Typing, Value};

use super::{Context, Planning};
use crate::error::{At, Result};
use crate::program::Program;
use crate::tensor::{Scalar, TensorType};

#[derive(Clone, Debug, Hash)]
pub enum Argument {
    Name(String),
    /// Which behaves as a Python scalar does in NumPy.
    Number(Scalar),
    Truth(bool),
}

#[derive(Debug, Hash)]
pub enum Node {
    Apply {
        operator: Operator,
        inputs: Vec<Argument>,
        /// The operator's further tensors, which attributes name.
        extras: Vec<(&'static str, Argument)>,
        outputs: Vec<String>,
    },
    Scan(Scan),
}

#[derive(Debug, Default, Hash)]
pub struct Scan {
    pub states: Vec<State>,
    pub sequences: Vec<Stream>,
    pub body: Vec<Node>,
    pub collect: Vec<Stream>,
    pub length: Option<usize>,
}

#[derive(Debug, Hash)]
pub struct State {
    pub name: String,
    pub initial: Argument,
    pub next: Argument,
}

/// A sequence or a collection.
#[derive(Debug, Hash)]
pub struct Stream {
    pub name: String,
    pub from: String,
    pub direction: Direction,
}

#[derive(Debug, Hash)]
pub struct Graph {
    /// The name of each of the program's inputs.
    pub inputs: Vec<String>,
    pub work: Work,
}

#[derive(Debug, Hash)]
pub enum Work {
    Nodes {
        nodes: Vec<Node>,
        outputs: Vec<String>,
    },
    /// Its states and collections are the outputs.
    Scan(Scan),
}

impl Graph {
    /// Every name that is read anywhere.
    pub fn names_read(&self) -> HashSet<&str> {
        let mut names = HashSet::new();
        let add = &mut |name| _ = names.insert(name);
        match &self.work {
            Work::Scan(scan) => scan.reads(add),
            Work::Nodes { nodes, outputs } => {
                nodes.iter().for_each(|node| node.reads(add));
                outputs.iter().for_each(|name| add(name));
            }
        }
        names
    }

    pub fn planning(&self) -> Planning {
        match self.size() {
            ..=8 => Planning::Microseconds,
            2000.. => Planning::Seconds,
            _ => Planning::Milliseconds,
        }
    }

    /// Roughly in steps to plan.
    fn size(&self) -> usize {
        self.inputs.len() / 8
            + match &self.work {
                Work::Nodes { nodes, outputs } => size(nodes).saturating_add(outputs.len() / 8),
                Work::Scan(scan) => scan.size(),
            }
    }

    /// `untyped` says of each input whether its dtype is only a guess from how it was written.
    pub fn plan(
        &self,
        inputs: Vec<TensorType>,
        untyped: &[bool],
        context: &Context,
    ) -> Result<Program> {
        let mut planner = Planner::new(inputs, context);
        for (index, name) in self.inputs.iter().enumerate() {
            let typing = if untyped[index] { Typing::Untyped } else { Typing::Typed };
            let value = Value { expr: planner.program.input(index).into(), typing };
            planner.define(name, value).at(name).at("inputs")?;
        }
        match &self.work {
            Work::Scan(scan) => {
                planner.scan_node(scan)?;
                scan.names().try_for_each(|name| planner.output(name))?;
            }
            Work::Nodes { nodes, outputs } => {
                planner.nodes(nodes, "nodes")?;
                outputs
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, name)| planner.output(name).at(index).at("outputs"))?;
            }
        }
        Ok(planner.program.finish())
    }
}

fn size(nodes: &[Node]) -> usize {
    let own = |node: &Node| match node {
        Node::Apply { operator: Operator::Einsum(einsum), .. }
            if einsum.planning() == Planning::Seconds =>
        {
            1 << 20
        }
        Node::Apply { inputs, .. } => 1 + inputs.len().saturating_sub(3) * 2,
        Node::Scan(scan) => scan.size(),
    };
    nodes.iter().map(own).fold(0, usize::saturating_add).min(1 << 40)
}

impl Node {
    fn reads<'a>(&'a self, visit: &mut dyn FnMut(&'a str)) {
        match self {
            Self::Scan(scan) => scan.reads(visit),
            Self::Apply { inputs, extras, .. } => {
                inputs
                    .iter()
                    .chain(extras.iter().map(|(_, extra)| extra))
                    .for_each(|input| input.reads(visit));
            }
        }
    }

    fn defines(&self, name: &str) -> bool {
        match self {
            Self::Scan(scan) => scan.names().any(|own| own == name),
            Self::Apply { outputs, .. } => outputs.iter().any(|own| own == name),
        }
    }
}

impl Argument {
    fn reads<'a>(&'a self, visit: &mut dyn FnMut(&'a str)) {
        if let Self::Name(name) = self {
            visit(name);
        }
    }
}

impl Scan {
    /// Those that it defines for what follows it.
    fn names(&self) -> impl Iterator<Item = &String> {
        self.states.iter().map(|state| &state.name).chain(self.collect.iter().map(|own| &own.name))
    }

    fn reads<'a>(&'a self, visit: &mut dyn FnMut(&'a str)) {
        self.states
            .iter()
            .flat_map(|state| [&state.initial, &state.next])
            .for_each(|own| own.reads(visit));
        self.sequences.iter().chain(&self.collect).for_each(|stream| visit(&stream.from));
        self.body.iter().for_each(|node| node.reads(visit));
    }

    /// A body is planned twice if it has to show its states' dtypes first.
    fn size(&self) -> usize {
        2 * (self.states.len() + self.sequences.len() + self.collect.len() + size(&self.body))
    }
}
