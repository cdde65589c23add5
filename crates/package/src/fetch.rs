//! Fetches packages, and asks a registry only for what the lock file and the cache lack.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use shipway_exec::{Error, Result};
use shipway_registry::{Reference, Registries};
use shipway_schema::package::Dependency;
use shipway_state::Pin;

use crate::cache::Cache;
use crate::format::{SCHEME, hex_digits, images_tag};
use crate::lock::Lock;
use crate::manifest::Manifest;
use crate::once::OnceMap;
use crate::options::{Options, Pull};
use crate::signature;
use crate::store::Store;
use crate::unpack::{CachedVariant, Unpacked};

/// One version of a package in a registry. Its dependencies are in the same repository.
#[derive(Clone)]
pub(crate) struct Pinned {
    pub repository: Reference,
    pub pin: Pin,
}

pub struct Fetcher {
    pub(crate) registries: Registries,
    pub(crate) options: Options,
    pub(crate) cache: Cache,
    mirrors: BTreeMap<String, String>,
    lock: Option<Lock>,
    /// What registries have said in this run, for the lock file.
    new_pins: Mutex<BTreeMap<String, Pin>>,
    pins: OnceMap<Pin>,
    manifests: OnceMap<Manifest>,
    unpacked: OnceMap<Unpacked>,
}

impl Fetcher {
    /// The lock file is in `folder`.
    pub fn new(
        options: &Options,
        mirrors: &BTreeMap<String, String>,
        cache: &Path,
        folder: Option<&Path>,
    ) -> Result<Self> {
        Ok(Self {
            lock: folder.map(Lock::read).transpose()?,
            registries: Registries::with_config(options.credentials.clone()),
            options: options.clone(),
            cache: Cache::new(cache, options.credentials.as_deref()),
            mirrors: mirrors.clone(),
            new_pins: Mutex::default(),
            pins: OnceMap::new(),
            manifests: OnceMap::new(),
            unpacked: OnceMap::new(),
        })
    }

    /// Adds this run's pins to the lock file.
    pub(crate) fn save_lock(&self) -> Result<()> {
        let Some(lock) = &self.lock else { return Ok(()) };
        let mut pins = self.new_pins.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if self.options.keeps_pins {
            pins.retain(|from, _| lock.pin(from).is_none());
        }
        lock.save_with(pins)
    }

    /// Where `written` is fetched from: its registry's mirror, if that has one.
    pub(crate) fn reference(&self, written: &str) -> Reference {
        let original = Reference::parse(written.trim_start_matches(SCHEME));
        original.mirrored(&self.mirrors).unwrap_or(original)
    }

    /// What an entry with an `oci://` reference stands for. If it names a key in `folder`, that has signed it.
    pub(crate) async fn pin_and_verify(&self, entry: &Dependency, folder: &Path) -> Result<Pinned> {
        let repository = self.reference(&entry.from);
        let pin = self.pin(&entry.from).await?;
        if let Some(key) = &entry.key {
            signature::verify(&repository.at(&pin.digest), key, folder, &self.cache).await?;
        }
        Ok(Pinned { repository, pin })
    }

    /// What `from`, an `oci://` reference, stands for.
    pub(crate) async fn pin(&self, from: &str) -> Result<Pin> {
        if self.options.pull != Pull::Always
            && let Some(lock) = &self.lock
            && let Some(pin) = lock.pin(from)
        {
            return Ok(pin.clone());
        }
        self.pins.get_or_make(from, self.find_pin(from)).await
    }

    async fn find_pin(&self, from: &str) -> Result<Pin> {
        let reference = self.reference(from);
        let may_use_cache = match self.options.pull {
            Pull::Always => false,
            Pull::Missing => self.options.credentials.is_some(),
            Pull::Never => true,
        };
        if may_use_cache && let Some(pin) = self.cache.pin(&reference) {
            return Ok(pin);
        }

        self.check_may_pull(from)?;
        let Some(bytes) = self.registries.manifest(&reference).await? else {
            return Err(Error::failed(format!("the registry has no {from}")).hint("check its name and tag"));
        };
        let manifest = Manifest::parse(bytes)?;
        let digest = manifest.digest();
        if reference.digest().is_some_and(|wanted| wanted != digest) {
            return Err(Error::refused(format!("{from} came with the wrong digest")));
        }
        manifest.check_is_package(from)?;
        self.cache.blobs.write(&manifest.bytes)?;

        let bundled = self.registries.manifest(&reference.at(&images_tag(&digest))).await?.is_some();
        let pin = Pin { digest, bundled };
        self.cache.remember_pin(&reference, &pin);
        self.new_pins.lock().unwrap_or_else(PoisonError::into_inner).insert(from.to_owned(), pin.clone());
        Ok(pin)
    }

    pub(crate) async fn manifest(&self, repository: &Reference, digest: &str) -> Result<Manifest> {
        self.manifests.get_or_make(digest, self.find_manifest(repository, digest)).await
    }

    async fn find_manifest(&self, repository: &Reference, digest: &str) -> Result<Manifest> {
        if let Some(bytes) = self.cache.blobs.read(digest) {
            return Manifest::parse(bytes);
        }
        // It may come from a lock file that was edited, so its form is checked before it goes into a request.
        hex_digits(digest)?;
        let name = repository.at(digest).to_string();
        self.check_may_pull(&name)?;
        let Some(manifest) = Store::Registry(repository.clone()).manifest(&self.registries, digest).await? else {
            return Err(Error::failed(format!("the registry no longer has {name}"))
                .hint("`shipway package update` pins what the tag means now"));
        };
        manifest.check_is_package(&name)?;
        self.cache.blobs.write(&manifest.bytes)?;
        Ok(manifest)
    }

    pub(crate) async fn unpack(&self, repository: &Reference, variant: &Manifest) -> Result<Unpacked> {
        let digest = variant.digest();
        let unpack = async {
            let cached = CachedVariant::new(&self.cache, repository, &digest)?;
            if !cached.exists() {
                self.check_may_pull(&cached.name)?;
                cached.download(&self.registries, &variant.blobs()).await?;
            }
            cached.read()
        };
        self.unpacked.get_or_make(&digest, unpack).await
    }

    fn check_may_pull(&self, what: &str) -> Result<()> {
        if self.options.pull == Pull::Never {
            return Err(Error::refused(format!("{what} is not in the lock file or the cache, and --pull is never")));
        }
        Ok(())
    }
}
