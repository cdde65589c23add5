//! Fetches packages through a cache by digest, which takes in only what is whole and what it says that it is.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use futures::future::try_join_all;
use serde_json::json;
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::{Reference, Registries};
use shipway_schema::Digest;
use shipway_schema::manifest::Layer;
use shipway_state::{FormatError, LockFile, PackageConfig, Pin};
use tokio::sync::OnceCell;

use crate::format::{CONFIG, MOST_BYTES, Manifest, hex, images_tag, layer_type};
use crate::lock;
use crate::store::{Layout, Store};
use crate::{Options, SCHEME, archive};

/// When a registry is asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pull {
    /// What each tag means now.
    Always,
    /// For what the lock file and the cache lack.
    #[default]
    Missing,
    Never,
}

impl FromStr for Pull {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "always" => Ok(Self::Always),
            "missing" => Ok(Self::Missing),
            "never" => Ok(Self::Never),
            _ => Err("choose from: always, missing, never".into()),
        }
    }
}

type Once<T> = Mutex<HashMap<String, Arc<OnceCell<Result<T>>>>>;

async fn once<T: Clone>(all: &Once<T>, key: &str, make: impl Future<Output = Result<T>>) -> Result<T> {
    let cell = Arc::clone(all.lock().unwrap_or_else(PoisonError::into_inner).entry(key.to_owned()).or_default());
    cell.get_or_init(|| make).await.clone()
}

pub struct Fetcher {
    pub(crate) registries: Registries,
    pub(crate) options: Options,
    pub(crate) cache: Layout,
    pub(crate) mirrors: BTreeMap<String, String>,
    /// Where the lock file is, and what it had.
    locked: Option<(PathBuf, LockFile)>,
    learned: Mutex<BTreeMap<String, Pin>>,
    pins: Once<Pin>,
    manifests: Once<Manifest>,
    unpacked: Once<(PathBuf, Arc<PackageConfig>)>,
}

impl Fetcher {
    /// The lock file is in `folder`.
    pub fn new(
        options: &Options,
        mirrors: &BTreeMap<String, String>,
        cache: &Path,
        folder: Option<&Path>,
    ) -> Result<Self> {
        let locked = folder
            .map(|folder| folder.join(lock::FILE))
            .map(|path| lock::read(&path).map(|lock| (path, lock)))
            .transpose()?;
        let (learned, pins, manifests, unpacked) = Default::default();
        let (registries, cache) =
            (Registries::with_config(options.credentials.clone()), Layout(cache.join("packages")));
        let cache = options
            .credentials
            .as_ref()
            .map_or(cache.clone(), |credentials| Layout(cache.0.join(Digest::of(credentials).as_str())));
        Ok(Self {
            registries,
            options: options.clone(),
            cache,
            mirrors: mirrors.clone(),
            locked,
            learned,
            pins,
            manifests,
            unpacked,
        })
    }

    /// Adds what was learned to the lock file. Other environments' pins stay.
    pub(crate) fn save_lock(&self) -> Result<()> {
        let Some((path, before)) = &self.locked else { return Ok(()) };
        let mut lock = before.clone();
        lock.packages.extend(self.learned.lock().unwrap_or_else(PoisonError::into_inner).clone());
        if self.options.keeps_pins {
            lock.packages.extend(before.packages.clone());
        }
        if lock == *before { Ok(()) } else { lock::write(&lock, path) }
    }

    pub(crate) fn reference(&self, written: &str) -> Reference {
        let own = Reference::parse(written.trim_start_matches(SCHEME));
        own.mirrored(&self.mirrors).unwrap_or(own)
    }

    fn may_ask(&self, what: &str) -> Result<()> {
        if self.options.pull == Pull::Never {
            Err(Error::refused(format!("{what} is not in the lock file or the cache, and --pull is never")))
        } else {
            Ok(())
        }
    }

