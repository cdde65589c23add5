//! Images' names, and mirrors.

use std::collections::BTreeMap;

pub(crate) const HUB: &str = "docker.io";

/// An image's name in full.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub registry: String,
    /// The repository, with its tag or digest.
    path: String,
}

impl Reference {
    pub fn parse(text: &str) -> Self {
        let named = text.split_once('/').filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost");
        let (registry, path) = named.unwrap_or((HUB, text));
        let registry = if ["index.docker.io", "registry-1.docker.io"].contains(&registry) { HUB } else { registry };
        let library = if registry == HUB && !path.contains('/') { "library/" } else { "" };
        // With no tag, the engine would pull every one.
        let tag = if path.contains([':', '@']) { "" } else { ":latest" };
        Self { registry: registry.to_owned(), path: format!("{library}{path}{tag}") }
    }

    /// The name without its tag or digest.
    pub fn repository(&self) -> String {
        format!("{}/{}", self.registry, self.path.split(['@', ':']).next().unwrap_or_default())
    }

    /// The same repository, at a tag or a digest.
    pub fn at(&self, name: &str) -> Self {
        Self::parse(&format!("{}{}{name}", self.repository(), if name.contains(':') { '@' } else { ':' }))
    }

    pub fn digest(&self) -> Option<&str> {
        Some(self.path.split_once('@')?.1)
    }

    pub fn mirrored(&self, mirrors: &BTreeMap<String, String>) -> Option<Self> {
        Some(Self::parse(&format!("{}/{}", mirrors.get(&self.registry)?.trim_end_matches('/'), self.path)))
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.registry, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_stands_in_for_its_registry_alone() {
        let mirrors = [("docker.io".to_owned(), "localhost:5000".to_owned())].into();
        let mirrored = |text| Reference::parse(text).mirrored(&mirrors).map(|reference| reference.to_string());
        assert_eq!(mirrored("nginx").unwrap(), "localhost:5000/library/nginx:latest");
        assert_eq!(mirrored("index.docker.io/acme/app@sha256:ab").unwrap(), "localhost:5000/acme/app@sha256:ab");
        assert_eq!(mirrored("ghcr.io/acme/app:1"), None);
        assert_eq!(Reference::parse("localhost:5000/app").to_string(), "localhost:5000/app:latest");
    }
}
