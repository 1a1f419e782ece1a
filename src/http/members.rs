//! Reads the members of a JSON object, and names the one that is missing, unknown or repeated.

use crate::error::{At, Error, Result, error, excerpt, nearest};
use crate::format::json::{Json, Kind};
use crate::limits;
use std::collections::HashSet;

pub fn repeated(name: &str) -> Error {
    error!(Invalid, "'{name}' is given twice").at(name)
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

/// One of [`members`] that must be there.
pub fn needed(name: &str, value: Option<Json>) -> Result<Json> {
    value.ok_or_else(|| absent(name))
}

fn absent(name: &str) -> Error {
    error!(Invalid, "'{name}' is needed here").at(name)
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
            None => absent(name),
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
