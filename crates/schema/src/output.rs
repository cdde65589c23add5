//! The values that ops give to each other.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Json, OpId, Secret, escape};

/// An output of another op.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    pub op: OpId,
    pub name: String,
}

/// A value that an op gives to others.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub value: Json,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub secret: bool,
}

pub type Outputs = BTreeMap<String, Output>;

impl Output {
    pub fn plain(value: impl Into<Json>) -> Self {
        Self { value: value.into(), secret: false }
    }

    pub fn secret(value: impl Into<Json>) -> Self {
        Self { value: value.into(), secret: true }
    }

    /// The value as text, secret or not.
    pub fn expose(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned)
    }

    /// The value as it stands in a resolved spec.
    pub fn to_resolved(&self) -> Json {
        if self.secret { json!({ "$hidden": self.value }) } else { escape(self.value.clone()) }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.secret { f.write_str(Secret::MASK) } else { write!(f, "{}", self.value) }
    }
}
