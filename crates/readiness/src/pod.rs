//! What keeps a pod from starting. Its owner tells that late, or not at all.

use serde_json::Value as Json;

use crate::{condition, explain};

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

/// A registry's answers that a retry will not change.
const REFUSALS: [&str; 7] = [
    "not found",
    "manifest unknown",
    "denied",
    "unauthorized",
    "authorization failed",
    "no match for platform",
    "no basic auth",
];

pub fn trouble(pod: &Json) -> Option<Trouble> {
    if let Some(why) = condition(pod, "PodScheduled", "False").filter(|why| why.starts_with("Unschedulable")) {
        // A volume is provisioned in its own time.
        return (!why.contains("unbound immediate PersistentVolumeClaims")).then_some(Trouble::Unschedulable(why));
    }
    let statuses = |key| pod["status"][key].as_array().into_iter().flatten();
    let must_last = |name: &Json| {
        let init = pod["spec"]["initContainers"].as_array().into_iter().flatten().find(|init| init["name"] == *name);
        init.unwrap_or(&pod["spec"])["restartPolicy"] == "Always"
    };
    statuses("initContainerStatuses").chain(statuses("containerStatuses")).find_map(|status| {
        let waiting = &status["state"]["waiting"];
        let why = || explain(waiting);
        match waiting["reason"].as_str() {
            Some("InvalidImageName" | "ErrImageNeverPull") => Some(Trouble::Hopeless(why())),
            Some("ErrImagePull" | "ImagePullBackOff")
                if REFUSALS.iter().any(|sign| why().to_lowercase().contains(sign)) =>
            {
                Some(Trouble::Hopeless(why()))
            }
            Some("CreateContainerConfigError" | "CreateContainerError") if !why().contains("timed out") => {
                Some(Trouble::Blocked(why()))
            }
            _ => crash(status, must_last(&status["name"])).map(Trouble::Crashed),
        }
    })
}

fn crash(status: &Json, must_last: bool) -> Option<Crash> {
    let is_running = !status["state"]["running"].is_null();
    let ended = [&status["state"]["terminated"], &status["lastState"]["terminated"]]
        .into_iter()
        .find(|ended| !ended.is_null())?;
    let code = ended["exitCode"].as_i64()?;
    (status["ready"] != true && (code != 0 || must_last)).then(|| Crash {
        container: status["name"].as_str().unwrap_or_default().to_owned(),
        count: status["restartCount"].as_u64().unwrap_or_default() + u64::from(!is_running),
        code,
        out_of_memory: ended["reason"] == "OOMKilled",
        message: (ended["reason"] == "StartError").then(|| explain(ended)),
        is_running,
    })
}
