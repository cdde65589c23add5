//! Builds the parts that work on one deployment in one cluster. This is the one place that knows what each needs.

use std::sync::Arc;

use crate::api::Api;
use crate::cluster::{ClusterInfo, Discovery, LiveReader, Mirrors};
use crate::objects::{Adoptions, Applier, Deleter, Differ, Holdings, Namespaces};
use crate::owner::ObjectOwner;
use crate::workload::{Diagnoser, JobFollower, LogFollower, Restorer, Waiter};

/// Which of a deployment's one or two clusters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClusterRole {
    /// It holds the state.
    Main,
    /// It has only the infra layer.
    Infra,
}

/// The parts that more than one executor has, or that keep something for a run.
pub(crate) struct Parts {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub info: Arc<ClusterInfo>,
    pub discovery: Arc<Discovery>,
    pub mirrors: Arc<Mirrors>,
    pub reader: Arc<LiveReader>,
    pub holdings: Arc<Holdings>,
    pub differ: Arc<Differ>,
    pub deleter: Arc<Deleter>,
    pub applier: Arc<Applier>,
    pub namespaces: Arc<Namespaces>,
    pub waiter: Arc<Waiter>,
    pub restorer: Arc<Restorer>,
    pub log_follower: Arc<LogFollower>,
    pub job_follower: Arc<JobFollower>,
}

impl Parts {
    pub fn new(api: Api, owner: Arc<ObjectOwner>, role: ClusterRole) -> Self {
        let api = Arc::new(api);
        let info = Arc::new(ClusterInfo::new(api.clone()));
        let discovery = Arc::new(Discovery::new(api.clone()));
        let mirrors = Arc::new(Mirrors::new(api.clone(), owner.clone()));
        let reader = Arc::new(LiveReader { api: api.clone(), owner: owner.clone() });

        let holdings = Arc::new(Holdings::new(api.clone(), discovery.clone(), mirrors.clone()));
        let differ = Arc::new(Differ::new(api.clone(), owner.clone(), mirrors.clone()));
        let deleter = Arc::new(Deleter { api: api.clone(), reader: reader.clone() });
        let adoptions = Arc::new(Adoptions::new(api.clone()));
        let applier = Arc::new(Applier {
            api: api.clone(),
            owner: owner.clone(),
            mirrors: mirrors.clone(),
            differ: differ.clone(),
            deleter: deleter.clone(),
            adoptions: adoptions.clone(),
        });
        let namespaces = Arc::new(Namespaces {
            api: api.clone(),
            owner: owner.clone(),
            discovery: discovery.clone(),
            deleter: deleter.clone(),
            holds_state: role == ClusterRole::Main,
        });

        let waiter = Arc::new(Waiter {
            api: api.clone(),
            owner: owner.clone(),
            info: info.clone(),
            mirrors: mirrors.clone(),
            deleter: deleter.clone(),
            diagnoser: Diagnoser { api: api.clone() },
        });
        let restorer = Arc::new(Restorer { api: api.clone(), adoptions, waiter: waiter.clone() });
        let log_follower = Arc::new(LogFollower { api: api.clone(), mirrors: mirrors.clone(), waiter: waiter.clone() });
        let job_follower = Arc::new(JobFollower {
            api: api.clone(),
            owner: owner.clone(),
            mirrors: mirrors.clone(),
            deleter: deleter.clone(),
            logs: log_follower.clone(),
        });
        Self {
            api,
            owner,
            info,
            discovery,
            mirrors,
            reader,
            holdings,
            differ,
            deleter,
            applier,
            namespaces,
            waiter,
            restorer,
            log_follower,
            job_follower,
        }
    }

    /// Forgets what an earlier run has seen of the cluster's objects.
    pub fn reset(&self) {
        self.discovery.forget(|_| true);
        self.differ.reset();
        self.holdings.reset();
        self.mirrors.reset();
    }
}
