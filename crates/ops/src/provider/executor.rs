//! Previews, makes and deletes a resource through its provider.

use async_trait::async_trait;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_schema::spec::{ProviderSpec, op_type, output};
use shipway_schema::{Action, Outputs};
use shipway_state::Retention;

use super::{changes, outputs, step, title};

pub(crate) struct InvokeProvider;

#[async_trait]
impl Executor for InvokeProvider {
    type Spec = ProviderSpec;
    const OP_TYPE: &'static str = op_type::INVOKE_PROVIDER;

    fn retention(&self, spec: &ProviderSpec) -> Retention {
        if spec.ensure.is_some() || spec.delete.is_some() || spec.brings_data {
            Retention::Data
        } else {
            Retention::Nothing
        }
    }

    async fn preview(&self, spec: &ProviderSpec, run: &Run<'_>) -> Result<Preview> {
        changes::refuse_replacing(spec, run)?;
        for step in spec.ensure.iter().chain(&spec.delete) {
            shipway_workload::check::container(&step.container, run)?;
        }
        let declared = outputs::declared(spec)?;
        let will_ensure = spec.ensure.is_some() && changes::must_ensure(run);

        let mut preview = if run.recorded_outputs().is_none() {
            Preview::new(Action::Create).details(creation_details(spec, &declared))
        } else if will_ensure {
            Preview::new(Action::Run).details(changes::describe(run)).details(run.refreshes().then_some("refreshed"))
        } else if run.is_unchanged() {
            return Ok(Preview { notes: spec.notes.clone(), ..Preview::from_record(run, Action::Update) });
        } else {
            Preview::new(Action::Update).details(changes::describe(run))
        };
        preview.notes.clone_from(&spec.notes);

        // What the provider declares, and what no step will be asked for again, is known before the deploy.
        preview.outputs = if will_ensure { Outputs::new() } else { outputs::from_last_ensure(spec, run) };
        preview.outputs.extend(declared);
        if let Some(instance) = outputs::instance(spec) {
            preview.outputs.insert(output::INSTANCE.into(), instance);
        }
        let awaits_step = will_ensure && spec.types.keys().any(|name| !spec.declared.contains(name));
        preview.outputs_are_complete = run.is_certain() && !awaits_step;
        Ok(preview)
    }

    async fn execute(&self, spec: &ProviderSpec, run: &Run<'_>) -> Result<Outputs> {
        let mut outputs = match &spec.ensure {
            Some(ensure) if changes::must_ensure(run) => step::ensure(spec, ensure, run).await?,
            _ => outputs::from_last_ensure(spec, run),
        };
        outputs.extend(outputs::declared(spec)?);
        for (name, output_type) in &spec.types {
            if !output_type.optional && !outputs.contains_key(name) {
                return Err(Error::failed(format!("{} has no value for its output {name:?}", title(spec))));
            }
        }
        if let Some(instance) = outputs::instance(spec) {
            outputs.insert(output::INSTANCE.into(), instance);
        }
        Ok(outputs)
    }

    async fn delete(&self, spec: &ProviderSpec, run: &Run<'_>) -> Result<()> {
        let Some(delete) = &spec.delete else { return Ok(()) };
        step::delete(spec, delete, run).await.map_err(|error| {
            error.note(
                "The resource stays recorded, and the next run with --delete-data tries again. \
                 A change to the step takes an `up` first.",
            )
        })
    }
}

/// Its class and provider, and the outputs that a `prepare` step has settled.
fn creation_details(spec: &ProviderSpec, declared: &Outputs) -> Vec<String> {
    let source =
        if spec.provider == spec.class { spec.class.clone() } else { format!("{} from {}", spec.class, spec.provider) };
    let mut details = vec![source];
    if !spec.prepared.is_empty() {
        let plain = declared.iter().filter(|(_, output)| !output.secret);
        details.extend(plain.map(|(name, output)| format!("{name} = {}", output.value)));
    }
    details
}
