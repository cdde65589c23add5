//! What applying an object would do. Nothing here reaches a cluster.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde_json::json;
use shipway_exec::{Difference, Error, ErrorKind, Result};
use shipway_schema::{Detail, Json, OpId, Output, Outputs};

use super::managers::own_fields_digest;
use super::wanted::{Halt, Wanted};
use crate::api::{ApiFailure, cannot};
use crate::owner::{ObjectOwner, is_made_by};

#[derive(Clone)]
pub(crate) enum Diff {
    Unchanged(Arc<Json>),
    Missing,
    /// It can be updated in place.
    Changed {
        live: Arc<Json>,
        changes: Vec<ObjectChange>,
    },
    /// It has to be deleted and made again.
    Replaced {
        live: Arc<Json>,
        reasons: Vec<String>,
    },
    /// The server would not take it.
    Rejected {
        live: Arc<Json>,
        failure: ApiFailure,
    },
}

impl Diff {
    /// Compares `live` with `result`, which a dry run of applying `wanted` gave.
    pub(super) fn of_dry_run(wanted: &Wanted, live: Arc<Json>, result: &Json, owner: &ObjectOwner, op: &OpId) -> Self {
        let differences = Difference::between(&comparable(&live), &comparable(result));
        let mut changes: Vec<_> = differences.into_iter().map(ObjectChange::Field).collect();
        if wanted.halts(&live).contains(&Halt::Paused) {
            changes.retain(|change| !change.is_in_spec("paused"));
            changes.insert(0, ObjectChange::Resumed);
        }
        if !owner.owns(&live) {
            changes.insert(0, ObjectChange::Adopted);
        }
        if changes.is_empty() {
            if !is_made_by(&live, op) {
                changes.push(ObjectChange::MovedTo(op.clone()));
            } else if !wanted.has_digest(&live) || own_fields_digest(&live) != own_fields_digest(result) {
                changes.push(ObjectChange::ManagedFields);
            } else {
                return Self::Unchanged(live);
            }
        }
        Self::Changed { live, changes }
    }

    /// For a Job, which runs again only by being replaced.
    pub fn rerun(live: Arc<Json>) -> Self {
        Self::Replaced { live, reasons: Vec::new() }
    }
}

#[derive(Clone)]
pub(crate) enum ObjectChange {
    Field(Difference),
    Adopted,
    /// Someone has paused its rollout.
    Resumed,
    /// Another op takes it over as it is.
    MovedTo(OpId),
    /// Shipway starts or stops setting a field, and its value stays.
    ManagedFields,
}

impl ObjectChange {
    /// Whether it is at or below `spec.FIELD`.
    fn is_in_spec(&self, field: &str) -> bool {
        let Self::Field(difference) = self else { return false };
        matches!(difference.path.as_slice(), [first, second, ..] if first == "spec" && second == field)
    }
}

impl Display for ObjectChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(difference) => write!(f, "{difference:#}"),
            Self::Adopted => f.write_str("adopted"),
            Self::Resumed => f.write_str("its rollout is paused, and goes on"),
            Self::MovedTo(op) => write!(f, "moved to {}", op.entry()),
            Self::ManagedFields => f.write_str("the fields that it sets changed, but not their values"),
        }
    }
}

/// What a diff is about: without the server's bookkeeping and Shipway's, and with a Secret's data masked.
fn comparable(object: &Json) -> Json {
    let mut object = object.clone();
    let mut drop_at = |pointer: &str, keys: &[&str]| {
        if let Some(fields) = object.pointer_mut(pointer).and_then(Json::as_object_mut) {
            fields.retain(|key, _| !keys.contains(&key.as_str()) && !key.starts_with("shipway.dev/"));
        }
    };
    drop_at("", &["status"]);
    drop_at("/metadata/labels", &[]);
    drop_at("/metadata/annotations", &["kubectl.kubernetes.io/last-applied-configuration"]);
    let metadata = &object["metadata"];
    object["metadata"] = json!({
        "labels": metadata.get("labels").unwrap_or(&json!({})),
        "annotations": metadata.get("annotations").unwrap_or(&json!({})),
        "finalizers": metadata["finalizers"],
    });
    if object["kind"] == "Secret"
        && let Some(data) = object["data"].as_object_mut()
    {
        for value in data.values_mut() {
            *value = Output::secret(value.take()).to_resolved();
        }
    }
    object
}

/// The error for an object that the server would not take.
pub(crate) fn rejected(what: impl Display, failure: &ApiFailure) -> Error {
    Error { kind: ErrorKind::Refused, ..cannot(format!("apply {what}"), failure) }
}

/// What the diffs of one op's objects come to.
#[derive(Default)]
pub(crate) struct DiffSummary {
    pub is_changed: bool,
    /// Whether an update in place gives a workload new pods.
    pub changes_pod_template: bool,
    /// How the objects that are there would change.
    pub details: Vec<String>,
    /// The titles of those that are not there.
    pub missing: Vec<String>,
    /// Of those that are unchanged.
    pub marks: Outputs,
}

