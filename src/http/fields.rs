//! A request's fields and file parts, in one form whether they came as JSON, a form or a query.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bytes::Bytes;

use super::body::Content;
use super::members::{Members, one_of, repeated};
use super::value::{Value, plain_text};
use crate::cancel::Cancel;
use crate::error::{At, Error, Result, error, excerpt, nearest};
use crate::format::json::{Encoding, Json, Kind};
use crate::format::{Format, Source, npy, npz, safetensors};

pub const ENCODINGS: [(&str, Encoding); 3] =
    [("nested", Encoding::Nested), ("flat", Encoding::Flat), ("base64", Encoding::Base64)];

/// The fields of one route.
pub struct Vocabulary {
    pub known: Vec<String>,
    /// Those that take tensors. The first gets a body that is only a tensor.
    pub tensors: &'static [&'static str],
}

impl Vocabulary {
    /// For a route whose only fields are a few in its query string.
    pub fn of_query(names: &[&str]) -> Self {
        Self { known: names.iter().map(|&name| name.into()).collect(), tensors: &[] }
    }
}

pub struct Part {
    pub value: Value,
    pub used: bool,
}

pub struct Fields<'a> {
    vocabulary: &'a Vocabulary,
    /// In the order given. Only a query or a form can give a field several.
    values: Vec<(&'a str, Value)>,
    pub(super) parts: HashMap<String, Part>,
    pub(super) cancel: Cancel,
}

impl<'a> Fields<'a> {
    pub fn from_query(vocabulary: &'a Vocabulary, query: &str) -> Result<Self> {
        let mut fields = Self {
            vocabulary,
            values: Vec::new(),
            parts: HashMap::new(),
            cancel: Cancel::default(),
        };
        for (name, text) in form_urlencoded::parse(query.as_bytes()) {
            fields.add_text(&name, text.into_owned().into())?;
        }
        Ok(fields)
    }

    pub fn new(
        vocabulary: &'a Vocabulary,
        query: &str,
        content: Content,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut fields = Self::from_query(vocabulary, query)?;
        fields.cancel = cancel.clone();
        match content {
            Content::Parts(parts) => fields.add_form(parts)?,
            Content::Whole(Format::Json, bytes) if bytes.is_empty() && !query.is_empty() => {}
            Content::Whole(Format::Json, bytes) => fields.add_object(&Json::parse(bytes)?)?,
            Content::Whole(Format::Npy, bytes) => fields.add_only_tensor(npy::read(&bytes)?)?,
            Content::Announced(source) => fields.add_only_tensor(source)?,
            Content::Whole(Format::Npz, bytes) => fields.add_archive(npz::read(&bytes, cancel)?)?,
            Content::Whole(Format::Safetensors, bytes) => {
                fields.add_archive(safetensors::read(&bytes)?)?
            }
        }
        Ok(fields)
    }

    fn add_only_tensor(&mut self, source: Source) -> Result<()> {
        match self.vocabulary.tensors.first() {
            Some(field) if self.is_given(field) => Err(repeated(field)),
            Some(field) => self.add(field, Value::Tensor(source)),
            None => Err(error!(
                Invalid,
                "this route's tensors have names, and a .npy body has none; send multipart, .npz or safetensors"
            )),
        }
    }

    fn add_text(&mut self, name: &str, text: Bytes) -> Result<()> {
        // Routes that take fields in a body all have a deadline. The others have no `request` either.
        if name == "request" && self.vocabulary.known.iter().any(|field| field == "timeout_ms") {
            let object = Json::parse(text).map_err(|error| error.within("'request'"))?;
            return self.add_object(&object);
        }
        self.add(name, Value::Text(text))
    }

    fn add_object(&mut self, object: &Json) -> Result<()> {
        if object.kind() != Kind::Object {
            return Err(object.mismatch("an object with the request's fields"));
        }
        let mut names = Vec::new();
        for (name, value) in object.entries() {
            let name = self.known(&name.string()?)?;
            if names.contains(&name) {
                return Err(repeated(name));
            }
            self.add(name, Value::Json(value))?;
            names.push(name);
        }
        Ok(())
    }

