//! Reads what a stack names, one kind at a time, and gathers the mistakes of all.

use std::collections::BTreeMap;
use std::path::Path;

use shipway_engine::{Failure, Location, Targets};
use shipway_planner::{Folder, Inputs, lower};
use shipway_schema::package::{Package, Packages};
use shipway_schema::{Blobs, Kind, Mistake, OpId, Problem, SecretValues};
use shipway_stackfile::{Commands, FileReader, Loaded, digest_build, read_secrets, read_vcs, secret_files};

use crate::source::Found;
use crate::{Blueprint, Request};

pub(crate) struct Loader<'a> {
    request: &'a Request,
    has_lock_file: bool,
    pub location: Location,
    pub blueprint: Blueprint,
    /// The sources and the problems so far. Its stack has moved into the blueprint.
    pub loaded: Loaded,
    pub secrets: SecretValues,
    pub files: Blobs,
}

impl<'a> Loader<'a> {
    pub fn new(found: Found, request: &'a Request, targets: &Targets) -> Result<Self, Failure> {
        let Found { mut loaded, folder, has_lock_file } = found;
        let Some(stack) = loaded.stack.take() else { return Err(Failure::input(loaded.problems, loaded.sources)) };
        Ok(Self {
            request,
            has_lock_file,
            location: request.location(&stack.name, &stack.environment, &folder)?,
            blueprint: Blueprint::new(stack, std::mem::take(&mut loaded.built_in), targets),
            loaded,
            secrets: SecretValues::new(),
            files: Blobs::new(),
        })
    }

    /// Nothing of a stack is read or run once a package has reached too far.
    pub fn refuse_overreach(&self) -> Result<(), Failure> {
        if self.loaded.problems.iter().any(|problem| problem.mistake == Mistake::Overreach) {
            return Err(self.failure());
        }
        Ok(())
    }

    pub fn failure(&self) -> Failure {
        Failure::input(self.loaded.problems.clone(), self.loaded.sources.clone())
    }

    pub async fn read_packages(&mut self) -> Result<(), Failure> {
        let Blueprint { stack, targets, op_types, .. } = &self.blueprint;
        let variant = self.request.selection.variant.as_deref();
        if !stack.variants.names.is_empty() && !stack.variants.is_chosen {
            let problem = Problem::unplaced("the stack has variants, and --variant names none of them");
            self.loaded.problems.push(problem.suggest(variant.unwrap_or_default(), &stack.variants.names));
        }
        if stack.packages.is_empty() {
            return Ok(());
        }
        let folder = self.location.connection.folder.as_path();
        let fetcher = self.request.fetcher(self.has_lock_file.then_some(folder))?;
        let reading = shipway_package::Reading { stack, folder, variant, targets: targets.profiles(), op_types };
        self.blueprint.packages = shipway_package::read(&fetcher, reading, &mut self.loaded).await?;
        self.refuse_overreach()?;
        self.add_catalogs_of_packages();
        Ok(())
    }

    fn add_catalogs_of_packages(&mut self) {
        let Blueprint { packages, catalog, .. } = &mut self.blueprint;
        let mut refuse = |key: &str, span| {
            let problem = Problem::new(span, format!("{key:?} is built in, or another package has it"));
            self.loaded.problems.push(problem.hint("choose another name"));
        };
        for stack in packages.all.iter().flat_map(|package| &package.stack) {
            for (key, class) in &stack.classes {
                if catalog.classes.insert(key.clone(), class.clone()).is_some() {
                    refuse(key, class.span);
                }
            }
            for (key, provider) in &stack.providers {
                if catalog.providers.insert(key.clone(), provider.clone()).is_some() {
                    refuse(key, provider.span);
                }
            }
        }
    }

