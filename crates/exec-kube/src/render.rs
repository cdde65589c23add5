//! A plan as plain objects, for tools that apply them themselves.

use std::collections::HashMap;

use data_encoding::BASE64;
use serde::de::DeserializeOwned;
use shipway_exec::{Connection, Error, Rendered, Result, ResultExt};
use shipway_ops::RuntimeConfig;
use shipway_schema::manifest::{NamespaceSpec, ObjectSpec};
use shipway_schema::spec::{
    BaseType, BuildSpec, ImageSpec, JobSpec, ProviderSpec, RuntimeConfigSpec, ServiceSpec, VolumeSpec, op_type, output,
};
use shipway_schema::{
    Blob, Digest, Json, Lookup, Need, Op, OpId, Output, Outputs, Plan, Resolved, Scope, SecretValues, Site, UNKNOWN,
    reveal,
};

use crate::api::fields::{kind, title};
use crate::make::image::{self, mirrored, pushed_name};
use crate::make::{
    JobObjects, Materials, ServiceObjects, WorkloadMaker, claim, config_reference, manifest, runtime_config,
};
use crate::owner::ObjectOwner;

/// With no cluster to ask, images are named for this one.
const PLATFORM: &str = "linux/amd64";

pub(crate) fn render(connection: &Connection, plan: &Plan, secrets: Option<&SecretValues>) -> Result<Rendered> {
    let renderer = Renderer { connection, plan, owner: ObjectOwner::new(connection) };
    let mut known = KnownValues { secrets, outputs: HashMap::new() };
    let mut rendered = Rendered::default();
    for op in &plan.ops {
        let RenderedOp { objects, outputs, note } = renderer.op(op, &Resolved::new(&op.spec, &known).spec)?;
        known.outputs.insert(op.id.clone(), outputs);
        if let Some(note) = note {
            rendered.notes.push(format!("{}: {note}", op.description));
        }
        for object in objects {
            match why_left_out(&object, secrets) {
                Some(why) => rendered.notes.push(format!("{} is left out: {why}", title_with_keys(&object))),
                None => rendered.documents.push(object),
            }
        }
    }
    if plan.ops.iter().any(waits_for_another) {
        rendered.notes.push("plain objects have no order, so nothing waits for what it requires".into());
    }
    Ok(rendered)
}

fn waits_for_another(op: &Op) -> bool {
    op.op_type != op_type::APPLY_OBJECT
        && op.id.is_entry()
        && op.after.iter().any(|after| !after.category.is_op(&OpId::network()))
}

/// What references can be resolved to with no deploy.
struct KnownValues<'a> {
    /// `None` unless they are to be revealed.
    secrets: Option<&'a SecretValues>,
    outputs: HashMap<OpId, Outputs>,
}

impl Scope for KnownValues<'_> {
    fn output(&self, need: &Need) -> Lookup {
        let output = self.outputs.get(&need.op).and_then(|outputs| outputs.get(&need.name));
        output.cloned().map_or(Lookup::Unknown, Lookup::Found)
    }

    fn secret(&self, name: &str) -> Lookup {
        match self.secrets.and_then(|secrets| secrets.get(name)) {
            Some(Some(secret)) => Lookup::Found(Output::secret(secret.expose())),
            Some(None) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }
}

/// What one op comes to.
#[derive(Default)]
struct RenderedOp {
    objects: Vec<Json>,
    outputs: Outputs,
    /// What the objects leave undone.
    note: Option<String>,
}

impl RenderedOp {
    fn of_objects(objects: Vec<Json>) -> Self {
        Self { objects, ..Self::default() }
    }

    fn of_outputs(outputs: Outputs) -> Self {
        Self { outputs, ..Self::default() }
    }
}

struct Renderer<'a> {
    connection: &'a Connection,
    plan: &'a Plan,
    owner: ObjectOwner,
}

impl Materials for Renderer<'_> {
    fn digest(&self, bytes: &str) -> Digest {
        Digest::of(bytes)
    }

    fn file(&self, digest: &Digest) -> Result<Blob> {
        self.plan.files.get(digest).cloned().ok_or_else(|| Error::failed(format!("the plan lacks the file {digest}")))
    }
}

