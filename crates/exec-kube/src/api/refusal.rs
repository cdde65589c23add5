//! Reads the wording of messages from the API server, the scheduler and the kubelet. No other file does.
//!
//! They give some causes only in words, which a release of Kubernetes may change. One message can answer several
//! questions, as a webhook's broken connection does, so each question has its own enum.

use shipway_readiness::{Persistence, StartStage};
use shipway_schema::Json;

use super::failure::ApiFailure;
use super::fields::{items, text};

fn says(failure: &ApiFailure, phrase: &str) -> bool {
    failure.message.contains(phrase)
}

fn lasting_if(is_lasting: bool) -> Persistence {
    if is_lasting { Persistence::Lasting } else { Persistence::Transient }
}

/// Why the user was not let in.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum AccessDenial {
    LoggedOut,
    NoRole,
}

impl AccessDenial {
    pub fn of(failure: &ApiFailure) -> Option<Self> {
        match failure.code {
            401 => Some(Self::LoggedOut),
            // Quotas and admission rules answer 403 too, and no Role helps against them.
            403 if says(failure, " cannot ") => Some(Self::NoRole),
            _ => None,
        }
    }

    /// A refused WebSocket has neither a code nor the server's words. Its status is in the client's message.
    pub fn of_websocket(failure: &ApiFailure) -> Option<Self> {
        says(failure, "403").then_some(Self::NoRole)
    }
}

/// What became of a failed request on its way.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// The server was too busy, and has done nothing.
    Throttled,
    /// The request or its answer was lost, so it may have been carried out.
    Interrupted,
    /// Sending it again would end in the same way.
    Final,
}

impl Delivery {
    pub fn of(failure: &ApiFailure) -> Self {
        // A kept connection may have been closed at the other end.
        let is_cut = says(failure, "connection closed") || says(failure, " reset");
        match failure.code {
            429 => Self::Throttled,
            502..=504 => Self::Interrupted,
            _ if is_cut => Self::Interrupted,
            _ => Self::Final,
        }
    }
}

/// Why the server would not take a new object.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Rejection {
    /// The object itself is wrong, whatever else the cluster has.
    Invalid,
    /// The user may not make such an object.
    Forbidden,
    /// It depends on what else is there: a name or a port that is taken, a full quota, a webhook's opinion.
    Circumstantial,
}

impl Rejection {
    pub fn of(failure: &ApiFailure) -> Self {
        if says(failure, "failed to create typed patch") {
            return Self::Invalid;
        }
        match failure.code {
            400 | 422 if !says(failure, "already allocated") && !says(failure, "admission webhook") => Self::Invalid,
            403 if !says(failure, "exceeded quota") => Self::Forbidden,
            _ => Self::Circumstantial,
        }
    }
}

/// Why the server would not change an object.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum UpdateRefusal {
    /// Nothing is wrong but that the fields at these paths cannot change.
    Immutable(Vec<String>),
    Other,
}

impl UpdateRefusal {
    pub fn of(failure: &ApiFailure) -> Self {
        let causes = &failure.causes;
        if failure.code == 422 && !causes.is_empty() && causes.iter().all(|cause| says_immutable(&cause.message)) {
            Self::Immutable(causes.iter().map(|cause| cause.path.clone()).collect())
        } else {
            Self::Other
        }
    }
}

/// A message quotes the user's value, so only its end and what follows "Forbidden: " are surely the server's words.
fn says_immutable(message: &str) -> bool {
    const ENDS: [&str; 4] = ["is immutable", "may not change once set", "cannot change roleRef", "are forbidden."];
    const STARTS: [&str; 5] = [
        "field is immutable",
        "spec is immutable after creation",
        "spec.persistentvolumesource is immutable",
        "updates to statefulset spec",
        "pod updates may not change",
    ];
    let forbidden = message.strip_prefix("Forbidden: ").unwrap_or_default();
    ENDS.iter().any(|end| message.ends_with(end)) || STARTS.iter().any(|start| forbidden.starts_with(start))
}

/// Why an object of a built-in kind could not be created in a namespace.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CreateRefusal {
    NameTaken,
    /// The namespace is missing, or is being deleted.
    NoNamespace,
    Other,
}

impl CreateRefusal {
    pub fn of(failure: &ApiFailure) -> Self {
        match failure.code {
            409 => Self::NameTaken,
            404 => Self::NoNamespace,
            _ if says(failure, "being terminated") => Self::NoNamespace,
            _ => Self::Other,
        }
    }
}

/// Of a failed apply. A webhook's pods, a new namespace's account and a new definition all take a moment.
pub(crate) fn apply_persistence(failure: &ApiFailure) -> Persistence {
    let lacks_webhook = says(failure, "failed calling webhook");
    let lacks_account = says(failure, "error looking up service account");
    let lacks_kind = failure.code == 404 && !says(failure, "namespaces \"");
    lasting_if(!(lacks_webhook || lacks_account || lacks_kind))
}

