//! Gathers why an object is not ready: its conditions, its events and its pods' last lines.

use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::join_all;
use shipway_exec::{Error, Reason};
use shipway_ops::lines::TAIL;
use shipway_readiness::{Crash, Verdict as Readiness, explain, unmet_conditions};
use shipway_schema::Json;

use crate::api::{encoded, items, name, text, uid};
use crate::cluster::Cluster;
use crate::kinds::Served;

impl Cluster {
    /// The last warnings about an object. One who may not read events goes without.
    async fn warnings(&self, object: &Json) -> Vec<Json> {
        let selector = encoded(&format!("involvedObject.uid={},type=Warning", uid(object)));
        let path = format!(
            "{}?fieldSelector={selector}",
            Served::known("Event").collection(text(object, "/metadata/namespace"))
        );
        let (mut events, _) = self.api.list(&path, false).await.unwrap_or_default();
        events.sort_by(|one, other| text(one, "/lastTimestamp").cmp(text(other, "/lastTimestamp")));
        events.split_off(events.len().saturating_sub(4))
    }

    /// What keeps a pod from being created, or from mounting its files.
    pub async fn obstacle(&self, maker: Option<Arc<Json>>, pods: &[Arc<Json>]) -> Option<String> {
        let is_creating = |pod: &&Arc<Json>| pod["status"]["phase"] == "Pending" && !pod["spec"]["nodeName"].is_null();
        let subject = if pods.is_empty() { maker? } else { Arc::clone(pods.iter().find(is_creating)?) };
        let last = self.warnings(&subject).await.pop()?;
        let is_lasting = last["reason"] == "FailedCreate"
            || last["reason"] == "FailedMount" && text(&last, "/message").ends_with("not found");
        is_lasting.then(|| explain(&last))
    }

    /// Whether the cluster adds nodes for pods that have no room, so that such a pod is worth waiting for.
    pub async fn may_scale_up(&self) -> bool {
        let ask = async || {
            let signs = [
                "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status",
                "/apis/karpenter.sh",
                "/apis/auto.gke.io",
            ];
            join_all(signs.map(|path| self.api.get(path))).await.iter().any(Result::is_ok)
        };
        *self.scales_up.get_or_init(ask).await
    }

    async fn tail(&self, pod: &Json, container: &str, is_previous: bool) -> Vec<String> {
        let Ok(lines) = self.log(pod, container, &format!("tailLines={TAIL}&previous={is_previous}")).await else {
            return Vec::new();
        };
        let lines: Vec<String> = lines.try_collect().await.unwrap_or_default();
        // The kubelet answers so, with status 200, once the container is collected.
        lines.into_iter().filter(|line| !line.starts_with("unable to retrieve container logs")).collect()
    }

    pub async fn crashed(&self, title: &str, pod: &Json, crash: &Crash, when: &str) -> Error {
        let is_main = pod["spec"]["containers"][0]["name"] == crash.container.as_str();
        let subject = if is_main { title.to_owned() } else { format!("container {:?} of {title}", crash.container) };
        let mut log = self.tail(pod, &crash.container, crash.is_running).await;
        if log.is_empty() {
            log = self.tail(pod, &crash.container, !crash.is_running).await;
        }
        log.extend(crash.message.clone());
        Error::failed(format!(
            "{subject} exited with code {}{}{when}",
            crash.code,
            if crash.out_of_memory { " (out of memory)" } else { "" }
        ))
        .with_log(log)
        .because(Reason::Exited(crash.code as i32))
    }

    pub async fn diagnose(&self, mut error: Error, object: &Arc<Json>, pods: &[Arc<Json>]) -> Error {
        let unready = pods.iter().find(|pod| shipway_readiness::verdict(pod) != Readiness::Ready).or(pods.first());
        for subject in [object].into_iter().chain(unready.filter(|pod| uid(pod) != uid(object))) {
            let events = self.warnings(subject).await.iter().map(|event| format!("event {}", explain(event))).collect();
            let mut said = [unmet_conditions(subject), events].concat();
            said.retain(|line| {
                !line.starts_with("ContainersReady=")
                    && !line.split_once(": ").is_some_and(|(_, cause)| error.message.ends_with(cause))
            });
            said.dedup();
            error
                .log
                .extend(said.into_iter().map(|line| format!("{} {}: {line}", text(subject, "/kind"), name(subject))));
        }
        if let Some(pod) = unready {
            let statuses =
                ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|key| items(&pod["status"][key]));
            let container =
                statuses.filter(|status| status["ready"] != true).map(|status| text(status, "/name")).next();
            error.log.extend(self.tail(pod, container.unwrap_or(text(pod, "/spec/containers/0/name")), false).await);
        }
        error
    }
}
