//! Waits for what no watch has.

use std::time::{Duration, Instant};

use shipway_exec::{Error, Result, Run};
use shipway_schema::Json;

use crate::api::fields::pod_spec;

/// That of Kubernetes, for a pod that names none.
const DEFAULT_GRACE_SECONDS: u64 = 30;

/// Asks until `is_done`, for as long as the op may wait and the pods of `workload` may take to stop.
pub(super) async fn poll<F: Future<Output = Result<bool>>>(
    what: &str,
    workload: &Json,
    run: &Run<'_>,
    is_done: impl Fn() -> F,
) -> Result<()> {
    let grace = pod_spec(workload)["terminationGracePeriodSeconds"].as_u64().unwrap_or(DEFAULT_GRACE_SECONDS);
    let limit = run.timeout().saturating_add(Duration::from_secs(grace));
    let began = Instant::now();
    let mut pause = Duration::from_millis(50);
    while !is_done().await? {
        if began.elapsed() > limit {
            return Err(Error::failed(format!("gave up waiting for {what} after {} s", began.elapsed().as_secs()))
                .hint("a pod on a node that does not answer stays until that node is back, or is deleted"));
        }
        run.release_slot();
        run.progress(format!("waiting for {what}"));
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(300));
    }
    Ok(())
}
