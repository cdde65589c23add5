//! Reads the packages of a stack, each with the parameters, the override and the trust that its entries give it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use shipway_exec::Result;
use shipway_schema::package::{Package, Packages};
use shipway_schema::stack::{SecretSource, Stack};
use shipway_schema::{Kind, Name, OpType, SourceId, TargetProfile, Template};
use shipway_stackfile::{Loaded, Selection};

use crate::arguments::{Arguments, ArgumentsByPackage, Parent};
use crate::fetch::Fetcher;
use crate::open::{Address, Node, Opener};
use crate::resolve::{Resolved, resolve};
use crate::trust;

/// The name of the package at an `oci://` reference.
pub async fn name_of(fetcher: &Fetcher, from: &str) -> Result<Name> {
    let pin = fetcher.pin(from).await?;
    let manifest = fetcher.manifest(&fetcher.reference(from), &pin.digest).await?;
    manifest.package_name(from)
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

impl Reading<'_> {
    /// A package is read for the stack's environment and target.
    fn selection(&self, parameters: BTreeMap<String, Template>) -> Selection {
        let environment = &self.stack.environment;
        Selection {
            target: Some(environment.target.value.clone()),
            variant: self.variant.map(str::to_owned),
            as_package: Some((environment.name.clone(), parameters)),
            ..Selection::default()
        }
    }
}

/// Fetches the stack's packages and reads them. Their sources and their mistakes are added to `loaded`.
pub async fn read(fetcher: &Fetcher, reading: Reading<'_>, loaded: &mut Loaded) -> Result<Packages> {
    let opener = Opener { fetcher, selection: &reading.selection(BTreeMap::new()), targets: reading.targets };
    let Resolved { packages: nodes, roots } = resolve(&opener, reading.stack, reading.folder).await?;
    fetcher.save_lock()?;

    let mut passed = ArgumentsByPackage::default();
    passed
        .add_from(&Parent { stack: reading.stack, name: "", is_trusted: true, packages: &roots }, &mut loaded.problems);
    let mut all = Vec::new();
    let mut arguments_of_trusted = Vec::new();
    for node in nodes {
        let arguments = passed.take(&node.resolution.name);
        let package = read_package(node, &arguments, reading, loaded);
        if package.is_trusted {
            arguments_of_trusted.extend(arguments.spans);
        }
        if let Some(stack) = &package.stack {
            let parent = Parent {
                stack,
                name: package.resolution.name.as_str(),
                is_trusted: package.is_trusted,
                packages: &package.resolution.dependencies,
            };
            passed.add_from(&parent, &mut loaded.problems);
        }
        all.push(package);
    }

    let mut packages = Packages { all, roots };
    loaded.problems.extend(trust::check(&packages, &arguments_of_trusted, reading.op_types));
    anchor_secret_files(&mut packages, reading.folder);
    Ok(packages)
}

fn read_package(node: Node, arguments: &Arguments, reading: Reading<'_>, loaded: &mut Loaded) -> Package {
    let mut package = Package {
        resolution: node.resolution,
        stack: None,
        source: SourceId::NONE,
        folder: node.folder,
        is_trusted: arguments.is_trusted || matches!(node.address, Address::Folder(_)),
        images: node.images,
    };
    let Some(file) = node.file else { return package };
    let selection = reading.selection(arguments.parameters.clone());
    let (stack, _, source) = loaded.stacks(&file.name, &file.text, &selection, arguments.override_at, reading.targets);
    package.source = source;
    if let Some(mut stack) = stack {
        stack.environment = reading.stack.environment.clone();
        package.resolution.skipped = why_skipped(&stack).map(str::to_owned);
        package.stack = Some(stack);
    }
    package
}

/// Why a package deploys nothing of its own, if that is so.
fn why_skipped(stack: &Stack) -> Option<&'static str> {
    let has_entries = Kind::ALL.iter().any(|kind| !stack.entries.names(*kind).is_empty());
    if has_entries || !stack.providers.is_empty() {
        None
    } else if stack.packages.is_empty() {
        Some("it has nothing for this target")
    } else {
        Some("it only has dependencies")
    }
}

/// A secret's path is relative to the file that names it, which for an override is not the package's.
fn anchor_secret_files(packages: &mut Packages, root: &Path) {
    let folders: HashMap<_, _> = packages.all.iter().map(|package| (package.source, package.folder.clone())).collect();
    for stack in packages.all.iter_mut().flat_map(|package| &mut package.stack) {
        for secret in stack.entries.secrets.values_mut() {
            if let SecretSource::File(path) = &mut secret.source {
                let folder = folders.get(&path.span.source).map_or(root, PathBuf::as_path);
                path.value = folder.join(&path.value).to_string_lossy().into_owned();
            }
        }
    }
}
