//! One Compose service, as a service or a job.

use std::path::Path;

use serde_json::json;
use shipway_schema::{Json, Name, nearest, units};

use crate::forms::absolute;
use crate::translate::{Translator, is_external, literal, tidy};
use crate::{fields, is_true, items, text};

/// Keys that mean the same in a `docker` block.
pub(crate) const PASSED: [&str; 19] = [
    "cap_add",
    "cap_drop",
    "devices",
    "dns",
    "extra_hosts",
    "group_add",
    "hostname",
    "init",
    "labels",
    "logging",
    "pids_limit",
    "privileged",
    "read_only",
    "security_opt",
    "shm_size",
    "stop_signal",
    "sysctls",
    "tmpfs",
    "ulimits",
];
const TRANSLATED: [&str; 33] = [
    "build",
    "command",
    "configs",
    "container_name",
    "cpus",
    "depends_on",
    "deploy",
    "entrypoint",
    "env_file",
    "environment",
    "expose",
    "healthcheck",
    "image",
    "links",
    "mem_limit",
    "mem_reservation",
    "network_mode",
    "networks",
    "platform",
    "ports",
    "profiles",
    "pull_policy",
    "restart",
    "scale",
    "secrets",
    "stdin_open",
    "stop_grace_period",
    "tty",
    "user",
    "volumes",
    "working_dir",
    "extends",
    "volumes_from",
];
/// Compose's other keys. The app runs without them.
const HARMLESS: [&str; 34] = [
    "annotations",
    "attach",
    "blkio_config",
    "cgroup",
    "cgroup_parent",
    "cpu_count",
    "cpu_percent",
    "cpu_period",
    "cpu_quota",
    "cpu_rt_period",
    "cpu_rt_runtime",
    "cpu_shares",
    "cpuset",
    "credential_spec",
    "develop",
    "dns_opt",
    "dns_search",
    "domainname",
    "external_links",
    "isolation",
    "label_file",
    "mac_address",
    "mem_swappiness",
    "memswap_limit",
    "oom_kill_disable",
    "oom_score_adj",
    "storage_opt",
    "uts",
    "userns_mode",
    "device_cgroup_rules",
    "ipc",
    "pid",
    "runtime",
    "gpus",
];

fn literals(value: &Json) -> Json {
    match value {
        Json::String(text) => literal(text).into(),
        Json::Array(list) => list.iter().map(literals).collect(),
        Json::Object(map) => map.iter().map(|(key, value)| (key, literals(value))).collect(),
        other => other.clone(),
    }
}

/// Docker's sizes count in powers of 1024, however the unit is spelled.
fn size(written: &Json) -> Option<String> {
    let lower = written.as_str()?.to_lowercase();
    let bare = lower.trim_end_matches(['b', 'i']);
    Some(
        bare.strip_suffix(['k', 'm', 'g', 't'])
            .map_or(bare.to_owned(), |number| format!("{}{}i", number.trim(), bare[number.len()..].to_uppercase())),
    )
}

