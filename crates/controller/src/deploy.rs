//! One run for one Shipment, with its service account's rights alone.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde_json::json;
use shipway_engine::{Deployed, FILE_NAMES, Failure, Goal, PackageOptions, Project, Reading, Request, Selection};
use shipway_exec::{Error, Event, Report, ResultExt, Settings};
use shipway_schema::package::Resolution;
use shipway_schema::spec::op_type;
use shipway_schema::stack::Place;
use shipway_schema::{Digest, Json, Span, Template, units};

use crate::Context;
use crate::shipment::{DEFINITION, SecretKey, Shipment};

/// The environment of every Shipment's deployment.
const ENVIRONMENT: &str = "shipment";

pub(crate) struct Outcome {
    pub reason: &'static str,
    pub message: String,
    /// Trying again would not help until something changes.
    pub is_stalled: bool,
    /// None if they could not be fetched.
    pub packages: Option<Vec<(Resolution, bool)>>,
    /// Whether it changed anything.
    pub altered: bool,
}

impl Outcome {
    pub fn is_ready(&self) -> bool {
        self.reason == "Deployed"
    }

    fn failed(failure: &Failure, passing: &'static str) -> Self {
        let message = match failure {
            Failure::Input(problems, _) => problems.iter().map(|problem| problem.message.clone()).collect::<Vec<_>>(),
            Failure::Before(errors) | Failure::During(Report { errors, .. }) => {
                errors.iter().map(|error| error.message.clone()).collect()
            }
        }
        .join("; ");
        let is_stalled = failure.is_refusal() && !message.contains("is locked by");
        let signs = [
            ("has two versions", "Conflict"),
            ("all packages are empty", "Empty"),
            ("a controller has no Docker engine", "NeedsDocker"),
        ];
        let reason = if is_stalled {
            signs.into_iter().find(|(sign, _)| message.contains(sign)).map_or("Refused", |(_, reason)| reason)
        } else {
            passing
        };
        Self { reason, message: message.chars().take(1000).collect(), is_stalled, packages: None, altered: false }
    }
}

/// The stack and how to read it. Its Secrets are read afresh, and written into `folder`.
async fn request(shipment: &Shipment, is_deleted: bool, folder: &Path, context: &Context) -> Result<Request, Failure> {
    let (spec, mut config) = (&shipment.spec, context.config.clone());
    config.auth_info.impersonate = Some(shipment.user());
    let api = Api::<Secret>::namespaced(Client::try_from(config).cannot("reach the cluster")?, &shipment.namespace);
    let read = async |name: &str, key: &str| {
        let secret = api.get(name).await.cannot(format!("read the Secret {name}"))?;
        secret
            .data
            .and_then(|mut data| data.remove(key))
            .map(|bytes| bytes.0)
            .ok_or_else(|| Error::failed(format!("the Secret {name} has no key {key}")))
    };
    let (mut stack, mut logins) =
        (json!({ "name": shipment.name, "environments": { ENVIRONMENT: {} } }), serde_json::Map::new());
    for name in spec.pull_secrets.iter().rev().filter(|_| !is_deleted) {
        let config: Json = serde_json::from_slice(&read(name, ".dockerconfigjson").await?).unwrap_or_default();
        // Its `auths` alone: a helper that it named would be a program to run here.
        logins.extend(config["auths"].as_object().cloned().unwrap_or_default());
    }
    let text = |text: &str| json!(Template::text(text, Span::default()));
    for (at, entry) in spec.packages.iter().enumerate().filter(|_| !is_deleted) {
        let mut parameters: Json = entry.parameters.iter().map(|(name, value)| (name, text(value))).collect();
        for (name, SecretKey { name: secret, key }) in &entry.secret_parameters {
            let own = format!("s{}", Digest::of_parts([secret, key]).short(12));
            std::fs::write(folder.join(&own), read(secret, key).await?).cannot("pass a secret on")?;
            (stack["secrets"][&own], parameters[name]) = (json!({ "file": own }), format!("${{secrets.{own}}}").into());
        }
        stack["packages"][format!("package-{at:03}")] = json!({ "from": text(&entry.from), "parameters": parameters });
    }
    let place = Place {
        namespace: Some(shipment.namespace.clone()),
        impersonate: Some(shipment.user()),
        pull_secret: spec.pull_secrets.first().cloned(),
        context: context.request.selection.place.context.clone(),
        ..Place::default()
    };
    Ok(Request {
        file: Some(folder.join(FILE_NAMES[0])),
        text: Some(stack.to_string()),
        selection: Selection {
            environment: Some(ENVIRONMENT.into()),
            target: Some("kube".into()),
            variant: spec.variant.clone(),
            place,
            ..Selection::default()
        },
        packages: PackageOptions {
            keeps_pins: false,
            pull: spec.pull_policy.parse().unwrap_or_default(),
            accept_first: spec.accept_first,
            credentials: Some(json!({ "auths": logins }).to_string()),
        },
        mirrors: context.request.mirrors.clone(),
        ..Request::default()
    })
}

