//! Copies a package, with its dependencies and its images, between registries and folders.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use oci_spec::image::Descriptor;
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::Reference;
use shipway_state::{PackageConfig, PackagedImage};

use crate::format::{CONFIG, DEEPEST, MOST_BYTES, MOST_PACKAGES, Manifest, images_tag};
use crate::store::{Layout, Store};
use crate::{Fetcher, SCHEME};

pub(crate) struct Copier<'a> {
    pub fetcher: &'a Fetcher,
    pub to: Store,
    /// Whether images that are elsewhere come along, and not only those that are beside their package.
    pub bundles: bool,
    pub done: HashSet<String>,
}

impl Copier<'_> {
    pub async fn blob(&self, from: &Store, blob: &Descriptor) -> Result<()> {
        let (registries, digest) = (&self.fetcher.registries, blob.digest().as_ref());
        match &self.to {
            Store::Layout(layout) => from.fetch(registries, blob, layout).await,
            Store::Registry(repository) if registries.has_blob(repository, digest).await? => Ok(()),
            Store::Registry(repository) => {
                let scratch = tempfile::tempdir().cannot("make a folder")?;
                let between = Layout(scratch.path().into());
                from.fetch(registries, blob, &between).await?;
                registries.put_blob(repository, digest, &between.path(digest)?).await
            }
        }
    }

    /// Copies a manifest and all below it. What it names comes first, so a cut copy leaves nothing that dangles.
    pub async fn graph(&mut self, from: &Store, manifest: &Manifest, depth: usize) -> Result<()> {
        let registries = &self.fetcher.registries;
        if depth > DEEPEST || self.done.len() > 20 * MOST_PACKAGES {
            return Err(Error::refused("the graph is too deep or too large to copy"));
        }
        for child in manifest.children().iter().map(|child| child.digest().to_string()) {
            if self.done.insert(child.clone()) {
                let found = from
                    .manifest(registries, &child)
                    .await?
                    .ok_or_else(|| Error::failed(format!("the source lacks the manifest {child}")))?;
                Box::pin(self.graph(from, &found, depth + 1)).await?;
            }
        }
        let blobs = manifest.blobs();
        stream::iter(blobs.iter().map(|blob| self.blob(from, blob))).buffer_unordered(4).try_collect::<()>().await?;
        if let Some(config) =
            blobs.first().filter(|config| config.media_type().to_string() == CONFIG && config.size() <= MOST_BYTES)
        {
            from.fetch(registries, config, &self.fetcher.cache).await?;
            let config = PackageConfig::parse(&self.fetcher.cache.read(config.digest().as_ref()).unwrap_or_default())
                .cannot("read a package's config")?;
            for image in
                config.images.values().filter(|image| self.bundles || image.repository.is_none()).collect::<Vec<_>>()
            {
                Box::pin(self.image(from, image)).await?;
            }
        }
        self.to.put_manifest(registries, &manifest.digest(), manifest).await
    }

    async fn image(&mut self, beside: &Store, image: &PackagedImage) -> Result<()> {
        if !self.done.insert(image.digest.clone()) {
            return Ok(());
        }
        let registries = &self.fetcher.registries;
        for store in [beside.clone()]
            .into_iter()
            .chain(image.repository.iter().map(|repository| Store::Registry(self.fetcher.reference(repository))))
        {
            if let Some(manifest) = store.manifest(registries, &image.digest).await? {
                self.graph(&store, &manifest, 0).await?;
                // A registry collects what no tag leads to.
                return self
                    .to
                    .put_manifest(registries, &format!("{}.image", image.digest.replace(':', "-")), &manifest)
                    .await;
            }
        }
        Err(Error::failed(format!(
            "the image {}@{} is not there to copy",
            image.repository.as_deref().unwrap_or_default(),
            image.digest
        )))
    }
}

/// `oci://REF`, or `FOLDER[:TAG]`. Gives the store, and the tag or digest if one is written.
fn locate(written: &str) -> (Store, Option<String>) {
    let bare = written.trim_start_matches(SCHEME);
    let (path, name) = bare
        .split_once('@')
        .or_else(|| bare.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')))
        .map_or((bare, None), |(path, name)| (path, Some(name.to_owned())));
    (
        if written.starts_with(SCHEME) {
            Store::Registry(Reference::parse(path))
        } else {
            Store::Layout(Layout(path.into()))
        },
        name,
    )
}

/// Gives the package's digest, which a copy keeps.
pub async fn copy(fetcher: &Fetcher, from: &str, to: &str) -> Result<String> {
    let ((source, name), (target, tag), registries) = (locate(from), locate(to), &fetcher.registries);
    let name = match (name, &source) {
        (Some(name), _) => name,
        (None, Store::Registry(_)) => "latest".into(),
        (None, Store::Layout(layout)) => match &layout.package_tags()[..] {
            [only] => only.clone(),
            tags => {
                return Err(Error::refused(format!("{from} holds {} packages", tags.len()))
                    .hint(format!("write FOLDER:TAG; it has: {}", tags.join(", "))));
            }
        },
    };
    let manifest =
        source.manifest(registries, &name).await?.ok_or_else(|| Error::failed(format!("there is no {from}")))?;
    manifest.check_is_package(from)?;
    let (digest, mut copier) =
        (manifest.digest(), Copier { fetcher, to: target.clone(), bundles: true, done: HashSet::new() });
    copier.graph(&source, &manifest, 0).await?;
    // Where cosign keeps signatures, in a registry that lists no referrers.
    for signature in ["", ".sig"].map(|end| digest.replace(':', "-") + end) {
        let Some(signed) = source.manifest(registries, &signature).await? else { continue };
        copier.graph(&source, &signed, 0).await?;
        target.put_manifest(registries, &signature, &signed).await?;
    }
    target.put_manifest(registries, &images_tag(&digest), &manifest).await?;
    target
        .put_manifest(
            registries,
            &tag.or(Some(name).filter(|name| !name.contains(':'))).unwrap_or("latest".into()),
            &manifest,
        )
        .await
        .map(|()| digest)
}
