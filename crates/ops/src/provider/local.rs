//! Runs a provider's step as a program on this machine.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use futures::{FutureExt, StreamExt};
use shipway_exec::{Ended, Error, OneOffCall, REQUEST_VARIABLE, RESULT_LIMIT, RESULT_VARIABLE, Result, ResultExt, Run};
use shipway_schema::Tree;
use shipway_schema::spec::STEP_FILES_FOLDER;
use tempfile::TempDir;
use tokio::process::Command;

use crate::lines::Tail;
use crate::tether::{Tether, printed_by};

pub(super) async fn run_step(call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
    let folder = StepFolder::create(call, run)?;
    let mut command = command(call, &folder, run.folder());
    let (mut child, tether) = Tether::spawn(&mut command)
        .cannot(format!("run {} for {}", command.as_std().get_program().display(), call.title))
        .map_err(|error| error.hint("a local step runs in the stack's folder"))?;

    run.release_slot();
    run.progress("running");

    let mut lines = printed_by(&mut child);
    let mut tail = Tail::default();
    let follow = async {
        while let Some(line) = lines.next().await {
            (call.log)(&line);
            tail.push(line);
        }
    };
    let exit = async {
        let status = child.wait().await;
        // This ends what the step has started, which would otherwise hold its output open.
        drop(tether);
        status
    };
    let finish = async {
        let (status, ()) = tokio::join!(exit, follow);
        status
    };
    let outcome = match run.interruptible(tokio::time::timeout(call.timeout, finish).map(Ok)).await? {
        Ok(status) => check_status(status.cannot(format!("wait for {}", call.title))?, call.title),
        Err(_elapsed) => {
            let message = format!("{} did not complete within {} s", call.title, call.timeout.as_secs_f64());
            Err(Error::failed(message).hint("if it is only slow, raise its `timeout`"))
        }
    };
    let ending = match outcome {
        Ok(()) => Ok(tail.lines()),
        Err(error) => Err(error.with_log(tail.lines())),
    };
    Ok(Ended { output: Vec::new(), ending, result: folder.read_result() })
}

fn command(call: &OneOffCall<'_>, folder: &StepFolder, stack_folder: &Path) -> Command {
    let mut words = call.container.entrypoint.iter().flatten().map(|word| folder.with_local_paths(word.expose()));
    let name = words.next().unwrap_or_default();
    let executable = if name.contains('/') { stack_folder.join(name) } else { name.into() };
    let mut command = Command::new(executable);
    command
        .args(words)
        .current_dir(stack_folder)
        .envs(call.container.env.iter().map(|(name, value)| (name, folder.with_local_paths(value.expose()))))
        .env(REQUEST_VARIABLE, folder.request())
        .env(RESULT_VARIABLE, folder.result())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn check_status(status: ExitStatus, title: &str) -> Result<()> {
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Error::failed(format!("{title} exited with code {code}"))),
        None => Err(Error::failed(format!("{title} was ended by a signal"))),
    }
}

/// A temporary folder with what a step in a container would have mounted.
struct StepFolder(TempDir);

impl StepFolder {
    fn create(call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Self> {
        // The request and the result hold secrets, so no other user may enter it.
        let private = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir();
        let folder = Self(private.cannot("make a folder for a step")?);
        for (relative, file) in call.container.files.get(STEP_FILES_FOLDER).map(Tree::files).unwrap_or_default() {
            let path = folder.files().join(relative);
            let blob = run.file(&file.digest)?;
            fs::create_dir_all(path.with_file_name("")).cannot("write a step's files")?;
            fs::write(&path, &blob.0).cannot("write a step's files")?;
        }
        fs::write(folder.request(), folder.with_local_paths(call.request)).cannot("write a step's request")?;
        Ok(folder)
    }

    fn request(&self) -> PathBuf {
        self.0.path().join("request.json")
    }

    fn result(&self) -> PathBuf {
        self.0.path().join("result.json")
    }

    fn files(&self) -> PathBuf {
        self.0.path().join("files")
    }

    /// `text` with this folder's path wherever it names the step's files by their path in a container.
    fn with_local_paths(&self, text: &str) -> String {
        text.replace(STEP_FILES_FOLDER, &self.files().to_string_lossy())
    }

    /// It reads one byte past the limit, so that a result that is too long can be told.
    fn read_result(&self) -> Option<Vec<u8>> {
        let file = fs::File::open(self.result()).ok()?;
        let mut bytes = Vec::new();
        file.take(RESULT_LIMIT as u64 + 1).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}
