//! Turns containers' specs into a pod's template, and the ConfigMaps and Secrets that it mounts.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_exec::{Error, Result};
use shipway_schema::spec::{AmountsSpec, CONFIG_FOLDER, ContainerSpec};
use shipway_schema::{Digest, Json, Name, Text, Tree};

use super::config::config_volume;
use super::contents::{ContentKind, Pack, PackEntry, Packs};
use super::image::platform_of;
use super::materials::Materials;
use super::patch::{drop_unset, merge, patch, patch_for, sets_field};
use crate::api::fields::text;
use crate::owner::{ObjectOwner, label, role};

/// The group that may write to a claim, and that every container is in.
const VOLUME_GROUP: u32 = 65532;
/// The one projected volume, which has all of a pod's files.
const FILES_VOLUME: &str = "shipway-files";
const READABLE: u32 = 0o444;
const EXECUTABLE: u32 = 0o555;

pub(super) struct PodTemplate {
    pub template: Json,
    /// The ConfigMaps and Secrets that it mounts.
    pub contents: Vec<Json>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MountMode {
    ReadOnly,
    ReadWrite,
}

struct ProjectedFile {
    entry: PackEntry,
    /// In the projected volume.
    path: String,
    mode: u32,
}

pub(super) struct PodBuilder<'a> {
    owner: &'a ObjectOwner,
    name: &'a Name,
    materials: &'a dyn Materials,
    packs: Packs,
    files: Vec<ProjectedFile>,
    volumes: BTreeMap<String, Json>,
    /// That of the first image that Shipway has built.
    architecture: Option<String>,
}

impl<'a> PodBuilder<'a> {
    pub fn new(owner: &'a ObjectOwner, name: &'a Name, materials: &'a dyn Materials) -> Self {
        Self {
            owner,
            name,
            materials,
            packs: Packs::default(),
            files: Vec::new(),
            volumes: BTreeMap::new(),
            architecture: None,
        }
    }

    /// `config` refers to the runtime config.
    pub fn container(&mut self, name: &str, spec: &ContainerSpec, config: Option<&Text>) -> Result<Json> {
        let mounts = self.mounts(spec, config)?;
        let env = self.env(spec)?;
        let mut command = spec.entrypoint.as_deref().map(escaped_words);
        let mut args = spec.command.as_deref().map(escaped_words);
        // Kubernetes takes an empty command for "not set".
        if command.as_ref().is_some_and(Vec::is_empty) {
            command = args.take();
        }
        if self.architecture.is_none() {
            self.architecture = platform_of(spec.image.id.expose()).strip_prefix("linux/").map(str::to_owned);
        }
        let mut container = json!({
            "name": name,
            "image": spec.image.reference.expose(),
            "imagePullPolicy": "IfNotPresent",
            "command": command,
            "args": args,
            "workingDir": spec.workdir,
            "env": env,
            "volumeMounts": mounts,
            "securityContext": spec.user.as_deref().map(security_context).transpose()?,
        });
        if spec.limits != AmountsSpec::default() || spec.requests != AmountsSpec::default() {
            container["resources"] = json!({ "limits": amounts(spec.limits), "requests": amounts(spec.requests) });
        }
        Ok(container)
    }

    fn mounts(&mut self, spec: &ContainerSpec, config: Option<&Text>) -> Result<Vec<Json>> {
        let mut mounts = Vec::new();
        if let Some(source) = config.and_then(|config| config_volume(config.expose())) {
            mounts.push(self.mount(CONFIG_FOLDER, "config", source, MountMode::ReadOnly));
        }
        for (path, volume) in &spec.volumes {
            let claim = volume.name.expose();
            let source = json!({ "persistentVolumeClaim": { "claimName": claim } });
            let mode = if volume.read_only { MountMode::ReadOnly } else { MountMode::ReadWrite };
            mounts.push(self.mount(path, &format!("claim {claim}"), source, mode));
        }
        for path in &spec.temporary {
            mounts.push(self.mount(path, path, json!({ "emptyDir": {} }), MountMode::ReadWrite));
        }
        for (path, tree) in &spec.files {
            mounts.push(self.mount_tree(path, tree)?);
        }
        for (path, text) in &spec.texts {
            let kind = if may_be_secret(text) { ContentKind::Secret } else { ContentKind::ConfigMap };
            mounts.push(self.mount_text(path, text.expose(), kind)?);
        }
        // A runtime mounts in this order, and a folder would hide what was mounted below it.
        mounts.sort_by(|one, other| text(one, "/mountPath").cmp(text(other, "/mountPath")));
        Ok(mounts)
    }

