//! One element's text as a number, exactly.

use fast_float2::FastFloat;

/// A number cut towards zero, saturating far outside the range of any dtype.
pub struct Decimal {
    pub truncated: i128,
    pub is_whole: bool,
}

/// Works on the digits, since `9007199254740993.0` would not survive a detour through a float.
pub fn decimal(text: &[u8]) -> Option<Decimal> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let (mantissa, exponent) = match text.iter().position(|byte| b"eE".contains(byte)) {
        Some(at) => {
            let exponent = &text[at + 1..];
            exponent
                .iter()
                .all(|byte| byte.is_ascii_digit() || b"+-".contains(byte))
                .then_some(())?;
            (&text[..at], fast_float2::parse::<f64, _>(exponent).ok()?.clamp(-1e15, 1e15) as i64)
        }
        None => (text, 0),
    };
    let point = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
    let digits = mantissa[..point].iter().chain(mantissa.get(point + 1..).unwrap_or_default());
    let mut whole_digits = point as i64 + exponent;
    let (mut value, mut is_whole) = (0i128, true);
    for &digit in digits {
        let digit = char::from(digit).to_digit(10)?;
        if whole_digits > 0 {
            value = value.saturating_mul(10).saturating_add(digit.into());
        } else {
            is_whole &= digit == 0;
        }
        whole_digits -= 1;
    }
    let scale = 10i128.saturating_pow(whole_digits.clamp(0, 40) as u32);
    (point > 0).then(|| Decimal { truncated: sign * value.saturating_mul(scale), is_whole })
}

/// Rounded once, straight to `T`.
pub fn float<T: FastFloat>(text: &[u8]) -> Option<T> {
    match text {
        b"true" => fast_float2::parse("1").ok(),
        b"false" => fast_float2::parse("0").ok(),
        b"\"NaN\"" | b"\"Infinity\"" | b"\"-Infinity\"" => {
            fast_float2::parse(&text[1..text.len() - 1]).ok()
        }
        _ => fast_float2::parse(text).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact() {
        for (text, expected) in [
            ("9007199254740993.0", Some((9_007_199_254_740_993, true))),
            ("-1.25e2", Some((-125, true))),
            ("1250e-2", Some((12, false))),
            ("2.0000000000000000000001", Some((2, false))),
            ("0e999999999999999999999", Some((0, true))),
            ("1e999", Some((i128::MAX, true))),
            ("NaN", None),
            ("1e1.5", None),
            ("7enan", None),
            ("", None),
        ] {
            let found = decimal(text.as_bytes()).map(|value| (value.truncated, value.is_whole));
            assert_eq!(found, expected, "{text}");
        }
    }
}
