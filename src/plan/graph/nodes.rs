//! Plans nodes in order: looks up the names that each reads, and defines those that it gives.

use super::scan::Signature;
use super::{Argument, Node, Planner, Scan, Value};
use crate::error::{At, Error, Result, error, excerpt};

impl Planner<'_> {
    /// `field` is the list's name in the request.
    pub(super) fn nodes(&mut self, nodes: &[Node], field: &str) -> Result<()> {
        for (index, node) in nodes.iter().enumerate() {
            self.context.cancel.check()?;
            let outer = self.program.pointer.len();
            self.program.pointer.push_str(&format!("/{field}/{index}"));
            let planned = self.node(node).map_err(|error| match self.undefined.take() {
                Some(name) if nodes[index..].iter().any(|later| later.defines(&name)) => {
                    let name = excerpt(&name);
                    let detail = format!("'{name}' is used before it is defined; nodes run in order, so they cannot form a cycle");
                    Error { detail, ..error }
                }
                _ => error,
            });
            planned.at(index).at(field)?;
            self.program.pointer.truncate(outer);
        }
        Ok(())
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let (operator, inputs, extras, outputs) = match node {
            Node::Scan(scan) => return self.scan_node(scan),
            Node::Apply { operator, inputs, extras, outputs } => {
                (operator, inputs, extras, outputs)
            }
        };
        let inputs = inputs
            .iter()
            .enumerate()
            .map(|(index, input)| self.argument(input).at(index).at("inputs"));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let extras =
            extras.iter().map(|(field, extra)| Ok((*field, self.argument(extra).at(field)?)));
        let extras = extras.collect::<Result<Vec<_>>>()?;
        let values = operator.apply(self, &inputs, &extras)?;
        if outputs.is_empty() || outputs.len() > values.len() {
            let (named, given) = (outputs.len(), values.len());
            return Err(error!(
                Invalid,
                "the node names {named} outputs, and its op gives {given}"
            )
            .at("outputs"));
        }
        let mut named = outputs.iter().zip(values).enumerate();
        named
            .try_for_each(|(index, (name, value))| self.define(name, value).at(index).at("outputs"))
    }

    fn argument(&mut self, argument: &Argument) -> Result<Value> {
        match argument {
            Argument::Name(name) => self.get(name),
            Argument::Number(number) => Ok(Value::number(*number)),
            Argument::Truth(truth) => Ok(Value::truth(*truth)),
        }
    }

    pub(super) fn scan_node(&mut self, scan: &Scan) -> Result<()> {
        let initial = scan.states.iter().enumerate().map(|(index, state)| {
            self.argument(&state.initial).at("initial").at(index).at("states")
        });
        let initial = initial.collect::<Result<_>>()?;
        let sequences = scan.sequences.iter().enumerate().map(|(index, own)| {
            Ok((self.get(&own.from).at("from").at(index).at("sequences")?, own.direction))
        });
        let sequences = sequences.collect::<Result<_>>()?;
        let mut outer = Vec::new();
        scan.reads(&mut |name| outer.push(name));
        self.settle(&outer)?;

        let collections = scan.collect.iter().map(|own| own.direction).collect();
        let signature = Signature { initial, sequences, collections, length: scan.length };
        let results = self.scan(&signature, &mut |planner, states, items| {
            for (index, (state, value)) in scan.states.iter().zip(states).enumerate() {
                planner.define(&state.name, value).at("name").at(index).at("states")?;
            }
            for (index, (sequence, value)) in scan.sequences.iter().zip(items).enumerate() {
                planner.define(&sequence.name, value).at("name").at(index).at("sequences")?;
            }
            planner.nodes(&scan.body, "body")?;
            let mut given = Vec::new();
            for (index, state) in scan.states.iter().enumerate() {
                given.push(planner.argument(&state.next).at("next").at(index).at("states")?);
            }
            for (index, own) in scan.collect.iter().enumerate() {
                given.push(planner.get(&own.from).at("from").at(index).at("collect")?);
            }
            Ok(given)
        })?;
        for (index, (name, value)) in scan.names().zip(results).enumerate() {
            let (field, index) = index
                .checked_sub(scan.states.len())
                .map_or(("states", index), |own| ("collect", own));
            self.define(name, value).at("name").at(index).at(field)?;
        }
        Ok(())
    }
}
