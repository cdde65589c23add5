//! What a run tells whoever draws it. No event holds a secret.

use std::time::Duration;

use shipway_schema::{Action, OpId};

#[derive(Debug, Clone)]
pub enum Event {
    /// These ops are about to run, or to be removed.
    Planned(Vec<Planned>),
    /// An op has started to alter the target.
    Started {
        op: OpId,
        action: Action,
    },
    /// What an op is doing now. It replaces the last one.
    Progress {
        op: OpId,
        text: String,
    },
    /// A line that a job, a step or a build printed.
    Log {
        op: OpId,
        line: String,
    },
    /// A line from something that is no op, such as the stack's program.
    Printed {
        op: OpId,
        line: String,
    },
    /// Something that the user should see, which does not fail the op.
    Warning {
        op: OpId,
        text: String,
        /// Whether `text` says which op it is about.
        names_op: bool,
        log: Vec<String>,
    },
    Finished {
        op: OpId,
        outcome: Outcome,
        elapsed: Duration,
    },
}

#[derive(Debug, Clone)]
pub struct Planned {
    pub op: OpId,
    pub description: String,
    pub waits_for: Vec<OpId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Unchanged,
    Done,
    Failed,
}
