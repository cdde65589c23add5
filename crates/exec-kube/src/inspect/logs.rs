//! Reads the logs of many containers as one stream.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use shipway_exec::{LogLine, LogRequest, Result};
use shipway_schema::Json;

use super::finder::PodsByName;
use crate::api::fields::{items, main_container, name, text};
use crate::api::{Api, ReplyExt, pod_log};

struct LogSource<'a> {
    pod: &'a Json,
    container: &'a str,
    /// What its lines are shown under: `WORKLOAD.REPLICA/CONTAINER`, with only the parts that are needed.
    label: String,
}

pub(crate) async fn logs(
    api: &Api,
    mut by_name: PodsByName,
    request: LogRequest,
) -> Result<BoxStream<'static, Result<LogLine>>> {
    let tail = request.tail.map(|lines| format!("&tailLines={lines}")).unwrap_or_default();
    let query = format!("follow={}{tail}", request.follow);
    if !request.names.is_empty() {
        by_name.retain(|name, _| request.names.contains(name));
    }
    let mut logs = Vec::new();
    for LogSource { pod, container, label } in sources(&by_name) {
        // A container that has not started has no log.
        let log = pod_log(api, pod, container, &query).await.unless(&[400, 404]);
        if let Some(log) = log.cannot(format!("read the log of {label}"))? {
            logs.push(log.map_ok(move |text| LogLine { source: label.clone(), text }).boxed());
        }
    }
    Ok(if request.follow { stream::select_all(logs).boxed() } else { stream::iter(logs).flatten().boxed() })
}

fn sources(by_name: &PodsByName) -> Vec<LogSource<'_>> {
    let mut sources = Vec::new();
    for (workload, pods) in by_name {
        for pod in pods {
            let suffix = name(pod).rsplit('-').next().unwrap_or_default();
            let replica = if pods.len() > 1 { format!("{workload}.{suffix}") } else { workload.clone() };
            for container in items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"])) {
                let container = text(container, "/name");
                let is_main = container == main_container(pod);
                let label = if is_main { replica.clone() } else { format!("{replica}/{container}") };
                sources.push(LogSource { pod, container, label });
            }
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_log_names_its_replica_and_its_container_only_where_there_are_others() {
        let pod = |name, init| {
            let spec = json!({ "initContainers": init, "containers": [{ "name": "main" }] });
            json!({ "metadata": { "name": name }, "spec": spec })
        };
        let by_name = PodsByName::from([
            ("db".into(), vec![pod("db-0", json!([{ "name": "setup" }]))]),
            ("web".into(), vec![pod("web-7d9-a", json!([])), pod("web-7d9-b", json!([]))]),
        ]);
        let labels: Vec<_> = sources(&by_name).into_iter().map(|source| source.label).collect();
        assert_eq!(labels, ["db/setup", "db", "web.a", "web.b"]);
    }
}
