//! The executor that docs/guides/write-an-executor.md builds, with its test.

#![allow(clippy::unwrap_used)]

use schemars::JsonSchema;
use serde::Deserialize;
use shipway_exec::{Action, Executor, OneOff, Output, Outputs, Preview, Result, Run, Text, async_trait};

pub struct RedisKeyExecutor;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The server's `host` output.
    host: String,
    password: Text,
    key: String,
    value: Text,
}

/// Runs a shell script beside the server. The user's text reaches it in variables, so it stays text.
fn redis(spec: &Spec, script: &str) -> OneOff {
    OneOff::new("redis:8")
        .entrypoint(["sh", "-c", script])
        .env("HOST", &spec.host)
        .env("KEY", &spec.key)
        .env("REDISCLI_AUTH", &spec.password)
}

const GET: &str = r#"redis-cli -e -h "$HOST" GET "$KEY" > "$SHIPWAY_RESULT""#;
const SET: &str = r#"redis-cli -e -h "$HOST" -x SET "$KEY" < "$SHIPWAY_REQUEST""#;
const DEL: &str = r#"redis-cli -e -h "$HOST" DEL "$KEY""#;

fn outputs(spec: &Spec) -> Outputs {
    [("key".into(), Output::plain(spec.key.as_str()))].into()
}

#[async_trait]
impl Executor for RedisKeyExecutor {
    type Spec = Spec;
    const OP_TYPE: &'static str = "redis-key";
    const OUTPUTS: &'static [&'static str] = &["key"];
    const STAYS_INSIDE: bool = true;

    async fn preview(&self, spec: &Spec, run: &Run<'_>) -> Result<Preview> {
        if !run.was_deployed() {
            return Ok(Preview::new(Action::Create));
        }
        if !run.is_unchanged() {
            return Ok(Preview::new(Action::Update).details(run.differences()));
        }
        let stored = run.container(redis(spec, GET).with_result()).await?.result;
        if stored == format!("{}\n", spec.value.expose()).as_bytes() {
            Ok(Preview::unchanged(outputs(spec)))
        } else {
            Ok(Preview::new(Action::Update).details(["its value was changed by hand"]))
        }
    }

    async fn execute(&self, spec: &Spec, run: &Run<'_>) -> Result<Outputs> {
        run.container(redis(spec, SET).request(&spec.value)).await?;
        let is_another_key = |earlier: &Spec| earlier.host != spec.host || earlier.key != spec.key;
        if let Some(applied) = run.recorded_spec().filter(is_another_key) {
            self.delete(&applied, run).await?;
        }
        // A spec that failed may name a host that never existed.
        if let Some(failed) = run.attempted_spec().filter(is_another_key)
            && let Err(error) = self.delete(&failed, run).await
        {
            run.warn(format!("the key {} may be left in {}", failed.key, failed.host), &error.log);
        }
        Ok(outputs(spec))
    }

    async fn delete(&self, spec: &Spec, run: &Run<'_>) -> Result<()> {
        run.container(redis(spec, DEL)).await?;
        Ok(())
    }
}

#[test]
fn the_guide_shows_this_very_code() {
    let guide = include_str!("../../../docs/guides/write-an-executor.md");
    let blocks: Vec<_> = guide.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let missing: Vec<_> = blocks.iter().filter(|block| !include_str!("guide.rs").contains(**block)).collect();
    assert_eq!((blocks.len(), missing), (4, Vec::new()));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::{Arc, Mutex};

    use serde_json::json;
    use shipway_conformance::executor::{Bench, Cases, FakeInside, SECRET, check_on};

    use super::*;

    #[test]
    fn conforms() {
        let keys = Arc::new(Mutex::new(BTreeMap::new()));
        let server = Arc::clone(&keys);
        let inside = FakeInside::default().containers(move |container| {
            let mut keys = server.lock().unwrap();
            let key = container.env["KEY"].clone();
            let value = match container.command[2].as_str() {
                SET => keys.insert(key, container.request.clone()),
                DEL => keys.remove(&key),
                _ => keys.get(&key).cloned(),
            };
            Ok(value.unwrap_or_default() + "\n")
        });
        let spec = |key, value| json!({ "host": "cache", "password": SECRET, "key": key, "value": value });
        let specs = [spec("motd", "hello"), spec("motd", SECRET), spec("banner", "hello")];
        let world = || format!("{:?}", keys.lock().unwrap());
        let bench = Bench::new(RedisKeyExecutor).inside(inside);
        assert_eq!(check_on(bench, Cases { specs: &specs, world: &world }), Ok(()));
    }
}
