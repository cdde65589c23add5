//! What objects are made from, beside a spec.

use shipway_exec::{Result, Run};
use shipway_schema::{Blob, Digest};

pub(crate) trait Materials {
    /// For the name of an object that holds these bytes.
    fn digest(&self, bytes: &str) -> Digest;

    fn file(&self, digest: &Digest) -> Result<Blob>;
}

impl Materials for Run<'_> {
    fn digest(&self, bytes: &str) -> Digest {
        Run::digest(self, bytes)
    }

    fn file(&self, digest: &Digest) -> Result<Blob> {
        Run::file(self, digest).cloned()
    }
}
