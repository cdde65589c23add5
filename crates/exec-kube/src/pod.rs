//! Turns containers' specs into a pod's template, and the ConfigMaps and Secrets that it mounts.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use serde_json::json;
use shipway_exec::{Error, Result, Run};
use shipway_schema::spec::{AmountsSpec, CONFIG_FOLDER, ContainerSpec};
use shipway_schema::{Blob, Digest, Json, Name, Text};

use crate::api::text;
use crate::cluster::{Owner, label, role};
use crate::patch::{merge, part, patch, tidy};

/// A ConfigMap or Secret holds 1 MiB.
const ROOM: usize = (1 << 20) - 1024;
/// The group that may write to a claim, and that every container is in.
const VOLUME_GROUP: u32 = 65532;
const FILES: &str = "shipway-files";

/// What objects are made from, beside a spec.
pub(crate) trait Materials {
    fn digest(&self, bytes: &str) -> Digest;
    fn file(&self, digest: &Digest) -> Result<Blob>;
}

impl Materials for Run<'_> {
    fn digest(&self, bytes: &str) -> Digest {
        Run::digest(self, bytes)
    }
    fn file(&self, digest: &Digest) -> Result<Blob> {
        Run::file(self, digest).cloned()
    }
}

/// Bytes by key, packed into as few objects of one kind as will hold them.
#[derive(Default)]
struct Packs {
    packs: Vec<(usize, BTreeMap<String, String>)>,
}

impl Packs {
    /// Gives the pack's number and the key.
    fn add(&mut self, bytes: &[u8], what: &str) -> Result<(usize, String)> {
        if bytes.len() > ROOM {
            return Err(Error::refused(format!("{what} is larger than the 1 MiB that a cluster can mount"))
                .hint("build it into the image"));
        }
        if self.packs.last().is_none_or(|(size, _)| size + bytes.len() > ROOM) {
            self.packs.push(Default::default());
        }
        let at = self.packs.len() - 1;
        let (size, data) = &mut self.packs[at];
        let key: String = format!("{}-{what}", data.len())
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
            .take(60)
            .collect();
        *size += bytes.len() + 200;
        data.insert(key.clone(), BASE64.encode(bytes));
        Ok((at, key))
    }
}

/// Where some bytes are: in a Secret or not, in which pack, under which key.
type Packed = (bool, usize, String);

pub(crate) struct PodBuilder<'a> {
    owner: &'a Owner,
    name: &'a Name,
    materials: &'a dyn Materials,
    /// The ConfigMaps, then the Secrets.
    packs: [Packs; 2],
    /// The files of the one projected volume: where each is packed, its path there, and its mode.
    files: Vec<(Packed, String, u32)>,
    volumes: BTreeMap<String, Json>,
    architecture: Option<String>,
}

/// Kubernetes expands `$(X)` and `$$` in variables and arguments.
pub(crate) fn escaped(text: &Text) -> String {
    text.expose().replace('$', "$$")
}

fn amounts(amounts: AmountsSpec) -> Json {
    let both = json!({ "cpu": amounts.millicpus.map(|millicpus| format!("{millicpus}m")), "memory": amounts.memory.map(|bytes| bytes.to_string()) });
    if amounts == AmountsSpec::default() { Json::Null } else { both }
}

fn security_context(user: Option<&str>) -> Result<Json> {
    let Some(user) = user else { return Ok(Json::Null) };
    let ids: Option<Vec<u32>> =
        user.splitn(2, ':').map(|id| if id == "root" { Some(0) } else { id.parse().ok() }).collect();
    let ids = ids.ok_or_else(|| {
        Error::refused(format!("a cluster knows a user only by number, not as {user:?}"))
            .hint("write user: UID or UID:GID")
    })?;
    Ok(json!({ "runAsUser": ids[0], "runAsGroup": ids.get(1) }))
}

impl<'a> PodBuilder<'a> {
    pub fn new(owner: &'a Owner, name: &'a Name, materials: &'a dyn Materials) -> Self {
        Self {
            owner,
            name,
            materials,
            packs: Default::default(),
            files: Vec::new(),
            volumes: BTreeMap::new(),
            architecture: None,
        }
    }

