//! What no target may be given. The planner refuses the secrets that it can see, and an output that a step has made
//! from one shows only in a run.

use shipway_exec::{Error, Result, Run, Text};
use shipway_schema::spec::{ContainerSpec, ProbeSpec, ServiceSpec, WorkloadSpec};

pub fn container(container: &ContainerSpec, run: &Run<'_>) -> Result<()> {
    refuse_secret_words(container.entrypoint.iter().chain(&container.command).flatten(), run)
}

pub(crate) fn workload(workload: &WorkloadSpec, run: &Run<'_>) -> Result<()> {
    workload.containers().try_for_each(|spec| container(spec, run))
}

pub(crate) fn service(spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
    workload(&spec.workload, run)?;
    for probe in spec.ready.iter().chain(&spec.live) {
        if let ProbeSpec::Exec(words) = probe {
            refuse_secret_words(words, run)?;
        }
    }
    Ok(())
}

fn refuse_secret_words<'a>(words: impl IntoIterator<Item = &'a Text>, run: &Run<'_>) -> Result<()> {
    if words.into_iter().any(Text::is_secret) {
        let message = format!("a command of {} holds a secret, which others could read there", run.op().description);
        return Err(Error::refused(message).hint("pass it in `env` or in a mount"));
    }
    Ok(())
}
