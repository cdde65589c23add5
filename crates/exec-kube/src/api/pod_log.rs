//! Reads a container's log.

use futures::{Stream, StreamExt};
use shipway_exec::{Result, ResultExt};
use shipway_ops::lines::lines;
use shipway_schema::Json;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::io::ReaderStream;

use super::reply::Reply;
use super::requests::Api;
use super::served::{Served, encoded};

/// `query` has options such as `follow=true`.
pub(crate) async fn pod_log(
    api: &Api,
    pod: &Json,
    container: &str,
    query: &str,
) -> Reply<impl Stream<Item = Result<String>> + use<>> {
    let path = format!("{}/log?container={}&{query}", Served::known("Pod").path_of(pod), encoded(container));
    let chunks = ReaderStream::new(Box::pin(api.stream(&path, "*/*").await?).compat());
    Ok(lines(chunks.map(|chunk| chunk.cannot("read a pod's log"))))
}
