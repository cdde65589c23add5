//! Reads a stack and all that it names, and reports every mistake in one pass.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use shipway_exec::{Connection, Rendered, ResultExt};
use shipway_planner::{BlockSchemas, Folder, Goal, Inputs, Lowered, PrepareResult, lower};
use shipway_schema::spec::OpType;
use shipway_schema::stack::{Catalog, Stack};
use shipway_schema::{Blobs, Deployment, Digest, Name, Op, Problem, Secret, Sources, Span, State};
use shipway_stackfile::{Commands, FileReader, Loaded, Selection, digest_build, read_secrets, read_vcs, secret_files};

use crate::{Failure, Request, Targets, source};

/// How much of what a stack names to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// All that a deploy needs.
    Everything,
    /// The same, but run no program for a secret.
    NoCommands,
    /// The same, but no secret at all.
    NoSecrets,
}

/// Where a deployment is.
#[derive(Debug, Clone)]
pub struct Place {
    pub target: String,
    pub connection: Connection,
}

/// A stack that is free of mistakes, in one environment.
#[derive(Clone)]
pub struct Project {
    pub place: Place,
    /// None for a deployment that is known only by its name.
    pub stack: Option<Stack>,
    pub(crate) secrets: BTreeMap<String, Option<Secret>>,
    pub(crate) blobs: Blobs,
    /// The ops of a saved plan or an earlier revision, in the place of the stack's.
    pub(crate) given: Option<Vec<Op>>,
    /// See [`shipway_planner::renames`].
    pub(crate) renames: BTreeMap<String, String>,
    /// What the history calls the run, if not `up` or `down`.
    pub(crate) command: Option<String>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) folder: Folder,
    built_in: Catalog,
    blocks: BTreeMap<String, BlockSchemas>,
    op_types: BTreeMap<String, OpType>,
}

static NO_ORIGINS: BTreeMap<String, Name> = BTreeMap::new();
static NOTHING_PREPARED: BTreeMap<Digest, PrepareResult> = BTreeMap::new();

impl Project {
    pub fn load(request: &Request, targets: &Targets, reading: Reading) -> Result<Self, Failure> {
        let (path, Loaded { stack, others, built_in, mut sources, mut problems }) =
            source::load(request, &request.selection, targets);
        let Some(stack) = stack else { return Err(Failure::Input(in_order(problems), sources)) };
        let mut project = Self::new(request, targets, &path, Some(stack), built_in)?;
        project.folder.withheld = secret_files(project.stack.iter().chain(&others));
        project.read_manifests(&mut sources, &mut problems);
        problems.extend(project.read_folder());
        // What another environment takes from the folder or the machine need not be here.
        let folder = Folder { manifests: BTreeMap::new(), ..project.folder.clone() };
        problems.extend(
            others.iter().flat_map(|stack| lower(Inputs { folder: &folder, ..project.inputs(stack, "") }).problems),
        );

        let commands =
            if reading == Reading::Everything && problems.is_empty() { Commands::Run } else { Commands::Skip };
        if let Some(stack) = project.stack.as_ref().filter(|_| reading != Reading::NoSecrets) {
            project.secrets.extend(read_secrets(stack, &project.place.connection.folder, commands, &mut problems));
        }
        if problems.is_empty() {
            Ok(Self { sources: sources.into(), ..project })
        } else {
            Err(Failure::Input(in_order(problems), sources))
        }
    }

    /// Finds the deployment, for a command that deploys nothing. It reads no secret and no other file, and with a
    /// name it needs no stack file.
    pub fn locate(request: &Request, targets: &Targets) -> Result<Self, Failure> {
        let selection = Selection { locate_only: true, ..request.selection.clone() };
        let (path, loaded) = source::load(request, &selection, targets);
        match (loaded.problems.is_empty(), &selection.name) {
            (true, _) => Self::new(request, targets, &path, loaded.stack, loaded.built_in),
            (false, Some(_)) if request.file.is_none() => Self::new(request, targets, &path, None, loaded.built_in),
            (false, _) => Err(Failure::Input(in_order(loaded.problems), loaded.sources)),
        }
    }

    pub(crate) fn new(
        request: &Request,
        targets: &Targets,
        path: &Path,
        stack: Option<Stack>,
        built_in: Catalog,
    ) -> Result<Self, Failure> {
        let file = std::path::absolute(path).cannot("find the current folder")?;
        let (environment, selection) = (stack.as_ref().map(|stack| &stack.environment), &request.selection);
        let deployment = match (&stack, &selection.name) {
            (Some(stack), _) => stack.deployment(),
            (None, name) => {
                let parse = |text: &str| {
                    text.parse().map_err(|why| {
                        vec![Problem::new(Span::default(), format!("{text:?} cannot be a name")).hint(why)]
                    })
                };
                let environment = parse(selection.environment.as_deref().unwrap_or(Deployment::DEFAULT_ENVIRONMENT))?;
                Deployment { stack: name.clone().map_or_else(|| parse(""), Ok)?, environment }
            }
        };
        let folder = file.parent().unwrap_or(&file);
        let connection = Connection {
            deployment,
            folder: folder.canonicalize().unwrap_or_else(|_| folder.to_owned()),
            place: environment.map_or(&selection.place, |environment| &environment.place).clone(),
            mirrors: request.mirrors.clone(),
        };
        let target =
            environment.map(|environment| environment.target.value.clone()).or_else(|| selection.target.clone());
        let blocks = targets.0.iter().map(|target| {
            (
                target.name().to_owned(),
                BlockSchemas { container: target.container_schema(), volume: target.volume_schema() },
            )
        });
        Ok(Self {
            given: None,
            command: None,
            sources: Arc::default(),
            renames: stack.as_ref().map(shipway_planner::renames).unwrap_or_default(),
            op_types: targets.op_types(),
            place: Place { target: target.unwrap_or_else(|| Targets::STANDARD[0].to_owned()), connection },
            stack,
            secrets: BTreeMap::new(),
            blobs: Blobs::new(),
            built_in,
            folder: Folder::default(),
            blocks: blocks.collect(),
        })
    }

