//! Saves a plan for review, and opens one to carry it out where there is no checkout.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::json;
use shipway_engine::{
    Approval, Deployed, Desired, Failure, Location, Prepared, Strictness, Targets, declare, prepare, run_aside,
};
use shipway_exec::{Error, Settings};
use shipway_schema::stack::Place;
use shipway_schema::{Action, Expr, Goal, Json, Kind, Op, OpId, Problem, SecretValues};
use shipway_stackfile::{Commands, Selection};
use shipway_state::{Command, FormatError, SavedPlan};

use crate::loader::Loader;
use crate::source::Found;
use crate::{Project, Request};

const MOST_BYTES: u64 = 512 << 20;

/// Builds and pushes the images, and plans with them. It writes no state.
pub async fn save_plan(
    project: &Project,
    deployed: &Deployed,
    goal: &Goal,
    settings: &Settings,
) -> Result<(SavedPlan, Prepared), Failure> {
    if project.is_incomplete {
        let message =
            "the program awaited a value that only a deploy will tell, so the plan is incomplete and cannot be saved";
        return Err(Error::refused(message).hint("deploy it with `up` first").into());
    }
    let desired = project.desired(goal);
    let ops = with_pinned_images(&desired, deployed, settings).await?;
    let desired = desired.with_ops(ops.clone());
    let prepared = prepare(deployed, &desired, settings).await?;

    let connection = &project.location.connection;
    let blueprint = &project.blueprint;
    let saved = SavedPlan {
        deployment: connection.deployment.clone(),
        target: project.location.target.clone(),
        place: connection.place.clone(),
        mirrors: connection.mirrors.clone(),
        sites: deployed.site_identities().await?,
        base: deployed.base(),
        goal: desired.goal,
        adopt: settings.adopt,
        refresh: settings.refresh,
        renames: desired.renames,
        vcs: blueprint.folder.vcs.clone(),
        variant: blueprint.packages.all.iter().find_map(|package| package.resolution.variant.clone()),
        secrets: sources_of_secrets(project),
        local_files: local_files(&prepared, &connection.folder),
        changes: prepared.changes().iter().filter(|change| change.action != Action::None).cloned().collect(),
        ops,
        files: desired.files,
    };
    Ok((saved, prepared))
}

/// All declared ops, though a narrowed plan has only a part of them, and builds only that part's images.
async fn with_pinned_images(desired: &Desired, deployed: &Deployed, settings: &Settings) -> Result<Vec<Op>, Failure> {
    let planned = prepare(deployed, desired, settings).await?.plan.ops;
    let images = planned.into_iter().filter(Op::is_image).collect();
    let images = run_aside(images, &desired.files, &deployed.state, &deployed.sites, settings).await?;
    let mut ops = declare(deployed, desired, settings, Strictness::Final).await?.ops;
    for op in &mut ops {
        if let Some(outputs) = images.get(&op.id) {
            op.pin(outputs);
        }
    }
    Ok(ops)
}

fn local_files(prepared: &Prepared, folder: &Path) -> BTreeSet<String> {
    let changing: HashSet<_> = prepared.summary.busy.iter().collect();
    let resources = prepared.plan.ops.iter().filter(|op| changing.contains(&op.id)).filter_map(Op::resource);
    let words = resources.flat_map(|resource| resource.local_command());
    words.filter(|word| folder.join(word).is_file()).map(str::to_owned).collect()
}

/// The part of the stack that says where its secrets are: `secrets`, and the manifests and packages that have some.
fn sources_of_secrets(project: &Project) -> Json {
    let stack = project.stack();
    let holders: HashSet<_> =
        project.secrets.keys().filter_map(|name| shipway_manifests::entry_of_secret(name)).collect();
    let manifests = stack.entries.manifests.iter();
    let manifests = manifests.filter(|(name, _)| holders.contains(&OpId::of_entry(None, Kind::Manifests, name)));

    // A package's secret is named after the package and a dot, which no name has.
    let is_of_a_package = |name: &String| match shipway_manifests::entry_of_secret(name) {
        Some(entry) => entry.package().is_some(),
        None => name.contains('.'),
    };
    let packages = if project.secrets.keys().any(is_of_a_package) { pinned_packages(project) } else { Json::Null };
    json!({
        "name": stack.name,
        "secrets": stack.entries.secrets,
        "manifests": manifests.map(|(name, entry)| (name.as_str(), json!(entry))).collect::<Json>(),
        "packages": packages,
        "environments": { stack.environment.name.as_str(): {} },
    })
}

