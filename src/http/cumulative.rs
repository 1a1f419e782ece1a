//! The fields of `POST /cumulative`.

use std::hash::Hash;
use std::sync::LazyLock;

use super::compute::Route;
use super::fields::{Fields, Vocabulary};
use super::inputs::Given;
use super::members::Members;
use super::schema::{CumulativeRequest, field_names};
use crate::error::Result;
use crate::format::Source;
use crate::format::json::Json;
use crate::plan::cumulative::Cumulative;
use crate::plan::{Context, Planning};
use crate::pool::Input;
use crate::program::Plan;
use crate::tensor::DType;

pub struct CumulativeRoute(Cumulative);

impl Route for CumulativeRoute {
    fn vocabulary() -> &'static Vocabulary {
        static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| Vocabulary {
            known: field_names::<CumulativeRequest>(),
            tensors: &["input"],
        });
        &VOCABULARY
    }

    fn decode(fields: &mut Fields) -> Result<(Self, Vec<(String, Given)>)> {
        let op = fields.word("op", Cumulative::parse)?.ok_or_else(|| fields.missing("op"))?;
        let cumulative = options(op, fields)?;
        let input = fields.tensor("input")?.ok_or_else(|| fields.missing("input"))?;
        Ok((Self(cumulative), vec![("/input".into(), input)]))
    }

    fn planning(&self, _: &[Input]) -> Planning {
        Planning::Microseconds
    }

    fn options(&self) -> Option<impl Hash> {
        Some(&self.0)
    }

    fn plan(&self, inputs: &[Source], _: &Context) -> Result<Plan> {
        self.0.plan(inputs[0].ty().clone()).map(Plan::Whole)
    }
}

/// Adds the options that the route shares with a graph's node.
pub fn options(mut op: Cumulative, members: &mut impl Members) -> Result<Cumulative> {
    op.axis = members.optional("axis", |axis| axis.integer("an integer"))?;
    op.exclusive = members.optional("exclusive", Json::bool)?.unwrap_or(false);
    op.reverse = members.optional("reverse", Json::bool)?.unwrap_or(false);
    op.dtype = members.word("dtype", DType::parse)?;
    Ok(op)
}
