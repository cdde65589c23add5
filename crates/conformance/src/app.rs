//! A stack in a folder of its own, and the commands that a user would run there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

use crate::{Outcome, Site};

/// Anchors for every stack file. `web` answers with its `$VERSION`, after running its `$BEFORE`. `store` is a `web` that
/// takes 2 s to stop, and makes the file `/data/overlap` if another copy starts on that folder while it runs.
const PRELUDE: &str = r#"
x-box: &box { image: "busybox:1.37" }
x-web: &web
  <<: *box
  ports: { http: 8080 }
  command: &serve
    - sh
    - -c
    - |
      eval "${BEFORE:-}"
      mkdir -p /tmp/www && echo "${VERSION:-1}" >/tmp/www/index.html
      httpd -f -p 8080 -h /tmp/www &
      trap 'kill $!' TERM
      wait
x-store: &store
  <<: *web
  command:
    - sh
    - -c
    - |
      me=$(cat /proc/sys/kernel/random/uuid)
      echo $me >/data/$me && mv /data/$me /data/owner
      while usleep 50000; do [ "$(cat /data/owner)" = $me ] || touch /data/overlap; done &
      eval "${BEFORE:-}"
      mkdir -p /tmp/www && echo "${VERSION:-1}" >/tmp/www/index.html
      httpd -p 8080 -h /tmp/www
      trap 'sleep 2; exit' TERM
      wait
"#;

/// Nothing in a scenario should take this long. It turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(240);

/// It is removed from the target when it is dropped.
pub struct App<'a> {
    pub site: &'a dyn Site,
    /// Unique among all runs.
    pub name: String,
    pub environment: String,
    folder: TempDir,
    variables: BTreeMap<String, String>,
}

impl<'a> App<'a> {
    pub fn new(site: &'a dyn Site, stack: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let app = Self {
            site,
            name,
            environment: "local".into(),
            folder: TempDir::new().unwrap(),
            variables: BTreeMap::new(),
        };
        app.stack(stack);
        app
    }

    /// A copy of a folder that has a stack file, under a name of its own.
    pub fn copy_of(site: &'a dyn Site, folder: &Path) -> Self {
        let mut app = Self::new(site, "");
        copy(folder, app.path());
        app.set("SHIPWAY_NAME", &app.name.clone());
        app
    }

    /// The same stack, in another of its environments.
    pub fn in_environment(&self, environment: &str) -> Self {
        let site = self.site;
        let name = self.name.clone();
        let variables = self.variables.clone();
        let other = Self { site, name, environment: environment.into(), folder: TempDir::new().unwrap(), variables };
        copy(self.path(), other.path());
        other
    }

    /// Moves the files to another folder, and deletes the first.
    pub fn change_checkout(&mut self) {
        let other = TempDir::new().unwrap();
        copy(self.path(), other.path());
        self.folder = other;
    }

    /// Leaves it with an empty folder.
    pub fn empty_checkout(&mut self) {
        self.folder = TempDir::new().unwrap();
    }

    pub fn cache(&self) -> PathBuf {
        std::env::temp_dir().join(format!("shipway-cache-{}", self.owner()))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn owner(&self) -> String {
        format!("{}.{}", self.name, self.environment)
    }

    /// Writes the stack file, after its name and the anchors `box`, `web`, `serve` and `store`.
    pub fn stack(&self, text: &str) {
        self.write("shipway.yaml", format!("name: {}{PRELUDE}{text}\n", self.name));
    }

    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = fs::read_to_string(self.path().join("shipway.yaml")).unwrap();
        assert!(text.contains(old), "the stack file has no {old:?}");
        self.write("shipway.yaml", text.replace(old, new));
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Sets a variable for all later commands.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.site.shipway();
        command
            .args(arguments)
            .current_dir(self.path())
            .env("SHIPWAY_ENV", &self.environment)
            .env("SHIPWAY_CACHE", self.cache())
            .envs(&self.variables);
        command
    }

    /// Starts `shipway` with the words of `line`.
    pub fn start(&self, line: &str) -> Running {
        Running::new(self.command(&line.split(' ').collect::<Vec<_>>()))
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).finish()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Outcome {
        self.run(line).exits(0)
    }

    /// Deploys, and checks that the next plan is empty.
    #[track_caller]
    pub fn up(&self) -> Outcome {
        let outcome = self.ok("up");
        self.ok("plan --exit-code");
        outcome
    }

    /// Removes the deployment with its data, and checks that nothing of it is left.
    #[track_caller]
    pub fn destroy(&self) {
        self.ok("down --delete-data");
        assert_eq!(self.inventory(), BTreeMap::new());
    }

    pub fn try_shell(&self, service: &str, script: &str) -> Outcome {
        Running::new(self.command(&["exec", service, "--", "sh", "-c", script])).finish()
    }

    /// What a script prints in a service's container, without its last line break.
    #[track_caller]
    pub fn shell(&self, service: &str, script: &str) -> String {
        let printed = self.try_shell(service, script).exits(0).stdout;
        printed.strip_suffix('\n').unwrap_or(&printed).to_owned()
    }

    #[track_caller]
    pub fn output(&self, name: &str) -> String {
        self.ok(&format!("output --reveal {name}")).stdout.trim_end_matches('\n').to_owned()
    }

    /// The action of each entry that the next `up` would touch.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        let plan = self.ok("plan --json").json();
        let told = |change: &serde_json::Value| {
            format!("{} {}", change["action"].as_str().unwrap(), change["entry"].as_str().unwrap())
        };
        let mut changes: Vec<_> = plan["changes"].as_array().unwrap().iter().map(told).collect();
        changes.sort();
        changes
    }

    pub fn instances(&self, service: &str) -> Vec<String> {
        self.site.instances(&self.owner(), service)
    }

    pub fn inventory(&self) -> BTreeMap<String, String> {
        self.site.inventory(&self.owner())
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]);
        git.args(line.split(' ')).current_dir(self.path());
        Running::new(git).finish().exits(0).stdout.trim().to_owned()
    }
}

