//! Plans a reduction: checks it as NumPy would, picks the fold that computes it, and finishes the result.

mod blocks;
mod chunked;
mod finish;
mod fold;
mod lossy;
mod op;
mod pieces;
mod regions;
mod schedule;
mod sparse;

use std::hash::{Hash, Hasher};

pub use blocks::UPLOAD_BLOCK_BYTES;
pub use chunked::{Chunk, Chunked, Overlap};
use op::Base;
pub use op::Op;

use super::{Elements, RESULT, axis_set, check_ordered};
use crate::error::{At, Result, error};
use crate::program::{Builder, Program, View};
use crate::tensor::{DType, Layout, Shape, Shown, TensorType};

/// The name of a masked reduction's second output.
const VALID: &str = "valid";

/// The tensors that a reduction may have beside its input.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Extras<T> {
    pub mask: Option<T>,
    pub initial: Option<T>,
}

impl<T> Extras<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Extras<U> {
        Extras { mask: self.mask.map(&mut convert), initial: self.initial.map(convert) }
    }
}

pub struct Reduced {
    pub result: View,
    /// Of a masked reduction: whether any element counted.
    pub valid: Option<View>,
}

impl Reduced {
    fn into_program(self, mut program: Builder) -> Result<Program> {
        program.output(RESULT, &self.result)?;
        self.valid.map(|valid| program.output(VALID, &valid)).transpose()?;
        Ok(program.finish())
    }
}

/// A reduction that suits its input.
#[derive(Clone)]
struct Checked {
    request: Reduction,
    shape: Shape,
    reduced: Vec<bool>,
    input: DType,
    /// Of the result.
    dtype: DType,
    /// Of what the fold gives. A result that `initial` has yet to join stays wide, to be rounded once.
    stored: DType,
}

#[derive(Clone, Debug, Default, Hash)]
pub enum AxisChoice {
    #[default]
    All,
    One(i64),
    Several(Vec<i64>),
}

#[derive(Clone, Debug)]
pub struct Reduction {
    pub op: Op,
    pub axis: AxisChoice,
    pub keepdims: bool,
    pub dtype: Option<DType>,
    pub ddof: Option<f64>,
    pub ord: Option<f64>,
}

impl Hash for Reduction {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { op, axis, keepdims, dtype, ddof, ord } = self;
        (op, axis, keepdims, dtype, ddof.map(f64::to_bits), ord.map(f64::to_bits)).hash(hasher);
    }
}

impl Reduction {
    pub fn new(op: Op, axis: AxisChoice) -> Self {
        Self { op, axis, keepdims: false, dtype: None, ddof: None, ord: None }
    }

    pub fn result_dtype(&self, input: DType) -> DType {
        self.dtype.unwrap_or_else(|| self.op.default_dtype(input))
    }

    /// Input 0 is the tensor to reduce.
    pub fn plan(&self, inputs: Vec<TensorType>, extras: Extras<usize>) -> Result<Program> {
        let mut program = Builder::new(inputs);
        let (input, extras) = (program.input(0), extras.map(|index| program.input(index)));
        self.emit(&mut program, &input, &extras)?.into_program(program)
    }

    pub fn emit(
        &self,
        program: &mut Builder,
        input: &View,
        extras: &Extras<View>,
    ) -> Result<Reduced> {
        let checked = self.check(input.shape(), input.dtype, extras.initial.is_some())?;
        let mask = checked.spread(extras.mask.as_ref())?;
        if input.is_empty() {
            return checked.finish_empty(program, mask.is_some(), extras.initial.as_ref());
        }
        let elements = Elements { view: input, mask: mask.as_ref(), reduced: &checked.reduced };
        let folded = match checked.is_lossy_variance() {
            true => lossy::variance(&checked, program, elements)?,
            false => checked.fold(program, elements, false)?.0,
        };
        checked.finish_dense(program, &folded, mask.as_ref(), extras.initial.as_ref())
    }

