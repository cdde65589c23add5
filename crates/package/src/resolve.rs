//! Walks the graph of packages from a stack, and visits each once.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use oci_spec::image::Descriptor;
use shipway_exec::Reason;
use shipway_exec::{Error, Result};
use shipway_registry::Reference;
use shipway_schema::Name;
use shipway_schema::TargetProfile;
use shipway_schema::package::{Dependency, Resolution};
use shipway_schema::stack::Stack;
use shipway_stackfile::{FILE_NAMES, Loaded, Selection};
use shipway_state::{PackagedImage, Pin};

use crate::format::{DEEPEST, FROM, MOST_PACKAGES, NAME, VARIANT, VERSION, annotation};
use crate::{Fetcher, SCHEME, signature};

/// Where a package is.
#[derive(Clone)]
pub(crate) enum Address {
    Folder(PathBuf),
    /// Its dependencies are in the same repository.
    Registry(Reference, Pin),
}

/// A package, with the variant for this run opened.
pub(crate) struct Node {
    pub address: Address,
    pub resolution: Resolution,
    /// Its stack file's name and text, unless it has no variant for this run.
    pub file: Option<(String, String)>,
    pub folder: PathBuf,
    pub images: BTreeMap<String, String>,
    pub children: Vec<(Name, Edge)>,
}

#[derive(Clone)]
pub(crate) struct Edge {
    /// See [`Dependency::vouches`].
    pub vouches: bool,
    pub from: String,
    pub address: Address,
}

impl Address {
    /// Equal for the same package.
    fn identity(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Registry(_, pin) => pin.digest.clone(),
        }
    }
}

pub(crate) struct Resolver<'a> {
    pub fetcher: &'a Fetcher,
    /// How to read a package's file.
    pub selection: &'a Selection,
    pub targets: &'a [TargetProfile],
}

