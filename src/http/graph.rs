//! The fields of `POST /graph` and `POST /scan`.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::LazyLock;

use super::compute::Route;
use super::fields::{Fields, Vocabulary};
use super::inputs::Given;
use super::members::{Members, named_members};
use super::nodes::{self, Decoder};
use super::schema::{GraphRequest, ScanRequest, field_names};
use crate::error::{At, Result, error, excerpt, pointer_segment};
use crate::format::Source;
use crate::format::json::{Json, Kind};
use crate::limits;
use crate::plan::graph::{Graph, Work};
use crate::plan::{Context, Planning};
use crate::pool::{Batchable, Input};
use crate::program::Plan;

/// A longer graph would take too long to compare with those that are waiting.
const MOST_BATCHED_STEPS: usize = 256;

/// A `SCAN` is a graph whose only node is a scan, with that node's attributes as its fields.
pub struct GraphRoute<const SCAN: bool> {
    graph: Graph,
    steps: usize,
    may_batch: bool,
}

impl<const SCAN: bool> Route for GraphRoute<SCAN> {
    const NAMES_OUTPUTS: bool = true;

    fn vocabulary() -> &'static Vocabulary {
        static VOCABULARIES: LazyLock<[Vocabulary; 2]> = LazyLock::new(|| {
            [field_names::<GraphRequest>(), field_names::<ScanRequest>()]
                .map(|known| Vocabulary { known, tensors: &[] })
        });
        &VOCABULARIES[usize::from(SCAN)]
    }

    fn decode(fields: &mut Fields) -> Result<(Self, Vec<(String, Given)>)> {
        let mut decoder = Decoder::new(fields.cancel.clone());
        let work = if SCAN {
            Work::Scan(decoder.scan(fields)?)
        } else {
            let nodes = fields
                .optional("nodes", |nodes| decoder.nodes(nodes))?
                .ok_or_else(|| fields.missing("nodes"))?;
            let outputs = fields.optional("outputs", |outputs| match outputs.kind() {
                // As a form or a query has them.
                Kind::String => names_between_commas(&outputs.string()?),
                _ => outputs.list("outputs", limits::ITEMS, |name| nodes::name(&name)),
            });
            Work::Nodes {
                nodes,
                outputs: outputs?
                    .filter(|names: &Vec<_>| !names.is_empty())
                    .ok_or_else(|| fields.missing("outputs"))?,
            }
        };
        let mut graph = Graph { inputs: Vec::new(), work };
        let read = graph.names_read();
        let (names, inputs) = named_inputs(fields, |name| read.contains(name))?;
        graph.inputs = names;
        let may_batch = !SCAN && fields.optional("batch", Json::bool)?.unwrap_or(false);
        Ok((Self { graph, steps: decoder.steps, may_batch }, inputs))
    }

    fn batchable(&self, inputs: &[Input], _: &Context) -> Option<Batchable> {
        let suits = self.may_batch && self.steps + inputs.len() <= MOST_BATCHED_STEPS;
        let untyped = || inputs.iter().map(|input| input.source.is_untyped()).collect::<Vec<_>>();
        suits.then(|| Batchable::of((&self.graph, untyped()), inputs)).flatten()
    }

    fn planning(&self, _: &[Input]) -> Planning {
        self.graph.planning()
    }

    fn further_steps(&self) -> usize {
        self.steps
    }

    fn options(&self) -> Option<impl Hash> {
        Some(&self.graph)
    }

    fn plan(&self, inputs: &[Source], context: &Context) -> Result<Plan> {
        let (types, untyped): (_, Vec<_>) =
            inputs.iter().map(|input| (input.ty().clone(), input.is_untyped())).unzip();
        self.graph.plan(types, &untyped, context).map(Plan::Whole)
    }
}

fn names_between_commas(list: &str) -> Result<Vec<String>> {
    let name = |(index, name): (usize, &str)| {
        limits::check_items("outputs", index + 1)?;
        limits::check_name(name).map(|()| name.to_owned())
    };
    list.split(',').enumerate().map(name).collect()
}

/// The tensors' names, and the tensors with their pointers.
pub type NamedInputs = (Vec<String>, Vec<(String, Given)>);

/// Those of the `inputs` field, and then each part that is left, under its own name. Such a part has to
/// be `wanted`.
pub fn named_inputs(fields: &mut Fields, wanted: impl Fn(&str) -> bool) -> Result<NamedInputs> {
    let listed =
        fields.optional("inputs", |json| named_members(json, "inputs"))?.unwrap_or_default();
    let mut named = Vec::new();
    for (name, json) in listed {
        let given = fields.json_tensor(json).at(&name).at("inputs")?;
        named.push((name, given));
    }
    let taken: HashSet<_> = named.iter().map(|(name, _)| name.clone()).collect();
    for name in fields.unused_parts() {
        let shown = excerpt(&name);
        if taken.contains(&name) {
            return Err(error!(Invalid, "'{shown}' is both a part and in 'inputs'")
                .at(name)
                .at("inputs"));
        }
        if !wanted(&name) {
            return Err(error!(
                Invalid,
                "nothing uses the part '{shown}'; a part is the input of its own name"
            )
            .at(name)
            .at("inputs"));
        }
        let given = fields.part(&name, None).at(&name).at("inputs")?;
        named.push((name, given));
    }
    let with_pointer = |(name, given): (String, Given)| {
        let pointer = format!("/inputs/{}", pointer_segment(&name));
        (name, (pointer, given))
    };
    Ok(named.into_iter().map(with_pointer).unzip())
}
