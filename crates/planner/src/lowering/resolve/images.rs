//! The op that pulls or builds an image, once the text that it is made from is resolved.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::package::Packages;
use shipway_schema::spec::{BuildSpec, ImageSpec, op_type};
use shipway_schema::stack::{Build, Container, Image};
use shipway_schema::{BuildSource, Category, Digest, Kind, Located, Name, Op, OpId, Part, Problem, Site, Span};

use crate::lowering::base::authors;
use crate::lowering::base::inputs::Inputs;
use crate::lowering::base::problems::Checked;
use crate::lowering::base::scope::Scope;

/// A longer chain of services that take each other's image is taken for a circle.
const MOST_ALIASES: usize = 9;

/// The container whose image `container` runs. That is another's where its `image` is `${services.NAME.image}`.
pub(super) fn follow_aliases<'a>(scope: &Scope<'a>, mut container: &'a Container) -> Checked<&'a Container> {
    let mut followed = 0;
    while let Some(Image::Image(template)) = &container.image
        && let [Part::Reference(alias)] = template.parts()
        && let [kind, service, key] = &alias.path[..]
        && kind == "services"
        && key == "image"
    {
        if followed == MOST_ALIASES {
            let problem = Problem::new(template.span, "these images refer to each other");
            return Err(problem.hint("give one of them an image or a build of its own").into());
        }
        let service = scope.find(Kind::Services, service, |message| alias.problem(template.span, 1, message))?;
        container = &scope.entries.services[service].workload.main;
        followed += 1;
    }
    Ok(container)
}

/// The op that pulls the image `name`, for the `image` key whose value is at `written_at`.
pub(super) fn pull(
    packages: &Packages,
    scope: &Scope<'_>,
    name: Located<String>,
    written_at: Span,
    platform: Option<String>,
) -> Checked<Op> {
    if !is_image_name(&name) {
        let problem = Problem::new(name.span, format!("{:?} is not an image's name", name.value));
        let hint = "write [REGISTRY/]NAME[:TAG] in lowercase, such as nginx:1.27; to build a folder, use `build`";
        return Err(problem.hint(hint).into());
    }
    // The package that names the image may have pinned it, and so may the one whose resource brings it along.
    let author_of_resource = scope.owner.and_then(|owner| packages.author(owner.span));
    let mut authors = packages.author(written_at).into_iter().chain(author_of_resource);
    let pinned = authors.find_map(|package| package.images.get(&name.value).cloned());
    Ok(pull_op(pinned.unwrap_or(name.value), platform))
}

fn pull_op(reference: String, platform: Option<String>) -> Op {
    let identity = Digest::of(reference.clone() + platform.as_deref().unwrap_or_default());
    let description = format!("image {reference}");
    let spec = ImageSpec { reference, platform, pinned: None };
    let mut op = Op::new(OpId::of_image(&identity), op_type::ENSURE_IMAGE, description, spec);
    op.provides.push(Category::images());
    op
}

/// A build whose text is resolved.
pub(super) struct Recipe<'a> {
    pub build: &'a Build,
    pub target: Option<String>,
    pub args: BTreeMap<String, String>,
    pub platform: Option<String>,
}

pub(super) enum BuildLowering {
    Done(Box<Op>),
    /// The op holds the digest of this context, which has not been read.
    NeedsContext(BuildSource),
}

impl Recipe<'_> {
    /// The op that builds the image, or that pulls it if a package was pushed with it.
    pub fn lower(self, inputs: &Inputs<'_>) -> Checked<BuildLowering> {
        let context = &self.build.context;
        let dockerfile = self.build.dockerfile.as_ref().map_or("Dockerfile".into(), |path| normalize_path(path));
        let mut source = BuildSource { context: normalize_path(context), dockerfile };
        if let Some(author) = inputs.packages.author(context.span) {
            if let Some(pinned) = author.images.get(self.id(&source).as_str()) {
                return Ok(BuildLowering::Done(Box::new(pull_op(pinned.clone(), None))));
            }
            let is_pushed = author.resolution.digest.is_some();
            if is_pushed {
                let problem = Problem::new(context.span, "the package was pushed with no image for this build");
                return Err(problem.hint("a build cannot depend on a parameter, nor be overridden").into());
            }
            source.context = normalize_path(&authors::locate(inputs.packages, context)?);
        }
        Ok(match inputs.folder.builds.get(&source) {
            Some(content) => BuildLowering::Done(Box::new(self.build_op(inputs, source, content.clone()))),
            None => BuildLowering::NeedsContext(source),
        })
    }

    fn id(&self, source: &BuildSource) -> OpId {
        OpId::of_build(&Digest::of(json!([source, self.target, self.args]).to_string()))
    }

    fn build_op(self, inputs: &Inputs<'_>, source: BuildSource, content: Digest) -> Op {
        let id = self.id(&source);
        let description = match &self.target {
            Some(stage) => format!("build {} ({stage})", source.context),
            None => format!("build {}", source.context),
        };
        let folder_name = source.context.rsplit('/').next().and_then(Name::closest);
        let spec = BuildSpec {
            name: folder_name.unwrap_or_else(|| inputs.stack.name.clone()),
            source,
            content,
            withheld: inputs.folder.withheld.clone(),
            target: self.target,
            args: self.args,
            platform: self.platform,
            pinned: None,
        };
        let mut op = Op::new(id, op_type::BUILD_IMAGE, description, spec);
        op.site = Site::Builder;
        op.provides.push(Category::images());
        op
    }
}

/// Makes `./api/` and `api` one path.
fn normalize_path(path: &str) -> String {
    let steps: Vec<_> = path.split('/').filter(|step| !["", "."].contains(step)).collect();
    if path.starts_with('/') {
        format!("/{}", steps.join("/"))
    } else if steps.is_empty() {
        ".".into()
    } else {
        steps.join("/")
    }
}

fn is_image_name(text: &str) -> bool {
    let without_digest = text.split('@').next().unwrap_or_default();
    let last_step = without_digest.rsplit('/').next().unwrap_or_default();
    let repository = last_step.split(':').next().unwrap_or_default();
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:/@[]".contains(&byte))
        && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
        && !text.ends_with([':', '@'])
        && !repository.is_empty()
        && !repository.contains(|c: char| c.is_ascii_uppercase())
}
