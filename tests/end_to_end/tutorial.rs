//! The tutorial works as it is written. The test reads the page, and does what its reader would do.
//!
//! A `console` block holds commands, each after `$ ` and above its output. Any other block is the content of a file, and
//! the sentence before it says which.

use std::fs;
use std::path::Path;
use std::process::Command;

use shipway_conformance::{App, Outcome, Running};
use tempfile::TempDir;

use crate::docker::Docker;
use crate::kube::{Kube, kubeconfig, kubectl};
use crate::testbed::{REGISTRY, free_port, repository, setting, shipway_at};

/// In a command's output, this line stands for any lines.
const LEFT_OUT: &str = "…";

/// A command that prints this keeps running while the reader goes on.
const KEEPS_RUNNING: &str = "Ctrl-C stops";

enum Step {
    Write { path: String, text: String },
    Append { path: String, text: String },
    Run { line: String, shown: Vec<String> },
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let pieces: Vec<_> = page.split("```").collect();
    for [prose, block] in pieces.as_chunks().0 {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "console" {
            steps.extend(commands(text));
        } else {
            steps.push(file(prose, text));
        }
    }
    steps
}

fn commands(block: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for command in block.strip_prefix("$ ").expect("a console block starts with a command").split("\n$ ") {
        let mut lines = command.lines().map(str::to_owned);
        let line = lines.next().unwrap();
        steps.push(Step::Run { line, shown: lines.collect() });
    }
    steps
}

fn file(prose: &str, text: &str) -> Step {
    let prose = prose.trim_end().replace('\n', " ");
    let named = prose.strip_suffix("`:").and_then(|rest| rest.rsplit_once(" `"));
    let (sentence, path) = named.unwrap_or_else(|| panic!("no sentence names the file that has this text:\n{text}"));
    let path = path.to_owned();
    let text = text.to_owned();
    if sentence.ends_with("Write this to") {
        Step::Write { path, text }
    } else if sentence.ends_with("Add this to the end of") {
        Step::Append { path, text }
    } else {
        panic!("the page does not say what to do with {path}");
    }
}

/// The line without what differs between runs or machines: padding, the time taken, digests and the engine's socket.
fn essence(line: &str) -> String {
    let untimed = match line.rsplit_once(" (") {
        Some((start, time)) if time.ends_with(" s)") => start,
        _ => line,
    };
    let words: Vec<_> = untimed.split_whitespace().map(essence_of_word).collect();
    words.join(" ")
}

fn essence_of_word(word: &str) -> &str {
    if word.starts_with("unix://") {
        return "unix://";
    }
    let without_digest = word.trim_end_matches(|letter: char| letter.is_ascii_hexdigit());
    if word.len() - without_digest.len() >= 12 { without_digest } else { word }
}

/// Every line that the page shows was printed, and no other unless the page says that it leaves some out. The order is
/// not compared, since ops run at the same time.
fn assert_printed(line: &str, shown: &[String], outcome: &Outcome) {
    let mut printed: Vec<_> = outcome.text().lines().map(essence).collect();
    for wanted in shown.iter().filter(|shown| *shown != LEFT_OUT) {
        let Some(at) = printed.iter().position(|printed| *printed == essence(wanted)) else {
            panic!("`{line}` did not print {wanted:?}:\n{}", outcome.text());
        };
        printed.remove(at);
    }
    let is_abridged = shown.iter().any(|shown| shown == LEFT_OUT);
    assert!(is_abridged || printed.is_empty(), "`{line}` printed more than the page shows: {printed:?}");
}

/// The page, with a stack name and a port that no other test has, and with the testbed's cluster and registry.
fn page_for(app: &App<'_>) -> String {
    let registry = std::env::var("SHIPWAY_TEST_REGISTRY").unwrap_or_else(|_| format!("{REGISTRY}/built"));
    fs::read_to_string(repository().join("docs/tutorial.md"))
        .unwrap()
        .replace("8080", &free_port().to_string())
        .replace("guestbook", &app.name)
        .replace("registry.example.com", &registry)
        .replace("my-cluster", kubectl("config current-context").trim())
}

/// The reader's shell, in the app's folder.
struct Terminal<'a> {
    app: &'a App<'a>,
    /// Holds `.curlrc`.
    curl_home: TempDir,
}

impl<'a> Terminal<'a> {
    fn new(app: &'a App<'a>) -> Self {
        let curl_home = TempDir::new().unwrap();
        // Off a terminal, curl would print a progress meter.
        fs::write(curl_home.path().join(".curlrc"), "silent\nshow-error\nnoproxy = \"*\"\n").unwrap();
        Self { app, curl_home }
    }

    fn command(&self, line: &str) -> Command {
        let binary = setting("SHIPWAY_TEST_BINARY");
        let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = shipway_at(Path::new("sh"));
        // With `exec`, killing the shell's process kills the command.
        shell
            .args(["-c", &format!("exec {line}")])
            .current_dir(self.app.path())
            .env("PATH", path)
            .env("KUBECONFIG", kubeconfig())
            .env("SHIPWAY_CACHE", self.app.cache())
            .env("CURL_HOME", self.curl_home.path());
        shell
    }
}

#[test]
fn every_command_prints_what_the_page_shows() {
    // Each of these removes its deployment when it is dropped. The cluster's image is built on the engine.
    let mut local = App::new(&Docker, "");
    local.empty_checkout();
    let _builds = local.in_environment("prod");
    let mut prod = local.in_environment("prod");
    prod.site = &Kube;

    let terminal = Terminal::new(&local);
    let mut left_running = Vec::new();
    let steps = steps(&page_for(&local));
    assert!(steps.iter().any(|step| matches!(step, Step::Run { line, .. } if line == "shipway up -e prod")));
    for step in steps {
        match step {
            Step::Write { path, text } => {
                local.write(&path, text);
            }
            Step::Append { path, text } => {
                let before = fs::read_to_string(local.path().join(&path)).unwrap();
                local.write(&path, before + &text);
            }
            Step::Run { line, shown } => {
                let mut running = Running::new(terminal.command(&line));
                if shown.iter().any(|shown| shown.contains(KEEPS_RUNNING)) {
                    running.awaits(KEEPS_RUNNING);
                    assert_printed(&line, &shown, &running.so_far());
                    left_running.push(running);
                } else {
                    assert_printed(&line, &shown, &running.finish().exits(0));
                }
            }
        }
    }

    // The reader is left with nothing to clean up.
    assert_eq!(local.inventory(), [].into());
    assert_eq!(prod.inventory(), [].into());
}
