//! Tells whether an object holds data: by its kind, by a finalizer, or by the claims that would go with it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use shipway_exec::{Holding, Result, Run};
use shipway_schema::Json;
use shipway_schema::manifest::{ObjectSpec, group_and_kind, is_custom};
use shipway_state::{Record, Retention};

use crate::api::{ReplyExt, items, name, namespace, text, uid};
use crate::cluster::{Cluster, annotation, annotation_of};
use crate::kinds::Served;
use crate::mirror::View;
use crate::verdict::Wanted;

/// For the UID of each object that would take claims along, what it owns.
pub(crate) type ClaimOwners = HashMap<String, String>;

/// The starts of finalizers that only tidy up: the garbage collector's, a Job's, and those of load balancers.
const TIDYING: [&str; 9] = [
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

/// Whether it holds data whatever else the cluster has, so that its manifest alone tells.
pub(crate) fn is_data_by_kind(object: &Json) -> bool {
    let takes_its_claims = object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    takes_its_claims
        || matches!(
            group_and_kind(object),
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
                | ("apiextensions.k8s.io", "CustomResourceDefinition")
        )
}

/// A finalizer is how an operator gets to delete what stands behind its object, such as a database elsewhere.
fn finalizer(object: &Json) -> Option<&str> {
    let finalizers = items(&object["metadata"]["finalizers"]).iter().filter_map(Json::as_str);
    finalizers.into_iter().find(|finalizer| !TIDYING.iter().any(|start| finalizer.starts_with(start)))
}

fn owners(object: &Json) -> &[Json] {
    items(&object["metadata"]["ownerReferences"])
}

impl Cluster {
    /// Why deleting `live` would delete data, if it would.
    pub async fn why_data(&self, live: &Json) -> Result<Option<String>> {
        if is_data_by_kind(live) {
            return Ok(Some(format!("it is a {}", text(live, "/kind"))));
        }
        let within = namespace(live);
        let claim_owners =
            self.claim_owners.get(within.to_owned(), async || self.find_claim_owners(within).await).await?;
        let owned = match &claim_owners {
            Some(known) => known.get(uid(live)).map(|owned| format!("it owns {owned}")),
            None => is_custom(live).then(|| "it may own claims, which you may not list".to_owned()),
        };
        Ok(owned.or_else(|| finalizer(live).map(|finalizer| format!("it has the finalizer {finalizer}"))))
    }

    /// Why applying `wanted` over `live` would have a StatefulSet delete claims, if it would.
    pub async fn claims_scaled_away(&self, wanted: &Wanted, live: &Json, run: &Run<'_>) -> Result<Option<String>> {
        let drops = |set: &Json| set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
        if !drops(live) && !drops(&wanted.body) || items(&live["spec"]["volumeClaimTemplates"]).is_empty() {
            return Ok(None);
        }
        let body = wanted.body_over(live, self.owner.owns(live), run);
        let result = self.api.apply(&wanted.path(), &body, true).await.cannot(format!("try {}", wanted.title()))?;
        let is_smaller = result["spec"]["replicas"].as_u64() < live["spec"]["replicas"].as_u64();
        Ok((is_smaller && drops(&result)).then(|| "with `whenScaled: Delete`, a replica's claims go with it".into()))
    }

    /// What the object of a recorded op holds, where its manifest does not tell.
    pub async fn holding(&self, record: &Record) -> Result<Option<Holding>> {
        let is_open = record.op.object().is_some() && record.retention != Retention::Data && !record.op.never_pruned;
        let spec =
            record.latest().filter(|_| is_open).and_then(|latest| ObjectSpec::<Json>::deserialize(&latest.spec).ok());
        let Some(spec) = spec else { return Ok(None) };
        let Some(served) = self.served_today(&spec.object).await? else { return Ok(None) };
        let live = self.find(&served, &spec.namespace, name(&spec.object), View::Own).await?;
        match live.filter(|live| annotation_of(live, annotation::OP) == record.op.id.as_str()) {
            Some(live) => Ok(self.why_data(&live).await?.map(Holding::Within)),
            None => Ok(None),
        }
    }

    /// An empty `within` means all namespaces. Gives nothing if the user may not list the claims.
    async fn find_claim_owners(&self, within: &str) -> Result<Option<Arc<ClaimOwners>>> {
        let list = async |kind: &str| {
            let listed = self.api.list(&(Served::known(kind).collection(within) + "?"), kind != "StatefulSet").await;
            listed.unless(&[403]).cannot(format!("list each {kind}")).map(|listed| Some(listed?.0))
        };
        let (claims, sets) = tokio::try_join!(list("PersistentVolumeClaim"), list("StatefulSet"))?;
        let (Some(claims), sets) = (claims, sets.unwrap_or_default()) else { return Ok(None) };
        // A pod's own claim is scratch space. A StatefulSet's outlive it, but not the passwords that its owner has made.
        let claims = claims.into_iter().filter(|claim| owners(claim).iter().all(|owner| owner["kind"] != "Pod"));
        let sets = sets.into_iter().filter(|set| !items(&set["spec"]["volumeClaimTemplates"]).is_empty());
        let mut pending: Vec<_> = claims.map(|claim| (format!("the claim {}", name(&claim)), claim)).collect();
        pending.extend(sets.map(|set| (format!("the claims of StatefulSet {}", name(&set)), set)));

        let mut found = ClaimOwners::new();
        while let Some((what, owned)) = pending.pop() {
            for owner in owners(&owned) {
                if found.insert(text(owner, "/uid").to_owned(), what.clone()).is_some() {
                    continue;
                }
                let Some(served) = self.served(owner).await? else { continue };
                let read = self.api.get(&served.path(namespace(&owned), text(owner, "/name"))).await;
                let read = read.unless(&[403, 404]).cannot(format!("read the owner of {what}"))?;
                pending.extend(read.map(|owner| (what.clone(), owner)));
            }
        }
        Ok(Some(Arc::new(found)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_load_balancers_finalizer_is_no_sign_of_data() {
        let with = |finalizers: Json| json!({ "metadata": { "finalizers": finalizers } });
        let tidy = with(json!(["service.kubernetes.io/load-balancer-cleanup", "foregroundDeletion"]));
        assert_eq!(finalizer(&tidy), None);
        assert_eq!(finalizer(&with(json!(["orphan", "db.example.com/drop"]))), Some("db.example.com/drop"));
    }
}
