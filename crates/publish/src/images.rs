//! Pins each image of a package to a digest, and builds those that are the package's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use shipway_engine::{Failure, Targets, run_aside};
use shipway_exec::{Connection, Error, Executor, Preview, Run, Settings, Sites};
use shipway_ops::Builder;
use shipway_package::Variant;
use shipway_project::Blueprint;
use shipway_registry::{Answer, Reference};
use shipway_schema::spec::{BuildSpec, op_type, output};
use shipway_schema::{Action, Blobs, Op, Output, Outputs, Site};
use shipway_state::State;

use crate::reading::STAND_IN;

pub(crate) struct Pinner<'a> {
    pub targets: &'a Targets,
    pub mirrors: &'a BTreeMap<String, String>,
    /// The package's repository, which its builds go to.
    pub to: &'a Reference,
    pub platform: &'a str,
    pub settings: &'a Settings,
    pub notes: BTreeSet<String>,
}

impl Pinner<'_> {
    /// Adds the images that `variant` lacks.
    pub async fn pin(
        &mut self,
        blueprint: &Blueprint,
        connection: &Connection,
        variant: &mut Variant,
    ) -> Result<(), Failure> {
        let ops = blueprint.ops();
        for written in named_images(blueprint, &ops) {
            if !variant.images.contains_key(&written) {
                self.look_up(written, variant).await?;
            }
        }
        let builds = ops.into_iter().filter(|op| op.is_build() && !variant.images.contains_key(op.id.as_str()));
        self.build(builds.collect(), connection, variant).await
    }

    async fn look_up(&mut self, written: String, variant: &mut Variant) -> Result<(), Error> {
        let own = Reference::parse(&written);
        match shipway_registry::look_up(&own.mirrored(self.mirrors).unwrap_or(own.clone())).await {
            Answer::Digest(digest) => {
                variant.images.insert(written, (Some(own.repository()), digest));
            }
            Answer::Absent => {
                return Err(
                    Error::failed(format!("the registry has no image {written}")).hint("check its name and tag")
                );
            }
            Answer::Unknown(why) => {
                self.notes.insert(format!("{written} is not pinned, and will not be copied: {why}"));
            }
        }
        Ok(())
    }

    async fn build(&self, builds: Vec<Op>, connection: &Connection, variant: &mut Variant) -> Result<(), Failure> {
        if builds.is_empty() {
            return Ok(());
        }
        variant.contexts.extend(builds.iter().filter_map(|op| op.image()?.context()).map(str::to_owned));
        let mut sites = Sites::default();
        sites.at(Site::Builder).register(PushImage {
            builder: self.targets.builder().ok_or_else(|| Error::refused("this Shipway cannot build images"))?,
            connection: connection.clone(),
            to: self.to.clone(),
            platform: self.platform.to_owned(),
        });
        let state = State::offline(connection.deployment.clone());
        for (op, outputs) in run_aside(builds, &Blobs::new(), &state, &sites, self.settings).await? {
            variant.images.extend(outputs.get(output::ID).map(|digest| (op.to_string(), (None, digest.expose()))));
        }
        Ok(())
    }
}

/// The images that are pulled, without those whose names depend on a parameter.
fn named_images(blueprint: &Blueprint, ops: &[Op]) -> BTreeSet<String> {
    let mut names: BTreeSet<_> = ops.iter().filter_map(|op| op.image()?.written()).map(str::to_owned).collect();
    for object in blueprint.folder.manifests.values().flatten() {
        names.extend(shipway_manifests::images(&mut object.body.clone()).into_iter().map(|image| image.clone()));
    }
    names.retain(|name| !name.contains(STAND_IN) && !name.contains('$'));
    names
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
