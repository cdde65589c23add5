//! Tells whether an object holds data: by its kind, by a finalizer, or by the claims that would go with it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use shipway_exec::{Holding, Result};
use shipway_schema::Json;
use shipway_schema::manifest::{ObjectSpec, group_and_kind, is_custom};
use shipway_state::{Record, Retention};

use crate::api::fields::{is_terminating, items, kind, name, namespace, owner_references, text, uid};
use crate::api::{Api, Form, ReplyExt, Served};
use crate::cluster::{Discovery, MirrorView, Mirrors};
use crate::memo::Memo;
use crate::owner::is_made_by;

/// The starts of finalizers that only tidy up: the garbage collector's, a Job's, and those of load balancers.
const HARMLESS_FINALIZERS: [&str; 9] = [
    "foregroundDeletion",
    "orphan",
    "batch.kubernetes.io/job-tracking",
    "service.kubernetes.io/",
    "service.k8s.aws/",
    "ingress.k8s.aws/",
    "group.ingress.k8s.aws/",
    "networking.gke.io/",
    "gke.networking.io/",
];

/// For the UID of each object that would take claims along, what it owns.
type ClaimOwners = HashMap<String, String>;

/// An object whose owners would take claims along.
struct Dependent {
    object: Json,
    /// Those claims, for a message.
    claims: String,
}

