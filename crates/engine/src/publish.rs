//! Pushes a folder as a package, with its images built and pinned; and copies packages.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Connection, Error, Executor, Preview, ResultExt, Run, Settings, Sites};
use shipway_ops::Builder;
use shipway_package::{Contents, Variant};
use shipway_registry::{Answer, Reference};
use shipway_schema::package::Packages;
use shipway_schema::spec::{BuildSpec, op_type, output};
use shipway_schema::stack::{Mount, Stack};
use shipway_schema::{Action, Deployment, Name, Op, Output, Outputs, Site, Span, State, Template};
use shipway_stackfile::{Selection, read_vcs, secret_files};

use crate::project::in_order;
use crate::{Failure, Project, Reading, Request, Targets, aside, source};

pub async fn copy_package(request: &Request, from: &str, to: &str) -> Result<String, Failure> {
    Ok(shipway_package::copy(&source::fetcher(request, None)?, from, to).await?)
}

/// Gives the package's digest, and what it could not pin. Images are built for `platform`.
pub async fn push_package(
    request: &Request,
    targets: &Targets,
    folder: &Path,
    to: &str,
    platform: &str,
    settings: &Settings,
) -> Result<(String, Vec<String>), Failure> {
    let Some(written) = to.strip_prefix(shipway_package::SCHEME).filter(|written| !written.contains('@')) else {
        return Err(Error::refused(format!("{to} is not a place to push to"))
            .hint("write oci://REGISTRY/NAME:TAG")
            .into());
    };
    let mut publisher = Publisher {
        request,
        targets,
        to: Reference::parse(written),
        platform,
        settings,
        notes: BTreeSet::new(),
        pushed: HashMap::new(),
        path: Vec::new(),
    };
    Ok((publisher.push(folder).await?, publisher.notes.into_iter().collect()))
}

struct Publisher<'a> {
    request: &'a Request,
    targets: &'a Targets,
    to: Reference,
    platform: &'a str,
    settings: &'a Settings,
    notes: BTreeSet<String>,
    /// The digest of each folder that is done.
    pushed: HashMap<PathBuf, String>,
    path: Vec<PathBuf>,
}

impl Publisher<'_> {
    /// A dependency that is a folder becomes a package of its own, in the same repository.
    async fn push(&mut self, folder: &Path) -> Result<String, Failure> {
        let file = source::find_file(Some(folder));
        let text = shipway_stackfile::read_text(&file, shipway_stackfile::MOST_BYTES)
            .map_err(|error| Error::refused(format!("cannot read {}: {error}", file.display())))?;
        let folder = file.with_file_name("").join(".").canonicalize().cannot("find the package's folder")?;
        if let Some(digest) = self.pushed.get(&folder) {
            return Ok(digest.clone());
        }
        if self.path.contains(&folder) {
            return Err(Error::refused(format!("a cycle among packages: {} builds on itself", folder.display())).into());
        }
        self.path.push(folder.clone());

        let skimmed = shipway_stackfile::parse("", &text, &Selection::default(), &self.targets.names());
        let withheld = secret_files(skimmed.stack.iter().chain(&skimmed.others));
        let names: Vec<_> = skimmed.stack.iter().flat_map(|stack| stack.variants.0.clone()).map(Some).collect();
        let (mut variants, mut folders) = (Vec::new(), BTreeMap::new());
        for name in if names.is_empty() { vec![None] } else { names } {
            variants.push(self.variant(&file, name, &text).await?);
        }
        for (_, entry) in variants
            .iter()
            .flat_map(|variant| &variant.stacks)
            .flat_map(|stack| &stack.packages)
            .filter(|(_, entry)| !entry.from.starts_with(shipway_package::SCHEME))
        {
            folders.insert(entry.from.value.clone(), Box::pin(self.push(&folder.join(&entry.from.value))).await?);
        }
        self.path.pop();
        let withheld = [withheld, secret_files(variants.iter().flat_map(|variant| &variant.stacks))].concat();
        let contents = Contents {
            revision: read_vcs(&folder).map(|vcs| vcs.revision),
            folder: folder.clone(),
            text,
            withheld,
            variants,
        };
        let digest = shipway_package::push(
            &source::fetcher(self.request, Some(&folder))?,
            &contents,
            &folders,
            &self.to,
            self.path.is_empty(),
        )
        .await?;
        self.pushed.insert(folder, digest.clone());
        Ok(digest)
    }

    async fn variant(&mut self, file: &Path, name: Option<String>, text: &str) -> Result<Variant, Failure> {
        let mut variant =
            Variant { name, stacks: Vec::new(), images: BTreeMap::new(), contexts: Vec::new(), copied: Vec::new() };
        for target in ["kube", "docker"] {
            let selection = Selection {
                target: Some(target.into()),
                variant: variant.name.clone(),
                as_package: Name::closest(Deployment::DEFAULT_ENVIRONMENT).map(|name| (name, stand_ins(text))),
                ..Selection::default()
            };
            let request = Request {
                file: Some(file.into()),
                selection,
                packages: shipway_package::Options { accept_first: true, ..self.request.packages.clone() },
                ..self.request.clone()
            };
            let (mut project, mut problems, sources) = Project::read(&request, self.targets, Reading::NoSecrets)?;
            problems.retain(|problem| {
                !problem.message.starts_with("manifests need a cluster")
                    && !problem.message.contains(STAND_IN)
                    && !problem.message.contains("takes only a reference")
            });
            if !problems.is_empty() {
                return Err(Failure::Input(in_order(problems), sources));
            }
            project.packages = Packages::NONE;
            project.folder.manifests.retain(|id, _| id.as_str().matches('.').count() == 1);
            let ops = project.ops();
            self.pin(&mut project, &ops, &mut variant).await?;
            variant.copied.extend(
                project
                    .folder
                    .files
                    .keys()
                    .filter(|path| !path.starts_with('/'))
                    .cloned()
                    .chain(project.stack.iter().flat_map(provider_files)),
            );
            variant.stacks.extend(project.stack);
        }
        Ok(variant)
    }

    async fn pin(&mut self, project: &mut Project, ops: &[Op], variant: &mut Variant) -> Result<(), Failure> {
        let in_manifests: Vec<_> = project
            .folder
            .manifests
            .values_mut()
            .flatten()
            .flat_map(|object| shipway_manifests::images(&mut object.body))
            .map(|image| image.clone())
            .collect();
        let pulled = ops
            .iter()
            .filter(|op| op.op_type == op_type::ENSURE_IMAGE)
            .filter_map(|op| op.spec["reference"].as_str())
            .map(str::to_owned);
        for written in pulled
            .chain(in_manifests)
            .filter(|written| {
                !variant.images.contains_key(written) && !written.contains(STAND_IN) && !written.contains('$')
            })
            .collect::<BTreeSet<_>>()
        {
            let own = Reference::parse(&written);
            match shipway_registry::look_up(&own.mirrored(&self.request.mirrors).unwrap_or(own.clone())).await {
                Answer::Digest(digest) => drop(variant.images.insert(written, (Some(own.repository()), digest))),
                Answer::Absent => {
                    return Err(Error::failed(format!("the registry has no image {written}"))
                        .hint("check its name and tag")
                        .into());
                }
                Answer::Unknown(why) => {
                    self.notes.extend([format!("{written} is not pinned, and will not be copied: {why}")])
                }
            }
        }
        let builds: Vec<_> = ops
            .iter()
            .filter(|op| op.op_type == op_type::BUILD_IMAGE && !variant.images.contains_key(op.id.as_str()))
            .cloned()
            .collect();
        variant.contexts.extend(builds.iter().filter_map(|op| Some(op.spec["context"].as_str()?.to_owned())));
        let (connection, mut sites) = (project.place.connection.clone(), Sites::default());
        let builder = self.targets.2.clone().ok_or_else(|| Error::refused("this Shipway cannot build images"))?;
        sites.at(Site::Builder).register(PushImage {
            builder,
            connection,
            to: self.to.clone(),
            platform: self.platform.to_owned(),
        });
        let state = State::new(project.place.connection.deployment.clone(), String::new(), "".into());
        for (op, outputs) in aside::run(builds, project, &state, &sites, self.settings).await? {
            variant.images.extend(outputs.get(output::ID).map(|digest| (op.to_string(), (None, digest.expose()))));
        }
        Ok(())
    }
}

