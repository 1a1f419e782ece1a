//! A graph's nodes as they are written: one flat object each, whose op decides its other members.

use super::einsum;
use super::members::{Members, Object};
use super::reduce::{self, axes};
use super::tensors::{read_length, read_shape};
use crate::cancel::Cancel;
use crate::error::{Result, error, excerpt, nearest};
use crate::format::json::{Json, Kind};
use crate::limits;
use crate::plan::cumulative::{self, Cumulative};
use crate::plan::einsum::Equation;
use crate::plan::graph::{
    Argument, Direction, Elementwise, Node, Operator, Scan, Shaping, State, Stream,
};
use crate::plan::reduce::Op;
use crate::tensor::{DType, Scalar};

type Read = fn(&mut Object) -> Result<Operator>;

/// The ops that are in no other route's table.
const OPS: [(&str, Read); 17] = [
    ("einsum", |node| einsum::options(einsum::equation(node)?, node).map(Operator::Einsum)),
    ("matmul", |node| einsum::options(Equation::unlabelled(2), node).map(Operator::Matmul)),
    ("softmax", |node| {
        Ok(Operator::Softmax { axis: integer(node, "axis")?.unwrap_or(-1), log: false })
    }),
    ("log_softmax", |node| {
        Ok(Operator::Softmax { axis: integer(node, "axis")?.unwrap_or(-1), log: true })
    }),
    ("topk", top_k),
    ("astype", |node| {
        node.required("dtype", |name| DType::parse(&name.string()?)).map(Operator::AsType)
    }),
    ("identity", |_| Ok(Operator::Identity)),
    ("reshape", |node| shaping(node.required("shape", axes).map(Shaping::Reshape))),
    ("broadcast_to", |node| shaping(node.required("shape", read_shape).map(Shaping::BroadcastTo))),
    ("transpose", |node| shaping(node.optional("axes", axes).map(Shaping::Transpose))),
    ("expand_dims", |node| shaping(node.required("axis", axes).map(Shaping::ExpandDims))),
    ("squeeze", |node| shaping(node.optional("axis", axes).map(Shaping::Squeeze))),
    ("slice", slice),
    ("concatenate", |node| Ok(Operator::Concatenate { axis: integer(node, "axis")?.unwrap_or(0) })),
    ("take", |node| Ok(Operator::Take { axis: integer(node, "axis")? })),
    ("take_along_axis", |node| {
        Ok(Operator::TakeAlongAxis { axis: integer(node, "axis")?.unwrap_or(-1) })
    }),
    ("arange", arange),
];

pub fn op_names() -> Vec<&'static str> {
    let tables = [
        &Op::ALL.map(|op| op.name)[..],
        &cumulative::OPS.map(|(_, name, _)| name),
        &Elementwise::ALL.map(|op| op.name),
        &OPS.map(|(name, _)| name),
        &["scan"],
    ];
    tables.concat()
}

/// Counts the nodes of a whole request, and how deep its scans go.
pub struct Decoder {
    cancel: Cancel,
    nodes: usize,
    depth: usize,
    /// Roughly those that the nodes will take.
    pub steps: usize,
}

impl Decoder {
    pub fn new(cancel: Cancel) -> Self {
        Self { cancel, nodes: 0, depth: 0, steps: 0 }
    }

    pub fn nodes(&mut self, json: &Json) -> Result<Vec<Node>> {
        json.list("nodes", limits::ITEMS, |node| Object::read(&node, |node| self.node(node)))
    }

    fn node(&mut self, node: &mut Object) -> Result<Node> {
        self.cancel.check()?;
        self.nodes += 1;
        limits::check_items("nodes", self.nodes)?;
        let op = node.required("op", name)?;
        if op == "scan" {
            return self.scan(node).map(Node::Scan);
        }
        let mut extras = Vec::new();
        let operator = if let Some((_, read)) = OPS.iter().find(|(name, _)| *name == op) {
            read(node)?
        } else if let Some(elementwise) = Elementwise::find(&op) {
            Operator::Elementwise(elementwise)
        } else if let Some(&op) = Op::ALL.iter().find(|own| own.name == op) {
            for field in ["where", "initial"] {
                extras.extend(node.optional(field, argument)?.map(|given| (field, given)));
            }
            Operator::Reduce(reduce::reduction(op, node)?)
        } else if let Ok(op) = Cumulative::parse(&op) {
            Operator::Cumulative(super::cumulative::options(op, node)?)
        } else {
            let (shown, near) = (excerpt(&op), nearest(&op, op_names()));
            return Err(error!(
                Invalid,
                "'{shown}' is not an op; did you mean '{near}'? /info lists them"
            )
            .at("op"));
        };
        let inputs = node.optional("inputs", |list| {
            list.list("inputs", limits::ITEMS, |input| argument(&input))
        })?;
        let outputs = node.required("outputs", |list| {
            list.list("outputs", limits::ITEMS, |output| name(&output))
        })?;
        let inputs = inputs.unwrap_or_default();
        self.steps += inputs.len().saturating_sub(1).max(1);
        Ok(Node::Apply { operator, inputs, extras, outputs })
    }

