//! Plans an ONNX model by translating each node to a graph's operators as it is reached, when its
//! inputs' shapes are known.

mod arithmetic;
mod call;
mod reductions;
mod scan;
mod shapes;

use std::collections::{BTreeSet, HashMap, HashSet};

use call::Call;

use super::Context;
use super::graph::{Planner, Value, defined_twice};
use crate::error::{At, Error, Result, error, excerpt};
use crate::format::onnx::{Attribute, Declared, Graph, Model, Node};
use crate::program::Program;
use crate::tensor::{Tensor, TensorType};

/// Runs a small program at once. An input that it has no use for is given as empty.
pub type Evaluate<'a> = dyn Fn(&Program) -> Result<Tensor> + 'a;

type Translate = fn(&mut Call) -> Result<Vec<Value>>;

/// Before it, ops broadcast by other rules.
const OLDEST_OPSET: i64 = 7;

fn table() -> impl Iterator<Item = &'static (&'static str, Translate)> {
    [arithmetic::OPS, reductions::OPS, shapes::OPS, scan::OPS].into_iter().flatten()
}

pub fn ops() -> Vec<&'static str> {
    table().map(|(name, _)| *name).collect::<BTreeSet<_>>().into_iter().collect()
}

fn translation(node: &Node) -> Option<Translate> {
    table()
        .find(|(name, _)| *name == node.op && node.domain.is_empty())
        .map(|(_, translate)| *translate)
}

/// Finds what is wrong with a model whatever its inputs are.
pub fn check(model: &Model) -> Result<()> {
    fn collect(graph: &Graph, unknown: &mut BTreeSet<String>) {
        for node in &graph.nodes {
            if translation(node).is_none() {
                unknown.insert(excerpt(&if node.domain.is_empty() {
                    node.op.clone()
                } else {
                    format!("{}.{}", node.domain, node.op)
                }));
            }
            for (_, attribute) in &node.attributes {
                if let Attribute::Graph(inner) = attribute {
                    collect(inner, unknown);
                }
            }
        }
    }
    let mut unknown = BTreeSet::new();
    collect(&model.graph, &mut unknown);
    if !unknown.is_empty() {
        let names = unknown.into_iter().take(256).collect::<Vec<_>>().join(", ");
        return Err(error!(
            Unsupported,
            "the model has ops that tensord does not: {names}; /info lists those that it has"
        ));
    }
    match model.opset {
        Some(OLDEST_OPSET..) => Ok(()),
        // Tools give a model the oldest opset that its ops allow, and this op has never changed.
        Some(1..) if model.graph.nodes.iter().all(|node| node.op == "Not") => Ok(()),
        Some(old) => Err(error!(
            Unsupported,
            "the model has opset {old}, and the oldest that is read is {OLDEST_OPSET}"
        )),
        None => Err(error!(Invalid, "the model imports no opset of the default domain")),
    }
}

/// The program's inputs are the model's constants, then the tensors that are `given` these names.
pub fn plan(
    model: &Model,
    given: &[String],
    inputs: Vec<TensorType>,
    context: &Context,
    evaluate: &Evaluate,
) -> Result<Program> {
    let first_given = inputs.len() - given.len();
    let declared: HashMap<_, _> =
        model.graph.inputs.iter().map(|input| (&input.name, input)).collect();
    for (name, ty) in given.iter().zip(&inputs[first_given..]) {
        declared.get(name).map(|own| check_input(own, ty)).transpose().at(name).at("inputs")?;
    }
    let mut planner = Planner::new(inputs, context);
    planner.program.pointer = "/model".into();
    let importer = Importer { opset: model.opset.unwrap_or(OLDEST_OPSET), evaluate };
    let given = given
        .iter()
        .zip(first_given..)
        .map(|(name, index)| (&name[..], planner.program.input(index).into()))
        .collect();
    let planned = importer.run(&mut planner, &model.graph, given);
    let outputs =
        planned.and_then(|()| model.graph.outputs.iter().try_for_each(|name| planner.output(name)));
    // The pointers of graph nodes mean nothing in a model.
    outputs.map_err(|error| Error { pointer: Some("/model".into()), ..error })?;
    Ok(planner.program.finish())
}

fn check_input(declared: &Declared, given: &TensorType) -> Result<()> {
    let name = excerpt(&declared.name);
    if let Some(dtype) = declared.dtype.clone()?.filter(|&dtype| dtype != given.dtype) {
        return Err(error!(
            Invalid,
            "the model's input '{name}' is {dtype}, but {given} was given"
        ));
    }
    let fits = |wanted: &&Vec<Option<usize>>| {
        wanted.len() == given.shape().len()
            && wanted
                .iter()
                .zip(given.shape())
                .all(|(wanted, len)| wanted.is_none_or(|own| own == *len))
    };
    let Some(wanted) = declared.shape.as_ref().filter(|wanted| !fits(wanted)) else {
        return Ok(());
    };
    let lengths: Vec<_> =
        wanted.iter().map(|len| len.map_or("?".into(), |len| len.to_string())).collect();
    Err(error!(
        Invalid,
        "the model's input '{name}' has shape [{}], but {given} was given",
        lengths.join(",")
    ))
}

#[derive(Clone, Copy)]
struct Importer<'a> {
    opset: i64,
    evaluate: &'a Evaluate<'a>,
}

impl Importer<'_> {
    /// Defines the names of `graph`, of which `given` are its inputs.
    fn run(self, planner: &mut Planner, graph: &Graph, given: Vec<(&str, Value)>) -> Result<()> {
        for (name, constant) in &graph.initializers {
            planner.shadow(name, planner.program.input(constant.clone()?).into());
        }
        given.into_iter().for_each(|(name, value)| planner.shadow(name, value));
        let mut defined: HashSet<_> = graph
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(graph.initializers.iter().map(|(name, _)| name))
            .collect();
        for (index, node) in graph.nodes.iter().enumerate() {
            if let Some(name) =
                node.outputs.iter().find(|name| !name.is_empty() && !defined.insert(name))
            {
                return Err(defined_twice(name));
            }
            planner.context.cancel.check()?;
            let place = || match &node.name[..] {
                "" => format!("node {index} ({})", node.op),
                name => format!("node '{}' ({})", excerpt(name), node.op),
            };
            self.node(planner, node).map_err(|error| error.within(place()))?;
        }
        Ok(())
    }

    fn node(self, planner: &mut Planner, node: &Node) -> Result<()> {
        let input = |name: &String| (!name.is_empty()).then(|| planner.get(name)).transpose();
        let inputs = node.inputs.iter().map(input).collect::<Result<_>>()?;
        let translate = translation(node).expect("the model was checked");
        let values = translate(&mut Call { planner, importer: self, node, inputs })?;
        if node.outputs.len() > values.len() {
            return Err(error!(
                Invalid,
                "it names {} outputs, and its op gives {}",
                node.outputs.len(),
                values.len()
            ));
        }
        for (name, value) in node.outputs.iter().zip(values).filter(|(name, _)| !name.is_empty()) {
            planner.program.bound(&value.expr)?;
            planner.shadow(name, value);
        }
        Ok(())
    }
}
