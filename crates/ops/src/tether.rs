//! Ends a program, and all that it has started, when this process ends: also by `kill -9`.

use std::io;
use std::pin::Pin;
use std::process::Stdio;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use rustix::process::{Pid, Signal, kill_process_group};
use shipway_exec::ResultExt;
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
        Ok((command.process_group(tether.0.id().unwrap_or_default() as i32).spawn()?, tether))
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        let _ =
            self.0.id().and_then(|id| Pid::from_raw(id as i32)).map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// The lines of both of a child's streams, which must be piped.
pub fn printed_by(child: &mut Child) -> BoxStream<'static, String> {
    let streams: [Option<Pin<Box<dyn AsyncRead + Send>>>; 2] =
        [child.stdout.take().map(|out| Box::pin(out) as _), child.stderr.take().map(|out| Box::pin(out) as _)];
    let each = streams
        .into_iter()
        .flatten()
        .map(|stream| lines(ReaderStream::new(stream).map(|chunk| chunk.cannot("read a program's output"))).boxed());
    stream::select_all(each).filter_map(|line| std::future::ready(line.ok())).boxed()
}
