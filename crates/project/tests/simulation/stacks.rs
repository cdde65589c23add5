//! Random stacks that are free of mistakes.

use proptest::prelude::*;
use serde_json::json;

/// An entry's kind is its place modulo 6. Each is absent, or has a version and a mask of the earlier entries that it uses.
pub type Shape = Vec<Option<(u8, u16)>>;

const KINDS: [&str; 6] = ["secrets", "volumes", "resources", "jobs", "services", "services"];

pub fn shapes(most: usize) -> impl Strategy<Value = Shape> {
    prop::collection::vec(prop::option::weighted(0.6, (0..2u8, any::<u16>())), 5..=most)
}

pub fn text(shape: &Shape) -> String {
    let mut stack = json!({ "name": "simulated" });
    for (at, (version, mask)) in shape.iter().enumerate().filter_map(|(at, entry)| Some((at, (*entry)?))) {
        let mut entry = match KINDS[at % 6] {
            "secrets" => json!({ "generate": {} }),
            "volumes" => json!({}),
            "resources" => json!({ "class": "postgres.database" }),
            _ => json!({ "image": format!("app:{version}"), "requires": [] }),
        };
        let used = (0..at).filter(|&other| shape[other].is_some() && mask >> other & 1 == 1 && at % 6 > 2);
        for other in used {
            match KINDS[other % 6] {
                "secrets" => entry["env"][format!("S{other}")] = format!("${{secrets.e{other}}}").into(),
                "resources" => entry["env"][format!("R{other}")] = format!("${{resources.e{other}.url}}").into(),
                "volumes" => entry["mounts"][format!("/v{other}")] = json!({ "volume": format!("e{other}") }),
                kind => entry["requires"].as_array_mut().unwrap().push(format!("{kind}.e{other}").into()),
            }
        }
        stack[KINDS[at % 6]][format!("e{at}")] = entry;
    }
    stack.to_string()
}
