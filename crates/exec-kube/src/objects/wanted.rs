//! An object as it should be.

use std::sync::Arc;

use serde_json::json;
use shipway_exec::Run;
use shipway_schema::{Digest, Json, OpId, Output, Outputs};

use super::managers::{is_scaled_by_a_controller, is_stopped_by_hand};
use super::mark::Mark;
use crate::api::Served;
use crate::api::fields::{annotation_of, claims_of, kind, name, pod_spec};
use crate::make::merge;
use crate::owner::{ObjectOwner, annotation};

/// How much of the digest an object carries.
const DIGEST_LENGTH: usize = 20;

pub(crate) struct Wanted {
    pub served: Served,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub body: Json,
    pub digest: Digest,
}

/// A way in which someone has halted a workload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Halt {
    ScaledToZero,
    Paused,
    Suspended,
    Partitioned,
}

impl Halt {
    /// The fields of the spec that let the workload go on.
    fn remedy(self) -> Json {
        match self {
            Self::ScaledToZero => json!({ "replicas": 1 }),
            Self::Paused => json!({ "paused": false }),
            Self::Suspended => json!({ "suspend": false }),
            Self::Partitioned => json!({
                "updateStrategy": { "type": "RollingUpdate", "rollingUpdate": { "partition": 0 } },
            }),
        }
    }
}

impl Wanted {
    /// Labels `body` as the deployment's and the run's op's.
    pub fn new(owner: &ObjectOwner, served: Served, namespace: &str, body: Json, run: &Run<'_>) -> Self {
        Self::stamped(owner, served, namespace, body, &run.op().id, |bytes| run.digest(bytes))
    }

    /// One of the kinds that Shipway itself uses, in the deployment's namespace.
    pub fn at_home(owner: &ObjectOwner, body: Json, run: &Run<'_>) -> Self {
        Self::new(owner, Served::known(kind(&body)), &owner.home, body, run)
    }

    fn stamped(
        owner: &ObjectOwner,
        served: Served,
        namespace: &str,
        mut body: Json,
        op: &OpId,
        digest_of: impl Fn(String) -> Digest,
    ) -> Self {
        let stamp = json!({
            "status": null,
            "metadata": {
                "namespace": served.is_namespaced.then_some(namespace),
                "labels": owner.labels(&[]),
                "annotations": { annotation::OP: op, annotation::DIGEST: null },
                // An object that was exported from a cluster has these.
                "uid": null,
                "resourceVersion": null,
                "managedFields": null,
                "creationTimestamp": null,
                "generation": null,
            },
        });
        merge(&mut body, &stamp);
        let digest = digest_of(body.to_string());
        body["metadata"]["annotations"][annotation::DIGEST] = digest.short(DIGEST_LENGTH).into();
        Self { namespace: served.scope(namespace).to_owned(), served, body, digest }
    }

    /// Of the op `services.web` of [`ObjectOwner::example`].
    #[cfg(test)]
    pub fn example(kind: &str, spec: Json) -> Self {
        let owner = ObjectOwner::example();
        let mut body = owner.object(kind, "web", &[]);
        body["spec"] = spec;
        Self::stamped(&owner, Served::known(kind), &owner.home, body, &"services.web".into(), Digest::of)
    }

    pub fn name(&self) -> &str {
        name(&self.body)
    }

    pub fn path(&self) -> String {
        self.served.path(&self.namespace, self.name())
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.served.kind, self.name())
    }

    pub fn has_kind_and_name_of(&self, live: &Json) -> bool {
        kind(live) == self.served.kind && name(live) == self.name()
    }

    /// Whether its pods mount a claim: one of the stack's volumes, or another by its `kube.pod`.
    pub fn mounts_a_claim(&self) -> bool {
        claims_of(pod_spec(&self.body)).next().is_some()
    }

    pub fn has_digest(&self, live: &Json) -> bool {
        annotation_of(live, annotation::DIGEST) == self.digest.short(DIGEST_LENGTH)
    }

    /// The output by which a later run tells that `live` is still as it was applied.
    pub fn mark(&self, live: &Json) -> (String, Output) {
        Mark::new(&self.body, live).output(&self.title())
    }

    /// Whether `live` is surely as wanted, by the outputs that its op has `recorded`.
    ///
    /// Whoever changes a field takes it from its manager. So an object whose digest is the wanted one, and of which
    /// Shipway still manages the fields that it did, is unchanged: that takes no request, and no knowledge of the
    /// server's defaults.
    pub(super) fn is_as_applied(&self, live: &Json, recorded: Option<&Outputs>) -> bool {
        let replicas = &self.body["spec"]["replicas"];
        let has_replicas =
            replicas.is_null() || *replicas == live["spec"]["replicas"] || self.is_autoscaled(live, recorded);
        self.has_digest(live)
            && has_replicas
            && self.halts(live).is_empty()
            && Mark::read(&self.title(), recorded) == Some(Mark::new(&self.body, live))
    }

    /// Whether an autoscaler has set the replicas since the stack last changed their number.
    fn is_autoscaled(&self, live: &Json, recorded: Option<&Outputs>) -> bool {
        is_scaled_by_a_controller(live)
            && Mark::read(&self.title(), recorded).is_none_or(|mark| mark.replicas == self.body["spec"]["replicas"])
    }

    /// How `live` is halted by fields that the file lacks, and that applying it would thus leave as they are.
    pub(super) fn halts(&self, live: &Json) -> Vec<Halt> {
        let lacks = |key: &str| self.body["spec"][key].is_null();
        let mut halts = Vec::new();
        if self.served.api_version == "apps/v1" && is_stopped_by_hand(live) && lacks("replicas") {
            halts.push(Halt::ScaledToZero);
        }
        if self.served.is("apps/v1", "Deployment") && live["spec"]["paused"] == true && lacks("paused") {
            halts.push(Halt::Paused);
        }
        if self.served.is("batch/v1", "CronJob") && live["spec"]["suspend"] == true && lacks("suspend") {
            halts.push(Halt::Suspended);
        }
        if self.served.is("apps/v1", "StatefulSet") && is_partitioned(live) && !is_partitioned(&self.body) {
            halts.push(Halt::Partitioned);
        }
        halts
    }

    /// What to apply over `live`.
    pub(super) fn body_over(&self, live: &Json, owner: &ObjectOwner, recorded: Option<&Outputs>) -> Json {
        let mut body = self.body.clone();
        if self.is_autoscaled(live, recorded)
            && let Some(spec) = body.get_mut("spec").and_then(Json::as_object_mut)
        {
            spec.remove("replicas");
        }
        for halt in self.halts(live) {
            merge(&mut body, &json!({ "spec": halt.remedy() }));
        }
        if self.served.kind == "Namespace" && was_there_before(live, owner) {
            body["metadata"]["annotations"][annotation::ADOPTED] = "true".into();
        }
        body
    }
}

