//! One Compose service, as a service or a job.

use std::path::Path;

use serde_json::json;
use shipway_schema::{Json, TargetProfile, nearest, units};

use crate::cluster::ClusterAdapter;
use crate::draft::Draft;
use crate::forms::absolute;
use crate::keys::{HARMLESS, PASSED, TRANSLATED};
use crate::report::Report;
use crate::survey::Survey;
use crate::values::{is_external, literal, literals, tidy};
use crate::{Model, engine, fields, is_true, items, text};

/// Docker's sizes count in powers of 1024, however the unit is spelled.
fn size(written: &Json) -> Option<String> {
    let lower = written.as_str()?.to_lowercase();
    let bare = lower.trim_end_matches(['b', 'i']);
    Some(
        bare.strip_suffix(['k', 'm', 'g', 't'])
            .map_or(bare.to_owned(), |number| format!("{}{}i", number.trim(), bare[number.len()..].to_uppercase())),
    )
}

/// Adds a project's services to the draft.
pub(crate) struct ServiceTranslator<'a, 'm> {
    pub model: &'m Model,
    pub survey: &'a Survey,
    pub target: &'a TargetProfile,
    pub draft: &'a mut Draft<'m>,
    pub report: &'a mut Report<'m>,
}

impl<'m> ServiceTranslator<'_, 'm> {
    fn takes_compose_keys(&self) -> bool {
        self.target.capabilities.takes_compose_keys
    }

    fn cluster(&mut self) -> ClusterAdapter<'_, 'm> {
        ClusterAdapter { model: self.model, target: self.target, draft: self.draft, report: self.report }
    }

    /// One that another awaits to completion is a job.
    fn kind(&self, name: &str) -> &'static str {
        if self.survey.jobs.contains(name) { "jobs" } else { "services" }
    }

    pub fn translate(&mut self, written: &str, service: &Json) {
        let (path, kind, name) =
            (format!("services/{written}"), self.kind(written), self.draft.name("services", written));
        self.unknown_keys(&path, service);
        for address in fields(&service["networks"]).filter_map(|(_, network)| network["ipv4_address"].as_str()) {
            if let Some(caller) = self.survey.caller(address, written) {
                self.report.refuse(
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
        "build": build.is_object().then(|| json!({ "context": self.model.relative(&build["context"]), "dockerfile": (build["dockerfile"] != "Dockerfile").then_some(&build["dockerfile"]), "target": build["target"], "args": build["args"] })),
        "platform": service["platform"], "entrypoint": service["entrypoint"], "command": service["command"], "workdir": service["working_dir"],
        "user": (service["user"] != "").then_some(&service["user"]), "stopTimeout": service["stop_grace_period"],
        "limits": { "cpu": either(&resources["limits"]["cpus"], &service["cpus"]), "memory": size(&either(&resources["limits"]["memory"], &service["mem_limit"])) },
        "requests": { "cpu": resources["reservations"]["cpus"], "memory": size(&either(&resources["reservations"]["memory"], &service["mem_reservation"])) },
        "replicas": (kind == "services").then(|| either(&service["deploy"]["replicas"], &service["scale"])),
        })));
        for (key, value) in fields(&service["environment"]) {
            entry["env"][key] = self.draft.with_secrets(text(value)).into();
        }
        self.order(&path, service, &mut entry);
        self.files(&path, service, &mut entry);
        self.mounts(&path, service, &mut entry);
        if kind == "services" {
            self.serving(&path, service, &mut entry);
        } else if !items(&service["ports"]).is_empty() {
            self.report.notice(
                &format!("{path}/ports"),
                "others await it to completion, so it is a job, and publishes no port",
            );
        }
        if self.takes_compose_keys() {
            let block = &mut entry[self.target.name];
            engine::pass_keys(self.model, written, service, block, self.report);
            engine::join_networks(self.model, self.survey, written, service, block, self.report);
            for key in PASSED {
                self.draft
                    .origins
                    .insert(format!("/{kind}/{name}/{}/{key}", self.target.name), format!("{path}/{key}"));
            }
        } else {
            let survey = self.survey;
            let mut cluster = self.cluster();
            cluster.check_host_names(survey, written, &name, service);
            cluster.adapt_keys(&path, service, kind == "services", &mut entry);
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
        self.draft
            .origins
            .extend(keys.map(|(ours, theirs)| (format!("/{kind}/{name}{ours}"), format!("{path}{theirs}"))));
        self.draft.stack[kind][name] = entry;
    }

    fn unknown_keys(&mut self, path: &str, service: &Json) {
        for (key, _) in fields(service).filter(|(key, value)| {
            !value.is_null()
                && (!PASSED.contains(&key.as_str()) && !TRANSLATED.contains(&key.as_str()) || *key == "volumes_from")
        }) {
            let place = format!("{path}/{key}");
            match nearest(key, PASSED.into_iter().chain(TRANSLATED)).filter(|near| near != key) {
                _ if HARMLESS.contains(&key.as_str()) => {
                    self.report.notice(&place, format!("`{key}` is not carried over"))
                }
                Some(near) => self.report.refuse(
                    &place,
                    format!("a Compose service has no key {key:?}"),
                    &format!("did you mean {near:?}?"),
                ),
                None => self.report.refuse(
                    &place,
                    format!("Shipway cannot run a service with `{key}`"),
                    "remove it, or write what it does with other keys",
                ),
            }
        }
        self.report.others(&format!("{path}/build"), &service["build"], &["context", "dockerfile", "target", "args"]);
        self.report.others(&format!("{path}/deploy"), &service["deploy"], &["replicas", "resources", "restart_policy"]);
        self.report.others(
            &format!("{path}/deploy/restart_policy"),
            &service["deploy"]["restart_policy"],
            &["condition", "max_attempts"],
        );
        for amounts in ["limits", "reservations"] {
            self.report.others(
                &format!("{path}/deploy/resources/{amounts}"),
                &service["deploy"]["resources"][amounts],
                &["cpus", "memory"],
            );
        }
        if !["", "missing", "if_not_present", "build", "never"].contains(&text(&service["pull_policy"])) {
            self.report.notice(
                &format!("{path}/pull_policy"),
                "an image is pulled when it is missing; `up --refresh` pulls again",
            );
        }
        if service["build"].is_object() && service["image"].is_string() {
            self.report.notice(&format!("{path}/image"), "a built image gets a name of Shipway's, and not this one");
        }
    }

    fn order(&mut self, path: &str, service: &Json, entry: &mut Json) {
        for (other, settings) in fields(&service["depends_on"]) {
            if !self.model.root["services"][other].is_object() {
                if is_true(&settings["required"]) {
                    self.report.refuse(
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
                self.report.notice(
                    &format!("{path}/depends_on/{other}/restart"),
                    "a service restarts only when something of its own changes",
                );
            }
            let (id, key) = (
                format!("{}.{}", self.kind(other), self.draft.name("services", other)),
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
            self.report.others(&place, used, &["source", "target"]);
            entry["mounts"][literal(&target.to_string_lossy())] = match (
                declared["file"].is_string(),
                model.scope.get(text(&declared["environment"])),
                declared["content"].as_str(),
            ) {
                (true, ..) if section == "configs" => {
                    json!({ "file": literal(&self.model.relative(&declared["file"])) })
                }
                (true, ..) => {
                    let own = self.draft.name("secrets", name);
                    self.draft.stack["secrets"][&own] =
                        json!({ "file": literal(&self.model.relative(&declared["file"])) });
                    self.draft.origins.insert(format!("/secrets/{own}"), format!("secrets/{name}"));
                    json!({ "secret": own })
                }
                (_, Some(variable), _) => json!({ "secret": self.draft.secret(variable) }),
                (.., Some(content)) => json!({ "text": self.draft.with_secrets(content) }),
                _ => {
                    self.report.refuse(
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
                self.report.others(&place, &mount[options], &["create_host_path"]);
            }
            let raw = match (text(&mount["type"]), declared) {
                ("volume", Some(declared)) if !is_external(declared) => {
                    entry["mounts"][target] =
                        tidy(json!({ "volume": self.draft.name("volumes", source), "readOnly": read_only }));
                    continue;
                }
                ("volume", None) if !source.is_empty() => {
                    self.report.refuse(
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
                    json!({ "source": literal(&self.model.relative(&mount["source"])), "create": is_true(&mount["bind"]["create_host_path"]).then_some(true) })
                }
                (other, _) => json!({ "type": other }),
            };
            if !self.takes_compose_keys() {
                self.cluster().adapt_mount(&place, service, mount, entry);
                continue;
            }
            let raw = fields(&tidy(raw))
                .map(|(key, value)| (key.clone(), value.clone()))
                .chain([("target".into(), target.into())])
                .chain(read_only.map(|yes| ("read_only".into(), yes.into())))
                .collect();
            entry[self.target.name]["volumes"] = [items(&entry[self.target.name]["volumes"]), &[raw]].concat().into();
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
                self.report.notice(
                    &format!("{path}/ports"),
                    format!("port {target} gets any free port, and not one of {}", text(&port["published"])),
                );
            }
            let host = port["host_ip"]
                .as_str()
                .filter(|host| !host.is_empty())
                .unwrap_or(if self.takes_compose_keys() { "0.0.0.0" } else { "127.0.0.1" });
            let publish = if host.contains(':') {
                format!("[{host}]:{}", published.unwrap_or("0"))
            } else {
                format!("{host}:{}", published.unwrap_or("0"))
            };
            if entry["ports"][&name].is_null() {
                entry["ports"][name] = tidy(
                    json!({ "port": target.parse::<u16>().ok(), "protocol": (protocol != "tcp").then_some(protocol), "publish": publish }),
                );
            } else if self.takes_compose_keys() {
                entry[self.target.name]["ports"] =
                    [items(&entry[self.target.name]["ports"]), &[format!("{publish}:{target}/{protocol}").into()]]
                        .concat()
                        .into();
            } else {
                self.report.notice(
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
            _ if is_true(&check["disable"]) || !self.takes_compose_keys() => json!({ "running": true }),
            _ => json!({ "healthcheck": true }),
        };
        let seconds =
            |key: &str, usual: u64| units::duration(text(&check[key])).map_or(usual, |duration| duration.as_secs());
        if seconds("timeout", 0) > 5 {
            self.report.notice(&format!("{path}/healthcheck/timeout"), "one try of a check may take 5 s");
        }
        let patience = seconds("start_period", 0)
            + seconds("interval", 30) * u64::from(text(&check["retries"]).parse::<u16>().unwrap_or(3));
        if patience > 120 {
            entry["timeout"] = format!("{}s", patience.min(86_400)).into();
        }
    }
}
