//! How fields are written when a stack or a spec is serialized.

use std::time::Duration;

use serde::{Serialize, Serializer};

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn seconds<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    duration.map(|duration| format!("{}s", duration.as_secs_f64())).serialize(serializer)
}
