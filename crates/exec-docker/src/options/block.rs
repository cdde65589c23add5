//! Reads a block into its type.

use serde::de::DeserializeOwned;
use shipway_exec::{Error, Result};
use shipway_schema::Json;

pub(super) fn read<T: DeserializeOwned + Default>(block: Option<&Json>) -> Result<T> {
    let Some(block) = block else { return Ok(T::default()) };
    serde_json::from_value(shipway_schema::reveal(block).value)
        .map_err(|error| Error::refused(format!("in a `docker` block: {error}")))
}
