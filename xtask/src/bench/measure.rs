//! Times commands.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use tempfile::TempDir;

use crate::shell::{command, printed};
use crate::testbed;

/// The name of every stack, project, release and namespace.
pub const NAME: &str = "shipway-bench";

pub struct Bench {
    binary: PathBuf,
    folder: TempDir,
    pub rounds: usize,
}

/// The seconds and the peak megabytes of each round.
#[derive(Default)]
pub struct Samples(Vec<(f64, f64)>);

impl Samples {
    pub fn seconds(&self) -> f64 {
        let mut all: Vec<_> = self.0.iter().map(|sample| sample.0).collect();
        all.sort_by(f64::total_cmp);
        all.get(all.len() / 2).copied().unwrap_or(f64::NAN)
    }

    pub fn megabytes(&self) -> f64 {
        self.0.iter().map(|sample| sample.1).fold(0.0, f64::max)
    }
}

impl Bench {
    pub fn new(binary: PathBuf) -> Result<Self> {
        let rounds = std::env::var("SHIPWAY_BENCH_ROUNDS").map_or(Ok(5), |rounds| rounds.parse())?;
        Ok(Self { binary, folder: tempfile::tempdir()?, rounds })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, path: &str, content: impl ToString) -> Result<()> {
        let path = self.folder().join(path);
        std::fs::create_dir_all(path.with_file_name(""))?;
        Ok(std::fs::write(path, content.to_string())?)
    }

    /// In `line`, the word `shipway` is the release binary.
    pub fn command(&self, line: &str) -> Command {
        let mut words =
            line.split(' ').map(|word| if word == "shipway" { self.binary.as_path() } else { Path::new(word) });
        let mut command = command(&words.next().unwrap_or(Path::new("")).to_string_lossy());
        command.args(words).current_dir(self.folder()).env("KUBECONFIG", testbed::kubeconfig());
        command
    }

    pub fn run(&self, line: &str) -> Result<()> {
        printed(&mut self.command(line)).map(drop)
    }

    /// Runs the lines one after the other, as one sample.
    pub fn time(&self, samples: &mut Samples, lines: &[&str]) -> Result<()> {
        // What the last command set going in the engine or the cluster would count against this one.
        std::thread::sleep(Duration::from_secs(1));
        let began = Instant::now();
        let mut kilobytes = 0f64;
        for line in lines {
            self.run(&format!("time --format %M --output memory {line}"))?;
            kilobytes = kilobytes.max(std::fs::read_to_string(self.folder().join("memory"))?.trim().parse()?);
        }
        samples.0.push((began.elapsed().as_secs_f64(), kilobytes / 1024.0));
        Ok(())
    }

    pub fn clear_namespace(&self) -> Result<()> {
        self.run(&format!("kubectl delete namespace {NAME} --ignore-not-found"))
    }

    pub fn fresh_namespace(&self) -> Result<()> {
        self.clear_namespace()?;
        self.run(&format!("kubectl create namespace {NAME}"))
    }
}

pub fn header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
