//! The media types and annotations of a package, and manifests as bytes that repeat.

use std::collections::HashMap;

use bytes::Bytes;
use oci_spec::image::{Descriptor, ImageIndex, ImageManifest, MediaType};
use serde::Serialize;
use serde_json::json;
use shipway_exec::{Error, Result, ResultExt};
use shipway_schema::Digest;
use shipway_schema::manifest::Layer;

pub(crate) const ARTIFACT: &str = "application/vnd.shipway.package.v1";
pub(crate) const CONFIG: &str = "application/vnd.shipway.package.config.v1+json";
pub(crate) const NAME: &str = "org.opencontainers.image.title";
pub(crate) const VERSION: &str = "org.opencontainers.image.version";
pub(crate) const REVISION: &str = "org.opencontainers.image.revision";
pub(crate) const VARIANT: &str = "dev.shipway.variant";
/// On a dependency: what its entry's `from` says.
pub(crate) const FROM: &str = "dev.shipway.from";
pub(crate) const LAYER_KEY: &str = "dev.shipway.layer.key";

pub(crate) const MOST_MANIFEST: u64 = 4 << 20;
/// Of a package's config and layers together.
pub(crate) const MOST_BYTES: u64 = 128 << 20;
pub(crate) const MOST_FILES: usize = 20_000;
pub(crate) const MOST_PACKAGES: usize = 1000;
pub(crate) const DEEPEST: usize = 256;

pub(crate) fn layer_type(layer: Layer) -> String {
    format!("application/vnd.shipway.layer.{}.v1.tar", if layer == Layer::Infra { "infra" } else { "runtime" })
}

/// The tag that says that a repository has all images of the package of this digest.
pub(crate) fn images_tag(digest: &str) -> String {
    format!("{}.images", digest.replace(':', "-"))
}

pub(crate) fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", Digest::of(bytes))
}

/// The hexadecimal digits of a digest, which are safe as a file's name.
pub(crate) fn hex(digest: &str) -> Result<&str> {
    let digits = digest
        .strip_prefix("sha256:")
        .filter(|digits| digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
    digits.ok_or_else(|| Error::refused(format!("{digest:?} is not a SHA-256 digest")))
}

pub(crate) fn annotation<'a>(annotations: &'a Option<HashMap<String, String>>, key: &str) -> Option<&'a str> {
    annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotations(pairs: &[(&str, Option<&str>)]) -> Option<HashMap<String, String>> {
    Some(
        pairs
            .iter()
            .filter_map(|(key, value)| Some(((*key).to_owned(), (*value)?.to_owned())))
            .collect::<HashMap<_, _>>(),
    )
    .filter(|all| !all.is_empty())
}

pub(crate) fn describe(media_type: &str, bytes: &[u8], pairs: &[(&str, Option<&str>)]) -> Result<Descriptor> {
    let mut descriptor = Descriptor::new(
        media_type.into(),
        bytes.len() as u64,
        digest_of(bytes).parse::<oci_spec::image::Digest>().cannot("digest a blob")?,
    );
    descriptor.set_annotations(annotations(pairs));
    Ok(descriptor)
}

/// Any manifest, of a package or of an image.
#[derive(Clone)]
pub(crate) struct Manifest {
    pub bytes: Bytes,
    pub kind: Listing,
}

#[derive(Clone)]
pub(crate) enum Listing {
    Index(Box<ImageIndex>),
    Image(Box<ImageManifest>),
}

impl Manifest {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let kind = serde_json::from_slice(&bytes)
            .map(Listing::Index)
            .or_else(|_| serde_json::from_slice(&bytes).map(Listing::Image));
        match kind {
            Ok(kind) if bytes.len() as u64 <= MOST_MANIFEST => Ok(Self { bytes, kind }),
            _ => Err(Error::refused(format!("{} is not an OCI manifest of at most 4 MiB", digest_of(&bytes)))),
        }
    }

    /// Annotations are a hash map, so they are sorted on the way.
    pub fn new(manifest: &impl Serialize) -> Result<Self> {
        let mut json = json!(manifest);
        json.sort_all_objects();
        Self::parse(json.to_string().into())
    }

    pub fn digest(&self) -> String {
        digest_of(&self.bytes)
    }

    pub fn media_type(&self) -> String {
        match &self.kind {
            Listing::Index(index) => index.media_type().clone().unwrap_or(MediaType::ImageIndex),
            Listing::Image(image) => image.media_type().clone().unwrap_or(MediaType::ImageManifest),
        }
        .to_string()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        annotation(
            match &self.kind {
                Listing::Index(index) => index.annotations(),
                Listing::Image(image) => image.annotations(),
            },
            key,
        )
    }

    pub fn children(&self) -> &[Descriptor] {
        if let Listing::Index(index) = &self.kind { index.manifests() } else { &[] }
    }

    pub fn blobs(&self) -> Vec<&Descriptor> {
        if let Listing::Image(image) = &self.kind {
            [image.config()].into_iter().chain(image.layers()).collect()
        } else {
            Vec::new()
        }
    }

    /// Refuses what is not a package of a format that this program reads.
    pub fn check_is_package(&self, from: &str) -> Result<()> {
        let written = match &self.kind {
            Listing::Index(index) => index.artifact_type(),
            Listing::Image(image) => image.artifact_type(),
        };
        match written.as_ref().map(ToString::to_string) {
            Some(written) if written == ARTIFACT => Ok(()),
            Some(written) if written.starts_with(ARTIFACT.trim_end_matches('1')) => {
                Err(Error::refused(format!("{from} is a package of a newer format")).hint("upgrade Shipway"))
            }
            _ => Err(Error::refused(format!("{from} is not a Shipway package"))
                .hint("`shipway package push` makes one; an image goes into a service's `image`")),
        }
    }
}
