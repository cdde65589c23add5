//! One container: its image, command, variables and mounts.

use std::collections::BTreeMap;

use shipway_schema::spec::{AmountsSpec, BuildSpec, ContainerSpec, ImageRef, ImageSpec, VolumeMount, op_type, output};
use shipway_schema::stack::{Amounts, Build, Container, Image, Mount};
use shipway_schema::{
    BuildSource, Category, Digest, Expr, Kind, Located, Name, Op, OpId, Part, Problem, Site, Span, Template, Tree,
    units,
};

use crate::lowering::Lowering;
use crate::scope::Scope;

pub(crate) type Spec = ContainerSpec<Expr, Expr>;

/// The files that `containers` copy in.
pub(crate) fn files<'c>(containers: impl IntoIterator<Item = &'c Spec>) -> Vec<Digest> {
    let trees = containers.into_iter().flat_map(|container| container.files.values());
    trees.flat_map(Tree::files).map(|(_, file)| file.digest.clone()).collect()
}

impl Lowering<'_> {
    pub fn container(&mut self, scope: &Scope<'_>, container: &Container) -> Spec {
        let [entrypoint, command] = [&container.entrypoint, &container.command].map(|words| {
            words.as_ref().map(|words| words.iter().map(|word| self.public(scope, word, "a command")).collect())
        });
        let mut spec = Spec {
            image: self
                .image(scope, container, 0)
                .unwrap_or(ImageRef { reference: Expr::absent(), id: Expr::absent() }),
            entrypoint,
            command,
            workdir: self.workdir(scope, container.workdir.as_ref()),
            user: container.user.as_ref().and_then(|user| Some(self.fixed(scope, user, "`user`")?.value)),
            env: container.env.iter().map(|(name, text)| (name.clone(), self.scalar(scope, text).expr)).collect(),
            volumes: BTreeMap::new(),
            files: BTreeMap::new(),
            texts: BTreeMap::new(),
            temporary: Default::default(),
            limits: self.amounts(scope, &container.limits),
            requests: self.amounts(scope, &container.requests),
            options: self.block(scope, &container.blocks, "container", |target| &target.container_schema),
        };
        let exceeds = |request: Option<u64>, limit: Option<u64>| {
            request.zip(limit).is_some_and(|(request, limit)| request > limit)
        };
        for (exceeds, request) in [
            (exceeds(spec.requests.memory, spec.limits.memory), &container.requests.memory),
            (exceeds(spec.requests.millicpus, spec.limits.millicpus), &container.requests.cpu),
        ] {
            let problem =
                |request: &Template| Problem::new(request.span, "the request is above the limit").hint("lower it");
            self.out.problems.extend(request.as_ref().filter(|_| exceeds).map(problem));
        }
        if let Some(limit) =
            container.limits.memory.as_ref().filter(|_| spec.limits.memory.is_some_and(|bytes| bytes < 6 << 20))
        {
            self.out.problems.push(
                Problem::new(limit.span, "no container runs in less than 6Mi")
                    .hint("a bare number is bytes; write a size such as 512Mi"),
            );
        }
        for (path, mount) in &container.mounts {
            self.mount(scope, &mut spec, path, mount);
            self.check_nesting(container, path, mount.span);
        }
        spec
    }

    fn workdir(&mut self, scope: &Scope<'_>, template: Option<&Template>) -> Option<String> {
        let path = self.fixed(scope, template?, "`workdir`")?;
        if !path.starts_with('/') {
            return self
                .report(Problem::new(path.span, "`workdir` is a path in the container").hint("start it with /"));
        }
        Some(path.value)
    }

    fn amounts(&mut self, scope: &Scope<'_>, amounts: &Amounts) -> AmountsSpec {
        AmountsSpec {
            millicpus: self.amount(scope, amounts.cpu.as_ref(), "a number of processors", units::millicpus),
            memory: self.amount(scope, amounts.memory.as_ref(), "a size", units::bytes),
        }
    }

    fn mount(&mut self, scope: &Scope<'_>, spec: &mut Spec, path: &str, mount: &Mount) -> Option<()> {
        let path = path.to_owned();
        match mount {
            Mount::Volume { volume, read_only } => {
                let name = self.find(scope, Kind::Volumes, volume, |message| Problem::new(volume.span, message))?;
                let [name, instance] =
                    [output::NAME, output::INSTANCE].map(|of| Expr::output(&scope.id(Kind::Volumes, name), of));
                spec.volumes.insert(path, VolumeMount { name, instance, read_only: *read_only });
            }
            Mount::File { file } => {
                let source = self.fixed(scope, file, "a file's path")?;
                spec.files.insert(path, self.tree(&source)?);
            }
            Mount::Text { text } => drop(spec.texts.insert(path, self.scalar(scope, text).expr)),
            Mount::Secret { secret } => {
                let value = self.secret(scope, secret, secret.span, |message| Problem::new(secret.span, message))?;
                spec.texts.insert(path, value.expr);
            }
            Mount::Temporary { .. } => drop(spec.temporary.insert(path)),
        }
        Some(())
    }

    /// A runtime cannot make a mount point inside what is read-only.
    fn check_nesting(&mut self, container: &Container, path: &str, span: Span) {
        let above = path.rmatch_indices('/').find_map(|(end, _)| container.mounts.get_key_value(&path[..end]));
        if let Some((above, _)) = above
            .filter(|(_, mount)| matches!(mount.value, Mount::File { .. } | Mount::Text { .. } | Mount::Secret { .. }))
        {
            let problem = Problem::new(span, format!("{path} is inside {above}, which is read-only"));
            self.out.problems.push(problem.hint("mount the files of that folder one by one, or choose another path"));
        }
    }

    pub fn tree(&mut self, path: &Located<String>) -> Option<Tree> {
        let path = &self.in_its_folder(path)?;
        let tree = self.inputs.folder.files.get(&path.value).cloned();
        self.copied += tree.as_ref().map_or(0, |tree| tree.files().len() * 100);
        if tree.is_none() {
            self.out.unread_files.entry(path.value.clone()).or_insert(path.span);
        }
        tree
    }

    /// Adds the op that pulls or builds the image, unless another container has added it.
    pub fn image(&mut self, scope: &Scope<'_>, container: &Container, depth: usize) -> Option<ImageRef<Expr>> {
        let id = match container.image.as_ref()? {
            Image::Build(build) => self.build(scope, build, container.platform.clone())?,
            Image::Image(template) => match template.parts() {
                [Part::Reference(other)] if matches!(&other.path[..], [kind, _, key] if kind == "services" && key == "image") =>
                {
                    if depth > 8 {
                        let problem = Problem::new(template.span, "these images refer to each other");
                        return self.report(problem.hint("give one of them an image or a build of its own"));
                    }
                    let at = |message| other.problem(template.span, 1, message);
                    let name = self.find(scope, Kind::Services, &other.path[1], at)?;
                    return self.image(scope, &scope.entries.services[name].workload.main, depth + 1);
                }
                _ => self.pull(scope, template, container.platform.clone())?,
            },
        };
        Some(ImageRef { reference: Expr::output(&id, output::REFERENCE), id: Expr::output(&id, output::ID) })
    }

    /// Like [`Self::fixed`], for what an image is made from. An image's own name is never known that early.
    fn image_text(&mut self, scope: &Scope<'_>, template: &Template, place: &str) -> Option<Located<String>> {
        if let Some(other) = template
            .references()
            .find(|other| other.path[0] == "services" && other.path.last().is_some_and(|key| key == "image"))
        {
            let problem = other.problem(template.span, 2, format!("{other} cannot be part of {place}"));
            return self.report(problem.hint("it can only be the whole of `image`"));
        }
        self.fixed(scope, template, place)
    }

    fn pull(&mut self, scope: &Scope<'_>, template: &Template, platform: Option<String>) -> Option<OpId> {
        let reference = self.image_text(scope, template, "an image's name")?;
        if !is_image_name(&reference) {
            let problem = Problem::new(reference.span, format!("{:?} is not an image's name", reference.value));
            return self.report(
                problem.hint(
                    "write [REGISTRY/]NAME[:TAG] in lowercase, such as nginx:1.27; to build a folder, use `build`",
                ),
            );
        }
        let pinned = self.pinned_image(scope, template.span, &reference);
        Some(self.image_op(pinned.unwrap_or(reference.value), platform, template.span))
    }

    fn image_op(&mut self, reference: String, platform: Option<String>, span: Span) -> OpId {
        let id = OpId::of_image(&Digest::of(reference.clone() + platform.as_deref().unwrap_or_default()));
        let (description, spec) = (format!("image {reference}"), ImageSpec { reference, platform, pinned: None });
        self.add(
            Op { provides: vec![Category::images()], ..Op::new(id.clone(), op_type::ENSURE_IMAGE, description, spec) },
            span,
        );
        id
    }

    fn build(&mut self, scope: &Scope<'_>, build: &Build, platform: Option<String>) -> Option<OpId> {
        let dockerfile = build.dockerfile.as_ref().map_or("Dockerfile".into(), |path| tidy(path));
        let mut source = BuildSource { context: tidy(&build.context), dockerfile };
        let target =
            build.target.as_ref().and_then(|target| Some(self.image_text(scope, target, "a build's target")?.value));
        let args = build
            .args
            .iter()
            .filter_map(|(name, text)| Some((name.clone(), self.image_text(scope, text, "a build's argument")?.value)));
        let args: BTreeMap<_, _> = args.collect();
        if let Some(author) = self.inputs.packages.author(build.context.span) {
            let key = OpId::of_build(&Digest::of(serde_json::json!([source, target, args]).to_string()));
            match (author.images.get(key.as_str()), &author.resolution.digest) {
                (Some(pinned), _) => return Some(self.image_op(pinned.clone(), None, build.context.span)),
                (None, Some(_)) => {
                    return self.report(
                        Problem::new(build.context.span, "the package was pushed with no image for this build")
                            .hint("a build cannot depend on a parameter, nor be overridden"),
                    );
                }
                (None, None) => source.context = tidy(&self.in_its_folder(&build.context)?),
            }
        }
        let Some(content) = self.inputs.folder.builds.get(&source).cloned() else {
            self.out.unread_builds.entry(source).or_insert(build.context.span);
            return None;
        };

        let recipe = serde_json::json!([source, target, args]).to_string();
        let id = OpId::of_build(&Digest::of(recipe));
        let stage = target.as_ref().map(|target| format!(" ({target})")).unwrap_or_default();
        let description = format!("build {}{stage}", source.context);
        let name =
            source.context.rsplit('/').next().and_then(Name::closest).unwrap_or_else(|| self.inputs.stack.name.clone());
        let spec = BuildSpec {
            name,
            source,
            content,
            withheld: self.inputs.folder.withheld.clone(),
            target,
            args,
            platform,
            pinned: None,
        };
        let op = Op {
            site: Site::Builder,
            provides: vec![Category::images()],
            ..Op::new(id.clone(), op_type::BUILD_IMAGE, description, spec)
        };
        self.add(op, build.context.span);
        Some(id)
    }
}

/// Makes `./api/` and `api` one path.
fn tidy(path: &str) -> String {
    let steps: Vec<_> = path.split('/').filter(|step| !["", "."].contains(step)).collect();
    match (path.starts_with('/'), steps.is_empty()) {
        (true, _) => format!("/{}", steps.join("/")),
        (false, true) => ".".into(),
        (false, false) => steps.join("/"),
    }
}

fn is_image_name(text: &str) -> bool {
    let name = text.split('@').next().unwrap_or_default();
    let repository = name.rsplit('/').next().and_then(|last| last.split(':').next()).unwrap_or_default();
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:/@[]".contains(&byte))
        && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
        && !text.ends_with([':', '@'])
        && !repository.is_empty()
        && !repository.contains(|c: char| c.is_ascii_uppercase())
}
