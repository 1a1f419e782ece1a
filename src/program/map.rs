//! The elementwise step: a short register program over several views.

use smallvec::SmallVec;

use super::{Cost, Place};
use crate::tensor::{Axes, Axis, DType, Scalar};

// With these, a map's description just fits the 4 KiB that a CUDA kernel's arguments may take.
pub const MAP_INPUTS: usize = 8;
pub const MAP_INSTRUCTIONS: usize = 64;
pub const MAP_REGISTERS: usize = 8;

/// Strides of the inputs, padded with zeros, then at [`Map::OUTPUT`] of the output.
pub type MapAxes = Axes<{ MAP_INPUTS + 1 }>;

/// The index of the instruction whose value is meant.
pub type Operand = u8;

/// `kernels/map.cu` numbers these in the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Add,
    Subtract,
    Multiply,
    /// Integers truncate, and give 0 for a divisor of 0.
    Divide,
    /// An integer exponent is taken as unsigned.
    Power,
    Negative,
    Equal,
    /// The second operand where the first, a `bool`, is true, and otherwise the third.
    Select,
    // Not of complex numbers. The first two propagate NaN.
    Minimum,
    Maximum,
    Less,
    LessEqual,
    /// Of any number.
    Abs,
    // Of floats and complex numbers.
    Sqrt,
    Exp,
    Log,
    Log1p,
    Sin,
    Cos,
    Tanh,
    // Of floats.
    Sigmoid,
    LogAddExp,
    // Of complex numbers.
    Conjugate,
    Imaginary,
}

impl Function {
    /// The dtype in which devices apply the function to operands of `dtype`.
    pub fn working_dtype(self, dtype: DType) -> DType {
        if dtype.is_half() && self != Self::Select { DType::F32 } else { dtype }
    }

    /// The dtype of its value, for operands of `dtype`.
    pub fn result_dtype(self, dtype: DType) -> DType {
        match self {
            Self::Equal | Self::Less | Self::LessEqual => DType::Bool,
            Self::Abs | Self::Imaginary => dtype.real(),
            _ => dtype,
        }
    }

    /// In additions, for operands of `dtype`.
    fn weight(self, dtype: DType) -> f64 {
        use Function::*;
        match self {
            Abs | Divide if dtype.is_complex() => 40.0,
            Power | Sqrt | Exp | Log | Log1p | Sin | Cos | Tanh if dtype.is_complex() => 1000.0,
            Power => 150.0,
            Exp | Log | Log1p | Sin | Cos | Tanh | Sigmoid | LogAddExp => 40.0,
            _ => 4.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// These three cast to the instruction's dtype.
    Load(usize),
    Constant(Scalar),
    Cast(Operand),
    /// The last operand is repeated to make three, and has the function's working dtype.
    Apply(Function, [Operand; 3]),
    /// Gives `value`, and raises the refusal where `condition` is false.
    Require {
        condition: Operand,
        value: Operand,
        refusal: usize,
    },
}

impl Operation {
    pub fn operands(self) -> SmallVec<[Operand; 3]> {
        match self {
            Self::Load(_) | Self::Constant(_) => SmallVec::new(),
            Self::Cast(from) => [from][..].into(),
            Self::Apply(_, operands) => operands.into(),
            Self::Require { condition, value, .. } => [condition, value][..].into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instruction {
    pub operation: Operation,
    pub dtype: DType,
    /// Where the value is kept. Never the register of one of its operands.
    pub register: u8,
}

/// Stores the last instruction's value, cast to the output's dtype. The output may be the same view
/// as an input.
#[derive(Clone, Debug)]
pub struct Map {
    pub inputs: SmallVec<[Place; 2]>,
    pub output: Place,
    pub code: SmallVec<[Instruction; 1]>,
    pub axes: MapAxes,
}

impl Map {
    pub const OUTPUT: usize = MAP_INPUTS;

    /// A cast or a plain copy. `axes` has the strides of `from`, then of `to`.
    pub fn copy(from: Place, to: Place, axes: &Axes<2>) -> Self {
        let load = Instruction { operation: Operation::Load(0), dtype: to.dtype, register: 0 };
        Self {
            inputs: [from][..].into(),
            output: to,
            code: [load].into(),
            axes: axes.map(|[from, to]| [from, 0, 0, 0, 0, 0, 0, 0, to]),
        }
    }

    /// Makes so many elements that follow each other `value`.
    pub fn fill(output: Place, len: usize, value: Scalar) -> Self {
        let mut strides = [0; MAP_INPUTS + 1];
        strides[Self::OUTPUT] = 1;
        let (operation, dtype) = (Operation::Constant(value), output.dtype);
        Self {
            inputs: SmallVec::new(),
            output,
            code: [Instruction { operation, dtype, register: 0 }].into(),
            axes: Axes::from_iter([Axis { len, strides }]),
        }
    }

    /// Whether the step only moves bytes.
    pub fn is_plain_copy(&self) -> bool {
        matches!(self.code[..], [Instruction { operation: Operation::Load(0), dtype, .. }]
            if dtype == self.output.dtype && dtype == self.inputs[0].dtype)
    }

    /// Columns follow the output through memory. Rows follow the first input that runs another way, if any does.
    /// Columns take in further axes until there are `side` of them. A run that both have, of fewer than
    /// `short_bytes`, counts for as little as one element.
    pub fn rows_and_columns(&self, side: usize, short_bytes: usize) -> (MapAxes, MapAxes) {
        let axes = self.axes.in_order_of(Self::OUTPUT);
        let Axis { len, strides } = axes.inner();
        let conflict_of = |input: usize| {
            let is_unit = strides[input] == 1
                && len * self.output.dtype.size() < short_bytes
                && axes.len() > 2;
            let units = if is_unit { &axes.outer() } else { &axes };
            let finest = units.finest_stride(input);
            let axis = axes.iter().position(|axis| axis.strides[input].unsigned_abs() == finest)?;
            // In a computation, an input that is broadcast along the columns is spread row by row.
            let matters = self.code.len() == 1 || units.inner().strides[input] != 0;
            (matters && axis + 1 + usize::from(is_unit) < axes.len()).then_some((input, axis))
        };
        let Some((input, conflict)) = (0..self.inputs.len()).find_map(conflict_of) else {
            return (Axes::default(), axes);
        };
        let mut first_column = axes.len();
        let mut width = 1;
        while first_column > conflict + 1 && width < side {
            first_column -= 1;
            width *= axes[first_column].len;
        }
        let (rows, columns) = axes.split_at(first_column);
        (
            rows.iter().copied().collect::<Axes<_>>().in_order_of(input),
            columns.iter().copied().collect(),
        )
    }

    pub fn cost(&self) -> Cost {
        let elements = self.axes.count() as f64;
        let size: usize = self.inputs.iter().chain([&self.output]).map(|p| p.dtype.size()).sum();
        let weight = |line: &Instruction| match line.operation {
            Operation::Apply(function, [.., last]) => {
                function.weight(self.code[usize::from(last)].dtype)
            }
            _ => 4.0,
        };
        let operations = elements * self.code.iter().map(weight).sum::<f64>();
        Cost { bytes: elements * size as f64, operations, flops: 0.0 }
    }
}
