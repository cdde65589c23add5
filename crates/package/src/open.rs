//! Opens one package: finds its variant for this run, its files, and what it depends on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use oci_spec::image::Descriptor;
use shipway_exec::{Error, Result};
use shipway_schema::package::{Dependency, Resolution};
use shipway_schema::stack::Stack;
use shipway_schema::{Name, TargetProfile};
use shipway_stackfile::{FILE_NAMES, Loaded, Selection};
use shipway_state::{PackagedImage, Pin};

use crate::fetch::{Fetcher, Pinned};
use crate::format::{FROM, NAME, SCHEME, VARIANT, VERSION, annotation};
use crate::manifest::Manifest;
use crate::unpack::Unpacked;

/// Where a package is.
#[derive(Clone)]
pub(crate) enum Address {
    Folder(PathBuf),
    Registry(Pinned),
}

impl Address {
    /// Equal for the same package.
    pub fn identity(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Registry(pinned) => pinned.pin.digest.clone(),
        }
    }
}

/// An entry of `packages`, and the package that it leads to.
#[derive(Clone)]
pub(crate) struct Edge {
    /// The entry's key.
    pub entry: Name,
    pub from: String,
    /// See [`Dependency::vouches`].
    pub vouches: bool,
    pub address: Address,
}

pub(crate) struct StackFile {
    /// What messages call it.
    pub name: String,
    pub text: String,
}

/// A package, with the variant for this run opened.
pub(crate) struct Node {
    pub address: Address,
    pub resolution: Resolution,
    /// `None` if it has no variant for this run.
    pub file: Option<StackFile>,
    pub folder: PathBuf,
    /// The pinned name of each image, by its name as written or its build's key.
    pub images: BTreeMap<String, String>,
    pub dependencies: Vec<Edge>,
}

impl Node {
    fn empty(edge: &Edge, name: Name, version: Option<String>) -> Self {
        let digest = match &edge.address {
            Address::Folder(_) => None,
            Address::Registry(pinned) => Some(pinned.pin.digest.clone()),
        };
        let resolution = Resolution {
            name,
            version,
            from: edge.from.clone(),
            digest,
            variant: None,
            variant_digest: None,
            dependencies: BTreeMap::new(),
            skipped: None,
        };
        Self {
            address: edge.address.clone(),
            resolution,
            file: None,
            folder: PathBuf::new(),
            images: BTreeMap::new(),
            dependencies: Vec::new(),
        }
    }
}

pub(crate) struct Opener<'a> {
    pub fetcher: &'a Fetcher,
    /// How to read a package's file.
    pub selection: &'a Selection,
    pub targets: &'a [TargetProfile],
}

