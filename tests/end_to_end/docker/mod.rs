//! The Docker engine as a site, seen through the `docker` command.

mod data;
mod drift;
mod engine;
mod registries;
mod removal;

use std::collections::BTreeMap;
use std::process::Command;

use shipway_conformance::Site;

use crate::testbed::{printed, shipway};

shipway_conformance::scenarios!(&Docker);

pub struct Docker;

#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    printed(Command::new("docker").args(arguments))
}

/// The deployment's things of one kind, each as `format` prints it.
fn list(kind: &str, owner: &str, format: &str, more: &[&str]) -> Vec<String> {
    let filter = format!("label=shipway.dev/deployment={owner}");
    let listed = docker(&[&[kind, "ls", "--filter", &filter, "--format", format], more].concat());
    let mut lines: Vec<_> = listed.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

pub fn engine_socket() -> std::path::PathBuf {
    let host = docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
    host.trim().strip_prefix("unix://").expect("the engine is on this machine").into()
}

fn keeper(owner: &str) -> String {
    format!("{}_shipway_keeper", owner.replace('.', "_"))
}

impl Site for Docker {
    fn shipway(&self) -> Command {
        shipway()
    }

    fn instances(&self, owner: &str, service: &str) -> Vec<String> {
        let name = format!("label=shipway.dev/name={service}");
        list("container", owner, "{{.ID}}", &["--filter", &name, "--filter", "label=shipway.dev/role=main"])
    }

    fn inventory(&self, owner: &str) -> BTreeMap<String, String> {
        let mut all = BTreeMap::new();
        for name in list("container", owner, "{{.Names}}", &["--all"]) {
            all.insert(
                format!("container {name}"),
                docker(&["inspect", "--format", "{{.Id}} {{.State.StartedAt}}", &name]),
            );
        }
        for (kind, format) in
            [("volume", "{{.Name}}"), ("network", "{{.Name}} {{.ID}}"), ("image", "{{.Repository}} {{.ID}}")]
        {
            all.extend(
                list(kind, owner, format, &[]).into_iter().map(|name| (format!("{kind} {name}"), String::new())),
            );
        }
        if all.contains_key(&format!("container {}", keeper(owner))) {
            // The archive holds each file's time too.
            let digest = ["-c", r#"docker cp "$0:/state" - | sha256sum"#, &keeper(owner)];
            all.insert("state".into(), printed(Command::new("sh").args(digest)));
        }
        all
    }

    fn public_text(&self, owner: &str) -> String {
        let containers =
            list("container", owner, "{{.Names}} {{.Command}} {{.Labels}} {{.Mounts}}", &["--all", "--no-trunc"]);
        [containers, list("volume", owner, "{{.Name}} {{.Labels}}", &[])].concat().join("\n")
    }

    fn remove_service(&self, owner: &str, service: &str) {
        self.instances(owner, service).iter().for_each(|id| drop(docker(&["rm", "--force", id])));
    }

    fn alter_state(&self, owner: &str, change: &dyn Fn(Vec<u8>) -> Vec<u8>) {
        let folder = tempfile::tempdir().unwrap();
        let here = format!("{}/.", folder.path().display());
        let there = format!("{}:/state/.", keeper(owner));
        docker(&["cp", &there, &here]);
        let found = printed(Command::new("find").args([&here, "-type", "f"]));
        let mut pieces: Vec<_> = found.lines().collect();
        pieces.sort_by_key(|path| (path.len(), *path));
        for piece in pieces {
            std::fs::write(piece, change(std::fs::read(piece).unwrap())).unwrap();
        }
        docker(&["cp", &here, &there]);
    }

    fn shared_publish(&self) -> String {
        format!(
            "{}:0",
            docker(&["network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Subnet}}"])
                .split("0/")
                .next()
                .unwrap()
                .to_owned()
                + "1"
        )
    }

    fn shared_address(&self, owner: &str, service: &str, port: u16) -> (String, u16) {
        let address = docker(&["port", &self.instances(owner, service)[0], &port.to_string()]);
        let (host, port) = address.trim().split_once(':').unwrap();
        (host.to_owned(), port.parse().unwrap())
    }

    fn purge(&self, owner: &str) {
        let kinds: [(_, _, &[_], &[_]); 4] = [
            ("container", "{{.ID}}", &["--all"], &["--force", "--volumes"]),
            ("volume", "{{.Name}}", &[], &[]),
            ("network", "{{.ID}}", &[], &[]),
            ("image", "{{.ID}}", &[], &["--force"]),
        ];
        for (kind, format, listing, removing) in kinds {
            drop(
                Command::new("docker")
                    .args([kind, "rm"])
                    .args(removing)
                    .args(list(kind, owner, format, listing))
                    .output(),
            );
        }
    }
}