impl Resolver<'_> {
    /// What an entry in a local file stands for.
    pub async fn local_edge(&self, entry: &Dependency, folder: &Path) -> Result<Edge> {
        let from = entry.from.value.clone();
        if !from.starts_with(SCHEME) {
            if entry.key.is_some() {
                return Err(
                    Error::refused(format!("{from} is a folder, which has no signature")).hint("remove its `key`")
                );
            }
            let found = folder.join(&from).canonicalize().map_err(|error| {
                Error::refused(format!("cannot read the package {from}: {error}"))
                    .hint("write a folder, or oci://REGISTRY/NAME:TAG")
            })?;
            return Ok(Edge { from, vouches: entry.vouches(), address: Address::Folder(found) });
        }
        let (repository, pin) = (self.fetcher.reference(&from), self.fetcher.pin(&from).await?);
        if let Some(key) = &entry.key {
            signature::verify(&repository.at(&pin.digest), key, folder, &self.fetcher.cache.0).await?;
        }
        Ok(Edge { from, vouches: entry.vouches(), address: Address::Registry(repository, pin) })
    }

    /// Its mistakes are reported when it is read for good.
    fn skim(&self, name: &str, text: &str) -> Option<Stack> {
        Loaded::default().stacks(name, text, self.selection, None, self.targets).0
    }

    pub async fn open(&self, edge: &Edge) -> Result<Node> {
        let mut node = match &edge.address {
            Address::Folder(folder) => self.open_folder(edge, folder).await?,
            Address::Registry(repository, pin) => self.open_pushed(edge, repository, pin).await?,
        };
        if node.file.is_none() {
            node.resolution.skipped = Some(
                self.selection.variant.as_ref().map_or("it has variants, and --variant names none".into(), |variant| {
                    format!("it has no variant {variant}")
                }),
            );
        }
        Ok(node)
    }

    fn node(edge: &Edge, name: Name, version: Option<String>) -> Node {
        let digest = if let Address::Registry(_, pin) = &edge.address { Some(pin.digest.clone()) } else { None };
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
        Node {
            address: edge.address.clone(),
            resolution,
            file: None,
            folder: PathBuf::new(),
            images: BTreeMap::new(),
            children: Vec::new(),
        }
    }

    async fn open_folder(&self, edge: &Edge, folder: &Path) -> Result<Node> {
        let path = FILE_NAMES
            .iter()
            .map(|name| folder.join(name))
            .find(|path| path.exists())
            .unwrap_or_else(|| folder.join(FILE_NAMES[0]));
        let (name, unreadable) = (path.display().to_string(), |why: String| {
            Error::refused(format!("cannot read {}: {why}", path.display()))
        });
        let text = shipway_stackfile::read_text(&path, shipway_stackfile::MOST_BYTES)
            .map_err(|error| unreadable(error.to_string()))?;
        let stack = self.skim(&name, &text).ok_or_else(|| {
            unreadable("it is not a stack file".into()).hint(format!("`shipway check -f {name}` says why"))
        })?;
        let mut node = Self::node(edge, stack.name.clone(), stack.version.clone());
        node.resolution.variant = self.selection.variant.clone().filter(|_| stack.variants.is_chosen);
        (node.folder, node.file) =
            (folder.to_owned(), (stack.variants.names.is_empty() || stack.variants.is_chosen).then_some((name, text)));
        node.children = try_join_all(
            stack
                .packages
                .iter()
                .map(async |(name, entry)| Ok::<_, Error>((name.clone(), self.local_edge(entry, folder).await?))),
        )
        .await?;
        Ok(node)
    }

    async fn open_pushed(&self, edge: &Edge, repository: &Reference, pin: &Pin) -> Result<Node> {
        let top = self.fetcher.manifest(repository, &pin.digest).await?;
        top.check_is_package(&edge.from)?;
        let name = top
            .annotation(NAME)
            .and_then(|name| name.parse().ok())
            .ok_or_else(|| Error::refused(format!("{} has no valid name", edge.from)))?;
        let mut node = Self::node(edge, name, top.annotation(VERSION).map(str::to_owned));
        let (dependencies, own): (Vec<_>, Vec<_>) =
            top.children().iter().partition(|child| annotation(child.annotations(), FROM).is_some());
        let fits = |child: &&&Descriptor| {
            annotation(child.annotations(), VARIANT)
                .is_none_or(|variant| Some(variant) == self.selection.variant.as_deref())
        };
        let variant = match own.iter().find(fits) {
            Some(child) => Some(self.fetcher.manifest(repository, child.digest().as_ref()).await?),
            None => top.children().is_empty().then(|| top.clone()),
        };
        let edge_to = |child: &Descriptor| Edge {
            vouches: false,
            from: annotation(child.annotations(), FROM).unwrap_or_default().to_owned(),
            address: Address::Registry(
                repository.clone(),
                Pin { digest: child.digest().to_string(), bundled: pin.bundled },
            ),
        };
        let Some(variant) = variant else {
            // Order passes through it, to the dependencies that all its variants have.
            let shared = dependencies.iter().filter(|child| annotation(child.annotations(), VARIANT).is_none());
            node.children = shared
                .filter_map(|child| Some((annotation(child.annotations(), NAME)?.parse().ok()?, edge_to(child))))
                .collect();
            return Ok(node);
        };
        let (folder, config) = self.fetcher.unpack(repository, &variant).await?;
        let file = format!("{} ({})", node.resolution.name, edge.from);
        for (name, entry) in self.skim(&file, &config.stack).map(|stack| stack.packages).unwrap_or_default() {
            let child = dependencies.iter().find(|child| annotation(child.annotations(), FROM) == Some(&entry.from));
            let child = child.ok_or_else(|| {
                Error::refused(format!("{} does not pin its dependency {}", edge.from, entry.from.value))
            })?;
            node.children.push((name, Edge { vouches: entry.vouches(), ..edge_to(child) }));
        }
        let place = |image: &PackagedImage| {
            format!(
                "{}@{}",
                image.repository.clone().filter(|_| !pin.bundled).unwrap_or_else(|| repository.repository()),
                image.digest
            )
        };
        node.images = config.images.iter().map(|(key, image)| (key.clone(), place(image))).collect();
        (node.resolution.variant, node.resolution.variant_digest) =
            (variant.annotation(VARIANT).map(str::to_owned), Some(variant.digest()));
        (node.folder, node.file) = (folder, Some((file, config.stack.clone())));
        Ok(node)
    }

    /// Gives the packages, each before those that it builds on, and the one that each of the stack's entries stands for.
    pub async fn resolve(&self, stack: &Stack, folder: &Path) -> Result<(Vec<Node>, BTreeMap<Name, Name>)> {
        let roots = try_join_all(
            stack
                .packages
                .iter()
                .map(async |(name, entry)| Ok::<_, Error>((name.clone(), self.local_edge(entry, folder).await?))),
        )
        .await?;
        let mut walk = Walk {
            resolver: self,
            opened: HashMap::new(),
            chosen: HashMap::new(),
            path: vec![stack.name.to_string()],
            finished: Vec::new(),
        };
        // Level by level and all at once, where no loser's dependencies must be spared.
        let mut level: Vec<_> = roots.iter().map(|(_, edge)| edge.clone()).collect();
        while !level.is_empty() && !self.fetcher.options.accept_first {
            level = walk.open_all(&level).await?;
        }
        let roots = walk.visit(&roots).await?;
        walk.finished.reverse();
        Ok((walk.finished, roots))
    }
}

