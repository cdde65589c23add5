//! Runs one container to its end, reads what it has left, and removes it whatever happened.

use async_trait::async_trait;
use futures::{Stream, TryStreamExt};
use shipway_exec::{Ended, OneOffCall, RESULT_LIMIT, Result, Run};

use crate::Completion;

/// Runs one-off containers in one target.
#[async_trait]
pub trait OneOffDriver: Sync {
    type Handle: Send + Sync;

    /// Whether this run has taken the deployment's lock.
    fn has_lock(&self) -> bool;

    /// Removes the op's one-off containers that other runs have left.
    async fn remove_stale(&self, run: &Run<'_>) -> Result<()>;

    /// Makes the container, which may start by itself.
    async fn create(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Self::Handle>;

    /// Starts it if it must be started, passes its lines to `call.log`, and waits for its end.
    async fn complete(&self, container: &Self::Handle, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Completion>;

    /// What it wrote to its result's file. One that is too long is cut after more than [`RESULT_LIMIT`] bytes.
    async fn read_result(
        &self,
        container: &Self::Handle,
        call: &OneOffCall<'_>,
        run: &Run<'_>,
    ) -> Result<Option<Vec<u8>>>;

    /// All its lines, by way of [`first_lines`]. Following a log may miss some, so it is read again once it has ended.
    async fn read_output(&self, container: &Self::Handle) -> Result<Vec<String>>;

    async fn remove(&self, container: &Self::Handle) -> Result<()>;
}

pub async fn run_one_off(driver: &impl OneOffDriver, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
    // A step is safe to repeat, but not to run twice at once. Without the lock, another's container may be at work.
    if driver.has_lock() {
        driver.remove_stale(run).await?;
    }
    let container = driver.create(call, run).await?;
    let ended = run.interruptible(see_through(driver, &container, call, run)).await;
    let removed = driver.remove(&container).await;
    let ended = ended?;
    removed?;
    Ok(ended)
}

async fn see_through<D: OneOffDriver>(
    driver: &D,
    container: &D::Handle,
    call: &OneOffCall<'_>,
    run: &Run<'_>,
) -> Result<Ended> {
    let completion = driver.complete(container, call, run).await?;
    let has_succeeded = matches!(completion, Completion::Succeeded(_));
    // What a step wrote before it failed tells which secrets to mask in its log.
    let has_ended = has_succeeded || matches!(completion, Completion::Failed(_));
    let result = if call.wants_result && has_ended { driver.read_result(container, call, run).await? } else { None };
    let output = if call.wants_output && has_succeeded { driver.read_output(container).await? } else { Vec::new() };
    Ok(Ended { ending: completion.into_result(), result, output })
}

/// Reads lines until they are more than [`RESULT_LIMIT`] bytes, with their line ends.
pub async fn first_lines(lines: impl Stream<Item = Result<String>>) -> Result<Vec<String>> {
    let mut lines = std::pin::pin!(lines);
    let mut read = Vec::new();
    let mut bytes = 0;
    while bytes <= RESULT_LIMIT
        && let Some(line) = lines.try_next().await?
    {
        bytes += line.len() + 1;
        read.push(line);
    }
    Ok(read)
}
