//! Makes a package of a folder, and pushes it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use oci_spec::image::{ImageIndexBuilder, ImageManifestBuilder, MediaType};
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::Reference;
use shipway_schema::Name;
use shipway_schema::manifest::{Layer, ManifestSource};
use shipway_schema::stack::Stack;
use shipway_stackfile::FILE_NAMES;
use shipway_state::{PackageConfig, PackagedImage};

use crate::copy::Copier;
use crate::format::{
    ARTIFACT, CONFIG, FROM, LAYER_KEY, MOST_BYTES, Manifest, NAME, REVISION, VARIANT, VERSION, annotations, describe,
    layer_type,
};
use crate::store::Store;
use crate::{Fetcher, archive, lock, signature};

/// What a package is made from, for all its variants.
pub struct Contents {
    pub folder: PathBuf,
    /// Its stack file.
    pub text: String,
    pub revision: Option<String>,
    /// The files that hold secrets.
    pub withheld: Vec<String>,
    pub variants: Vec<Variant>,
}

pub struct Variant {
    /// None for a package that has no variants.
    pub name: Option<String>,
    /// As each target reads it.
    pub stacks: Vec<Stack>,
    /// For each image's name as written, and each build's key: its repository if that is not the package's, and its digest.
    pub images: BTreeMap<String, (Option<String>, String)>,
    /// The build contexts. Their files are in the images.
    pub contexts: Vec<String>,
    /// The files and folders that are copied into containers.
    pub copied: Vec<String>,
}

fn is_within(file: &str, path: &str) -> bool {
    Path::new(file)
        .starts_with(Path::new(path).components().filter(|step| *step != Component::CurDir).collect::<PathBuf>())
}

impl Contents {
    /// All files that git does not ignore, but for secrets' and the stack file.
    fn files(&self) -> Result<Vec<String>> {
        let mut git = Command::new("git");
        git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
            .current_dir(&self.folder)
            .stderr(Stdio::null());
        let mut files: Vec<String> = match git.output().ok().filter(|listed| listed.status.success()) {
            Some(listed) => String::from_utf8_lossy(&listed.stdout).split_terminator('\0').map(str::to_owned).collect(),
            None => {
                // Outside a repository, an empty one lends git's reading of the .gitignore files.
                let empty = tempfile::tempdir().cannot("make a folder")?;
                Command::new("git")
                    .args(["init", "--quiet", "--bare"])
                    .arg(empty.path())
                    .stderr(Stdio::null())
                    .status()
                    .cannot("run git, which tells what is ignored")?;
                String::from_utf8_lossy(
                    &git.env("GIT_DIR", empty.path())
                        .env("GIT_WORK_TREE", &self.folder)
                        .output()
                        .cannot("run git")?
                        .stdout,
                )
                .split_terminator('\0')
                .map(str::to_owned)
                .collect()
            }
        };
        let withheld: Vec<_> =
            self.withheld.iter().filter_map(|file| self.folder.join(file).canonicalize().ok()).collect();
        let is_packed = |real: PathBuf| real.is_file() && real.starts_with(&self.folder) && !withheld.contains(&real);
        files.retain(|file| {
            self.folder.join(file).canonicalize().is_ok_and(is_packed)
                && !FILE_NAMES.contains(&file.as_str())
                && file != lock::FILE
        });
        files.sort();
        files.dedup();
        Ok(files)
    }
}

impl Variant {
    /// The paths that its manifests are read from, each with its layer.
    fn manifest_paths(&self) -> Vec<(&str, (Layer, Option<&Name>))> {
        let entries = self.stacks.iter().flat_map(|stack| stack.entries.manifests.values());
        entries
            .flat_map(|entry| {
                let paths = match &entry.source {
                    ManifestSource::Path(path) | ManifestSource::Kustomize(path) => vec![path.as_str()],
                    ManifestSource::Helm(chart) => {
                        chart.values_files.iter().chain([&chart.chart.value]).map(String::as_str).collect()
                    }
                };
                paths.into_iter().map(|path| (path, (entry.layer, entry.key.as_ref())))
            })
            .collect()
    }

