//! Lengths of time and numbers of seeds, as users write them.

use std::{borrow::Cow, fmt, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A length of time, such as `90s` or `1h30m`. It keeps its text, so that it reads back as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(String, Duration);

impl Period {
    /// Its length.
    pub fn get(&self) -> Duration {
        self.1
    }
}

impl From<Duration> for Period {
    fn from(length: Duration) -> Self {
        Self(humantime::format_duration(length).to_string().replace(' ', ""), length)
    }
}

impl TryFrom<String> for Period {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(|length| Self(text, length))
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.0
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^([0-9]{1,5}(ms|s|m|h|d)){1,5}$"})
    }
}

/// A number of seeds, or a share of them such as `25%`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    /// This many.
    Count(u64),
    /// A whole number and `%`.
    Share(String),
}

impl Amount {
    /// How many that is among `total`. A share is rounded up.
    pub fn of(&self, total: usize) -> usize {
        match self {
            Self::Count(count) => usize::try_from(*count).unwrap_or(usize::MAX),
            Self::Share(text) => {
                (total * text.trim_end_matches('%').parse::<u8>().map_or(0, usize::from)).div_ceil(100)
            }
        }
    }

    /// Whether it is less than `count` of `total`. A share is not rounded.
    pub(crate) fn is_below(&self, count: usize, total: usize) -> bool {
        match self {
            Self::Count(_) => self.of(total) < count,
            Self::Share(_) => self.of(100) * total < count * 100,
        }
    }

    pub(crate) fn from_zero(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^(100|[1-9]?[0-9])%$"})
    }

    pub(crate) fn from_one(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "pattern": "^(100|[1-9][0-9]?)%$"})
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Share(text) => f.write_str(text),
        }
    }
}