/// Of a failure at one stage of a pod's start.
pub(crate) fn start_persistence(stage: StartStage, message: &str) -> Persistence {
    /// A registry's answers that a retry will not change.
    const PULL_REFUSALS: [&str; 7] = [
        "not found",
        "manifest unknown",
        "denied",
        "unauthorized",
        "authorization failed",
        "no match for platform",
        "no basic auth",
    ];
    lasting_if(match stage {
        // A volume is provisioned in its own time.
        StartStage::Scheduling => !message.contains("unbound immediate PersistentVolumeClaims"),
        StartStage::Pulling => {
            let message = message.to_lowercase();
            PULL_REFUSALS.iter().any(|refusal| message.contains(refusal))
        }
        StartStage::CreatingContainer => !message.contains("timed out"),
    })
}

/// Of what a warning event reports: it lasts if a pod cannot be created, or mounts something that is not there.
pub(crate) fn warning_persistence(event: &Json) -> Persistence {
    lasting_if(match text(event, "/reason") {
        "FailedCreate" => true,
        "FailedMount" => text(event, "/message").ends_with("not found"),
        _ => false,
    })
}

/// Who wrote a line of a pod's log.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LogAuthor {
    Container,
    /// It answers with one line, and status 200, once the container is collected.
    Kubelet,
}

impl LogAuthor {
    pub fn of(line: &str) -> Self {
        if line.starts_with("unable to retrieve container logs") { Self::Kubelet } else { Self::Container }
    }
}

/// How a command in a pod ended.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CommandEnd {
    Exited(i32),
    BrokenOff,
}

impl CommandEnd {
    /// The Status that ends an `exec` has the exit code as the message of one of its causes.
    pub fn of(status: &Json) -> Self {
        let cause = items(&status["details"]["causes"]).iter().find(|cause| cause["reason"] == "ExitCode");
        match cause.and_then(|cause| text(cause, "/message").parse().ok()) {
            Some(code) => Self::Exited(code),
            None if status["status"] == "Success" => Self::Exited(0),
            None => Self::BrokenOff,
        }
    }
}

