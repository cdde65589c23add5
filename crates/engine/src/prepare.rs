//! Lowers a stack for a deployment, and runs the `prepare` steps that this takes.
//!
//! A result is looked for in the state, then in this machine's cache. So a step runs once for each request.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use serde_json::json;
use shipway_exec::{Error, Settings};
use shipway_planner::{Inputs, Moved, Preparation, PrepareResult, lower};
use shipway_schema::spec::output;
use shipway_schema::{Digest, Json, Op, Output, Problem, Span, State};
use shipway_stackfile::{Loaded, Selection};

use crate::project::in_order;
use crate::{Deployed, Failure, Project, Targets, aside};

/// Results may add resources that have steps of their own.
const MOST_ROUNDS: usize = 10;

pub(crate) fn cache_folder() -> PathBuf {
    let named = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    named("SHIPWAY_CACHE").unwrap_or_else(|| {
        named("XDG_CACHE_HOME")
            .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"))
            .join("shipway")
    })
}

impl Deployed {
    /// The ops of a stack that is not whole yet, and may have mistakes in what is not asked for.
    pub(crate) async fn lowered(
        &self,
        project: &Project,
        replace: &[String],
        settings: &Settings,
    ) -> Result<Vec<Op>, Failure> {
        let moved = self.moves(project, replace, settings).await?;
        self.declared(project, moved.as_ref().map_or(&self.state, |moved| &moved.state), true, settings).await
    }

    /// The state once entries are renamed and replaced, if any is.
    pub(crate) async fn moves(
        &self,
        project: &Project,
        replace: &[String],
        settings: &Settings,
    ) -> Result<Option<Moved>, Failure> {
        if project.renames.is_empty() && replace.is_empty() && self.state.origins.is_empty() {
            return Ok(None);
        }
        // Names that clash now may not once their data is told apart.
        let declared = self.declared(project, &self.state, true, settings).await?;
        Ok(shipway_planner::settle(&self.state, &project.renames, replace, &declared)?)
    }

    /// The ops that `project` wants, given `state`.
    pub(crate) async fn declared(
        &self,
        project: &Project,
        state: &State,
        overlooks_mistakes: bool,
        settings: &Settings,
    ) -> Result<Vec<Op>, Failure> {
        let Some(stack) = project.stack.as_ref().filter(|_| project.given.is_none()) else {
            return Ok(project.given.clone().unwrap_or_default());
        };
        let mut prepared = BTreeMap::new();
        for _ in 0..MOST_ROUNDS {
            let mut lowered =
                lower(Inputs { origins: &state.origins, prepared: &prepared, ..project.inputs(stack, &state.site) });
            if overlooks_mistakes {
                lowered.problems.retain(|problem| problem.is_overreach);
            }
            if lowered.problems.is_empty() && lowered.unprepared.is_empty() && lowered.unread_files.is_empty() {
                project.adjust.iter().for_each(|adjust| lowered.ops.iter_mut().for_each(|op| adjust(op)));
                return Ok(lowered.ops);
            }
            let unread = lowered.unread_files.into_keys().map(|path| {
                Problem::new(Span::default(), format!("a `prepare` step's result cannot name a file, such as {path:?}"))
            });
            let problems: Vec<_> = lowered.problems.into_iter().chain(unread).collect();
            if !problems.is_empty() {
                return Err(Failure::Input(in_order(problems), (*project.sources).clone()));
            }
            let texts = self.results(&lowered.unprepared, project, settings).await?;
            for (key, text) in texts {
                prepared.insert(key.clone(), read(&lowered.unprepared[&key], text, &self.targets)?);
            }
        }
        Err(Error::refused(format!("`prepare` steps add resources with further steps, more than {MOST_ROUNDS} deep"))
            .into())
    }