    /// What `from`, an `oci://` reference, stands for.
    pub(crate) async fn pin(&self, from: &str) -> Result<Pin> {
        if let Some(pin) = self
            .locked
            .as_ref()
            .and_then(|(_, lock)| lock.packages.get(from))
            .filter(|_| self.options.pull != Pull::Always)
        {
            return Ok(pin.clone());
        }
        let ask = async {
            let image = self.reference(from);
            // With no lock file, the cache remembers what a tag meant, for a run that may not ask.
            let memory = self.cache.0.join("tags").join(Digest::of(image.to_string()).as_str());
            let remembered = || serde_json::from_slice(&fs::read(&memory).ok()?).ok();
            if let Some(pin) = remembered().filter(|_| {
                self.options.pull == Pull::Never
                    || self.options.pull == Pull::Missing && self.options.credentials.is_some()
            }) {
                return Ok(pin);
            }
            self.may_ask(from)?;
            let absent = || Error::failed(format!("the registry has no {from}")).hint("check its name and tag");
            let manifest = Manifest::parse(self.registries.manifest(&image).await?.ok_or_else(absent)?)?;
            let digest = manifest.digest();
            if image.digest().is_some_and(|wanted| wanted != digest) {
                return Err(Error::refused(format!("{from} came with the wrong digest")));
            }
            manifest.check_is_package(from)?;
            self.cache.write(&manifest.bytes)?;
            let pin =
                Pin { bundled: self.registries.manifest(&image.at(&images_tag(&digest))).await?.is_some(), digest };
            drop(
                fs::create_dir_all(memory.with_file_name("")).and_then(|()| fs::write(&memory, json!(pin).to_string())),
            );
            self.learned.lock().unwrap_or_else(PoisonError::into_inner).insert(from.to_owned(), pin.clone());
            Ok(pin)
        };
        once(&self.pins, from, ask).await
    }

    pub(crate) async fn manifest(&self, repository: &Reference, digest: &str) -> Result<Manifest> {
        let fetch = async {
            let name = repository.at(digest).to_string();
            if let Some(bytes) = self.cache.read(digest) {
                return Manifest::parse(bytes);
            }
            hex(digest).and_then(|_| self.may_ask(&name))?;
            let manifest = Store::Registry(repository.clone()).manifest(&self.registries, digest).await?;
            let manifest = manifest.ok_or_else(|| {
                Error::failed(format!("the registry no longer has {name}"))
                    .hint("`shipway package update` pins what the tag means now")
            })?;
            manifest.check_is_package(&name)?;
            self.cache.write(&manifest.bytes).map(|()| manifest)
        };
        once(&self.manifests, digest, fetch).await
    }

    /// The folder with a variant's files, and its config.
    pub(crate) async fn unpack(
        &self,
        repository: &Reference,
        variant: &Manifest,
    ) -> Result<(PathBuf, Arc<PackageConfig>)> {
        let digest = variant.digest();
        let unpack = async {
            let (name, folder) =
                (repository.at(&digest).to_string(), self.cache.0.join("unpacked").join(hex(&digest)?));
            let refuse = |why: &dyn Display| Error::refused(format!("the package {name} is refused: {why}"));
            let unreadable = |error: FormatError| match error {
                FormatError::TooNew { .. } => refuse(&"it has a newer format").hint("upgrade Shipway"),
                FormatError::Damaged(why) => refuse(&why),
            };
            if !folder.exists() {
                self.may_ask(&name)?;
                let blobs = variant.blobs();
                if blobs.iter().map(|blob| blob.size()).fold(0, u64::saturating_add) > MOST_BYTES || blobs.len() > 100 {
                    return Err(refuse(&format!(
                        "it is larger than {} MiB, or has more than 100 layers",
                        MOST_BYTES >> 20
                    )));
                }
                // All goes to a draft, so that a refusal leaves nothing.
                let draft = fs::create_dir_all(folder.with_file_name(""))
                    .and_then(|()| tempfile::tempdir_in(&self.cache.0))
                    .cannot("write to the cache")?;
                let (arrivals, store, out, mut count) =
                    (Layout(draft.path().into()), Store::Registry(repository.clone()), draft.path().join("out"), 0);
                try_join_all(blobs.iter().map(|blob| store.fetch(&self.registries, blob, &arrivals))).await?;
                fs::create_dir_all(out.join("files")).cannot("write to the cache")?;
                for (at, blob) in blobs.iter().enumerate() {
                    let (bytes, media_type) =
                        (arrivals.read(blob.digest().as_ref()).unwrap_or_default(), blob.media_type().to_string());
                    match at {
                        0 if media_type == CONFIG => {
                            PackageConfig::parse(&bytes).map_err(unreadable)?;
                            fs::write(out.join("config.json"), bytes)
                        }
                        1.. if [Layer::Runtime, Layer::Infra].map(layer_type).contains(&media_type) => {
                            archive::unpack(&bytes, &out.join("files"), &mut count)
                        }
                        _ => Err(io::Error::other(format!("it has a blob of the type {media_type}"))),
                    }
                    .map_err(|error| refuse(&error))?;
                }
                // Another run may have put it there meanwhile.
                drop(fs::rename(out, &folder));
            }
            let clear_it = |error: Error| {
                if error.hint.is_some() { error } else { error.hint(format!("delete {}", folder.display())) }
            };
            let bytes = fs::read(folder.join("config.json")).map_err(|error| clear_it(refuse(&error)))?;
            let config = PackageConfig::parse(&bytes).map_err(|error| clear_it(unreadable(error)))?;
            Ok((folder.join("files"), Arc::new(config)))
        };
        once(&self.unpacked, &digest, unpack).await
    }
}
