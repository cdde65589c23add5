use std::collections::BTreeMap;

use serde::Serialize;

use crate::written::is_default;
use crate::{Json, Located, Span, Template};

/// An entry of `packages`.
#[derive(Debug, Clone, Serialize)]
pub struct Dependency {
    /// `oci://…`, or a folder.
    pub from: Located<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, Template>,
    /// It may reach this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub trusted: bool,
    /// The cosign key that must have signed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Located<String>>,
    /// Where its `override` was written, and the same as plain data.
    #[serde(skip)]
    pub override_at: Option<Span>,
    #[serde(rename = "override", skip_serializing_if = "Option::is_none")]
    pub override_data: Option<Json>,
    #[serde(skip)]
    pub span: Span,
}

impl Dependency {
    /// An entry that no file has, for the package at `from`.
    pub fn new(from: &str, parameters: BTreeMap<String, Template>) -> Self {
        Self {
            from: Located::nowhere(from.to_owned()),
            parameters,
            trusted: false,
            key: None,
            override_at: None,
            override_data: None,
            span: Span::default(),
        }
    }

    /// Whether it says something that holds for this very package, and for no other of its name.
    pub fn vouches(&self) -> bool {
        self.trusted || self.key.is_some() || self.parameters.values().any(|value| value.references().next().is_some())
    }
}
