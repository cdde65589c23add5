//! Asks git what `buildvcs.json` should say.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use shipway_schema::Vcs;

/// The commit that `folder` is at, or `None` outside git and before the first commit.
pub fn read_vcs(folder: &Path) -> Option<Vcs> {
    // The two run at the same time, and both are awaited even if one fails.
    let log = start_git(folder, &["log", "-1", "--no-show-signature", "--format=%H %ct"]);
    let status = start_git(folder, &["status", "--porcelain"]);
    let head = log.and_then(output_of);
    let changes = status.and_then(output_of);

    let head = String::from_utf8(head?).ok()?;
    let (revision, seconds) = head.trim().split_once(' ')?;
    let commit_time = jiff::Timestamp::from_second(seconds.parse().ok()?).ok()?.to_string();
    Some(Vcs { revision: revision.to_owned(), commit_time, uncommitted: !changes?.is_empty() })
}

fn start_git(folder: &Path, arguments: &[&str]) -> Option<Child> {
    let mut git = Command::new("git");
    git.arg("--no-optional-locks").args(arguments).current_dir(folder);
    git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()
}

/// What it printed, if it succeeded.
fn output_of(git: Child) -> Option<Vec<u8>> {
    let output = git.wait_with_output().ok()?;
    output.status.success().then_some(output.stdout)
}
