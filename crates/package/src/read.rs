//! Reads the packages of a stack, each with the parameters, the override and the trust that its entries give it.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::path::PathBuf;

use shipway_exec::{Error, Result};
use shipway_schema::TargetProfile;
use shipway_schema::manifest::ManifestSource;
use shipway_schema::package::{OUTER, Package, Packages};
use shipway_schema::stack::{SecretSource, Stack};
use shipway_schema::{Kind, Name, OpType, Part, Problem, Reference, SourceId, Span, Template};
use shipway_stackfile::{Loaded, Selection};

use crate::Fetcher;
use crate::format::NAME;
use crate::resolve::{Address, Resolver};

/// What the entries that stand for one package say of it.
#[derive(Default)]
struct Given {
    parameters: BTreeMap<String, Template>,
    over: Option<Span>,
    is_trusted: bool,
    /// Where its parameters and its override were written.
    spans: Vec<Span>,
}

/// The name of the package at an `oci://` reference.
pub async fn name_of(fetcher: &Fetcher, from: &str) -> Result<Name> {
    let manifest = fetcher.manifest(&fetcher.reference(from), &fetcher.pin(from).await?.digest).await?;
    let name = manifest.annotation(NAME).and_then(|name| name.parse().ok());
    name.ok_or_else(|| Error::refused(format!("{from} has no valid name")))
}

pub(crate) fn as_package(stack: &Stack, variant: Option<&str>) -> Selection {
    let (target, variant) = (Some(stack.environment.target.value.clone()), variant.map(str::to_owned));
    Selection {
        target,
        variant,
        as_package: Some((stack.environment.name.clone(), BTreeMap::new())),
        ..Selection::default()
    }
}

/// The stack whose packages are read, and what this program can deploy.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub stack: &'a Stack,
    pub folder: &'a Path,
    pub variant: Option<&'a str>,
    pub targets: &'a [TargetProfile],
    pub op_types: &'a BTreeMap<String, OpType>,
}

/// Fetches the stack's packages and reads them. Their sources and their mistakes are added to `loaded`.
pub async fn read(fetcher: &Fetcher, reading: Reading<'_>, loaded: &mut Loaded) -> Result<Packages> {
    let Reading { stack, folder, variant, targets, op_types } = reading;
    let selection = as_package(stack, variant);
    let (nodes, roots) = Resolver { fetcher, selection: &selection, targets }.resolve(stack, folder).await?;
    fetcher.save_lock()?;
    let (mut given, mut all, mut steering) = (HashMap::new(), Vec::new(), Vec::new());
    pass_on(stack, "", true, &roots, &mut given, &mut loaded.problems);
    for node in nodes {
        let (name, Given { parameters, over, is_trusted, spans }) =
            (node.resolution.name.clone(), given.remove(&node.resolution.name).unwrap_or_default());
        let selection =
            Selection { as_package: Some((stack.environment.name.clone(), parameters)), ..selection.clone() };
        let (read, _, source) = node.file.as_ref().map_or((None, Vec::new(), SourceId::NONE), |(file, text)| {
            loaded.stacks(file, text, &selection, over, targets)
        });
        let is_trusted = is_trusted || matches!(node.address, Address::Folder(_));
        steering.extend(spans.into_iter().filter(|_| is_trusted));
        let mut package = Package {
            resolution: node.resolution,
            stack: read,
            source,
            folder: node.folder,
            is_trusted,
            images: node.images,
        };
        if let Some(own) = &mut package.stack {
            own.environment = stack.environment.clone();
            pass_on(own, name.as_str(), is_trusted, &package.resolution.dependencies, &mut given, &mut loaded.problems);
            if Kind::ALL.iter().all(|kind| own.entries.names(*kind).is_empty()) && own.providers.is_empty() {
                package.resolution.skipped = Some(
                    if own.packages.is_empty() { "it has nothing for this target" } else { "it only has dependencies" }
                        .into(),
                );
            }
        }

        all.push(package);
    }
    let mut packages = Packages { all, roots };
    loaded.problems.extend(overreach(&packages, &steering, op_types));
    place_secret_files(&mut packages, folder);
    Ok(packages)
}

/// A secret's path is relative to the file that names it, which for an override is not the package's.
fn place_secret_files(packages: &mut Packages, root: &Path) {
    let folders: HashMap<_, _> = packages.all.iter().map(|package| (package.source, package.folder.clone())).collect();
    for secret in packages
        .all
        .iter_mut()
        .flat_map(|package| &mut package.stack)
        .flat_map(|stack| stack.entries.secrets.values_mut())
    {
        if let SecretSource::File(path) = &mut secret.source {
            path.value = folders
                .get(&path.span.source)
                .map_or(root, PathBuf::as_path)
                .join(&path.value)
                .to_string_lossy()
                .into_owned();
        }
    }
}

