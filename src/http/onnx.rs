//! The fields of `POST /onnx`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use bytes::Bytes;

use super::compute::Route;
use super::fields::{Fields, Vocabulary};
use super::graph::named_inputs;
use super::inputs::Given;
use super::request::Request;
use super::schema::{OnnxRequest, field_names};
use crate::device::cpu::{Cpu, Simd};
use crate::device::{Failure, run_alone};
use crate::error::{At, Result, error, excerpt, nearest};
use crate::format::Source;
use crate::format::onnx::{self, Model};
use crate::memory::Budget;
use crate::plan::{self, Context, Planning};
use crate::pool::Input;
use crate::program::{Plan, Program};
use crate::tensor::{Tensor, TensorType};

/// The inputs are the model's constants, then the tensors that the request gives.
pub struct OnnxRoute {
    model: Model,
    given: Vec<String>,
}

impl Route for OnnxRoute {
    const NAMES_OUTPUTS: bool = true;

    fn vocabulary() -> &'static Vocabulary {
        static VOCABULARY: LazyLock<Vocabulary> =
            LazyLock::new(|| Vocabulary { known: field_names::<OnnxRequest>(), tensors: &[] });
        &VOCABULARY
    }

    fn decode(fields: &mut Fields) -> Result<(Self, Vec<(String, Given)>)> {
        let file = fields.file_field("model")?;
        let (model, constants) = onnx::read(&file, &fields.cancel).at("model")?;
        plan::onnx::check(&model).at("model")?;
        let (given, tensors) = named_inputs(fields, |_| true)?;
        check_names(&model, &given)?;
        let constants = constants.into_iter().map(|source| ("/model".into(), Given::Sent(source)));
        Ok((Self { model, given }, constants.chain(tensors).collect()))
    }

    async fn prepare(
        &mut self,
        inputs: &mut Vec<Input>,
        _: &Context,
        _: &Request<'_>,
    ) -> Result<()> {
        let declared: HashMap<_, _> =
            self.model.graph.inputs.iter().map(|input| (&input.name, &input.dtype)).collect();
        for (name, input) in self.given.iter().rev().zip(inputs.iter_mut().rev()) {
            if let Some(&&Ok(Some(dtype))) = declared.get(name) {
                input.source.declare(dtype)?;
            }
        }
        Ok(())
    }

    fn planning(&self, _: &[Input]) -> Planning {
        if self.model.operands < 1000 { Planning::Milliseconds } else { Planning::Seconds }
    }

    fn further_steps(&self) -> usize {
        self.model.operands
    }

    fn plan(&self, inputs: &[Source], context: &Context) -> Result<Plan> {
        let types = inputs.iter().map(|input| input.ty().clone()).collect();
        let evaluate = |program: &Program| evaluate(program, inputs, context);
        plan::onnx::plan(&self.model, &self.given, types, context, &evaluate).map(Plan::Whole)
    }
}

/// Every input of the model needs a tensor or an initializer, and every tensor an input.
fn check_names(model: &Model, given: &[String]) -> Result<()> {
    let declared = || model.graph.inputs.iter().map(|input| &input.name[..]);
    let defaults = || model.graph.initializers.iter().map(|(name, _)| &name[..]);
    let known: HashSet<_> = declared().chain(defaults()).collect();
    if let Some(name) = given.iter().find(|name| !known.contains(&name[..])) {
        let (shown, near) = (excerpt(name), excerpt(nearest(name, declared().take(256))));
        return Err(error!(Invalid, "the model has no input '{shown}'; did you mean '{near}'?")
            .at(name)
            .at("inputs"));
    }
    let present: HashSet<_> = given.iter().map(String::as_str).chain(defaults()).collect();
    let Some(name) = declared().find(|name| !present.contains(name)) else { return Ok(()) };
    Err(error!(
        Invalid,
        "the model needs the input '{}'; send it as a part of that name, or in 'inputs'",
        excerpt(name)
    )
    .at(name)
    .at("inputs"))
}

/// Runs the small program that finds a shape. The planner has bounded its work and its memory.
fn evaluate(program: &Program, sources: &[Source], context: &Context) -> Result<Tensor> {
    static CPU: LazyLock<Cpu> = LazyLock::new(|| Cpu::new(1, Simd::available()[0], 0));
    let account = Budget::new(usize::MAX).open();
    let load = |(ty, source): (&TensorType, &Source)| match ty.elements() {
        0 => Ok(Tensor::new(ty.clone(), Bytes::new())),
        _ => account
            .admit_at_once(source.memory_needed())
            .and_then(|()| source.clone().load(&account, &context.cancel)),
    };
    let inputs = program.inputs.iter().zip(sources).map(load).collect::<Result<Vec<_>>>()?;
    match run_alone(&*CPU, program, &inputs) {
        Ok(mut run) => Ok(run.outputs.swap_remove(0)),
        Err(Failure::Request(error)) => Err(error),
        Err(other) => Err(error!(Internal, "{}", other.into_reason())),
    }
}
