//! What a plan says of one change.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One reason for a change, or one consequence of it. Code decides by the variant, and never by its words.
///
/// Saved plans and plan JSON hold the words, so they are given here, and read back as [`Self::Text`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Detail {
    /// An executor's own words, such as a field that differs.
    Text(String),
    /// A detail of a part of the entry, after that part's description.
    OfPart(String, Vec<Detail>),
    PartAdded(String),
    PartRemoved(String),
    PartDestroyed(String),
    PartKept(String),

    /// The config's own op says which of its files.
    ConfigChanged,
    /// It was deployed, and is no longer in the target.
    WasRemoved,
    /// The same for something that held data.
    DataWasLost,
    Unfinished,
    NotReadyYet,
    LastRunFailed,
    /// A manual job runs because the command names it.
    Named,
    DoesNotRun,
    TakesOverFrom(String),
    MayChange,

    RenamedFrom(String),
    /// `--replace` keeps the old data under this ID.
    ReplacesKeptAs(String),
    Returns,
    ReturnsWithData,
    Protected,
    Unprotected,
    /// It can change only by losing its data.
    LosesData,
    DeletedWithData,
    /// It stays through `down`. The details after this one say why.
    Kept,
    KeptWithData,
    /// It stays although the stack no longer has it.
    KeptUndeclared,
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fixed = match self {
            Self::Text(text) => text,
            Self::OfPart(part, details) => return write!(f, "{part}: {}", Self::join(details, ", ")),
            Self::PartAdded(part) => return write!(f, "{part} is added"),
            Self::PartRemoved(part) => return write!(f, "{part} is removed"),
            Self::PartDestroyed(part) => return write!(f, "{part} is deleted with its data"),
            Self::PartKept(part) => return write!(f, "{part} is kept"),
            Self::TakesOverFrom(other) => return write!(f, "takes over from {other}"),
            Self::RenamedFrom(name) => return write!(f, "renamed from {name}, with its data"),
            Self::ReplacesKeptAs(id) => return write!(f, "replaces the old one, whose data is kept as {id}"),
            Self::ConfigChanged => "runtime config changed",
            Self::WasRemoved => "it was removed",
            Self::DataWasLost => "it was removed, and its data with it; a new one starts empty",
            Self::Unfinished => "its last deploy did not finish",
            Self::NotReadyYet => "it has not been ready yet",
            Self::LastRunFailed => "its last run did not succeed",
            Self::Named => "it was named",
            Self::DoesNotRun => "does not run now",
            Self::MayChange => "may change, by a value that only the deploy will tell",
            Self::Returns => "returns",
            Self::ReturnsWithData => "returns with its kept data",
            Self::Protected => "protected",
            Self::Unprotected => "no longer protected",
            Self::LosesData => "its data is deleted",
            Self::DeletedWithData => "deleted with its data",
            Self::Kept => "kept",
            Self::KeptWithData => "kept, with its data",
            Self::KeptUndeclared => "no longer declared; kept. Remove it with --delete-data",
        };
        f.write_str(fixed)
    }
}

impl Detail {
    pub fn join(details: &[Self], separator: &str) -> String {
        details.iter().map(Self::to_string).collect::<Vec<_>>().join(separator)
    }
}

impl From<String> for Detail {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Detail {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Serialize for Detail {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Detail {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::Text)
    }
}
