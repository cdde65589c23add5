//! The result of lowering while it is being made, and the limit on its size.

use shipway_schema::{Problem, Span};

use super::lowered::Missing;
use super::op_set::OpSet;
use super::problems::Problems;
use super::secret_flow::SecretFlow;

/// Providers that bring along resources multiply ops, so a small file could ask for any number.
const MOST_OPS: usize = 100_000;
const MOST_COPIED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Draft {
    pub ops: OpSet,
    pub problems: Problems,
    pub missing: Missing,
    pub secret_flow: SecretFlow,
    /// How much text has been copied into specs.
    pub copied_bytes: usize,
}

impl Draft {
    pub fn is_full(&self) -> bool {
        self.ops.count() > MOST_OPS || self.copied_bytes > MOST_COPIED_BYTES
    }

    /// What to say of a draft that is full.
    pub fn limit_problem() -> Problem {
        let message = format!("the stack comes to more than {MOST_OPS} ops or {} MiB of text", MOST_COPIED_BYTES >> 20);
        Problem::new(Span::default(), message).hint("split it into several stacks")
    }
}
