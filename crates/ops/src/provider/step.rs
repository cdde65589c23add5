//! Runs a provider's `ensure` or `delete` step.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::json;
use shipway_exec::{Error, ImageSource, OneOffCall, Result, Run};
use shipway_schema::spec::{BaseType, ProviderSpec, StepSpec, output};
use shipway_schema::{Json, Output, Outputs, reveal};

use super::result::StepResult;
use super::{local, outputs, title};
use crate::lines::Tail;

const PROTOCOL: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
enum StepKind {
    Ensure,
    Delete,
}

impl StepKind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Ensure => "ensure",
            Self::Delete => "delete",
        }
    }
}

/// A step that exited with 0.
struct Completed {
    /// What it wrote, or what is wrong with that.
    result: Result<StepResult, String>,
    last_lines: Vec<String>,
}

pub(super) async fn ensure(spec: &ProviderSpec, step: &StepSpec, run: &Run<'_>) -> Result<Outputs> {
    let Completed { result, last_lines } = run_step(spec, StepKind::Ensure, step, run).await?;
    let outputs = result.and_then(|result| {
        for note in &result.notes {
            run.warn(note, &[]);
        }
        outputs::from_step(spec, result.outputs, run)
    });
    outputs.map_err(|why| {
        Error::failed(format!("the ensure step of {} {why}", title(spec)))
            .with_log(last_lines)
            .hint(r#"it must write {"outputs": {…}} to the file that SHIPWAY_RESULT names"#)
    })
}

pub(super) async fn delete(spec: &ProviderSpec, step: &StepSpec, run: &Run<'_>) -> Result<()> {
    run_step(spec, StepKind::Delete, step, run).await?;
    Ok(())
}

async fn run_step(spec: &ProviderSpec, kind: StepKind, step: &StepSpec, run: &Run<'_>) -> Result<Completed> {
    // A step may print a secret that it makes, and that can be masked only once its result is read.
    let delays_log = kind == StepKind::Ensure && makes_secrets(spec);
    let delayed = Mutex::new(Tail::default());
    let log = |line: &str| {
        if delays_log {
            delayed.lock().unwrap_or_else(PoisonError::into_inner).push(line.to_owned());
        } else {
            run.log(line);
        }
    };
    let call = OneOffCall {
        log: &log,
        name: &spec.name,
        title: &format!("the {} step of {}", kind.as_str(), title(spec)),
        container: &step.container,
        image: ImageSource::Ensured,
        request: &request(spec, kind, run).to_string(),
        wants_output: false,
        wants_result: kind == StepKind::Ensure,
        timeout: step.timeout_ms.map_or(run.timeout(), Duration::from_millis),
    };
    let ended = if step.local { local::run_step(&call, run).await? } else { run.step(&call).await? };

    // The error of a step that failed has its log too, so the secrets are masked before that is looked at.
    let result = StepResult::parse(ended.result.as_deref());
    if let Ok(result) = &result {
        mask_secrets(spec, result, run);
    }
    let last_lines = ended.ending?;
    for line in delayed.into_inner().unwrap_or_else(PoisonError::into_inner).lines() {
        run.log(&line);
    }
    Ok(Completed { result, last_lines })
}

fn request(spec: &ProviderSpec, kind: StepKind, run: &Run<'_>) -> Json {
    let previous = run.recorded_outputs().map(|outputs| {
        let of_the_class = outputs.iter().filter(|(name, _)| *name != output::INSTANCE);
        of_the_class.map(|(name, output)| (name, output.value.clone())).collect::<Json>()
    });
    json!({
        "protocol": PROTOCOL,
        "action": kind.as_str(),
        "id": spec.id,
        "with": reveal(&spec.with).value,
        "inputs": reveal(&spec.inputs).value,
        "previous": previous,
    })
}

fn makes_secrets(spec: &ProviderSpec) -> bool {
    spec.types.iter().any(|(name, output_type)| output_type.base == BaseType::Secret && !spec.declared.contains(name))
}

/// An output that the class does not have may be a misspelled secret, so it is masked too.
fn mask_secrets(spec: &ProviderSpec, result: &StepResult, run: &Run<'_>) {
    for (name, value) in &result.outputs {
        if spec.types.get(name).is_none_or(|output_type| output_type.base == BaseType::Secret) {
            run.keep_secret(&Output::secret(value.clone()).expose());
        }
    }
}
