//! Copies a package, with its dependencies and its images, between registries and folders.

use shipway_exec::{Error, Result};
use shipway_registry::Reference;

use crate::copier::{Copier, Images};
use crate::fetch::Fetcher;
use crate::format::{SCHEME, digest_tag, images_tag, is_digest};
use crate::layout::Layout;
use crate::store::Store;

const DEFAULT_TAG: &str = "latest";
/// In a registry that lists no referrers, cosign keeps signatures under the digest's tag with one of these after it.
const SIGNATURE_SUFFIXES: [&str; 2] = ["", ".sig"];

/// Gives the package's digest, which a copy keeps.
pub async fn copy(fetcher: &Fetcher, from: &str, to: &str) -> Result<String> {
    let source = Location::parse(from);
    let target = Location::parse(to);
    let source_name = match source.name {
        Some(name) => name,
        None => implied_tag(&source.store, from)?,
    };
    let Some(manifest) = source.store.manifest(&fetcher.registries, &source_name).await? else {
        return Err(Error::failed(format!("there is no {from}")));
    };
    manifest.check_is_package(from)?;
    let digest = manifest.digest();

    let mut copier = Copier::new(fetcher, target.store, Images::All);
    copier.copy_tree(&source.store, &manifest).await?;
    for suffix in SIGNATURE_SUFFIXES {
        let tag = digest_tag(&digest, suffix);
        if let Some(signature) = source.store.manifest(&fetcher.registries, &tag).await? {
            copier.copy_tree(&source.store, &signature).await?;
            copier.put_manifest(&tag, &signature).await?;
        }
    }
    copier.put_manifest(&images_tag(&digest), &manifest).await?;

    let target_name = match &target.name {
        Some(name) => name,
        None if is_digest(&source_name) => DEFAULT_TAG,
        None => &source_name,
    };
    copier.put_manifest(target_name, &manifest).await?;
    Ok(digest)
}

/// `oci://REF`, or `FOLDER[:TAG]`.
struct Location {
    store: Store,
    /// The tag or the digest, if one is written.
    name: Option<String>,
}

impl Location {
    fn parse(written: &str) -> Self {
        let bare = written.trim_start_matches(SCHEME);
        // A colon with a slash after it is that of a port.
        let tagged = bare.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (path, name) = match bare.split_once('@').or(tagged) {
            Some((path, name)) => (path, Some(name.to_owned())),
            None => (bare, None),
        };
        let store = if written.starts_with(SCHEME) {
            Store::Registry(Reference::parse(path))
        } else {
            Store::Layout(Layout::new(path))
        };
        Self { store, name }
    }
}

/// The tag that is meant where none is written.
fn implied_tag(store: &Store, written: &str) -> Result<String> {
    let Store::Layout(layout) = store else { return Ok(DEFAULT_TAG.into()) };
    match &layout.package_tags()[..] {
        [only] => Ok(only.clone()),
        tags => Err(Error::refused(format!("{written} holds {} packages", tags.len()))
            .hint(format!("write FOLDER:TAG; it has: {}", tags.join(", ")))),
    }
}
