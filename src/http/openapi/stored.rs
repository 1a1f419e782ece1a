//! The operations on stored tensors. Their examples tell one story, about `weights`.

use serde_json::{Value, json};
use utoipa::openapi::path::{HttpMethod, OperationBuilder, ParameterIn};
use utoipa::openapi::schema::{ObjectBuilder, Type};
use utoipa::openapi::{Content, Required, ResponseBuilder};

use super::errors;
use super::parts::{
    Media, Route, body, file, header, in_every_format, json, operation, query, reply, text,
};
use crate::http::fields::ENCODINGS;

const READ_ERRORS: [u16; 5] = [401, 404, 406, 422, 503];

pub fn routes() -> Vec<Route> {
    vec![
        (HttpMethod::Put, "/tensors/{name}", put()),
        (HttpMethod::Get, "/tensors/{name}", get()),
        (HttpMethod::Head, "/tensors/{name}", head()),
        (HttpMethod::Delete, "/tensors/{name}", delete()),
        (HttpMethod::Get, "/tensors", list()),
    ]
}

fn put() -> OperationBuilder {
    let operation = by_name(
        "putTensor",
        "Store a tensor durably, in place of any of that name",
        "Takes one tensor in any form or file format, or raw bytes with `dtype` and `shape`. Once \
         it has been answered, every replica on the store sees the new version. The last writer \
         wins. Raw bytes and .npy files in C order need not fit in memory.",
    );
    let example = json!({"data": [[1, 2], [3, 4]], "dtype": "float32"});
    let raw = ("application/octet-stream", Content::new(Some(file())));
    errors::add(operation, &[401, 404, 408, 412, 413, 415, 422, 503, 507])
        .parameter(query("dtype", "Of a body of raw little-endian, row-major bytes.", text()))
        .parameter(query("shape", "Of such a body, as `2,3`.", text()))
        .request_body(body(in_every_format("Tensor", example).chain([raw])))
        .response("200", tagged("It replaced another.", [json("StoredTensor", weights())]))
        .response("201", tagged("The name is new.", [json("StoredTensor", weights())]))
}

fn get() -> OperationBuilder {
    let operation = by_name(
        "getTensor",
        "Fetch a stored tensor",
        "As JSON, the reply is the tensor object itself. In an .npz or safetensors file its name \
         is `tensor`. As .npy or safetensors, it need not fit in memory.",
    );
    let example = json!({"dtype": "float32", "shape": [2, 2], "data": [[1.0, 2.0], [3.0, 4.0]]});
    let media = in_every_format("Tensor", example);
    let encodings = text().enum_values(Some(ENCODINGS.map(|(word, _)| word)));
    let operation = operation.parameter(query("encoding", "Of a JSON reply.", encodings));
    errors::add(conditional(operation), &[&READ_ERRORS[..], &[413]].concat())
        .response("200", tagged("The tensor, in the format that `Accept` chose.", media))
}

fn head() -> OperationBuilder {
    let operation = by_name(
        "headTensor",
        "Fetch only the headers of a stored tensor",
        "Says whether the name exists and which version it has, without reading the data.",
    );
    errors::add_bodiless(conditional(operation), &READ_ERRORS)
        .response("200", tagged("It exists.", []))
}

fn delete() -> OperationBuilder {
    let operation = by_name(
        "deleteTensor",
        "Delete a stored tensor",
        "Once it has been answered, no replica on the store finds the name.",
    );
    errors::add(operation, &[401, 404, 422, 503]).response("204", reply("It is gone.", []))
}

fn list() -> OperationBuilder {
    let operation = operation(
        "listTensors",
        "List stored tensors, in order of name",
        "Gives one page. For the next one, send the reply's `next` as `after`, until it is null.",
    );
    let limit =
        ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(1)).maximum(Some(1000));
    let prefix = query("prefix", "Only names that start with this.", text());
    let page = json!({"tensors": [weights()], "next": null});
    errors::add(operation, &[401, 422, 503])
        .parameter(prefix.example(Some(json!("w"))))
        .parameter(query("after", "Only names after this.", text()))
        .parameter(query("limit", "The most in one page. The default is 100.", limit))
        .response("200", reply("One page.", [json("Listing", page)]))
}

fn weights() -> Value {
    let etag = "424ff1463c18ca4c8d3042a7d5f6e0522333bbb7bd5f6e073fedd324690b8ec6";
    json!({"ref": "weights", "etag": etag, "dtype": "float32", "shape": [2, 2]})
}

fn by_name(id: &str, summary: &str, description: &str) -> OperationBuilder {
    let valid = text().pattern(Some("^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$"));
    let name = query("name", "The tensor's name.", valid).parameter_in(ParameterIn::Path);
    operation(id, summary, description)
        .parameter(name.required(Required::True).example(Some(json!("weights"))))
}

fn conditional(operation: OperationBuilder) -> OperationBuilder {
    let known = query("If-None-Match", "The `ETag` of a copy that the client has.", text());
    operation
        .parameter(known.parameter_in(ParameterIn::Header))
        .response("304", tagged("`If-None-Match` has the current etag.", []))
}

fn tagged(description: &str, media: impl IntoIterator<Item = Media>) -> ResponseBuilder {
    reply(description, media).header("ETag", header("The tensor's etag, in quotes."))
}
