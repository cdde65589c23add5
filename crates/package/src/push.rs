//! Makes a package of a folder, and pushes it.

use std::collections::{BTreeMap, HashSet};

use oci_spec::image::Descriptor;
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::Reference;
use shipway_schema::Name;
use shipway_schema::package::Dependency;
use shipway_state::{PackageConfig, PackagedImage};

use crate::archive;
use crate::contents::{Contents, LayerId, Variant};
use crate::copier::{Copier, Images};
use crate::fetch::{Fetcher, Pinned};
use crate::format::{Annotations, CONFIG, FROM, LAYER_KEY, NAME, REVISION, VARIANT, VERSION, describe, layer_type};
use crate::limits::MAX_BYTES;
use crate::manifest::Manifest;
use crate::store::Store;

/// Pushes the package and its dependencies to `to`. `folders` has the digest of each that is a folder, which was
/// pushed there already. Gives its digest.
pub async fn push(
    fetcher: &Fetcher,
    contents: &Contents,
    folders: &BTreeMap<String, String>,
    to: &Reference,
    is_tagged: bool,
) -> Result<String> {
    let Some(stack) = contents.variants.first().and_then(|variant| variant.stacks.first()) else {
        return Err(Error::refused("the package has no stack"));
    };
    let annotations = [
        (NAME, Some(stack.name.as_str())),
        (VERSION, stack.version.as_deref()),
        (REVISION, contents.revision.as_deref()),
    ];
    let files = contents.packable_files()?;
    let copier = Copier::new(fetcher, Store::Registry(to.clone()), Images::Built);
    let mut upload = Upload { fetcher, contents, folders, to, copier };

    let mut variants = Vec::new();
    let mut children = Vec::new();
    for variant in &contents.variants {
        let annotations = [&annotations[..], &[(VARIANT, variant.name.as_deref())]].concat();
        let manifest = upload.variant(variant, &files, &annotations).await?;
        children.push(manifest.descriptor(&annotations)?);
        variants.push(manifest);
    }
    children.extend(upload.dependencies().await?);

    // A package with neither variants nor dependencies needs no index.
    let top = match variants.pop() {
        Some(only) if children.len() == 1 && only.annotation(VARIANT).is_none() => only,
        _ => Manifest::of_package(children, &annotations)?,
    };
    let digest = top.digest();
    let name = if is_tagged { to.clone() } else { to.at(&digest) };
    fetcher.registries.put_manifest(&name, top.bytes.clone(), &top.media_type()).await?;
    fetcher.cache.blobs.write(&top.bytes)?;
    fetcher.save_lock()?;
    Ok(digest)
}

/// Pushes what a package's top manifest lists.
struct Upload<'a> {
    fetcher: &'a Fetcher,
    contents: &'a Contents,
    folders: &'a BTreeMap<String, String>,
    to: &'a Reference,
    copier: Copier<'a>,
}

impl Upload<'_> {
    async fn variant(&self, variant: &Variant, files: &[String], annotations: &Annotations<'_>) -> Result<Manifest> {
        if let Some(missing) = variant.missing_path(files) {
            return Err(Error::refused(format!(
                "the package needs {missing}, which is ignored by git, empty, or outside its folder"
            )));
        }
        let config = Blob::config(self.contents, variant)?;
        let mut layers = Vec::new();
        for (LayerId { layer, key }, files) in variant.layers(files) {
            let bytes = archive::pack(&self.contents.folder, &files).cannot("pack the package's files")?;
            layers.push(Blob::new(&layer_type(layer), bytes, &[(LAYER_KEY, key.map(Name::as_str))])?);
        }
        let blobs: Vec<_> = [&config].into_iter().chain(&layers).collect();
        if blobs.iter().map(|blob| blob.descriptor.size()).sum::<u64>() > MAX_BYTES {
            return Err(Error::refused(format!("a package has at most {} MiB of files", MAX_BYTES >> 20)));
        }

        let cache = &self.fetcher.cache.blobs;
        for blob in blobs {
            cache.write(&blob.bytes)?;
            self.copier.copy_blob(&Store::Layout(cache.clone()), &blob.descriptor).await?;
        }
        let layers = layers.into_iter().map(|layer| layer.descriptor).collect();
        let manifest = Manifest::of_variant(config.descriptor, layers, annotations)?;
        self.copier.put_manifest(&manifest.digest(), &manifest).await?;
        Ok(manifest)
    }

    /// Gives each dependency once, as the index lists it.
    async fn dependencies(&mut self) -> Result<Vec<Descriptor>> {
        let variants = &self.contents.variants;
        let mut seen = HashSet::new();
        let mut descriptors = Vec::new();
        for variant in variants {
            for entry in variant.dependencies() {
                let from = entry.from.as_str();
                if !seen.insert(from) {
                    continue;
                }
                let manifest = self.dependency(entry).await?;
                let is_shared = variants.iter().all(|other| other.dependencies().any(|entry| entry.from.value == from));
                descriptors.push(manifest.descriptor(&[
                    (NAME, manifest.annotation(NAME)),
                    (VERSION, manifest.annotation(VERSION)),
                    (FROM, Some(from)),
                    (VARIANT, if is_shared { None } else { variant.name.as_deref() }),
                ])?);
            }
        }
        Ok(descriptors)
    }

    /// Copies it into the package's repository, unless it is a folder and so is there already.
    async fn dependency(&mut self, entry: &Dependency) -> Result<Manifest> {
        if let Some(digest) = self.folders.get(&entry.from.value) {
            return self.fetcher.manifest(self.to, digest).await;
        }
        let Pinned { repository, pin } = self.fetcher.pin_and_verify(entry, &self.contents.folder).await?;
        let manifest = self.fetcher.manifest(&repository, &pin.digest).await?;
        self.copier.copy_tree(&Store::Registry(repository), &manifest).await?;
        Ok(manifest)
    }
}

struct Blob {
    descriptor: Descriptor,
    bytes: Vec<u8>,
}

impl Blob {
    fn new(media_type: &str, bytes: Vec<u8>, annotations: &Annotations<'_>) -> Result<Self> {
        Ok(Self { descriptor: describe(media_type, &bytes, annotations)?, bytes })
    }

    fn config(contents: &Contents, variant: &Variant) -> Result<Self> {
        let images = variant.images.iter().map(|(key, (repository, digest))| {
            (key.clone(), PackagedImage { repository: repository.clone(), digest: digest.clone() })
        });
        let config = PackageConfig::new(contents.text.clone(), images.collect());
        Self::new(CONFIG, config.to_bytes(), &[])
    }
}
