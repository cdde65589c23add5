//! Starts each node of an order when its predecessors end.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use shipway_graph::Order;

use crate::Result;

/// Runs each node the moment that its predecessors have succeeded. A node that never ran gives `None`.
pub(crate) async fn drive<T, F>(order: &Order, nodes: usize, run: impl Fn(usize) -> F) -> Vec<Option<Result<T>>>
where
    F: Future<Output = Result<T>>,
{
    let run = &run;
    // A future is made only when it is first polled, and on the heap: a wide plan has thousands waiting.
    let start = |node| async move { (node, Box::pin(run(node)).await) };
    let (mut walk, first) = order.walk();
    let mut running: FuturesUnordered<_> = first.into_iter().map(start).collect();
    let mut results: Vec<_> = (0..nodes).map(|_| None).collect();
    while let Some((node, result)) = running.next().await {
        if result.is_ok() {
            running.extend(walk.complete(node).into_iter().map(start));
        }
        results[node] = Some(result);
    }
    results
}
