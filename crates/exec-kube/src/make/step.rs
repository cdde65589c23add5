//! The pod that runs one step of a provider.
//!
//! Its request is mounted from a Secret. Its result goes to a folder in memory, which a second container holds until it
//! is read through `exec`: a log or a termination message would show it to anyone who may look at pods.

use serde_json::json;
use shipway_exec::{Connection, ImageSource, OneOffCall, REQUEST_VARIABLE, RESULT_VARIABLE, Result};
use shipway_schema::{Json, Name};

use super::contents::ContentKind;
use super::image::mirrored;
use super::materials::Materials;
use super::patch::{merge, patch_for, patched};
use super::pod::{MountMode, PodBuilder};
use crate::owner::{ObjectOwner, role};

pub(crate) const STEP_CONTAINER: &str = "step";
pub(crate) const HOLDER_CONTAINER: &str = "holder";
pub(crate) const RESULT_FILE: &str = "/shipway/step/result.json";
const RESULT_FOLDER: &str = "/shipway/step";
const REQUEST_FILE: &str = "/shipway/request.json";
const HOLDER_IMAGE: &str = "busybox:1.37";
/// How much longer than its timeout a step's pod may live.
const EXTRA_SECONDS: u64 = 120;

pub(crate) struct StepObjects {
    pub pod: Json,
    /// The ConfigMaps and Secrets that it mounts.
    pub contents: Vec<Json>,
}

pub(crate) fn step_objects(
    owner: &ObjectOwner,
    connection: &Connection,
    name: &Name,
    call: &OneOffCall<'_>,
    materials: &dyn Materials,
) -> Result<StepObjects> {
    let mut builder = PodBuilder::new(owner, name, materials);
    let mut step = builder.container(STEP_CONTAINER, call.container, None)?;
    if call.image == ImageSource::Written {
        step["image"] = mirrored(connection, call.container.image.reference.expose()).into();
    }
    let memory = json!({ "emptyDir": { "medium": "Memory", "sizeLimit": "16Mi" } });
    let result_mount = builder.mount(RESULT_FOLDER, "result", memory, MountMode::ReadWrite);
    let request_mount = builder.mount_text(REQUEST_FILE, call.request, ContentKind::Secret)?;
    append(&mut step["volumeMounts"], result_mount.clone());
    append(&mut step["volumeMounts"], request_mount);
    append(&mut step["env"], json!({ "name": REQUEST_VARIABLE, "value": REQUEST_FILE }));
    append(&mut step["env"], json!({ "name": RESULT_VARIABLE, "value": RESULT_FILE }));

    // A run that is killed leaves the pod behind, so it ends by itself.
    let lifetime = call.timeout.as_secs() + EXTRA_SECONDS;
    let mut containers = vec![patched(step, call.container)];
    if call.wants_result {
        containers.push(json!({
            "name": HOLDER_CONTAINER,
            "image": mirrored(connection, HOLDER_IMAGE),
            "imagePullPolicy": "IfNotPresent",
            "volumeMounts": [result_mount],
            "command": ["sh", "-c", format!("trap exit TERM; sleep {lifetime} & wait")],
            "securityContext": patch_for(call.container, "container")["securityContext"],
            "resources": {
                "limits": { "cpu": "200m", "memory": "32Mi" },
                "requests": { "cpu": "10m", "memory": "16Mi" },
            },
        }));
    }
    let spec = json!({
        "containers": containers,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "activeDeadlineSeconds": lifetime,
    });
    let built = builder.finish(role::STEP, spec, call.container, connection.place.pull_secret.as_deref());
    let mut pod = owner.object("Pod", name.as_str(), &[]);
    merge(&mut pod, &built.template);
    Ok(StepObjects { pod, contents: built.contents })
}

fn append(list: &mut Json, item: Json) {
    if let Json::Array(items) = list {
        items.push(item);
    }
}
