//! The `Accept` header.

use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, HeaderValue};

use crate::error::{Result, error, excerpt};
use crate::format::Format;

/// The formats that the caller takes, best liked first. Never empty.
pub fn formats(headers: &HeaderMap) -> Result<Vec<Format>> {
    let mut lines = headers.get_all(ACCEPT).iter();
    // What nearly every caller sends.
    match (lines.next().map(HeaderValue::as_bytes), lines.next()) {
        (None | Some(b"*/*"), None) => return Ok(vec![Format::Json]),
        (Some(only), None) => {
            let is_named = |format: &Format| format.media_type().as_bytes() == only;
            if let Some(format) = Format::ALL.into_iter().find(is_named) {
                return Ok(vec![format]);
            }
        }
        _ => {}
    }
    let values: Vec<_> = headers
        .get_all(ACCEPT)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()))
        .collect();
    let header = values.join(",");
    if header.trim().is_empty() {
        return Ok(vec![Format::Json]);
    }
    let ranges: Vec<_> = header.split(',').map(parse_range).collect();
    let rank = |format: Format| {
        let exact =
            ranges.iter().position(|(range, _)| range.eq_ignore_ascii_case(format.media_type()));
        let wild =
            || ranges.iter().position(|(range, _)| matches!(*range, "*/*" | "application/*" | "*"));
        let position = exact.or_else(wild).filter(|&position| ranges[position].1 > 0)?;
        Some((-ranges[position].1, exact.is_none(), position))
    };
    let mut formats: Vec<_> =
        Format::ALL.into_iter().filter(|&format| rank(format).is_some()).collect();
    formats.sort_by_key(|&format| rank(format));
    if formats.is_empty() {
        let offered = Format::ALL.map(Format::media_type).join(", ");
        return Err(error!(
            NotAcceptable,
            "'Accept: {}' names no format of replies, which are {offered}",
            excerpt(&header)
        ));
    }
    Ok(formats)
}

/// A media range and its weight in thousandths.
fn parse_range(text: &str) -> (&str, i32) {
    let mut pieces = text.split(';').map(str::trim);
    let range = pieces.next().unwrap_or_default();
    let weight = pieces.find_map(|piece| piece.strip_prefix("q=")?.parse::<f32>().ok());
    (range, (weight.unwrap_or(1.0) * 1000.0) as i32)
}
