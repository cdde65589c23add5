//! The classes and providers that every stack has. They are stack files themselves.

use shipway_schema::stack::Catalog;
use shipway_schema::{Sources, TargetProfile};

use crate::decode::{self, Reader, Targets};
use crate::document;

/// The name and the text of each.
pub(crate) const BUILT_IN: [(&str, &str); 3] = [
    ("built-in postgres.yaml", include_str!("../builtin/postgres.yaml")),
    ("built-in redis.yaml", include_str!("../builtin/redis.yaml")),
    ("built-in s3.yaml", include_str!("../builtin/s3.yaml")),
];

/// Adds them to `catalog`, and their texts to `sources`.
pub(crate) fn add_to(catalog: &mut Catalog, sources: &mut Sources, targets: &[TargetProfile]) {
    // They have blocks for the standard targets, which this program may lack. That is no mistake of the user's.
    let mut ignored = Vec::new();
    for (name, text) in BUILT_IN {
        let Some(root) = document::parse(name, text, targets, sources, &mut ignored) else { continue };
        let mut reader = Reader::without_parameters("", &mut ignored);
        let decoded = decode::catalog(&mut reader, Targets::none_chosen(targets), &root);
        catalog.classes.extend(decoded.classes);
        catalog.providers.extend(decoded.providers);
    }
}
