//! The values that the last deploy gave.

use std::collections::BTreeMap;

use shipway_exec::is_public_output;
use shipway_schema::{Kind, Output, Section};
use shipway_state::State;

#[derive(Default)]
pub struct StackOutputs {
    /// Those under the stack's `outputs`.
    pub declared: BTreeMap<String, Output>,
    /// Those of its entries, as `resources.NAME.OUTPUT`, `ops.NAME.OUTPUT` and `secrets.NAME`.
    pub of_entries: BTreeMap<String, Output>,
}

pub fn outputs(state: &State) -> StackOutputs {
    let mut found = StackOutputs::default();
    for record in state.all().filter(|record| record.op.id.is_entry()) {
        let id = &record.op.id;
        for (name, output) in record.outputs().into_iter().flatten().filter(|(name, _)| is_public_output(name)) {
            let (all, key) = match id.section() {
                Section::Outputs => (&mut found.declared, id.entry_name().to_owned()),
                _ if record.op.is_generated_secret() => (&mut found.of_entries, id.to_string()),
                Section::Entry(Kind::Resources | Kind::Ops) => (&mut found.of_entries, format!("{id}.{name}")),
                _ => continue,
            };
            all.insert(key, output.clone());
        }
    }
    found
}