    fn check(&self, shape: &[usize], input: DType, has_initial: bool) -> Result<Checked> {
        self.check_options(input, has_initial)?;
        let (reduced, dtype) =
            (self.reduced_axes(shape, input).at("axis")?, self.result_dtype(input));
        let stored = if has_initial && dtype.is_inexact() { dtype.widest() } else { dtype };
        Ok(Checked { request: self.clone(), shape: shape.into(), reduced, input, dtype, stored })
    }

    fn check_options(&self, input: DType, has_initial: bool) -> Result<()> {
        let op = self.op;
        let given = [
            ("dtype", self.dtype.is_some()),
            ("ddof", self.ddof.is_some()),
            ("ord", self.ord.is_some()),
            ("initial", has_initial),
        ];
        given.iter().filter(|(_, given)| *given).try_for_each(|(name, _)| op.check_takes(name))?;
        if op.needs_order() {
            check_ordered(format_args!("'{op}'"), input).at("input")?;
        }
        let divides = matches!(op.base, Base::Mean | Base::Var | Base::Std);
        let dtype = self.result_dtype(input);
        if divides && self.skips_nan(input) && !dtype.is_inexact() {
            let detail = error!(Invalid, "'{op}' of {input} needs a float dtype, not {dtype}");
            return Err(detail.at("dtype"));
        }
        if divides
            && op.skips_nan
            && input.is_complex()
            && self.dtype.is_some()
            && !dtype.is_complex()
        {
            let detail = error!(
                Unsupported,
                "'{op}' of {input} in the real dtype {dtype} is not supported; leave 'dtype' out or make it complex"
            );
            return Err(detail.at("dtype"));
        }
        if self.ord.is_some_and(f64::is_nan) {
            return Err(error!(Invalid, "NaN is not the order of a norm").at("ord"));
        }
        if let Some(ddof) = self.ddof.filter(|ddof| !ddof.is_finite()) {
            return Err(error!(Invalid, "'ddof' must be finite, not {ddof}").at("ddof"));
        }
        Ok(())
    }

    fn skips_nan(&self, input: DType) -> bool {
        self.op.skips_nan && input.is_inexact()
    }

    fn reduced_axes(&self, shape: &[usize], input: DType) -> Result<Vec<bool>> {
        // Most of NumPy's reductions let a lone 0 or -1 stand for the no axes of a scalar.
        let strict = matches!(self.op.base, Base::Mean | Base::Var | Base::Std | Base::Norm)
            && !self.skips_nan(input);
        let axes = match &self.axis {
            AxisChoice::All => return Ok(vec![true; shape.len()]),
            AxisChoice::One(0 | -1) if shape.is_empty() && !strict => &[],
            AxisChoice::One(axis) => std::slice::from_ref(axis),
            AxisChoice::Several(axes) => axes,
        };
        axis_set(axes, shape.len(), shape)
    }
}

impl Checked {
    /// The lengths of the reduced axes, or of the others.
    fn lengths(&self, reduced: bool) -> Shape {
        self.shape
            .iter()
            .zip(&self.reduced)
            .filter(|&(_, &gone)| gone == reduced)
            .map(|(&len, _)| len)
            .collect()
    }

    /// A mask with the input's shape, which takes no more memory for that.
    fn spread(&self, mask: Option<&View>) -> Result<Option<View>> {
        let Some(mask) = mask else { return Ok(None) };
        if mask.dtype != DType::Bool {
            let detail = error!(
                Invalid,
                "'where' must be bool, with true for what counts, not {}", mask.dtype
            );
            return Err(detail.at("where"));
        }
        let (given, wanted) = (Shown(mask.shape()), Shown(&self.shape));
        let mismatch = || {
            error!(
                Invalid,
                "'where' has shape {given}, which does not broadcast to the input's {wanted}"
            )
        };
        let layout = mask.layout.broadcast_to(&self.shape).ok_or_else(mismatch).at("where")?;
        Ok(Some(mask.with_layout(layout)))
    }

    /// A result as `keepdims` shapes it.
    fn with_unit_axes(&self, result: &View) -> View {
        let mut layout: Layout = result.layout.clone();
        (0..self.reduced.len())
            .filter(|&axis| self.reduced[axis])
            .for_each(|axis| layout.insert(axis, 1, 0));
        result.with_layout(layout)
    }
}
