//! Walks the graph of packages from a stack, and chooses one package for each name.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use shipway_exec::{Error, Reason, Result};
use shipway_schema::Name;
use shipway_schema::stack::Stack;

use crate::limits::{MAX_DEPTH, MAX_PACKAGES};
use crate::open::{Edge, Node, Opener};

const PARALLEL_OPENS: usize = 16;

pub(crate) struct Resolved {
    /// Each comes before those that it builds on.
    pub packages: Vec<Node>,
    /// The package that each of the stack's entries stands for.
    pub roots: BTreeMap<Name, Name>,
}

pub(crate) async fn resolve(opener: &Opener<'_>, stack: &Stack, folder: &Path) -> Result<Resolved> {
    let root_edges = opener.local_edges(stack, folder).await?;
    let mut walk = Walk {
        opener,
        accept_first: opener.fetcher.options.accept_first,
        opened: HashMap::new(),
        chosen: HashMap::new(),
        path: vec![stack.name.to_string()],
        finished: Vec::new(),
    };
    // Opening a whole level at once is faster. With --accept-first it would fetch the dependencies of packages that are
    // not chosen.
    if !walk.accept_first {
        let mut level = root_edges.clone();
        while !level.is_empty() {
            level = walk.open_all(&level).await?;
        }
    }
    let roots = walk.visit_all(&root_edges).await?;
    let mut packages = walk.finished;
    packages.reverse();
    Ok(Resolved { packages, roots })
}

/// Depth first and in the order written, so that the outcome does not depend on what arrives first.
struct Walk<'a> {
    opener: &'a Opener<'a>,
    accept_first: bool,
    /// By identity.
    opened: HashMap<String, Opened>,
    /// The first package of each name.
    chosen: HashMap<Name, Occurrence>,
    /// The stack's name, and then those of the packages that lead to the current one.
    path: Vec<String>,
    /// Each comes after those that it builds on.
    finished: Vec<Node>,
}

struct Opened {
    name: Name,
    /// It is taken when the package is chosen.
    node: Option<Node>,
}

/// One place at which a package turns up in the graph.
struct Occurrence {
    identity: String,
    /// The way to it from the stack, for messages.
    route: String,
}

impl Walk<'_> {
    /// Gives the edges that lead on from the packages that were not open yet.
    async fn open_all(&mut self, edges: &[Edge]) -> Result<Vec<Edge>> {
        let mut new: BTreeMap<_, _> = edges.iter().map(|edge| (edge.address.identity(), edge)).collect();
        new.retain(|identity, _| !self.opened.contains_key(identity));
        if self.opened.len() + new.len() > MAX_PACKAGES {
            return Err(Error::refused(format!("the graph has more than {MAX_PACKAGES} packages")));
        }
        let openings = new.values().map(|edge| self.opener.open(edge));
        let nodes: Vec<_> = stream::iter(openings).buffered(PARALLEL_OPENS).try_collect().await?;

        let mut next = Vec::new();
        for (identity, node) in new.into_keys().zip(nodes) {
            next.extend_from_slice(&node.dependencies);
            self.opened.insert(identity, Opened { name: node.resolution.name.clone(), node: Some(node) });
        }
        Ok(next)
    }

    /// Gives the package that each entry stands for.
    async fn visit_all(&mut self, edges: &[Edge]) -> Result<BTreeMap<Name, Name>> {
        if self.path.len() > MAX_DEPTH {
            return Err(Error::refused(format!("packages build on each other more than {MAX_DEPTH} deep")));
        }
        self.open_all(edges).await?;
        let mut packages = BTreeMap::new();
        for edge in edges {
            let identity = edge.address.identity();
            let Some(opened) = self.opened.get_mut(&identity) else { continue };
            let name = opened.name.clone();
            let route = format!("{} → {name} ({})", self.path.join(" → "), edge.from);
            let occurrence = Occurrence { identity, route };

            if let Some(first) = self.chosen.get(&name) {
                self.check_repeat(&name, first, &occurrence, edge)?;
            } else if let Some(mut node) = opened.node.take() {
                self.chosen.insert(name.clone(), occurrence);
                self.path.push(name.to_string());
                node.resolution.dependencies = Box::pin(self.visit_all(&node.dependencies)).await?;
                self.path.pop();
                self.finished.push(node);
            }
            packages.insert(edge.entry.clone(), name);
        }
        Ok(packages)
    }

    /// Refuses `edge` unless the package that was chosen for `name` can stand in for the one that it leads to.
    fn check_repeat(&self, name: &Name, first: &Occurrence, again: &Occurrence, edge: &Edge) -> Result<()> {
        // The stack itself may have the name of one of its packages.
        if self.path[1..].iter().any(|ancestor| ancestor == name.as_str()) {
            let message = format!("a cycle among packages: {}", again.route);
            return Err(Error::refused(message).hint("remove one of these entries"));
        }
        if first.identity == again.identity {
            return Ok(());
        }
        if !self.accept_first {
            let message = format!(
                "the package {name} has two versions:\n{}: {}\n{}: {}",
                first.route, first.identity, again.route, again.identity
            );
            return Err(Error::refused(message)
                .hint("make them agree, or keep the first with --accept-first")
                .because(Reason::PackageConflict));
        }
        if edge.vouches {
            let message = format!("--accept-first would give what is meant for {} to {}", again.route, first.route);
            return Err(Error::refused(message)
                .hint("an entry with `trusted`, `key` or a reference in its parameters must come first, or agree"));
        }
        Ok(())
    }
}