fn pass_on(
    stack: &Stack,
    name: &str,
    is_trusted: bool,
    stands_for: &BTreeMap<Name, Name>,
    given: &mut HashMap<Name, Given>,
    problems: &mut Vec<Problem>,
) {
    for (package, entry) in stack.packages.iter().filter_map(|(key, entry)| Some((stands_for.get(key)?, entry))) {
        let given = given.entry(package.clone()).or_default();
        let twice = |span, what: &str| {
            Problem::new(span, format!("another entry of the package {:?} has another {what}", package.as_str()))
                .hint("a deployment has one instance of it; set that in one place")
        };
        given.is_trusted |= is_trusted && entry.trusted;
        given.spans.extend(entry.parameters.values().map(|value| value.span).chain(entry.override_at));
        if let Some(span) = entry.override_at
            && given.over.replace(span).is_some()
        {
            problems.push(twice(span, "override"));
        }
        for (key, value) in &entry.parameters {
            let mut passed = Template::text("", value.span);
            for part in value.parts() {
                passed.push(match part {
                    Part::Reference(inner) if inner.path[0] != OUTER => Part::Reference(Reference {
                        path: [&[OUTER.to_owned(), name.to_owned()], &inner.path[..]].concat(),
                        filter: inner.filter.clone(),
                    }),
                    other => other.clone(),
                });
            }
            if given.parameters.insert(key.clone(), passed.clone()).is_some_and(|other| other.parts() != passed.parts())
            {
                problems.push(twice(value.span, &format!("value for {key:?}")));
            }
        }
    }
}

/// What no package may have, and what only a trusted one may. The planner checks what it alone can see.
///
/// Each thing is judged by who wrote it, since an override puts one file's words into another's stack. `steering` is
/// where trusted packages are given parameters and overrides.
fn overreach(packages: &Packages, steering: &[Span], op_types: &BTreeMap<String, OpType>) -> Vec<Problem> {
    let stacks = || packages.all.iter().flat_map(|package| &package.stack);
    let programs = stacks().flat_map(|stack| &stack.program).map(|program| {
        Problem::new(program.command.span, "a package cannot have a program").hint("write its entries in the file")
    });
    let steering = steering.iter().map(|span| (*span, "set anything of a package that is trusted"));
    let distrusted = stacks().flat_map(|stack| reaches(stack, op_types)).chain(steering).filter_map(|(span, what)| {
        Some(packages.author(span).filter(|author| !author.is_trusted)?.distrusted(span, what))
    });
    programs.chain(distrusted).collect()
}

fn reaches(stack: &Stack, op_types: &BTreeMap<String, OpType>) -> Vec<(Span, &'static str)> {
    let read_here = stack.entries.secrets.values().filter_map(|secret| match &secret.source {
        SecretSource::Env(text) | SecretSource::File(text) => Some(text.span),
        SecretSource::Command(words) => Some(words.span),
        SecretSource::Generate { .. } => None,
    });
    let leaves = |path: &str| path.starts_with('/') || path.split('/').any(|step| step == "..");
    let outside = stack.entries.manifests.values().filter_map(|entry| match &entry.source {
        ManifestSource::Path(path) => leaves(path).then_some((path.span, "read a file outside itself")),
        // Kustomize follows a base to any folder or repository.
        ManifestSource::Kustomize(path) => Some((path.span, "run Kustomize, which can read outside it")),
        ManifestSource::Helm(chart) => {
            // Helm fetches values from a URL of any scheme that it or a plugin knows, with this machine's access.
            let has_other_values = chart.values_files.iter().any(|file| leaves(file) || file.contains(':'));
            let has_other_chart = leaves(&chart.chart) || chart.chart.to_lowercase().starts_with("file:");
            (has_other_values || has_other_chart).then_some((chart.chart.span, "read a file outside itself"))
        }
    });
    let ops = stack
        .entries
        .ops
        .values()
        .chain(stack.providers.values().flat_map(|provider| provider.entries.ops.values()))
        .filter(|op| !op_types.get(&op.op_type.value).is_some_and(|known| known.is_contained))
        .map(|op| (op.op_type.span, "have `ops`, whose executors run on this machine"));
    read_here.map(|span| (span, "read a secret from this machine")).chain(outside).chain(ops).collect()
}
