//! Packs a pod's files and secret variables into as few ConfigMaps and Secrets as will hold them.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use shipway_exec::{Error, Result};

/// A ConfigMap or Secret holds 1 MiB.
const CAPACITY: usize = (1 << 20) - 1024;
/// What is allowed for an entry beside its bytes.
const ENTRY_OVERHEAD: usize = 200;
const LONGEST_KEY: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ContentKind {
    ConfigMap,
    Secret,
}

/// What one object will hold.
#[derive(Default)]
pub(super) struct Pack {
    size: usize,
    /// In Base64, by key.
    pub data: BTreeMap<String, String>,
}

/// Where some bytes are.
pub(super) struct PackEntry {
    pub kind: ContentKind,
    /// Among the packs of that kind.
    pub index: usize,
    pub key: String,
}

#[derive(Default)]
pub(super) struct Packs {
    config_maps: Vec<Pack>,
    secrets: Vec<Pack>,
}

impl Packs {
    pub fn of_kind(&self, kind: ContentKind) -> &[Pack] {
        match kind {
            ContentKind::ConfigMap => &self.config_maps,
            ContentKind::Secret => &self.secrets,
        }
    }

    /// `what` is the file's path or the variable's name.
    pub fn add(&mut self, kind: ContentKind, what: &str, bytes: &[u8]) -> Result<PackEntry> {
        if bytes.len() > CAPACITY {
            return Err(Error::refused(format!("{what} is larger than the 1 MiB that a cluster can mount"))
                .hint("build it into the image"));
        }
        let packs = match kind {
            ContentKind::ConfigMap => &mut self.config_maps,
            ContentKind::Secret => &mut self.secrets,
        };
        if packs.last().is_none_or(|last| last.size + bytes.len() > CAPACITY) {
            packs.push(Pack::default());
        }
        let index = packs.len() - 1;
        let pack = &mut packs[index];
        let key: String = format!("{}-{what}", pack.data.len())
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
            .take(LONGEST_KEY)
            .collect();
        pack.size += bytes.len() + ENTRY_OVERHEAD;
        pack.data.insert(key.clone(), BASE64.encode(bytes));
        Ok(PackEntry { kind, index, key })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_does_not_fit_starts_another_pack_and_one_that_fits_none_is_refused() {
        let mut packs = Packs::default();
        let mut add =
            |size| packs.add(ContentKind::ConfigMap, "/etc/a.conf", &vec![0; size]).map(|it| (it.index, it.key));
        assert_eq!(add(600_000), Ok((0, "0-etcaconf".into())));
        assert_eq!(add(100), Ok((0, "1-etcaconf".into())));
        assert_eq!(add(600_000), Ok((1, "0-etcaconf".into())));
        assert_eq!(add(1 << 20).unwrap_err().hint.as_deref(), Some("build it into the image"));
    }
}
