//! Ends a program, and all that it has started, when this process ends: also by `kill -9`.

use std::io;
use std::process::Stdio;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use rustix::process::{Pid, Signal, kill_process_group};
use shipway_exec::{Result, ResultExt};
use tokio::io::AsyncRead;
use tokio::process::{Child, Command};
use tokio_util::io::ReaderStream;

use crate::lines::lines;

/// A shell that waits for a pipe from this process to close. The program is in its process group.
pub struct Tether(Child);

impl Tether {
    /// Starts `command`, tied to the tether that it gives.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "read -r _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let tether = Self(shell.spawn()?);
        let group = tether.0.id().unwrap_or_default() as i32;
        let child = command.process_group(group).spawn()?;
        Ok((child, tether))
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            // The group may be gone already.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// The lines of both of a child's streams, which must be piped.
pub fn printed_by(child: &mut Child) -> BoxStream<'static, String> {
    let stdout = child.stdout.take().map(lines_of);
    let stderr = child.stderr.take().map(lines_of);
    let both = stream::select_all(stdout.into_iter().chain(stderr));
    both.filter_map(|line| std::future::ready(line.ok())).boxed()
}

fn lines_of(pipe: impl AsyncRead + Send + 'static) -> BoxStream<'static, Result<String>> {
    let chunks = ReaderStream::new(pipe).map(|chunk| chunk.cannot("read a program's output"));
    lines(chunks).boxed()
}
