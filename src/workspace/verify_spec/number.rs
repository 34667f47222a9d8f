//! An input value in a manifest.

use serde::{Deserialize, Serialize};

/// An integer stays exact, which float64 is only below 2^53.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "EncodedNumber", into = "EncodedNumber")]
pub enum InputNumber {
    Integer(i64),
    Float(f64),
}

/// JSON has no infinity or NaN, so those are text.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number")]
enum EncodedNumber {
    Integer(i64),
    Float(f64),
    Text(String),
}

impl InputNumber {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// `round` is applied to a float.
    pub(crate) fn to_integer(self, round: fn(f64) -> f64) -> i128 {
        match self {
            Self::Integer(value) => value.into(),
            Self::Float(value) => round(value) as i128,
        }
    }
}

impl From<InputNumber> for EncodedNumber {
    fn from(number: InputNumber) -> Self {
        match number {
            InputNumber::Integer(value) => Self::Integer(value),
            InputNumber::Float(value) if value.is_finite() => Self::Float(value),
            InputNumber::Float(value) => Self::Text(value.to_string()),
        }
    }
}

impl TryFrom<EncodedNumber> for InputNumber {
    type Error = std::num::ParseFloatError;

    fn try_from(encoded: EncodedNumber) -> Result<Self, Self::Error> {
        match encoded {
            EncodedNumber::Integer(value) => Ok(Self::Integer(value)),
            EncodedNumber::Float(value) => Ok(Self::Float(value)),
            EncodedNumber::Text(text) => text.parse().map(Self::Float),
        }
    }
}