impl Renderer<'_> {
    /// `spec` is that of `op`, resolved.
    fn op(&self, op: &Op, spec: &Json) -> Result<RenderedOp> {
        Ok(match op.op_type.as_str() {
            op_type::ENSURE_IMAGE => self.image(&read(spec)?),
            op_type::BUILD_IMAGE => self.build(&read(spec)?)?,
            op_type::ENSURE_VOLUME => self.volume(&read(spec)?),
            op_type::ENSURE_RUNTIME_CONFIG => self.config(&read(spec)?),
            op_type::ENSURE_SERVICE => self.service(&read(spec)?)?,
            op_type::RUN_JOB => self.job(&read(spec)?)?,
            op_type::ENSURE_NAMESPACE => self.namespace(&read(spec)?),
            op_type::APPLY_OBJECT => object(read(spec)?, op.site),
            op_type::INVOKE_PROVIDER => resource(&read(spec)?),
            op_type::CAPTURE_SERVER_CONFIG => {
                RenderedOp::of_outputs([(output::SERVER.into(), Output::plain(spec.clone()))].into())
            }
            op_type::ENSURE_NETWORK | op_type::CAPTURE_OUTPUT | op_type::ENSURE_SECRET => RenderedOp::default(),
            _ => RenderedOp { note: Some("only `shipway up` carries it out".into()), ..RenderedOp::default() },
        })
    }

    fn image(&self, spec: &ImageSpec) -> RenderedOp {
        let name = mirrored(self.connection, &spec.reference);
        RenderedOp::of_outputs(image::outputs(&name, &name))
    }

    fn build(&self, spec: &BuildSpec) -> Result<RenderedOp> {
        let name = pushed_name(self.connection, spec, PLATFORM)?;
        let note = Some(format!("build it and push it as {name}"));
        Ok(RenderedOp { note, ..RenderedOp::of_outputs(image::outputs(&name, "")) })
    }

    fn volume(&self, spec: &VolumeSpec) -> RenderedOp {
        RenderedOp { outputs: named(spec.name.as_str()), ..self.at_home([claim(&self.owner, spec)]) }
    }

    fn config(&self, spec: &RuntimeConfigSpec) -> RenderedOp {
        let mut config = RuntimeConfig::named_by(spec, Digest::of);
        config.holds_secret |= has_unknown(&spec.resources);
        let object = runtime_config(&self.owner, &spec.name, &config);
        RenderedOp { outputs: named(&config_reference(&config)), ..self.at_home([object]) }
    }

    fn service(&self, spec: &ServiceSpec) -> Result<RenderedOp> {
        let ServiceObjects { contents, workload, routes } = self.maker().service(spec)?;
        Ok(self.at_home(contents.into_iter().chain([workload]).chain(routes)))
    }

    fn job(&self, spec: &JobSpec) -> Result<RenderedOp> {
        let JobObjects { contents: mut objects, job, cron_job } = self.maker().job(spec)?;
        match cron_job {
            Some(cron_job) => objects.push(cron_job),
            None if spec.manual => {}
            None => objects.push(job),
        }
        Ok(self.at_home(objects))
    }

    fn namespace(&self, spec: &NamespaceSpec) -> RenderedOp {
        RenderedOp::of_objects(vec![self.owner.object("Namespace", &spec.name, &[])])
    }

    fn maker(&self) -> WorkloadMaker<'_> {
        let pull_secret = self.connection.place.pull_secret.as_deref();
        WorkloadMaker { owner: &self.owner, materials: self, pull_secret, can_drain: true }
    }

    /// Puts objects in the deployment's namespace.
    fn at_home(&self, objects: impl IntoIterator<Item = Json>) -> RenderedOp {
        let mut objects = Vec::from_iter(objects);
        for object in &mut objects {
            object["metadata"]["namespace"] = self.owner.home.as_str().into();
        }
        RenderedOp::of_objects(objects)
    }
}

fn read<T: DeserializeOwned>(spec: &Json) -> Result<T> {
    T::deserialize(spec).cannot("read an op's spec")
}

fn named(name: &str) -> Outputs {
    [output::NAME, output::INSTANCE].map(|key| (key.to_owned(), Output::plain(name))).into()
}

fn object(spec: ObjectSpec, site: Site) -> RenderedOp {
    let mut object = manifest(&spec);
    // This is a guess, and a harmless one: a kind that has no namespaces ignores one.
    let is_cluster_wide = matches!(kind(&object), "Namespace" | "PersistentVolume" | "CustomResourceDefinition")
        || kind(&object).starts_with("Cluster");
    if !is_cluster_wide {
        object["metadata"]["namespace"] = spec.namespace.into();
    }
    let note = (site == Site::Infra).then(|| "it is of the infra layer; --layers prints each layer apart".to_owned());
    RenderedOp { note, ..RenderedOp::of_objects(vec![object]) }
}

/// Gives those of a resource's outputs that need no step.
fn resource(spec: &ProviderSpec) -> RenderedOp {
    let mut outputs = Outputs::new();
    for (name, value) in spec.outputs.iter().filter(|(_, value)| !has_unknown(value)) {
        let mut output = reveal(value);
        output.secret |= spec.types.get(name).is_some_and(|declared| declared.base == BaseType::Secret);
        outputs.insert(name.clone(), output);
    }
    let note =
        spec.ensure.is_some().then(|| "its provider's step makes it, and only `shipway up` runs that".to_owned());
    RenderedOp { note, ..RenderedOp::of_outputs(outputs) }
}

fn why_left_out(object: &Json, secrets: Option<&SecretValues>) -> Option<&'static str> {
    let is_secret = kind(object) == "Secret";
    if is_secret && secrets.is_none() {
        return Some("--reveal prints it, unless only a deploy will tell its values");
    }
    let mut data = object["data"].as_object().into_iter().flat_map(|data| data.values());
    let is_unknown = has_unknown(object) || (is_secret && data.any(encodes_unknown));
    is_unknown.then_some("only a deploy will tell its values")
}

fn title_with_keys(object: &Json) -> String {
    let keys: Vec<_> = object["data"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
    if keys.is_empty() { title(object) } else { format!("{} with the keys {}", title(object), keys.join(", ")) }
}

/// JSON escapes the control character that the placeholder starts with, so only the rest is looked for.
fn has_placeholder(text: &str) -> bool {
    text.contains(&UNKNOWN[1..])
}

fn has_unknown(value: &Json) -> bool {
    has_placeholder(&value.to_string())
}

fn encodes_unknown(base64: &Json) -> bool {
    let decoded = BASE64.decode(base64.as_str().unwrap_or_default().as_bytes());
    decoded.is_ok_and(|bytes| has_placeholder(&String::from_utf8_lossy(&bytes)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_printed_only_when_it_is_asked_for_and_known() {
        let secret = |value: &str| json!({ "kind": "Secret", "data": { "key": BASE64.encode(value.as_bytes()) } });
        let revealed = SecretValues::default();
        assert_eq!(why_left_out(&secret("known"), Some(&revealed)), None);
        assert!(why_left_out(&secret("known"), None).is_some());
        assert_eq!(why_left_out(&secret(UNKNOWN), Some(&revealed)), Some("only a deploy will tell its values"));
    }
}
