//! How large a package and its graph may be.

pub(crate) const MAX_MANIFEST_BYTES: usize = 4 << 20;
/// Of a package's config and layers together.
pub(crate) const MAX_BYTES: u64 = 128 << 20;
pub(crate) const MAX_BLOBS: usize = 100;
pub(crate) const MAX_FILES: usize = 20_000;
pub(crate) const MAX_PACKAGES: usize = 1000;
/// In one copy, where each package brings its variants and its images.
pub(crate) const MAX_MANIFESTS: usize = 20 * MAX_PACKAGES;
pub(crate) const MAX_DEPTH: usize = 256;
