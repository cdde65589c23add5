//! What keeps a pod from starting. Its owner tells that late, or not at all.

use serde_json::Value as Json;

use crate::conditions::{condition, explain, items};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trouble {
    /// Waiting will not help.
    Hopeless(String),
    /// No node has room for it, or fits it.
    Unschedulable(String),
    /// It lacks something that the same deploy may be about to make.
    Blocked(String),
    Crashed(Crash),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Crash {
    pub container: String,
    /// How often it has ended.
    pub count: u64,
    pub code: i64,
    pub out_of_memory: bool,
    /// The runtime's words, if it could not start the program.
    pub message: Option<String>,
    /// Whether it runs again, so that the log of the crash is its previous one.
    pub is_running: bool,
}

/// A stage of a pod's start at which one reason code covers both failures that last and failures that do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartStage {
    Scheduling,
    Pulling,
    CreatingContainer,
}

/// Whether a failure goes away by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    Transient,
    Lasting,
}

/// This crate goes by codes alone. Where only the message tells whether a failure lasts, it asks `persistence`.
pub fn trouble(pod: &Json, persistence: impl Fn(StartStage, &str) -> Persistence) -> Option<Trouble> {
    let if_lasting = |stage, report: &Json| {
        let why = explain(report);
        (persistence(stage, &why) == Persistence::Lasting).then_some(why)
    };
    if let Some(scheduling) = condition(pod, "PodScheduled", "False")
        && scheduling["reason"] == "Unschedulable"
    {
        return if_lasting(StartStage::Scheduling, scheduling).map(Trouble::Unschedulable);
    }
    let mut statuses = items(&pod["status"]["initContainerStatuses"]).chain(items(&pod["status"]["containerStatuses"]));
    statuses.find_map(|status| {
        let waiting = &status["state"]["waiting"];
        let before_start = match waiting["reason"].as_str() {
            Some("InvalidImageName" | "ErrImageNeverPull") => Some(Trouble::Hopeless(explain(waiting))),
            Some("ErrImagePull" | "ImagePullBackOff") => {
                if_lasting(StartStage::Pulling, waiting).map(Trouble::Hopeless)
            }
            Some("CreateContainerConfigError" | "CreateContainerError") => {
                if_lasting(StartStage::CreatingContainer, waiting).map(Trouble::Blocked)
            }
            _ => None,
        };
        before_start.or_else(|| crash(pod, status).map(Trouble::Crashed))
    })
}

/// Whether the container is a server or a sidecar, for which even a clean exit is a crash.
fn must_keep_running(pod: &Json, container: &Json) -> bool {
    let init = items(&pod["spec"]["initContainers"]).find(|init| init["name"] == *container);
    init.unwrap_or(&pod["spec"])["restartPolicy"] == "Always"
}

fn crash(pod: &Json, status: &Json) -> Option<Crash> {
    let endings = [&status["state"]["terminated"], &status["lastState"]["terminated"]];
    let ended = endings.into_iter().find(|ended| !ended.is_null())?;
    let code = ended["exitCode"].as_i64()?;
    if status["ready"] == true || (code == 0 && !must_keep_running(pod, &status["name"])) {
        return None;
    }
    let is_running = !status["state"]["running"].is_null();
    Some(Crash {
        container: status["name"].as_str().unwrap_or_default().to_owned(),
        count: status["restartCount"].as_u64().unwrap_or_default() + u64::from(!is_running),
        code,
        out_of_memory: ended["reason"] == "OOMKilled",
        message: (ended["reason"] == "StartError").then(|| explain(ended)),
        is_running,
    })
}
