//! Follows a container to its end.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use shipway_exec::{Error, Reason, Run};
use shipway_ops::lines::Tail;
use shipway_workload::Completion;

use crate::engine::containers::Containers;
use crate::engine::logs::{Logs, Until};

pub(crate) struct Completions {
    pub containers: Arc<Containers>,
    pub logs: Arc<Logs>,
}

impl Completions {
    /// Shows a started container's log as it runs, and waits until it has ended.
    pub async fn follow(
        &self,
        container: &str,
        title: &str,
        timeout: Duration,
        show: &(dyn Fn(&str) + Sync),
        run: &Run<'_>,
    ) -> Completion {
        run.release_slot();
        run.progress("running");
        let mut tail = Tail::default();
        let follow = async {
            // A log driver that cannot be read from is no reason to fail.
            let mut lines = std::pin::pin!(self.logs.read(container, Until::Exit, None));
            while let Some(Ok(line)) = lines.next().await {
                show(&line);
                tail.push(line);
            }
        };
        let ended = async {
            let (exit, ()) = tokio::join!(self.containers.await_exit(container), follow);
            exit
        };
        let ended_in_time = async { tokio::time::timeout(timeout, ended).await.ok().transpose() };
        let exit = match run.interruptible(ended_in_time).await {
            Ok(exit) => exit,
            Err(error) => return Completion::Unobserved(error),
        };
        // Following a log can miss the last lines of a container that ends quickly.
        let followed = tail.lines();
        let last = self.logs.tail(container).await;
        for line in missed(&followed, &last) {
            show(line);
        }
        let log = if last.is_empty() { followed } else { last };
        match exit {
            Some(exit) if exit.code == 0 => Completion::Succeeded(log),
            Some(exit) => Completion::Failed(
                Error::failed(format!("{title} {exit}")).with_log(log).because(Reason::Exited(exit.code as i32)),
            ),
            None => Completion::timed_out(title, timeout, log),
        }
    }
}

/// The end of `last` that comes after what was `followed`.
fn missed<'a>(followed: &[String], last: &'a [String]) -> &'a [String] {
    let overlap = (0..=last.len()).rev().find(|&count| followed.ends_with(&last[..count]));
    &last[overlap.unwrap_or_default()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_that_following_has_missed_are_shown_afterwards() {
        let log = ["a", "b", "c", "d"].map(str::to_owned);
        assert_eq!(missed(&log[..3], &log[1..]), ["d"]);
        assert_eq!(missed(&[], &log), log);
        assert_eq!(missed(&log, &log[2..]), [""; 0]);
    }
}
