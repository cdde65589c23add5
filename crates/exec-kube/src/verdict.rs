//! Tells what applying an object would do.
//!
//! Whoever changes a field takes it from its manager. So an object whose digest is the wanted one, and of which Shipway
//! still manages the fields that it did, is unchanged: that takes no request, and no knowledge of the server's defaults.

use std::sync::Arc;

use http::Method;
use serde_json::json;
use shipway_exec::{Difference, Error, Result, Run};
use shipway_schema::{Digest, Json, Output};

use crate::api::{Failure, MANAGER, ReplyExt, is_leaving, items, name, text};
use crate::cluster::{Cluster, Owner, annotation, annotation_of, label, label_of};
use crate::kinds::Served;
use crate::mirror::View;
use crate::patch::merge;

/// An object as it should be.
pub(crate) struct Wanted {
    pub served: Served,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub body: Json,
    pub digest: Digest,
}

#[derive(Clone)]
pub(crate) enum Verdict {
    Unchanged(Arc<Json>),
    Missing,
    /// With what differs.
    Changed(Arc<Json>, Vec<String>),
    /// With the fields that cannot change.
    Immutable(Arc<Json>, Vec<String>),
    /// With why the server would not take it.
    Rejected(Arc<Json>, Failure),
}

/// The server's words, at the end of a cause or after "Forbidden: ". A user's value stands in neither place.
const IMMUTABLE_ENDS: [&str; 4] =
    ["is immutable", "may not change once set", "cannot change roleRef", "are forbidden."];
const IMMUTABLE_STARTS: [&str; 5] = [
    "field is immutable",
    "spec is immutable after creation",
    "spec.persistentvolumesource is immutable",
    "updates to statefulset spec",
    "pod updates may not change",
];

fn immutable_fields(failure: &Failure) -> Option<Vec<String>> {
    let is_evidence = |cause: &str| {
        IMMUTABLE_ENDS.iter().any(|end| cause.ends_with(end))
            || cause
                .strip_prefix("Forbidden: ")
                .is_some_and(|rest| IMMUTABLE_STARTS.iter().any(|start| rest.starts_with(start)))
    };
    let fields =
        failure.causes.iter().map(|(field, cause)| is_evidence(cause).then(|| format!("{field} cannot change")));
    fields.collect::<Option<Vec<_>>>().filter(|fields| failure.code == 422 && !fields.is_empty())
}

fn is_invalid(failure: &Failure) -> bool {
    let says = |sign| failure.message.contains(sign);
    says("failed to create typed patch")
        || [400, 422].contains(&failure.code) && !says("already allocated") && !says("admission webhook")
}

pub(crate) fn managers(object: &Json) -> &[Json] {
    items(&object["metadata"]["managedFields"])
}

/// People scale through the same subresource, with all sorts of programs. So no replica at all is taken for a
/// controller's doing only where it is one that is known to scale to 0.
fn is_scaled_by_a_controller(live: &Json) -> bool {
    managers(live).iter().any(|entry| {
        let manager = text(entry, "/manager");
        let scales_to_zero =
            ["keda", "kube-controller-manager", "autoscal"].iter().any(|known| manager.contains(known));
        entry["subresource"] == "scale"
            && entry.pointer("/fieldsV1/f:spec/f:replicas").is_some()
            && !manager.starts_with("kubectl")
            && (live["spec"]["replicas"] != 0 || scales_to_zero)
    })
}

pub(crate) fn is_stopped_by_hand(live: &Json) -> bool {
    live["spec"]["replicas"] == 0 && !is_scaled_by_a_controller(live)
}

/// A digest of the fields that Shipway manages, but for the replicas.
fn managed(object: &Json) -> Digest {
    let own = managers(object).iter().find(|entry| entry["manager"] == MANAGER && entry["operation"] == "Apply");
    let mut fields = own.map(|entry| entry["fieldsV1"].clone()).unwrap_or_default();
    fields.get_mut("f:spec").and_then(Json::as_object_mut).map(|spec| spec.remove("f:replicas"));
    Digest::of(fields.to_string())
}

/// What a diff is about: without the server's bookkeeping and Shipway's, and with a Secret's data masked.
fn comparable(object: &Json) -> Json {
    let mut object = object.clone();
    let mut drop_at = |pointer: &str, keys: &[&str]| {
        object
            .pointer_mut(pointer)
            .and_then(Json::as_object_mut)
            .map(|fields| fields.retain(|key, _| !keys.contains(&key.as_str()) && !key.starts_with("shipway.dev/")))
    };
    drop_at("", &["status"]);
    drop_at("/metadata", &["managedFields", "resourceVersion", "generation"]);
    drop_at("/metadata/labels", &[]);
    drop_at("/metadata/annotations", &["kubectl.kubernetes.io/last-applied-configuration"]);
    object["metadata"] = json!({ "labels": object["metadata"].get("labels").unwrap_or(&json!({})), "annotations": object["metadata"].get("annotations").unwrap_or(&json!({})), "finalizers": object["metadata"]["finalizers"] });
    if object["kind"] == "Secret" {
        object["data"]
            .as_object_mut()
            .into_iter()
            .flat_map(|data| data.values_mut())
            .for_each(|value| *value = Output::secret(value.take()).to_resolved());
    }
    object
}

