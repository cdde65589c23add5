//! The names in a package: its media types, annotations, digests and tags.

use std::collections::HashMap;

use oci_spec::image::Descriptor;
use shipway_exec::{Error, Result, ResultExt};
use shipway_schema::Digest;
use shipway_schema::manifest::Layer;

/// What starts a reference to a registry.
pub const SCHEME: &str = "oci://";

/// What the artifact types of all versions of the format start with.
pub(crate) const ARTIFACT_PREFIX: &str = "application/vnd.shipway.package.v";
pub(crate) const ARTIFACT: &str = "application/vnd.shipway.package.v1";
pub(crate) const CONFIG: &str = "application/vnd.shipway.package.config.v1+json";
pub(crate) const NAME: &str = "org.opencontainers.image.title";
pub(crate) const VERSION: &str = "org.opencontainers.image.version";
pub(crate) const REVISION: &str = "org.opencontainers.image.revision";
pub(crate) const VARIANT: &str = "dev.shipway.variant";
/// On a dependency: what its entry's `from` says.
pub(crate) const FROM: &str = "dev.shipway.from";
pub(crate) const LAYER_KEY: &str = "dev.shipway.layer.key";

/// Annotations to write. A key with no value is left out.
pub(crate) type Annotations<'a> = [(&'a str, Option<&'a str>)];

pub(crate) fn layer_type(layer: Layer) -> String {
    let name = match layer {
        Layer::Infra => "infra",
        Layer::Runtime => "runtime",
    };
    format!("application/vnd.shipway.layer.{name}.v1.tar")
}

/// Whether what stands for a manifest is a digest, and not a tag.
pub(crate) fn is_digest(name: &str) -> bool {
    name.contains(':')
}

/// A tag that is named after a digest. It cannot have the digest's colon.
pub(crate) fn digest_tag(digest: &str, suffix: &str) -> String {
    format!("{}{suffix}", digest.replace(':', "-"))
}

/// The tag that says that a repository has all images of the package of this digest.
pub(crate) fn images_tag(digest: &str) -> String {
    digest_tag(digest, ".images")
}

pub(crate) fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", Digest::of(bytes))
}

/// The hexadecimal digits of a digest, which are safe as a file's name.
pub(crate) fn hex_digits(digest: &str) -> Result<&str> {
    match digest.strip_prefix("sha256:") {
        Some(digits) if digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => Ok(digits),
        _ => Err(Error::refused(format!("{digest:?} is not a SHA-256 digest"))),
    }
}

pub(crate) fn annotation<'a>(descriptor: &'a Descriptor, key: &str) -> Option<&'a str> {
    descriptor.annotations().as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotation_map(annotations: &Annotations<'_>) -> HashMap<String, String> {
    annotations.iter().filter_map(|&(key, value)| Some((key.to_owned(), value?.to_owned()))).collect()
}

pub(crate) fn describe(media_type: &str, bytes: &[u8], annotations: &Annotations<'_>) -> Result<Descriptor> {
    let digest: oci_spec::image::Digest = digest_of(bytes).parse().cannot("digest a blob")?;
    let mut descriptor = Descriptor::new(media_type.into(), bytes.len() as u64, digest);
    let annotations = annotation_map(annotations);
    if !annotations.is_empty() {
        descriptor.set_annotations(Some(annotations));
    }
    Ok(descriptor)
}
