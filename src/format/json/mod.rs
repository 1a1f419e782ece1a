//! JSON, read in place: a document is validated once, and then values are only spans of its text.
//! Tensor data never becomes a tree.

mod digits;
mod elements;
mod halves;
mod integer;
mod lists;
mod number;
mod outline;
mod powers;
mod read;
mod shape;
mod shortest;
mod span;
mod window;
mod write;

use std::borrow::Cow;

use bytes::Bytes;
use jiter::{Jiter, JiterErrorType, JsonErrorType};
pub(super) use read::Numbers;
pub use read::tensor;
use span::value_end;
pub use write::{Encoding, Style, Wrapping, other_size};
pub(super) use write::{size, write};

use super::Format;
use crate::error::{Error, Result, error, excerpt};
use crate::limits;
use crate::offload::{INLINE_EFFORT, bulk_effort};

/// Shorter text is quicker to check as it is.
const WORTH_OUTLINING: usize = 2048;

/// Of checking the text and taking it apart. Which lists are tensors is not yet known, so each item counts.
pub fn effort(text: &[u8]) -> usize {
    if !is_worth_counting(text) {
        return text.len();
    }
    let count = |byte| memchr::memchr_iter(byte, text).count();
    text.len().min(bulk_effort(text.len()) / 2 + count(b',') + 8 * count(b'"'))
}

