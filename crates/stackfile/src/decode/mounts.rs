//! A container's mounts.

use std::collections::BTreeMap;

use shipway_schema::stack::Mount;
use shipway_schema::{Located, Problem};
use shipway_yaml::{Node, Value};

use super::reader::Reader;

/// By their paths in the container.
pub(super) fn mounts(reader: &mut Reader<'_>, container: &Node) -> BTreeMap<String, Located<Mount>> {
    let mut mounts = BTreeMap::new();
    for (key, node) in reader.section(container, "mounts") {
        // The key is read as a value is, since a path may hold a parameter.
        let key_as_value = Node { value: Value::Scalar { text: key.value.clone(), bare: false }, span: key.span };
        let path = reader.parsed(&key_as_value, "a path to mount at", parse_path);
        let mount = mount(reader, node);
        let (Some(path), Some(mount)) = (path, mount) else { continue };
        if mounts.insert(path.value, Located { value: mount, span: key.span }).is_some() {
            reader.report(Problem::new(key.span, "this path is mounted twice").hint("remove one"));
        }
    }
    mounts
}

fn mount(reader: &mut Reader<'_>, node: &Node) -> Option<Mount> {
    let (kind, value) = reader.choice(node, "a mount", &["volume", "file", "text", "secret", "temporary"])?;
    let read_only = reader.flag(node, "readOnly");
    let can_be_so = match kind {
        "volume" => true,
        "temporary" => !read_only,
        _ => read_only,
    };
    if let Some(flag) = node.get("readOnly")
        && !can_be_so
    {
        let problem = Problem::new(flag.span, "only a volume can choose `readOnly`");
        reader.report(problem.hint("a file, text or secret is always read-only, and a temporary folder never"));
    }
    Some(match kind {
        "volume" => Mount::Volume { volume: reader.text(value)?, read_only },
        "file" => Mount::File { file: reader.template(value)? },
        "text" => Mount::Text { text: reader.template(value)? },
        "secret" => Mount::Secret { secret: reader.text(value)? },
        _ => Mount::Temporary { temporary: reader.parsed(value, "a mount", parse_temporary)?.value },
    })
}

fn parse_temporary(text: &str) -> Result<bool, String> {
    if text == "true" { Ok(true) } else { Err("write temporary: true".into()) }
}

fn parse_path(text: &str) -> Result<String, String> {
    let steps: Vec<_> = text.split('/').filter(|step| !["", "."].contains(step)).collect();
    if !text.starts_with('/') || steps.is_empty() || steps.contains(&"..") || text.contains(char::is_control) {
        return Err("write a path in the container, below /, such as /data".into());
    }
    if steps[0] == "shipway" {
        return Err("/shipway is where the runtime config goes; choose another path".into());
    }
    Ok(format!("/{}", steps.join("/")))
}