/// The stack's `packages`, each by its digest, so that the same ones are fetched again.
fn pinned_packages(project: &Project) -> Json {
    let packages = &project.blueprint.packages;
    let pinned = project.stack().packages.iter().map(|(key, entry)| {
        let mut entry = entry.clone();
        if let Some(package) = packages.roots.get(key).and_then(|name| packages.get(name.as_str()))
            && let Some(digest) = &package.resolution.digest
        {
            let repository = package.resolution.from.split('@').next().unwrap_or_default();
            entry.from.value = format!("{repository}@{digest}");
        }
        (key.as_str(), json!(entry))
    });
    pinned.collect()
}

pub fn read_plan(path: &Path) -> Result<SavedPlan, Error> {
    let refuse = |why: &dyn std::fmt::Display| Error::refused(format!("{} {why}", path.display()));
    let how_to_save = "`shipway plan --out FILE` saves a plan";
    let text = shipway_stackfile::read_text(path, MOST_BYTES)
        .map_err(|error| refuse(&format_args!("cannot be read: {error}")).hint(how_to_save))?;
    SavedPlan::parse(&text).map_err(|error| match error {
        FormatError::TooNew { .. } => refuse(&error).hint("upgrade Shipway"),
        FormatError::Damaged(_) => refuse(&error).hint(how_to_save),
    })
}

/// A saved plan with its secrets, ready for a run.
pub struct OpenedPlan {
    pub location: Location,
    pub desired: Desired,
}

/// Reads the secrets from their sources, relative to the current folder or the one that `-f` names. The request may
/// name other contexts, since each machine has its own names for them.
pub async fn open_plan(saved: SavedPlan, request: &Request, targets: &Targets) -> Result<OpenedPlan, Failure> {
    let request = Request {
        file: request.file.clone(),
        selection: selection_for(&saved, &request.selection)?,
        mirrors: saved.mirrors.clone(),
        ..Request::default()
    };
    let folder = match &request.file {
        Some(folder) if folder.is_dir() => folder.clone(),
        Some(file) => file.with_file_name(""),
        None => PathBuf::new(),
    };
    if let Some(file) = saved.local_files.iter().find(|file| !folder.join(file).is_file()) {
        let message = format!("a `local` step of the plan needs {file}, which is not here");
        return Err(Error::refused(message).hint("apply it in the stack's folder, or name that with -f").into());
    }
    let (location, secrets) = read_secrets(&saved, folder, &request, targets).await?;
    let desired = Desired {
        files: saved.files,
        secrets,
        renames: saved.renames,
        folder: Some(location.connection.folder.clone()),
        command: Command::Other("apply".into()),
        commit: saved.vcs.map(|vcs| vcs.revision),
        approval: Some(Approval { sites: saved.sites, base: saved.base, changes: saved.changes }),
        ..Desired::new(saved.ops, saved.goal)
    };
    Ok(OpenedPlan { location, desired })
}

fn selection_for(saved: &SavedPlan, asked: &Selection) -> Result<Selection, Error> {
    let name = &saved.deployment.stack;
    let environment = saved.deployment.environment.to_string();
    if asked.name.as_ref().is_some_and(|other| other != name)
        || asked.environment.as_ref().is_some_and(|other| *other != environment)
        || asked.target.as_ref().is_some_and(|other| *other != saved.target)
    {
        return Err(Error::refused(format!("the plan was made for {name} → {environment} on {}", saved.target))
            .hint("name no other stack, environment or target"));
    }
    let then = saved.place.clone();
    let place = Place {
        context: asked.place.context.clone().or(then.context),
        namespace: asked.place.namespace.clone().or(then.namespace),
        infra_context: asked.place.infra_context.clone().or(then.infra_context),
        ..then
    };
    Ok(Selection {
        environment: Some(environment),
        target: Some(saved.target.clone()),
        variant: saved.variant.clone(),
        place,
        ..Selection::default()
    })
}

/// The plan has only a part of the stack, so that is not lowered, and a mistake in it counts only if a secret is missing.
async fn read_secrets(
    saved: &SavedPlan,
    folder: PathBuf,
    request: &Request,
    targets: &Targets,
) -> Result<(Location, SecretValues), Failure> {
    let text = format!("{:#}", saved.secrets);
    let loaded = shipway_stackfile::parse("the saved plan", &text, &request.selection, targets.profiles());
    let mut loader = Loader::new(Found { loaded, folder, has_lock_file: false }, request, targets)?;
    loader.read_packages().await?;
    loader.read_manifests();
    loader.read_secrets(Commands::Run);

    let mut used = BTreeSet::new();
    for op in &saved.ops {
        Expr::secrets(&op.spec, &mut used);
    }
    let Some(lacking) = used.into_iter().find(|name| !loader.secrets.contains_key(*name)) else {
        return Ok((loader.location, loader.secrets));
    };
    if loader.loaded.problems.is_empty() {
        let problem = Problem::unplaced(format!("the plan needs the secret {lacking}, which its source no longer has"));
        loader.loaded.problems.push(problem.hint("make a new plan"));
    }
    Err(loader.failure())
}
