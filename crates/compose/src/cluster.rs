//! What a Compose service comes to on a cluster, and what cannot carry over.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use shipway_schema::{Json, Name, TargetProfile};

use crate::draft::Draft;
use crate::keys::PASSED;
use crate::report::Report;
use crate::survey::Survey;
use crate::values::{literal, tidy};
use crate::{Model, fields, is_true, items, text};

const DATA_FOLDERS: [&str; 6] =
    ["/var/lib/", "/data/", "/bitnami/", "/var/opt/", "/usr/share/elasticsearch/data/", "/opt/data/"];

/// Adapts services to a target that does not take Compose's keys.
pub(crate) struct ClusterAdapter<'a, 'm> {
    pub model: &'m Model,
    pub target: &'a TargetProfile,
    pub draft: &'a mut Draft<'m>,
    pub report: &'a mut Report<'m>,
}

impl ClusterAdapter<'_, '_> {
    /// On a cluster a service has one host name: `name`, which is the stack's for Compose's `written`.
    pub fn check_host_names(&mut self, survey: &Survey, written: &str, name: &str, service: &Json) {
        let path = format!("services/{written}");
        let hosts: BTreeSet<_> = fields(&service["networks"])
            .flat_map(|(_, network)| survey.aliases(written, service, network))
            .filter(|host| !host.eq_ignore_ascii_case(name))
            .collect();
        for host in hosts {
            if let Some(caller) = survey.caller(&host, written) {
                self.report.refuse(
                    &path,
                    format!("the settings of {caller} call it {host:?}, and on a cluster its only name is {name:?}"),
                    &format!("write {name} there"),
                );
            } else {
                self.report.notice(&path, format!("on a cluster its only name is {name:?}, and not {host:?} too"));
            }
        }
    }

    pub fn adapt_keys(&mut self, path: &str, service: &Json, serves: bool, entry: &mut Json) {
        for key in
            ["devices", "network_mode"].into_iter().filter(|key| !service[key].is_null() && service[key] != "bridge")
        {
            self.report.refuse(
                &format!("{path}/{key}"),
                format!("`{key}` needs the machine that Docker runs on"),
                "remove it for the cluster, with a second -f file",
            );
        }
        let carried = ["cap_add", "cap_drop", "privileged", "read_only", "tmpfs", "hostname", "devices"];
        for key in PASSED
            .into_iter()
            .chain(["tty", "stdin_open"])
            .filter(|key| !service[key].is_null() && !carried.contains(key))
        {
            self.report.notice(
                &format!("{path}/{key}"),
                format!(
                    "`{key}` applies to Docker; after `shipway import`, a `{}` block can say the like",
                    self.target.name
                ),
            );
        }
        if !text(&service["user"]).split(':').all(|id| id.is_empty() || id == "root" || id.parse::<u32>().is_ok()) {
            self.report.refuse(
                &format!("{path}/user"),
                "a cluster knows a user only by number",
                "write UID or UID:GID",
            );
        }
        for folder in items(&service["tmpfs"]).iter().filter_map(|folder| text(folder).split(':').next()) {
            self.temporary(&format!("{path}/tmpfs"), folder, entry);
        }
        let flag = |key: &str| is_true(&service[key]).then_some(true);
        let block = tidy(json!({
        "container": { "securityContext": { "privileged": flag("privileged"), "readOnlyRootFilesystem": flag("read_only"), "capabilities": { "add": service["cap_add"], "drop": service["cap_drop"] } } },
        "pod": { "hostname": service["hostname"].as_str().filter(|name| name.parse::<Name>().is_ok()) },
        // As on Docker, its name leads to it on any port, and from the moment that it runs.
        "service": serves.then(|| json!({ "clusterIP": "None", "publishNotReadyAddresses": true })),
        }));
        // The block patches Kubernetes objects, which mean nothing to a target that applies none.
        if self.target.capabilities.applies_objects && fields(&block).next().is_some() {
            entry[self.target.name] = block;
        }
    }

    fn temporary(&mut self, place: &str, target: &str, entry: &mut Json) {
        entry["mounts"][literal(target)] = json!({ "temporary": true });
        self.report.notice(place, format!("{target} is an empty folder on the node's disk, and not in memory"));
    }

    /// Any mount but one of the project's own volumes.
    pub fn adapt_mount(&mut self, place: &str, service: &Json, mount: &Json, entry: &mut Json) {
        let (source, target) = (Path::new(text(&mount["source"])), text(&mount["target"]));
        let is_data = DATA_FOLDERS.iter().any(|folder| format!("{target}/").starts_with(folder));
        let has_files = std::fs::read_dir(source).is_ok_and(|mut found| {
            found.any(|one| one.is_ok_and(|one| !one.file_name().as_encoded_bytes().starts_with(b".")))
        });
        let is_built_in =
            source.is_dir() && service["build"]["context"].as_str().is_some_and(|context| source == Path::new(context));
        match text(&mount["type"]) {
            "tmpfs" => self.temporary(place, target, entry),
            "volume" if mount["source"].is_null() && !is_data => {
                self.report.notice(place, format!("the volume at {target} has no name, and is left out"))
            }
            "volume" => self.report.refuse(
                place,
                format!("the volume at {target} is not one of the project's own, so its data would not last"),
                "give it a name under `volumes`",
            ),
            _ if ["/etc/localtime", "/etc/timezone"].contains(&target) => {
                self.report.notice(place, format!("{target} is left out; set TZ"))
            }
            _ if ["/var/run", "/run", "/proc", "/sys", "/dev"].iter().any(|system| source.starts_with(system))
                || source.parent().is_none() =>
            {
                self.report.refuse(
                    place,
                    format!("{target} is a part of the machine that Docker runs on"),
                    "remove it for the cluster, with a second -f file",
                )
            }
            _ if !source.is_file() && !has_files || is_data && !is_true(&mount["read_only"]) => self.report.refuse(
                place,
                format!("{target} is a place on this machine that the app would write to, and its data would be lost"),
                "use a named volume, or add :ro if it is only read",
            ),
            _ if is_built_in && !is_true(&mount["read_only"]) => {
                self.report.notice(place, format!("{target} is left out, since the image is built from that folder"))
            }
            // A copied file is in a ConfigMap.
            _ if source.is_file() && source.to_string_lossy().ends_with(".env") => {
                let own = self.draft.name(
                    "secrets",
                    &self.model.relative(&mount["source"]).replace(['.', '/'], " ").trim().replace(' ', "-"),
                );
                self.draft.stack["secrets"][&own] = json!({ "file": literal(&self.model.relative(&mount["source"])) });
                entry["mounts"][literal(target)] = json!({ "secret": own });
            }
            _ if source.join(".env").is_file() => self.report.refuse(
                place,
                format!("{target} would be copied with its .env, which may hold secrets"),
                "mount the folders below it, and the .env by itself",
            ),
            _ => {
                entry["mounts"][literal(target)] = json!({ "file": literal(&self.model.relative(&mount["source"])) });
                if !is_true(&mount["read_only"]) {
                    self.report.notice(
                        place,
                        format!("{target} is copied in, and is read-only; if the app writes there, use a named volume"),
                    );
                }
            }
        }
    }
}
