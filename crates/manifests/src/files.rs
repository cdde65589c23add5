//! Finds manifests on disk.

use std::io;
use std::path::Path;

use shipway_schema::{Located, Problem, Span};
use shipway_stackfile::{FILE_NAMES, read_text};
use walkdir::{DirEntry, WalkDir};

use crate::limits::MAX_BYTES;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const CHART: &str = "Chart.yaml";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) struct ManifestFile {
    /// Its path from the stack's folder.
    pub name: String,
    pub text: String,
}

/// The file at `path`, or the manifests below that folder in the order of their names.
pub(crate) fn read_all(
    folder: &Path,
    path: &Located<String>,
) -> impl Iterator<Item = Result<ManifestFile, Box<Problem>>> {
    let walk = WalkDir::new(folder.join(&path.value)).follow_links(true).sort_by_file_name();
    walk.into_iter().filter_entry(|entry| !is_hidden(entry)).filter_map(move |entry| match entry {
        Ok(entry) => read_one(&entry, folder, path.span).transpose(),
        Err(error) => {
            let error = error.into_io_error().unwrap_or_else(|| io::Error::other("its links form a loop"));
            Some(Err(unreadable(&path.value, &error, path.span)))
        }
    })
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Gives `None` for what is no manifest.
fn read_one(entry: &DirEntry, folder: &Path, span: Span) -> Result<Option<ManifestFile>, Box<Problem>> {
    let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).display().to_string();
    let is_named = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
    if is_named(&KUSTOMIZATIONS) || is_named(&[CHART]) {
        let problem = Problem::new(span, format!("{name} must be rendered, and `path` applies files as they are"));
        return Err(Box::new(problem.hint("name its folder with `kustomize` or `helm`")));
    }
    if !entry.file_type().is_file() || is_named(&FILE_NAMES) {
        return Ok(None);
    }
    // A file that the entry names by itself may have any extension.
    let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
    if entry.depth() > 0 && !EXTENSIONS.iter().any(|known| extension == *known) {
        return Ok(None);
    }
    let text = read_text(entry.path(), MAX_BYTES).map_err(|error| unreadable(&name, &error, span))?;
    Ok(Some(ManifestFile { name, text }))
}

fn unreadable(file: &str, error: &io::Error, span: Span) -> Box<Problem> {
    let problem = Problem::new(span, format!("cannot read {file}: {error}"));
    Box::new(problem.hint("the path is relative to the stack file, and files are UTF-8"))
}

/// If `path` is manifests and no stack, the key of a manifests entry that reads it.
pub fn recognize(path: &Path) -> Option<&'static str> {
    if !path.is_dir() {
        let text = read_text(path, MAX_BYTES).ok()?;
        return has_objects(&text).then_some("path");
    }
    let has = |names: &[&str]| names.iter().any(|name| path.join(name).exists());
    if has(&FILE_NAMES) {
        None
    } else if has(&KUSTOMIZATIONS) {
        Some("kustomize")
    } else if has(&[CHART]) {
        Some("helm")
    } else {
        Some("path")
    }
}

/// It does not parse the text, so that a broken manifest is still reported as a manifest.
fn has_objects(text: &str) -> bool {
    let first_line = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|line| line.trim_start_matches("---").trim())
        .find(|line| !line.is_empty() && !line.starts_with('#'));
    let is_json = first_line.is_some_and(|line| line.starts_with('{'));
    if is_json && text.contains("apiVersion") {
        return true;
    }
    text.lines().any(|line| line.trim_start_matches('\u{feff}').starts_with("apiVersion:"))
}
