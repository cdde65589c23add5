//! A service may take a published port from another that gives it up in the same run, as when two swap theirs.
//!
//! The giver is stopped before it has a successor. If it never gets one, it can come back only when the taker has gone
//! back too. So the taker's previous version is kept until the run ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{MutexGuard, PoisonError};

use futures::future::try_join_all;
use shipway_exec::Result;
use shipway_workload::crash::STAYS_UP;

use crate::engine::Engine;
use crate::observe::Container;
use crate::pod::Pod;

#[derive(Default)]
pub(crate) struct Takeovers {
    /// By name: the pods of declared services that another has stopped, as they were when they ran.
    givers: BTreeMap<String, Pod>,
    /// By a taker's op: what it has replaced.
    replaced: BTreeMap<String, Vec<Pod>>,
}

impl Takeovers {
    pub fn add_giver(&mut self, pod: &Pod) {
        self.givers.entry(pod.name.clone()).or_insert_with(|| pod.clone());
    }

    pub fn has_given(&self, pod: &Pod) -> bool {
        self.givers.contains_key(&pod.name)
    }

    pub fn keep_replaced(&mut self, taker: &str, pods: Vec<Pod>) {
        self.replaced.insert(taker.to_owned(), pods);
    }

    /// What served for `op` before the run. A stopped container lists no ports, so a giver's own copy comes first.
    fn before(&self, op: &str) -> Vec<Pod> {
        let given = self.givers.values().filter(|pod| pod.op == op);
        let replaced = self.replaced.get(op).into_iter().flatten().filter(|pod| !self.has_given(pod));
        given.chain(replaced).cloned().collect()
    }
}

fn share_a_port(one: &Pod, other: &Pod) -> bool {
    let published = |pod: &Pod| {
        let ports = pod.seen().flat_map(|container| &container.ports);
        ports.filter_map(|port| Some((port.public_port?, port.typ))).collect::<Vec<_>>()
    };
    published(one).iter().any(|port| published(other).contains(port))
}

impl Engine {
    pub fn takeovers(&self) -> MutexGuard<'_, Takeovers> {
        self.takeovers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes the takers' previous versions.
    pub async fn finish_takeovers(&self) -> Result<()> {
        let replaced = std::mem::take(&mut *self.takeovers()).replaced;
        let own = replaced.iter().flat_map(|(taker, pods)| pods.iter().filter(move |pod| pod.op == *taker));
        self.remove_pods(own.collect::<Vec<_>>()).await
    }

    /// Brings back each giver that has no successor, with all who stand in its way.
    pub async fn undo_takeovers(&self) -> Result<Vec<String>> {
        if self.takeovers().givers.is_empty() {
            return Ok(Vec::new());
        }
        let mut active = Pod::all(&self.containers().await?);
        active.retain(Pod::is_active);
        let mut pending: Vec<_> = self.takeovers().givers.values().map(|giver| giver.op.clone()).collect();
        pending.retain(|giver| active.iter().all(|pod| pod.op != *giver));

        let (mut undone, mut to_start) = (BTreeSet::new(), Vec::new());
        while let Some(op) = pending.pop() {
            if undone.insert(op.clone()) {
                let before = self.takeovers().before(&op);
                let in_the_way = active.iter().filter(|pod| before.iter().any(|old| share_a_port(old, pod)));
                pending.extend(in_the_way.map(|pod| pod.op.clone()));
                to_start.extend(before);
            }
        }
        let to_stop = active.iter().filter(|pod| undone.contains(&pod.op));
        try_join_all(to_stop.map(|pod| self.stop_pod(pod)).collect::<Vec<_>>()).await?;
        try_join_all(to_start.iter().map(|pod| self.start_pod(pod, &pod.op)).collect::<Vec<_>>()).await?;
        self.takeovers().replaced.retain(|taker, _| !undone.contains(taker));
        self.finish_takeovers().await?;
        if undone.is_empty() {
            return Ok(Vec::new());
        }
        let mains: Vec<_> = to_start.iter().filter_map(|pod| pod.main()?.seen.as_ref()).collect();
        self.stay_up(&mains).await?;
        let names = undone.into_iter().collect::<Vec<_>>().join(" and ");
        Ok(vec![format!("A port was to change hands, so {names} went back to how the run found them.")])
    }

    /// For containers that were started again, and whose probes are not known.
    pub async fn stay_up(&self, containers: &[&Container]) -> Result<()> {
        let watch = async |container: &Container| match tokio::time::timeout(STAYS_UP, self.exit(&container.id)).await {
            Ok(exit) => Err(shipway_exec::Error::failed(format!("{} {}", container.name, exit?))),
            Err(_) => Ok(()),
        };
        try_join_all(containers.iter().map(|container| watch(container)).collect::<Vec<_>>()).await.map(drop)
    }
}
