//! Refuses what Compose refuses within a service's keys, which would otherwise read as if it were not there.

use shipway_schema::{Json, nearest};

use crate::{fields, is_true, items, text};

const FLAGS: [&str; 9] =
    ["init", "privileged", "read_only", "tty", "stdin_open", "required", "restart", "disable", "create_host_path"];

fn flag(key: &str, value: &Json) -> Result<(), String> {
    let is_false = ["false", "no", "n", "off"].contains(&text(value).to_lowercase().as_str());
    if value.is_null() || is_true(value) || is_false { Ok(()) } else { Err(format!("`{key}` is true or false")) }
}

fn record(value: &Json, known: &[&str]) -> Result<(), String> {
    if !value.is_object() {
        return Err(format!("write a map with the keys {}", known.join(", ")));
    }
    fields(value).try_for_each(|(key, field)| match nearest(key, known.iter().copied()) {
        _ if known.contains(&key.as_str()) => {
            if FLAGS.contains(&key.as_str()) {
                flag(key, field)
            } else {
                Ok(())
            }
        }
        Some(near) => Err(format!("there is no key {key:?}; did you mean {near:?}?")),
        None => Err(format!("there is no key {key:?}; choose from: {}", known.join(", "))),
    })
}

fn one_of(value: Option<&Json>, what: &str, known: &[&str]) -> Result<(), String> {
    if value.is_none_or(|value| known.contains(&text(value))) {
        Ok(())
    } else {
        Err(format!("{what} is one of {}", known.join(", ")))
    }
}

/// `value` is in its long form.
pub(crate) fn check(key: &str, value: &Json) -> Result<(), String> {
    let each = |known: &[&str]| items(value).iter().try_for_each(|item| record(item, known));
    match key {
        _ if value.is_null() => Ok(()),
        "init" | "privileged" | "read_only" | "tty" | "stdin_open" => flag(key, value),
        "environment" | "labels" | "sysctls" if fields(value).any(|(_, value)| value.is_array()) => {
            Err("a value is text, and not a list".into())
        }
        "deploy" if !value.is_object() => Err("write a map".into()),
        "ports" => each(&["target", "published", "host_ip", "protocol", "mode", "name", "app_protocol"]),
        "env_file" => each(&["path", "required", "format"]),
        "volumes" => {
            each(&["type", "source", "target", "read_only", "bind", "volume", "tmpfs", "image", "consistency"])
        }
        "healthcheck" => {
            record(value, &["test", "interval", "timeout", "retries", "start_period", "start_interval", "disable"])?;
            one_of(items(&value["test"]).first(), "the first word of `test`", &["CMD", "CMD-SHELL", "NONE"])
        }
        "depends_on" => fields(value).try_for_each(|(_, how)| {
            record(how, &["condition", "required", "restart"])?;
            one_of(
                how.get("condition"),
                "a condition",
                &["service_started", "service_healthy", "service_completed_successfully"],
            )
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn slip_within_a_key_is_refused() {
        let slips = json!([
        ["networks", "back"], ["depends_on", "db"], ["deploy", "3"], ["read_only", "ture"], ["environment", { "A": ["1"] }],
        ["volumes", ["./a:/a:r0"]], ["volumes", [{ "target": "/a", "readonly": "true" }]], ["ports", [{ "target": "80", "publised": "81" }]],
        ["healthcheck", { "test": ["curl"] }], ["healthcheck", { "tset": "true" }], ["depends_on", { "db": { "condition": "healthy" } }],
        ]);
        for slip in items(&slips) {
            let read = crate::forms::long_form(text(&slip[0]), &slip[1], "/".as_ref())
                .and_then(|long| check(text(&slip[0]), &long));
            assert!(read.is_err(), "{slip}");
        }
    }
}
