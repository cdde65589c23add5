//! With `substitute`, a reference passes through Helm or Kustomize as text, and is filled in afterwards. If the tool
//! encodes or hashes that text, nothing is left to fill in, and a password would be made from the reference's spelling.

use shipway_schema::SourceId;
use shipway_yaml::{Node, Value};

use crate::limits::YAML_LIMITS;

/// What a reference may start with. Any other `${a.b}` stays text.
pub(crate) const KINDS: [&str; 7] =
    ["resources", "services", "secrets", "parameters", "environment", "packages", "ops"];
/// It stands for `${`. It has both cases and nothing to escape, so that changing the case and escaping both show.
const MARK: &str = "Marked7q";

/// How a reference of each kind starts, such as `${secrets.`.
fn prefixes() -> impl Iterator<Item = String> {
    KINDS.into_iter().map(|kind| format!("${{{kind}."))
}

/// The first reference in `text`.
pub(crate) fn find(text: &str) -> Option<&str> {
    let start = prefixes().filter_map(|prefix| text.find(&prefix)).min()?;
    let rest = &text[start..];
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"${._-|".contains(c))?;
    rest[end..].starts_with('}').then(|| &rest[..=end])
}

/// `text` with each reference spelled otherwise.
pub(crate) fn marked(text: &str) -> String {
    let mut marked = text.to_owned();
    for prefix in prefixes() {
        marked = marked.replace(&prefix, &prefix.replace("${", MARK));
    }
    marked
}

/// The first template whose output depends on the references' spelling other than by holding it. `marked` is what the
/// chart gave for values that went through [`marked`].
pub(crate) fn altered_in<'t>(rendered: &'t str, marked: &str) -> Option<&'t str> {
    let parse = |text| shipway_yaml::parse(text, SourceId::NONE, YAML_LIMITS, &mut Vec::new()).unwrap_or_default();
    let restored = marked.replace(MARK, "${");
    let mut counterparts = restored.split("\n---\n");
    for document in rendered.split("\n---\n") {
        let counterpart = counterparts.next().unwrap_or_default();
        if document != counterpart && !are_equal(&parse(document), &parse(counterpart)) {
            let template = document.lines().find_map(|line| line.strip_prefix("# Source: "));
            return Some(template.unwrap_or("the chart"));
        }
    }
    None
}

/// Whether two values that both look like checksums count as equal.
#[derive(Clone, Copy, PartialEq)]
enum Checksums {
    MustMatch,
    /// A checksum in a label or an annotation only restarts pods.
    MayDiffer,
}

fn are_equal(ones: &[Node], others: &[Node]) -> bool {
    ones.len() == others.len() && ones.iter().zip(others).all(|(one, other)| is_equal(one, other, Checksums::MustMatch))
}

fn is_equal(one: &Node, other: &Node, checksums: Checksums) -> bool {
    match (&one.value, &other.value) {
        (Value::Null { .. }, Value::Null { .. }) => true,
        (Value::Scalar { text: one, .. }, Value::Scalar { text: other, .. }) => {
            one == other || (checksums == Checksums::MayDiffer && is_checksum(one) && is_checksum(other))
        }
        (Value::List(ones), Value::List(others)) => are_equal(ones, others),
        (Value::Map(ones), Value::Map(others)) if ones.len() == others.len() => {
            ones.iter().zip(others.iter()).all(|((key, one), (other_key, other))| {
                let checksums = match &*key.value {
                    "labels" | "annotations" => Checksums::MayDiffer,
                    _ => checksums,
                };
                key.value == other_key.value && is_equal(one, other, checksums)
            })
        }
        _ => false,
    }
}

fn is_checksum(text: &str) -> bool {
    text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reference_that_comes_out_as_it_went_in_passes() {
        let chart = |field: &str, value: &str| {
            format!("---\nkind: A\n---\n# Source: app/b.yaml\n{field}: {{ key: '{value}' }}\n")
        };
        let reference = "${secrets.admin}";
        assert_eq!(altered_in(&chart("data", reference), &chart("data", &marked(reference))), None);
        assert_eq!(altered_in(&chart("annotations", "0a1b2c3d"), &chart("annotations", "4e5f6a7b")), None);
        assert_eq!(altered_in(&chart("data", "0a1b2c3d"), &chart("data", "4e5f6a7b")), Some("app/b.yaml"));
        let filters: [fn(&str) -> String; 4] = [
            str::to_uppercase,
            |text| text[..8].to_owned(),
            |text| text.replace('$', "$$"),
            |text| text.replace('$', "%24").replace('{', "%7B").replace('}', "%7D"),
        ];
        for filter in filters {
            let plain = chart("data", &filter(reference));
            let marked = chart("data", &filter(&marked(reference)));
            assert_eq!(altered_in(&plain, &marked), Some("app/b.yaml"));
        }
    }

    #[test]
    fn a_reference_is_found_with_nothing_around_it() {
        assert_eq!(find("user:${secrets.admin|url}@host"), Some("${secrets.admin|url}"));
        assert_eq!(find("${HOME} ${secrets.no end}"), None);
    }
}