    fn env(&mut self, spec: &ContainerSpec) -> Result<Vec<Json>> {
        let mut env = Vec::new();
        for (name, value) in &spec.env {
            if may_be_secret(value) {
                // A Secret is named from all that it holds, so its index stands in until `finish`.
                let PackEntry { index, key, .. } =
                    self.packs.add(ContentKind::Secret, name, value.expose().as_bytes())?;
                env.push(json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": index, "key": key } } }));
            } else {
                env.push(json!({ "name": name, "value": escaped(value) }));
            }
        }
        Ok(env)
    }

    /// Mounts of one `key` share their volume.
    pub fn mount(&mut self, target: &str, key: &str, mut source: Json, mode: MountMode) -> Json {
        let name = format!("shipway-{}", Digest::of(key).short(8));
        source["name"] = name.as_str().into();
        self.volumes.insert(name.clone(), source);
        json!({ "name": name, "mountPath": target, "readOnly": (mode == MountMode::ReadOnly).then_some(true) })
    }

    pub fn mount_text(&mut self, target: &str, text: &str, kind: ContentKind) -> Result<Json> {
        let root = self.files.len().to_string();
        let entry = self.packs.add(kind, target, text.as_bytes())?;
        self.files.push(ProjectedFile { entry, path: root.clone(), mode: READABLE });
        Ok(projected_mount(target, &root))
    }

    /// Mounts a file, or a folder of them.
    fn mount_tree(&mut self, target: &str, tree: &Tree) -> Result<Json> {
        let files = tree.files();
        if files.is_empty() {
            return Ok(self.mount(target, "empty", json!({ "emptyDir": {} }), MountMode::ReadOnly));
        }
        let root = self.files.len().to_string();
        for (below, file) in files {
            let suffix = if below.is_empty() { String::new() } else { format!("/{below}") };
            let blob = self.materials.file(&file.digest)?;
            let entry = self.packs.add(ContentKind::ConfigMap, &format!("{target}{suffix}"), &blob.0)?;
            let mode = if file.executable { EXECUTABLE } else { READABLE };
            self.files.push(ProjectedFile { entry, path: format!("{root}{suffix}"), mode });
        }
        Ok(projected_mount(target, &root))
    }

    /// `spec` has the pod's containers, and `main` the patch for it.
    pub fn finish(
        mut self,
        role: &str,
        mut spec: Json,
        main: &ContainerSpec,
        pull_secret: Option<&str>,
    ) -> PodTemplate {
        let config_maps = self.contents(ContentKind::ConfigMap, role);
        let secrets = self.contents(ContentKind::Secret, role);
        name_secrets(&mut spec, &secrets);
        let mut sources = self.projections(ContentKind::ConfigMap, &config_maps);
        sources.extend(self.projections(ContentKind::Secret, &secrets));
        if !sources.is_empty() {
            let volume = json!({ "name": FILES_VOLUME, "projected": { "sources": sources } });
            self.volumes.insert(FILES_VOLUME.into(), volume);
        }

        let own_patch = patch_for(main, "pod");
        let has_account = sets_field(&own_patch, "serviceAccountName");
        let has_claim = self.volumes.values().any(|volume| !volume["persistentVolumeClaim"].is_null());
        let claim_access = json!({ "fsGroup": VOLUME_GROUP, "fsGroupChangePolicy": "OnRootMismatch" });
        let common = json!({
            "volumes": self.volumes.into_values().collect::<Vec<_>>(),
            // They would put REDIS_PORT=tcp://… and the like into every container.
            "enableServiceLinks": false,
            "automountServiceAccountToken": (!has_account).then_some(false),
            "imagePullSecrets": pull_secret.map(|name| json!([{ "name": name }])),
            "nodeSelector": self.architecture.map(|architecture| json!({ "kubernetes.io/arch": architecture })),
            "securityContext": has_claim.then_some(claim_access),
        });
        merge(&mut spec, &common);

        let labels = self.owner.labels(&[(label::NAME, self.name.as_str()), (label::ROLE, role)]);
        let mut template = json!({ "metadata": { "labels": labels }, "spec": spec });
        drop_unset(&mut template);
        patch(&mut template, &own_patch);
        PodTemplate { template, contents: config_maps.into_iter().chain(secrets).collect() }
    }

    /// The objects for the packs of one kind, each named from what it holds.
    fn contents(&self, kind: ContentKind, pod_role: &str) -> Vec<Json> {
        let (kind_name, infix, field) = match kind {
            ContentKind::ConfigMap => ("ConfigMap", "files", "binaryData"),
            ContentKind::Secret => ("Secret", "secrets", "data"),
        };
        let labels = [(label::NAME, self.name.as_str()), (label::ROLE, role::CONTENT)];
        let object = |pack: &Pack| {
            let digest = self.materials.digest(&json!([pod_role, pack.data]).to_string());
            let name = self.name.join(&format!("{infix}-{}", digest.short(12)));
            let mut object = self.owner.object(kind_name, name.as_str(), &labels);
            object[field] = json!(pack.data);
            object
        };
        self.packs.of_kind(kind).iter().map(object).collect()
    }

    /// The sources of the projected volume, for those of the `contents` of one kind that have files.
    fn projections(&self, kind: ContentKind, contents: &[Json]) -> Vec<Json> {
        let field = match kind {
            ContentKind::ConfigMap => "configMap",
            ContentKind::Secret => "secret",
        };
        let mut sources = Vec::new();
        for (index, object) in contents.iter().enumerate() {
            let items: Vec<_> = self
                .files
                .iter()
                .filter(|file| file.entry.kind == kind && file.entry.index == index)
                .map(|file| json!({ "key": file.entry.key, "path": file.path, "mode": file.mode }))
                .collect();
            if !items.is_empty() {
                sources.push(json!({ field: { "name": object["metadata"]["name"], "items": items } }));
            }
        }
        sources
    }
}

/// Replaces the index of a Secret with its name, in each variable of a pod's `spec`.
fn name_secrets(spec: &mut Json, secrets: &[Json]) {
    for list in ["initContainers", "containers"] {
        for container in spec[list].as_array_mut().into_iter().flatten() {
            for variable in container["env"].as_array_mut().into_iter().flatten() {
                if let Some(name) = variable.pointer_mut("/valueFrom/secretKeyRef/name")
                    && let Some(index) = name.as_u64()
                {
                    *name = json!(secrets.get(index as usize).map(|secret| &secret["metadata"]["name"]));
                }
            }
        }
    }
}

fn projected_mount(target: &str, root: &str) -> Json {
    json!({ "name": FILES_VOLUME, "mountPath": target, "subPath": root, "readOnly": true })
}

/// What is not known yet may turn out to be secret.
fn may_be_secret(text: &Text) -> bool {
    text.is_secret() || !text.is_known()
}

/// Kubernetes expands `$(X)` and `$$` in variables and arguments.
fn escaped(text: &Text) -> String {
    text.expose().replace('$', "$$")
}

pub(super) fn escaped_words(words: &[Text]) -> Vec<String> {
    words.iter().map(escaped).collect()
}

fn amounts(amounts: AmountsSpec) -> Json {
    if amounts == AmountsSpec::default() {
        return Json::Null;
    }
    json!({
        "cpu": amounts.millicpus.map(|millicpus| format!("{millicpus}m")),
        "memory": amounts.memory.map(|bytes| bytes.to_string()),
    })
}

fn security_context(user: &str) -> Result<Json> {
    let number = |id: &str| match id {
        "root" => Ok(0),
        _ => id.parse::<u32>().map_err(|_| {
            Error::refused(format!("a cluster knows a user only by number, not as {user:?}"))
                .hint("write user: UID or UID:GID")
        }),
    };
    Ok(match user.split_once(':') {
        Some((uid, gid)) => json!({ "runAsUser": number(uid)?, "runAsGroup": number(gid)? }),
        None => json!({ "runAsUser": number(user)?, "runAsGroup": null }),
    })
}
