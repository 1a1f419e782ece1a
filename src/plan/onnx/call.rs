//! One node while it is translated: its inputs, its attributes, and the numbers that decide its shapes.

use super::Importer;
use crate::error::{Error, Result, error};
use crate::format::onnx::{Attribute, Node};
use crate::limits;
use crate::plan::graph::{Elementwise, Operator, Planner, Shaping, Value};
use crate::tensor::{Element, Scalar};

pub struct Call<'a, 'b> {
    pub planner: &'a mut Planner<'b>,
    pub(super) importer: Importer<'a>,
    pub node: &'a Node,
    /// An optional one may be left out.
    pub inputs: Vec<Option<Value>>,
}

impl<'a> Call<'a, '_> {
    pub fn optional(&self, index: usize) -> Option<Value> {
        self.inputs.get(index).cloned().flatten()
    }

    pub fn input(&self, index: usize) -> Result<Value> {
        self.optional(index).ok_or_else(|| error!(Invalid, "it lacks input {index}"))
    }

    pub fn all_inputs(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub fn attribute(&self, name: &str) -> Option<&'a Attribute> {
        self.node.attributes.iter().find(|(own, _)| own == name).map(|(_, attribute)| attribute)
    }

    pub fn lacks(name: &str) -> Error {
        error!(Invalid, "it lacks '{name}', or that has the wrong type")
    }

    /// `default` is `None` for an attribute that is required.
    pub fn integer(&self, name: &str, default: Option<i64>) -> Result<i64> {
        match self.attribute(name) {
            Some(Attribute::Integer(value)) => Some(*value),
            Some(_) => None,
            None => default,
        }
        .ok_or_else(|| Self::lacks(name))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        self.integer(name, Some(default.into())).map(|value| value != 0)
    }

    pub fn float(&self, name: &str) -> Result<Option<f64>> {
        match self.attribute(name) {
            Some(Attribute::Float(value)) => Ok(Some((*value).into())),
            Some(_) => Err(Self::lacks(name)),
            None => Ok(None),
        }
    }

    /// Old opsets have these as the attribute `name`, and new ones as the input at `index`.
    pub fn integers(&mut self, name: &str, index: usize) -> Result<Option<Vec<i64>>> {
        match (self.attribute(name), self.optional(index)) {
            (Some(Attribute::Integers(values)), _) => Ok(Some(values.clone())),
            (Some(Attribute::Integer(value)), _) => Ok(Some(vec![*value])),
            (Some(_), _) => Err(Self::lacks(name)),
            (None, Some(input)) if !input.dtype().is_integer() => {
                Err(error!(Invalid, "'{name}' must be integers, not {}", input.dtype()))
            }
            (None, Some(input)) => {
                Ok(Some(self.numbers(name, &input)?.into_iter().map(i64::from_scalar).collect()))
            }
            (None, None) => Ok(None),
        }
    }

    pub fn required_integers(&mut self, name: &str, index: usize) -> Result<Vec<i64>> {
        self.integers(name, index)?.ok_or_else(|| Self::lacks(name))
    }

    /// The elements of `value`, found by running the steps that it depends on. Those are then dropped
    /// from the program, unless something else needs them.
    pub fn numbers(&mut self, name: &str, value: &Value) -> Result<Vec<Scalar>> {
        limits::check(
            &format!("the length of '{name}'"),
            value.shape().iter().product(),
            limits::ITEMS,
        )?;
        let copy = self.planner.program.copy(&value.expr)?;
        let Some(subprogram) = self.planner.program.draft().subprogram(&copy) else {
            return Err(error!(
                Unsupported,
                "'{name}' decides a shape, so it can depend only on shapes, constants and small inputs, and not on a Scan's steps"
            ));
        };
        Ok((self.importer.evaluate)(&subprogram)?.scalars())
    }

    pub fn number(&mut self, name: &str, value: &Value) -> Result<Scalar> {
        match self.numbers(name, value)?[..] {
            [only] => Ok(only),
            ref several => {
                Err(error!(Invalid, "'{name}' has {} elements, and must have one", several.len()))
            }
        }
    }

    /// The operator's first output.
    pub fn apply(&mut self, operator: Operator, inputs: &[Value]) -> Result<Value> {
        Ok(operator.apply(self.planner, inputs, &[])?.swap_remove(0))
    }

    /// The whole translation of a node that is one operator over all its inputs.
    pub fn apply_to_all(&mut self, operator: Operator) -> Result<Vec<Value>> {
        let inputs = self.all_inputs()?;
        Ok(vec![self.apply(operator, &inputs)?])
    }

    pub fn elementwise(&mut self, name: &str, inputs: &[Value]) -> Result<Value> {
        self.apply(Operator::Elementwise(Elementwise::find(name).expect("a known op")), inputs)
    }

    pub fn shaped(&mut self, value: &Value, shaping: Shaping) -> Result<Value> {
        self.apply(Operator::Shaping(shaping), std::slice::from_ref(value))
    }
}
