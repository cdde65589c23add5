//! The provider protocol: the request that a step reads, the result that it writes, and when it runs.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use shipway_exec::{Ended, Error, Executor, ImageSource, OneOffCall, Preview, RESULT_LIMIT, Result, Run};
use shipway_schema::spec::{BaseType, ProviderSpec, StepSpec, op_type, output};
use shipway_schema::{Action, Digest, Json, Output, Outputs, UNKNOWN, nearest, reveal};
use shipway_state::Retention;

use crate::lines::Tail;

const PROTOCOL: u32 = 1;

pub(crate) struct InvokeProvider;

#[derive(Deserialize)]
struct StepResult {
    outputs: BTreeMap<String, Json>,
    #[serde(default)]
    notes: Vec<String>,
}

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
        refuse_replacing(spec, run)?;
        spec.ensure
            .iter()
            .chain(&spec.delete)
            .try_for_each(|step| shipway_workload::check::container(&step.container, run))?;
        let declared = declared_outputs(spec)?;
        let mut preview = if run.recorded_outputs().is_none() {
            Preview::new(Action::Create).details([match spec.provider == spec.class {
                true => spec.class.clone(),
                false => format!("{} from {}", spec.class, spec.provider),
            }])
        } else if spec.ensure.is_some() && must_ensure(run) {
            Preview::new(Action::Run).details(differences(run)).details(run.refreshes().then_some("refreshed"))
        } else if run.is_unchanged() {
            return Ok(Preview { notes: spec.notes.clone(), ..Preview::from_record(run, Action::Update) });
        } else {
            Preview::new(Action::Update).details(differences(run))
        };
        preview.notes.clone_from(&spec.notes);
        let planned = declared
            .iter()
            .filter(|(_, output)| !output.secret && !spec.prepared.is_empty() && preview.action == Action::Create);
        let planned: Vec<_> = planned.map(|(name, output)| format!("{name} = {}", output.value)).collect();
        preview = preview.details(planned);
        // What the provider declares, and what no step will be asked for again, is known before the deploy.
        let settled = spec.ensure.is_none() || !must_ensure(run);
        preview.outputs = if settled { results_kept(spec, run) } else { Outputs::new() };
        preview.outputs.extend(declared);
        preview.outputs.extend(instance(spec).map(|instance| (output::INSTANCE.into(), instance)));
        let from_step = spec.types.keys().any(|name| !spec.declared.contains(name));
        preview.outputs_are_complete = run.is_certain() && (settled || !from_step);
        Ok(preview)
    }

    async fn execute(&self, spec: &ProviderSpec, run: &Run<'_>) -> Result<Outputs> {
        let mut outputs = match &spec.ensure {
            Some(step) if must_ensure(run) => self.ensure(spec, step, run).await?,
            _ => results_kept(spec, run),
        };
        outputs.extend(declared_outputs(spec)?);
        if let Some((name, _)) = spec.types.iter().find(|(name, of)| !of.optional && !outputs.contains_key(*name)) {
            return Err(Error::failed(format!("{} has no value for its output {name:?}", title(spec))));
        }
        outputs.extend(instance(spec).map(|instance| (output::INSTANCE.into(), instance)));
        Ok(outputs)
    }

    async fn delete(&self, spec: &ProviderSpec, run: &Run<'_>) -> Result<()> {
        let Some(step) = &spec.delete else { return Ok(()) };
        let called = self.call(spec, "delete", step, run).await;
        called.map(drop).map_err(|error| {
            error.note("The resource stays recorded, and the next run with --delete-data tries again. A change to the step takes an `up` first.")
        })
    }
}

