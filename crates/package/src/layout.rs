//! A folder in the OCI image layout: blobs by their digests, and an index of tags.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use oci_spec::image::{Descriptor, ImageIndex, MediaType};
use serde_json::json;
use sha2::Sha256;
use shipway_exec::{Error, Result, ResultExt};
use shipway_schema::Digest;
use tempfile::NamedTempFile;

use crate::format::{annotation, digest_of, hex_digits};
use crate::manifest::Manifest;

const BLOBS: &str = "blobs/sha256";
const INDEX: &str = "index.json";
const TAG_ANNOTATION: &str = "org.opencontainers.image.ref.name";

/// It checks each blob against its digest, both on the way in and on the way out.
#[derive(Clone)]
pub(crate) struct Layout {
    folder: PathBuf,
}

impl Layout {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    pub fn path(&self, digest: &str) -> Result<PathBuf> {
        Ok(self.folder.join(BLOBS).join(hex_digits(digest)?))
    }

    /// Whether it has the blob, whole.
    pub fn has(&self, digest: &str) -> bool {
        self.path(digest).is_ok_and(|path| digest_file(&path).is_ok_and(|found| found == digest))
    }

    /// A damaged blob counts as missing.
    pub fn read(&self, digest: &str) -> Option<Bytes> {
        let bytes = fs::read(self.path(digest).ok()?).ok()?;
        (digest_of(&bytes) == digest).then(|| bytes.into())
    }

    /// A file to fill, and then to [`Self::keep`].
    pub fn draft(&self) -> Result<NamedTempFile> {
        let blobs = self.folder.join(BLOBS);
        let draft = fs::create_dir_all(&blobs).and_then(|()| NamedTempFile::new_in(&blobs));
        draft.cannot(format!("write to {}", self.folder.display()))
    }

    /// Takes a blob in, if it is what its digest says.
    pub fn keep(&self, draft: NamedTempFile, digest: &str) -> Result<()> {
        let found = digest_file(draft.path()).cannot("read a blob")?;
        if found != digest {
            return Err(Error::refused(format!("the blob {digest} came with the wrong digest, {found}")));
        }
        draft.persist(self.path(digest)?).cannot("store a blob")?;
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let draft = self.draft()?;
        fs::write(&draft, bytes).cannot("store a blob")?;
        self.keep(draft, &digest_of(bytes))
    }

    pub fn read_tagged(&self, tag: &str) -> Option<Bytes> {
        let tagged = self.index().into_iter().find(|entry| annotation(entry, TAG_ANNOTATION) == Some(tag))?;
        self.read(tagged.digest().as_ref())
    }

    pub fn tag(&self, tag: &str, manifest: &Manifest) -> Result<()> {
        let mut entries = self.index();
        entries.retain(|entry| annotation(entry, TAG_ANNOTATION) != Some(tag));
        entries.push(manifest.descriptor(&[(TAG_ANNOTATION, Some(tag))])?);
        let index = json!({ "schemaVersion": 2, "mediaType": MediaType::ImageIndex, "manifests": entries });
        fs::write(self.folder.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)
            .and_then(|()| fs::write(self.folder.join(INDEX), index.to_string()))
            .cannot("write the layout's index")
    }

    /// The tags of packages. Those of images and signatures are named after a digest.
    pub fn package_tags(&self) -> Vec<String> {
        let entries = self.index();
        let tags = entries.iter().filter_map(|entry| annotation(entry, TAG_ANNOTATION));
        tags.filter(|tag| !tag.starts_with("sha256-")).map(str::to_owned).collect()
    }

    fn index(&self) -> Vec<Descriptor> {
        ImageIndex::from_file(self.folder.join(INDEX)).map(|index| index.manifests().clone()).unwrap_or_default()
    }
}

fn digest_file(path: &Path) -> io::Result<String> {
    let mut file = fs::File::open(path)?;
    let mut hasher = Sha256::default();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(format!("sha256:{}", Digest::from(hasher))),
            read => sha2::Digest::update(&mut hasher, &buffer[..read]),
        }
    }
}
