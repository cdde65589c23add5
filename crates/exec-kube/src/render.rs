//! A plan as plain objects, for tools that apply them themselves.

use std::collections::{BTreeMap, HashMap};

use data_encoding::BASE64;
use serde::de::DeserializeOwned;
use shipway_exec::{Connection, Error, Rendered, Result, ResultExt};
use shipway_ops::RuntimeConfig;
use shipway_schema::manifest::ObjectSpec;
use shipway_schema::spec::{RuntimeConfigSpec, op_type, output};
use shipway_schema::{
    Blob, Digest, Json, Lookup, Need, Op, OpId, Output, Outputs, Plan, Resolved, Secret, Site, UNKNOWN, reveal,
};

use crate::api::{name, text};
use crate::cluster::Owner;
use crate::image::{self, mirrored, pushed_name};
use crate::object;
use crate::pod::Materials;
use crate::workloads::{Maker, claim, runtime_config};

const PLATFORM: &str = "linux/amd64";

struct Renderer<'a> {
    connection: &'a Connection,
    plan: &'a Plan,
    secrets: Option<&'a BTreeMap<String, Option<Secret>>>,
    owner: Owner,
    outputs: HashMap<OpId, Outputs>,
    rendered: Rendered,
}

impl shipway_schema::Scope for Renderer<'_> {
    fn output(&self, need: &Need) -> Lookup {
        self.outputs
            .get(&need.op)
            .and_then(|outputs| outputs.get(&need.name))
            .cloned()
            .map_or(Lookup::Unknown, Lookup::Found)
    }

    fn secret(&self, name: &str) -> Lookup {
        match self.secrets.and_then(|secrets| secrets.get(name)) {
            Some(Some(secret)) => Lookup::Found(Output::secret(secret.expose())),
            Some(None) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }
}

impl Materials for Renderer<'_> {
    fn digest(&self, bytes: &str) -> Digest {
        Digest::of(bytes)
    }

    fn file(&self, digest: &Digest) -> Result<Blob> {
        self.plan.files.get(digest).cloned().ok_or_else(|| Error::failed(format!("the plan lacks the file {digest}")))
    }
}

pub(crate) fn render(
    connection: &Connection,
    plan: &Plan,
    secrets: Option<&BTreeMap<String, Option<Secret>>>,
) -> Result<Rendered> {
    let mut renderer = Renderer {
        connection,
        plan,
        secrets,
        owner: Owner::new(connection),
        outputs: HashMap::new(),
        rendered: Rendered::default(),
    };
    for op in &plan.ops {
        let outputs = renderer.op(op, &Resolved::new(&op.spec, &renderer).spec)?;
        renderer.outputs.insert(op.id.clone(), outputs);
    }
    if plan.ops.iter().any(|op| {
        op.op_type != op_type::APPLY_OBJECT
            && op.after.iter().any(|after| !after.category.is_op(&OpId::network()))
            && op.id.is_entry()
    }) {
        renderer.rendered.notes.push("plain objects have no order, so nothing waits for what it requires".into());
    }
    Ok(renderer.rendered)
}

fn read<T: DeserializeOwned>(spec: &Json) -> Result<T> {
    T::deserialize(spec).cannot("read an op's spec")
}

