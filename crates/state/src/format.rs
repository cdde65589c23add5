//! The number of each stored format, and what can be wrong with something that was stored.

/// One kind of stored thing, and the newest number that this Shipway reads and writes.
///
/// Each format so far only adds to the one before, with defaults that mean what the earlier one meant. So its reader is
/// also its migration. A change that cannot be read so converts the older shape in that format's own file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format(pub u32);

impl Format {
    /// Format 2 keeps a Shipway that knows no StatefulSets from starting a second server beside one.
    pub const STATE: Self = Self(2);
    pub const SAVED_PLAN: Self = Self(1);
    pub const PLAN_JSON: Self = Self(1);
    pub const LOCK_FILE: Self = Self(1);
    pub const PACKAGE: Self = Self(1);

    /// Refuses what a later Shipway has written.
    pub(crate) fn admit(self, found: u32) -> Result<(), FormatError> {
        if found > self.0 { Err(FormatError::TooNew { found, newest: self.0 }) } else { Ok(()) }
    }
}

/// Why something that was stored cannot be read. Its words follow the thing's name, and never quote its content.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("has format {found}, and this Shipway reads up to {newest}")]
    TooNew { found: u32, newest: u32 },
    #[error("{0}")]
    Damaged(String),
}

impl FormatError {
    pub(crate) fn damaged(why: impl ToString) -> Self {
        Self::Damaged(why.to_string())
    }
}
