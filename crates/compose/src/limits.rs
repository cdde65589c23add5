//! How large Compose files may be.

use shipway_yaml::Limits;

pub(crate) const LIMITS: Limits = Limits { depth: 64, values: 500_000, text_bytes: 16 << 20 };