/// Depth first and in the order written, so that the outcome does not depend on what arrives first.
struct Walk<'a> {
    resolver: &'a Resolver<'a>,
    /// By identity: its name, and the package until it is visited.
    opened: HashMap<String, (Name, Option<Node>)>,
    /// For each name, its identity and the path to it.
    chosen: HashMap<Name, (String, String)>,
    path: Vec<String>,
    finished: Vec<Node>,
}

impl Walk<'_> {
    /// Gives the edges that lead on from those that were new.
    async fn open_all(&mut self, edges: &[Edge]) -> Result<Vec<Edge>> {
        let new: BTreeMap<_, _> = edges
            .iter()
            .map(|edge| (edge.address.identity(), edge))
            .filter(|(identity, _)| !self.opened.contains_key(identity))
            .collect();
        if self.opened.len() + new.len() > MOST_PACKAGES {
            return Err(Error::refused(format!("the graph has more than {MOST_PACKAGES} packages")));
        }
        let nodes: Vec<_> =
            stream::iter(new.values().map(|edge| self.resolver.open(edge))).buffered(16).try_collect().await?;
        let next = nodes.iter().flat_map(|node| node.children.iter().map(|(_, edge)| edge.clone())).collect();
        self.opened.extend(
            new.into_keys().zip(nodes).map(|(identity, node)| (identity, (node.resolution.name.clone(), Some(node)))),
        );
        Ok(next)
    }

    async fn visit(&mut self, children: &[(Name, Edge)]) -> Result<BTreeMap<Name, Name>> {
        if self.path.len() > DEEPEST {
            return Err(Error::refused(format!("packages build on each other more than {DEEPEST} deep")));
        }
        self.open_all(&children.iter().map(|(_, edge)| edge.clone()).collect::<Vec<_>>()).await?;
        let mut names = BTreeMap::new();
        for (entry, edge) in children {
            let identity = edge.address.identity();
            let Some((name, node)) = self.opened.get_mut(&identity) else { continue };
            let (name, here) = (name.clone(), format!("{} → {name} ({})", self.path.join(" → "), edge.from));
            match self.chosen.get(&name) {
                Some(_) if self.path[1..].contains(&name.to_string()) => {
                    return Err(
                        Error::refused(format!("a cycle among packages: {here}")).hint("remove one of these entries")
                    );
                }
                Some((first, there)) if *first != identity && !self.resolver.fetcher.options.accept_first => {
                    let error = Error::refused(format!(
                        "the package {name} has two versions:\n{there}: {first}\n{here}: {identity}"
                    ));
                    return Err(error
                        .hint("make them agree, or keep the first with --accept-first")
                        .because(Reason::PackageConflict));
                }
                Some((first, there)) if *first != identity && edge.vouches => {
                    let error =
                        Error::refused(format!("--accept-first would give what is meant for {here} to {there}"));
                    return Err(error.hint(
                        "an entry with `trusted`, `key` or a reference in its parameters must come first, or agree",
                    ));
                }
                Some(_) => {}
                None => {
                    let Some(mut node) = node.take() else { continue };
                    self.chosen.insert(name.clone(), (identity, here));
                    self.path.push(name.to_string());
                    node.resolution.dependencies = Box::pin(self.visit(&node.children)).await?;
                    self.path.pop();
                    self.finished.push(node);
                }
            }
            names.insert(entry.clone(), name);
        }
        Ok(names)
    }
}
