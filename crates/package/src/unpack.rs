//! Puts one variant of a package into the cache as files, and reads it from there.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::try_join_all;
use oci_spec::image::Descriptor;
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::{Reference, Registries};
use shipway_schema::manifest::Layer;
use shipway_state::{FormatError, PackageConfig};

use crate::archive;
use crate::cache::Cache;
use crate::format::{CONFIG, layer_type};
use crate::layout::Layout;
use crate::limits::{MAX_BLOBS, MAX_BYTES};
use crate::store::Store;

const CONFIG_FILE: &str = "config.json";
const FILES_FOLDER: &str = "files";

#[derive(Clone)]
pub(crate) struct Unpacked {
    /// The folder with the variant's files.
    pub files: PathBuf,
    pub config: Arc<PackageConfig>,
}

/// A variant's place in the cache, which may still be empty.
pub(crate) struct CachedVariant<'a> {
    cache: &'a Cache,
    repository: &'a Reference,
    /// What messages call it.
    pub name: String,
    folder: PathBuf,
}

impl<'a> CachedVariant<'a> {
    pub fn new(cache: &'a Cache, repository: &'a Reference, digest: &str) -> Result<Self> {
        Ok(Self { cache, repository, name: repository.at(digest).to_string(), folder: cache.unpacked_folder(digest)? })
    }

    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    /// `blobs` are its config and then its layers.
    pub async fn download(&self, registries: &Registries, blobs: &[&Descriptor]) -> Result<()> {
        let total_bytes = blobs.iter().map(|blob| blob.size()).fold(0, u64::saturating_add);
        if total_bytes > MAX_BYTES || blobs.len() > MAX_BLOBS {
            let why = format!("it is larger than {} MiB, or has more than {MAX_BLOBS} layers", MAX_BYTES >> 20);
            return Err(self.refuse(why));
        }
        // All goes to a temporary folder first, so that a refusal leaves nothing.
        let staging = self.cache.staging_folder()?;
        let downloads = Layout::new(staging.path());
        let source = Store::Registry(self.repository.clone());
        try_join_all(blobs.iter().map(|blob| source.fetch_blob(registries, blob, &downloads))).await?;

        let unpacked = staging.path().join("out");
        let files = unpacked.join(FILES_FOLDER);
        fs::create_dir_all(&files).cannot("write to the cache")?;
        let mut entry_count = 0;
        for (index, blob) in blobs.iter().enumerate() {
            let bytes = downloads.read(blob.digest().as_ref()).unwrap_or_default();
            let media_type = blob.media_type().to_string();
            if index == 0 && media_type == CONFIG {
                self.parse_config(&bytes)?;
                fs::write(unpacked.join(CONFIG_FILE), bytes).map_err(|error| self.refuse(error))?;
            } else if index > 0 && [Layer::Runtime, Layer::Infra].map(layer_type).contains(&media_type) {
                archive::unpack(&bytes, &files, &mut entry_count).map_err(|error| self.refuse(error))?;
            } else {
                return Err(self.refuse(format!("it has a blob of the type {media_type}")));
            }
        }
        // Another run may have put it there meanwhile.
        let _ = fs::rename(unpacked, &self.folder);
        Ok(())
    }

    pub fn read(&self) -> Result<Unpacked> {
        let bytes = fs::read(self.folder.join(CONFIG_FILE)).map_err(|error| self.refuse(error));
        match bytes.and_then(|bytes| self.parse_config(&bytes)) {
            Ok(config) => Ok(Unpacked { files: self.folder.join(FILES_FOLDER), config: Arc::new(config) }),
            Err(error) if error.hint.is_some() => Err(error),
            // The config was sound when it came, so the cache is damaged.
            Err(error) => Err(error.hint(format!("delete {}", self.folder.display()))),
        }
    }

    fn parse_config(&self, bytes: &[u8]) -> Result<PackageConfig> {
        PackageConfig::parse(bytes).map_err(|error| match error {
            FormatError::TooNew { .. } => self.refuse("it has a newer format").hint("upgrade Shipway"),
            FormatError::Damaged(why) => self.refuse(why),
        })
    }

    fn refuse(&self, why: impl Display) -> Error {
        Error::refused(format!("the package {} is refused: {why}", self.name))
    }
}
