//! Pushes a package after the folders that it builds on.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use shipway_engine::{Failure, Targets};
use shipway_exec::{Error, ResultExt, Settings};
use shipway_package::{Contents, SCHEME, Variant};
use shipway_project::{Request, find_file};
use shipway_registry::Reference;
use shipway_schema::stack::{Mount, Stack};
use shipway_stackfile::{MOST_BYTES, Selection, read_text, read_vcs, secret_files};

use crate::images::Pinner;
use crate::reading::read_as_package;

pub struct Pushed {
    pub digest: String,
    /// The images that could not be pinned, and why.
    pub notes: Vec<String>,
}

/// Images are built for `platform`.
pub async fn push_package(
    request: &Request,
    targets: &Targets,
    folder: &Path,
    to: &str,
    platform: &str,
    settings: &Settings,
) -> Result<Pushed, Failure> {
    let Some(written) = to.strip_prefix(SCHEME).filter(|written| !written.contains('@')) else {
        return Err(Error::refused(format!("{to} is not a place to push to"))
            .hint("write oci://REGISTRY/NAME:TAG")
            .into());
    };
    let to = Reference::parse(written);
    let pinner = Pinner { targets, mirrors: &request.mirrors, to: &to, platform, settings, notes: Default::default() };
    let mut publisher = Publisher { request, targets, to: &to, pinner, pushed: HashMap::new(), chain: Vec::new() };
    let digest = publisher.push(folder).await?;
    Ok(Pushed { digest, notes: publisher.pinner.notes.into_iter().collect() })
}

struct Publisher<'a> {
    request: &'a Request,
    targets: &'a Targets,
    to: &'a Reference,
    pinner: Pinner<'a>,
    /// The digest of each folder that is done.
    pushed: HashMap<PathBuf, String>,
    /// The folders that are under way, each building on the next.
    chain: Vec<PathBuf>,
}

impl Publisher<'_> {
    async fn push(&mut self, folder: &Path) -> Result<String, Failure> {
        let file = find_file(Some(folder));
        let text = read_text(&file, MOST_BYTES)
            .map_err(|error| Error::refused(format!("cannot read {}: {error}", file.display())))?;
        let folder = file.with_file_name("").join(".").canonicalize().cannot("find the package's folder")?;
        if let Some(digest) = self.pushed.get(&folder) {
            return Ok(digest.clone());
        }
        if self.chain.contains(&folder) {
            return Err(Error::refused(format!("a cycle among packages: {} builds on itself", folder.display())).into());
        }

        let skimmed = shipway_stackfile::parse("", &text, &Selection::default(), self.targets.profiles());
        let names = skimmed.stack.as_ref().map(|stack| stack.variants.names.clone()).unwrap_or_default();
        let names = if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() };
        let mut variants = Vec::new();
        for name in names {
            variants.push(self.variant(&file, name, &text).await?);
        }
        let stacks = || variants.iter().flat_map(|variant| &variant.stacks);
        self.chain.push(folder.clone());
        let dependencies = self.push_dependencies(&folder, stacks()).await?;
        self.chain.pop();

        let withheld = [secret_files(skimmed.stack.iter().chain(&skimmed.others)), secret_files(stacks())].concat();
        let revision = read_vcs(&folder).map(|vcs| vcs.revision);
        let contents = Contents { revision, folder: folder.clone(), text, withheld, variants };
        let fetcher = self.request.fetcher(Some(&folder))?;
        let is_tagged = self.chain.is_empty();
        let digest = shipway_package::push(&fetcher, &contents, &dependencies, self.to, is_tagged).await?;
        self.pushed.insert(folder, digest.clone());
        Ok(digest)
    }

    /// A dependency that is a folder becomes a package of its own, in the same repository. Gives each one's digest.
    async fn push_dependencies(
        &mut self,
        folder: &Path,
        stacks: impl Iterator<Item = &Stack>,
    ) -> Result<BTreeMap<String, String>, Failure> {
        let mut digests = BTreeMap::new();
        let written = stacks.flat_map(|stack| &stack.packages).map(|(_, entry)| &entry.from.value);
        for from in written.filter(|from| !from.starts_with(SCHEME)) {
            digests.insert(from.clone(), Box::pin(self.push(&folder.join(from))).await?);
        }
        Ok(digests)
    }

    /// A package may go to any target, so it takes along what it needs on each.
    async fn variant(&mut self, file: &Path, name: Option<String>, text: &str) -> Result<Variant, Failure> {
        let mut variant =
            Variant { name, stacks: Vec::new(), images: BTreeMap::new(), contexts: Vec::new(), copied: Vec::new() };
        for target in self.targets.profiles().iter().rev() {
            let selection =
                Selection { target: Some(target.name.into()), variant: variant.name.clone(), ..Selection::default() };
            let request = Request { file: Some(file.into()), selection, ..self.request.clone() };
            let (connection, blueprint) = read_as_package(request, self.targets, text).await?;
            self.pinner.pin(&blueprint, &connection, &mut variant).await?;
            variant.copied.extend(blueprint.folder.files.into_keys().filter(|path| !path.starts_with('/')));
            variant.copied.extend(provider_files(&blueprint.stack));
            variant.stacks.push(blueprint.stack);
        }
        Ok(variant)
    }
}

/// The files that its providers mount. No resource of the package itself need use them.
fn provider_files(stack: &Stack) -> Vec<String> {
    let mut containers = Vec::new();
    for provider in stack.providers.values() {
        let steps = [&provider.prepare, &provider.ensure, &provider.delete].into_iter().flatten();
        containers.extend(steps.map(|step| &step.container));
        containers.extend(provider.entries.services.values().map(|service| &service.workload.main));
        containers.extend(provider.entries.jobs.values().map(|job| &job.workload.main));
    }
    let mounts = containers.into_iter().flat_map(|container| container.mounts.values());
    let path = |mount: &Mount| match mount {
        Mount::File { file } => file.as_text().map(str::to_owned),
        _ => None,
    };
    mounts.filter_map(|mount| path(mount)).collect()
}
