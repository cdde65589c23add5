//! Reads objects as they are this moment, for decisions that a list from earlier in the run must not make.

use std::sync::Arc;

use shipway_exec::Result;
use shipway_schema::{Json, OpId};

use crate::api::fields::{claims_of, has_ended, is_terminating, name, namespace};
use crate::api::{Api, Form, ReplyExt, Served, encoded};
use crate::owner::{ObjectOwner, is_made_by};

pub(crate) struct LiveReader {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
}

impl LiveReader {
    /// What the deployment has of a kind in its own namespace, narrowed by `terms` of a label selector.
    pub async fn own(&self, kind: &str, terms: &[&str]) -> Result<Vec<Json>> {
        let served = Served::known(kind);
        let path = served.collection(&self.owner.home) + &self.owner.query(terms);
        let form = if served.is_only_data() { Form::Metadata } else { Form::Whole };
        self.api.list(&path, form).await.cannot(format!("list {}", served.plural))
    }

    /// The object, if it is still the deployment's and that op's.
    pub async fn if_made_by(&self, op: &OpId, served: &Served, namespace: &str, name: &str) -> Result<Option<Json>> {
        let read = self.api.get(&served.path(namespace, name)).await;
        let live = read.unless(&[404]).cannot(format!("read {} {name}", served.kind))?;
        Ok(live.filter(|live| self.owner.owns(live) && is_made_by(live, op)))
    }

    /// The pods that a label selector finds, whoever owns them.
    pub async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Json>> {
        let path = format!("{}?labelSelector={}", Served::known("Pod").collection(namespace), encoded(selector));
        self.api.list(&path, Form::Whole).await.cannot("list pods")
    }

    /// The name of a pod that has the claim mounted, and is not about to go.
    pub async fn pod_that_mounts(&self, claim: &Json) -> Result<Option<String>> {
        let pods = self.pods(namespace(claim), "").await?;
        let mounts_it = |pod: &Json| claims_of(&pod["spec"]).any(|mounted| mounted == name(claim));
        let pod = pods.iter().find(|pod| !is_terminating(pod) && !has_ended(pod) && mounts_it(pod));
        Ok(pod.map(|pod| name(pod).to_owned()))
    }
}
