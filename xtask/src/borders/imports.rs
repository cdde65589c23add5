//! Finds files of one crate that need each other, and types whose methods are spread over several.

use std::collections::{BTreeSet, HashMap};

use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use syn::visit::{self, Visit};
use syn::{Item, ItemUse, Macro, Type, UseTree, Visibility};

use super::source::{Source, arguments};

type Path = Vec<String>;

/// Re-exports that lead further than this are taken for a loop.
const MOST_HOPS: usize = 10;

pub fn circles(sources: &[Source]) -> Vec<String> {
    let modules = Modules::of(sources);
    let mut graph = DiGraph::<&str, ()>::new();
    let nodes: HashMap<_, _> = sources.iter().map(|source| (&source.path, graph.add_node(&source.path))).collect();
    for source in sources {
        let mut mentions = Mentions::default();
        mentions.visit_file(&source.file);
        for home in mentions.0.iter().filter_map(|path| modules.home(&source.module, path, MOST_HOPS)) {
            graph.update_edge(nodes[&source.path], nodes[&home.path], ());
        }
    }
    let describe = |circle: Vec<NodeIndex>| {
        let mut lines = BTreeSet::new();
        for &file in &circle {
            let others = graph.neighbors(file).filter(|other| *other != file && circle.contains(other));
            let names: Vec<_> = others.filter_map(|other| Some(graph[other].split_once("/src/")?.1)).collect();
            lines.insert(format!("\n    {} imports {}", graph[file], names.join(", ")));
        }
        format!("files import each other in a circle:{}", String::from_iter(lines))
    };
    tarjan_scc(&graph).into_iter().filter(|circle| circle.len() > 1).map(describe).collect()
}

/// Methods in another file would hide a circle, since calling them takes no import.
pub fn scattered_types(sources: &[Source]) -> Vec<String> {
    let mut found = Vec::new();
    for source in sources {
        for item in &source.file.items {
            if let Item::Impl(block) = item
                && block.trait_.is_none()
                && let Type::Path(type_) = &*block.self_ty
                && let Some(name) = type_.path.segments.last().map(|segment| &segment.ident)
                && sources.iter().any(|other| defines(other, name))
                && !defines(source, name)
            {
                found.push(format!("{}: methods of {name} stand apart from the type", source.place(block)));
            }
        }
    }
    found
}

fn defines(source: &Source, name: &syn::Ident) -> bool {
    source.file.items.iter().any(|item| match item {
        Item::Struct(defined) => defined.ident == *name,
        Item::Enum(defined) => defined.ident == *name,
        _ => false,
    })
}

struct Modules<'a> {
    sources: HashMap<&'a [String], &'a Source>,
    /// For each module, the path of each name that it imports.
    imported: HashMap<&'a [String], HashMap<String, Path>>,
}

impl<'a> Modules<'a> {
    fn of(sources: &'a [Source]) -> Self {
        let imports_of = |source: &Source| {
            let mut imports = Vec::new();
            for item in &source.file.items {
                if let Item::Use(import) = item {
                    flatten(&import.tree, Path::new(), &mut imports);
                }
            }
            imports.into_iter().collect()
        };
        Self {
            sources: sources.iter().map(|source| (source.module.as_slice(), source)).collect(),
            imported: sources.iter().map(|source| (source.module.as_slice(), imports_of(source))).collect(),
        }
    }

    /// The file that defines what `path` means in `module`. None if that is in another crate.
    fn home(&self, module: &[String], path: &[String], hops: usize) -> Option<&'a Source> {
        let mut at = module.to_vec();
        for (index, step) in path.iter().enumerate() {
            let child = [at.as_slice(), std::slice::from_ref(step)].concat();
            if step == "crate" {
                at.clear();
            } else if step == "super" {
                at.pop();
            } else if self.sources.contains_key(child.as_slice()) {
                at = child;
            } else if let Some(imported) = self.imported.get(at.as_slice())?.get(step) {
                return self.home(&at, &[imported, &path[index + 1..]].concat(), hops.checked_sub(1)?);
            } else if step != "self" {
                // A first step that is neither a module nor an import is another crate's name, or this file's own.
                return self.sources.get(at.as_slice()).copied().filter(|_| index > 0);
            }
        }
        // A module alone is no need. What is taken from it is.
        None
    }
}

fn flatten(tree: &UseTree, mut path: Path, all: &mut Vec<(String, Path)>) {
    let mut add = |name: &syn::Ident, mut path: Path, last: &syn::Ident| {
        let name = if name == "self" { path.last().cloned().unwrap_or_default() } else { name.to_string() };
        path.push(last.to_string());
        all.push((name, path));
    };
    match tree {
        UseTree::Name(leaf) => add(&leaf.ident, path, &leaf.ident),
        UseTree::Rename(leaf) => add(&leaf.rename, path, &leaf.ident),
        UseTree::Glob(_) => {
            path.push("*".into());
            all.push(("*".into(), path));
        }
        UseTree::Path(step) => {
            path.push(step.ident.to_string());
            flatten(&step.tree, path, all);
        }
        UseTree::Group(group) => group.items.iter().for_each(|tree| flatten(tree, path.clone(), all)),
    }
}

/// The paths that a file imports or writes out. What it only passes on with `pub use` is not among them.
#[derive(Default)]
struct Mentions(Vec<Path>);

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, import: &ItemUse) {
        if matches!(import.vis, Visibility::Inherited) {
            let mut imports = Vec::new();
            flatten(&import.tree, Path::new(), &mut imports);
            self.0.extend(imports.into_iter().map(|(_, path)| path));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        for argument in arguments(call) {
            self.visit_expr(&argument);
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(files: &[(&str, &str)]) -> Vec<Source> {
        files.iter().map(|(name, text)| Source::parse(&format!("crates/core/src/{name}.rs"), text).unwrap()).collect()
    }

    const ROOT: (&str, &str) = ("lib", "mod a; mod b; pub use a::A; pub use b::B;");

    #[test]
    fn a_circle_is_seen_through_re_exports_and_in_written_paths() {
        let found =
            circles(&sources(&[ROOT, ("a", "use crate::B; pub struct A;"), ("b/mod", "pub struct B(super::a::A);")]));
        assert_eq!(found.len(), 1);
        assert!(
            found[0].contains("a.rs imports b/mod.rs") && found[0].contains("b/mod.rs imports a.rs"),
            "{}",
            found[0]
        );
    }

    #[test]
    fn neither_a_re_export_nor_a_test_closes_a_circle() {
        let b = "pub struct B; #[cfg(test)] mod tests { use crate::A; }";
        assert_eq!(circles(&sources(&[ROOT, ("a", "use crate::B; pub struct A;"), ("b", b)])), [""; 0]);
    }

    #[test]
    fn methods_stand_with_their_type_and_a_trait_may_stand_apart() {
        let found = scattered_types(&sources(&[("a", "struct A; impl A {}"), ("b", "impl Clone for A {}\nimpl A {}")]));
        assert_eq!(found, ["crates/core/src/b.rs:2: methods of A stand apart from the type"]);
    }
}
