//! Reads a stack and all that it names, and reports every mistake in one pass.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shipway_exec::{Connection, Error, Rendered, ResultExt};
use shipway_planner::{BlockSchemas, Folder, Goal, Inputs, Lowered, PrepareResult, lower};
use shipway_policy::Policy;
use shipway_schema::package::{Packages, Resolution};
use shipway_schema::spec::{OpType, op_type};
use shipway_schema::stack::{Catalog, Stack};
use shipway_schema::{Blobs, Deployment, Digest, Kind, Name, Op, Problem, Secret, Sources, Span, State};
use shipway_stackfile::{Commands, FileReader, Loaded, Selection, digest_build, read_secrets, read_vcs, secret_files};

use crate::{Deployed, Failure, Request, Targets, source};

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
    pub packages: Packages,
    /// Each with what it is about, such as the place in a Compose file of what does not carry over.
    pub(crate) notices: Vec<(String, String)>,
    /// The files that the stack was read from.
    pub(crate) files: Vec<PathBuf>,
    /// Its program was told that a value is not known, so it may have left something out.
    pub(crate) is_incomplete: bool,
    /// Nothing says where the deployment is, so its place is only the default.
    is_place_assumed: bool,
    /// Has the last word on each op.
    pub adjust: Option<Adjustment>,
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

type Adjustment = Arc<dyn Fn(&mut Op) + Send + Sync>;

static NO_ORIGINS: BTreeMap<String, Name> = BTreeMap::new();
static NOTHING_PREPARED: BTreeMap<Digest, PrepareResult> = BTreeMap::new();

impl Project {
    /// A stack that has a program is not whole, nor checked, until [`Self::complete`] has run that.
    pub fn load(request: &Request, targets: &Targets, reading: Reading) -> Result<Self, Failure> {
        let (project, mut problems, sources) = Self::read(request, targets, reading)?;
        // What the file refers to may be the program's to register.
        problems.retain(|problem| {
            !project.awaits_program(request)
                || !problem.message.starts_with("there is no ") && !problem.message.contains(" needs ")
        });
        if problems.is_empty() {
            Ok(Self { sources: sources.into(), ..project })
        } else {
            Err(Failure::Input(in_order(problems), sources))
        }
    }

    pub(crate) fn awaits_program(&self, request: &Request) -> bool {
        request.selection.additions.is_none() && self.stack.as_ref().is_some_and(|stack| stack.program.is_some())
    }

    /// Gives the project with its mistakes.
    pub(crate) fn read(
        request: &Request,
        targets: &Targets,
        reading: Reading,
    ) -> Result<(Self, Vec<Problem>, Sources), Failure> {
        let (path, mut loaded) = source::load(request, &request.selection, targets)?;
        let Some(stack) = loaded.stack.take() else {
            return Err(Failure::Input(in_order(loaded.problems), loaded.sources));
        };
        let mut project = Self::new(request, targets, &path, Some(stack), std::mem::take(&mut loaded.built_in))?;
        project.read_packages(request, targets, &mut loaded)?;
        let Loaded { others, mut sources, mut problems, secrets: mut known, files, notices, .. } = loaded;
        known.extend(request.known_secrets.clone());
        let place = |notice: &Problem| {
            notice.place(&sources).map(|(source, bytes)| {
                format!("{}:{}", source.name, source.text[..bytes.start].matches('\n').count() + 1)
            })
        };
        project.notices =
            notices.iter().map(|notice| (place(notice).unwrap_or_default(), notice.message.clone())).collect();
        project.files = [files, vec![path]].concat();
        project.folder.withheld = secret_files(project.stacks().map(|(_, stack, _)| stack).chain(&others));
        project.read_manifests(&mut sources, &mut problems);
        problems.extend(project.read_folder());
        refuse_overreach(&problems, &sources)?;
        // What another environment takes from the folder or the machine need not be here.
        let (folder, packages) = (Folder { manifests: BTreeMap::new(), ..project.folder.clone() }, Packages::NONE);
        problems.extend(others.iter().flat_map(|stack| {
            lower(Inputs { folder: &folder, packages: &packages, ..project.inputs(stack, "") }).problems
        }));

        let commands = if reading == Reading::Everything
            && (problems.is_empty() || request.text.is_some() || request.selection.additions.is_some())
        {
            Commands::Run
        } else {
            Commands::Skip
        };
        let mut secrets = BTreeMap::new();
        for (package, stack, folder) in project.stacks().filter(|_| reading != Reading::NoSecrets) {
            let prefix = package.map(|package| format!("{package}.")).unwrap_or_default();
            let may_read = package
                .and_then(|name| project.packages.get(name.as_str()))
                .is_none_or(|package| package.is_trusted || problems.is_empty());
            secrets.extend(
                may_read
                    .then(|| {
                        read_secrets(
                            stack,
                            folder,
                            commands,
                            &|name| known.get(&format!("{prefix}{name}"))?.clone(),
                            &mut problems,
                        )
                    })
                    .into_iter()
                    .flatten()
                    .map(|(name, secret)| (format!("{prefix}{name}"), secret)),
            );
        }
        project.secrets.extend(secrets);
        Ok((project, problems, sources))
    }