async fn load(shipment: &Shipment, is_deleted: bool, context: &Context) -> Result<Project, Failure> {
    let folder = tempfile::tempdir().cannot("make a folder")?;
    let mut project = Project::load(
        &request(shipment, is_deleted, folder.path(), context).await?,
        &context.targets,
        Reading::Everything,
    )?;
    if project.needs_docker() {
        return Err(Error::refused(
            "a package needs a build or a `prepare` step, and a controller has no Docker engine",
        )
        .into());
    }
    let force = shipment.spec.force;
    project.adjust = Some(Arc::new(move |op| {
        let is_own = op.spec["object"]["kind"] == "CustomResourceDefinition"
            && op.spec["object"]["metadata"]["name"] == DEFINITION;
        op.never_pruned |= is_own;
        if op.op_type == op_type::APPLY_OBJECT && (is_own || !force) {
            op.spec["never_replaced"] = true.into();
        }
    }));
    Ok(project)
}

pub(crate) async fn run(shipment: &Shipment, is_deleted: bool, context: &Context) -> Outcome {
    let (project, spec) = match load(shipment, is_deleted, context).await {
        Ok(project) => (project, &shipment.spec),
        Err(failure) => return Outcome::failed(&failure, "FetchFailed"),
    };
    let goal = if is_deleted {
        Goal { down: true, ..Goal::default() }
    } else {
        Goal { layers: spec.layers.clone(), keeps_all: !spec.prune, ..Goal::default() }
    };
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    let settings = Settings {
        timeout: units::duration(&spec.timeout).unwrap_or(Duration::from_mins(5)),
        events: Some(sender),
        ..Settings::default()
    };
    let mut altered = false;
    let deploy = async {
        let mut deployed = Deployed::open(&project.place, &context.targets).await?;
        deployed
            .run(&project, &goal, &settings, |summary| altered = summary.alters)
            .await
            .map(|()| deployed.state.revision)
    };
    let result = deploy.await;
    let finished = std::iter::from_fn(|| events.try_recv().ok()).filter_map(|event| match event {
        Event::Finished { op, outcome, .. } if outcome != shipway_exec::Outcome::Failed => Some(op),
        _ => None,
    });
    let (finished, ops): (HashSet<_>, _) = (finished.collect(), project.ops());
    let is_ready = |name| {
        result.is_ok()
            || ops
                .iter()
                .filter(|op| op.provides.contains(&format!("packages.{name}")))
                .all(|op| finished.contains(&op.id))
    };
    let packages = Some(
        project
            .packages
            .all
            .iter()
            .rev()
            .map(|package| (package.resolution.clone(), is_ready(&package.resolution.name)))
            .collect(),
    );
    match &result {
        Ok(revision) => Outcome {
            reason: "Deployed",
            message: format!("revision {revision} is ready"),
            is_stalled: false,
            packages,
            altered,
        },
        Err(failure) => Outcome { packages, ..Outcome::failed(failure, "DeployFailed") },
    }
}
