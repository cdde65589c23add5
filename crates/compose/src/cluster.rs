//! What a Compose service comes to on a cluster, and what cannot carry over.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use shipway_schema::{Json, Name};

use crate::service::PASSED;
use crate::translate::{Translator, literal, tidy};
use crate::{fields, is_true, items, text};

const DATA_FOLDERS: [&str; 6] =
    ["/var/lib/", "/data/", "/bitnami/", "/var/opt/", "/usr/share/elasticsearch/data/", "/opt/data/"];

impl Translator<'_> {
    pub fn on_a_cluster(&mut self, written: &str, name: &str, service: &Json, serves: bool, entry: &mut Json) {
        let path = format!("services/{written}");
        let hosts: BTreeSet<_> = fields(&service["networks"])
            .flat_map(|(_, network)| self.aliases(written, service, network))
            .filter(|host| !host.eq_ignore_ascii_case(name))
            .collect();
        for host in hosts {
            if let Some(caller) = self.survey.caller(&host, written) {
                self.refuse(
                    &path,
                    format!("the settings of {caller} call it {host:?}, and on a cluster its only name is {name:?}"),
                    &format!("write {name} there"),
                );
            } else {
                self.notice(&path, format!("on a cluster its only name is {name:?}, and not {host:?} too"));
            }
        }
        for key in
            ["devices", "network_mode"].into_iter().filter(|key| !service[key].is_null() && service[key] != "bridge")
        {
            self.refuse(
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
            self.notice(
                &format!("{path}/{key}"),
                format!("`{key}` applies to Docker; after `shipway import`, a `kube` block can say the like"),
            );
        }
        if !text(&service["user"]).split(':').all(|id| id.is_empty() || id == "root" || id.parse::<u32>().is_ok()) {
            self.refuse(&format!("{path}/user"), "a cluster knows a user only by number", "write UID or UID:GID");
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
        if fields(&block).next().is_some() {
            entry["kube"] = block;
        }
    }

    fn temporary(&mut self, place: &str, target: &str, entry: &mut Json) {
        entry["mounts"][literal(target)] = json!({ "temporary": true });
        self.notice(place, format!("{target} is an empty folder on the node's disk, and not in memory"));
    }

    /// Any mount but one of the project's own volumes.
    pub fn mount_on_a_cluster(&mut self, place: &str, service: &Json, mount: &Json, entry: &mut Json) {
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
                self.notice(place, format!("the volume at {target} has no name, and is left out"))
            }
            "volume" => self.refuse(
                place,
                format!("the volume at {target} is not one of the project's own, so its data would not last"),
                "give it a name under `volumes`",
            ),
            _ if ["/etc/localtime", "/etc/timezone"].contains(&target) => {
                self.notice(place, format!("{target} is left out; set TZ"))
            }
            _ if ["/var/run", "/run", "/proc", "/sys", "/dev"].iter().any(|system| source.starts_with(system))
                || source.parent().is_none() =>
            {
                self.refuse(
                    place,
                    format!("{target} is a part of the machine that Docker runs on"),
                    "remove it for the cluster, with a second -f file",
                )
            }
            _ if !source.is_file() && !has_files || is_data && !is_true(&mount["read_only"]) => self.refuse(
                place,
                format!("{target} is a place on this machine that the app would write to, and its data would be lost"),
                "use a named volume, or add :ro if it is only read",
            ),
            _ if is_built_in && !is_true(&mount["read_only"]) => {
                self.notice(place, format!("{target} is left out, since the image is built from that folder"))
            }
            // A copied file is in a ConfigMap.
            _ if source.is_file() && source.to_string_lossy().ends_with(".env") => {
                let own = self.name(
                    "secrets",
                    &self.relative(&mount["source"]).replace(['.', '/'], " ").trim().replace(' ', "-"),
                );
                self.stack["secrets"][&own] = json!({ "file": literal(&self.relative(&mount["source"])) });
                entry["mounts"][literal(target)] = json!({ "secret": own });
            }
            _ if source.join(".env").is_file() => self.refuse(
                place,
                format!("{target} would be copied with its .env, which may hold secrets"),
                "mount the folders below it, and the .env by itself",
            ),
            _ => {
                entry["mounts"][literal(target)] = json!({ "file": literal(&self.relative(&mount["source"])) });
                if !is_true(&mount["read_only"]) {
                    self.notice(
                        place,
                        format!("{target} is copied in, and is read-only; if the app writes there, use a named volume"),
                    );
                }
            }
        }
    }
}
