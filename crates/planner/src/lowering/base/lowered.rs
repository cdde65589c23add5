//! What lowering gives.

use std::collections::BTreeMap;

use shipway_schema::{BuildSource, Digest, Op, Problem, Span};

/// The ops of a stack. They are whole only if there is no problem and nothing is unread.
#[derive(Debug, Default)]
pub struct Lowered {
    /// Each after those that it waits for.
    pub ops: Vec<Op>,
    pub problems: Vec<Problem>,
    /// What the stack names that the [`Folder`](crate::Folder) lacks. Read it, and lower again.
    pub unread_files: BTreeMap<String, Span>,
    pub unread_builds: BTreeMap<BuildSource, Span>,
    /// The `prepare` steps whose results are not known. Run them, and lower again.
    pub unprepared: BTreeMap<Digest, Preparation>,
}

impl Lowered {
    pub(crate) fn new(ops: Vec<Op>, problems: Vec<Problem>, missing: Missing) -> Self {
        Self {
            ops,
            problems,
            unread_files: missing.files,
            unread_builds: missing.builds,
            unprepared: missing.preparations,
        }
    }
}

/// A step that must run before the plan is whole.
#[derive(Debug, Clone)]
pub struct Preparation {
    /// Its image's op, then its own.
    pub ops: Vec<Op>,
}

/// What the inputs lack. The planner does no I/O, so it asks its caller for these.
#[derive(Default)]
pub(crate) struct Missing {
    pub files: BTreeMap<String, Span>,
    pub builds: BTreeMap<BuildSource, Span>,
    pub preparations: BTreeMap<Digest, Preparation>,
}
