//! One container: its image, command, variables, limits and mounts.

use std::collections::{BTreeMap, BTreeSet};

use shipway_schema::spec::{AmountsSpec, ContainerSpec, ImageRef, VolumeMount, output};
use shipway_schema::stack::{Amounts, Container, Mount};
use shipway_schema::{Digest, Expr, Kind, Problem, Span, Template, Tree, units};

use super::block::{self, BlockOf};
use crate::lowering::resolve::lookup;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::Validators;

const LEAST_MEMORY: u64 = 6 << 20;

type Spec = ContainerSpec<Expr, Expr>;

pub(super) fn lower(resolver: &mut Resolver<'_, '_>, validators: &mut Validators, container: &Container) -> Spec {
    let entrypoint = container.entrypoint.as_ref().map(|words| resolver.public_words(words, "a command"));
    let command = container.command.as_ref().map(|words| resolver.public_words(words, "a command"));
    let mut spec = Spec {
        image: resolver.image(container).unwrap_or(ImageRef { reference: Expr::absent(), id: Expr::absent() }),
        entrypoint,
        command,
        workdir: container.workdir.as_ref().and_then(|path| workdir(resolver, path)),
        user: container.user.as_ref().and_then(|user| resolver.fixed_text(user, "`user`")).map(|user| user.value),
        env: container.env.iter().map(|(name, text)| (name.clone(), resolver.scalar(text).expr)).collect(),
        volumes: BTreeMap::new(),
        files: BTreeMap::new(),
        texts: BTreeMap::new(),
        temporary: BTreeSet::new(),
        limits: amounts(resolver, &container.limits),
        requests: amounts(resolver, &container.requests),
        options: block::lower(resolver, validators, &container.blocks, BlockOf::Container),
    };
    for problem in amount_problems(container, &spec) {
        resolver.report(problem);
    }
    for (path, mount) in &container.mounts {
        add_mount(resolver, &mut spec, path.clone(), mount);
        if let Some(problem) = nesting_problem(container, path, mount.span) {
            resolver.report(problem);
        }
    }
    spec
}

/// The files that `containers` copy in.
pub(super) fn copied_files<'c>(containers: impl IntoIterator<Item = &'c Spec>) -> Vec<Digest> {
    let trees = containers.into_iter().flat_map(|container| container.files.values());
    trees.flat_map(Tree::files).map(|(_, file)| file.digest.clone()).collect()
}

fn workdir(resolver: &mut Resolver<'_, '_>, template: &Template) -> Option<String> {
    let path = resolver.fixed_text(template, "`workdir`")?;
    if !path.starts_with('/') {
        return resolver.fail(Problem::new(path.span, "`workdir` is a path in the container").hint("start it with /"));
    }
    Some(path.value)
}

fn amounts(resolver: &mut Resolver<'_, '_>, amounts: &Amounts) -> AmountsSpec {
    AmountsSpec {
        millicpus: resolver.amount(amounts.cpu.as_ref(), "a number of processors", units::millicpus),
        memory: resolver.amount(amounts.memory.as_ref(), "a size", units::bytes),
    }
}

fn amount_problems(container: &Container, spec: &Spec) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut check_request = |written: &Option<Template>, request: Option<u64>, limit: Option<u64>| {
        if let (Some(written), Some(request), Some(limit)) = (written, request, limit)
            && request > limit
        {
            problems.push(Problem::new(written.span, "the request is above the limit").hint("lower it"));
        }
    };
    check_request(&container.requests.memory, spec.requests.memory, spec.limits.memory);
    check_request(&container.requests.cpu, spec.requests.millicpus, spec.limits.millicpus);
    if let Some(written) = &container.limits.memory
        && spec.limits.memory.is_some_and(|bytes| bytes < LEAST_MEMORY)
    {
        let problem = Problem::new(written.span, "no container runs in less than 6Mi");
        problems.push(problem.hint("a bare number is bytes; write a size such as 512Mi"));
    }
    problems
}

fn add_mount(resolver: &mut Resolver<'_, '_>, spec: &mut Spec, path: String, mount: &Mount) {
    let scope = resolver.scope;
    match mount {
        Mount::Volume { volume, read_only } => {
            let found = scope.find(Kind::Volumes, volume, |message| Problem::new(volume.span, message));
            let Some(name) = resolver.accept(found) else { return };
            let id = scope.id(Kind::Volumes, name);
            let mount = VolumeMount {
                name: Expr::output(&id, output::NAME),
                instance: Expr::output(&id, output::INSTANCE),
                read_only: *read_only,
            };
            spec.volumes.insert(path, mount);
        }
        Mount::File { file } => {
            let Some(source) = resolver.fixed_text(file, "a file's path") else { return };
            let Some(tree) = resolver.tree(&source) else { return };
            spec.files.insert(path, tree);
        }
        Mount::Text { text } => {
            spec.texts.insert(path, resolver.scalar(text).expr);
        }
        Mount::Secret { secret } => {
            let found = lookup::secret(&scope, secret, secret.span, |message| Problem::new(secret.span, message));
            let Some(value) = resolver.accept(found) else { return };
            spec.texts.insert(path, value.expr);
        }
        Mount::Temporary { .. } => {
            spec.temporary.insert(path);
        }
    }
}

/// A runtime cannot make a mount point inside what is read-only.
fn nesting_problem(container: &Container, path: &str, span: Span) -> Option<Problem> {
    let mut ancestors = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    let (above, mount) = ancestors.find_map(|ancestor| container.mounts.get_key_value(ancestor))?;
    match mount.value {
        Mount::Volume { .. } | Mount::Temporary { .. } => None,
        Mount::File { .. } | Mount::Text { .. } | Mount::Secret { .. } => {
            let problem = Problem::new(span, format!("{path} is inside {above}, which is read-only"));
            Some(problem.hint("mount the files of that folder one by one, or choose another path"))
        }
    }
}
