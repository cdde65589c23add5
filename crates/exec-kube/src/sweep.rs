//! Removes the runtime configs, files and secrets that nothing uses any more, and the pods of steps that were cut off.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use shipway_exec::Result;
use shipway_schema::Json;
use shipway_state::{Presence, State};

use crate::api::name;
use crate::cluster::{Cluster, label, label_of, role};
use crate::kinds::Served;

/// Every name of a ConfigMap or Secret in a pod's spec.
fn mounted<'a>(value: &'a Json, names: &mut HashSet<&'a str>) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| mounted(item, names)),
        Json::Object(fields) => {
            for (key, field) in fields {
                if ["configMap", "secret", "secretKeyRef"].contains(&key.as_str()) {
                    names.extend(field["name"].as_str().or(field["secretName"].as_str()));
                } else {
                    mounted(field, names);
                }
            }
        }
        _ => {}
    }
}

impl Cluster {
    pub async fn sweep(&self, state: Option<&State>) -> Result<()> {
        let is_content = format!(",{}={}", label::ROLE, role::CONTENT);
        let (maps, secrets) =
            tokio::try_join!(self.own_now("ConfigMap", &is_content), self.own_now("Secret", &is_content))?;
        if maps.is_empty() && secrets.is_empty() {
            return Ok(());
        }
        let (pods, sets, stateful) =
            tokio::try_join!(self.own_now("Pod", ""), self.own_now("ReplicaSet", ""), self.own_now("StatefulSet", ""))?;
        let (steps, pods): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| label_of(pod, label::ROLE) == role::STEP);
        let mut used = HashSet::new();
        pods.iter()
            .chain(&sets)
            .chain(&stateful)
            .filter(|_| state.is_some())
            .for_each(|user| mounted(&user["spec"], &mut used));
        // A CronJob's, and those of a workload that is scaled to nothing, are among the marks of their ops.
        let live =
            state.iter().flat_map(|state| state.records.values()).filter(|record| record.presence == Presence::Live);
        let marks = live.filter_map(|record| record.applied.as_ref()).flat_map(|applied| applied.outputs.keys());
        used.extend(marks.filter_map(|mark| Some(mark.strip_prefix('.')?.split_once(' ')?.1)));

        let unused = |kind, all: Vec<Json>| {
            all.into_iter()
                .filter(|object| !used.contains(name(object)))
                .map(|object| (Served::known(kind), object))
                .collect::<Vec<_>>()
        };
        let all = [unused("Pod", steps), unused("ConfigMap", maps), unused("Secret", secrets)].concat();
        let deletions: Vec<_> = all.iter().map(|(served, object)| self.begin_delete(served, object, None)).collect();
        stream::iter(deletions).buffer_unordered(16).try_collect::<Vec<_>>().await.map(drop)
    }
}
