//! What a stack takes from its folder.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use data_encoding::BASE64;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// The content of a file.
#[derive(Clone, PartialEq, Eq)]
pub struct Blob(pub Arc<[u8]>);

/// Files' contents, by their digests.
pub type Blobs = BTreeMap<Digest, Blob>;

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({} bytes)", self.0.len())
    }
}

impl Serialize for Blob {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?.as_bytes()).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

/// A file or a folder to copy, without its content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tree {
    File(TreeFile),
    /// Files by their paths below the folder.
    Folder(BTreeMap<String, TreeFile>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TreeFile {
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
}

impl Tree {
    /// Each file with its path below the root, which is empty when the root is the file.
    pub fn files(&self) -> Vec<(&str, &TreeFile)> {
        match self {
            Self::File(file) => vec![("", file)],
            Self::Folder(files) => files.iter().map(|(path, file)| (path.as_str(), file)).collect(),
        }
    }
}

/// What a build reads. Paths are relative to the stack's folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct BuildSource {
    pub context: String,
    /// Relative to the context.
    pub dockerfile: String,
}

/// The content of `buildvcs.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Vcs {
    pub revision: String,
    pub commit_time: String,
    pub uncommitted: bool,
}
