//! Where manifests and blobs are: a registry's repository, or a folder in the OCI layout.

use std::fs;

use oci_spec::image::Descriptor;
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::{Reference, Registries};

use crate::format::{digest_of, is_digest};
use crate::layout::Layout;
use crate::manifest::Manifest;

#[derive(Clone)]
pub(crate) enum Store {
    Registry(Reference),
    Layout(Layout),
}

impl Store {
    /// `name` is a tag or a digest.
    pub async fn manifest(&self, registries: &Registries, name: &str) -> Result<Option<Manifest>> {
        let bytes = match self {
            Self::Registry(repository) => registries.manifest(&repository.at(name)).await?,
            Self::Layout(layout) if is_digest(name) => layout.read(name),
            Self::Layout(layout) => layout.read_tagged(name),
        };
        let Some(bytes) = bytes else { return Ok(None) };
        if is_digest(name) && digest_of(&bytes) != name {
            return Err(Error::refused(format!("the manifest {name} came with the wrong digest")));
        }
        Manifest::parse(bytes).map(Some)
    }

    /// `name` is a tag or a digest.
    pub async fn put_manifest(&self, registries: &Registries, name: &str, manifest: &Manifest) -> Result<()> {
        match self {
            Self::Registry(repository) => {
                registries.put_manifest(&repository.at(name), manifest.bytes.clone(), &manifest.media_type()).await
            }
            Self::Layout(layout) => {
                layout.write(&manifest.bytes)?;
                if is_digest(name) { Ok(()) } else { layout.tag(name, manifest) }
            }
        }
    }

    /// Brings a blob into `into`, unless that has it.
    pub async fn fetch_blob(&self, registries: &Registries, blob: &Descriptor, into: &Layout) -> Result<()> {
        let digest = blob.digest().as_ref();
        if into.has(digest) {
            return Ok(());
        }
        let draft = into.draft()?;
        match self {
            Self::Registry(repository) => registries.blob(repository, digest, blob.size(), draft.path()).await?,
            Self::Layout(layout) => {
                fs::copy(layout.path(digest)?, &draft).cannot(format!("read the blob {digest}"))?;
            }
        }
        into.keep(draft, digest)
    }
}