impl Translator<'_> {
    /// One that another awaits to completion is a job.
    fn kind(&self, name: &str) -> &'static str {
        if self.survey.jobs.contains(name) { "jobs" } else { "services" }
    }

    pub fn service(&mut self, written: &str, service: &Json) {
        let (path, kind, name) = (format!("services/{written}"), self.kind(written), self.name("services", written));
        self.unknown_keys(&path, service);
        for address in fields(&service["networks"]).filter_map(|(_, network)| network["ipv4_address"].as_str()) {
            if let Some(caller) = self.survey.caller(address, written) {
                self.refuse(
                    &format!("{path}/networks"),
                    format!("the settings of {caller} have its address, and it gets no fixed one"),
                    &format!("write {name} there"),
                );
            }
        }
        let (resources, build) = (&service["deploy"]["resources"], &service["build"]);
        let either = |one: &Json, other: &Json| if one.is_null() { other.clone() } else { one.clone() };
        let mut entry = tidy(literals(&json!({
        "image": build.is_null().then_some(&service["image"]),
        "build": build.is_object().then(|| json!({ "context": self.relative(&build["context"]), "dockerfile": (build["dockerfile"] != "Dockerfile").then_some(&build["dockerfile"]), "target": build["target"], "args": build["args"] })),
        "platform": service["platform"], "entrypoint": service["entrypoint"], "command": service["command"], "workdir": service["working_dir"],
        "user": (service["user"] != "").then_some(&service["user"]), "stopTimeout": service["stop_grace_period"],
        "limits": { "cpu": either(&resources["limits"]["cpus"], &service["cpus"]), "memory": size(&either(&resources["limits"]["memory"], &service["mem_limit"])) },
        "requests": { "cpu": resources["reservations"]["cpus"], "memory": size(&either(&resources["reservations"]["memory"], &service["mem_reservation"])) },
        "replicas": (kind == "services").then(|| either(&service["deploy"]["replicas"], &service["scale"])),
        })));
        for (key, value) in fields(&service["environment"]) {
            entry["env"][key] = self.with_secrets(text(value)).into();
        }
        self.order(&path, service, &mut entry);
        self.files(&path, service, &mut entry);
        self.mounts(&path, service, &mut entry);
        if kind == "services" {
            self.serving(&path, service, &mut entry);
        } else if !items(&service["ports"]).is_empty() {
            self.notice(
                &format!("{path}/ports"),
                "others await it to completion, so it is a job, and publishes no port",
            );
        }
        if self.is_docker {
            self.on_docker(written, service, &mut entry);
        } else {
            self.on_a_cluster(written, &name, service, kind == "services", &mut entry);
        }

        let keys = [
            ("", ""),
            ("/image", "/image"),
            ("/build", "/build"),
            ("/env", "/environment"),
            ("/ports", "/ports"),
            ("/mounts", "/volumes"),
            ("/requires", "/depends_on"),
            ("/after", "/depends_on"),
            ("/ready", "/healthcheck"),
            ("/stopTimeout", "/stop_grace_period"),
            ("/workdir", "/working_dir"),
        ];
        self.origins.extend(keys.map(|(ours, theirs)| (format!("/{kind}/{name}{ours}"), format!("{path}{theirs}"))));
        self.origins.extend(PASSED.map(|key| (format!("/{kind}/{name}/docker/{key}"), format!("{path}/{key}"))));
        self.stack[kind][name] = entry;
    }

    fn unknown_keys(&mut self, path: &str, service: &Json) {
        for (key, _) in fields(service).filter(|(key, value)| {
            !value.is_null()
                && (!PASSED.contains(&key.as_str()) && !TRANSLATED.contains(&key.as_str()) || *key == "volumes_from")
        }) {
            let place = format!("{path}/{key}");
            match nearest(key, PASSED.into_iter().chain(TRANSLATED)).filter(|near| near != key) {
                _ if HARMLESS.contains(&key.as_str()) => self.notice(&place, format!("`{key}` is not carried over")),
                Some(near) => self.refuse(
                    &place,
                    format!("a Compose service has no key {key:?}"),
                    &format!("did you mean {near:?}?"),
                ),
                None => self.refuse(
                    &place,
                    format!("Shipway cannot run a service with `{key}`"),
                    "remove it, or write what it does with other keys",
                ),
            }
        }
        self.others(&format!("{path}/build"), &service["build"], &["context", "dockerfile", "target", "args"]);
        self.others(&format!("{path}/deploy"), &service["deploy"], &["replicas", "resources", "restart_policy"]);
        self.others(
            &format!("{path}/deploy/restart_policy"),
            &service["deploy"]["restart_policy"],
            &["condition", "max_attempts"],
        );
        for amounts in ["limits", "reservations"] {
            self.others(
                &format!("{path}/deploy/resources/{amounts}"),
                &service["deploy"]["resources"][amounts],
                &["cpus", "memory"],
            );
        }
        if !["", "missing", "if_not_present", "build", "never"].contains(&text(&service["pull_policy"])) {
            self.notice(
                &format!("{path}/pull_policy"),
                "an image is pulled when it is missing; `up --refresh` pulls again",
            );
        }
        if service["build"].is_object() && service["image"].is_string() {
            self.notice(&format!("{path}/image"), "a built image gets a name of Shipway's, and not this one");
        }
    }

    fn order(&mut self, path: &str, service: &Json, entry: &mut Json) {
        for (other, settings) in fields(&service["depends_on"]) {
            if !self.model.root["services"][other].is_object() {
                if is_true(&settings["required"]) {
                    self.refuse(
                        &format!("{path}/depends_on"),
                        format!("there is no service {other:?}"),
                        "declare it, or turn its profile on with --profile",
                    );
                }
                continue;
            }
            if is_true(&settings["restart"])
                && !items(&service["links"]).iter().any(|link| text(link).split(':').next() == Some(other))
            {
                self.notice(
                    &format!("{path}/depends_on/{other}/restart"),
                    "a service restarts only when something of its own changes",
                );
            }
            let (id, key) = (
                format!("{}.{}", self.kind(other), self.name("services", other)),
                if settings["condition"] == "service_started" { "after" } else { "requires" },
            );
            entry[key] = [items(&entry[key]), &[id.into()]].concat().into();
        }
    }

    /// Its `secrets` and `configs`.
    fn files(&mut self, path: &str, service: &Json, entry: &mut Json) {
        let model = self.model;
        for (section, used) in ["secrets", "configs"]
            .into_iter()
            .flat_map(|section| items(&service[section]).iter().map(move |used| (section, used)))
        {
            let (name, place) = (text(&used["source"]), format!("{path}/{section}"));
            let (declared, target) = (
                &model.root[section][name],
                absolute(Path::new(if section == "secrets" { "/run/secrets" } else { "/" }), text(&used["target"])),
            );
            self.others(&place, used, &["source", "target"]);
            entry["mounts"][literal(&target.to_string_lossy())] = match (
                declared["file"].is_string(),
                model.scope.get(text(&declared["environment"])),
                declared["content"].as_str(),
            ) {
                (true, ..) if section == "configs" => json!({ "file": literal(&self.relative(&declared["file"])) }),
                (true, ..) => {
                    let own = self.name("secrets", name);
                    self.stack["secrets"][&own] = json!({ "file": literal(&self.relative(&declared["file"])) });
                    self.origins.insert(format!("/secrets/{own}"), format!("secrets/{name}"));
                    json!({ "secret": own })
                }
                (_, Some(variable), _) => json!({ "secret": self.secret(variable) }),
                (.., Some(content)) => json!({ "text": self.with_secrets(content) }),
                _ => {
                    self.refuse(
                        &place,
                        format!("{section}.{name} has no file, no content and no variable that is set"),
                        "declare it with one of these",
                    );
                    continue;
                }
            };
        }
    }

    fn mounts(&mut self, path: &str, service: &Json, entry: &mut Json) {
        let place = format!("{path}/volumes");
        for mount in items(&service["volumes"]) {
            let (source, target, read_only) =
                (text(&mount["source"]), literal(text(&mount["target"])), is_true(&mount["read_only"]).then_some(true));
            let declared = self.model.root["volumes"].get(source);
            for options in ["bind", "volume", "tmpfs"] {
                self.others(&place, &mount[options], &["create_host_path"]);
            }
            let raw = match (text(&mount["type"]), declared) {
                ("volume", Some(declared)) if !is_external(declared) => {
                    entry["mounts"][target] =
                        tidy(json!({ "volume": self.name("volumes", source), "readOnly": read_only }));
                    continue;
                }
                ("volume", None) if !source.is_empty() => {
                    self.refuse(
                        &place,
                        format!("there is no volume {source:?}"),
                        "declare it under `volumes`, or start a path with ./",
                    );
                    continue;
                }
                ("volume", declared) => {
                    json!({ "type": "volume", "source": declared.map(|declared| literal(declared["name"].as_str().or(declared["external"]["name"].as_str()).unwrap_or(source))) })
                }
                ("bind", _) => {
                    json!({ "source": literal(&self.relative(&mount["source"])), "create": is_true(&mount["bind"]["create_host_path"]).then_some(true) })
                }
                (other, _) => json!({ "type": other }),
            };
            if !self.is_docker {
                self.mount_on_a_cluster(&place, service, mount, entry);
                continue;
            }
            let raw = fields(&tidy(raw))
                .map(|(key, value)| (key.clone(), value.clone()))
                .chain([("target".into(), target.into())])
                .chain(read_only.map(|yes| ("read_only".into(), yes.into())))
                .collect();
            entry["docker"]["volumes"] = [items(&entry["docker"]["volumes"]), &[raw]].concat().into();
        }
    }

    /// Its ports, and when it is ready.
    fn serving(&mut self, path: &str, service: &Json, entry: &mut Json) {
        for port in items(&service["ports"]) {
            let (target, protocol) = (text(&port["target"]), text(&port["protocol"]));
            let (name, published) = (
                format!("{protocol}-{target}"),
                port["published"].as_str().filter(|port| !port.is_empty() && !port.contains('-')),
            );
            if text(&port["published"]).contains('-') {
                self.notice(
                    &format!("{path}/ports"),
                    format!("port {target} gets any free port, and not one of {}", text(&port["published"])),
                );
            }
            let host = port["host_ip"].as_str().filter(|host| !host.is_empty()).unwrap_or(if self.is_docker {
                "0.0.0.0"
            } else {
                "127.0.0.1"
            });
            let publish = if host.contains(':') {
                format!("[{host}]:{}", published.unwrap_or("0"))
            } else {
                format!("{host}:{}", published.unwrap_or("0"))
            };
            if entry["ports"][&name].is_null() {
                entry["ports"][name] = tidy(
                    json!({ "port": target.parse::<u16>().ok(), "protocol": (protocol != "tcp").then_some(protocol), "publish": publish }),
                );
            } else if self.is_docker {
                entry["docker"]["ports"] =
                    [items(&entry["docker"]["ports"]), &[format!("{publish}:{target}/{protocol}").into()]]
                        .concat()
                        .into();
            } else {
                self.notice(
                    &format!("{path}/ports"),
                    format!("port {target} is forwarded once, and not to {publish} too"),
                );
            }
        }
        let check = &service["healthcheck"];
        entry["ready"] = match items(&check["test"])
            .split_first()
            .map(|(form, words)| (text(form), words))
            .filter(|_| !is_true(&check["disable"]))
        {
            Some(("CMD", words)) => json!({ "exec": literals(&words.into()) }),
            Some(("CMD-SHELL", words)) => {
                json!({ "exec": ["/bin/sh", "-c", literal(&words.iter().map(text).collect::<Vec<_>>().join(" "))] })
            }
            Some(("NONE", _)) => json!({ "running": true }),
            _ if is_true(&check["disable"]) || !self.is_docker => json!({ "running": true }),
            _ => json!({ "healthcheck": true }),
        };
        let seconds =
            |key: &str, usual: u64| units::duration(text(&check[key])).map_or(usual, |duration| duration.as_secs());
        if seconds("timeout", 0) > 5 {
            self.notice(&format!("{path}/healthcheck/timeout"), "one try of a check may take 5 s");
        }
        let patience = seconds("start_period", 0)
            + seconds("interval", 30) * u64::from(text(&check["retries"]).parse::<u16>().unwrap_or(3));
        if patience > 120 {
            entry["timeout"] = format!("{}s", patience.min(86_400)).into();
        }
    }

    /// The names by which others find it on a network, beside its name in the stack.
    pub fn aliases(&self, written: &str, service: &Json, network: &Json) -> Vec<String> {
        let links = self.survey.links.get(written).into_iter().flatten().map(String::as_str);
        let own = Some(written)
            .filter(|name| name.parse::<Name>().is_err())
            .into_iter()
            .chain(service["container_name"].as_str());
        own.chain(items(&network["aliases"]).iter().map(text)).chain(links).map(str::to_owned).collect()
    }

    fn on_docker(&mut self, written: &str, service: &Json, entry: &mut Json) {
        let (path, model) = (format!("services/{written}"), self.model);
        for key in PASSED
            .into_iter()
            .chain(["container_name", "restart", "tty", "stdin_open", "network_mode"])
            .filter(|key| !service[key].is_null())
        {
            entry["docker"][key] = if ["init", "privileged", "read_only", "tty", "stdin_open"].contains(&key) {
                is_true(&service[key]).into()
            } else {
                literals(&service[key])
            };
        }
        entry["docker"]["labels"]
            .as_object_mut()
            .into_iter()
            .flat_map(|labels| labels.values_mut())
            .filter(|value| value.is_null())
            .for_each(|value| *value = "".into());
        entry["docker"].as_object_mut().into_iter().for_each(|block| block.retain(|_, value| !value.is_null()));
        let policy = &service["deploy"]["restart_policy"];
        if policy.is_object() {
            entry["docker"]["restart"] = match (text(&policy["condition"]), policy["max_attempts"].as_str()) {
                ("none", _) => "no".into(),
                ("on-failure", attempts) => format!("on-failure:{}", attempts.unwrap_or("0")).into(),
                _ => "always".into(),
            };
        }
        entry["docker"]["compose_project"] = literal(&model.name).into();
        if text(&service["network_mode"]).contains(':') {
            self.refuse(
                &format!("{path}/network_mode"),
                "a service cannot share another's network",
                "make it one of that service's `sidecars` in a stack file",
            );
        }
        for (name, settings) in fields(&service["networks"]) {
            let Some(declared) = model.root["networks"].get(name).or((name == "default").then_some(&Json::Null)) else {
                self.refuse(
                    &format!("{path}/networks"),
                    format!("there is no network {name:?}"),
                    "declare it under `networks`",
                );
                continue;
            };
            self.others(&format!("{path}/networks/{name}"), settings, &["aliases"]);
            let external = is_external(declared)
                .then(|| declared["name"].as_str().or(declared["external"]["name"].as_str()).unwrap_or(name));
            let aliases = Some(self.aliases(written, service, settings)).filter(|all| !all.is_empty());
            entry["docker"]["networks"][name] = tidy(literals(
                &json!({ "aliases": aliases, "external": external, "internal": is_true(&declared["internal"]).then_some(true) }),
            ));
        }
    }
}
