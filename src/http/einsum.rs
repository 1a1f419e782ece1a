//! The fields of `POST /einsum`.

use std::hash::Hash;
use std::sync::LazyLock;

use super::compute::Route;
use super::fields::{Fields, Vocabulary};
use super::inputs::{Given, adopt_typed_floats};
use super::members::{Members, members, needed, one_of};
use super::request::Request;
use super::schema::{EinsumRequest, field_names};
use crate::cancel::Cancel;
use crate::error::{At, Result, error};
use crate::format::Source;
use crate::format::json::{Json, Kind};
use crate::limits;
use crate::plan::einsum::{Einsum, Equation, Optimize, Term};
use crate::plan::{Context, Planning};
use crate::pool::{Batchable, Input};
use crate::program::{Plan, Precision};
use crate::tensor::DType;

pub const PRECISIONS: [(&str, Precision); 2] =
    [("highest", Precision::Highest), ("tf32", Precision::Tf32)];

pub struct EinsumRoute {
    einsum: Einsum,
    may_batch: bool,
}

impl Route for EinsumRoute {
    fn vocabulary() -> &'static Vocabulary {
        static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| Vocabulary {
            known: field_names::<EinsumRequest>(),
            tensors: &["operands"],
        });
        &VOCABULARY
    }

    fn decode(fields: &mut Fields) -> Result<(Self, Vec<(String, Given)>)> {
        let equation = equation(fields)?;
        let operands = fields.tensors("operands", equation.inputs.len())?;
        let operands = operands.ok_or_else(|| fields.missing("operands"))?;
        let einsum = options(equation, fields)?;
        let may_batch =
            fields.optional("batch", Json::bool)?.unwrap_or(true) && einsum.memory_limit.is_none();
        let input = |(index, given)| (format!("/operands/{index}"), given);
        Ok((Self { einsum, may_batch }, operands.into_iter().enumerate().map(input).collect()))
    }

    async fn prepare(
        &mut self,
        inputs: &mut Vec<Input>,
        _: &Context,
        _: &Request<'_>,
    ) -> Result<()> {
        if self.einsum.dtype.is_none() { adopt_typed_floats(inputs) } else { Ok(()) }
    }

    fn batchable(&self, inputs: &[Input], context: &Context) -> Option<Batchable> {
        let batchable = self.may_batch.then(|| Batchable::of(&self.einsum, inputs)).flatten()?;
        let [varying] = batchable.varying[..] else { return None };
        let types: Vec<_> = inputs.iter().map(|input| input.source.ty().clone()).collect();
        let (einsum, orders) = (self.einsum.clone(), context.orders.clone());
        let plan = move |count, cancel: &Cancel| {
            einsum.plan_batch(
                types.clone(),
                varying,
                count,
                &Context { cancel: cancel.clone(), orders: orders.clone(), ..Context::default() },
            )
        };
        Some(Batchable { plan: Some(Box::new(plan)), ..batchable })
    }

    fn planning(&self, _: &[Input]) -> Planning {
        self.einsum.planning()
    }

    fn options(&self) -> Option<impl Hash> {
        Some(&self.einsum)
    }

    fn plan(&self, inputs: &[Source], context: &Context) -> Result<Plan> {
        self.einsum.plan(inputs.iter().map(|input| input.ty().clone()).collect(), context)
    }
}

pub fn equation(members: &mut impl Members) -> Result<Equation> {
    match (members.word("subscripts", Equation::parse)?, members.optional("sublists", sublists)?) {
        (Some(equation), None) | (None, Some(equation)) => Ok(equation),
        (None, None) => Err(members.missing("subscripts")),
        _ => Err(error!(Invalid, "give 'subscripts' or 'sublists', not both").at("sublists")),
    }
}

/// Those that the route shares with a graph's node.
pub fn options(equation: Equation, members: &mut impl Members) -> Result<Einsum> {
    Ok(Einsum {
        dtype: members.word("dtype", DType::parse)?,
        optimize: members.optional("optimize", optimize)?.unwrap_or(Optimize::Auto),
        path: members.optional("path", path)?,
        memory_limit: members.optional("memory_limit", memory_limit)?,
        precision: members.word("precision", |word| one_of(word, &PRECISIONS))?.unwrap_or_default(),
        equation,
    })
}

fn sublists(json: &Json) -> Result<Equation> {
    let term = |term: Json| match term.text() {
        b"\"...\"" => Ok(Term::Ellipsis),
        _ => term.integer("a label of 0 or more, or \"...\"").map(Term::Number),
    };
    let terms = |list: Json| list.list("labels (the rank)", limits::RANK + 1, term);
    let [inputs, output] = members(json, ["inputs", "output"])?;
    Ok(Equation {
        inputs: needed("inputs", inputs)?.list("operands", limits::ITEMS, terms).at("inputs")?,
        output: output.map(terms).transpose().at("output")?,
    })
}

fn optimize(json: &Json) -> Result<Optimize> {
    match json.kind() {
        Kind::Bool => Ok(if json.bool()? { Optimize::Greedy } else { Optimize::LeftToRight }),
        Kind::Array => Err(error!(Invalid, "an explicit order goes in 'path', not in 'optimize'")),
        _ => one_of(
            &json.string()?,
            &[
                ("auto", Optimize::Auto),
                ("greedy", Optimize::Greedy),
                ("optimal", Optimize::Optimal),
            ],
        ),
    }
}

fn memory_limit(json: &Json) -> Result<usize> {
    let wanted = "a positive number of elements";
    match json.integer::<u128>(wanted)? {
        0 => Err(json.mismatch(wanted)),
        limit => Ok(limit.try_into().unwrap_or(usize::MAX)),
    }
}

fn path(json: &Json) -> Result<Vec<Vec<usize>>> {
    let mut positions = 0;
    let steps = json.list("steps", 2 * limits::ITEMS, |step| {
        if positions == 0 && step.text() == b"\"einsum_path\"" {
            return Ok(None);
        }
        let step = step
            .list("operand positions", limits::ITEMS, |at| at.integer("a position of 0 or more"))?;
        positions += step.len();
        limits::check("the number of positions in the path", positions, 4 * limits::ITEMS)?;
        Ok(Some(step))
    });
    Ok(steps?.into_iter().flatten().collect())
}
