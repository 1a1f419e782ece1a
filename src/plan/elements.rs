//! Writes the step that folds some axes of a view, for every planner that needs one.

use crate::error::Result;
use crate::program::{Builder, Fold, Method, Reduce, Step, View, nest};
use crate::tensor::{Class, DType, TensorType};

/// The elements that a fold takes: not empty, and with a mask of the same shape if there is one.
#[derive(Clone, Copy)]
pub struct Elements<'a> {
    pub view: &'a View,
    pub mask: Option<&'a View>,
    pub reduced: &'a [bool],
}

impl<'a> Elements<'a> {
    pub fn all(view: &'a View, reduced: &'a [bool]) -> Self {
        Self { view, mask: None, reduced }
    }

    /// A new buffer with the shape of the kept axes or, if `gives_states`, with their states' words.
    pub fn fold(self, program: &mut Builder, method: Method, gives_states: bool) -> Result<View> {
        let layouts = [&self.view.layout, &self.mask.unwrap_or(self.view).layout];
        let [[kept, kept_mask], [gone, gone_mask]] = [false, true]
            .map(|want| layouts.map(|own| own.filter(|axis| self.reduced[axis] == want)));
        let cells = TensorType::new(method.output, &kept.shape)?;
        let output = match gives_states {
            true => program.allocate(DType::U64, &[method.state_words(), cells.elements()])?,
            false => program.allocate(method.output, &kept.shape)?,
        };
        program.push(Step::Reduce(Reduce {
            method,
            input: self.view.place(),
            mask: self.mask.map(View::place),
            output: output.place(),
            kept: nest([&kept, &cells.layout(), &kept_mask]),
            reduced: nest([&gone, &gone_mask]),
            gives_states,
        }));
        Ok(output)
    }

    pub fn fold_by(self, program: &mut Builder, fold: Fold, output: DType) -> Result<View> {
        self.fold(program, Method::new(fold, self.view.dtype, output), false)
    }

    /// Sums as NumPy does when told to sum in `dtype`, and stores that as `stored`.
    pub fn sum(self, program: &mut Builder, dtype: DType, stored: DType) -> Result<View> {
        let view = &cast_for_fold(program, self.view, dtype)?;
        let fold = if dtype == DType::Bool { Fold::Any } else { Fold::Sum };
        Elements { view, ..self }.fold_by(program, fold, stored)
    }
}

/// Casts `input` to `dtype`, unless folding it as it is and casting the result gives the same.
pub fn cast_for_fold(program: &mut Builder, input: &View, dtype: DType) -> Result<View> {
    let harmless = match dtype.class() {
        Class::Bool => true,
        // Wrapping commutes with addition and multiplication.
        Class::Signed | Class::Unsigned => !input.dtype.is_inexact(),
        Class::Float | Class::Complex => input.dtype.promote(dtype) == dtype,
    };
    if harmless { Ok(input.clone()) } else { program.cast(input, dtype) }
}
