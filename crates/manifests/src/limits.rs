//! How large manifests may be.

use shipway_yaml::Limits;

/// The most bytes of one file, or of what one tool prints.
pub(crate) const MAX_BYTES: u64 = 64 << 20;

pub(crate) const YAML_LIMITS: Limits = Limits { depth: 200, values: 4_000_000, text_bytes: 128 << 20 };
