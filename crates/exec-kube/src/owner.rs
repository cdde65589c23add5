//! The labels and annotations by which a deployment knows its objects.

use serde_json::json;
use shipway_exec::Connection;
use shipway_schema::{Deployment, Json, OpId};

use crate::api::fields::{annotation_of, label_of};
use crate::api::{Served, encoded};

pub(crate) mod label {
    pub use shipway_schema::labels::{DEPLOYMENT, NAME};

    /// What an object is for, where that is not plain from its kind.
    pub const ROLE: &str = "shipway.dev/role";
    /// Tells deployments of one name in several namespaces apart, on what they make outside their own.
    pub const HOME: &str = "shipway.dev/home";
    /// On the pod of a service that has a volume.
    pub const HAS_DATA: &str = "shipway.dev/has-data";
    /// On the pods that stand in while a Deployment is deleted and made again.
    pub const STAND_IN: &str = "shipway.dev/stand-in";
    /// On a part of the state: which of the two slots it is in.
    pub const SLOT: &str = "shipway.dev/slot";
}

pub(crate) mod annotation {
    pub const OP: &str = "shipway.dev/op";
    /// A keyed digest of the object as it was applied.
    pub const DIGEST: &str = "shipway.dev/digest";
    /// On a namespace that was there before the deployment, and so outlives it.
    pub const ADOPTED: &str = "shipway.dev/adopted";
    /// On a workload that was stopped for its successor: how many replicas it had.
    pub const STOPPED: &str = "shipway.dev/stopped-replicas";
    /// In milliseconds: the timeout that a Job was started with.
    pub const TIMEOUT: &str = "shipway.dev/timeout";
    /// On the lock: who has taken it.
    pub const HOLDER: &str = "shipway.dev/holder";
}

pub(crate) mod role {
    pub const SERVICE: &str = "service";
    pub const JOB: &str = "job";
    pub const STEP: &str = "step";
    /// A ConfigMap or Secret that is named from its content, and swept once nothing uses it.
    pub const CONTENT: &str = "content";
    pub const STATE: &str = "state";
    pub const LOCK: &str = "lock";
}

/// The op that made an object.
pub(crate) fn op_of(object: &Json) -> OpId {
    annotation_of(object, annotation::OP).into()
}

pub(crate) fn is_made_by(object: &Json, op: &OpId) -> bool {
    annotation_of(object, annotation::OP) == op.as_str()
}

pub(crate) fn has_role(object: &Json, role: &str) -> bool {
    label_of(object, label::ROLE) == role
}

/// Whose objects they are.
pub(crate) struct ObjectOwner {
    pub deployment: Deployment,
    /// The namespace that holds the state.
    pub home: String,
}

impl ObjectOwner {
    pub fn new(connection: &Connection) -> Self {
        let deployment = connection.deployment.clone();
        let home = connection.place.namespace.clone().unwrap_or_else(|| deployment.default_namespace());
        Self { deployment, home }
    }

    /// The labels of all that it makes, and `more`.
    pub fn labels(&self, more: &[(&str, &str)]) -> Json {
        let own = self.deployment.labels().into_iter().chain([(label::HOME, self.home.clone())]);
        own.chain(more.iter().map(|(key, value)| (*key, (*value).to_owned()))).collect()
    }

    pub fn owns(&self, object: &Json) -> bool {
        label_of(object, label::DEPLOYMENT) == self.deployment.id() && label_of(object, label::HOME) == self.home
    }

    /// The query for what it owns, narrowed by more `terms` of a label selector.
    pub fn query(&self, terms: &[&str]) -> String {
        let own = format!("{}={},{}={}", label::DEPLOYMENT, self.deployment.id(), label::HOME, self.home);
        let selector = [&[own.as_str()], terms].concat().join(",");
        format!("?labelSelector={}", encoded(&selector))
    }

    /// The start of an object of one of the kinds that Shipway itself uses.
    pub fn object(&self, kind: &str, name: &str, labels: &[(&str, &str)]) -> Json {
        json!({
            "apiVersion": Served::known(kind).api_version,
            "kind": kind,
            "metadata": { "name": name, "labels": self.labels(labels) },
        })
    }

    /// The name of one of Shipway's own objects. State is found by it: never change this.
    pub fn own_name(&self, what: &str) -> String {
        format!("shipway.{}.{}.{what}", self.deployment.stack, self.deployment.environment)
    }

    /// The stack `shop` in the environment `prod`.
    #[cfg(test)]
    pub fn example() -> Self {
        let deployment = Deployment { stack: "shop".parse().unwrap(), environment: "prod".parse().unwrap() };
        Self { deployment, home: "shop-prod".into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_of_the_same_name_in_another_namespace_is_another_owner() {
        let object = ObjectOwner::example().object("Secret", "keys", &[]);
        assert!(ObjectOwner::example().owns(&object));
        assert!(!ObjectOwner { home: "elsewhere".into(), ..ObjectOwner::example() }.owns(&object));
    }

    #[test]
    fn state_is_found_by_its_name_and_its_labels() {
        let owner = ObjectOwner::example();
        assert_eq!(owner.own_name("state.0.0.0"), "shipway.shop.prod.state.0.0.0");
        let selector = "shipway.dev/deployment=shop.prod,shipway.dev/home=shop-prod,a=b";
        assert_eq!(owner.query(&["a=b"]), format!("?labelSelector={}", encoded(selector)));
    }
}
