//! The shapes of requests and results, for the OpenAPI document and as each route's list of fields.
//!
//! Requests are never parsed into these, since tensor data must not become a tree. Fields that take
//! several forms are left untyped, because client generators mishandle `oneOf`.

#![expect(dead_code, reason = "these types only describe")]

use std::collections::BTreeMap;

use serde_json::Value;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{Object, ObjectBuilder, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::chunked::OVERLAPS;
use super::einsum::PRECISIONS;
use super::fields::ENCODINGS;
use super::sparse::ABSENCES;
use crate::plan::cumulative;
use crate::plan::reduce::Op;
use crate::tensor::DType;

pub fn field_names<T: PartialSchema>() -> Vec<String> {
    match T::schema() {
        RefOr::T(Schema::Object(object)) => object.properties.into_keys().collect(),
        _ => unreachable!("a request is an object"),
    }
}

fn words(description: &str, words: impl IntoIterator<Item = &'static str>) -> Object {
    ObjectBuilder::new()
        .schema_type(Type::String)
        .description(Some(description))
        .enum_values(Some(words))
        .build()
}

fn dtype() -> Object {
    words("A NumPy dtype, or bfloat16.", DType::ALL.map(DType::name))
}

fn op() -> Object {
    words("The reduction, named as in NumPy.", Op::ALL.map(|op| op.name))
}

fn cumulative_op() -> Object {
    words("The running reduction.", cumulative::OPS.map(|(name, ..)| name))
}

fn node_op() -> Object {
    words("What the node computes, which decides its other members.", super::nodes::op_names())
}

fn absent() -> Object {
    words("What a cell with no value is. The default is `zero`.", ABSENCES.map(|(word, _)| word))
}

fn overlap() -> Object {
    words(
        "What a cell is worth where chunks overlap. The default is `replica`, the first chunk's.",
        OVERLAPS.map(|(word, _)| word),
    )
}

fn encoding() -> Object {
    words(
        "How a JSON reply writes tensors. The default is `nested`.",
        ENCODINGS.map(|(word, _)| word),
    )
}

fn precision() -> Object {
    words(
        "`tf32` lets a GPU round float32 operands. The default is `highest`.",
        PRECISIONS.map(|(word, _)| word),
    )
}

/// A tensor, with exactly one of `data`, `base64`, `part` and `ref`. Wherever a request takes one, a bare
/// number or nested list does too, and is bool, else int64, else float64.
#[derive(ToSchema)]
pub struct Tensor {
    #[schema(schema_with = dtype, required = false)]
    dtype: Option<String>,
    /// The length of each axis.
    #[schema(nullable = false, max_items = 64)]
    shape: Option<Vec<u64>>,
    /// Nested lists, or with `shape` one flat list in row-major order. A complex element is
    /// `[re, im]`. Non-finite floats are "NaN", "Infinity" and "-Infinity".
    data: Option<Value>,
    /// Little-endian, row-major bytes. Needs `dtype` and `shape`.
    #[schema(nullable = false)]
    base64: Option<String>,
    /// The name of a file part of this request. With `dtype` and `shape`, the part is raw bytes.
    #[schema(nullable = false)]
    part: Option<String>,
    /// The name of a stored tensor.
    #[schema(nullable = false)]
    r#ref: Option<String>,
    /// With `ref`: the request fails with 412 unless this is the current version.
    #[schema(nullable = false)]
    etag: Option<String>,
    /// What `null` in `data` stands for, such as "NaN".
    null_as: Option<Value>,
}

/// Labels as numbers, for more than the alphabet has.
#[derive(ToSchema)]
pub struct Sublists {
    /// For each operand, a non-negative integer for each axis, or "...".
    inputs: Vec<Vec<Value>>,
    /// The labels of the result. Implicit if absent.
    #[schema(nullable = false)]
    output: Option<Vec<Value>>,
}

/// Declares a compute route's request, with the fields that they all have.
macro_rules! request {
    ($(#[$attribute:meta])* $name:ident { $($fields:tt)+ }) => {
        #[derive(ToSchema)]
        $(#[$attribute])*
        pub struct $name {
            $($fields)+
            #[schema(schema_with = encoding, required = false)]
            encoding: Option<String>,
            /// `auto` (the default), `cpu`, `cuda` or `cuda:N`. Only `auto` falls back.
            #[schema(nullable = false)]
            device: Option<String>,
            /// Maps an output's name, such as `result`, to a name to store it under. The reply then
            /// describes that output, in place of holding it.
            #[schema(nullable = false)]
            store: Option<BTreeMap<String, String>>,
            /// The deadline, from the body's last byte to the reply.
            #[schema(nullable = false, minimum = 1)]
            timeout_ms: Option<u64>,
        }
    };
}

request! {
    /// With exactly one of `subscripts` and `sublists`.
    EinsumRequest {
        /// NumPy's subscripts. Any character outside ASCII is a label too.
        #[schema(nullable = false)]
        subscripts: Option<String>,
        /// In place of `subscripts`.
        #[schema(nullable = false)]
        sublists: Option<Sublists>,
        /// The tensors, in the order of their labels.
        #[schema(min_items = 1)]
        operands: Vec<Tensor>,
        #[schema(schema_with = dtype, required = false)]
        dtype: Option<String>,
        /// How the order is found: "auto" (the default), "greedy" or true, "optimal", or false for left
        /// to right.
        optimize: Option<Value>,
        /// An explicit order as opt_einsum gives it, such as `[[1,2],[0,1]]`.
        #[schema(nullable = false)]
        path: Option<Vec<Value>>,
        /// The most elements in any intermediate, the result aside. It is kept by slicing labels.
        #[schema(nullable = false, minimum = 1)]
        memory_limit: Option<u64>,
        /// Whether requests that wait together and share their stored operands may run as one
        /// contraction, which can change the last bits. The default is true.
        #[schema(nullable = false)]
        batch: Option<bool>,
        #[schema(schema_with = precision, required = false)]
        precision: Option<String>,
    }
}

/// As an einsum, with the operands' shapes in place of the operands. `dtype` and `precision` are read,
/// and change nothing.
#[derive(ToSchema)]
pub struct PathRequest {
    /// NumPy's subscripts.
    #[schema(nullable = false)]
    subscripts: Option<String>,
    /// In place of `subscripts`.
    #[schema(nullable = false)]
    sublists: Option<Sublists>,
    /// The shape of each operand.
    #[schema(min_items = 1)]
    shapes: Vec<Vec<u64>>,
    /// How the order is found, as in `/einsum`.
    optimize: Option<Value>,
    /// An explicit order, to learn its cost.
    #[schema(nullable = false)]
    path: Option<Vec<Value>>,
    /// The most elements in any intermediate, the result aside.
    #[schema(nullable = false, minimum = 1)]
    memory_limit: Option<u64>,
    #[schema(schema_with = dtype, required = false)]
    dtype: Option<String>,
    #[schema(schema_with = precision, required = false)]
    precision: Option<String>,
    /// The deadline, from the body's last byte to the reply.
    #[schema(nullable = false, minimum = 1)]
    timeout_ms: Option<u64>,
}

request! {
    /// With exactly one of `input`, `sparse` and `chunked`.
    ReduceRequest {
        #[schema(schema_with = op)]
        op: String,
        /// A dense tensor.
        #[schema(nullable = false)]
        input: Option<Tensor>,
        /// A sparse array, in place of `input`.
        #[schema(nullable = false)]
        sparse: Option<Sparse>,
        /// An array in pieces, in place of `input`.
        #[schema(nullable = false)]
        chunked: Option<Chunked>,
        /// An integer or a list of them, negatives allowed. Absent is all axes, and `[]` is none.
        axis: Option<Value>,
        /// Whether reduced axes stay, with length 1.
        #[schema(nullable = false)]
        keepdims: Option<bool>,
        #[schema(schema_with = dtype, required = false)]
        dtype: Option<String>,
        /// For `var` and `std`: the divisor is the count less this.
        #[schema(nullable = false)]
        ddof: Option<f64>,
        /// For `norm`: any number, "Infinity" or "-Infinity". The default is 2.
        ord: Option<Value>,
        /// For `sum`, `prod`, `min`, `max` and their `nan` forms: where to start from. It broadcasts to
        /// the result.
        #[schema(nullable = false)]
        initial: Option<Tensor>,
        /// A bool tensor that broadcasts to the input. Elements count where it is true.
        #[schema(nullable = false)]
        r#where: Option<Tensor>,
    }
}

/// COO, with `indices` of shape [rank, n]. With `indptr` it is CSR, and `indices` are columns.
#[derive(ToSchema)]
pub struct Sparse {
    /// Of the whole array.
    #[schema(max_items = 64)]
    shape: Vec<u64>,
    /// The n values.
    values: Tensor,
    /// Where they are, in any order and with no repeats.
    indices: Tensor,
    /// For CSR: where each row starts in `values`, and then n.
    #[schema(nullable = false)]
    indptr: Option<Tensor>,
    #[schema(schema_with = absent, required = false)]
    absent: Option<String>,
}

/// An array in pieces, which together may be far larger than memory if they are stored.
#[derive(ToSchema)]
pub struct Chunked {
    /// Of the whole array.
    #[schema(max_items = 64)]
    shape: Vec<u64>,
    #[schema(schema_with = overlap, required = false)]
    overlap: Option<String>,
    /// The pieces.
    chunks: Vec<Chunk>,
}

/// One piece of a chunked array.
#[derive(ToSchema)]
pub struct Chunk {
    /// Where its first element is in the array.
    start: Vec<u64>,
    /// How far apart its elements are along each axis. The default is 1.
    #[schema(nullable = false)]
    step: Option<Vec<u64>>,
    /// Its elements, with the array's rank.
    tensor: Tensor,
}

request! {
    /// A running reduction along one axis.
    CumulativeRequest {
        #[schema(schema_with = cumulative_op)]
        op: String,
        /// The tensor.
        input: Tensor,
        /// Needed above rank 1.
        #[schema(nullable = false)]
        axis: Option<i64>,
        /// Whether each element is left out of its own result.
        #[schema(nullable = false)]
        exclusive: Option<bool>,
        /// Whether to run from the end.
        #[schema(nullable = false)]
        reverse: Option<bool>,
        #[schema(schema_with = dtype, required = false)]
        dtype: Option<String>,
    }
}

request! {
    /// Operations on named tensors.
    GraphRequest {
        /// Tensors by name. File parts are inputs under their own names too.
        #[schema(nullable = false)]
        inputs: Option<BTreeMap<String, Tensor>>,
        /// Each may use the names that are defined before it.
        nodes: Vec<Node>,
        /// The names to give back.
        #[schema(min_items = 1)]
        outputs: Vec<String>,
        /// Whether requests that wait together, and differ only in the data of small inputs beside their
        /// stored ones, may run as one. That can change the last bits. The default is false.
        #[schema(nullable = false)]
        batch: Option<bool>,
    }
}

request! {
    /// A loop over named tensors.
    ScanRequest {
        /// Tensors by name. File parts are inputs under their own names too.
        #[schema(nullable = false)]
        inputs: Option<BTreeMap<String, Tensor>>,
        /// What each step hands to the next.
        #[schema(nullable = false)]
        states: Option<Vec<ScanState>>,
        /// What is read one slice a step. They agree in length.
        #[schema(nullable = false)]
        sequences: Option<Vec<ScanStream>>,
        /// One step. It sees outer names, and may hold scans.
        #[schema(nullable = false)]
        body: Option<Vec<Node>>,
        /// What is gathered from every step.
        #[schema(nullable = false)]
        collect: Option<Vec<ScanStream>>,
        /// The number of steps, if there are no sequences.
        #[schema(nullable = false)]
        length: Option<u64>,
    }
}

request! {
    /// A model and its inputs, as the parts of a form.
    OnnxRequest {
        /// The ONNX file. Every other file part is the model's input of that name.
        #[schema(format = Binary)]
        model: String,
        /// Further inputs, by name.
        #[schema(nullable = false)]
        inputs: Option<BTreeMap<String, Tensor>>,
    }
}

/// One operation. It has only the attributes that its op takes.
#[derive(ToSchema)]
pub struct Node {
    #[schema(schema_with = node_op)]
    op: String,
    /// Names, or numbers that behave as Python scalars do in NumPy.
    #[schema(nullable = false)]
    inputs: Option<Vec<Value>>,
    /// The names that it defines. A scan defines those of its states and collections instead.
    #[schema(nullable = false)]
    outputs: Option<Vec<String>>,
    /// An integer or, where the op takes several, a list.
    axis: Option<Value>,
    /// For `transpose`.
    #[schema(nullable = false)]
    axes: Option<Vec<i64>>,
    /// For `reshape`, where one length may be -1, and for `broadcast_to`.
    #[schema(nullable = false)]
    shape: Option<Vec<i64>>,
    #[schema(schema_with = dtype, required = false)]
    dtype: Option<String>,
    /// For `einsum`: NumPy's subscripts.
    #[schema(nullable = false)]
    subscripts: Option<String>,
    /// For `einsum`, in place of `subscripts`.
    #[schema(nullable = false)]
    sublists: Option<Sublists>,
    /// For `einsum`: how the order is found.
    optimize: Option<Value>,
    /// For `einsum`: an explicit order.
    #[schema(nullable = false)]
    path: Option<Vec<Value>>,
    /// For `einsum`: the most elements in any intermediate.
    #[schema(nullable = false, minimum = 1)]
    memory_limit: Option<u64>,
    #[schema(schema_with = precision, required = false)]
    precision: Option<String>,
    /// For reductions: whether reduced axes stay, with length 1.
    #[schema(nullable = false)]
    keepdims: Option<bool>,
    /// For `var` and `std`: the divisor is the count less this.
    #[schema(nullable = false)]
    ddof: Option<f64>,
    /// For `norm`: any number, "Infinity" or "-Infinity". The default is 2.
    ord: Option<Value>,
    /// For reductions: a name or a number to start from.
    initial: Option<Value>,
    /// For reductions: the name of a mask. The node then has `valid` as a second output.
    #[schema(nullable = false)]
    r#where: Option<String>,
    /// For cumulative ops: whether each element is left out of its own result.
    #[schema(nullable = false)]
    exclusive: Option<bool>,
    /// For cumulative ops: whether to run from the end.
    #[schema(nullable = false)]
    reverse: Option<bool>,
    /// For `topk`: how many to keep.
    #[schema(nullable = false)]
    k: Option<u64>,
    /// For `topk`: false keeps the smallest. The default is true.
    #[schema(nullable = false)]
    largest: Option<bool>,
    /// For `slice` and `arange`: the first index or value.
    start: Option<Value>,
    /// For `slice` and `arange`: the end, which is left out.
    stop: Option<Value>,
    /// For `slice` and `arange`. The default is 1.
    step: Option<Value>,
    /// For `scan`: what each step hands to the next.
    #[schema(nullable = false)]
    states: Option<Vec<ScanState>>,
    /// For `scan`: what is read one slice a step.
    #[schema(nullable = false)]
    sequences: Option<Vec<ScanStream>>,
    /// For `scan`: one step.
    #[schema(nullable = false, no_recursion)]
    body: Option<Vec<Node>>,
    /// For `scan`: what is gathered from every step.
    #[schema(nullable = false)]
    collect: Option<Vec<ScanStream>>,
    /// For `scan`: the number of steps, if there are no sequences.
    #[schema(nullable = false)]
    length: Option<u64>,
}

/// A value that one step of a scan hands to the next. It keeps its dtype and shape.
#[derive(ToSchema)]
pub struct ScanState {
    /// In the body its value before the step, and after the scan its last value.
    name: String,
    /// An outer name, or a number.
    initial: Value,
    /// The name of its value after the step.
    next: String,
}

/// As a sequence, `name` is each slice of `from` in turn. As a collection, it is all the values of `from`.
#[derive(ToSchema)]
pub struct ScanStream {
    /// The name that it defines.
    name: String,
    /// An outer name for a sequence, and a name in the body for a collection.
    from: String,
    /// The axis that has the steps. The default is 0.
    #[schema(nullable = false)]
    axis: Option<i64>,
    /// Whether the first step is at the end of that axis.
    #[schema(nullable = false)]
    reverse: Option<bool>,
}

/// The reply of a route that has one result.
#[derive(ToSchema)]
pub struct ResultReply {
    /// The tensor or, if it was stored, its `ref`, `etag`, `dtype` and `shape`.
    result: Tensor,
    /// Of a masked reduction: true where at least one element counted.
    #[schema(nullable = false)]
    valid: Option<Tensor>,
}

/// The reply of a route whose results have names.
#[derive(ToSchema)]
pub struct OutputsReply {
    /// Each tensor or, if it was stored, its `ref`, `etag`, `dtype` and `shape`.
    outputs: BTreeMap<String, Tensor>,
}