impl InvokeProvider {
    async fn call(
        &self,
        spec: &ProviderSpec,
        action: &str,
        step: &StepSpec,
        run: &Run<'_>,
    ) -> Result<(Option<Vec<u8>>, Vec<String>)> {
        let previous = run.recorded_outputs().map(|outputs| {
            outputs
                .iter()
                .filter(|(name, _)| *name != output::INSTANCE)
                .map(|(name, output)| (name, output.value.clone()))
                .collect::<Json>()
        });
        let (with, inputs) = (reveal(&spec.with).value, reveal(&spec.inputs).value);
        let request = json!({ "protocol": PROTOCOL, "action": action, "id": spec.id, "with": with, "inputs": inputs, "previous": previous });
        // A step may print a secret that it makes, and that can be masked only once its result is read.
        let makes_secrets = action != "delete"
            && spec.types.iter().any(|(name, of)| of.base == BaseType::Secret && !spec.declared.contains(name));
        let held = Mutex::new(Tail::default());
        let log = |line: &str| {
            if makes_secrets {
                held.lock().unwrap_or_else(PoisonError::into_inner).push(line.to_owned())
            } else {
                run.log(line)
            }
        };
        let call = OneOffCall {
            log: &log,
            name: &spec.name,
            title: &format!("the {action} step of {}", title(spec)),
            container: &step.container,
            image: ImageSource::Ensured,
            request: &request.to_string(),
            wants_output: false,
            wants_result: action != "delete",
            timeout: step.timeout_ms.map_or(run.timeout(), Duration::from_millis),
        };
        let Ended { ending, result, .. } =
            if step.local { crate::local::run_step(&call, run).await } else { run.step(&call).await }?;
        for (name, value) in read_result(result.as_deref()).iter().flat_map(|result| &result.outputs) {
            if spec.types.get(name).is_none_or(|of| of.base == BaseType::Secret) {
                run.keep_secret(&Output::secret(value.clone()).expose());
            }
        }
        let log = ending?;
        held.into_inner().unwrap_or_else(PoisonError::into_inner).lines().iter().for_each(|line| run.log(line));
        Ok((result, log))
    }

    async fn ensure(&self, spec: &ProviderSpec, step: &StepSpec, run: &Run<'_>) -> Result<Outputs> {
        let (bytes, log) = self.call(spec, "ensure", step, run).await?;
        let checked = read_result(bytes.as_deref()).and_then(|result| {
            result.notes.iter().for_each(|note| run.warn(note, &[]));
            check_outputs(spec, result.outputs, run)
        });
        checked.map_err(|why| {
            let error = Error::failed(format!("the ensure step of {} {why}", title(spec))).with_log(log);
            error.hint(r#"it must write {"outputs": {…}} to the file that SHIPWAY_RESULT names"#)
        })
    }
}

fn title(spec: &ProviderSpec) -> String {
    format!("resource {:?}", spec.name.as_str())
}

/// A step's result as compact JSON, or what is wrong with it.
pub fn checked_result(bytes: Option<&[u8]>) -> Result<String, String> {
    parse_result::<StepResult>(bytes).and_then(|_| parse_result::<Json>(bytes)).map(|result| result.to_string())
}

fn read_result(bytes: Option<&[u8]>) -> Result<StepResult, String> {
    parse_result(bytes)
}

fn parse_result<T: DeserializeOwned>(bytes: Option<&[u8]>) -> Result<T, String> {
    let bytes = bytes.filter(|bytes| !bytes.is_empty()).ok_or("wrote no result")?;
    if bytes.len() > RESULT_LIMIT {
        return Err(format!("wrote a result of more than {} MiB", RESULT_LIMIT >> 20));
    }
    // The parser's own words could quote a secret.
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).map_err(|error| {
        let what = if error.is_data() { "has the wrong shape" } else { "is not JSON" };
        format!("wrote a result that {what}, at line {} column {}", error.line(), error.column())
    })
}

/// Checks a step's outputs against the class.
fn check_outputs(spec: &ProviderSpec, mut given: BTreeMap<String, Json>, run: &Run<'_>) -> Result<Outputs, String> {
    given.retain(|name, value| !value.is_null() && !spec.declared.contains(name));
    if let Some(name) = given.keys().find(|name| !spec.types.contains_key(*name)) {
        let near = nearest(name, spec.types.keys().map(String::as_str)).map(|near| format!("; did it mean {near:?}?"));
        return Err(format!(
            "gave the output {name:?}, which the class {} does not have{}",
            spec.class,
            near.unwrap_or_default()
        ));
    }
    let mut outputs = Outputs::new();
    for (name, of) in spec.types.iter().filter(|(name, _)| !spec.declared.contains(*name)) {
        let fits = |value: &Json| match of.base {
            BaseType::String | BaseType::Secret => value.as_str().is_some_and(|text| !text.contains('\0')),
            BaseType::Integer => value.is_i64() || value.is_u64(),
            BaseType::Boolean => value.is_boolean(),
        };
        match given.remove(name) {
            Some(value) if fits(&value) => {
                let secret = of.base == BaseType::Secret || value.as_str().is_some_and(|text| run.holds_secret(text));
                outputs.insert(name.clone(), Output { value, secret });
            }
            Some(_) => return Err(format!("gave an output {name:?} that is not of type {}", of.base.as_str())),
            None if of.optional => {}
            None => return Err(format!("did not give the output {name:?}")),
        }
    }
    Ok(outputs)
}

