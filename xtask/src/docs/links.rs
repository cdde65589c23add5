//! Checks that each link within the repository leads to a file, and to a heading in it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

pub fn check(page: &str, text: &str) -> Result<()> {
    for link in links(text) {
        let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { page.into() } else { Path::new(page).with_file_name(file) };
        ensure!(path.exists(), "{page} links to {file}, which is not there");
        if !fragment.is_empty() && path.extension().is_some_and(|extension| extension == "md") {
            let anchors = anchors(&fs::read_to_string(&path)?);
            ensure!(anchors.iter().any(|anchor| anchor == fragment), "{page} links to {link}, which is no heading");
        }
    }
    Ok(())
}

/// Where the page's links lead, but for those that are URLs.
fn links(text: &str) -> impl Iterator<Item = &str> {
    let destinations = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    destinations.filter(|destination| !destination.contains(':'))
}

fn anchors(text: &str) -> Vec<String> {
    // A comment in a code block starts as a heading does.
    let prose = text.split("```").step_by(2);
    let headings = prose.flat_map(str::lines).filter(|line| line.starts_with('#'));
    headings.map(|heading| anchor(heading.trim_start_matches('#').trim())).collect()
}

/// The anchor that GitHub gives a heading.
pub fn anchor(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || letter == '-' || letter == '_');
    anchor
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_outside_code_blocks_are_anchors() {
        let text = "# The `docker` block\n```sh\n# a comment\n```\n### Compose's way\n";
        assert_eq!(anchors(text), ["the-docker-block", "composes-way"]);
    }

    #[test]
    fn link_to_a_missing_file_or_heading_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("state.md"), "## The lock\n").unwrap();
        let page = folder.path().join("index.md");
        let has_good_links = |text| check(page.to_str().unwrap(), text).is_ok();
        assert!(has_good_links("[lock](state.md#the-lock), [site](https://example.com/#top)"));
        assert!(!has_good_links("[formats](state.md#formats)"));
        assert!(!has_good_links("[secrets](secrets.md)"));
    }
}
