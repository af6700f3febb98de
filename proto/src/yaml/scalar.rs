//! What a scalar means. kubectl and helm follow YAML 1.1 with the number syntax of Go, and so does this.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Number, Value};

#[derive(Clone, Debug)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// One without quotes and without a tag.
    pub(super) fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
                Self::Bool(false)
            }
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or_else(|| Self::Text(text.to_owned())),
        }
    }

    /// One with a tag of YAML's own, such as `int`.
    #[allow(clippy::cast_precision_loss, reason = "kubectl loses the same digits")]
    pub(super) fn tagged(text: &str, tag: &str) -> Result<Self, String> {
        match (tag, Self::plain(text)) {
            ("null", it @ Self::Null)
            | ("bool", it @ Self::Bool(_))
            | ("int", it @ Self::Int(_))
            | ("float", it @ Self::Float(_)) => Ok(it),
            ("float", Self::Int(whole)) => Ok(Self::Float(whole as f64)),
            ("null" | "bool" | "int" | "float", _) => Err(format!("the value is no !!{tag}")),
            ("binary", _) => match BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")) {
                Ok(bytes) => Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned())),
                Err(_) => Err("the !!binary value is not base64".to_owned()),
            },
            _ => Ok(Self::Text(text.to_owned())),
        }
    }

    pub(super) fn into_value(self) -> Result<Value, String> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Int(whole) => whole.into(),
            Self::Float(float) => shortest(float).ok_or("JSON has no such number; put it in quotes")?.into(),
            Self::Text(text) => text.into(),
        })
    }

    /// A key is resolved like a value, and then written out again. So `yes` is the key `true`.
    #[allow(clippy::cast_possible_truncation, reason = "kubectl writes such keys with 32 bits")]
    pub(super) fn into_key(self) -> Result<String, String> {
        Ok(match self {
            Self::Null => return Err("a key may not be null; put it in quotes".to_owned()),
            Self::Bool(flag) => flag.to_string(),
            Self::Int(whole) => whole.to_string(),
            Self::Float(float) => float_key(float as f32),
            Self::Text(text) => text,
        })
    }
}

/// `1e3` and `1000.0` reach a server as `1000`.
pub(super) fn shortest(float: f64) -> Option<Number> {
    float.to_string().parse::<i64>().ok().map(Number::from).or_else(|| Number::from_f64(float))
}

fn float_key(float: f32) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        Some(_) => float.to_string(),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}

fn number(text: &str) -> Option<Scalar> {
    let bare = match text.chars().next()? {
        '.' if !text.contains("._") && !text.contains("__") && !text.ends_with('_') => text.replace('_', ""),
        '+' | '-' | '0'..='9' => text.replace('_', ""),
        _ => return None,
    };
    let (sign, digits) = bare.split_at(usize::from(bare.starts_with(['+', '-'])));
    let (radix, rest) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    if rest.chars().all(|char| char.is_digit(radix)) {
        if let Ok(whole) = i64::from_str_radix(&format!("{sign}{rest}"), radix) {
            return Some(Scalar::Int(whole));
        }
        if let Some(large) = u64::from_str_radix(rest, radix).ok().filter(|_| sign.is_empty()) {
            return large.to_string().parse().ok().map(Scalar::Float);
        }
    }
    // Rust's own words for infinity, and a number too large to be one, stay text.
    bare.parse().ok().filter(|it: &f64| it.is_finite()).map(Scalar::Float)
}
