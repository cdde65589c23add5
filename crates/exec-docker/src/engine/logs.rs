//! Reads containers' logs.

use std::sync::Arc;

use bollard::query_parameters::LogsOptions;
use dashmap::DashMap;
use futures::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use shipway_exec::Result;
use shipway_ops::lines::{TAIL, lines};

use crate::engine::client::Client;
use crate::engine::result::DockerResult;

/// Where reading a log ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Now,
    Exit,
}

pub(crate) struct Logs {
    client: Arc<Client>,
    /// The time of the last line that [`Self::unseen_tail`] gave, by container.
    last_seen: DashMap<String, Option<Timestamp>>,
}

impl Logs {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, last_seen: DashMap::new() }
    }

    /// Begins `tail` lines before the end, or else at the start.
    pub fn read(
        &self,
        container: &str,
        until: Until,
        tail: Option<usize>,
    ) -> impl Stream<Item = Result<String>> + use<> {
        let tail = tail.map_or("all".to_owned(), |lines| lines.to_string());
        self.request(container, LogsOptions { follow: until == Until::Exit, tail, ..Default::default() })
    }

    /// A container's last lines, or none where its log driver gives none.
    pub async fn tail(&self, container: &str) -> Vec<String> {
        self.read(container, Until::Now, Some(TAIL)).try_collect().await.unwrap_or_default()
    }

    /// Like [`Self::tail`], without the lines that an earlier call gave.
    ///
    /// The container's start time would not do as the limit: the engine notes it late, and on a busy machine that is
    /// after the first lines.
    pub async fn unseen_tail(&self, container: &str) -> Vec<String> {
        let options = LogsOptions { timestamps: true, tail: TAIL.to_string(), ..Default::default() };
        let stamped: Vec<String> = self.request(container, options).try_collect().await.unwrap_or_default();
        unseen(&stamped, &mut self.last_seen.entry(container.to_owned()).or_default())
    }

    fn request(&self, container: &str, options: LogsOptions) -> impl Stream<Item = Result<String>> + use<> {
        let options = LogsOptions { stdout: true, stderr: true, ..options };
        let chunks = self.client.direct().logs(container, Some(options));
        lines(chunks.map(|chunk| chunk.cannot("read a container's log")))
    }
}

/// The text of the lines stamped after `last_seen`, which moves on to the newest.
fn unseen(stamped: &[String], last_seen: &mut Option<Timestamp>) -> Vec<String> {
    let limit = *last_seen;
    let mut texts = Vec::new();
    for line in stamped {
        let (stamp, text) = line.split_once(' ').unwrap_or((line, ""));
        let time = stamp.parse().ok();
        *last_seen = time.max(*last_seen);
        if limit.is_none() || time > limit {
            texts.push(text.to_owned());
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::unseen;

    #[test]
    fn each_line_is_given_once() {
        let log = ["2030-01-01T00:00:00.1Z first words", "2030-01-01T00:00:00.2Z", "2030-01-01T00:00:01Z again"];
        let log = log.map(str::to_owned);
        let mut last_seen = None;
        assert_eq!(unseen(&log[..2], &mut last_seen), ["first words", ""]);
        assert_eq!(unseen(&[], &mut last_seen), [""; 0]);
        assert_eq!(unseen(&log, &mut last_seen), ["again"]);
        assert_eq!(unseen(&log, &mut last_seen), [""; 0]);
    }
}