/// What each parameter with no default is while its package is checked and packed.
const STAND_IN: &str = "not-set-yet";

fn stand_ins(text: &str) -> BTreeMap<String, Template> {
    let skimmed = shipway_stackfile::parse(
        "",
        text,
        &Selection { as_package: Name::closest("any").map(|name| (name, BTreeMap::new())), ..Selection::default() },
        &["docker", "kube"],
    );
    let unset = skimmed
        .problems
        .iter()
        .filter_map(|problem| problem.message.strip_prefix("the parameter \"")?.strip_suffix("\" has no value"));
    unset.map(|name| (name.to_owned(), Template::text(STAND_IN, Span::default()))).collect()
}

/// The files that its providers mount. No resource of the package itself need use them.
fn provider_files(stack: &Stack) -> Vec<String> {
    let containers = stack.providers.values().flat_map(|provider| {
        let workloads = provider
            .entries
            .services
            .values()
            .map(|service| &service.workload)
            .chain(provider.entries.jobs.values().map(|job| &job.workload));
        provider
            .prepare
            .iter()
            .chain(&provider.ensure)
            .chain(&provider.delete)
            .map(|step| &step.container)
            .chain(workloads.map(|workload| &workload.main))
    });
    containers
        .flat_map(|container| container.mounts.values())
        .filter_map(
            |mount| if let Mount::File { file } = &mount.value { file.as_text().map(str::to_owned) } else { None },
        )
        .collect()
}

/// Builds an image into the package's own repository, unless that has it.
struct PushImage {
    builder: Arc<dyn Builder>,
    connection: Connection,
    to: Reference,
    platform: String,
}

#[async_trait]
impl Executor for PushImage {
    type Spec = BuildSpec;
    const OP_TYPE: &'static str = op_type::BUILD_IMAGE;

    async fn preview(&self, _: &BuildSpec, _: &Run<'_>) -> Result<Preview, Error> {
        Ok(Preview::new(Action::Create))
    }

    async fn execute(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Outputs, Error> {
        let name = self.to.at(&format!("build-{}", spec.identity(&self.platform).short(20)));
        let digest = match shipway_registry::look_up(&name).await {
            Answer::Digest(digest) => digest,
            _ => self.builder.push(&self.connection, spec, &self.platform, &name.to_string(), run).await?,
        };
        Ok([(output::ID.into(), Output::plain(digest))].into())
    }
}
