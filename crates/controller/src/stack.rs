//! The stack that a Shipment stands for. Its Secrets are read afresh, with its service account's rights.

use std::collections::BTreeMap;
use std::path::Path;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use shipway_engine::Failure;
use shipway_exec::{Error, Reason, Result, ResultExt};
use shipway_exec_kube::KubeTarget;
use shipway_project::{PackageOptions, Project, Request, Selection, load_stack};
use shipway_schema::package::Dependency;
use shipway_schema::stack::{Place, SecretEntry, SecretSource, Stack};
use shipway_schema::{Digest, Json, Located, Name, Span, Template};

use crate::context::Context;
use crate::shipment::{Entry, SecretKey, Shipment};

/// The environment of every Shipment's deployment.
const ENVIRONMENT: &str = "shipment";

/// A Shipment that is being deleted needs nothing fetched, so its stack is empty.
pub(crate) async fn load(shipment: &Shipment, context: &Context) -> Result<Project, Failure> {
    let folder = tempfile::tempdir().cannot("make a folder")?;
    let mut request = request(shipment, context);
    let environment = request.selection.bare_environment(context.targets.profiles())?;
    let mut stack = Stack::new(name(&shipment.name_any())?, environment);
    if !shipment.is_deleted() {
        let secrets = Secrets::of(shipment, context)?;
        request.packages.credentials = Some(secrets.logins(&shipment.spec.pull_secrets).await?);
        for (at, entry) in shipment.spec.packages.iter().enumerate() {
            let dependency = add_parameters(entry, &mut stack, &secrets, folder.path()).await?;
            stack.packages.push((name(&format!("package-{at:03}"))?, dependency));
        }
    }
    let project = load_stack(stack, folder.path(), &request, &context.targets).await?;
    if project.blueprint.needs_local_engine() {
        let message = "a package needs a build or a `prepare` step, and a controller has no Docker engine";
        return Err(Error::refused(message).because(Reason::NoLocalEngine).into());
    }
    Ok(project)
}

fn name(text: &str) -> Result<Name> {
    text.parse().map_err(|why| Error::refused(format!("{text:?} cannot be a name: {why}")))
}

fn request(shipment: &Shipment, context: &Context) -> Request {
    let spec = &shipment.spec;
    let place = Place {
        namespace: shipment.namespace(),
        impersonate: Some(shipment.user()),
        pull_secret: spec.pull_secrets.first().cloned(),
        context: context.request.selection.place.context.clone(),
        ..Place::default()
    };
    Request {
        selection: Selection {
            environment: Some(ENVIRONMENT.into()),
            target: Some(KubeTarget::NAME.into()),
            variant: spec.variant.clone(),
            place,
            ..Selection::default()
        },
        packages: PackageOptions {
            keeps_pins: false,
            pull: spec.pull_policy.into(),
            accept_first: spec.accept_first,
            // Those of the controller's own pod are not the Shipment's to use.
            credentials: Some(json!({ "auths": {} }).to_string()),
        },
        mirrors: context.request.mirrors.clone(),
        ..Request::default()
    }
}

/// A secret parameter becomes a secret of the stack, whose source is a file in `folder`.
async fn add_parameters(entry: &Entry, stack: &mut Stack, secrets: &Secrets, folder: &Path) -> Result<Dependency> {
    let plain = entry.parameters.iter().map(|(name, value)| (name.clone(), Template::text(value, Span::default())));
    let mut parameters: BTreeMap<_, _> = plain.collect();
    for (parameter, SecretKey { name: secret, key }) in &entry.secret_parameters {
        let own = format!("s{}", Digest::of_parts([secret, key]).short(12));
        std::fs::write(folder.join(&own), secrets.read(secret, key).await?).cannot("pass a secret on")?;
        parameters.insert(parameter.clone(), Template::parse(&format!("${{secrets.{own}}}"), Span::default()));
        let source = SecretSource::File(Located::nowhere(own.clone()));
        stack
            .entries
            .secrets
            .insert(name(&own)?, SecretEntry { key: None, source, optional: false, span: Span::default() });
    }
    Ok(Dependency::new(&entry.from, parameters))
}

/// The Secrets that a Shipment's service account may read.
struct Secrets(Api<Secret>);

impl Secrets {
    fn of(shipment: &Shipment, context: &Context) -> Result<Self> {
        let mut config = context.config.clone();
        config.auth_info.impersonate = Some(shipment.user());
        let client = Client::try_from(config).cannot("reach the cluster")?;
        Ok(Self(Api::namespaced(client, &shipment.namespace().unwrap_or_default())))
    }

    async fn read(&self, name: &str, key: &str) -> Result<Vec<u8>> {
        let secret = self.0.get(name).await.cannot(format!("read the Secret {name}"))?;
        let value = secret.data.and_then(|mut data| data.remove(key));
        value.map(|bytes| bytes.0).ok_or_else(|| Error::failed(format!("the Secret {name} has no key {key}")))
    }

    /// A Docker config file with the logins of these Secrets. The first that has a registry wins.
    async fn logins(&self, names: &[String]) -> Result<String> {
        let mut logins = serde_json::Map::new();
        for name in names.iter().rev() {
            let config: Json = serde_json::from_slice(&self.read(name, ".dockerconfigjson").await?).unwrap_or_default();
            // Its `auths` alone: a helper that it named would be a program to run here.
            logins.extend(config["auths"].as_object().cloned().unwrap_or_default());
        }
        Ok(json!({ "auths": logins }).to_string())
    }
}
