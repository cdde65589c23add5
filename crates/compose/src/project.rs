//! Which files make a project, and what it is called.

use std::path::{Path, PathBuf};

use shipway_dotenv::interpolate;
use shipway_schema::SourceId;
use shipway_yaml::Node;

use crate::limits::LIMITS;
use crate::variables::{PROJECT_NAME, Scope, read_file};

/// The names that a Compose file is looked for under, in order.
pub const FILE_NAMES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];

/// Those that `COMPOSE_FILE` lists, or else the Compose file in `folder` and its override file.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let in_dotenv = || {
        read_file(&folder.join(".env"), &Scope::new())
            .ok()?
            .into_iter()
            .rfind(|variable| variable.name == "COMPOSE_FILE")
    };
    if let Some(listed) =
        std::env::var("COMPOSE_FILE").ok().or_else(|| Some(in_dotenv()?.value)).filter(|listed| !listed.is_empty())
    {
        return listed.split(':').map(|file| folder.join(file)).collect();
    }
    let first = |names: [String; 4]| names.into_iter().map(|name| folder.join(name)).find(|path| path.is_file());
    let main = first(FILE_NAMES.map(str::to_owned));
    let over = first(FILE_NAMES.map(|name| name.replace(".y", ".override.y"))).filter(|_| main.is_some());
    main.into_iter().chain(over).collect()
}

/// Whether a file is a Compose file: by its name, or as one with services and no stack's name, or with keys that only Compose has.
pub fn is_compose(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let text = shipway_stackfile::read_text(path, shipway_stackfile::MOST_BYTES).unwrap_or_default();
    let has = |key: &str| text.trim_start_matches('\u{feff}').lines().any(|line| line.starts_with(key));
    let has_its_keys = text.lines().any(|line| {
        ["environment:", "depends_on:", "restart:", "container_name:"]
            .iter()
            .any(|key| line.trim_start().starts_with(key))
    });
    path.is_file()
        && !name.contains("shipway")
        && (name.contains("compose") || (has("services:") || has("include:")) && (!has("name:") || has_its_keys))
}

fn documents(file: &Path) -> Option<Vec<Node>> {
    let text = shipway_stackfile::read_text(file, shipway_stackfile::MOST_BYTES).ok()?;
    shipway_yaml::parse(text.trim_start_matches('\u{feff}'), SourceId::NONE, LIMITS, &mut Vec::new())
}

/// Whether a file is YAML, whatever other mistakes it has.
pub fn is_readable(file: &Path) -> bool {
    documents(file).is_some()
}

/// It is a variable in all files, so it is read before them. Their mistakes are reported when they are read for good.
pub(crate) fn name(files: &[PathBuf], folder: &Path, scope: &Scope) -> String {
    let mut lookup = |name: &str| Some(scope.get(name)?.value.clone());
    let given = lookup(PROJECT_NAME).filter(|name| !name.is_empty());
    let documents = files.iter().filter_map(|file| documents(file)).flatten();
    let written = documents
        .filter_map(|document| interpolate(document.get("name")?.text()?, &mut lookup).ok())
        .filter(|name| !name.is_empty());
    let name = given
        .or(written.last())
        .unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into_owned());
    name.to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "")
        .trim_start_matches(['_', '-'])
        .to_owned()
}
