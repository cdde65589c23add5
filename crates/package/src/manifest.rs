//! An OCI manifest or index, with the bytes that its digest is of.

use bytes::Bytes;
use oci_spec::image::{Descriptor, ImageIndex, ImageIndexBuilder, ImageManifest, ImageManifestBuilder, MediaType};
use serde::Serialize;
use serde_json::json;
use shipway_exec::{Error, Result, ResultExt};
use shipway_schema::Name;

use crate::format::{ARTIFACT, ARTIFACT_PREFIX, Annotations, NAME, annotation_map, describe, digest_of};
use crate::limits::MAX_MANIFEST_BYTES;

/// Any manifest, of a package or of an image.
#[derive(Clone)]
pub(crate) struct Manifest {
    pub bytes: Bytes,
    parsed: Parsed,
}

#[derive(Clone)]
enum Parsed {
    Index(Box<ImageIndex>),
    Image(Box<ImageManifest>),
}

impl Manifest {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let parsed = serde_json::from_slice(&bytes)
            .map(Parsed::Index)
            .or_else(|_| serde_json::from_slice(&bytes).map(Parsed::Image));
        match parsed {
            Ok(parsed) if bytes.len() <= MAX_MANIFEST_BYTES => Ok(Self { bytes, parsed }),
            _ => {
                let limit = MAX_MANIFEST_BYTES >> 20;
                Err(Error::refused(format!("{} is not an OCI manifest of at most {limit} MiB", digest_of(&bytes))))
            }
        }
    }

    /// That of one variant of a package.
    pub fn of_variant(config: Descriptor, layers: Vec<Descriptor>, annotations: &Annotations<'_>) -> Result<Self> {
        let manifest = ImageManifestBuilder::default()
            .schema_version(2_u32)
            .media_type(MediaType::ImageManifest)
            .artifact_type(ARTIFACT)
            .config(config)
            .layers(layers)
            .annotations(annotation_map(annotations))
            .build();
        Self::serialize(&manifest.cannot("describe the package")?)
    }

    /// The index of a package's variants and dependencies.
    pub fn of_package(children: Vec<Descriptor>, annotations: &Annotations<'_>) -> Result<Self> {
        let index = ImageIndexBuilder::default()
            .schema_version(2_u32)
            .media_type(MediaType::ImageIndex)
            .artifact_type(ARTIFACT)
            .manifests(children)
            .annotations(annotation_map(annotations))
            .build();
        Self::serialize(&index.cannot("describe the package")?)
    }

    /// Annotations are a hash map, so keys are sorted for the same package to get the same digest.
    fn serialize(manifest: &impl Serialize) -> Result<Self> {
        let mut json = json!(manifest);
        json.sort_all_objects();
        Self::parse(json.to_string().into())
    }

    pub fn digest(&self) -> String {
        digest_of(&self.bytes)
    }

    pub fn media_type(&self) -> String {
        let media_type = match &self.parsed {
            Parsed::Index(index) => index.media_type().clone().unwrap_or(MediaType::ImageIndex),
            Parsed::Image(image) => image.media_type().clone().unwrap_or(MediaType::ImageManifest),
        };
        media_type.to_string()
    }

    /// What an index lists it as.
    pub fn descriptor(&self, annotations: &Annotations<'_>) -> Result<Descriptor> {
        describe(&self.media_type(), &self.bytes, annotations)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        let annotations = match &self.parsed {
            Parsed::Index(index) => index.annotations(),
            Parsed::Image(image) => image.annotations(),
        };
        annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// `from` is what an error calls the package.
    pub fn package_name(&self, from: &str) -> Result<Name> {
        let name = self.annotation(NAME).and_then(|name| name.parse().ok());
        name.ok_or_else(|| Error::refused(format!("{from} has no valid name")))
    }

    /// The manifests that an index lists.
    pub fn children(&self) -> &[Descriptor] {
        match &self.parsed {
            Parsed::Index(index) => index.manifests(),
            Parsed::Image(_) => &[],
        }
    }

    /// The config, and then the layers.
    pub fn blobs(&self) -> Vec<&Descriptor> {
        match &self.parsed {
            Parsed::Index(_) => Vec::new(),
            Parsed::Image(image) => [image.config()].into_iter().chain(image.layers()).collect(),
        }
    }

    /// Refuses what is not a package of a format that this program reads.
    pub fn check_is_package(&self, from: &str) -> Result<()> {
        let artifact_type = match &self.parsed {
            Parsed::Index(index) => index.artifact_type(),
            Parsed::Image(image) => image.artifact_type(),
        };
        let artifact_type = artifact_type.as_ref().map(ToString::to_string).unwrap_or_default();
        if artifact_type == ARTIFACT {
            Ok(())
        } else if artifact_type.starts_with(ARTIFACT_PREFIX) {
            Err(Error::refused(format!("{from} is a package of a newer format")).hint("upgrade Shipway"))
        } else {
            Err(Error::refused(format!("{from} is not a Shipway package"))
                .hint("`shipway package push` makes one; an image goes into a service's `image`"))
        }
    }
}
