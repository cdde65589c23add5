//! Values for unit tests.

use bollard::models::{ContainerSummary, PortSummary, PortSummaryTypeEnum};
use shipway_schema::Deployment;

use crate::names::{Names, label};
use crate::observe::container::{Container, Status};

pub(crate) fn names() -> Names {
    Names::new(&Deployment { stack: "shop".parse().unwrap(), environment: "dev".parse().unwrap() })
}

/// A running container.
pub(crate) fn container(role: &str, labels: &[(&str, &str)]) -> Container {
    let mut all = names().labels(role);
    all.extend(labels.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    let id = format!("{}/{role}", all.get(label::POD).map_or("", String::as_str));
    let summary =
        ContainerSummary { id: Some(id), state: Some(Status::RUNNING), labels: Some(all), ..Default::default() };
    Container::new(summary, "")
}

/// A TCP port that is published at `ip`.
pub(crate) fn published(ip: &str, port: u16) -> PortSummary {
    PortSummary { ip: Some(ip.into()), private_port: 80, public_port: Some(port), typ: Some(PortSummaryTypeEnum::TCP) }
}
