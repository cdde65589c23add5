//! Follows secrets through resources' outputs.
//!
//! An output may hold a secret although its class does not say so, because a provider made it from one. That is known
//! only when all resources are lowered, so each use of an output in a public place is noted, and judged at the end.

use std::collections::{BTreeMap, BTreeSet};

use shipway_schema::{Need, Problem};

use super::problems::Problems;
use super::value::Value;

#[derive(Default)]
pub(crate) struct SecretFlow {
    /// The outputs that are made straight from a secret.
    secret_outputs: Vec<Need>,
    /// For each output, those that are made from it.
    derived: BTreeMap<Need, Vec<Need>>,
    public_uses: Vec<PublicUse>,
}

struct PublicUse {
    output: Need,
    /// What to report if the output holds a secret.
    problem: Problem,
}

impl SecretFlow {
    /// Notes that a provider makes `output` from `value`.
    pub fn note_output(&mut self, output: Need, value: &Value) {
        for source in value.needs() {
            self.derived.entry(source).or_default().push(output.clone());
        }
        if value.is_secret {
            self.secret_outputs.push(output);
        }
    }

    /// Notes that `output` stands where no secret may.
    pub fn note_public_use(&mut self, output: Need, problem: Problem) {
        self.public_uses.push(PublicUse { output, problem });
    }

    /// Reports each public use of an output that holds a secret.
    pub fn report_exposed(mut self, problems: &mut Problems) {
        let mut secret = BTreeSet::new();
        let mut pending = self.secret_outputs;
        while let Some(output) = pending.pop() {
            pending.extend(self.derived.remove(&output).unwrap_or_default());
            secret.insert(output);
        }
        for public_use in self.public_uses {
            if secret.contains(&public_use.output) {
                problems.report(public_use.problem);
            }
        }
    }
}
