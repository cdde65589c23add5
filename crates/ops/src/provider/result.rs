//! The file that a step writes. Each error completes a sentence about the step.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use shipway_exec::RESULT_LIMIT;
use shipway_schema::Json;

#[derive(Deserialize)]
pub(super) struct StepResult {
    pub outputs: BTreeMap<String, Json>,
    #[serde(default)]
    pub notes: Vec<String>,
}

impl StepResult {
    pub fn parse(bytes: Option<&[u8]>) -> Result<Self, String> {
        parse(bytes)
    }
}

/// A step's result as compact JSON, or what is wrong with it.
pub fn checked_result(bytes: Option<&[u8]>) -> Result<String, String> {
    StepResult::parse(bytes)?;
    Ok(parse::<Json>(bytes)?.to_string())
}

fn parse<T: DeserializeOwned>(bytes: Option<&[u8]>) -> Result<T, String> {
    let bytes = bytes.filter(|bytes| !bytes.is_empty()).ok_or("wrote no result")?;
    if bytes.len() > RESULT_LIMIT {
        return Err(format!("wrote a result of more than {} MiB", RESULT_LIMIT >> 20));
    }
    let without_bom = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(without_bom).map_err(|error| {
        // The parser's own words could quote a secret.
        let what = if error.is_data() { "has the wrong shape" } else { "is not JSON" };
        format!("wrote a result that {what}, at line {} column {}", error.line(), error.column())
    })
}
