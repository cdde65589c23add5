//! Opens what Shipway 0.1.0 stored. The files are in `released/`, beside the stack that they come from.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::read::GzDecoder;
use serde_json::json;
use shipway_exec::{Error, Store, Stored, async_trait, read_state};
use shipway_policy::Policy;
use shipway_project::{Reading, Request, Selection, load, read_plan};
use shipway_schema::{Goal, Json, Op, Plan};
use shipway_state::{Phase, State};

const TARGETS: [&str; 2] = ["docker", "kube"];

fn released(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(path)
}

fn read_json(path: &Path) -> Json {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Fails unless `today` has all that `stored` has. It may have more keys.
#[track_caller]
fn assert_whole(stored: &Json, today: &Json, at: &str) {
    match (stored, today) {
        (Json::Object(stored), Json::Object(today)) => {
            for (key, value) in stored {
                let kept = today.get(key).unwrap_or_else(|| panic!("{at}.{key} is lost"));
                assert_whole(value, kept, &format!("{at}.{key}"));
            }
        }
        (Json::Array(stored), Json::Array(today)) if stored.len() == today.len() => {
            for (index, (value, kept)) in stored.iter().zip(today).enumerate() {
                assert_whole(value, kept, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(stored, today, "{at}"),
    }
}

/// A target's pieces, from the files `state-GENERATION-NUMBER`, with the newest last. That one is a snapshot.
struct Pieces(Vec<(u64, u32, Vec<u8>)>);

impl Pieces {
    fn of(target: &str) -> Self {
        let files = std::fs::read_dir(released(target)).unwrap().map(|entry| entry.unwrap().path());
        let piece = |path: PathBuf| {
            let (generation, number) = path.file_name()?.to_str()?.strip_prefix("state-")?.split_once('-')?;
            Some((generation.parse().unwrap(), number.parse().unwrap(), std::fs::read(&path).unwrap()))
        };
        let mut pieces: Vec<_> = files.filter_map(piece).collect();
        pieces.sort();
        Self(pieces)
    }

    fn newest_as_json(&self) -> Json {
        let bytes = &self.0.last().unwrap().2;
        assert!(bytes.starts_with(b"shipway-state 1 "));
        let body = bytes.splitn(2, |byte| *byte == b'\n').nth(1).unwrap();
        serde_json::from_reader(GzDecoder::new(body)).unwrap()
    }

    fn open(&self) -> State {
        futures::executor::block_on(read_state(self)).unwrap().0.unwrap()
    }
}

#[async_trait]
impl Store for Pieces {
    async fn read(&self) -> Result<Vec<Stored>, Error> {
        let stored = |(generation, number, bytes): &(u64, u32, Vec<u8>)| Stored {
            slot: u8::from(generation % 2 == 1),
            number: *number,
            bytes: bytes.clone(),
        };
        Ok(self.0.iter().map(stored).collect())
    }

    async fn write(&self, _: Stored) -> Result<(), Error> {
        Err(Error::refused("a release's files do not change"))
    }
}

/// Today's plan for the stack that `state` was deployed from.
fn plan(target: &str, state: &State, version: &str) -> Plan {
    let selection = Selection {
        name: Some(state.deployment.stack.clone()),
        target: Some(target.into()),
        set: vec![("version".into(), version.into())],
        ..Selection::default()
    };
    // Inside a checkout, the ops would name its commit.
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(released("stack/shipway.yaml"), folder.path().join("shipway.yaml")).unwrap();
    let request = Request { file: Some(folder.path().into()), selection, ..Request::default() };
    let project =
        futures::executor::block_on(load(&request, &shipway::built_in_targets(), Reading::Everything)).unwrap();
    shipway_planner::plan(
        project.blueprint.ops_at(&state.site),
        state.files.clone(),
        state,
        &Goal::default(),
        &Policy::default(),
    )
    .unwrap()
}

#[test]
fn state_opens_whole() {
    for target in TARGETS {
        let pieces = Pieces::of(target);
        let state = pieces.open();
        assert_whole(&pieces.newest_as_json(), &json!(state), target);
        assert_eq!(state.history.revisions.iter().map(|revision| revision.number).collect::<Vec<_>>(), [1, 2, 3]);
        assert!(state.records.values().all(|record| record.phase() == Phase::Ready));
        let entries: Vec<_> = state.records.keys().map(|op| op.entry()).collect();
        for entry in ["resources.orders", "resources.cache", "resources.files", "volumes.uploads", "secrets.session"] {
            assert!(entries.contains(&entry), "{target} has no {entry}");
        }
        assert_eq!(entries.contains(&"manifests.chart"), target == "kube");
    }
}

#[test]
fn run_that_was_cut_before_its_snapshot_is_unfinished() {
    for target in TARGETS {
        let mut pieces = Pieces::of(target);
        pieces.0.pop();
        let state = pieces.open();
        let unfinished = state.records.values().filter(|record| record.phase() == Phase::Intended);
        assert!(state.revision == 2 && unfinished.map(|record| record.op.id.as_str()).any(|op| op == "services.web"));
    }
}

/// Another ID would make a volume or a password anew, and another spec would run a job again.
#[test]
fn same_stack_has_the_ops_that_the_state_has() {
    for target in TARGETS {
        let state = Pieces::of(target).open();
        let recorded =
            state.records.values().map(|record| record.op.clone()).filter(|op| op.id.entry() != "manifests.chart");
        let specs = |ops: Vec<Op>| Json::Object(ops.into_iter().map(|op| (op.id.to_string(), op.spec)).collect());
        let recorded = specs(recorded.collect());
        let today = specs(plan(target, &state, "three").ops);
        assert_whole(&recorded, &today, target);
        assert_whole(&today, &recorded, target);
    }
}

#[test]
fn each_revision_can_be_deployed_again() {
    for target in TARGETS {
        let state = Pieces::of(target).open();
        for (revision, number, version) in [(None, 2, "two"), (Some(1), 1, "one")] {
            let shipway_planner::Rollback { revision: chosen, ops, .. } =
                shipway_planner::rollback(&state, revision).unwrap();
            let config = ops.iter().find(|op| op.id.entry() == "services.web" && op.spec["env"]["VERSION"] == version);
            assert!(chosen == number && config.is_some(), "{target} cannot go back to {version}");
        }
    }
}

#[test]
fn saved_plan_opens_whole() {
    for target in TARGETS {
        let path = released(target).join("saved.plan");
        let today: Json = serde_json::from_str(&read_plan(&path).unwrap().to_text()).unwrap();
        assert_whole(&read_json(&path)["plan"], &today["plan"], target);
    }
}

#[test]
fn plan_json_has_the_ops_that_it_had() {
    for target in TARGETS {
        let stored = read_json(&released(target).join("plan.json"));
        assert_eq!(stored["format"], 1);
        let ops: Vec<Op> = serde_json::from_value(stored["ops"].clone()).unwrap();
        assert_whole(&stored["ops"], &json!(ops), target);
        let today = plan(target, &Pieces::of(target).open(), "four").ops;
        for op in ops.iter().filter(|op| op.id.entry() != "manifests.chart") {
            assert_whole(&json!(op), &json!(today.iter().find(|other| other.id == op.id)), op.id.as_str());
        }
    }
}

/// A registry that has the package by its digests, and no tag. Gives its address.
fn serve_package() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let hex = head.first().and_then(|request| request.split_once("sha256:")?.1.split(' ').next());
            let blob = hex.and_then(|hex| std::fs::read(released("package/blobs/sha256").join(hex)).ok());
            let (status, body) = blob.map_or((404, Vec::new()), |blob| (200, blob));
            let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    address
}

#[test]
fn lock_file_pins_a_package_that_opens() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["shipway.yaml", "shipway.lock"] {
        std::fs::copy(released("package-user").join(name), folder.path().join(name)).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_shipway"));
    command.args(["render", "--mirror", &format!("localhost:5555={}", serve_package())]).current_dir(&folder);
    let output = command.env_clear().env("SHIPWAY_CACHE", folder.path().join("cache")).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        output.status.success() && printed.contains("name: greeter-greet") && printed.contains("words: aGVsbG8K"),
        "{printed}"
    );
    assert_eq!(read_json(&folder.path().join("shipway.lock")), read_json(&released("package-user/shipway.lock")));
}
