//! The operations that compute.

use serde_json::{Value, json};
use utoipa::openapi::path::{HttpMethod, OperationBuilder};
use utoipa::openapi::schema::ObjectBuilder;
use utoipa::openapi::{Content, ResponseBuilder};

use super::errors;
use super::parts::{
    Route, body, file, header, in_every_format, json, named, operation, query, reply, text,
};

const FORM: &str = "multipart/form-data";
const ERRORS: [u16; 11] = [401, 404, 406, 408, 412, 413, 415, 422, 503, 504, 507];

const HEADERS: [(&str, &str); 4] = [
    (
        "Server-Timing",
        "Wall milliseconds of `decode`, `queue` and `compute`, and on a GPU of `kernel`.",
    ),
    ("Tensord-Batch", "How many requests ran as one, if several did."),
    (
        "Tensord-Device",
        "The device that computed the result, `cpu` or `cuda:N`, or a list of those that shared \
         the work.",
    ),
    ("Tensord-Fallback", "Why a GPU was given up on, if one was."),
];

/// The ONNX file of `relu (float[2] x) => (float[2] y) { y = Relu(x) }`. Its bytes are all ASCII,
/// so a JSON string can hold them.
const RELU_MODEL: &str = "\x08\n:6\n\x0c\n\x01x\x12\x01y\"\x04Relu\x12\x04relu\
    Z\x0f\n\x01x\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x02\
    b\x0f\n\x01y\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x02B\x02\x10\x15";

pub fn routes() -> Vec<Route> {
    let routes = [
        ("/einsum", einsum()),
        ("/einsum/path", path()),
        ("/reduce", reduce()),
        ("/cumulative", cumulative()),
        ("/graph", graph()),
        ("/scan", scan()),
        ("/onnx", onnx()),
    ];
    routes.map(|(path, operation)| (HttpMethod::Post, path, operation)).into()
}

fn einsum() -> OperationBuilder {
    let operation = operation(
        "einsum",
        "Contract tensors, as numpy.einsum does",
        "Takes `operands`, and either `subscripts` or `sublists`. The operands are promoted to the \
         result's dtype before the first step, and contracted in the cheapest order that is found, \
         unless `optimize` or `path` says otherwise.",
    );
    let example = json!({
        "subscripts": "ij,jk->ik",
        "operands": [{"data": [[1, 2], [3, 4]]}, {"data": [[5, 6], [7, 8]]}],
    });
    let result = json!({"dtype": "int64", "shape": [2, 2], "data": [[19, 22], [43, 50]]});
    taking(operation, "EinsumRequest", &["subscripts"], example)
        .response("200", computed("ResultReply", json!({"result": result})))
}

fn path() -> OperationBuilder {
    let operation = operation(
        "einsumPath",
        "Find an einsum's order and cost from shapes alone",
        "Plans as `/einsum` does, and computes nothing. The reply's `path` can be given to \
         `/einsum`, which then has no order to search for.",
    );
    let example = json!({"subscripts": "ij,jk,kl->il", "shapes": [[20, 30], [30, 40], [40, 2]]});
    let order = json!({
        "path": [[1, 2], [0, 1]],
        "sliced": [],
        "slices": 1,
        "steps": [
            {"operands": [1, 2], "inputs": [["j", "k"], ["k", "l"]], "output": ["j", "l"], "flops": 4800, "size": 60},
            {"operands": [0, 1], "inputs": [["i", "j"], ["j", "l"]], "output": ["i", "l"], "flops": 2400, "size": 40},
        ],
        "flops": 7200,
        "naive_flops": 144_000,
        "largest_intermediate": 60,
    });
    errors::add(operation, &[401, 408, 413, 415, 422, 503, 504])
        .request_body(body([json("PathRequest", example)]))
        .response("200", reply("The order.", [json("PathReply", order)]))
}

fn reduce() -> OperationBuilder {
    let operation = operation(
        "reduce",
        "Reduce a tensor over any axes",
        "Takes `op` and one of `input`, `sparse` and `chunked`. Floats accumulate wide and are \
         rounded once. With a mask, the reply also has `valid`. Stored chunks are loaded a few at a \
         time, so together they may be far larger than memory.",
    );
    let example = json!({"op": "mean", "input": {"data": [[1, 2], [3, 4]]}, "axis": 0});
    let result = json!({"dtype": "float64", "shape": [2], "data": [2.0, 3.0]});
    taking(operation, "ReduceRequest", &["op", "axis"], example)
        .response("200", computed("ResultReply", json!({"result": result})))
}

