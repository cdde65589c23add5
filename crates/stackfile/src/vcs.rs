//! Asks git what `buildvcs.json` should say.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use shipway_schema::Vcs;

/// The commit that `folder` is at, or `None` outside git and before the first commit.
pub fn read_vcs(folder: &Path) -> Option<Vcs> {
    let start = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.arg("--no-optional-locks").args(arguments).current_dir(folder);
        git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()
    };
    let finish = |git: Option<Child>| git?.wait_with_output().ok().filter(|output| output.status.success());
    let head = start(&["log", "-1", "--no-show-signature", "--format=%H %ct"]);
    let status = start(&["status", "--porcelain"]);
    let (head, status) = (finish(head), finish(status));
    let head = String::from_utf8(head?.stdout).ok()?;
    let (revision, seconds) = head.trim().split_once(' ')?;
    let commit_time = jiff::Timestamp::from_second(seconds.parse().ok()?).ok()?.to_string();
    Some(Vcs { revision: revision.to_owned(), commit_time, uncommitted: !status?.stdout.is_empty() })
}