impl Opener<'_> {
    /// The dependencies of a stack that is in `folder` on this machine.
    pub async fn local_edges(&self, stack: &Stack, folder: &Path) -> Result<Vec<Edge>> {
        try_join_all(stack.packages.iter().map(|(name, entry)| self.local_edge(name, entry, folder))).await
    }

    async fn local_edge(&self, name: &Name, entry: &Dependency, folder: &Path) -> Result<Edge> {
        let from = entry.from.value.clone();
        let address = if from.starts_with(SCHEME) {
            Address::Registry(self.fetcher.pin_and_verify(entry, folder).await?)
        } else if entry.key.is_some() {
            return Err(Error::refused(format!("{from} is a folder, which has no signature")).hint("remove its `key`"));
        } else {
            let found = folder.join(&from).canonicalize().map_err(|error| {
                Error::refused(format!("cannot read the package {from}: {error}"))
                    .hint("write a folder, or oci://REGISTRY/NAME:TAG")
            })?;
            Address::Folder(found)
        };
        Ok(Edge { entry: name.clone(), from, vouches: entry.vouches(), address })
    }

    pub async fn open(&self, edge: &Edge) -> Result<Node> {
        let mut node = match &edge.address {
            Address::Folder(folder) => self.open_folder(edge, folder).await?,
            Address::Registry(pinned) => self.open_pushed(edge, pinned).await?,
        };
        if node.file.is_none() {
            node.resolution.skipped = Some(match &self.selection.variant {
                Some(variant) => format!("it has no variant {variant}"),
                None => "it has variants, and --variant names none".into(),
            });
        }
        Ok(node)
    }

    async fn open_folder(&self, edge: &Edge, folder: &Path) -> Result<Node> {
        let existing = FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists());
        let path = existing.unwrap_or_else(|| folder.join(FILE_NAMES[0]));
        let name = path.display().to_string();
        let text = shipway_stackfile::read_text(&path, shipway_stackfile::MOST_BYTES)
            .map_err(|error| Error::refused(format!("cannot read {name}: {error}")))?;
        let Some(stack) = self.skim(&name, &text) else {
            return Err(Error::refused(format!("cannot read {name}: it is not a stack file"))
                .hint(format!("`shipway check -f {name}` says why")));
        };

        let mut node = Node::empty(edge, stack.name.clone(), stack.version.clone());
        node.folder = folder.to_owned();
        if stack.variants.is_chosen {
            node.resolution.variant.clone_from(&self.selection.variant);
        }
        if stack.variants.is_chosen || stack.variants.names.is_empty() {
            node.file = Some(StackFile { name, text });
        }
        node.dependencies = self.local_edges(&stack, folder).await?;
        Ok(node)
    }

    async fn open_pushed(&self, edge: &Edge, pinned: &Pinned) -> Result<Node> {
        let top = self.fetcher.manifest(&pinned.repository, &pinned.pin.digest).await?;
        top.check_is_package(&edge.from)?;
        let mut node = Node::empty(edge, top.package_name(&edge.from)?, top.annotation(VERSION).map(str::to_owned));
        let Some(variant) = self.choose_variant(&top, pinned).await? else {
            // What depends on it is still deployed after the dependencies that all its variants have.
            node.dependencies = top.children().iter().filter_map(|child| shared_edge(child, pinned)).collect();
            return Ok(node);
        };

        let Unpacked { files, config } = self.fetcher.unpack(&pinned.repository, &variant).await?;
        let file = StackFile { name: format!("{} ({})", node.resolution.name, edge.from), text: config.stack.clone() };
        let entries = self.skim(&file.name, &file.text).map(|stack| stack.packages).unwrap_or_default();
        for (name, entry) in entries {
            let from = entry.from.value.clone();
            let Some(child) = top.children().iter().find(|child| annotation(child, FROM) == Some(&from)) else {
                return Err(Error::refused(format!("{} does not pin its dependency {from}", edge.from)));
            };
            let address = address_of(child, pinned);
            node.dependencies.push(Edge { entry: name, from, vouches: entry.vouches(), address });
        }
        node.images = config.images.iter().map(|(key, image)| (key.clone(), image_name(image, pinned))).collect();
        node.resolution.variant = variant.annotation(VARIANT).map(str::to_owned);
        node.resolution.variant_digest = Some(variant.digest());
        node.folder = files;
        node.file = Some(file);
        Ok(node)
    }

    /// The manifest of the variant for this run, if the package has one.
    async fn choose_variant(&self, top: &Manifest, pinned: &Pinned) -> Result<Option<Manifest>> {
        if top.children().is_empty() {
            return Ok(Some(top.clone()));
        }
        let wanted = self.selection.variant.as_deref();
        let chosen = top.children().iter().find(|child| {
            let is_dependency = annotation(child, FROM).is_some();
            let variant = annotation(child, VARIANT);
            !is_dependency && (variant.is_none() || variant == wanted)
        });
        match chosen {
            Some(child) => self.fetcher.manifest(&pinned.repository, child.digest().as_ref()).await.map(Some),
            None => Ok(None),
        }
    }

    /// Reads a stack file and ignores its mistakes. They are reported when it is read with its parameters.
    fn skim(&self, name: &str, text: &str) -> Option<Stack> {
        let (stack, ..) = Loaded::default().stacks(name, text, self.selection, None, self.targets);
        stack
    }
}

/// The edge to `child`, if that is a dependency which all variants of `parent` have.
fn shared_edge(child: &Descriptor, parent: &Pinned) -> Option<Edge> {
    if annotation(child, VARIANT).is_some() {
        return None;
    }
    Some(Edge {
        entry: annotation(child, NAME)?.parse().ok()?,
        from: annotation(child, FROM)?.to_owned(),
        vouches: false,
        address: address_of(child, parent),
    })
}

fn address_of(dependency: &Descriptor, parent: &Pinned) -> Address {
    let pin = Pin { digest: dependency.digest().to_string(), bundled: parent.pin.bundled };
    Address::Registry(Pinned { repository: parent.repository.clone(), pin })
}

/// A package that was copied has all its images beside it.
fn image_name(image: &PackagedImage, package: &Pinned) -> String {
    match &image.repository {
        Some(original) if !package.pin.bundled => format!("{original}@{}", image.digest),
        _ => format!("{}@{}", package.repository.repository(), image.digest),
    }
}
