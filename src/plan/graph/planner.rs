//! A program under way, and the names that its values go by.

use std::collections::{HashMap, HashSet};

use super::Value;
use crate::error::{Error, Result, error, excerpt, nearest};
use crate::limits;
use crate::plan::Context;
use crate::program::{Builder, View};
use crate::tensor::TensorType;

pub struct Planner<'a> {
    pub program: Builder,
    pub context: &'a Context,
    names: HashMap<String, Value>,
    /// Each name in order of definition, with the value that it hides.
    defined: Vec<(String, Option<Value>)>,
    outputs: HashSet<String>,
    /// The last name that was not found.
    pub(super) undefined: Option<String>,
    /// The steps of each scan that is being planned, outermost first, and of all scans so far.
    pub(super) open_scans: Vec<usize>,
    pub(super) scan_steps: usize,
    planned: usize,
}

impl<'a> Planner<'a> {
    pub fn new(inputs: Vec<TensorType>, context: &'a Context) -> Self {
        Self {
            program: Builder::new(inputs),
            context,
            names: HashMap::new(),
            defined: Vec::new(),
            outputs: HashSet::new(),
            undefined: None,
            open_scans: Vec::new(),
            scan_steps: 0,
            planned: 0,
        }
    }

    /// Each level of scans with untyped states plans its body again, so the work can double with depth.
    pub(super) fn count_planned(&mut self, operands: usize) -> Result<()> {
        const MOST: usize = 64 * limits::ITEMS;
        self.planned += operands;
        if self.planned > MOST {
            return Err(error!(
                TooLarge,
                "planning goes through more operands than the limit of {MOST}; give the states of nested scans their dtypes"
            ));
        }
        self.context.cancel.check()
    }

    pub fn get(&mut self, name: &str) -> Result<Value> {
        self.names.get(name).cloned().ok_or_else(|| {
            self.undefined = Some(name.into());
            let recent = self.defined.iter().rev().take(256).map(|(name, _)| name.as_str());
            match nearest(name, recent) {
                "" => error!(Invalid, "'{}' is not defined", excerpt(name)),
                near => error!(
                    Invalid,
                    "'{}' is not defined; did you mean '{}'?",
                    excerpt(name),
                    excerpt(near)
                ),
            }
        })
    }

    pub fn define(&mut self, name: &str, value: Value) -> Result<()> {
        if self.names.contains_key(name) {
            return Err(defined_twice(name));
        }
        self.shadow(name, value);
        Ok(())
    }

    /// Defines a name that may hide another until the scope ends.
    pub fn shadow(&mut self, name: &str, value: Value) {
        self.defined.push((name.into(), self.names.insert(name.into(), value)));
    }

    /// Forgets afterwards whatever `work` defined.
    pub(super) fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.defined.len();
        let outcome = work(self);
        for (name, hidden) in self.defined.drain(outer..).rev() {
            match hidden {
                Some(value) => self.names.insert(name, value),
                None => self.names.remove(&name),
            };
        }
        outcome
    }

    /// Computes those of `names` that are defined. A scan's body must find its outer values in memory,
    /// since what it computes is gone after each step.
    pub fn settle(&mut self, names: &[&str]) -> Result<()> {
        let mut values = names.iter().filter_map(|&name| self.names.get(name));
        values.try_for_each(|value| self.program.evaluate(&value.expr).map(drop))
    }

    pub fn view(&mut self, value: &Value) -> Result<View> {
        self.program.evaluate(&value.expr)
    }

    pub fn output(&mut self, name: &str) -> Result<()> {
        if !self.outputs.insert(name.into()) {
            return Err(error!(Invalid, "'{}' is an output twice", excerpt(name)));
        }
        let view = self.get(name).and_then(|value| self.view(&value))?;
        self.program.output(name, &view)
    }
}

pub fn defined_twice(name: &str) -> Error {
    error!(Invalid, "'{}' is already defined, and a name is defined once", excerpt(name))
}
