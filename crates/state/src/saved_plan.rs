//! A plan in a file, to be reviewed here and applied elsewhere. It holds no secret, and needs no checkout.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use shipway_schema::stack::Place;
use shipway_schema::{Blobs, Change, Deployment, Digest, Goal, Json, Op, OpId, Vcs};

use crate::{Format, FormatError, Position};

#[derive(Serialize, Deserialize)]
struct Envelope {
    shipway_plan: u32,
    sha256: Digest,
    plan: Json,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    pub deployment: Deployment,
    pub target: String,
    pub place: Place,
    pub mirrors: BTreeMap<String, String>,
    /// The identities of the main site and of the infra layer's.
    pub sites: [String; 2],
    pub base: Base,
    pub goal: Goal,
    pub adopt: bool,
    pub refresh: bool,
    /// The ID that each renamed entry has now, by its earlier one.
    pub renames: BTreeMap<OpId, OpId>,
    pub vcs: Option<Vcs>,
    pub variant: Option<String>,
    /// The sources of the secrets, in the stack file's shape.
    pub secrets: Json,
    /// The files in the stack's folder that `local` steps name. Such a step runs where the plan is applied.
    pub local_files: BTreeSet<String>,
    /// What the reviewer was shown.
    pub changes: Vec<Change>,
    pub ops: Vec<Op>,
    pub files: Blobs,
}

/// The state that a plan was made against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub revision: u64,
    pub position: Position,
    /// Tells the deployment from an earlier one of the same name.
    pub mark: Option<Digest>,
}

impl SavedPlan {
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let envelope: Envelope = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| FormatError::damaged(format!("is not a whole saved plan, at line {}", error.line())))?;
        Format::SAVED_PLAN.admit(envelope.shipway_plan)?;
        if Digest::of(envelope.plan.to_string()) != envelope.sha256 {
            return Err(FormatError::damaged("was altered after it was saved"));
        }
        serde_json::from_value(envelope.plan)
            .map_err(|error| FormatError::damaged(format!("is not a saved plan: {error}")))
    }

    pub fn to_text(&self) -> String {
        let plan = json!(self);
        let sha256 = Digest::of(plan.to_string());
        format!("{:#}\n", json!(Envelope { shipway_plan: Format::SAVED_PLAN.0, sha256, plan }))
    }
}