impl Renderer<'_> {
    fn op(&mut self, op: &Op, spec: &Json) -> Result<Outputs> {
        let named = |name: &str| -> Outputs {
            [output::NAME, output::INSTANCE].map(|key| (key.to_owned(), Output::plain(name))).into()
        };
        let maker = Maker {
            owner: &self.owner,
            materials: self,
            pull_secret: self.connection.place.pull_secret.as_deref(),
            can_drain: true,
        };
        let (mut objects, mut outputs, mut note) = (Vec::new(), Outputs::new(), None);
        match op.op_type.as_str() {
            op_type::ENSURE_IMAGE => {
                let name = mirrored(self.connection, text(spec, "/reference"));
                outputs = image::outputs(&name, &name);
            }
            op_type::BUILD_IMAGE => {
                let name = pushed_name(self.connection, &read(spec)?, PLATFORM)?;
                (outputs, note) = (image::outputs(&name, ""), Some(format!("build it and push it as {name}")));
            }
            op_type::ENSURE_VOLUME => {
                objects.push(claim(&self.owner, &read(spec)?));
                outputs = named(text(spec, "/name"));
            }
            op_type::ENSURE_RUNTIME_CONFIG => {
                let spec: RuntimeConfigSpec = read(spec)?;
                let mut config = RuntimeConfig::named_by(&spec, Digest::of);
                config.holds_secret |= has_unknown(&spec.resources);
                let (object, name) = runtime_config(&self.owner, &spec.name, &config);
                (objects, outputs) = (vec![object], named(&name));
            }
            op_type::ENSURE_SERVICE => {
                let made = maker.service(&read(spec)?)?;
                objects = [made.contents, vec![made.workload], made.routes].concat();
            }
            op_type::RUN_JOB => {
                let (made, is_manual) =
                    (maker.job(&read(spec)?)?, spec["manual"] == true || !spec["schedule"].is_null());
                objects = [made.contents, made.routes, Vec::from_iter((!is_manual).then_some(made.workload))].concat();
            }
            op_type::APPLY_OBJECT => {
                let spec: ObjectSpec = read(spec)?;
                let mut object = object::body(&spec);
                // A kind that has no namespaces ignores one.
                if !["Namespace", "PersistentVolume", "CustomResourceDefinition"].contains(&text(&object, "/kind"))
                    && !text(&object, "/kind").starts_with("Cluster")
                {
                    object["metadata"]["namespace"] = spec.namespace.into();
                }
                note = (op.site == Site::Infra)
                    .then(|| "it is of the infra layer; --layers prints each layer apart".to_owned());
                objects.push(object);
            }
            op_type::ENSURE_NAMESPACE => objects.push(self.owner.object("Namespace", text(spec, "/name"), &[])),
            op_type::CAPTURE_SERVER_CONFIG => outputs = [(output::SERVER.into(), Output::plain(spec.clone()))].into(),
            op_type::INVOKE_PROVIDER => {
                let known = spec["outputs"].as_object().into_iter().flatten().filter(|(_, value)| !has_unknown(value));
                outputs = known
                    .map(|(name, value)| {
                        (
                            name.clone(),
                            Output {
                                secret: reveal(value).secret || text(&spec["types"][name], "").starts_with("secret"),
                                ..reveal(value)
                            },
                        )
                    })
                    .collect();
                note = (!spec["ensure"].is_null())
                    .then(|| "its provider's step makes it, and only `shipway up` runs that".to_owned());
            }
            op_type::ENSURE_NETWORK | op_type::CAPTURE_OUTPUT | op_type::ENSURE_SECRET => {}
            _ => note = Some("only `shipway up` carries it out".to_owned()),
        }
        self.rendered.notes.extend(note.map(|note| format!("{}: {note}", op.description)));
        objects.into_iter().for_each(|object| self.add(object, op));
        Ok(outputs)
    }

    fn add(&mut self, mut object: Json, op: &Op) {
        if op.op_type != op_type::APPLY_OBJECT && object["kind"] != "Namespace" {
            object["metadata"]["namespace"] = self.owner.home.as_str().into();
        }
        let (title, data) = (
            format!("{} {}", text(&object, "/kind"), name(&object)),
            object["data"].as_object().cloned().unwrap_or_default(),
        );
        let is_unknown = |value: &Json| {
            BASE64
                .decode(text(value, "").as_bytes())
                .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&UNKNOWN[1..]))
        };
        if has_unknown(&object)
            || object["kind"] == "Secret" && data.values().any(is_unknown)
            || object["kind"] == "Secret" && self.secrets.is_none()
        {
            let why = if object["kind"] == "Secret" && self.secrets.is_none() {
                "--reveal prints it, unless only a deploy will tell its values"
            } else {
                "only a deploy will tell its values"
            };
            let keys = if data.is_empty() {
                String::new()
            } else {
                format!(" with the keys {}", data.keys().cloned().collect::<Vec<_>>().join(", "))
            };
            return self.rendered.notes.push(format!("{title}{keys} is left out: {why}"));
        }
        self.rendered.documents.push(object);
    }
}

fn has_unknown(value: &Json) -> bool {
    value.to_string().contains(&UNKNOWN[1..])
}