    /// Only what the stack names is packed, so that nothing is published for lying in the same folder.
    fn layers<'a>(&'a self, files: &'a [String]) -> BTreeMap<(Layer, Option<&'a Name>), Vec<&'a String>> {
        let (paths, mut layers) = (self.manifest_paths(), BTreeMap::from([((Layer::Runtime, None), Vec::new())]));
        let entries = self.stacks.iter().flat_map(|stack| stack.entries.manifests.values());
        let steps = self
            .stacks
            .iter()
            .flat_map(|stack| stack.providers.values())
            .flat_map(|provider| provider.ensure.iter().chain(&provider.delete));
        // An overlay's bases and a local step's scripts are named nowhere in the stack.
        let needs_more = entries.into_iter().any(|entry| matches!(entry.source, ManifestSource::Kustomize(_)))
            || steps.into_iter().any(|step| step.local.is_some());
        for file in files {
            let is_wanted = self.copied.iter().any(|path| is_within(file, path))
                || needs_more && !self.contexts.iter().any(|path| path != "." && is_within(file, path));
            let layer = paths
                .iter()
                .find(|(path, _)| is_within(file, path))
                .map(|(_, layer)| *layer)
                .or(is_wanted.then_some((Layer::Runtime, None)));
            layer.into_iter().for_each(|layer| layers.entry(layer).or_default().push(file));
        }
        layers
    }
}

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
    let own = [
        (NAME, Some(stack.name.as_str())),
        (VERSION, stack.version.as_deref()),
        (REVISION, contents.revision.as_deref()),
    ];
    let (files, target, cache) = (contents.files()?, Store::Registry(to.clone()), Store::Layout(fetcher.cache.clone()));
    let mut copier = Copier { fetcher, to: target.clone(), bundles: false, done: HashSet::new() };
    let (mut children, mut last) = (Vec::new(), None);
    for variant in &contents.variants {
        if let Some(lost) = variant.copied.iter().find(|path| !files.iter().any(|file| is_within(file, path))) {
            return Err(Error::refused(format!(
                "the package needs {lost}, which is ignored by git, empty, or outside its folder"
            )));
        }
        let images = variant.images.iter().map(|(key, (repository, digest))| {
            (key.clone(), PackagedImage { repository: repository.clone(), digest: digest.clone() })
        });
        let config = PackageConfig::new(contents.text.clone(), images.collect()).to_bytes();
        let mut blobs = vec![(describe(CONFIG, &config, &[])?, config)];
        for ((layer, key), files) in variant.layers(&files) {
            let bytes = archive::pack(&contents.folder, &files).cannot("pack the package's files")?;
            blobs.push((describe(&layer_type(layer), &bytes, &[(LAYER_KEY, key.map(Name::as_str))])?, bytes));
        }
        if blobs.iter().map(|(blob, _)| blob.size()).sum::<u64>() > MOST_BYTES {
            return Err(Error::refused(format!("a package has at most {} MiB of files", MOST_BYTES >> 20)));
        }
        for (blob, bytes) in &blobs {
            fetcher.cache.write(bytes)?;
            copier.blob(&cache, blob).await?;
        }
        let (pairs, layers) = (
            [&own[..], &[(VARIANT, variant.name.as_deref())]].concat(),
            blobs[1..].iter().map(|(blob, _)| blob.clone()).collect::<Vec<_>>(),
        );
        let image = ImageManifestBuilder::default()
            .schema_version(2_u32)
            .media_type(MediaType::ImageManifest)
            .artifact_type(ARTIFACT)
            .config(blobs[0].0.clone())
            .layers(layers);
        let manifest = Manifest::new(
            &image.annotations(annotations(&pairs).unwrap_or_default()).build().cannot("describe the package")?,
        )?;
        target.put_manifest(&fetcher.registries, &manifest.digest(), &manifest).await?;
        children.push(describe(&manifest.media_type(), &manifest.bytes, &pairs)?);
        last = Some(manifest);
    }

    let entries = |variant: &Variant| {
        variant
            .stacks
            .iter()
            .flat_map(|stack| stack.packages.iter().map(|(_, entry)| entry.clone()))
            .collect::<Vec<_>>()
    };
    let mut seen = HashSet::new();
    for (variant, entry) in contents
        .variants
        .iter()
        .flat_map(|variant| entries(variant).into_iter().map(move |entry| (variant, entry)))
        .filter(|(_, entry)| seen.insert(entry.from.value.clone()))
    {
        let manifest = match folders.get(&entry.from.value) {
            Some(digest) => fetcher.manifest(to, digest).await?,
            None => {
                let (repository, pin) = (fetcher.reference(&entry.from), fetcher.pin(&entry.from).await?);
                if let Some(key) = &entry.key {
                    signature::verify(&repository.at(&pin.digest), key, &contents.folder, &fetcher.cache.0).await?;
                }
                let manifest = fetcher.manifest(&repository, &pin.digest).await?;
                copier.graph(&Store::Registry(repository), &manifest, 0).await.map(|()| manifest)?
            }
        };
        let is_shared = contents
            .variants
            .iter()
            .all(|other| entries(other).iter().any(|other| other.from.value == entry.from.value));
        let pairs = [
            (NAME, manifest.annotation(NAME)),
            (VERSION, manifest.annotation(VERSION)),
            (FROM, Some(entry.from.as_str())),
            (VARIANT, variant.name.as_deref().filter(|_| !is_shared)),
        ];
        children.push(describe(&manifest.media_type(), &manifest.bytes, &pairs)?);
    }
    let top = match last.filter(|only| children.len() == 1 && only.annotation(VARIANT).is_none()) {
        Some(only) => only,
        None => {
            let index = ImageIndexBuilder::default()
                .schema_version(2_u32)
                .media_type(MediaType::ImageIndex)
                .artifact_type(ARTIFACT)
                .manifests(children);
            Manifest::new(
                &index.annotations(annotations(&own).unwrap_or_default()).build().cannot("describe the package")?,
            )?
        }
    };
    fetcher
        .registries
        .put_manifest(&if is_tagged { to.clone() } else { to.at(&top.digest()) }, top.bytes.clone(), &top.media_type())
        .await?;
    fetcher.cache.write(&top.bytes).and_then(|()| fetcher.save_lock()).map(|()| top.digest())
}