/// Whether `report`, which is `REASON: MESSAGE`, adds nothing to `known`. A condition and an event often give one
/// message under two reasons.
pub(crate) fn repeats(report: &str, known: &str) -> bool {
    report.split_once(": ").is_some_and(|(_, message)| known.ends_with(message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shipway_readiness::Persistence::{Lasting, Transient};

    use super::*;
    use crate::api::failure::InvalidField;

    #[test]
    fn only_the_servers_own_words_are_evidence_of_immutability() {
        let refusal = |messages: &[&str]| {
            let causes = messages.iter().map(|it| InvalidField { path: "spec".into(), message: (*it).into() });
            UpdateRefusal::of(&ApiFailure { causes: causes.collect(), ..ApiFailure::new(422, "") })
        };
        let immutable = "Invalid value: {}: field is immutable";
        let forbidden = "Forbidden: updates to statefulset spec for fields other than x";
        let quoted = "Invalid value: \"field is immutable\": must be a number";
        assert_eq!(refusal(&[immutable]), UpdateRefusal::Immutable(vec!["spec".into()]));
        assert_eq!(refusal(&[forbidden]), UpdateRefusal::Immutable(vec!["spec".into()]));
        assert_eq!(refusal(&[quoted]), UpdateRefusal::Other);
        assert_eq!(refusal(&[immutable, quoted]), UpdateRefusal::Other);
        assert_eq!(refusal(&[]), UpdateRefusal::Other);
    }

    #[test]
    fn a_role_is_asked_for_only_where_one_would_help() {
        let denial = |code, message| AccessDenial::of(&ApiFailure::new(code, message));
        assert_eq!(denial(403, "User \"ci\" cannot list resource \"pods\""), Some(AccessDenial::NoRole));
        assert_eq!(denial(403, "exceeded quota: compute"), None);
        assert_eq!(denial(401, "Unauthorized"), Some(AccessDenial::LoggedOut));
    }

    #[test]
    fn a_refused_websocket_is_told_by_the_status_in_its_message() {
        let denial = |message| AccessDenial::of_websocket(&ApiFailure::unanswered(message));
        assert_eq!(denial("failed to switch protocol: 403 Forbidden"), Some(AccessDenial::NoRole));
        assert_eq!(denial("failed to switch protocol: 500 Internal Server Error"), None);
    }

    #[test]
    fn a_cut_connection_or_a_gateways_error_leaves_open_whether_a_request_was_carried_out() {
        assert_eq!(Delivery::of(&ApiFailure::unanswered("Connection reset by peer")), Delivery::Interrupted);
        assert_eq!(Delivery::of(&ApiFailure::new(404, "secrets \"preset\" not found")), Delivery::Final);
        assert_eq!(Delivery::of(&ApiFailure::new(503, "")), Delivery::Interrupted);
        assert_eq!(Delivery::of(&ApiFailure::new(429, "")), Delivery::Throttled);
        assert_eq!(Delivery::of(&ApiFailure::unanswered("Connection refused")), Delivery::Final);
    }

    #[test]
    fn what_the_old_object_may_be_holding_is_no_fault_of_the_new_one() {
        let rejection = |code, message| Rejection::of(&ApiFailure::new(code, message));
        assert_eq!(rejection(422, "provided port is already allocated"), Rejection::Circumstantial);
        assert_eq!(rejection(403, "exceeded quota: compute"), Rejection::Circumstantial);
        assert_eq!(rejection(400, "admission webhook \"hosts\" denied the request"), Rejection::Circumstantial);
        assert_eq!(rejection(409, "already exists"), Rejection::Circumstantial);
        assert_eq!(rejection(422, "spec.replicas: Invalid value"), Rejection::Invalid);
        assert_eq!(rejection(500, "failed to create typed patch object"), Rejection::Invalid);
        assert_eq!(rejection(403, "violates PodSecurity"), Rejection::Forbidden);
    }

    #[test]
    fn a_terminating_namespace_counts_as_missing() {
        let refusal = |code, message| CreateRefusal::of(&ApiFailure::new(code, message));
        assert_eq!(refusal(403, "namespace shop is being terminated"), CreateRefusal::NoNamespace);
        assert_eq!(refusal(404, ""), CreateRefusal::NoNamespace);
        assert_eq!(refusal(409, ""), CreateRefusal::NameTaken);
        assert_eq!(refusal(403, "forbidden"), CreateRefusal::Other);
    }

    #[test]
    fn a_missing_kind_or_webhook_is_waited_for_and_a_missing_namespace_is_not() {
        let persistence = |code, message| apply_persistence(&ApiFailure::new(code, message));
        assert_eq!(persistence(404, "the server could not find the requested resource"), Transient);
        assert_eq!(persistence(500, "failed calling webhook \"certs\""), Transient);
        assert_eq!(persistence(403, "error looking up service account shop/default"), Transient);
        assert_eq!(persistence(404, "namespaces \"shop\" not found"), Lasting);
    }

    #[test]
    fn a_pod_is_waited_for_through_outages_but_not_through_refusals() {
        assert_eq!(start_persistence(StartStage::Pulling, "app:2: Not Found"), Lasting);
        assert_eq!(start_persistence(StartStage::Pulling, "unexpected status 503 Service Unavailable"), Transient);
        assert_eq!(start_persistence(StartStage::Scheduling, "1 Insufficient cpu"), Lasting);
        assert_eq!(
            start_persistence(StartStage::Scheduling, "pod has unbound immediate PersistentVolumeClaims"),
            Transient
        );
        assert_eq!(start_persistence(StartStage::CreatingContainer, "secret \"keys\" not found"), Lasting);
        assert_eq!(start_persistence(StartStage::CreatingContainer, "timed out waiting for the condition"), Transient);
    }

    #[test]
    fn a_failed_mount_lasts_only_if_its_source_is_missing() {
        let persistence = |reason, message| warning_persistence(&json!({ "reason": reason, "message": message }));
        assert_eq!(persistence("FailedMount", "configmap \"site\" not found"), Lasting);
        assert_eq!(persistence("FailedMount", "failed to sync configmap cache"), Transient);
        assert_eq!(persistence("FailedCreate", "exceeded quota"), Lasting);
    }

    #[test]
    fn the_kubelets_notice_is_no_part_of_a_log() {
        assert_eq!(LogAuthor::of("unable to retrieve container logs for containerd://1"), LogAuthor::Kubelet);
        assert_eq!(LogAuthor::of("unable to connect"), LogAuthor::Container);
    }

    #[test]
    fn a_command_without_an_exit_code_has_not_run_to_its_end() {
        let failed =
            json!({ "status": "Failure", "details": { "causes": [{ "reason": "ExitCode", "message": "3" }] } });
        assert_eq!(CommandEnd::of(&failed), CommandEnd::Exited(3));
        assert_eq!(CommandEnd::of(&json!({ "status": "Success" })), CommandEnd::Exited(0));
        assert_eq!(CommandEnd::of(&Json::Null), CommandEnd::BrokenOff);
    }

    #[test]
    fn one_message_under_another_reason_is_a_repetition() {
        assert!(repeats("FailedScheduling: no room", "Unschedulable: no room"));
        assert!(!repeats("FailedMount: not found", "Unschedulable: no room"));
    }
}
