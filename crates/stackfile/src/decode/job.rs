//! What only jobs have.

use shipway_schema::stack::Job;
use shipway_yaml::Node;

use super::reader::Reader;
use super::schedule;
use super::targets::Targets;
use super::workload::workload;

pub(super) fn job(reader: &mut Reader<'_>, targets: Targets<'_>, node: &Node) -> Job {
    Job {
        schedule: reader.parsed_at(node, "schedule", "a schedule", schedule::parse).map(|schedule| schedule.value),
        workload: workload(reader, targets, node, "a job"),
        manual: reader.flag(node, "manual"),
    }
}
