//! Reads Kubernetes objects from files, and from what the real `kustomize` and `helm` print.

mod conversion;
mod documents;
mod files;
mod helm;
mod hooks;
mod images;
mod limits;
mod reader;
mod references;
mod scalars;
mod tools;
mod validation;

pub use conversion::entry_of_secret;
pub use files::recognize;
pub use images::images;
pub use reader::Reader;

#[cfg(test)]
mod tests;
