use serde::{Deserialize, Serialize};

/// Where an op runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Site {
    /// The target, which also holds the state.
    Main,
    /// A second cluster.
    Infra,
    /// The engine on this machine, which builds images.
    Builder,
}

impl Site {
    /// How categories and objects' identities spell it. Those are stored, so this never changes.
    pub fn word(self) -> &'static str {
        match self {
            Self::Main => "Main",
            Self::Infra => "Infra",
            Self::Builder => "Builder",
        }
    }
}