    pub fn scan(&mut self, scan: &mut impl Members) -> Result<Scan> {
        fn objects<T>(
            scan: &mut impl Members,
            field: &'static str,
            read: fn(&mut Object) -> Result<T>,
        ) -> Result<Vec<T>> {
            let list = scan.optional(field, |list| {
                list.list(field, limits::ITEMS, |item| Object::read(&item, read))
            });
            list.map(Option::unwrap_or_default)
        }
        self.depth += 1;
        limits::check("the depth of scans within scans", self.depth, limits::SCAN_DEPTH)?;
        let scan = Scan {
            states: objects(scan, "states", state)?,
            sequences: objects(scan, "sequences", stream)?,
            body: scan.optional("body", |body| self.nodes(body))?.unwrap_or_default(),
            collect: objects(scan, "collect", stream)?,
            length: scan.optional("length", read_length)?,
        };
        self.depth -= 1;
        self.steps += 2 * scan.states.len() + scan.sequences.len() + scan.collect.len();
        if scan.states.is_empty() && scan.collect.is_empty() {
            return Err(error!(
                Invalid,
                "a scan needs 'states' or 'collect', or it would give nothing"
            )
            .at("states"));
        }
        Ok(scan)
    }
}

fn state(state: &mut Object) -> Result<State> {
    Ok(State {
        name: state.required("name", name)?,
        initial: state.required("initial", argument)?,
        next: state.required("next", argument)?,
    })
}

fn stream(stream: &mut Object) -> Result<Stream> {
    let direction = Direction {
        axis: integer(stream, "axis")?.unwrap_or(0),
        reverse: stream.optional("reverse", Json::bool)?.unwrap_or(false),
    };
    Ok(Stream {
        name: stream.required("name", name)?,
        from: stream.required("from", name)?,
        direction,
    })
}

pub fn name(json: &Json) -> Result<String> {
    let name = json.string()?;
    limits::check_name(&name).map(|()| name.into_owned())
}

fn argument(json: &Json) -> Result<Argument> {
    match json.kind() {
        Kind::String => name(json).map(Argument::Name),
        Kind::Bool => json.bool().map(Argument::Truth),
        Kind::Number => number(json).map(Argument::Number),
        _ => Err(json.mismatch("a name or a number; a tensor goes in the request's 'inputs'")),
    }
}

/// An integer if it is written as one, as in Python.
fn number(json: &Json) -> Result<Scalar> {
    let text = str::from_utf8(json.text()).unwrap_or_default();
    let whole = text.parse().map(Scalar::Signed).or_else(|_| text.parse().map(Scalar::Unsigned));
    if whole.is_err()
        && json.kind() == Kind::Number
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    {
        return Err(error!(
            Invalid,
            "the integer {} is past 64 bits; write it as a float",
            excerpt(text)
        ));
    }
    whole.or_else(|_| json.float().map(Scalar::Float))
}

fn integer(node: &mut Object, field: &'static str) -> Result<Option<i64>> {
    node.optional(field, |json| json.integer("an integer"))
}

fn shaping(shaping: Result<Shaping>) -> Result<Operator> {
    shaping.map(Operator::Shaping)
}

fn top_k(node: &mut Object) -> Result<Operator> {
    Ok(Operator::TopK {
        axis: integer(node, "axis")?.unwrap_or(-1),
        k: node.required("k", |k| k.integer("a count of 0 or more"))?,
        largest: node.optional("largest", Json::bool)?.unwrap_or(true),
    })
}

fn slice(node: &mut Object) -> Result<Operator> {
    let (axis, step) = (integer(node, "axis")?.unwrap_or(0), integer(node, "step")?.unwrap_or(1));
    Ok(Operator::Shaping(Shaping::Slice {
        axis,
        start: integer(node, "start")?,
        stop: integer(node, "stop")?,
        step,
    }))
}

fn arange(node: &mut Object) -> Result<Operator> {
    Ok(Operator::Arange {
        start: node.optional("start", number)?.unwrap_or(Scalar::Signed(0)),
        stop: node.required("stop", number)?,
        step: node.optional("step", number)?.unwrap_or(Scalar::Signed(1)),
        dtype: node.word("dtype", DType::parse)?,
    })
}
