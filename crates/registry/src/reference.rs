//! Images' names, and mirrors.
//!
//! `oci-spec` checks a name only when a request is made with it. It cannot stand in for [`Reference`]: it refuses names
//! that Docker takes, such as `[::1]:5000/app`, and does not know `registry-1.docker.io` as Docker Hub.

use std::collections::BTreeMap;

pub(crate) const HUB: &str = "docker.io";
const HUB_ALIASES: [&str; 2] = ["index.docker.io", "registry-1.docker.io"];

/// An image's name in full.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub registry: String,
    /// The repository, with its tag or digest.
    path: String,
}

impl Reference {
    /// Fills in what Docker would. It takes any text, and leaves it to the engine or the registry to refuse a bad name.
    pub fn parse(text: &str) -> Self {
        let (registry, path) = match text.split_once('/') {
            Some((first, path)) if HUB_ALIASES.contains(&first) => (HUB, path),
            Some((first, path)) if is_host(first) => (first, path),
            _ => (HUB, text),
        };
        let library = if registry == HUB && !path.contains('/') { "library/" } else { "" };
        // With no tag, the engine would pull every one.
        let tag = if path.contains([':', '@']) { "" } else { ":latest" };
        Self { registry: registry.to_owned(), path: format!("{library}{path}{tag}") }
    }

    /// The name without its tag or digest.
    pub fn repository(&self) -> String {
        let path = self.path.split(['@', ':']).next().unwrap_or_default();
        format!("{}/{path}", self.registry)
    }

    /// The same repository, at a tag or a digest.
    pub fn at(&self, name: &str) -> Self {
        let is_digest = name.contains(':');
        let separator = if is_digest { '@' } else { ':' };
        Self::parse(&format!("{}{separator}{name}", self.repository()))
    }

    pub fn digest(&self) -> Option<&str> {
        self.path.split_once('@').map(|(_, digest)| digest)
    }

    /// The same image in its registry's mirror, if that has one.
    pub fn mirrored(&self, mirrors: &BTreeMap<String, String>) -> Option<Self> {
        let mirror = mirrors.get(&self.registry)?.trim_end_matches('/');
        Some(Self::parse(&format!("{mirror}/{}", self.path)))
    }
}

/// Whether the first part of a name is a registry, and not an account on Docker Hub.
fn is_host(part: &str) -> bool {
    part.contains(['.', ':']) || part == "localhost"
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
    fn names_are_completed_where_the_oci_grammar_would_refuse_or_keep_them() {
        assert_eq!(Reference::parse("[::1]:5000/app").to_string(), "[::1]:5000/app:latest");
        assert_eq!(Reference::parse("registry-1.docker.io/nginx").to_string(), "docker.io/library/nginx:latest");

        let by_oci_spec = |text: &str| text.parse::<oci_client::Reference>().ok().map(|name| name.to_string());
        assert_eq!(by_oci_spec("[::1]:5000/app"), None);
        assert_eq!(by_oci_spec("registry-1.docker.io/nginx").unwrap(), "registry-1.docker.io/nginx:latest");
    }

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