impl Wanted {
    pub fn new(owner: &Owner, served: Served, namespace: &str, mut body: Json, run: &Run<'_>) -> Self {
        let namespace = if served.is_namespaced { namespace } else { "" };
        let labels = owner.labels(&[]);
        merge(
            &mut body,
            &json!({ "status": null, "metadata": {
"namespace": served.is_namespaced.then_some(namespace), "labels": labels,
"annotations": { annotation::OP: run.op().id, annotation::DIGEST: null },
// An object that was exported from a cluster has these.
"uid": null, "resourceVersion": null, "managedFields": null, "creationTimestamp": null, "generation": null,
} }),
        );
        let digest = run.digest(body.to_string());
        body["metadata"]["annotations"][annotation::DIGEST] = digest.short(20).into();
        Self { served, namespace: namespace.to_owned(), body, digest }
    }

    /// One of the kinds that Shipway itself uses, in the deployment's namespace.
    pub fn at_home(owner: &Owner, body: Json, run: &Run<'_>) -> Self {
        Self::new(owner, Served::known(text(&body, "/kind")), &owner.home, body, run)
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

    /// The output by which a later run tells that `live` is still as it was applied.
    pub fn mark(&self, live: &Json) -> (String, Output) {
        (format!(".{}", self.title()), Output::plain(json!([managed(live).short(16), self.body["spec"]["replicas"]])))
    }

    fn recorded_mark<'r>(&self, run: &Run<'r>) -> Option<&'r Output> {
        run.recorded_outputs()?.get(&format!(".{}", self.title()))
    }

    /// Whether an autoscaler has set the replicas since the stack last changed their number.
    fn is_autoscaled(&self, live: &Json, run: &Run<'_>) -> bool {
        is_scaled_by_a_controller(live)
            && self.recorded_mark(run).is_none_or(|mark| mark.value[1] == self.body["spec"]["replicas"])
    }

    /// The fields by which someone has halted `live` and which the file lacks, each with the value that lets it go on.
    fn halts(&self, live: &Json) -> Vec<(&'static str, Json)> {
        let is = |api_version: &str, kind: &str| self.served.api_version == api_version && self.served.kind == kind;
        let halts = [
            ("replicas", 1.into(), self.served.api_version == "apps/v1" && is_stopped_by_hand(live)),
            ("paused", false.into(), is("apps/v1", "Deployment") && live["spec"]["paused"] == true),
            ("suspend", false.into(), is("batch/v1", "CronJob") && live["spec"]["suspend"] == true),
        ];
        let halts = halts.into_iter().filter(|(key, _, is_set)| *is_set && self.body["spec"][key].is_null());
        let is_partitioned = |object: &Json| {
            let strategy = &object["spec"]["updateStrategy"];
            strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0)
        };
        let whole = || ("updateStrategy", json!({ "type": "RollingUpdate", "rollingUpdate": { "partition": 0 } }));
        let partition =
            (is("apps/v1", "StatefulSet") && is_partitioned(live) && !is_partitioned(&self.body)).then(whole);
        halts.map(|(key, value, _)| (key, value)).chain(partition).collect()
    }

    /// What to apply over `live`.
    pub fn body_over(&self, live: &Json, is_own: bool, run: &Run<'_>) -> Json {
        let mut body = self.body.clone();
        if self.is_autoscaled(live, run) {
            body.get_mut("spec").and_then(Json::as_object_mut).map(|spec| spec.remove("replicas"));
        }
        for (key, value) in self.halts(live) {
            merge(&mut body, &json!({ "spec": { key: value } }));
        }
        if self.served.kind == "Namespace" && (!is_own || !annotation_of(live, annotation::ADOPTED).is_empty()) {
            body["metadata"]["annotations"][annotation::ADOPTED] = "true".into();
        }
        body
    }

    pub fn has_digest(&self, live: &Json) -> bool {
        annotation_of(live, annotation::DIGEST) == self.digest.short(20)
    }
}

impl Cluster {
    pub async fn find(&self, served: &Served, namespace: &str, name: &str, view: View) -> Result<Option<Arc<Json>>> {
        let mirror =
            self.mirror(served, namespace, view).await.unless(&[404]).cannot(format!("list {}", served.plural))?;
        Ok(mirror.and_then(|mirror| mirror.now().get(if served.is_namespaced { namespace } else { "" }, name)))
    }

    /// The object of this name: the deployment's, or with `--adopt` another's.
    pub async fn claim(
        &self,
        served: &Served,
        namespace: &str,
        name: &str,
        run: &Run<'_>,
    ) -> Result<Option<Arc<Json>>> {
        if let Some(own) = self.find(served, namespace, name, View::Own).await? {
            return Ok(Some(own));
        }
        match self.find(served, namespace, name, View::Foreign).await? {
            Some(foreign) if !run.adopts() => {
                let whose = Some(label_of(&foreign, label::DEPLOYMENT))
                    .filter(|other| !other.is_empty())
                    .map_or("not this deployment's".into(), |other| format!("the deployment {other}'s"));
                let place = if served.is_namespaced { format!(" in the namespace {namespace}") } else { String::new() };
                Err(Error::refused(format!("the {} {name} exists{place}, and is {whose}", served.kind))
                    .hint("--adopt takes it over"))
            }
            foreign => Ok(foreign),
        }
    }

