//! Runs the programs that render manifests.

use std::path::Path;
use std::process::{Command, Stdio};

use shipway_schema::{Located, Problem, Span};

use crate::limits::MAX_BYTES;

/// What the program prints. `span` is the place that asks for it.
pub(crate) fn output_of(command: &mut Command, span: Span) -> Result<String, Box<Problem>> {
    let program = command.get_program().display().to_string();
    let failed = |message: String, hint: &str| Box::new(Problem::new(span, message).hint(hint));
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(format!("cannot run {program}: {error}"), "install it, and put it on the PATH"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(failed(format!("{program} failed: {}", stderr.trim()), "run it by hand to see more"));
    }
    if output.stdout.len() as u64 > MAX_BYTES {
        let message = format!("{program} printed more than {} MiB", MAX_BYTES >> 20);
        return Err(failed(message, "split it into several entries"));
    }
    String::from_utf8(output.stdout)
        .map_err(|_| failed(format!("what {program} printed is not UTF-8"), "save its inputs as UTF-8"))
}

/// Falls back on `kubectl`, which has Kustomize built in and is installed more often.
pub(crate) fn kustomize(folder: &Path, path: &Located<String>) -> Result<String, Box<Problem>> {
    let mut command;
    if !is_installed("kustomize") && is_installed("kubectl") {
        command = Command::new("kubectl");
        command.arg("kustomize");
    } else {
        command = Command::new("kustomize");
        command.arg("build");
    }
    output_of(command.args(["--", &path.value]).current_dir(folder), path.span)
}

fn is_installed(program: &str) -> bool {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search_path).any(|folder| folder.join(program).is_file())
}
