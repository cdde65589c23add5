//! With `substitute`, a reference passes through Helm or Kustomize as text, and is filled in afterwards. If the tool
//! encodes or hashes that text, nothing is left to fill in, and a password would be made from the reference's spelling.

use shipway_schema::SourceId;
use shipway_yaml::{Node, Value};

use crate::objects::LIMITS;

/// What a reference may start with. Any other `${a.b}` stays text.
pub(crate) const KINDS: [&str; 7] =
    ["resources", "services", "secrets", "parameters", "environment", "packages", "ops"];
/// It stands for `${`. It has both cases and nothing to escape, so that changing the case and escaping both show.
const MARK: &str = "Marked7q";

fn starts() -> impl Iterator<Item = String> {
    KINDS.into_iter().map(|kind| format!("${{{kind}."))
}

/// The first reference in `text`.
pub(crate) fn find(text: &str) -> Option<&str> {
    let rest = &text[starts().filter_map(|start| text.find(&start)).min()?..];
    let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"${._-|".contains(c))?;
    rest[length..].starts_with('}').then(|| &rest[..=length])
}

/// `text` with each reference spelled otherwise.
pub(crate) fn marked(text: &str) -> String {
    starts().fold(text.to_owned(), |text, start| text.replace(&start, &start.replace("${", MARK)))
}

/// The first template whose output depends on the references' spelling other than by holding it. `marked` is what the
/// chart gave for values that went through [`marked`].
pub(crate) fn altered_in<'t>(rendered: &'t str, marked: &str) -> Option<&'t str> {
    let marked = marked.replace(MARK, "${");
    let parse = |text: &str| shipway_yaml::parse(text, SourceId::NONE, LIMITS, &mut Vec::new()).unwrap_or_default();
    let mut others = marked.split("\n---\n");
    let altered = rendered.split("\n---\n").find(|one| {
        let other = others.next().unwrap_or_default();
        *one != other && !are_same(&parse(one), &parse(other), false)
    });
    altered.map(|document| document.lines().find_map(|line| line.strip_prefix("# Source: ")).unwrap_or("the chart"))
}

/// A checksum in a label or an annotation only restarts pods, so that may differ.
fn are_same(ones: &[Node], others: &[Node], is_metadata: bool) -> bool {
    let is_checksum = |text: &str| is_metadata && text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_same = |(one, other): (&Node, &Node)| match (&one.value, &other.value) {
        (Value::Scalar { text: one, .. }, Value::Scalar { text: other, .. }) => {
            one == other || is_checksum(one) && is_checksum(other)
        }
        (Value::Null { .. }, Value::Null { .. }) => true,
        (Value::List(ones), Value::List(others)) => are_same(ones, others, false),
        (Value::Map(ones), Value::Map(others)) => {
            ones.len() == others.len()
                && ones.iter().zip(others.iter()).all(|((key, one), (same, other))| {
                    let is_metadata = is_metadata || ["labels", "annotations"].contains(&&***key);
                    **key == **same && are_same(std::slice::from_ref(one), std::slice::from_ref(other), is_metadata)
                })
        }
        _ => false,
    };
    ones.len() == others.len() && ones.iter().zip(others).all(is_same)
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
            let [plain, marked] = [reference.to_owned(), marked(reference)].map(|text| chart("data", &filter(&text)));
            assert_eq!(altered_in(&plain, &marked), Some("app/b.yaml"));
        }
    }

    #[test]
    fn a_reference_is_found_with_nothing_around_it() {
        assert_eq!(find("user:${secrets.admin|url}@host"), Some("${secrets.admin|url}"));
        assert_eq!(find("${HOME} ${secrets.no end}"), None);
    }
}
