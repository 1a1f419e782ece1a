//! Elementwise values that have not been computed yet. A chain of them becomes one [`Map`](super::Map).

use std::cell::RefCell;
use std::rc::Rc;

use smallvec::SmallVec;

use super::{Function, View};
use crate::tensor::{DType, Element, Scalar, Shape, broadcast_shapes, with_element};

/// Operands broadcast as in NumPy. Whoever builds one has checked that they can.
#[derive(Clone, Debug)]
pub struct Expr(pub(super) Rc<Node>);

#[derive(Debug)]
pub(super) struct Node {
    pub dtype: DType,
    pub shape: Shape,
    pub depth: usize,
    /// Becomes a view once it has been computed, so that later uses only load it.
    pub term: RefCell<Term>,
}

#[derive(Clone, Debug)]
pub(super) enum Term {
    View(View),
    Constant(Scalar),
    Cast(Expr),
    Apply(Function, SmallVec<[Expr; 3]>),
    /// The condition, then the value.
    Require(usize, [Expr; 2]),
}

impl Term {
    pub fn operands(&self) -> &[Expr] {
        match self {
            Self::View(_) | Self::Constant(_) => &[],
            Self::Cast(from) => std::slice::from_ref(from),
            Self::Apply(_, operands) => operands,
            Self::Require(_, operands) => operands,
        }
    }
}

impl From<View> for Expr {
    fn from(view: View) -> Self {
        Self::leaf(view.dtype, view.shape().into(), Term::View(view))
    }
}

impl From<&View> for Expr {
    fn from(view: &View) -> Self {
        view.clone().into()
    }
}

impl Expr {
    fn leaf(dtype: DType, shape: Shape, term: Term) -> Self {
        Self(Rc::new(Node { dtype, shape, depth: 0, term: RefCell::new(term) }))
    }

    fn over(dtype: DType, term: Term) -> Self {
        let operands = term.operands();
        let shape = broadcast_shapes(operands.iter().map(Self::shape)).expect("they broadcast");
        let depth = 1 + operands.iter().map(|operand| operand.0.depth).max().unwrap_or(0);
        Self(Rc::new(Node { dtype, shape, depth, term: RefCell::new(term) }))
    }

    pub fn full(dtype: DType, shape: &[usize], value: Scalar) -> Self {
        let rounded = with_element!(dtype, T => T::from_scalar(value).to_scalar());
        Self::leaf(dtype, shape.into(), Term::Constant(rounded))
    }

    pub fn number(dtype: DType, value: f64) -> Self {
        Self::full(dtype, &[], Scalar::Float(value))
    }

    /// A number of this one's dtype.
    pub fn like(&self, value: f64) -> Self {
        Self::number(self.dtype(), value)
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// Where the value lies, if it needs no computing.
    pub fn view(&self) -> Option<View> {
        if let Term::View(view) = &*self.0.term.borrow() { Some(view.clone()) } else { None }
    }

    /// The value of every element, if the planner knows it.
    pub fn constant(&self) -> Option<Scalar> {
        if let Term::Constant(value) = *self.0.term.borrow() { Some(value) } else { None }
    }

    pub fn cast(&self, dtype: DType) -> Self {
        match self.constant() {
            _ if dtype == self.dtype() => self.clone(),
            Some(value) => Self::full(dtype, self.shape(), value),
            None => Self::over(dtype, Term::Cast(self.clone())),
        }
    }

    /// The operands have one dtype, the condition of a `Select` aside.
    pub fn apply(function: Function, operands: &[&Self]) -> Self {
        let dtype = operands[operands.len() - 1].dtype();
        let function = match function {
            Function::Add if dtype == DType::Bool => Function::Maximum,
            Function::Multiply if dtype == DType::Bool => Function::Minimum,
            other => other,
        };
        let working = function.working_dtype(dtype);
        let widen = |(index, operand): (usize, &&Self)| {
            let is_condition = function == Function::Select && index == 0;
            assert_eq!(operand.dtype(), if is_condition { DType::Bool } else { dtype });
            if is_condition { (*operand).clone() } else { operand.cast(working) }
        };
        let term = Term::Apply(function, operands.iter().enumerate().map(widen).collect());
        Self::over(function.result_dtype(working), term).cast(function.result_dtype(dtype))
    }

    pub fn unary(&self, function: Function) -> Self {
        Self::apply(function, &[self])
    }

    pub fn binary(&self, function: Function, other: &Self) -> Self {
        Self::apply(function, &[self, other])
    }

    pub fn select(&self, then: &Self, otherwise: &Self) -> Self {
        Self::apply(Function::Select, &[self, then, otherwise])
    }

    pub fn equals(&self, other: &Self) -> Self {
        self.binary(Function::Equal, other)
    }

    pub fn less(&self, other: &Self) -> Self {
        self.binary(Function::Less, other)
    }

    /// As a truth value, its opposite.
    pub fn is_zero(&self) -> Self {
        self.equals(&self.like(0.0))
    }

    /// Whether it is not NaN.
    pub fn is_number(&self) -> Self {
        self.equals(self)
    }

    pub fn abs(&self) -> Self {
        self.unary(Function::Abs)
    }

    /// The same value, whose computation raises `refusal` wherever `condition` is false.
    pub fn requiring(&self, condition: &Self, refusal: usize) -> Self {
        Self::over(self.dtype(), Term::Require(refusal, [condition.clone(), self.clone()]))
    }
}

/// On `bool`, `+` is OR and `*` is AND.
macro_rules! operators {
    ($($Trait:ident $method:ident $function:ident,)+) => {$(
        impl std::ops::$Trait for &Expr {
            type Output = Expr;

            fn $method(self, other: Self) -> Expr {
                self.binary(Function::$function, other)
            }
        }
    )+};
}

operators! { Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, }