/// Whether what the text holds decides if it can be read on an async thread.
fn is_worth_counting(text: &[u8]) -> bool {
    text.len() > INLINE_EFFORT && bulk_effort(text.len()) <= INLINE_EFFORT
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// The text of one valid value, with no space around it. Python's `NaN` and `Infinity` are numbers.
#[derive(Clone, Debug)]
pub struct Json(Bytes);

impl Json {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let text = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes);
        let check = |parser: &mut Jiter| parser.next_skip().and_then(|()| parser.finish());
        let is_plainly_valid = text.len() > WORTH_OUTLINING
            && outline::outline(text).is_some_and(|outline| {
                check(&mut Jiter::new(&outline).with_allow_inf_nan()).is_ok()
            });
        let mut parser = Jiter::new(text).with_allow_inf_nan();
        match if is_plainly_valid { Ok(()) } else { check(&mut parser) } {
            Ok(()) => Ok(Self(bytes.slice_ref(text.trim_ascii()))),
            Err(cause)
                if cause.error_type
                    == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) =>
            {
                Err(too_deep())
            }
            Err(cause) => Err(error!(
                Malformed,
                "not valid JSON: {}{}",
                cause.description(&parser),
                likely_cause(text, cause.index)
            )),
        }
    }

    pub fn from_string(text: &str) -> Self {
        Self(serde_json::Value::from(text).to_string().into())
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }

    pub fn kind(&self) -> Kind {
        match self.0[0] {
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Bool,
            b'"' => Kind::String,
            b'[' => Kind::Array,
            b'{' => Kind::Object,
            _ => Kind::Number,
        }
    }

    /// The error for a value that is not `wanted`.
    pub fn mismatch(&self, wanted: &str) -> Error {
        // No field nests this deeply, so this is where such a value ends up.
        let step =
            |byte: &u8| isize::from(b"[{".contains(byte)) - isize::from(b"]}".contains(byte));
        let mut depths = self.0.iter().take(1 << 16).scan(0, |depth, byte| {
            *depth += step(byte);
            Some(*depth)
        });
        if self.kind() != Kind::String && depths.any(|depth| depth >= limits::JSON_DEPTH as isize) {
            return too_deep();
        }
        error!(Invalid, "expected {wanted}, but found {}", excerpt(self.text()))
    }

    pub fn bool(&self) -> Result<bool> {
        if self.kind() == Kind::Bool {
            Ok(self.0[0] == b't')
        } else {
            Err(self.mismatch("true or false"))
        }
    }

    /// Whole floats count, as JavaScript has nothing else.
    pub fn integer<T: TryFrom<i128>>(&self, wanted: &str) -> Result<T> {
        let value = (self.kind() == Kind::Number).then(|| number::decimal(self.text())).flatten();
        let whole =
            value.filter(|value| value.is_whole).and_then(|value| value.truncated.try_into().ok());
        whole.ok_or_else(|| self.mismatch(wanted))
    }

    /// A number, or one of the strings that stand for those that are not finite.
    pub fn float(&self) -> Result<f64> {
        let value = (self.kind() != Kind::Bool).then(|| number::float(self.text())).flatten();
        value.ok_or_else(|| self.mismatch("a number"))
    }

    pub fn string(&self) -> Result<Cow<'_, str>> {
        if self.kind() != Kind::String {
            return Err(self.mismatch("a string"));
        }
        let text = match self.has_escapes() {
            true => serde_json::from_slice(&self.0).map(Cow::Owned).ok(),
            false => str::from_utf8(&self.0[1..self.0.len() - 1]).map(Cow::Borrowed).ok(),
        };
        text.ok_or_else(|| error!(Malformed, "the string {} is not UTF-8", excerpt(self.text())))
    }

    pub fn has_escapes(&self) -> bool {
        memchr::memchr(b'\\', &self.0).is_some()
    }

    /// The items of an array, or the keys and values of an object in turn.
    fn children(&self) -> impl Iterator<Item = Self> {
        let mut at = 1;
        std::iter::from_fn(move || {
            let rest = self.0.get(at..)?;
            let start = at
                + rest
                    .iter()
                    .position(|&byte| !byte.is_ascii_whitespace() && !b",:".contains(&byte))?;
            at = if b"]}".contains(&self.0[start]) {
                return None;
            } else {
                value_end(&self.0, start)
            };
            Some(Self(self.0.slice(start..at)))
        })
    }

    /// Applies `read` to each item of an array of at most `limit` items, which are called `what`.
    pub fn list<T>(
        &self,
        what: &str,
        limit: usize,
        mut read: impl FnMut(Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.kind() != Kind::Array {
            return Err(self.mismatch(&format!("a list of {what}")));
        }
        let item = |(index, item)| match index {
            _ if index == limit => {
                Err(error!(TooLarge, "there are more {what} than the limit of {limit}"))
            }
            _ => read(item).map_err(|error| error.at(index)),
        };
        self.children().enumerate().map(item).collect()
    }

    /// Each name, which is a string, and its value. Empty unless this is an object.
    pub fn entries(&self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children().take_while(|_| self.kind() == Kind::Object);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// The same, with names as text.
    pub fn members(&self) -> impl Iterator<Item = Result<(String, Self)>> {
        self.entries().map(|(name, value)| Ok((name.string()?.into_owned(), value)))
    }
}

fn too_deep() -> Error {
    let (depth, rank) = (limits::JSON_DEPTH, limits::RANK);
    error!(
        TooLarge,
        "the JSON nests too deeply: the limit is a depth of {depth}, and a rank of {rank} for a tensor"
    )
}

/// What people most often send in place of JSON.
fn likely_cause(text: &[u8], at: usize) -> String {
    let line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let here = &text[at.min(text.len())..];
    let cause = match text.trim_ascii_start() {
        [] => "it is empty",
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [_, 0, _, 0, ..] | [0, _, 0, _, ..] => {
            "it is UTF-16; save it as UTF-8"
        }
        _ if Format::detect(text) != Format::Json => {
            "it is a binary file, so the Content-Type must not say JSON"
        }
        [0x1F, 0x8B, ..] => "it is gzip-compressed; send it uncompressed",
        [0x80, 2..=5, ..] => "it is a pickle, and those are never read; use numpy.save",
        [b'-', b'-', ..] => {
            "it looks like multipart, which needs its Content-Type with the boundary"
        }
        [b'@', ..] => "it looks like a file's name and not its contents",
        _ if here.starts_with(b"'") || here.starts_with("“".as_bytes()) => {
            "JSON strings take plain double quotes"
        }
        _ if here.starts_with(b"/") || here.starts_with(b"#") => "JSON has no comments",
        _ if here.starts_with(b"```") => "remove the Markdown fence around it",
        [b'{' | b'[', ..] => return String::new(),
        _ if line.contains(&b'=') => "it looks like a URL-encoded form; send JSON, or use curl -F",
        _ if line.iter().any(|byte| b",;\t".contains(byte))
            || (at > 0 && text.contains(&b'\n')) =>
        {
            "it looks like CSV, which is not read; send nested JSON lists, or convert it with numpy.loadtxt and numpy.save"
        }
        _ => "the formats are JSON, .npy, .npz and safetensors",
    };
    format!(" ({cause})")
}
