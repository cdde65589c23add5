//! Has the real `cosign` verify a package.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::Reference;

use crate::cache::Cache;

/// `key` is a file, or a URI that cosign knows.
pub(crate) async fn verify(package: &Reference, key: &str, folder: &Path, cache: &Cache) -> Result<()> {
    // A file counts by its content, so that a new key under the same name is checked again.
    let key_identity = fs::read(folder.join(key)).unwrap_or_else(|_| key.into());
    if cache.is_verified(package, &key_identity) {
        return Ok(());
    }
    // The key is what is trusted. A private signature is in no public log, and a site with no network could not ask one.
    let mut cosign = tokio::process::Command::new("cosign");
    cosign
        .args(["verify", "--insecure-ignore-tlog=true", &format!("--key={key}"), "--", &package.to_string()])
        .current_dir(folder)
        .stdin(Stdio::null());
    let output =
        cosign.output().await.cannot("run cosign").map_err(|error| error.hint("install it, and put it on the PATH"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let log = stderr.lines().filter(|line| !line.starts_with("WARNING")).map(str::to_owned).collect();
        return Err(Error::refused(format!("cosign does not find {package} signed with {key}")).with_log(log));
    }
    cache.remember_verified(package, &key_identity);
    Ok(())
}
