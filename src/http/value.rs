//! One field's value, and the ways of reading it that every route shares.

use std::collections::HashSet;

use bytes::Bytes;

use crate::error::{At, Error, Result, error, excerpt, nearest};
use crate::format::Source;
use crate::format::json::{Json, Kind};
use crate::limits;

pub enum Value {
    Json(Json),
    /// From a query or a form: JSON, a plain word, or for a tensor field a file.
    Text(Bytes),
    /// From an archive.
    Tensor(Source),
}

pub fn repeated(name: &str) -> Error {
    error!(Invalid, "'{name}' is given twice").at(name)
}

/// Without the byte order mark and line ending that a value read from a file may have.
pub fn plain_text(text: &[u8]) -> Result<&str> {
    let text =
        str::from_utf8(text).map_err(|_| error!(Malformed, "'{}' is not UTF-8", excerpt(text)))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']))
}

/// The JSON for a value as Python's HTTP clients write it. Any other word stays as it is.
pub fn python_literal(word: &str) -> &str {
    match word {
        "True" => "true",
        "False" => "false",
        "inf" => "Infinity",
        "-inf" => "-Infinity",
        "nan" => "NaN",
        other => other,
    }
}

impl Value {
    /// Clients write an absent option as `null` or, in a query, as nothing at all.
    pub fn is_absent(&self, name: &str) -> bool {
        match self {
            Self::Json(json) => json.kind() == Kind::Null,
            // For these, both are real values.
            Self::Text(_)
                if ["subscripts", "shape", "prefix", "after", "operands"].contains(&name) =>
            {
                false
            }
            Self::Text(text) => text.is_empty() || text == "null",
            Self::Tensor(_) => false,
        }
    }

    /// Text that is not JSON is a word, or a list written without its brackets.
    pub fn into_json(self) -> Result<Json> {
        let text = match self {
            Self::Json(json) => return Ok(json),
            Self::Text(text) => text,
            Self::Tensor(_) => unreachable!("only tensor fields hold tensors"),
        };
        Json::parse(text.clone()).or_else(|cause| match plain_text(&text)?.trim() {
            word if word.starts_with(['[', '{', '"']) || word.len() > limits::NAME_BYTES => {
                Err(cause)
            }
            word if python_literal(word) != word => {
                Json::parse(python_literal(word).to_owned().into())
            }
            word => {
                let list = word
                    .contains(',')
                    .then(|| Json::parse(format!("[{word}]").into()).ok())
                    .flatten();
                Ok(list.unwrap_or_else(|| Json::from_string(word)))
            }
        })
    }
}

/// The members of a nested object, by `known` names. Null ones are absent.
pub fn members<const N: usize>(object: &Json, known: [&str; N]) -> Result<[Option<Json>; N]> {
    if object.kind() != Kind::Object {
        return Err(object.mismatch(&format!("an object with {}", known.join(", "))));
    }
    let mut values = [const { None }; N];
    for (name, value) in object.entries() {
        let name = name.string()?;
        let Some(index) = known.iter().position(|known| *known == name) else {
            return Err(unknown_member(&name, &known));
        };
        if values[index].replace(value).is_some() {
            return Err(repeated(&name));
        }
    }
    Ok(values.map(|value: Option<Json>| value.filter(|value| value.kind() != Kind::Null)))
}

/// The members of an object whose names are the caller's own, in order. Null ones are absent.
pub fn named_members(object: &Json, what: &str) -> Result<Vec<(String, Json)>> {
    if object.kind() != Kind::Object {
        return Err(object.mismatch(&format!("an object of {what} by name")));
    }
    let (mut members, mut seen) = (Vec::new(), HashSet::new());
    for member in object.members() {
        let (name, value) = member?;
        limits::check_items(what, seen.len() + 1)?;
        limits::check_name(&name).at(&name)?;
        if !seen.insert(name.clone()) {
            return Err(repeated(&excerpt(&name)));
        }
        members.extend((value.kind() != Kind::Null).then_some((name, value)));
    }
    Ok(members)
}

/// A request's fields or a node's attributes, so that one function reads an op's options from either.
pub trait Members {
    fn optional<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Json) -> Result<T>,
    ) -> Result<Option<T>>;

    fn word<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.optional(name, |json| read(&json.string()?))
    }

    fn missing(&self, name: &str) -> Error;
}

/// A nested object whose known members are those that its reader asks for.
pub struct Object {
    unread: Vec<(String, Json)>,
    asked: Vec<&'static str>,
}

impl Object {
    pub fn read<T>(json: &Json, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut object = Self { unread: named_members(json, "members")?, asked: Vec::new() };
        let value = read(&mut object)?;
        object
            .unread
            .first()
            .map_or(Ok(value), |(name, _)| Err(unknown_member(name, &object.asked)))
    }

    pub fn required<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Json) -> Result<T>,
    ) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| self.missing(name))
    }
}

impl Members for Object {
    fn optional<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Json) -> Result<T>,
    ) -> Result<Option<T>> {
        self.asked.push(name);
        let found = self.unread.iter().position(|(own, _)| own == name);
        found.map(|index| read(&self.unread.remove(index).1)).transpose().at(name)
    }

    fn missing(&self, name: &str) -> Error {
        match self.unread.iter().find(|(own, _)| strsim::jaro_winkler(own, name) > 0.9) {
            Some((misspelt, _)) => unknown_member(misspelt, &[name]),
            None => error!(Invalid, "'{name}' is needed here").at(name),
        }
    }
}

fn unknown_member(name: &str, known: &[&str]) -> Error {
    let near = nearest(name, known.iter().copied());
    error!(Invalid, "there is no field '{}' here; did you mean '{near}'?", excerpt(name)).at(name)
}

/// The value that goes with `word` among `choices`.
pub fn one_of<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(name, _)| *name == word).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        error!(Invalid, "'{}' is not one of {}", excerpt(word), names.join(", "))
    })
}