    pub async fn verdict(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Verdict> {
        let Some(live) = self.claim(&wanted.served, &wanted.namespace, wanted.name(), run).await? else {
            return Ok(Verdict::Missing);
        };
        if is_leaving(&live) {
            return Ok(Verdict::Immutable(live, vec!["it is being deleted".into()]));
        }
        let replicas = &wanted.body["spec"]["replicas"];
        let has_replicas =
            replicas.is_null() || *replicas == live["spec"]["replicas"] || wanted.is_autoscaled(&live, run);
        let runs_as_wanted = has_replicas && wanted.halts(&live).is_empty();
        if wanted.has_digest(&live) && runs_as_wanted && wanted.recorded_mark(run) == Some(&wanted.mark(&live).1) {
            return Ok(Verdict::Unchanged(live));
        }
        let key = (wanted.digest.clone(), text(&live, "/metadata/resourceVersion").to_owned());
        self.verdicts.get(key, async || self.try_dry(wanted, run).await).await
    }

    /// The verdict on the object as it is now, whatever was listed.
    pub async fn try_dry(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Verdict> {
        let path = wanted.path();
        let Some(live) =
            self.api.get(&path).await.unless(&[404]).cannot(format!("read {}", wanted.title()))?.map(Arc::new)
        else {
            return Ok(Verdict::Missing);
        };
        // The server would keep it headless, and say nothing.
        if wanted.served.kind == "Service"
            && live["spec"]["clusterIP"] == "None"
            && wanted.body["spec"]["clusterIP"] != "None"
        {
            return Ok(self.replacing(wanted, live, vec!["spec.clusterIP cannot change".into()]).await);
        }
        let is_own = self.owner.owns(&live);
        let result = match self.api.apply(&path, &wanted.body_over(&live, is_own, run), true).await {
            Ok(result) => result,
            Err(failure) if failure.code == 0 => return Err(failure.cannot(format!("try {}", wanted.title()))),
            Err(failure) => {
                return Ok(match immutable_fields(&failure) {
                    Some(fields) => self.replacing(wanted, live, fields).await,
                    None => Verdict::Rejected(live, failure),
                });
            }
        };
        let mut details: Vec<_> = Difference::between(&comparable(&live), &comparable(&result))
            .iter()
            .map(|difference| format!("{difference:#}"))
            .collect();
        if wanted.halts(&live).iter().any(|(key, _)| *key == "paused") {
            details.retain(|detail| !detail.starts_with("spec.paused"));
            details.insert(0, "its rollout is paused, and goes on".into());
        }
        match () {
            () if !is_own => details.insert(0, "adopted".into()),
            () if !details.is_empty() => {}
            () if annotation_of(&live, annotation::OP) != run.op().id.as_str() => {
                details.push(format!("moved to {}", run.op().id.entry()))
            }
            () if !wanted.has_digest(&live) || managed(&live) != managed(&result) => {
                details.push("the fields that it sets changed, but not their values".into())
            }
            () => return Ok(Verdict::Unchanged(live)),
        }
        Ok(Verdict::Changed(live, details))
    }

    /// Nothing is deleted for a successor that the server would not take. It validates before it finds the name taken.
    async fn replacing(&self, wanted: &Wanted, live: Arc<Json>, fields: Vec<String>) -> Verdict {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", wanted.served.collection(&wanted.namespace));
        match self.api.send(Method::POST, &path, Some(&wanted.body)).await {
            Err(failure)
                if is_invalid(&failure) || failure.code == 403 && !failure.message.contains("exceeded quota") =>
            {
                Verdict::Rejected(live, failure)
            }
            _ => Verdict::Immutable(live, fields),
        }
    }

    /// Why the server would not take a new object, whatever else this run makes first.
    pub async fn objection(&self, wanted: &Wanted) -> Option<Failure> {
        self.objections
            .get(wanted.digest.clone(), async || {
                self.api.apply(&wanted.path(), &wanted.body, true).await.err().filter(is_invalid)
            })
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_words_are_evidence_of_immutability() {
        let is_evidence = |causes: &[&str]| {
            let causes = causes.iter().map(|cause| ("spec".to_owned(), (*cause).to_owned())).collect();
            immutable_fields(&Failure { code: 422, message: String::new(), causes }).is_some()
        };
        let (immutable, invalid) =
            ("Invalid value: {}: field is immutable", "Invalid value: \"field is immutable\": must be a number");
        assert!(
            is_evidence(&[immutable])
                && is_evidence(&["Forbidden: updates to statefulset spec for fields other than x"])
        );
        assert!(!is_evidence(&[invalid]) && !is_evidence(&[immutable, invalid]) && !is_evidence(&[]));
    }
}
