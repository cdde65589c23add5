//! Bounds on what a text may come to. A few aliases that repeat each other could otherwise fill the memory.

use shipway_schema::{Problem, Span};

/// Bounds on a text's documents, with their aliases expanded.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub depth: usize,
    pub values: usize,
    pub text_bytes: usize,
}

/// What a node comes to with its aliases expanded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub values: usize,
    pub text_bytes: usize,
    pub depth: usize,
}

impl Limits {
    /// Refuses a total that has passed a limit with the node at `span`.
    pub(crate) fn check(self, total: Size, span: Span) -> Result<(), Box<Problem>> {
        let message = if total.depth > self.depth {
            format!("the file nests deeper than {} levels", self.depth)
        } else if total.values > self.values {
            format!("with its aliases expanded, the file has more than {} values", self.values)
        } else if total.text_bytes > self.text_bytes {
            format!("with its aliases expanded, the file has more than {} MiB of text", self.text_bytes >> 20)
        } else {
            return Ok(());
        };
        let problem = Problem::new(span, message).label("the limit is passed here");
        Err(Box::new(problem.hint("look for aliases that repeat other aliases, or split the file")))
    }
}
