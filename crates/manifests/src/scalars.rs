//! Gives a manifest's scalars their types.

use shipway_schema::Json;

/// Whether Kubernetes wants text at `path` of an object of `kind`, so that `no` and `1.10` stay as they were typed.
pub(crate) fn is_text(kind: &str, path: &[String]) -> bool {
    let path: Vec<_> = path.iter().map(String::as_str).collect();
    let in_container = path.iter().any(|step| ["containers", "initContainers"].contains(step));
    match path[..] {
        ["data" | "stringData" | "binaryData", _] => ["ConfigMap", "Secret"].contains(&kind),
        ["spec", "selector", _] => kind == "Service",
        [.., "metadata", "name" | "namespace"]
        | [.., "metadata", "labels" | "annotations", _]
        | [.., "matchLabels" | "nodeSelector", _] => true,
        [.., "env", _, "value"] | [.., "command" | "args", _] | [.., "image"] => in_container,
        _ => false,
    }
}

/// What a scalar with no quotes means to `kubectl`, which reads YAML 1.1.
pub(crate) fn typed(text: &str) -> Json {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => return true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => return false.into(),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => return text.into(),
        _ => {}
    }
    let plain = text.replace('_', "");
    let (sign, digits) =
        plain.strip_prefix('-').map_or((1, plain.strip_prefix('+').unwrap_or(&plain)), |digits| (-1, digits));
    let based = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter().find_map(|(prefix, base)| {
        i64::from_str_radix(digits.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-']))?, base).ok()
    });
    let float = || serde_json::Number::from_f64(plain.parse().ok()?).map(Json::Number);
    based.map(|number| (sign * number).into()).or_else(float).unwrap_or_else(|| text.into())
}
