//! Einsum's grammar: subscripts or sublists, before any shape is known.

use std::fmt;

use crate::error::{Result, error, excerpt};
use crate::limits;

/// Ordered as implicit output orders them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    Ellipsis,
    Letter(char),
    Number(u64),
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ellipsis => f.write_str("'...'"),
            Self::Letter(letter) => write!(f, "'{letter}'"),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

#[derive(Clone, Debug, Hash)]
pub struct Equation {
    pub inputs: Vec<Vec<Term>>,
    /// `None` for implicit output.
    pub output: Option<Vec<Term>>,
}

impl Equation {
    pub fn parse(subscripts: &str) -> Result<Self> {
        let (inputs, output) = match subscripts.split_once("->") {
            Some((inputs, output)) => (inputs, Some(output)),
            None => (subscripts, None),
        };
        limits::check("the number of operands", inputs.split(',').count(), limits::ITEMS)?;
        let terms = |text| parse_terms(text, subscripts);
        Ok(Self {
            inputs: inputs.split(',').map(terms).collect::<Result<_>>()?,
            output: output.map(terms).transpose()?,
        })
    }

    /// Stands in for an equation that will be known only with the operands' ranks.
    pub fn unlabelled(operands: usize) -> Self {
        Self { inputs: vec![Vec::new(); operands], output: None }
    }

    /// The request field that this came from, for errors to point at.
    pub(super) fn field(&self) -> &'static str {
        let mut terms = self.inputs.iter().chain(&self.output).flatten();
        if terms.any(|term| matches!(term, Term::Number(_))) { "sublists" } else { "subscripts" }
    }
}

fn parse_terms(text: &str, subscripts: &str) -> Result<Vec<Term>> {
    let mut terms = Vec::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix("...") {
            terms.push(Term::Ellipsis);
            rest = after;
        } else if next.is_ascii_alphabetic() || !next.is_ascii() {
            terms.push(Term::Letter(next));
            rest = &rest[next.len_utf8()..];
        } else if next == ' ' {
            rest = &rest[1..];
        } else {
            let rule = match next {
                '.' => "an ellipsis is exactly three dots",
                '-' | '>' => "there is at most one arrow, written '->'",
                ',' => "there is only one output",
                _ => "labels are letters, or characters outside ASCII",
            };
            return Err(error!(
                Invalid,
                "{next:?} is out of place in \"{}\": {rule}",
                excerpt(subscripts)
            ));
        }
        // One more than the rank, for an empty ellipsis.
        if terms.len() > limits::RANK + 1 {
            let (text, limit) = (excerpt(text), limits::RANK);
            return Err(error!(
                TooLarge,
                "\"{text}\" has more labels than the rank limit of {limit}"
            ));
        }
    }
    Ok(terms)
}
