//! Reads Compose files, and gives the stack that they come to on a target.
//!
//! [`read`] gives the model that `docker compose config` would print, with every scalar as text. [`translate`] turns
//! that into a stack file's document whose places are in the Compose files.

mod cluster;
mod forms;
mod load;
mod merge;
mod service;
mod translate;
mod variables;

use std::path::{Path, PathBuf};

use shipway_schema::Json;

pub use load::{Model, read};
pub use translate::{Translation, translate};

/// The names that a Compose file is looked for under, in order.
pub const FILE_NAMES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];

/// The Compose file in `folder`, and its override file if it has one.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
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

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn fields(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

fn is_true(value: &Json) -> bool {
    ["true", "yes", "y", "on"].contains(&text(value).to_lowercase().as_str())
}
