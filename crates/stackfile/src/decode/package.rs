//! The packages that a stack builds on.

use shipway_schema::package::Dependency;
use shipway_schema::{Name, Span};
use shipway_yaml::Node;

use super::reader::{Reader, verbatim};
use super::targets::Targets;

/// In the order written.
pub(crate) fn packages(reader: &mut Reader<'_>, targets: Targets<'_>, stack: &Node) -> Vec<(Name, Dependency)> {
    let mut packages = Vec::new();
    for (key, node) in reader.section(stack, "packages") {
        let name = reader.name(key, key.span);
        let Some(dependency) = dependency(reader, node, key.span) else { continue };
        if targets.include(reader, node)
            && let Some(name) = name
        {
            packages.push((name, dependency));
        }
    }
    packages
}

fn dependency(reader: &mut Reader<'_>, node: &Node, name_span: Span) -> Option<Dependency> {
    reader.map(node)?;
    let parameters = reader.named(node, "parameters", Reader::template);
    let trusted = reader.flag(node, "trusted");
    let key = reader.text_at(node, "key");
    // The override is read with the package, whose entries and parameters it refers to.
    let changes = reader.map_at(node, "override");
    let from = reader.required_text(node, "from", "a package", "oci://registry.example.com/app:1.0.0")?;
    Some(Dependency {
        from,
        parameters,
        trusted,
        key,
        override_at: changes.map(|changes| changes.span),
        override_data: changes.map(verbatim),
        span: name_span,
    })
}