    /// The stack and its packages, each with its package's name and its folder.
    fn stacks(&self) -> impl Iterator<Item = (Option<&Name>, &Stack, &Path)> {
        let packages = self.packages.all.iter().filter_map(|package| {
            Some((Some(&package.resolution.name), package.stack.as_ref()?, package.folder.as_path()))
        });
        self.stack.iter().map(|stack| (None, stack, self.place.connection.folder.as_path())).chain(packages)
    }

    fn read_packages(&mut self, request: &Request, targets: &Targets, loaded: &mut Loaded) -> Result<(), Failure> {
        let (Some(stack), folder, variant) =
            (&self.stack, &self.place.connection.folder, request.selection.variant.as_deref())
        else {
            return Ok(());
        };
        if !stack.variants.0.is_empty() && !stack.variants.1 {
            let problem = Problem::new(Span::default(), "the stack has variants, and --variant names none of them");
            loaded.problems.push(problem.suggest(variant.unwrap_or_default(), &stack.variants.0));
        }
        if stack.packages.is_empty() {
            return Ok(());
        }

        self.packages = shipway_package::read(
            &source::fetcher(request, Some(folder))?,
            stack,
            folder,
            variant,
            &targets.names(),
            loaded,
        )?;
        refuse_overreach(&loaded.problems, &loaded.sources)?;
        for (name, own) in
            self.packages.all.iter().filter_map(|package| Some((&package.resolution.name, package.stack.as_ref()?)))
        {
            let classes = own.classes.iter().filter_map(|(key, class)| {
                self.built_in.classes.insert(key.clone(), class.clone()).map(|_| (key, class.span))
            });
            let providers = own.providers.iter().filter_map(|(key, provider)| {
                self.built_in.providers.insert(key.clone(), provider.clone()).map(|_| (key, provider.span))
            });
            loaded.problems.extend(classes.chain(providers).map(|(key, span)| {
                Problem::new(span, format!("{key:?} is built in, or another package has it"))
                    .hint("choose another name")
            }));
            self.renames.extend(shipway_planner::renames(own, Some(name)));
        }
        Ok(())
    }

    /// The stack's packages, each after those that it builds on. Only their own files are read.
    pub fn resolve(request: &Request, targets: &Targets) -> Result<Vec<Resolution>, Failure> {
        let (path, mut loaded) = source::load(request, &request.selection, targets)?;
        let mut project = Self::new(
            request,
            targets,
            &path,
            Some(loaded.stack.take().ok_or_else(|| Failure::Input(loaded.problems.clone(), loaded.sources.clone()))?),
            Catalog::default(),
        )?;
        project.read_packages(request, targets, &mut loaded)?;
        if !loaded.problems.is_empty() {
            return Err(Failure::Input(in_order(loaded.problems), loaded.sources));
        }
        Ok(project.packages.all.into_iter().rev().map(|package| package.resolution).collect())
    }

