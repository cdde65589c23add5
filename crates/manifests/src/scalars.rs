//! What a manifest's scalars mean.

use data_encoding::BASE64;
use shipway_schema::Json;

use crate::images::CONTAINER_LISTS;

/// Whether Kubernetes wants text at `path` of an object of `kind`, so that `no` and `1.10` stay as they were typed.
pub(crate) fn is_text(kind: &str, path: &[String]) -> bool {
    let path: Vec<_> = path.iter().map(String::as_str).collect();
    let in_container = path.iter().any(|step| CONTAINER_LISTS.contains(step));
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
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Json> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    let integer = match text.strip_prefix('-') {
        Some(digits) => unsigned(digits).map(|magnitude| -magnitude),
        None => unsigned(text.strip_prefix('+').unwrap_or(&text)),
    };
    match integer {
        Some(integer) => Some(integer.into()),
        None => serde_json::Number::from_f64(text.parse().ok()?).map(Json::Number),
    }
}

fn unsigned(text: &str) -> Option<i64> {
    const BASES: [(&str, u32); 5] = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    BASES.into_iter().find_map(|(prefix, base)| {
        let digits = text.strip_prefix(prefix)?;
        // `from_str_radix` would take a sign after the prefix.
        if digits.starts_with(['+', '-']) {
            return None;
        }
        i64::from_str_radix(digits, base).ok()
    })
}

/// Gives `None` unless it is base64, on one line or several, of UTF-8 text.
pub(crate) fn decode_base64(encoded: &str) -> Option<String> {
    let bytes = BASE64.decode(encoded.replace(['\r', '\n'], "").as_bytes()).ok()?;
    String::from_utf8(bytes).ok()
}
