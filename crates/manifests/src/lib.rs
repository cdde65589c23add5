//! Reads Kubernetes objects from files, and from what the real `kustomize` and `helm` print.

use std::collections::BTreeMap;
use std::path::Path;

use shipway_schema::Kind;
use shipway_schema::manifest::{ManifestSource, Manifests, Object};
use shipway_schema::{Json, Located, Name, OpId, Problem, Secret, Sources};
use walkdir::WalkDir;

mod helm;
mod objects;
mod references;
mod scalars;
mod tools;

/// The most bytes of one file, or of what one tool prints.
const MOST_BYTES: u64 = 64 << 20;
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Reads the entries of one stack.
pub struct Reader<'a> {
    pub folder: &'a Path,
    pub sources: &'a mut Sources,
    pub problems: &'a mut Vec<Problem>,
    /// The text of Secrets' data is set aside here.
    pub secrets: &'a mut BTreeMap<String, Option<Secret>>,
}

impl Reader<'_> {
    /// `namespace` is the one that a chart is told by default.
    pub fn read(&mut self, id: &OpId, name: &Name, entry: &Manifests, namespace: &str) -> Vec<Object> {
        let read = match &entry.source {
            ManifestSource::Path(path) => self.files(id, entry, path),
            ManifestSource::Kustomize(path) => tools::kustomize(self.folder, path)
                .map(|text| self.objects(id, entry, &format!("kustomize {}", path.value), &text)),
            ManifestSource::Helm(chart) => self.chart(id, name, entry, chart, namespace),
        };
        read.unwrap_or_else(|problem| {
            self.problems.push(*problem);
            Vec::new()
        })
    }

    fn files(&mut self, id: &OpId, entry: &Manifests, path: &Located<String>) -> Result<Vec<Object>, Box<Problem>> {
        let unreadable = |file: &str, error: std::io::Error| {
            Box::new(
                Problem::new(path.span, format!("cannot read {file}: {error}"))
                    .hint("the path is relative to the stack file, and files are UTF-8"),
            )
        };
        let is_hidden =
            |found: &walkdir::DirEntry| found.depth() > 0 && found.file_name().as_encoded_bytes().starts_with(b".");
        let mut objects = Vec::new();
        for found in WalkDir::new(self.folder.join(&path.value))
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|found| !is_hidden(found))
        {
            let found = found.map_err(|error| {
                unreadable(
                    &path.value,
                    error.into_io_error().unwrap_or_else(|| std::io::Error::other("its links form a loop")),
                )
            })?;
            let file = found.path().strip_prefix(self.folder).unwrap_or(found.path()).display().to_string();
            let extension = found.path().extension().unwrap_or_default().to_ascii_lowercase();
            let is_stack = shipway_stackfile::FILE_NAMES.iter().any(|name| found.file_name() == *name);
            if KUSTOMIZATIONS.iter().chain(&["Chart.yaml"]).any(|name| found.file_name() == *name) {
                let problem =
                    Problem::new(path.span, format!("{file} must be rendered, and `path` applies files as they are"));
                return Err(Box::new(problem.hint("name its folder with `kustomize` or `helm`")));
            }
            if found.file_type().is_file()
                && !is_stack
                && (found.depth() == 0 || ["yaml", "yml", "json"].iter().any(|known| extension == *known))
            {
                let text =
                    shipway_stackfile::read_text(found.path(), MOST_BYTES).map_err(|error| unreadable(&file, error))?;
                objects.extend(self.objects(id, entry, &file, &text));
            }
        }
        Ok(objects)
    }
}

/// The image of each container in an object.
pub fn images(value: &mut Json) -> Vec<&mut String> {
    match value {
        Json::Array(items) => items.iter_mut().flat_map(images).collect(),
        Json::Object(fields) => {
            let (lists, others): (Vec<_>, Vec<_>) =
                fields.iter_mut().partition(|(key, _)| *key == "containers" || *key == "initContainers");
            let containers = lists.into_iter().filter_map(|(_, list)| list.as_array_mut()).flatten();
            let own = containers.filter_map(|container| {
                if let Json::String(image) = container.get_mut("image")? { Some(image) } else { None }
            });
            own.chain(others.into_iter().flat_map(|(_, field)| images(field))).collect()
        }
        _ => Vec::new(),
    }
}

/// If `path` is manifests and no stack, the key of a manifests entry that reads it.
pub fn recognize(path: &Path) -> Option<&'static str> {
    if !path.is_dir() {
        let text = shipway_stackfile::read_text(path, MOST_BYTES).ok()?;
        let starts_object = |line: &str| line.trim_start_matches('\u{feff}').starts_with("apiVersion:");
        let first = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(|line| line.trim_start_matches("---").trim())
            .find(|line| !line.is_empty() && !line.starts_with('#'));
        let is_json = first.is_some_and(|line| line.starts_with('{')) && text.contains("apiVersion");
        return (is_json || text.lines().any(starts_object)).then_some("path");
    }
    let has = |names: &[&str]| names.iter().any(|name| path.join(name).exists());
    match () {
        () if has(&shipway_stackfile::FILE_NAMES) => None,
        () if has(&KUSTOMIZATIONS) => Some("kustomize"),
        () if has(&["Chart.yaml"]) => Some("helm"),
        () => Some("path"),
    }
}

/// The entry that a secret of this name was set aside from, if it is text of a Secret among manifests.
pub fn entry_of_secret(name: &str) -> Option<OpId> {
    let id = OpId::from(name);
    (id.kind() == Some(Kind::Manifests) && !id.is_entry()).then(|| id.entry_id())
}

#[cfg(test)]
mod tests;
