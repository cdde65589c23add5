//! Gives the results of providers' `prepare` steps.
//!
//! A result is looked for in the state, then in this machine's cache. So a step runs once for each request.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::json;
use shipway_engine::{Failure, Inquiry, Location, Targets, run_aside};
use shipway_exec::{Error, Settings, Sites};
use shipway_planner::{Preparation, PrepareResult};
use shipway_schema::manifest::{ManifestSource, Manifests};
use shipway_schema::spec::output;
use shipway_schema::{Blobs, Digest, Json, Located, Output, SecretValues, Span};
use shipway_stackfile::Loaded;
use shipway_state::State;

use crate::request::cache_folder;

/// The results of the steps that this process has run. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Results(Arc<Mutex<BTreeMap<Digest, String>>>);

impl Results {
    fn all(&self) -> MutexGuard<'_, BTreeMap<Digest, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Preparer {
    pub location: Location,
    pub targets: Targets,
    pub files: Blobs,
    pub results: Results,
}

fn cache_file(key: &Digest) -> PathBuf {
    cache_folder().join("prepare").join(key.as_str())
}

impl Preparer {
    pub async fn results(
        &self,
        wanted: &BTreeMap<Digest, Preparation>,
        inquiry: Inquiry<'_>,
    ) -> Result<BTreeMap<Digest, PrepareResult>, Failure> {
        let mut texts = BTreeMap::new();
        let mut missing = BTreeMap::new();
        for (key, step) in wanted {
            if let Some(text) = self.known(key, step, inquiry) {
                texts.insert(key.clone(), text);
            } else {
                missing.insert(key, step);
            }
        }
        if !missing.is_empty() {
            texts.extend(self.run(&missing, inquiry).await?);
        }
        texts.into_iter().map(|(key, text)| Ok((key.clone(), self.read(&wanted[&key], text)?))).collect()
    }

    fn known(&self, key: &Digest, step: &Preparation, inquiry: Inquiry<'_>) -> Option<String> {
        let of_this_process = self.results.all().get(key).cloned();
        if of_this_process.is_some() || inquiry.settings.refresh {
            return of_this_process;
        }
        let recorded = || {
            let record = inquiry.deployed.state.records.get(&step.ops.last()?.id.without_aspect())?;
            record.op.resource()?.prepared(key).map(str::to_owned)
        };
        let is_whole = |text: &String| serde_json::from_str::<Json>(text).is_ok();
        recorded().or_else(|| std::fs::read_to_string(cache_file(key)).ok().filter(is_whole))
    }

    /// The executors of the deployment's own target if that runs such steps, or else of the first target that does.
    async fn executors(&self) -> Result<Sites, Error> {
        let own = self.targets.get(&self.location.target)?;
        let mut connection = self.location.connection.clone();
        let target = if own.capabilities().runs_prepare_steps {
            own
        } else {
            // The context and the namespace are the other target's.
            connection.place = Default::default();
            let able = self.targets.first_that(|can| can.runs_prepare_steps);
            self.targets.get(able.ok_or_else(|| Error::refused("no target of this Shipway runs `prepare` steps"))?)?
        };
        let backend = target.connect(connection).await;
        Ok(backend.map_err(|error| error.note("It runs providers' `prepare` steps."))?.executors())
    }

    async fn run(
        &self,
        steps: &BTreeMap<&Digest, &Preparation>,
        inquiry: Inquiry<'_>,
    ) -> Result<BTreeMap<Digest, String>, Failure> {
        let mut ops: Vec<_> = steps.values().flat_map(|step| step.ops.clone()).collect();
        ops.sort_by_key(|op| (!op.is_image(), op.id.clone()));
        ops.dedup_by_key(|op| op.id.clone());
        let state = State::new(inquiry.state.deployment.clone(), String::new(), inquiry.state.key.clone());
        let settings = Settings { refresh: false, ..inquiry.settings.clone() };
        let outputs = run_aside(ops, &self.files, &state, &self.executors().await?, &settings).await?;

        let mut texts = BTreeMap::new();
        for (&key, step) in steps {
            let result = step.ops.last().and_then(|op| outputs.get(&op.id)?.get(output::VALUE));
            let text = result.map(Output::expose).unwrap_or_default();
            // Without a cache, the step only runs again.
            let file = cache_file(key);
            drop(std::fs::create_dir_all(file.with_file_name("")).and_then(|()| std::fs::write(file, &text)));
            texts.insert(key.clone(), text);
        }
        self.results.all().extend(texts.clone());
        Ok(texts)
    }

    /// What a result adds is read as a stack file's entries and manifests are.
    fn read(&self, step: &Preparation, text: String) -> Result<PrepareResult, Failure> {
        let result: Json = serde_json::from_str(&text).unwrap_or_default();
        let title = format!("the result of {}", step.ops.last().map_or("", |op| op.description.as_str()));
        let mut loaded = Loaded::default();
        let entries = loaded.entries_in(&title, &format!("{result:#}"), &self.location.target, self.targets.profiles());

        let Loaded { mut sources, mut problems, .. } = loaded;
        let mut secrets = SecretValues::new();
        let mut reader = shipway_manifests::Reader {
            folder: Path::new(""),
            sources: &mut sources,
            problems: &mut problems,
            secrets: &mut secrets,
        };
        let entry = Manifests::new(ManifestSource::Path(Located::default()), Span::default());
        let list = json!({ "kind": "List", "items": result["objects"] });
        let objects = reader.objects(&"result".into(), &entry, &title, &format!("{list:#}"));
        if !secrets.is_empty() {
            let message = format!("{title} has a Secret, and the plan would show it");
            return Err(Error::refused(message).hint("make secrets in `ensure`").into());
        }
        if !problems.is_empty() {
            return Err(Failure::input(problems, sources));
        }
        let outputs = result["outputs"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let outputs = outputs.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(PrepareResult { text, outputs, entries, objects })
    }
}
