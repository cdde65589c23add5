//! The answer that this crate gives.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Ready,
    /// Not yet, and why.
    Pending(String),
    /// It will not be, and why.
    Failed(String),
}

impl Verdict {
    pub fn pending(why: impl Into<String>) -> Self {
        Self::Pending(why.into())
    }

    pub fn failed(why: impl Into<String>) -> Self {
        Self::Failed(why.into())
    }

    pub fn is_ready(&self) -> bool {
        *self == Self::Ready
    }
}