    pub(crate) fn read_manifests(&mut self, sources: &mut Sources, problems: &mut Vec<Problem>) {
        let mut reader = shipway_manifests::Reader {
            folder: &self.place.connection.folder,
            sources,
            problems,
            secrets: &mut self.secrets,
        };
        for (stack, (name, entry)) in
            self.stack.iter().flat_map(|stack| stack.entries.manifests.iter().map(move |entry| (stack, entry)))
        {
            self.folder.manifests.insert(name.clone(), reader.read(name, entry, &stack.namespace(entry.layer)));
        }
    }

    /// The stack as documents for other tools. Without `reveal`, they hold no secret.
    pub fn render(&self, targets: &Targets, goal: &Goal, reveal: bool) -> Result<Rendered, Failure> {
        let state = State::new(self.place.connection.deployment.clone(), String::new(), "".into());
        let plan = shipway_planner::plan(self.ops(), self.blobs.clone(), &state, goal)?;
        Ok(targets.get(&self.place.target)?.render(&self.place.connection, &plan, reveal.then_some(&self.secrets))?)
    }

    /// Reads the files and digests the builds that the stack names. Gives the stack's problems.
    fn read_folder(&mut self) -> Vec<Problem> {
        let Some(stack) = &self.stack else { return Vec::new() };
        let (survey, root, withheld) =
            (self.lower_stack(stack, ""), &self.place.connection.folder, self.folder.withheld.clone());
        let (mut reader, mut problems) = (FileReader::new(root, &withheld), survey.problems);
        std::thread::scope(|threads| {
            let vcs = threads.spawn(|| read_vcs(root));
            for (path, span) in &survey.unread_files {
                match reader.read(path, *span) {
                    Ok(tree) => drop(self.folder.files.insert(path.clone(), tree)),
                    Err(problem) => problems.push(*problem),
                }
            }
            for (source, span) in survey.unread_builds {
                match digest_build(root, &source, &withheld, span) {
                    Ok(digest) => drop(self.folder.builds.insert(source, digest)),
                    Err(problem) => problems.push(*problem),
                }
            }
            self.folder.vcs = vcs.join().unwrap_or_default();
        });
        self.blobs = reader.blobs;
        if !survey.unread_files.is_empty() {
            problems.extend(self.lower_stack(stack, "").problems);
        }
        problems
    }

    fn lower_stack(&self, stack: &Stack, site: &str) -> Lowered {
        lower(self.inputs(stack, site))
    }

    pub(crate) fn inputs<'a>(&'a self, stack: &'a Stack, site: &'a str) -> Inputs<'a> {
        Inputs {
            stack,
            built_in: &self.built_in,
            site,
            folder: &self.folder,
            blocks: &self.blocks,
            op_types: &self.op_types,
            origins: &NO_ORIGINS,
            prepared: &NOTHING_PREPARED,
        }
    }

    /// The stack's ops, as far as they can be told with no deployment.
    pub fn ops(&self) -> Vec<Op> {
        self.stack.as_ref().map(|stack| self.lower_stack(stack, "").ops).unwrap_or_default()
    }

    /// Names the blocks that are for other targets, and the manifests that are empty.
    pub(crate) fn notes(&self) -> Vec<(String, String)> {
        if let Some(command) = self.command.as_ref().filter(|command| command.starts_with("rollback")) {
            return vec![(
                command.clone(),
                "it uses today's secrets, leaves resources and volumes alone, and runs no job".into(),
            )];
        }
        let Some(entries) = self.stack.as_ref().map(|stack| &stack.entries) else { return Vec::new() };
        let services =
            entries.services.iter().map(|(name, service)| (format!("service {name}"), &service.workload.main.blocks));
        let jobs = entries.jobs.iter().map(|(name, job)| (format!("job {name}"), &job.workload.main.blocks));
        let volumes = entries.volumes.iter().map(|(name, volume)| (format!("volume {name}"), &volume.blocks));
        let notes = services.chain(jobs).chain(volumes).flat_map(|(entry, blocks)| {
            let others = blocks.keys().filter(|target| **target != self.place.target);
            others.map(move |target| (entry.clone(), format!("the `{target}` block applies to that target")))
        });
        let empty = self.folder.manifests.iter().filter(|(_, objects)| objects.is_empty());
        notes
            .chain(
                empty.map(|(name, _)| (format!("manifests {name}"), "skipped, since there is no object in it".into())),
            )
            .collect()
    }
}

/// A mistake that shows in several environments, or for several resources of one provider, is one mistake.
pub(crate) fn in_order(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort();
    problems.dedup_by(|one, other| (one.span, &one.message) == (other.span, &other.message));
    problems
}