    /// Finds the deployment, for a command that deploys nothing. It reads no secret and no other file, and with a
    /// name it needs no stack file.
    pub fn locate(request: &Request, targets: &Targets) -> Result<Self, Failure> {
        let selection = Selection { locate_only: true, ..request.selection.clone() };
        let (path, loaded) = source::load(request, &selection, targets)?;
        let stack = if loaded.problems.is_empty() {
            loaded.stack
        } else if selection.name.is_some()
            && request.file.is_none()
            && is_silent_on(&selection, &path, request, targets)?
        {
            None
        } else {
            return Err(Failure::Input(in_order(loaded.problems), loaded.sources));
        };
        let is_default = selection.environment.as_deref().is_none_or(|name| name == Deployment::DEFAULT_ENVIRONMENT);
        let is_in_the_file = stack.is_some() && (is_default || source::has_environments(request));
        let is_given = selection.target.is_some() || selection.place.context.is_some();
        let project = Self::new(request, targets, &path, stack, loaded.built_in)?;
        Ok(Self { is_place_assumed: !is_in_the_file && !is_given, ..project })
    }

    /// Refuses to report that there is nothing to remove, where the deployment may well be elsewhere.
    pub fn require_found(&self, deployed: &Deployed) -> Result<(), Error> {
        if !self.is_place_assumed || deployed.exists() || deployed.backend.has_leftovers(&deployed.state) {
            return Ok(());
        }
        let (Deployment { stack, environment }, looked_at) = (&deployed.state.deployment, deployed.backend.describe());
        Err(Error::refused(format!("nothing says where {stack} → {environment} is, and {looked_at} does not have it"))
            .hint("name its place with --target, and on a cluster --context; or run this beside its stack file"))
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
            notices: Vec::new(),
            files: Vec::new(),
            packages: Packages::NONE,
            is_incomplete: false,
            is_place_assumed: false,
            adjust: None,
            given: None,
            command: None,
            sources: Arc::default(),
            renames: stack.as_ref().map(|stack| shipway_planner::renames(stack, None)).unwrap_or_default(),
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

    fn read_manifests(&mut self, sources: &mut Sources, problems: &mut Vec<Problem>) {
        let (mut manifests, mut secrets) = (BTreeMap::new(), BTreeMap::new());
        for (package, stack, (name, entry)) in self
            .stacks()
            .flat_map(|(package, stack, _)| stack.entries.manifests.iter().map(move |entry| (package, stack, entry)))
        {
            let (id, author) =
                (shipway_planner::entry_id(package, Kind::Manifests, name), self.packages.author(entry.source.span()));
            let folder = author.map_or(&self.place.connection.folder, |author| &author.folder);
            let namespace = self.stack.as_ref().unwrap_or(stack).namespace(entry.layer);
            let mut objects = shipway_manifests::Reader { folder, sources, problems, secrets: &mut secrets }
                .read(&id, name, entry, &namespace);
            for image in objects.iter_mut().flat_map(|object| shipway_manifests::images(&mut object.body)) {
                author
                    .and_then(|author| author.images.get(image))
                    .into_iter()
                    .for_each(|pinned| image.clone_from(pinned));
            }
            manifests.insert(id, objects);
        }
        (self.folder.manifests, self.secrets) = (manifests, secrets);
    }

    /// Whether it has a build or a `prepare` step.
    pub fn needs_docker(&self) -> bool {
        let lowered = self.stack.as_ref().map(|stack| self.lower_stack(stack, "")).unwrap_or_default();
        !lowered.unprepared.is_empty() || lowered.ops.iter().any(|op| op.op_type == op_type::BUILD_IMAGE)
    }

    /// The stack as documents for other tools. Without `reveal`, they hold no secret.
    pub fn render(&self, targets: &Targets, goal: &Goal, reveal: bool) -> Result<Rendered, Failure> {
        let state = State::new(self.place.connection.deployment.clone(), String::new(), "".into());
        let plan = shipway_planner::plan(self.ops(), self.blobs.clone(), &state, goal, &Policy::default())?;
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

    pub(crate) fn lower_stack(&self, stack: &Stack, site: &str) -> Lowered {
        lower(self.inputs(stack, site))
    }

    pub(crate) fn inputs<'a>(&'a self, stack: &'a Stack, site: &'a str) -> Inputs<'a> {
        Inputs {
            stack,
            packages: &self.packages,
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
        self.ops_at("")
    }

    /// The same, with the resources' IDs of a deployment whose [`State::site`] is `site`.
    pub fn ops_at(&self, site: &str) -> Vec<Op> {
        self.stack.as_ref().map(|stack| self.lower_stack(stack, site).ops).unwrap_or_default()
    }

    /// Names the blocks that are for other targets, and the manifests that are empty.
    pub fn notes(&self) -> Vec<(String, String)> {
        let Some(entries) = self.stack.as_ref().map(|stack| &stack.entries) else { return self.notices.clone() };
        let services =
            entries.services.iter().map(|(name, service)| (format!("service {name}"), &service.workload.main.blocks));
        let jobs = entries.jobs.iter().map(|(name, job)| (format!("job {name}"), &job.workload.main.blocks));
        let volumes = entries.volumes.iter().map(|(name, volume)| (format!("volume {name}"), &volume.blocks));
        let notes = services.chain(jobs).chain(volumes).flat_map(|(entry, blocks)| {
            let others = blocks.keys().filter(|target| **target != self.place.target);
            others.map(move |target| (entry.clone(), format!("the `{target}` block applies to that target")))
        });
        let empty = self.folder.manifests.iter().filter(|(_, objects)| objects.is_empty());
        let skipped = self.packages.all.iter().filter_map(|package| {
            Some((
                format!("package {}", package.resolution.name),
                format!("skipped, since {}", package.resolution.skipped.as_ref()?),
            ))
        });
        let incomplete = self.is_incomplete.then(|| {
            (
                "program".to_owned(),
                "it awaited a value that only a deploy will tell, so this plan is incomplete and lists no deletions"
                    .to_owned(),
            )
        });
        notes
            .chain(self.notices.clone())
            .chain(skipped)
            .chain(incomplete)
            .chain(empty.map(|(name, _)| {
                (name.as_str().replacen('.', " ", 1), "skipped, since there is no object in it".into())
            }))
            .collect()
    }
}

/// Whether there is no stack file, or a sound one that lacks the environment. A broken one may name another place, or
/// protect something.
fn is_silent_on(selection: &Selection, path: &Path, request: &Request, targets: &Targets) -> Result<bool, Error> {
    if !source::has_environments(request) {
        return Ok(false);
    }
    if path.symlink_metadata().is_err() {
        return Ok(true);
    }
    let (_, as_asked) = source::load(request, selection, targets)?;
    let (_, by_default) = source::load(request, &Selection { environment: None, ..selection.clone() }, targets)?;
    Ok(as_asked.stack.is_none() && by_default.problems.is_empty())
}

/// Nothing of a stack is read or run once a package has reached too far.
fn refuse_overreach(problems: &[Problem], sources: &Sources) -> Result<(), Failure> {
    if problems.iter().any(|problem| problem.is_overreach) {
        Err(Failure::Input(in_order(problems.to_vec()), sources.clone()))
    } else {
        Ok(())
    }
}

/// A mistake that shows in several environments, or for several resources of one provider, is one mistake.
pub(crate) fn in_order(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort();
    problems.dedup_by(|one, other| (one.span, &one.message) == (other.span, &other.message));
    problems
}
