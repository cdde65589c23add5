//! A service may take a published port from another that gives it up in the same run, as when two swap theirs. The
//! first is the taker, and the second the giver.
//!
//! The giver is stopped before it has a successor. If it never gets one, it can come back only when the taker has gone
//! back too. So the taker's previous version is kept until the run ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::try_join_all;
use shipway_exec::Result;

use crate::observe::lister::Lister;
use crate::pod::control::PodControl;
use crate::pod::model::Pod;

pub(crate) struct Takeovers {
    lister: Arc<Lister>,
    pods: Arc<PodControl>,
    ledger: Mutex<TakeoverLedger>,
}

impl Takeovers {
    pub fn new(lister: Arc<Lister>, pods: Arc<PodControl>) -> Self {
        Self { lister, pods, ledger: Mutex::default() }
    }

    pub fn add_giver(&self, pod: &Pod) {
        self.ledger().givers.entry(pod.name.clone()).or_insert_with(|| pod.clone());
    }

    pub fn has_given(&self, pod: &Pod) -> bool {
        self.ledger().has_given(pod)
    }

    pub fn keep_replaced(&self, taker: &str, pods: Vec<Pod>) {
        self.ledger().replaced.insert(taker.to_owned(), pods);
    }

    /// Removes the takers' previous versions.
    pub async fn finish(&self) -> Result<()> {
        let ledger = std::mem::take(&mut *self.ledger());
        let mut own = Vec::new();
        for (taker, pods) in &ledger.replaced {
            own.extend(pods.iter().filter(|pod| pod.op == *taker));
        }
        self.pods.remove_all(&own).await
    }

    /// Brings back each giver that has no successor, with all who stand in its way. Says what it did.
    pub async fn undo(&self) -> Result<Vec<String>> {
        if self.ledger().givers.is_empty() {
            return Ok(Vec::new());
        }
        let mut active = Pod::all(&self.lister.containers().await?);
        active.retain(Pod::is_active);
        let reversal = self.ledger().reversal(&active);

        active.retain(|pod| reversal.ops.contains(&pod.op));
        try_join_all(active.iter().map(|pod| self.pods.stop(pod))).await?;
        try_join_all(reversal.to_start.iter().map(|pod| self.pods.start(pod, &pod.op))).await?;
        self.ledger().replaced.retain(|taker, _| !reversal.ops.contains(taker));
        self.finish().await?;
        if reversal.ops.is_empty() {
            return Ok(Vec::new());
        }
        let mains: Vec<_> = reversal.to_start.iter().filter_map(Pod::listed_main).collect();
        self.pods.check_stay_up(&mains).await?;
        let names = Vec::from_iter(reversal.ops).join(" and ");
        Ok(vec![format!("A port was to change hands, so {names} went back to how the run found them.")])
    }

    fn ledger(&self) -> MutexGuard<'_, TakeoverLedger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
struct TakeoverLedger {
    /// By name: the pods of declared services that another has stopped, as they were when they ran.
    givers: BTreeMap<String, Pod>,
    /// By a taker's op: what it has replaced.
    replaced: BTreeMap<String, Vec<Pod>>,
}

/// What it takes to undo the takeovers that were not completed.
#[derive(Default)]
struct Reversal {
    /// The services that go back.
    ops: BTreeSet<String>,
    /// Their pods from before the run.
    to_start: Vec<Pod>,
}

impl TakeoverLedger {
    fn has_given(&self, pod: &Pod) -> bool {
        self.givers.contains_key(&pod.name)
    }

    /// `active` are all pods that run now.
    fn reversal(&self, active: &[Pod]) -> Reversal {
        let mut pending: Vec<_> = self.givers.values().map(|giver| &giver.op).collect();
        pending.retain(|giver| active.iter().all(|pod| pod.op != **giver));
        let mut reversal = Reversal::default();
        while let Some(op) = pending.pop() {
            if reversal.ops.insert(op.clone()) {
                let before = self.before(op);
                let in_the_way = active.iter().filter(|pod| before.iter().any(|old| share_a_port(old, pod)));
                pending.extend(in_the_way.map(|pod| &pod.op));
                reversal.to_start.extend(before);
            }
        }
        reversal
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
        let ports = pod.listed().flat_map(|container| &container.ports);
        ports.filter_map(|port| Some((port.public_port?, port.typ))).collect::<Vec<_>>()
    };
    published(one).iter().any(|port| published(other).contains(port))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{container, published};
    use crate::names::{label, role};

    fn pod(op: &str, name: &str, port: u16) -> Pod {
        let mut main = container(role::MAIN, &[(label::OP, op), (label::POD, name)]);
        main.ports.push(published("0.0.0.0", port));
        Pod::all(&[main]).remove(0)
    }

    /// `api` has moved from port 81 to port 80, which `web` had.
    fn ledger() -> TakeoverLedger {
        TakeoverLedger {
            givers: [("old web".into(), pod("web", "old web", 80))].into(),
            replaced: [("api".into(), vec![pod("api", "old api", 81)])].into(),
        }
    }

    #[test]
    fn a_giver_with_no_successor_comes_back_and_its_taker_goes_back_too() {
        let reversal = ledger().reversal(&[pod("api", "new api", 80), pod("db", "db", 5432)]);
        assert_eq!(Vec::from_iter(reversal.ops), ["api", "web"]);
        assert_eq!(Vec::from_iter(reversal.to_start.iter().map(|pod| &pod.name)), ["old web", "old api"]);
    }

    #[test]
    fn a_completed_swap_is_not_undone() {
        assert!(ledger().reversal(&[pod("api", "new api", 80), pod("web", "new web", 81)]).ops.is_empty());
    }
}
