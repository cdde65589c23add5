//! Lowers the stack and its packages together, each in a scope of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use shipway_schema::package::{OUTER, Package};
use shipway_schema::spec::{OutputSpec, op_type};
use shipway_schema::stack::{Data, Stack};
use shipway_schema::{
    After, Category, ContainedKeys, Kind, Located, Name, Op, OpId, OpOrder, Problem, Reference, Span,
};

use crate::lowering::Lowering;
use crate::scope::Scope;
use crate::value::Value;

impl<'a> Lowering<'a> {
    pub fn stack_of(&self, package: Option<&Name>) -> &'a Stack {
        package.and_then(|name| self.inputs.packages.get(name.as_str())?.stack.as_ref()).unwrap_or(self.inputs.stack)
    }

    fn dependencies_of(&self, package: Option<&Name>) -> &'a BTreeMap<Name, Name> {
        package
            .and_then(|name| self.inputs.packages.get(name.as_str()))
            .map_or(&self.inputs.packages.roots, |package| &package.resolution.dependencies)
    }

    /// What a package's ops come after: its packages, and through those that deploy nothing, theirs.
    fn foundations(&self, package: Option<&Name>) -> Vec<After> {
        let (mut all, mut pending) = (BTreeSet::new(), Vec::from_iter(self.dependencies_of(package).values()));
        while let Some(name) = pending.pop() {
            let entries = &self.stack_of(Some(name)).entries;
            let has_no_gate = self.inputs.packages.get(name.as_str()).is_none_or(|package| package.stack.is_none())
                || entries.services.is_empty() && entries.jobs.is_empty();
            if all.insert(name) && has_no_gate {
                pending.extend(self.dependencies_of(Some(name)).values());
            }
        }
        all.into_iter().map(|name| After::ready(Category::package(name))).collect()
    }

    pub fn stacks(&mut self, root: &Scope<'_>) {
        let packages = self
            .inputs
            .packages
            .all
            .iter()
            .rev()
            .filter_map(|package| Some((&package.resolution.name, package.stack.as_ref()?)));
        let scopes: Vec<_> = packages
            .map(|(name, stack)| Scope {
                entries: &stack.entries,
                package: Some(name),
                ..Scope::root(root.root, root.protect)
            })
            .collect();
        let scopes: Vec<_> =
            scopes.iter().chain([root]).map(|scope| (scope, self.foundations(scope.package))).collect();
        let mut made = Vec::new();
        for (scope, _) in &scopes {
            let earlier = std::mem::take(&mut self.ops);
            self.stack(scope);
            let own = std::mem::replace(&mut self.ops, earlier);
            made.push(own.keys().cloned().collect::<Vec<_>>());
            self.ops.extend(own);
        }
        if scopes.len() > 1 {
            self.order_packages(&scopes, &made);
        }
        self.manifests(&scopes);
    }

    fn stack(&mut self, scope: &Scope<'_>) {
        let stack = self.stack_of(scope.package);
        self.entries(scope);
        for (name, template) in &stack.outputs {
            let name = scope.package.map_or_else(|| name.clone(), |package| format!("{package}.{name}"));
            let spec = OutputSpec { value: Some(self.value(scope, template).expr) };
            self.add(
                Op::new(OpId::of_output(&name), op_type::CAPTURE_OUTPUT, format!("output {name}"), spec),
                template.span,
            );
        }
        for provider in stack.providers.values().filter(|_| scope.package.is_some()) {
            self.check_provider(provider);
        }
    }

    /// Each comes after its packages, but for what those need of it, such as a database that it passes to them.
    fn order_packages(&mut self, scopes: &[(&Scope<'_>, Vec<After>)], made: &[Vec<OpId>]) {
        let all: Vec<_> = self.ops.values().map(|(op, _)| op).collect();
        let owners: HashMap<_, _> =
            made.iter().enumerate().flat_map(|(at, ids)| ids.iter().map(move |id| (id, at))).collect();
        let passed: HashSet<_> = all
            .iter()
            .flat_map(|op| op.needs.iter().filter(|need| owners.get(&need.op) > owners.get(&op.id)))
            .map(|need| &need.op)
            .collect();
        let needed = OpOrder::of_needs(&all).with_ancestors((0..all.len()).filter(|&at| passed.contains(&all[at].id)));
        let needed: HashSet<_> =
            all.iter().zip(needed).filter(|(_, is_needed)| *is_needed).map(|(op, _)| op.id.clone()).collect();
        for ((scope, first), ids) in scopes.iter().zip(made) {
            for id in ids.iter().filter(|id| {
                matches!(id.kind(), Some(Kind::Services | Kind::Jobs | Kind::Resources | Kind::Ops | Kind::Volumes))
            }) {
                let Some((op, _)) = self.ops.get_mut(id) else { continue };
                op.provides.extend(scope.package.map(Category::package));
                if !needed.contains(id) {
                    op.after.extend(first.clone());
                }
            }
        }
    }

    /// A package's output, or a reference that was passed to a package.
    pub fn across(&mut self, scope: &Scope<'_>, reference: &Reference, span: Span) -> Option<Value> {
        let scope_of = |name: Option<&'a Name>, stack: &'a Stack| match name {
            Some(_) => Scope { entries: &stack.entries, package: name, ..Scope::root(scope.root, false) },
            None => Scope::root(scope.root, false),
        };
        if self.crossings > 64 {
            return self.report(
                Problem::new(span, "packages' outputs and parameters refer to each other")
                    .hint("give one of them a value of its own"),
            );
        }
        let (packages, entry) = (self.inputs.packages, reference.path[1].as_str());
        self.crossings += 1;
        let value = if reference.path[0] == OUTER {
            let name = packages.get(entry).map(|package| &package.resolution.name);
            self.reference(
                &scope_of(name, self.stack_of(name)),
                &Reference { path: reference.path[2..].to_vec(), filter: None },
                span,
            )
        } else {
            let (known, output) = (self.dependencies_of(scope.package), reference.path[2..].join("."));
            match known.get(entry).and_then(|name| packages.get(name.as_str())) {
                Some(Package { stack: Some(stack), resolution, .. }) => match stack.outputs.get(&output) {
                    Some(template) => {
                        Some(Value { span, ..self.value(&scope_of(Some(&resolution.name), stack), template) })
                    }
                    None => self.report(
                        reference
                            .problem(span, 2, format!("package {entry:?} has no output {output:?}"))
                            .hint("it has none")
                            .suggest(&output, stack.outputs.keys()),
                    ),
                },
                Some(_) => self.report(
                    reference
                        .problem(span, 1, format!("package {entry:?} is skipped, so it has no outputs"))
                        .hint("choose one of its variants with --variant"),
                ),
                // Only the packages of the chosen environment are fetched.
                None if scope.package.is_none()
                    && self.inputs.stack.packages.iter().any(|(name, _)| name.as_str() == entry) =>
                {
                    None
                }
                None => self.report(
                    reference
                        .problem(span, 1, format!("there is no package {entry:?}"))
                        .hint("declare it under `packages`")
                        .undeclared(entry)
                        .suggest(entry, known.keys()),
                ),
            }
        };
        self.crossings -= 1;
        value
    }

    /// A path as the stack's folder knows it.
    pub fn in_its_folder(&mut self, path: &Located<String>) -> Option<Located<String>> {
        let Some(author) = self.inputs.packages.author(path.span) else { return Some(path.clone()) };
        if path.starts_with('/') || path.split('/').any(|step| step == "..") {
            self.forbid_untrusted(path.span, "read a file outside itself")?;
        }
        Some(Located { value: author.folder.join(&path.value).to_string_lossy().into_owned(), span: path.span })
    }

    /// What the package that names an image, or whose resource brings it along, has pinned it to.
    pub fn pinned_image(&self, scope: &Scope<'_>, span: Span, written: &str) -> Option<String> {
        let packages = self.inputs.packages;
        let by_resource = scope.owner.as_ref().and_then(|owner| packages.author(owner.span));
        packages.author(span).into_iter().chain(by_resource).find_map(|package| package.images.get(written).cloned())
    }

    pub fn forbid_untrusted(&mut self, span: Span, what: &str) -> Option<()> {
        match self.inputs.packages.author(span).filter(|author| !author.is_trusted) {
            Some(author) => self.report(author.distrusted(span, what)),
            None => Some(()),
        }
    }

    pub fn check_trust_in_block(&mut self, block: &Data, contained: ContainedKeys) {
        let Data::Map(fields, _) = block else { return };
        for (key, value) in fields.iter().filter(|(key, _)| !contained.has(key)) {
            self.forbid_untrusted(value.span(), &format!("reach this machine with `{}`", key.value));
        }
    }
}
