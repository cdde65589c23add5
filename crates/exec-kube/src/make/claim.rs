//! The claim that a volume comes to.

use serde_json::json;
use shipway_schema::spec::VolumeSpec;
use shipway_schema::{Json, reveal};

use super::patch::patch;
use crate::owner::ObjectOwner;

const MEBIBYTE: u64 = 1 << 20;
const GIBIBYTE: u64 = 1 << 30;
const DEFAULT_SIZE: u64 = GIBIBYTE;

pub(crate) fn claim(owner: &ObjectOwner, spec: &VolumeSpec) -> Json {
    let mut claim = owner.object("PersistentVolumeClaim", spec.name.as_str(), &[]);
    claim["spec"] = json!({
        "accessModes": ["ReadWriteOnce"],
        "resources": { "requests": { "storage": quantity(spec.size.unwrap_or(DEFAULT_SIZE)) } },
    });
    if let Some(block) = &spec.options {
        patch(&mut claim, &reveal(block).value);
    }
    claim
}

fn quantity(bytes: u64) -> String {
    if bytes.is_multiple_of(GIBIBYTE) {
        format!("{}Gi", bytes / GIBIBYTE)
    } else if bytes.is_multiple_of(MEBIBYTE) {
        format!("{}Mi", bytes / MEBIBYTE)
    } else {
        bytes.to_string()
    }
}