    async fn results(
        &self,
        wanted: &BTreeMap<Digest, Preparation>,
        project: &Project,
        settings: &Settings,
    ) -> Result<BTreeMap<Digest, String>, Failure> {
        let (cache, mut texts) = (cache_folder().join("prepare"), BTreeMap::new());
        for (key, step) in wanted {
            let record =
                step.ops.last().and_then(|op| self.state.records.get(op.id.as_str().trim_end_matches("/prepare")));
            let recorded =
                record.and_then(|record| record.op.spec["prepared"][key.as_str()].as_str()).map(str::to_owned);
            let cached = || {
                std::fs::read_to_string(cache.join(key.as_str()))
                    .ok()
                    .filter(|text| serde_json::from_str::<Json>(text).is_ok())
            };
            let fresh = self.fresh.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned();
            texts.extend(
                fresh
                    .or_else(|| recorded.or_else(cached).filter(|_| !settings.refresh))
                    .map(|text| (key.clone(), text)),
            );
        }
        let missing: Vec<_> = wanted.iter().filter(|(key, _)| !texts.contains_key(*key)).collect();
        if missing.is_empty() {
            return Ok(texts);
        }

        let mut connection = project.place.connection.clone();
        if project.place.target != "docker" {
            connection.place = Default::default();
        }
        let engine = self
            .targets
            .get("docker")?
            .connect(connection)
            .await
            .map_err(|error| error.note("It runs providers' `prepare` steps."))?;
        let mut ops: Vec<_> = missing.iter().flat_map(|(_, step)| step.ops.clone()).collect();
        ops.sort_by_key(|op| (!op.is_image(), op.id.clone()));
        ops.dedup_by_key(|op| op.id.clone());
        let empty = State::new(self.state.deployment.clone(), String::new(), self.state.key.clone());
        let outputs =
            aside::run(ops, project, &empty, &engine.executors(), &Settings { refresh: false, ..settings.clone() })
                .await?;
        for (key, step) in missing {
            let text = step
                .ops
                .last()
                .and_then(|op| outputs.get(&op.id)?.get(output::VALUE))
                .map(Output::expose)
                .unwrap_or_default();
            // Without a cache, the step only runs again.
            drop(std::fs::create_dir_all(&cache).and_then(|()| std::fs::write(cache.join(key.as_str()), &text)));
            self.fresh.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone(), text.clone());
            texts.insert(key.clone(), text);
        }
        Ok(texts)
    }
}

/// What a result adds is read as a stack file's entries are.
fn read(step: &Preparation, text: String, targets: &Targets) -> Result<PrepareResult, Failure> {
    let result: Json = serde_json::from_str(&text).unwrap_or_default();
    let title = format!("the result of {}", step.ops.last().map_or("", |op| op.description.as_str()));
    let stack = json!({ "name": "result", "resources": result["resources"], "ops": result["ops"], "manifests": { "objects": "." } });
    let Loaded { stack, mut sources, mut problems, .. } =
        shipway_stackfile::parse(&title, &format!("{stack:#}"), &Selection::default(), &targets.names());
    let (mut entries, mut secrets) = (stack.map(|stack| stack.entries).unwrap_or_default(), BTreeMap::new());
    let mut reader = shipway_manifests::Reader {
        folder: Path::new(""),
        sources: &mut sources,
        problems: &mut problems,
        secrets: &mut secrets,
    };
    let list = format!("{:#}", json!({ "kind": "List", "items": result["objects"] }));
    let objects = std::mem::take(&mut entries.manifests)
        .values()
        .flat_map(|entry| reader.objects(&"result".into(), entry, &title, &list))
        .collect();
    if !secrets.is_empty() {
        return Err(Error::refused(format!("{title} has a Secret, and the plan would show it"))
            .hint("make secrets in `ensure`")
            .into());
    }
    if !problems.is_empty() {
        return Err(Failure::Input(in_order(problems), sources));
    }
    let outputs = result["outputs"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    Ok(PrepareResult { text, outputs, entries, objects })
}