    /// The data of their Secrets is set aside among the secrets.
    pub fn read_manifests(&mut self) {
        let blueprint = &self.blueprint;
        let mut manifests = BTreeMap::new();
        for (package, stack) in blueprint.stacks() {
            for (name, entry) in &stack.entries.manifests {
                let id = OpId::of_entry(package.map(Package::name), Kind::Manifests, name);
                let author = blueprint.packages.author(entry.source.span());
                let mut reader = shipway_manifests::Reader {
                    folder: author.map_or(&self.location.connection.folder, |author| &author.folder),
                    sources: &mut self.loaded.sources,
                    problems: &mut self.loaded.problems,
                    secrets: &mut self.secrets,
                };
                let mut objects = reader.read(&id, name, entry, &blueprint.stack.namespace(entry.layer));
                for image in objects.iter_mut().flat_map(|object| shipway_manifests::images(&mut object.body)) {
                    if let Some(pinned) = author.and_then(|author| author.images.get(image)) {
                        image.clone_from(pinned);
                    }
                }
                manifests.insert(id, objects);
            }
        }
        self.blueprint.folder.manifests = manifests;
    }

    /// Reads the files and digests the builds that the stack names. Only lowering tells which those are, and it finds
    /// the stack's own mistakes too.
    pub fn read_folder(&mut self) {
        let stacks = self.blueprint.stacks().map(|(_, stack)| stack);
        let withheld = secret_files(stacks.chain(&self.loaded.others));
        self.blueprint.folder.withheld.clone_from(&withheld);
        let lowered = self.blueprint.lower();

        let root = &self.location.connection.folder;
        let folder = &mut self.blueprint.folder;
        let problems = &mut self.loaded.problems;
        problems.extend(lowered.problems);
        let mut reader = FileReader::new(root, &withheld);
        std::thread::scope(|threads| {
            let vcs = threads.spawn(|| read_vcs(root));
            for (path, span) in &lowered.unread_files {
                match reader.read(path, *span) {
                    Ok(tree) => folder.files.extend([(path.clone(), tree)]),
                    Err(problem) => problems.push(*problem),
                }
            }
            for (source, span) in lowered.unread_builds {
                match digest_build(root, &source, &withheld, span) {
                    Ok(digest) => folder.builds.extend([(source, digest)]),
                    Err(problem) => problems.push(*problem),
                }
            }
            folder.vcs = vcs.join().unwrap_or_default();
        });
        self.files = reader.blobs;
        // Some mistakes show only once it is known what a path is.
        if !lowered.unread_files.is_empty() {
            self.loaded.problems.extend(self.blueprint.lower().problems);
        }
    }

    /// What another environment takes from the folder or the machine need not be here.
    pub fn check_other_environments(&mut self) {
        let Loaded { others, problems, .. } = &mut self.loaded;
        if others.is_empty() {
            return;
        }
        let own = &self.blueprint.folder;
        let folder = Folder {
            files: own.files.clone(),
            builds: own.builds.clone(),
            withheld: own.withheld.clone(),
            ..Folder::default()
        };
        for stack in others.iter() {
            let inputs = Inputs { stack, folder: &folder, packages: &Packages::NONE, ..self.blueprint.inputs() };
            problems.extend(lower(inputs).problems);
        }
    }

    pub fn read_secrets(&mut self, commands: Commands) {
        let Loaded { secrets: of_source, problems, .. } = &mut self.loaded;
        for (package, stack) in self.blueprint.stacks() {
            // A mistake may be what keeps an untrusted package's overreach from showing.
            if package.is_some_and(|package| !package.is_trusted) && !problems.is_empty() {
                continue;
            }
            let folder: &Path = package.map_or(&self.location.connection.folder, |package| &package.folder);
            let prefix = package.map(|package| format!("{}.", package.name())).unwrap_or_default();
            let known = |name: &_| {
                let name = format!("{prefix}{name}");
                self.request.known_secrets.get(&name).or(of_source.get(&name))?.clone()
            };
            let read = read_secrets(stack, folder, commands, &known, problems);
            self.secrets.extend(read.into_iter().map(|(name, secret)| (format!("{prefix}{name}"), secret)));
        }
    }
}