/// The outputs that the provider declares, as far as they are known.
fn declared_outputs(spec: &ProviderSpec) -> Result<Outputs> {
    let known = spec
        .outputs
        .iter()
        .filter(|(_, value)| *value != UNKNOWN)
        .filter_map(|(name, value)| Some((name, spec.types.get(name)?, reveal(value))));
    known
        .map(|(name, of, output)| {
            let wrong = || {
                Error::refused(format!("the output {name:?} of {} is not of type {}", title(spec), of.base.as_str()))
            };
            let value = of.base.parse(&output.expose()).ok_or_else(wrong)?;
            Ok((name.clone(), Output { value, secret: output.secret || of.base == BaseType::Secret }))
        })
        .collect()
}

/// What the last `ensure` gave.
fn results_kept(spec: &ProviderSpec, run: &Run<'_>) -> Outputs {
    let recorded = run.recorded_outputs().filter(|_| spec.ensure.is_some()).into_iter().flatten();
    let results = recorded.filter(|(name, _)| spec.types.contains_key(*name) && !spec.declared.contains(*name));
    results.map(|(name, output)| (name.clone(), output.clone())).collect()
}

/// Changes when anything under the resource is made anew.
fn instance(spec: &ProviderSpec) -> Option<Output> {
    let parts = spec
        .instances
        .values()
        .map(|instance| instance.is_known().then(|| instance.expose()))
        .collect::<Option<Vec<_>>>()?;
    Some(Output::plain(Digest::of_parts([spec.id.as_str()].into_iter().chain(parts)).short(16)))
}

/// `ensure` runs again when its request, its step or what it stands on has changed, and for nothing else.
fn must_ensure(run: &Run<'_>) -> bool {
    let last = run.record().filter(|_| !run.is_unfinished()).and_then(|record| record.applied.as_ref());
    let same = |last: &Json| {
        ["id", "with", "inputs", "instances", "ensure", "types", "declared"]
            .iter()
            .all(|key| last[key] == run.spec()[key])
    };
    run.refreshes() || !last.is_some_and(|last| same(&last.spec))
}

fn differences(run: &Run<'_>) -> Vec<String> {
    let told = run
        .differences()
        .into_iter()
        .filter(|difference| !["immutable", "notes", "prepared", "name"].contains(&difference.path[0].as_str()))
        .map(|difference| match &difference.path[..] {
            [key, ..] if key == "ensure" || key == "delete" => format!("its {key} step changed"),
            [key, name] if key == "instances" => format!("{name} was made anew"),
            [key, ..] if key == "types" || key == "declared" => "its class or provider changed".to_owned(),
            _ => difference.to_string(),
        });
    let unfinished = run.is_unfinished().then(|| "its last run did not succeed".to_owned());
    let mut told: Vec<_> = told.chain(unfinished).collect();
    told.dedup();
    told
}

/// Another provider, input or immutable key would make a new, empty resource in the place of one with data.
fn refuse_replacing(spec: &ProviderSpec, run: &Run<'_>) -> Result<()> {
    let Some(old) = run.recorded_spec::<ProviderSpec>() else { return Ok(()) };
    let rebound = old.bindings.iter().find(|(key, to)| spec.bindings.get(*key).is_some_and(|now| now != *to));
    let altered = old
        .immutable
        .iter()
        .find_map(|(key, was)| Some((key, was, spec.immutable.get(key).filter(|now| now.is_known() && *now != was)?)));
    let change = match (rebound, altered) {
        _ if old.provider != spec.provider => format!("its provider from {} to {}", old.provider, spec.provider),
        (Some((key, to)), _) => format!("its input {key:?} from {to} to {}", spec.bindings[key]),
        (_, Some((key, was, now))) => format!("its {key} from {was} to {now}"),
        _ => return Ok(()),
    };
    Err(Error::refused(format!("{} exists, and cannot change {change}", title(spec)))
        .hint(format!("--replace {} makes a new, empty one, and keeps the old data", run.op().id.entry())))
}