fn cumulative() -> OperationBuilder {
    let operation = operation(
        "cumulative",
        "A running sum, product, extreme or logsumexp",
        "Runs `op` along one axis of `input`, from either end, with or without each element \
         itself. The result has the input's shape.",
    );
    let example = json!({"op": "sum", "input": {"data": [1, 2, 3]}});
    let result = json!({"dtype": "int64", "shape": [3], "data": [1, 3, 6]});
    taking(operation, "CumulativeRequest", &["op", "axis"], example)
        .response("200", computed("ResultReply", json!({"result": result})))
}

fn graph() -> OperationBuilder {
    let operation = operation(
        "graph",
        "Several operations in one round trip",
        "Runs `nodes` on named `inputs`, and gives back the names in `outputs`. Each name is \
         defined once, before it is used. Intermediates stay on the device.",
    );
    let example = json!({
        "inputs": {"x": {"data": [3, 1, 2]}},
        "nodes": [{"op": "topk", "k": 2, "inputs": ["x"], "outputs": ["best", "index"]}],
        "outputs": ["best", "index"],
    });
    let outputs = json!({
        "best": {"dtype": "int64", "shape": [2], "data": [3, 2]},
        "index": {"dtype": "int64", "shape": [2], "data": [0, 2]},
    });
    taking(operation, "GraphRequest", &[], example)
        .response("200", computed("OutputsReply", json!({"outputs": outputs})))
}

fn scan() -> OperationBuilder {
    let operation = operation(
        "scan",
        "Run a body over sequences, carrying states",
        "ONNX's Scan, with names in place of positions. `body` runs once for each slice of the \
         `sequences`, or `length` times. The outputs are the last value of each state, and each \
         collection.",
    );
    let example = json!({
        "inputs": {"h0": {"data": [0, 0]}, "xs": {"data": [[1, 2], [3, 4], [5, 6]]}},
        "states": [{"name": "h", "initial": "h0", "next": "total"}],
        "sequences": [{"name": "x", "from": "xs"}],
        "body": [{"op": "add", "inputs": ["h", "x"], "outputs": ["total"]}],
        "collect": [{"name": "ys", "from": "total"}],
    });
    let outputs = json!({
        "h": {"dtype": "int64", "shape": [2], "data": [9, 12]},
        "ys": {"dtype": "int64", "shape": [3, 2], "data": [[1, 2], [4, 6], [9, 12]]},
    });
    taking(operation, "ScanRequest", &[], example)
        .response("200", computed("OutputsReply", json!({"outputs": outputs})))
}

fn onnx() -> OperationBuilder {
    let operation = operation(
        "onnx",
        "Run an ONNX model",
        "Takes the file `model`, and its inputs as file parts of their names or in `inputs`. \
         `/info` lists the ops, and a model with others gets a 422 that names them all. External \
         data is refused. The example's model is `y = Relu(x)`.",
    );
    let example = json!({"model": RELU_MODEL, "inputs": {"x": {"data": [-1, 2]}}});
    let outputs = json!({"y": {"dtype": "float32", "shape": [2], "data": [0.0, 2.0]}});
    errors::add(operation, &ERRORS)
        .request_body(body([(FORM, named("OnnxRequest", example))]))
        .response("200", computed("OutputsReply", json!({"outputs": outputs})))
}

/// Adds a request in every format. `in_query` are the fields that a body of bare tensors needs.
fn taking(
    operation: OperationBuilder,
    schema: &str,
    in_query: &[&str],
    example: Value,
) -> OperationBuilder {
    let form = ObjectBuilder::new()
        .property("request", text().description(Some("The fields, as a JSON object.")))
        .description(Some(
            "Each field may also be a part of its own. A file part named after a tensor field \
             fills it.",
        ))
        .additional_properties(Some(file()));
    let purpose =
        "For a body that is only tensors. Any other field may go in the query string too.";
    let media = in_every_format(schema, example).chain([(FORM, Content::new(Some(form)))]);
    errors::add(operation, &ERRORS)
        .parameters(Some(in_query.iter().map(|name| query(name, purpose, text()).build())))
        .request_body(body(media))
}

fn computed(schema: &str, example: Value) -> ResponseBuilder {
    let media = in_every_format(schema, example);
    HEADERS.into_iter().fold(
        reply("The tensors, in the format that `Accept` chose.", media),
        |reply, (name, meaning)| reply.header(name, header(meaning)),
    )
}
