//! Has the real `cosign` verify a package.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::Reference;
use shipway_schema::Digest;

/// `key` is a file, or a URI that cosign knows.
pub(crate) async fn verify(image: &Reference, key: &str, folder: &Path, cache: &Path) -> Result<()> {
    let identity = fs::read(folder.join(key)).unwrap_or_else(|_| key.into());
    let proof = cache.join("verified").join(Digest::of_parts([image.to_string().as_bytes(), &identity]).as_str());
    if proof.exists() {
        return Ok(());
    }
    // The key is what is trusted. A private signature is in no public log, and a site with no network could not ask one.
    let mut cosign = tokio::process::Command::new("cosign");
    cosign
        .args(["verify", "--insecure-ignore-tlog=true", &format!("--key={key}"), "--", &image.to_string()])
        .current_dir(folder)
        .stdin(Stdio::null());
    let output =
        cosign.output().await.cannot("run cosign").map_err(|error| error.hint("install it, and put it on the PATH"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr)
            .lines()
            .filter(|line| !line.starts_with("WARNING"))
            .map(str::to_owned)
            .collect();
        return Err(Error::refused(format!("cosign does not find {image} signed with {key}")).with_log(said));
    }
    drop(fs::create_dir_all(cache.join("verified")).and_then(|()| fs::write(proof, "")));
    Ok(())
}