/// Whether it holds data whatever else the cluster has, so that its manifest alone tells.
pub(crate) fn is_data_by_kind(object: &Json) -> bool {
    let takes_its_claims = object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    let is_storage = matches!(group_and_kind(object), ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace"));
    takes_its_claims || is_storage || is_definition(object)
}

fn is_definition(object: &Json) -> bool {
    group_and_kind(object) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// A finalizer is how an operator gets to delete what stands behind its object, such as a database elsewhere.
fn operators_finalizer(object: &Json) -> Option<&str> {
    let mut finalizers = items(&object["metadata"]["finalizers"]).iter().filter_map(Json::as_str);
    finalizers.find(|finalizer| !HARMLESS_FINALIZERS.iter().any(|start| finalizer.starts_with(start)))
}

pub(crate) struct Holdings {
    api: Arc<Api>,
    discovery: Arc<Discovery>,
    mirrors: Arc<Mirrors>,
    /// By namespace. `None` if the user may not list its claims.
    claim_owners: Memo<String, Result<Option<Arc<ClaimOwners>>>>,
}

impl Holdings {
    pub fn new(api: Arc<Api>, discovery: Arc<Discovery>, mirrors: Arc<Mirrors>) -> Self {
        Self { api, discovery, mirrors, claim_owners: Memo::default() }
    }

    /// For the start of a run.
    pub fn reset(&self) {
        self.claim_owners.clear();
    }

    /// Why deleting `live` would delete data, if it would.
    pub async fn why_data(&self, live: &Json) -> Result<Option<String>> {
        if is_data_by_kind(live) {
            return Ok(Some(format!("it is a {}", kind(live))));
        }
        let within = namespace(live);
        let find = async || self.find_claim_owners(within).await;
        let by_claims = match self.claim_owners.get(within.to_owned(), find).await? {
            Some(owners) => owners.get(uid(live)).map(|claims| format!("it owns {claims}")),
            None => is_custom(live).then(|| "it may own claims, which you may not list".to_owned()),
        };
        Ok(by_claims.or_else(|| operators_finalizer(live).map(|finalizer| format!("it has the finalizer {finalizer}"))))
    }

    /// What the object of a recorded op holds, where its manifest does not tell.
    pub async fn of_record(&self, record: &Record) -> Result<Option<Holding>> {
        if record.op.object().is_none() || record.retention == Retention::Data || record.op.never_pruned {
            return Ok(None);
        }
        let spec = record.latest().and_then(|latest| ObjectSpec::<Json>::deserialize(&latest.spec).ok());
        let Some(spec) = spec else { return Ok(None) };
        let Some(served) = self.discovery.served_in_any_version(&spec.object).await? else { return Ok(None) };
        match self.mirrors.find(&served, &spec.namespace, name(&spec.object), MirrorView::Own).await? {
            Some(live) if is_made_by(&live, &record.op.id) => Ok(self.why_data(&live).await?.map(Holding::Within)),
            _ => Ok(None),
        }
    }

    /// If `live` is the definition of a kind, names an object of that kind which is not being deleted.
    pub async fn defined_object(&self, live: &Json) -> Result<Option<String>> {
        if !is_definition(live) {
            return Ok(None);
        }
        let spec = &live["spec"];
        let Some(version) = items(&spec["versions"]).iter().find(|version| version["served"] == true) else {
            return Ok(None);
        };
        let path =
            format!("/apis/{}/{}/{}?", text(spec, "/group"), text(version, "/name"), text(spec, "/names/plural"));
        let objects =
            self.api.list(&path, Form::Metadata).await.cannot(format!("list the objects of {}", name(live)))?;
        let staying = objects.iter().find(|object| !is_terminating(object));
        Ok(staying.map(|object| format!("the {} {}", text(spec, "/names/kind"), name(object))))
    }

    /// An empty `within` means all namespaces.
    async fn find_claim_owners(&self, within: &str) -> Result<Option<Arc<ClaimOwners>>> {
        let (claims, sets) = tokio::try_join!(
            self.list_if_allowed("PersistentVolumeClaim", within, Form::Metadata),
            self.list_if_allowed("StatefulSet", within, Form::Whole),
        )?;
        let Some(claims) = claims else { return Ok(None) };
        let mut pending = data_holders(claims, sets.unwrap_or_default());
        let mut found = ClaimOwners::new();
        while let Some(Dependent { object, claims }) = pending.pop() {
            for owner in owner_references(&object) {
                if found.insert(text(owner, "/uid").to_owned(), claims.clone()).is_some() {
                    continue;
                }
                let Some(served) = self.discovery.served(owner).await? else { continue };
                let read = self.api.get(&served.path(namespace(&object), text(owner, "/name"))).await;
                if let Some(owner) = read.unless(&[403, 404]).cannot(format!("read the owner of {claims}"))? {
                    pending.push(Dependent { object: owner, claims: claims.clone() });
                }
            }
        }
        Ok(Some(Arc::new(found)))
    }

    async fn list_if_allowed(&self, kind: &str, within: &str, form: Form) -> Result<Option<Vec<Json>>> {
        let listed = self.api.list(&Served::known(kind).all_in(within), form).await;
        listed.unless(&[403]).cannot(format!("list each {kind}"))
    }
}

/// The claims and StatefulSets whose owners count as holding data.
fn data_holders(claims: Vec<Json>, sets: Vec<Json>) -> Vec<Dependent> {
    let mut holders = Vec::new();
    for claim in claims {
        // A pod's own claim is scratch space.
        if owner_references(&claim).iter().all(|owner| owner["kind"] != "Pod") {
            holders.push(Dependent { claims: format!("the claim {}", name(&claim)), object: claim });
        }
    }
    for set in sets {
        // A StatefulSet's claims outlive it, but the passwords that its owner has made for their data do not.
        if !items(&set["spec"]["volumeClaimTemplates"]).is_empty() {
            holders.push(Dependent { claims: format!("the claims of StatefulSet {}", name(&set)), object: set });
        }
    }
    holders
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_load_balancers_finalizer_is_no_sign_of_data() {
        let with = |finalizers: Json| json!({ "metadata": { "finalizers": finalizers } });
        let harmless = with(json!(["service.kubernetes.io/load-balancer-cleanup", "foregroundDeletion"]));
        assert_eq!(operators_finalizer(&harmless), None);
        assert_eq!(operators_finalizer(&with(json!(["orphan", "db.example.com/drop"]))), Some("db.example.com/drop"));
    }

    #[test]
    fn a_pods_own_claim_and_a_set_without_claims_hold_no_data() {
        let claim = |name, owner| json!({ "metadata": { "name": name, "ownerReferences": [{ "kind": owner }] } });
        let set =
            |name, templates| json!({ "metadata": { "name": name }, "spec": { "volumeClaimTemplates": templates } });
        let holders = data_holders(
            vec![claim("scratch", "Pod"), claim("rows", "Database")],
            vec![set("cache", json!([])), set("queue", json!([{}]))],
        );
        let named: Vec<_> = holders.iter().map(|holder| holder.claims.as_str()).collect();
        assert_eq!(named, ["the claim rows", "the claims of StatefulSet queue"]);
    }
}