    fn pack(&mut self, bytes: &[u8], is_secret: bool, what: &str) -> Result<Packed> {
        let (at, key) = self.packs[usize::from(is_secret)].add(bytes, what)?;
        Ok((is_secret, at, key))
    }

    /// Mounts a file, or a folder of them, that is made of `(path below, bytes, is executable)`.
    pub fn copy(&mut self, target: &str, files: &[(&str, &[u8], bool)], is_secret: bool) -> Result<Json> {
        let root = self.files.len().to_string();
        for (below, bytes, is_executable) in files {
            let slash = if below.is_empty() { "" } else { "/" };
            let packed = self.pack(bytes, is_secret, &format!("{target}{slash}{below}"))?;
            self.files.push((packed, format!("{root}{slash}{below}"), if *is_executable { 0o555 } else { 0o444 }));
        }
        Ok(if files.is_empty() {
            self.mount(target, "empty", json!({ "emptyDir": {} }), true)
        } else {
            json!({ "name": FILES, "mountPath": target, "subPath": root, "readOnly": true })
        })
    }

    /// Mounts of one `key` share their volume.
    pub fn mount(&mut self, target: &str, key: &str, mut source: Json, is_read_only: bool) -> Json {
        let name = format!("shipway-{}", Digest::of(key).short(8));
        source["name"] = name.as_str().into();
        self.volumes.insert(name.clone(), source);
        json!({ "name": name, "mountPath": target, "readOnly": is_read_only.then_some(true) })
    }

    /// `config` is the runtime config, as `KIND/NAME`.
    pub fn container(&mut self, name: &str, spec: &ContainerSpec, config: Option<&Text>) -> Result<Json> {
        let mut mounts = Vec::new();
        if let Some((kind, name)) = config.and_then(|config| config.expose().split_once('/')) {
            let source = if kind == "Secret" {
                json!({ "secret": { "secretName": name } })
            } else {
                json!({ "configMap": { "name": name } })
            };
            mounts.push(self.mount(CONFIG_FOLDER, "config", source, true));
        }
        for (path, volume) in &spec.volumes {
            let claim = volume.name.expose();
            mounts.push(self.mount(
                path,
                &format!("claim {claim}"),
                json!({ "persistentVolumeClaim": { "claimName": claim } }),
                volume.read_only,
            ));
        }
        mounts.extend(spec.temporary.iter().map(|path| self.mount(path, path, json!({ "emptyDir": {} }), false)));
        for (path, tree) in &spec.files {
            let blobs = tree
                .files()
                .into_iter()
                .map(|(below, file)| Ok((below, self.materials.file(&file.digest)?, file.executable)))
                .collect::<Result<Vec<_>>>()?;
            mounts.push(
                self.copy(
                    path,
                    &blobs
                        .iter()
                        .map(|(below, blob, is_executable)| (*below, &*blob.0, *is_executable))
                        .collect::<Vec<_>>(),
                    false,
                )?,
            );
        }
        for (path, text) in &spec.texts {
            mounts.push(self.copy(
                path,
                &[("", text.expose().as_bytes(), false)],
                text.is_secret() || !text.is_known(),
            )?);
        }
        // A runtime mounts in this order, and a folder would hide what was mounted below it.
        mounts.sort_by(|one, other| text(one, "/mountPath").cmp(text(other, "/mountPath")));

        let mut env = Vec::new();
        for (name, value) in &spec.env {
            env.push(if value.is_secret() || !value.is_known() {
                let (_, at, key) = self.pack(value.expose().as_bytes(), true, name)?;
                json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": at, "key": key } } })
            } else {
                json!({ "name": name, "value": escaped(value) })
            });
        }
        let [entrypoint, command] = [&spec.entrypoint, &spec.command]
            .map(|words| words.as_ref().map(|words| words.iter().map(escaped).collect::<Vec<_>>()));
        // Kubernetes takes an empty command for "not set".
        let (entrypoint, command) =
            if entrypoint.as_ref().is_some_and(Vec::is_empty) { (command, None) } else { (entrypoint, command) };
        self.architecture = self
            .architecture
            .take()
            .or_else(|| Some(spec.image.id.expose().strip_prefix("linux/")?.split(' ').next()?.to_owned()));
        let mut container = json!({
        "name": name, "image": spec.image.reference.expose(), "imagePullPolicy": "IfNotPresent", "command": entrypoint, "args": command, "workingDir": spec.workdir, "env": env, "volumeMounts": mounts,
        "securityContext": security_context(spec.user.as_deref())?,
        });
        if spec.limits != AmountsSpec::default() || spec.requests != AmountsSpec::default() {
            container["resources"] = json!({ "limits": amounts(spec.limits), "requests": amounts(spec.requests) });
        }
        Ok(container)
    }