/// Whether a namespace is older than the deployment, and so outlives it.
pub(super) fn was_there_before(namespace: &Json, owner: &ObjectOwner) -> bool {
    !owner.owns(namespace) || !annotation_of(namespace, annotation::ADOPTED).is_empty()
}

/// Whether a StatefulSet keeps some of its pods from being updated.
fn is_partitioned(set: &Json) -> bool {
    let strategy = &set["spec"]["updateStrategy"];
    strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0)
}

/// Those of `live` that are not among `wanted`.
pub(crate) fn unwanted(mut live: Vec<Arc<Json>>, wanted: &[Wanted]) -> Vec<Arc<Json>> {
    live.retain(|live| !wanted.iter().any(|wanted| wanted.has_kind_and_name_of(live)));
    live
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(wanted: &Wanted) -> Json {
        let fields = json!({ "f:spec": { "f:replicas": {}, "f:template": {} } });
        let mut live = wanted.body.clone();
        live["metadata"]["managedFields"] = json!([{ "manager": "shipway", "operation": "Apply", "fieldsV1": fields }]);
        live
    }

    #[test]
    fn an_object_is_as_applied_until_someone_takes_one_of_its_fields() {
        let wanted = Wanted::example("Deployment", json!({ "replicas": 2 }));
        let mut live = applied(&wanted);
        let recorded = Outputs::from([wanted.mark(&live)]);
        assert!(wanted.is_as_applied(&live, Some(&recorded)));
        assert!(!wanted.is_as_applied(&live, None));

        live["metadata"]["managedFields"][0]["fieldsV1"] = json!({ "f:spec": { "f:replicas": {} } });
        assert!(!wanted.is_as_applied(&live, Some(&recorded)));
    }

    #[test]
    fn an_autoscalers_replicas_stand_until_the_stack_changes_their_number() {
        let wanted = Wanted::example("Deployment", json!({ "replicas": 2 }));
        let mut live = applied(&wanted);
        let recorded = Outputs::from([wanted.mark(&live)]);
        live["spec"]["replicas"] = 5.into();
        live["metadata"]["managedFields"].as_array_mut().unwrap().push(json!({
            "manager": "kube-controller-manager",
            "subresource": "scale",
            "fieldsV1": { "f:spec": { "f:replicas": {} } },
        }));
        assert!(wanted.is_as_applied(&live, Some(&recorded)));
        assert_eq!(wanted.body_over(&live, &ObjectOwner::example(), Some(&recorded))["spec"], json!({}));

        let changed = Wanted::example("Deployment", json!({ "replicas": 3 }));
        assert_eq!(changed.body_over(&live, &ObjectOwner::example(), Some(&recorded))["spec"]["replicas"], 3);
    }

    #[test]
    fn a_halted_workload_goes_on_unless_the_file_halts_it() {
        let live = json!({ "spec": { "replicas": 0, "paused": true } });
        let applied =
            |spec| Wanted::example("Deployment", spec).body_over(&live, &ObjectOwner::example(), None)["spec"].take();
        assert_eq!(applied(json!({})), json!({ "replicas": 1, "paused": false }));
        assert_eq!(applied(live["spec"].clone()), live["spec"]);
    }

    #[test]
    fn a_namespace_that_was_adopted_once_stays_marked_as_adopted() {
        let wanted = Wanted::example("Namespace", json!({}));
        let over = |live: &Json| wanted.body_over(live, &ObjectOwner::example(), None);
        let adopted = over(&json!({}));
        assert_eq!(annotation_of(&over(&adopted), annotation::ADOPTED), "true");
        assert_eq!(annotation_of(&over(&wanted.body), annotation::ADOPTED), "");
    }
}