    fn known(&self, name: &str) -> Result<&'a str> {
        let known = self.vocabulary.known.iter().find(|known| *known == name);
        known.map(String::as_str).ok_or_else(|| self.unknown(name))
    }

    fn add(&mut self, name: &str, value: Value) -> Result<()> {
        let name = self.known(name)?;
        if value.is_absent(name) {
            return Ok(());
        }
        let is_json = |value: &Value| matches!(value, Value::Json(_));
        let is_single = |first| name != "operands" || is_json(first) || is_json(&value);
        if self.first(name).is_some_and(is_single) {
            return Err(repeated(name));
        }
        self.values.push((name, value));
        Ok(())
    }

    fn first(&self, name: &str) -> Option<&Value> {
        self.values.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    fn add_form(&mut self, mut parts: Vec<(String, Bytes)>) -> Result<()> {
        // The request goes first, as it may claim a part that is named like a field.
        parts.sort_by_key(|(name, _)| name != "request");
        for (name, bytes) in parts {
            let Vocabulary { known, tensors } = self.vocabulary;
            // Where inputs have the caller's own names, a tensor's file is one whatever it is called.
            let is_input =
                tensors.is_empty() && name != "model" && Format::detect(&bytes) != Format::Json;
            let is_field = (name == "request" || known.contains(&name)) && !is_input;
            if is_field && !tensors.contains(&&*name) {
                self.add_text(&name, bytes)?;
            } else {
                self.add_file(name, Value::Text(bytes))?;
            }
        }
        Ok(())
    }

    fn add_archive(&mut self, tensors: Vec<(String, Source)>) -> Result<()> {
        let is_free = |field: &&&str| {
            tensors.len() == 1 && ![field, "sparse", "chunked"].iter().any(|own| self.is_given(own))
        };
        let only_tensor = self.vocabulary.tensors.first().filter(is_free);
        for (name, source) in tensors {
            self.add_file(
                only_tensor.map_or(name, |field| (*field).into()),
                Value::Tensor(source),
            )?;
        }
        Ok(())
    }

    fn add_file(&mut self, name: String, value: Value) -> Result<()> {
        let tensors = self.vocabulary.tensors;
        let is_claimed = || match self.first(&name) {
            Some(Value::Text(word)) => *word == name,
            first => matches!(first, Some(Value::Json(_))),
        };
        if tensors.contains(&&*name) && !is_claimed() {
            return self.add(&name, value);
        }
        self.add_part(name, value)
    }

    fn add_part(&mut self, name: String, value: Value) -> Result<()> {
        match self.parts.entry(name) {
            Entry::Occupied(first) => {
                Err(error!(Invalid, "two parts are named '{}'", excerpt(first.key())))
            }
            Entry::Vacant(place) => {
                place.insert(Part { value, used: false });
                Ok(())
            }
        }
    }

    fn is_given(&self, name: &str) -> bool {
        self.first(name).is_some()
    }

    fn nearest_field(&self, name: &str) -> &'a str {
        let Vocabulary { known, tensors } = self.vocabulary;
        let names = || known.iter().map(String::as_str);
        // What other libraries call them.
        let synonym = match name {
            "mask" => "where",
            "axes" | "dim" | "dims" => "axis",
            "equation" | "expr" | "expression" => "subscripts",
            "correction" => "ddof",
            "operands" => "shapes",
            "inputs" | "tensor" | "tensors" | "array" | "arrays" | "data" | "file" => {
                tensors.first().unwrap_or(&"")
            }
            _ => "",
        };
        names().find(|&field| field == synonym).unwrap_or_else(|| nearest(name, names()))
    }

    fn unknown(&self, name: &str) -> Error {
        error!(
            Invalid,
            "there is no field '{}'; did you mean '{}'?",
            excerpt(name),
            self.nearest_field(name)
        )
        .at(name)
    }

    /// The field's values, which are then gone.
    pub(super) fn take(&mut self, name: &str) -> Vec<Value> {
        debug_assert!(
            self.vocabulary.known.iter().any(|known| known == name),
            "{name} is not in the schema"
        );
        self.values.extract_if(.., |(own, _)| *own == name).map(|(_, value)| value).collect()
    }

    pub fn json(&mut self, name: &'static str) -> Result<Option<Json>> {
        self.optional(name, |json| Ok(json.clone()))
    }

    /// A field that has to be a part, whose bytes are taken as they are.
    pub fn file_field(&mut self, name: &str) -> Result<Bytes> {
        match self.take(name).pop() {
            Some(Value::Text(bytes)) => Ok(bytes),
            Some(_) => {
                Err(error!(Invalid, "'{name}' is a file: send it as a part of a multipart body")
                    .at(name))
            }
            None => Err(self.missing(name)),
        }
    }

    /// A list, which in a query may be one number, or nothing for an empty list.
    pub fn list<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Json) -> Result<T>,
    ) -> Result<Option<T>> {
        self.optional(name, |json| match json.kind() {
            Kind::Number => read(&Json::parse([b"[", json.text(), b"]"].concat().into())?),
            _ if json.text() == b"\"\"" => read(&Json::parse("[]".into())?),
            _ => read(json),
        })
    }

    /// A query's text exactly as it is. Empty if absent.
    pub fn verbatim(&mut self, name: &str) -> String {
        match self.take(name).pop() {
            Some(Value::Text(text)) => String::from_utf8_lossy(&text).into_owned(),
            _ => String::new(),
        }
    }

    pub fn encoding(&mut self) -> Result<Encoding> {
        self.word("encoding", |word| one_of(word, &ENCODINGS)).map(Option::unwrap_or_default)
    }

    /// In order of name.
    pub fn unused_parts(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .parts
            .iter()
            .filter(|(_, part)| !part.used)
            .map(|(name, _)| name.clone())
            .collect();
        names.sort_unstable();
        names
    }

    /// Fails if a part was sent for nothing.
    pub fn finish(self) -> Result<()> {
        let unused = self.unused_parts();
        let Some(name) = unused.first() else { return Ok(()) };
        let (field, name) = (self.nearest_field(name), excerpt(name));
        Err(error!(
            Invalid,
            "nothing uses the part '{name}'; did you mean the field '{field}'? A tensor field can refer to it as {{\"part\": \"{name}\"}}"
        ))
    }
}

impl Members for Fields<'_> {
    fn optional<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Json) -> Result<T>,
    ) -> Result<Option<T>> {
        self.take(name).pop().map(|value| read(&value.into_json()?)).transpose().at(name)
    }

    /// A string, which in a query or a form is taken as it is written, whatever it looks like.
    fn word<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let word = |value: Value| match value {
            Value::Text(text) if !text.starts_with(b"\"") => read(plain_text(&text)?),
            other => read(&other.into_json()?.string()?),
        };
        self.take(name).pop().map(word).transpose().at(name)
    }

    fn missing(&self, name: &str) -> Error {
        let detail = match self.unused_parts().first() {
            Some(part) => {
                format!("; there is a part named '{}', which nothing uses", excerpt(part))
            }
            None => String::new(),
        };
        error!(Invalid, "the request needs '{name}'{detail}").at(name)
    }
}
