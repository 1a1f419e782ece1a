//! The forms in which a request gives a tensor.

use bytes::Bytes;

use super::body::Content;
use super::fields::{Fields, Vocabulary};
use super::inputs::{Given, Reference};
use super::members::members;
use super::value::{Value, plain_text, python_literal};
use crate::cancel::Cancel;
use crate::error::{At, Result, error, excerpt};
use crate::format::json::{self, Json, Kind};
use crate::format::{Format, Source, npy, npz, safetensors};
use crate::limits;
use crate::store::Name;
use crate::tensor::{DType, Shape, Shown, TensorType};

impl Fields<'_> {
    pub fn tensor(&mut self, name: &str) -> Result<Option<Given>> {
        self.take(name).pop().map(|value| self.source(value)).transpose().at(name)
    }

    /// A field that lists tensors, of which the caller expects `expected`.
    pub fn tensors(&mut self, name: &str, expected: usize) -> Result<Option<Vec<Given>>> {
        let mut values = self.take(name);
        if let [only] = &values[..] {
            values = self.as_list(only, name, expected).at(name)?.unwrap_or(values);
        } else if values.is_empty() {
            return Ok(None);
        }
        let sources =
            values.into_iter().enumerate().map(|(index, value)| self.source(value).at(index));
        sources.collect::<Result<_>>().map(Some).at(name)
    }

    /// The items of a value that is a whole list. In a form it may instead be a list's one tensor.
    fn as_list(&self, value: &Value, what: &str, expected: usize) -> Result<Option<Vec<Value>>> {
        let items =
            |list: &Json| list.list(what, limits::ITEMS, |item| Ok(Value::Json(item))).map(Some);
        match value {
            Value::Json(list) => items(list),
            Value::Text(text) if Format::detect(text) == Format::Json => {
                let head = text.trim_ascii_start();
                let has_objects = || head.starts_with(b"[") && head.contains(&b'{');
                if expected == 1 && !has_objects() {
                    return Ok(None);
                }
                if let Ok(list) = Json::parse(text.clone()) {
                    return if list.kind() == Kind::Array { items(&list) } else { Ok(None) };
                }
                let words = text.split(|&byte| byte == b',').take(limits::ITEMS + 1);
                let names_parts = words.clone().next().is_some_and(|word| {
                    plain_text(word)
                        .is_ok_and(|word| word.starts_with("ref:") || self.parts.contains_key(word))
                });
                Ok(names_parts
                    .then(|| words.map(|word| Value::Text(text.slice_ref(word))).collect()))
            }
            _ => Ok(None),
        }
    }

    fn source(&mut self, value: Value) -> Result<Given> {
        match value {
            Value::Tensor(source) => Ok(Given::Sent(source)),
            Value::Json(json) => self.json_tensor(json),
            Value::Text(text) => {
                let word =
                    (text.len() <= limits::NAME_BYTES).then(|| plain_text(&text).ok()).flatten();
                let is_name = |word: &str| {
                    word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
                };
                match word {
                    Some(word)
                        if !self.parts.contains_key(word) && python_literal(word) != word =>
                    {
                        self.json_source(
                            Json::parse(python_literal(word).to_owned().into())?,
                            false,
                        )
                    }
                    Some(word) if self.parts.contains_key(word) => self.part(word, None),
                    Some(word) if word.starts_with("ref:") => {
                        Ok(Given::Stored(Reference::to(Name::parse(&word[4..])?)))
                    }
                    Some(word)
                        if !word.is_empty()
                            && is_name(word)
                            && Json::parse(text.clone()).is_err() =>
                    {
                        self.part(word, None)
                    }
                    _ => self.file(&text, true),
                }
            }
        }
    }

    /// Only a field may refer to a part, so that parts cannot refer to each other in a circle.
    fn file(&mut self, bytes: &Bytes, may_refer: bool) -> Result<Given> {
        match Format::detect(bytes) {
            Format::Json if bytes.starts_with(b"ref:") => {
                Ok(Given::Stored(Reference::to(Name::parse(&plain_text(bytes)?[4..])?)))
            }
            Format::Json => self.json_source(Json::parse(bytes.clone())?, may_refer),
            Format::Npy => npy::read(bytes).map(Given::Sent),
            Format::Npz => Err(error!(
                Invalid,
                "a part holds one tensor, and this one is an .npz archive; send the archive as the whole body"
            )),
            Format::Safetensors => {
                only_one(safetensors::read(bytes)?, "; send it as the whole body").map(Given::Sent)
            }
        }
    }

    /// With a type, the part is raw bytes.
    pub fn part(&mut self, name: &str, raw: Option<TensorType>) -> Result<Given> {
        let place = format!("part '{}'", excerpt(name));
        let Some(part) = self.parts.get_mut(name) else {
            let mut names: Vec<_> = self.parts.keys().map(String::as_str).collect();
            names.sort_unstable();
            let hint = if name.contains('.') {
                "; curl sends a file's contents with -F name=@file"
            } else {
                ""
            };
            return Err(error!(
                Invalid,
                "the request has no {place}; its parts are [{}]{hint}",
                excerpt(&names.join(", "))
            ));
        };
        part.used = true;
        let source = match (&part.value, raw) {
            (Value::Text(bytes), Some(ty)) => Source::raw(ty, bytes.clone()).map(Given::Sent),
            (Value::Text(bytes), None) => {
                let bytes = bytes.clone();
                let source = self.file(&bytes, false);
                // However often a part is named, its text is only gone through once.
                if let Some((part, Ok(Given::Sent(source)))) =
                    self.parts.get_mut(name).zip(Some(&source))
                {
                    part.value = Value::Tensor(source.clone());
                }
                source
            }
            (Value::Tensor(source), None) => Ok(Given::Sent(source.clone())),
            _ => Err(error!(Invalid, "it has a dtype and a shape of its own, so leave those out")),
        };
        source.map_err(|error| error.within(place))
    }

    /// A tensor that is written within a field.
    pub fn json_tensor(&mut self, json: Json) -> Result<Given> {
        self.json_source(json, true)
    }

    fn json_source(&mut self, json: Json, may_refer: bool) -> Result<Given> {
        if json.kind() != Kind::Object {
            return json::tensor(json, None, None, None, &self.cancel).map(Given::Sent);
        }
        let known = ["data", "base64", "part", "ref", "etag", "dtype", "shape", "null_as"];
        let [data, base64, part, reference, etag, dtype, shape, null_as] = members(&json, known)?;
        if etag.is_some() && reference.is_none() {
            return Err(error!(Invalid, "'etag' goes only with 'ref'").at("etag"));
        }
        let dtype = dtype.map(|name| DType::parse(&name.string()?)).transpose().at("dtype")?;
        let shape = shape.map(|shape| read_shape(&shape)).transpose().at("shape")?;
        if null_as.is_some() && data.is_none() {
            return Err(error!(Invalid, "'null_as' goes only with 'data'").at("null_as"));
        }
        let stated = |form: &str| match (dtype, &shape) {
            (Some(dtype), Some(shape)) => TensorType::new(dtype, shape).at("shape"),
            _ => Err(error!(Invalid, "{form} needs both 'dtype' and 'shape'")),
        };
        match (data, base64, part, reference) {
            (Some(data), None, None, None) => {
                json::tensor(data, dtype, shape, null_as, &self.cancel).map(Given::Sent)
            }
            (None, Some(text), None, None) if text.kind() != Kind::String => {
                Err(text.mismatch("a string")).at("base64")
            }
            (None, Some(text), None, None) => {
                Source::base64(stated("'base64'")?, text).map(Given::Sent)
            }
            (None, None, Some(name), None) if may_refer => {
                let raw = (dtype.is_some() || shape.is_some())
                    .then(|| stated("a part of raw bytes"))
                    .transpose()?;
                self.part(&name.string().at("part")?, raw)
            }
            (None, None, Some(_), None) => Err(error!(Invalid, "only a field can refer to a part")),
            (None, None, None, Some(name)) => {
                let name = name.string().and_then(|name| Name::parse(&name)).at("ref")?;
                let etag =
                    etag.map(|etag| etag.string().map(String::from)).transpose().at("etag")?;
                Ok(Given::Stored(Reference { name, etag, dtype, shape }))
            }
            _ => Err(error!(
                Invalid,
                "a tensor object has exactly one of 'data', 'base64', 'part' and 'ref'"
            )),
        }
    }

    /// A body that is one tensor and nothing else.
    pub fn only_tensor(content: Content, cancel: &Cancel) -> Result<Given> {
        let vocabulary = Vocabulary::of_query(&[]);
        let mut fields = Fields::from_query(&vocabulary, "")?;
        fields.cancel = cancel.clone();
        match content {
            Content::Whole(Format::Json, bytes) => fields.json_source(Json::parse(bytes)?, false),
            Content::Whole(Format::Npy, bytes) => npy::read(&bytes).map(Given::Sent),
            Content::Whole(Format::Npz, bytes) => {
                only_one(npz::read(&bytes, cancel)?, "").map(Given::Sent)
            }
            Content::Whole(Format::Safetensors, bytes) => {
                only_one(safetensors::read(&bytes)?, "").map(Given::Sent)
            }
            Content::Announced(source) => Ok(Given::Sent(source)),
            Content::Parts(parts) => fields.file(&only_one(parts, "")?, false),
        }
    }
}

fn only_one<T>(mut named: Vec<(String, T)>, cure: &str) -> Result<T> {
    let names: Vec<_> =
        named.iter().take(limits::ECHO_BYTES).map(|(name, _)| name.as_str()).collect();
    let several = error!(
        Invalid,
        "one tensor is wanted here, and the file has {}: {}{cure}",
        named.len(),
        Shown(&names)
    );
    named.pop().filter(|_| named.is_empty()).map(|(_, only)| only).ok_or(several)
}

pub fn read_shape(shape: &Json) -> Result<Shape> {
    shape.list("axes (the rank)", limits::RANK, |length| read_length(&length)).map(Shape::from_vec)
}

/// Saturates, so that a huge one is refused as too large and not as a malformed number.
pub fn read_length(length: &Json) -> Result<usize> {
    length.integer::<u128>("a length of 0 or more").map(|len| len.try_into().unwrap_or(usize::MAX))
}
