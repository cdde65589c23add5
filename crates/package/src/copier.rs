//! Copies manifests and all that they name into one store.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use oci_spec::image::Descriptor;
use shipway_exec::{Error, Result, ResultExt};
use shipway_state::{PackageConfig, PackagedImage};

use crate::fetch::Fetcher;
use crate::format::{CONFIG, digest_tag};
use crate::layout::Layout;
use crate::limits::{MAX_BYTES, MAX_DEPTH, MAX_MANIFESTS};
use crate::manifest::Manifest;
use crate::store::Store;

const PARALLEL_BLOBS: usize = 4;

/// Which of a package's images come along.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Images {
    All,
    /// Those that were built for it, and so are in its own repository.
    Built,
}

pub(crate) struct Copier<'a> {
    fetcher: &'a Fetcher,
    to: Store,
    images: Images,
    /// The digests of the manifests that are copied, or on their way.
    seen: HashSet<String>,
}

impl<'a> Copier<'a> {
    pub fn new(fetcher: &'a Fetcher, to: Store, images: Images) -> Self {
        Self { fetcher, to, images, seen: HashSet::new() }
    }

    /// Copies a manifest and all below it.
    pub async fn copy_tree(&mut self, from: &Store, manifest: &Manifest) -> Result<()> {
        self.copy_subtree(from, manifest, 0).await
    }

    /// Writes only the manifest, under a tag or its digest.
    pub async fn put_manifest(&self, name: &str, manifest: &Manifest) -> Result<()> {
        self.to.put_manifest(&self.fetcher.registries, name, manifest).await
    }

    pub async fn copy_blob(&self, from: &Store, blob: &Descriptor) -> Result<()> {
        let registries = &self.fetcher.registries;
        let digest = blob.digest().as_ref();
        match &self.to {
            Store::Layout(layout) => from.fetch_blob(registries, blob, layout).await,
            Store::Registry(repository) => {
                if registries.has_blob(repository, digest).await? {
                    return Ok(());
                }
                // By way of a layout, which checks the digest before anything is uploaded.
                let scratch_folder = tempfile::tempdir().cannot("make a folder")?;
                let scratch = Layout::new(scratch_folder.path());
                from.fetch_blob(registries, blob, &scratch).await?;
                registries.put_blob(repository, digest, &scratch.path(digest)?).await
            }
        }
    }

    /// The manifest is written last, so an interrupted copy leaves none that names something missing.
    async fn copy_subtree(&mut self, from: &Store, manifest: &Manifest, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH || self.seen.len() > MAX_MANIFESTS {
            return Err(Error::refused("the graph is too deep or too large to copy"));
        }
        for child in manifest.children() {
            let digest = child.digest().to_string();
            if !self.seen.insert(digest.clone()) {
                continue;
            }
            let Some(child) = from.manifest(&self.fetcher.registries, &digest).await? else {
                return Err(Error::failed(format!("the source lacks the manifest {digest}")));
            };
            Box::pin(self.copy_subtree(from, &child, depth + 1)).await?;
        }

        let blobs = manifest.blobs();
        let copies = blobs.iter().map(|blob| self.copy_blob(from, blob));
        stream::iter(copies).buffer_unordered(PARALLEL_BLOBS).try_collect::<()>().await?;
        if let Some(config) = blobs.first()
            && config.media_type().to_string() == CONFIG
            && config.size() <= MAX_BYTES
        {
            Box::pin(self.copy_images(from, config)).await?;
        }
        self.put_manifest(&manifest.digest(), manifest).await
    }

    /// Copies the images that a package's config lists.
    async fn copy_images(&mut self, from: &Store, config: &Descriptor) -> Result<()> {
        let cache = &self.fetcher.cache.blobs;
        from.fetch_blob(&self.fetcher.registries, config, cache).await?;
        let bytes = cache.read(config.digest().as_ref()).unwrap_or_default();
        let config = PackageConfig::parse(&bytes).cannot("read a package's config")?;
        for image in config.images.values() {
            let is_wanted = self.images == Images::All || image.repository.is_none();
            if is_wanted && self.seen.insert(image.digest.clone()) {
                self.copy_image(from, image).await?;
            }
        }
        Ok(())
    }

    /// It looks beside the package first, where an earlier copy has put the image.
    async fn copy_image(&mut self, package_store: &Store, image: &PackagedImage) -> Result<()> {
        let mut sources = vec![package_store.clone()];
        if let Some(repository) = &image.repository {
            sources.push(Store::Registry(self.fetcher.reference(repository)));
        }
        for source in &sources {
            if let Some(manifest) = source.manifest(&self.fetcher.registries, &image.digest).await? {
                self.copy_tree(source, &manifest).await?;
                // A registry's garbage collection deletes what no tag leads to.
                return self.put_manifest(&digest_tag(&image.digest, ".image"), &manifest).await;
            }
        }
        let repository = image.repository.as_deref().unwrap_or_default();
        Err(Error::failed(format!("the image {repository}@{} is not there to copy", image.digest)))
    }
}