impl DiffSummary {
    /// `diffs` are those of `all`, in their order. It fails with all the refusals at once.
    pub(super) fn of(all: &[Wanted], diffs: Vec<Result<Diff>>) -> Result<Self> {
        let mut summary = Self::default();
        let mut refusals = Vec::new();
        for (wanted, diff) in all.iter().zip(diffs) {
            summary.is_changed |= !matches!(diff, Ok(Diff::Unchanged(_)));
            match diff {
                Ok(Diff::Unchanged(live)) => summary.marks.extend([wanted.mark(&live)]),
                Ok(Diff::Missing) => summary.missing.push(wanted.title()),
                Ok(Diff::Replaced { reasons, .. }) => {
                    summary.details.push(format!("{} is replaced: {}", wanted.title(), reasons.join(", ")));
                }
                Ok(Diff::Changed { changes, .. }) => {
                    summary.changes_pod_template |= changes.iter().any(|change| change.is_in_spec("template"));
                    let described: Vec<_> = changes.iter().map(ToString::to_string).collect();
                    summary.details.push(format!("{}: {}", wanted.title(), described.join(", ")));
                }
                Ok(Diff::Rejected { failure, .. }) => refusals.push(rejected(wanted.title(), &failure)),
                Err(error) => refusals.push(error),
            }
        }
        refusals.into_iter().reduce(join_errors).map_or(Ok(summary), Err)
    }

    /// For objects that cannot be compared, since one of their values is not known yet.
    pub fn uncertain() -> Self {
        Self { is_changed: true, ..Self::default() }
    }

    /// For an op that was deployed, so that what is missing was removed.
    pub fn drift(&self) -> Vec<Detail> {
        let removed = self.missing.iter().map(|title| format!("{title} was removed"));
        removed.chain(self.details.iter().cloned()).map(Detail::Text).collect()
    }
}

fn join_errors(first: Error, next: Error) -> Error {
    if first == next { first } else { Error { message: format!("{}\n{next}", first.message), ..first } }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::make::merge;
    use crate::owner::annotation;

    /// Of applying `wanted` over itself as `edit` has changed it.
    fn summary(wanted: Wanted, edit: Json) -> DiffSummary {
        let mut live = wanted.body.clone();
        merge(&mut live, &edit);
        let diff =
            Diff::of_dry_run(&wanted, live.into(), &wanted.body, &ObjectOwner::example(), &"services.web".into());
        DiffSummary::of(&[wanted], vec![Ok(diff)]).unwrap()
    }

    fn deployment() -> Wanted {
        Wanted::example("Deployment", json!({ "replicas": 2, "template": { "spec": { "hostname": "a" } } }))
    }

    #[test]
    fn the_servers_bookkeeping_is_no_change() {
        let summary = summary(deployment(), json!({ "status": { "replicas": 1 }, "metadata": { "generation": 9 } }));
        assert!(!summary.is_changed);
        assert!(summary.marks.contains_key(".Deployment web"));
    }

    #[test]
    fn only_a_change_in_the_pod_template_gives_new_pods() {
        let scaled = summary(deployment(), json!({ "spec": { "replicas": 3 } }));
        assert_eq!(scaled.details, ["Deployment web: spec.replicas 3 → 2"]);
        assert!(!scaled.changes_pod_template);

        let annotated = summary(deployment(), json!({ "metadata": { "annotations": { "see": "spec.template" } } }));
        assert!(annotated.is_changed && !annotated.changes_pod_template);

        let edited = summary(deployment(), json!({ "spec": { "template": { "spec": { "hostname": "b" } } } }));
        assert!(edited.changes_pod_template);
    }

    #[test]
    fn a_paused_rollout_is_told_in_words_and_not_as_a_field() {
        let summary = summary(deployment(), json!({ "spec": { "paused": true } }));
        assert_eq!(summary.details, ["Deployment web: its rollout is paused, and goes on"]);
    }

    #[test]
    fn an_object_with_the_same_values_still_changes_hands() {
        let foreign = summary(deployment(), json!({ "metadata": { "labels": { "shipway.dev/home": null } } }));
        assert_eq!(foreign.details, ["Deployment web: adopted"]);

        let moved = summary(deployment(), json!({ "metadata": { "annotations": { annotation::OP: "services.old" } } }));
        assert_eq!(moved.details, ["Deployment web: moved to services.web"]);
    }

    #[test]
    fn a_secrets_values_are_never_shown() {
        let mut secret = Wanted::example("Secret", json!({}));
        secret.body["data"] = json!({ "key": "bmV3" });
        let summary = summary(secret, json!({ "data": { "key": "b2xk" } }));
        assert_eq!(summary.details, ["Secret web: data.key (secret) changed"]);
    }

    #[test]
    fn all_the_refusals_of_an_op_are_told_at_once() {
        let all = [deployment(), Wanted::example("Service", json!({}))];
        let refusal = || Ok(Diff::Rejected { live: Arc::default(), failure: ApiFailure::new(422, "no") });
        let error = DiffSummary::of(&all, vec![refusal(), refusal()]).err().unwrap();
        assert_eq!(error.kind, ErrorKind::Refused);
        assert_eq!(error.message, "cannot apply Deployment web: no\ncannot apply Service web: no");
    }
}
