//! The names by which a cluster pulls images.

use shipway_exec::{Connection, Error, Result};
use shipway_registry::Reference;
use shipway_schema::spec::{BuildSpec, output};
use shipway_schema::{Output, Outputs};

/// The name in its registry's mirror, if that has one.
pub(crate) fn mirrored(connection: &Connection, written: &str) -> String {
    match Reference::parse(written).mirrored(&connection.mirrors) {
        Some(mirrored) => mirrored.to_string(),
        None => written.to_owned(),
    }
}

/// Where a build is pushed.
pub(crate) fn pushed_name(connection: &Connection, spec: &BuildSpec, platform: &str) -> Result<String> {
    let Some(registry) = &connection.place.registry else {
        let message =
            format!("the image built from {} needs a registry that the cluster can pull from", spec.source.context);
        return Err(Error::refused(message).hint("set the environment's `registry`, or pass --registry"));
    };
    Ok(format!("{}/{}:{}", registry.trim_end_matches('/'), spec.name, spec.identity(platform).short(20)))
}

pub(crate) fn outputs(reference: &str, id: &str) -> Outputs {
    [(output::REFERENCE.into(), Output::plain(reference)), (output::ID.into(), Output::plain(id))].into()
}

/// The ID starts with the platform, by which a pod is kept to the nodes that can run it.
pub(crate) fn built_outputs(name: &str, digest: &str, platform: &str) -> Outputs {
    outputs(&format!("{name}@{digest}"), &format!("{platform} {digest}"))
}

/// The platform in the ID of a built image.
pub(crate) fn platform_of(id: &str) -> &str {
    id.split_once(' ').map_or(id, |(platform, _)| platform)
}
