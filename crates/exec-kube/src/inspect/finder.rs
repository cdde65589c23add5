//! Finds a deployment's pods by the name of their service, job or workload.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use shipway_exec::{Error, Result};
use shipway_readiness::verdict;
use shipway_schema::{Json, Kind};

use crate::api::fields::{is_terminating, label_of, name, text};
use crate::api::{Api, Form, ReplyExt, Served};
use crate::cluster::{LiveReader, Mirrors};
use crate::owner::{ObjectOwner, label, op_of, role};
use crate::workload::pods::belongs_to;

pub(super) type PodsByName = BTreeMap<String, Vec<Json>>;

pub(super) fn is_serving(pod: &Json) -> bool {
    pod["status"]["phase"] == "Running" && verdict(pod).is_ready()
}

pub(crate) struct PodFinder {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub mirrors: Arc<Mirrors>,
    pub reader: Arc<LiveReader>,
}

impl PodFinder {
    /// Those that serve come first, and of those the newest.
    pub async fn by_name(&self) -> Result<PodsByName> {
        let has_role = format!("{} in ({},{})", label::ROLE, role::SERVICE, role::JOB);
        let terms = [has_role.as_str()];
        let (mut pods, of_manifests) = tokio::try_join!(self.reader.own("Pod", &terms), self.of_manifests())?;
        pods.extend(of_manifests);
        Ok(grouped(pods))
    }

    pub(super) async fn running(&self, workload: &str) -> Result<Json> {
        let pods = self.by_name().await?.remove(workload).unwrap_or_default();
        pods.into_iter()
            .find(|pod| pod["status"]["phase"] == "Running")
            .ok_or_else(|| Error::failed(format!("{workload:?} is not running")).hint("`shipway status` shows what is"))
    }

    /// They have none of Shipway's labels, so each is given its workload's name here.
    async fn of_manifests(&self) -> Result<Vec<Json>> {
        let lists = ["Deployment", "StatefulSet", "DaemonSet", "Job"].map(|kind| self.mirrors.own(kind));
        let mut workloads = try_join_all(lists).await?.concat();
        workloads.retain(|workload| op_of(workload).kind() == Some(Kind::Manifests));
        if workloads.is_empty() {
            return Ok(Vec::new());
        }
        let path = Served::known("Pod").all_in(&self.owner.home);
        let mut named = Vec::new();
        for mut pod in self.api.list(&path, Form::Whole).await.cannot("list pods")? {
            if let Some(workload) = workloads.iter().find(|workload| belongs_to(&pod, workload)) {
                pod["metadata"]["labels"][label::NAME] = name(workload).into();
                named.push(pod);
            }
        }
        Ok(named)
    }
}

fn grouped(mut pods: Vec<Json>) -> PodsByName {
    pods.retain(|pod| !is_terminating(pod));
    pods.sort_by_cached_key(|pod| Reverse((is_serving(pod), text(pod, "/metadata/creationTimestamp").to_owned())));
    let mut by_name = PodsByName::new();
    for mut pod in pods {
        // A list's items do not say what they are, and readiness goes by the kind.
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        by_name.entry(label_of(&pod, label::NAME).to_owned()).or_default().push(pod);
    }
    for pods in by_name.values_mut() {
        pods.sort_by_key(|pod| !is_serving(pod));
    }
    by_name
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_newest_pod_that_serves_comes_first() {
        let pod = |name, created, ready| {
            json!({
                "metadata": { "name": name, "creationTimestamp": created, "labels": { label::NAME: "web" } },
                "status": { "phase": "Running", "conditions": [{ "type": "Ready", "status": ready }] },
            })
        };
        let by_name = grouped(vec![pod("old", "1", "True"), pod("unready", "3", "False"), pod("new", "2", "True")]);
        assert_eq!(Vec::from_iter(by_name["web"].iter().map(name)), ["new", "old", "unready"]);
    }
}
