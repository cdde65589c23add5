//! Removes the runtime configs, files and secrets that nothing uses any more, and the pods of steps that were cut off.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use shipway_exec::Result;
use shipway_schema::{Json, Outputs};
use shipway_state::{Presence, State};

use super::delete::Deleter;
use super::mark::marked_names;
use crate::api::Served;
use crate::api::fields::name;
use crate::cluster::LiveReader;
use crate::owner::{has_role, label, role};

const DELETIONS_AT_ONCE: usize = 16;

pub(crate) struct Sweeper {
    pub reader: Arc<LiveReader>,
    pub deleter: Arc<Deleter>,
}

impl Sweeper {
    /// With no `state`, the deployment is being erased, and nothing counts as used.
    pub async fn sweep(&self, state: Option<&State>) -> Result<()> {
        let Some(inventory) = self.inventory().await? else { return Ok(()) };
        let used = state.map(|state| inventory.used_names(live_outputs(state))).unwrap_or_default();
        let garbage = inventory.garbage(&used);
        let deletions: Vec<_> = garbage.iter().map(|it| self.deleter.begin(&it.served, it.object, None)).collect();
        stream::iter(deletions).buffer_unordered(DELETIONS_AT_ONCE).try_collect::<Vec<_>>().await?;
        Ok(())
    }

    /// `None` if there is no content. Then no step's pod is left either, since each mounts its request.
    async fn inventory(&self) -> Result<Option<Inventory>> {
        let is_content = format!("{}={}", label::ROLE, role::CONTENT);
        let terms = [is_content.as_str()];
        let (config_maps, secrets) =
            tokio::try_join!(self.reader.own("ConfigMap", &terms), self.reader.own("Secret", &terms))?;
        if config_maps.is_empty() && secrets.is_empty() {
            return Ok(None);
        }
        let (pods, replica_sets, stateful_sets) = tokio::try_join!(
            self.reader.own("Pod", &[]),
            self.reader.own("ReplicaSet", &[]),
            self.reader.own("StatefulSet", &[]),
        )?;
        let (step_pods, mut users): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| has_role(pod, role::STEP));
        users.extend(replica_sets);
        users.extend(stateful_sets);
        Ok(Some(Inventory { config_maps, secrets, step_pods, users }))
    }
}

fn live_outputs(state: &State) -> impl Iterator<Item = &Outputs> {
    let live = state.records.values().filter(|record| record.presence == Presence::Live);
    live.filter_map(|record| record.applied.as_ref()).map(|applied| &applied.outputs)
}

/// What a sweep decides on.
struct Inventory {
    config_maps: Vec<Json>,
    secrets: Vec<Json>,
    step_pods: Vec<Json>,
    /// The other pods, and what may make more of them.
    users: Vec<Json>,
}

struct Garbage<'a> {
    served: Served,
    object: &'a Json,
}

impl Inventory {
    fn used_names<'a>(&'a self, recorded: impl Iterator<Item = &'a Outputs>) -> HashSet<&'a str> {
        let mut used = HashSet::new();
        for user in &self.users {
            add_mounted(&user["spec"], &mut used);
        }
        // A CronJob's contents, and those of a workload that is scaled to nothing, are among the marks of their ops.
        used.extend(recorded.flat_map(marked_names));
        used
    }

    fn garbage(&self, used: &HashSet<&str>) -> Vec<Garbage<'_>> {
        let mut garbage = Vec::new();
        for (kind, objects) in [("Pod", &self.step_pods), ("ConfigMap", &self.config_maps), ("Secret", &self.secrets)] {
            let unused = objects.iter().filter(|object| !used.contains(name(object)));
            garbage.extend(unused.map(|object| Garbage { served: Served::known(kind), object }));
        }
        garbage
    }
}

/// Adds every name of a ConfigMap or Secret in a pod's spec.
fn add_mounted<'a>(value: &'a Json, names: &mut HashSet<&'a str>) {
    match value {
        Json::Array(items) => {
            for item in items {
                add_mounted(item, names);
            }
        }
        Json::Object(fields) => {
            for (key, field) in fields {
                if ["configMap", "secret", "secretKeyRef"].contains(&key.as_str()) {
                    names.extend(field["name"].as_str().or(field["secretName"].as_str()));
                } else {
                    add_mounted(field, names);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shipway_schema::Output;

    use super::*;

    fn named(name: &str) -> Json {
        json!({ "metadata": { "name": name } })
    }

    fn swept(inventory: &Inventory, recorded: &[Outputs]) -> Vec<String> {
        let garbage = inventory.garbage(&inventory.used_names(recorded.iter()));
        garbage.iter().map(|it| format!("{} {}", it.served.kind, name(it.object))).collect()
    }

    fn inventory() -> Inventory {
        Inventory {
            config_maps: vec![named("files"), named("old")],
            secrets: vec![named("config"), named("keys")],
            step_pods: Vec::new(),
            users: Vec::new(),
        }
    }

    #[test]
    fn what_a_pod_or_a_template_mounts_in_any_way_stays() {
        let pod = json!({
            "volumes": [
                { "projected": { "sources": [{ "configMap": { "name": "files" } }] } },
                { "secret": { "secretName": "config" } },
            ],
        });
        let env = json!([{ "valueFrom": { "secretKeyRef": { "name": "keys" } } }]);
        let template = json!({ "template": { "spec": { "containers": [{ "env": env }] } } });
        let users = vec![json!({ "spec": pod }), json!({ "spec": template })];
        assert_eq!(swept(&Inventory { users, ..inventory() }, &[]), ["ConfigMap old"]);
    }

    #[test]
    fn what_a_live_op_has_marked_stays_with_no_pod() {
        let recorded =
            Outputs::from([(".Secret keys".into(), Output::plain(0)), ("name".into(), Output::plain("old"))]);
        assert_eq!(swept(&inventory(), &[recorded]), ["ConfigMap files", "ConfigMap old", "Secret config"]);
    }

    #[test]
    fn a_steps_pod_goes_with_what_it_mounts() {
        let mut step = named("step");
        step["spec"] = json!({ "volumes": [{ "secret": { "secretName": "keys" } }] });
        let inventory = Inventory { step_pods: vec![step], config_maps: Vec::new(), ..inventory() };
        assert_eq!(swept(&inventory, &[]), ["Pod step", "Secret config", "Secret keys"]);
    }
}
