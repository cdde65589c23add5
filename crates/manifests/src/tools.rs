//! Runs the programs that render manifests.

use std::path::Path;
use std::process::{Command, Stdio};

use shipway_schema::{Located, Problem, Span};

use crate::MOST_BYTES;

/// What the program prints. `span` is the place that asks for it.
pub(crate) fn printed(command: &mut Command, span: Span) -> Result<String, Box<Problem>> {
    let program = command.get_program().display().to_string();
    let failed = |message: String, hint: &str| Box::new(Problem::new(span, message).hint(hint));
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(format!("cannot run {program}: {error}"), "install it, and put it on the PATH"))?;
    if !output.status.success() {
        return Err(failed(
            format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
            "run it by hand to see more",
        ));
    }
    if output.stdout.len() as u64 > MOST_BYTES {
        return Err(failed(
            format!("{program} printed more than {} MiB", MOST_BYTES >> 20),
            "split it into several entries",
        ));
    }
    String::from_utf8(output.stdout)
        .map_err(|_| failed(format!("what {program} printed is not UTF-8"), "save its inputs as UTF-8"))
}

/// `kubectl` has Kustomize built in, and more people have it.
pub(crate) fn kustomize(folder: &Path, path: &Located<String>) -> Result<String, Box<Problem>> {
    let is_installed = |program: &str| {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| folder.join(program).is_file())
    };
    let [program, verb] = if !is_installed("kustomize") && is_installed("kubectl") {
        ["kubectl", "kustomize"]
    } else {
        ["kustomize", "build"]
    };
    printed(Command::new(program).args([verb, "--", &path.value]).current_dir(folder), path.span)
}
