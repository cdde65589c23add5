//! Where manifests and blobs are: a registry's repository, or a folder in the OCI layout.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use oci_spec::image::{Descriptor, ImageIndex, MediaType};
use serde_json::json;
use sha2::Sha256;
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::{Reference, Registries};
use shipway_schema::Digest;
use tempfile::NamedTempFile;

use crate::format::{Manifest, annotation, describe, digest_of, hex};

const REF_NAME: &str = "org.opencontainers.image.ref.name";

/// A folder of blobs by their digests. The cache is one too.
#[derive(Clone)]
pub(crate) struct Layout(pub PathBuf);

impl Layout {
    pub fn path(&self, digest: &str) -> Result<PathBuf> {
        Ok(self.0.join("blobs/sha256").join(hex(digest)?))
    }

    /// Whether it has the blob, whole.
    pub fn has(&self, digest: &str) -> bool {
        self.path(digest).is_ok_and(|path| digest_file(&path).is_ok_and(|found| found == digest))
    }

    pub fn read(&self, digest: &str) -> Option<Bytes> {
        Some(Bytes::from(fs::read(self.path(digest).ok()?).ok()?)).filter(|bytes| digest_of(bytes) == digest)
    }

    /// A file to fill, and then to [`Self::keep`].
    pub fn draft(&self) -> Result<NamedTempFile> {
        let folder = self.0.join("blobs/sha256");
        fs::create_dir_all(&folder)
            .and_then(|()| NamedTempFile::new_in(&folder))
            .cannot(format!("write to {}", self.0.display()))
    }

    /// Takes a blob in, if it is what its digest says.
    pub fn keep(&self, draft: NamedTempFile, digest: &str) -> Result<()> {
        let found = digest_file(draft.path()).cannot("read a blob")?;
        if found != digest {
            return Err(Error::refused(format!("the blob {digest} came with the wrong digest, {found}")));
        }
        draft.persist(self.path(digest)?).map(drop).cannot("store a blob")
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let draft = self.draft()?;
        fs::write(&draft, bytes).cannot("store a blob")?;
        self.keep(draft, &digest_of(bytes))
    }

    fn tags(&self) -> Vec<Descriptor> {
        ImageIndex::from_file(self.0.join("index.json")).map(|index| index.manifests().clone()).unwrap_or_default()
    }

    fn tag(&self, tag: &str, manifest: &Manifest) -> Result<()> {
        let mut tags = self.tags();
        tags.retain(|tagged| annotation(tagged.annotations(), REF_NAME) != Some(tag));
        tags.push(describe(&manifest.media_type(), &manifest.bytes, &[(REF_NAME, Some(tag))])?);
        let index = json!({ "schemaVersion": 2, "mediaType": MediaType::ImageIndex, "manifests": tags });
        fs::write(self.0.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)
            .and_then(|()| fs::write(self.0.join("index.json"), index.to_string()))
            .cannot("write the layout's index")
    }

    /// The tags that are a package's own.
    pub fn package_tags(&self) -> Vec<String> {
        self.tags()
            .iter()
            .filter_map(|tagged| annotation(tagged.annotations(), REF_NAME))
            .filter(|tag| !tag.starts_with("sha256-"))
            .map(str::to_owned)
            .collect()
    }
}

fn digest_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (fs::File::open(path)?, Sha256::default(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(format!("sha256:{}", Digest::from(hasher))),
            read => sha2::Digest::update(&mut hasher, &buffer[..read]),
        }
    }
}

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
            Self::Layout(layout) if name.contains(':') => layout.read(name),
            Self::Layout(layout) => layout
                .tags()
                .iter()
                .find(|tagged| annotation(tagged.annotations(), REF_NAME) == Some(name))
                .and_then(|tagged| layout.read(tagged.digest().as_ref())),
        };
        match bytes {
            Some(bytes) if name.contains(':') && digest_of(&bytes) != name => {
                Err(Error::refused(format!("the manifest {name} came with the wrong digest")))
            }
            bytes => bytes.map(Manifest::parse).transpose(),
        }
    }

    pub async fn put_manifest(&self, registries: &Registries, name: &str, manifest: &Manifest) -> Result<()> {
        match self {
            Self::Registry(repository) => {
                registries.put_manifest(&repository.at(name), manifest.bytes.clone(), &manifest.media_type()).await
            }
            Self::Layout(layout) if name.contains(':') => layout.write(&manifest.bytes),
            Self::Layout(layout) => layout.write(&manifest.bytes).and_then(|()| layout.tag(name, manifest)),
        }
    }

    /// Brings a blob into `layout`, unless that has it.
    pub async fn fetch(&self, registries: &Registries, blob: &Descriptor, layout: &Layout) -> Result<()> {
        let digest = blob.digest().as_ref();
        if layout.has(digest) {
            return Ok(());
        }
        let draft = layout.draft()?;
        match self {
            Self::Registry(repository) => registries.blob(repository, digest, blob.size(), draft.path()).await?,
            Self::Layout(other) => {
                fs::copy(other.path(digest)?, &draft).map(drop).cannot(format!("read the blob {digest}"))?
            }
        }
        layout.keep(draft, digest)
    }
}
