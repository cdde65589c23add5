//! What `plan --json` prints. Scripts read it, so a key is only ever added.

use std::collections::BTreeMap;

use serde::Serialize;
use shipway_schema::{Action, Deployment, Detail, Impact, Op, OpId, Removal};

#[derive(Serialize)]
pub struct PlanJson<'a> {
    /// [`Format::PLAN_JSON`](crate::Format::PLAN_JSON).
    pub format: u32,
    #[serde(flatten)]
    pub deployment: &'a Deployment,
    pub site: &'a str,
    pub revision: u64,
    pub changes: &'a [Line],
    pub unchanged: usize,
    /// Each note, and the entries that it is about.
    pub notes: &'a BTreeMap<String, Vec<String>>,
    pub ops: &'a [Op],
    pub removals: &'a [Removal],
}

/// What a plan does to one entry, however many ops that has.
#[derive(Debug, Clone, Serialize)]
pub struct Line {
    /// Such as `services.api`.
    pub entry: OpId,
    /// Such as `service api`.
    pub description: String,
    pub action: Action,
    pub details: Vec<Detail>,
    pub impact: Option<Impact>,
}