impl Drop for App<'_> {
    fn drop(&mut self) {
        self.site.purge(&self.owner());
        drop(fs::remove_dir_all(self.cache()));
    }
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").arg(from.join(".")).arg(to).status().unwrap().success());
}

/// A command that was started. It is killed when it is dropped.
pub struct Running {
    child: Child,
    line: String,
    streams: [NamedTempFile; 2],
}

impl Running {
    pub fn new(mut command: Command) -> Self {
        let streams = [NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap()];
        let [stdout, stderr] = [&streams[0], &streams[1]].map(|stream| File::create(stream.path()).unwrap());
        let line = command.get_args().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        Self { child: command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap(), line, streams }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn so_far(&self) -> Outcome {
        let read = |stream: &NamedTempFile| String::from_utf8_lossy(&fs::read(stream.path()).unwrap()).into_owned();
        Outcome { code: None, stdout: read(&self.streams[0]), stderr: read(&self.streams[1]) }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until it has printed `text`.
    #[track_caller]
    pub fn awaits(&mut self, text: &str) {
        self.awaits_any(&[text]);
    }

    /// Waits until it has printed one of `texts`.
    #[track_caller]
    pub fn awaits_any(&mut self, texts: &[&str]) {
        let has_said = |run: &Self| texts.iter().any(|text| run.so_far().text().contains(text));
        eventually(&format!("it says one of {texts:?}"), || self.has_ended() || has_said(self));
        assert!(has_said(self), "it ended without saying one of {texts:?}:\n{}", self.so_far().text());
    }

    /// Sends it a signal, such as `INT`, unless it has ended: its id may be another process's by then.
    pub fn signal(&mut self, name: &str) {
        if !self.has_ended() {
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status().unwrap();
        }
    }

    pub fn finish(mut self) -> Outcome {
        let began = Instant::now();
        while !self.has_ended() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
        drop(self.child.kill());
        let outcome = Outcome { code: self.child.wait().unwrap().code(), ..self.so_far() };
        let text = outcome.text();
        println!(
            "$ {}\n{}[{:?} after {:.1?}]",
            self.line,
            &text[..text.floor_char_boundary(6000)],
            outcome.code,
            began.elapsed()
        );
        outcome
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// Waits until `holds` does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