    /// Gives the template, and the objects that it mounts. `spec` has its containers, and `main` the patch for it.
    pub fn finish(
        mut self,
        role: &str,
        mut spec: Json,
        main: &ContainerSpec,
        pull_secret: Option<&str>,
    ) -> (Json, Vec<Json>) {
        let kinds = [("ConfigMap", "files", "binaryData", "configMap"), ("Secret", "secrets", "data", "secret")];
        let (mut contents, mut sources, mut secret_names) = (Vec::new(), Vec::new(), Vec::new());
        for (is_secret, (kind, what, field, source)) in [false, true].into_iter().zip(kinds) {
            for (at, (_, data)) in self.packs[usize::from(is_secret)].packs.iter().enumerate() {
                let name = self
                    .name
                    .join(&format!("{what}-{}", self.materials.digest(&json!([role, data]).to_string()).short(12)))
                    .to_string();
                let mut object =
                    self.owner.object(kind, &name, &[(label::NAME, self.name.as_str()), (label::ROLE, role::CONTENT)]);
                object[field] = json!(data);
                contents.push(object);
                let here = self.files.iter().filter(|((secret, pack, _), ..)| (*secret, *pack) == (is_secret, at));
                let items: Vec<_> =
                    here.map(|((.., key), path, mode)| json!({ "key": key, "path": path, "mode": mode })).collect();
                sources.extend((!items.is_empty()).then(|| json!({ source: { "name": name, "items": items } })));
                secret_names.extend(is_secret.then_some(name));
            }
        }
        if !sources.is_empty() {
            self.volumes.insert(FILES.into(), json!({ "name": FILES, "projected": { "sources": sources } }));
        }
        for list in ["initContainers", "containers"] {
            let variables = spec[list]
                .as_array_mut()
                .into_iter()
                .flatten()
                .filter_map(|container| container["env"].as_array_mut())
                .flatten();
            for name in variables.filter_map(|variable| variable.pointer_mut("/valueFrom/secretKeyRef/name")) {
                if let Some(at) = name.as_u64() {
                    *name = json!(secret_names.get(at as usize));
                }
            }
        }
        let (has_claim, own) =
            (self.volumes.values().any(|volume| !volume["persistentVolumeClaim"].is_null()), part(main, "pod"));
        let has_account = [&own, &own["spec"]].iter().any(|fields| !fields["serviceAccountName"].is_null());
        merge(
            &mut spec,
            &json!({
            "volumes": self.volumes.into_values().collect::<Vec<_>>(),
            // They would put REDIS_PORT=tcp://… and the like into every container.
            "enableServiceLinks": false,
            "automountServiceAccountToken": (!has_account).then_some(false),
            "imagePullSecrets": pull_secret.map(|name| json!([{ "name": name }])),
            "nodeSelector": self.architecture.map(|architecture| json!({ "kubernetes.io/arch": architecture })),
            "securityContext": has_claim.then(|| json!({ "fsGroup": VOLUME_GROUP, "fsGroupChangePolicy": "OnRootMismatch" })),
            }),
        );
        let mut template = json!({ "metadata": { "labels": self.owner.labels(&[(label::NAME, self.name.as_str()), (label::ROLE, role)]) }, "spec": spec });
        tidy(&mut template);
        patch(&mut template, &own);
        (template, contents)
    }
}

/// Applies a container's own patch. It comes last, so that it can change anything.
pub(crate) fn patched(mut container: Json, spec: &ContainerSpec) -> Json {
    let own = part(spec, "container");
    if own.is_object() {
        merge(&mut container, &own);
    }
    container
}
