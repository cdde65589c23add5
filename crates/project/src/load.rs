//! Reads a stack and all that it names, and reports every mistake in one pass.

use std::path::Path;
use std::sync::Arc;

use shipway_engine::{Failure, Note, Targets};
use shipway_schema::package::Resolution;
use shipway_schema::stack::Stack;
use shipway_schema::{Mistake, Problem, Sources};
use shipway_stackfile::{Commands, Loaded};

use crate::loader::Loader;
use crate::source::{Found, Source};
use crate::{Project, Reading, Request};

/// A project that may have mistakes. What has one is left out of it.
pub struct Draft {
    pub project: Project,
    pub problems: Vec<Problem>,
}

impl Draft {
    pub fn sources(&self) -> &Sources {
        &self.project.sources
    }

    pub fn finish(self) -> Result<Project, Failure> {
        if self.problems.is_empty() {
            Ok(self.project)
        } else {
            Err(Failure::input(self.problems, Sources::clone(&self.project.sources)))
        }
    }
}

/// A stack that has a program is not whole, nor fully checked, until [`complete`](crate::complete) has run that.
pub async fn load(request: &Request, targets: &Targets, reading: Reading) -> Result<Project, Failure> {
    let mut draft = draft(request, targets, reading).await?;
    if draft.project.stack().program.is_some() && request.selection.additions.is_none() {
        // What the file refers to, or lacks, may be the program's to register.
        draft.problems.retain(|problem| !matches!(problem.mistake, Mistake::Undeclared(_) | Mistake::Incomplete));
    }
    draft.finish()
}

/// The same for a stack that was built in code, whose paths are relative to `folder`.
pub async fn load_stack(stack: Stack, folder: &Path, request: &Request, targets: &Targets) -> Result<Project, Failure> {
    read(Found::in_code(stack, folder, targets), request, targets, Reading::Everything).await?.finish()
}

/// Like [`load`], for a caller that can do with a stack that has mistakes.
pub async fn draft(request: &Request, targets: &Targets, reading: Reading) -> Result<Draft, Failure> {
    let found = Source::of(request).read(request, &request.selection, targets).await?;
    read(found, request, targets, reading).await
}

async fn read(found: Found, request: &Request, targets: &Targets, reading: Reading) -> Result<Draft, Failure> {
    let mut loader = Loader::new(found, request, targets)?;
    loader.read_packages().await?;
    loader.read_manifests();
    loader.read_folder();
    loader.refuse_overreach()?;
    loader.check_other_environments();

    // A command may ask for a passphrase, which is wasted on a stack that is refused. A program's is not whole yet.
    let goes_on = loader.loaded.problems.is_empty() || request.selection.additions.is_some();
    match reading {
        Reading::Everything if goes_on => loader.read_secrets(Commands::Run),
        Reading::Everything | Reading::NoCommands => loader.read_secrets(Commands::Skip),
        Reading::NoSecrets => {}
    }

    let Loader { location, blueprint, loaded, secrets, files, .. } = loader;
    let Loaded { sources, problems, notices, files: paths, .. } = loaded;
    let project = Project {
        location,
        blueprint: Arc::new(blueprint),
        paths,
        secrets,
        files,
        notices: notices.into_iter().map(|notice| as_note(notice, &sources)).collect(),
        sources: Arc::new(sources),
        is_incomplete: false,
        prepared: Default::default(),
    };
    Ok(Draft { project, problems })
}

fn as_note(notice: Problem, sources: &Sources) -> Note {
    let place = notice.place(sources).map(|(source, bytes)| {
        let line = source.text[..bytes.start].matches('\n').count() + 1;
        format!("{}:{line}", source.name)
    });
    Note::new(place.unwrap_or_default(), notice.message)
}

/// The stack's packages, each after those that it builds on. Only their own files are read.
pub async fn resolve_packages(request: &Request, targets: &Targets) -> Result<Vec<Resolution>, Failure> {
    let found = Source::of(request).read(request, &request.selection, targets).await?;
    let mut loader = Loader::new(found, request, targets)?;
    loader.read_packages().await?;
    if !loader.loaded.problems.is_empty() {
        return Err(loader.failure());
    }
    Ok(loader.blueprint.packages.all.into_iter().rev().map(|package| package.resolution).collect())
}
