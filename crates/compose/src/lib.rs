//! Reads Compose files, and gives the stack that they come to on a target.
//!
//! [`read`] gives the model that `docker compose config` would print, with every scalar as text. [`translate`] turns
//! that into a stack file's document whose places are in the Compose files.

mod cluster;
mod draft;
mod engine;
mod forms;
mod keys;
mod limits;
mod load;
mod merge;
mod project;
mod report;
mod service;
mod shapes;
mod survey;
mod translate;
mod values;
mod variables;

use shipway_schema::Json;

pub use load::{Model, read};
pub use project::{FILE_NAMES, files_in, is_compose, is_readable};
pub use translate::{Translation, translate};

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
