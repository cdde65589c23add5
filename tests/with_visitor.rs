//! Shipway with one more op type, `visit`, which tries each way into a deployment and gives what it found.

use schemars::JsonSchema;
use serde::Deserialize;
use shipway_exec::{Action, Executor, OneOff, Output, Outputs, Preview, Result, ResultExt, Run, Text, async_trait};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

struct Visit;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Spec {
    /// The service whose page is fetched through a tunnel to its port 8080.
    service: String,
    /// It runs in a container, and has `text` both in `$TEXT` and as its request.
    script: String,
    #[serde(default)]
    text: Text,
}

async fn fetch(service: &str, run: &Run<'_>) -> Result<String> {
    let mut tunnel = run.tunnel(service, 8080).await?;
    tunnel.write_all(b"GET / HTTP/1.0\r\n\r\n").await.cannot("ask for the page")?;
    let mut response = String::new();
    tunnel.read_to_string(&mut response).await.cannot("read the page")?;
    Ok(response.lines().last().unwrap_or_default().to_owned())
}

#[async_trait]
impl Executor for Visit {
    type Spec = Spec;
    const OP_TYPE: &'static str = "visit";
    const OUTPUTS: &'static [&'static str] = &["page", "output", "result", "place"];
    const STAYS_INSIDE: bool = true;

    async fn preview(&self, _: &Spec, run: &Run<'_>) -> Result<Preview> {
        Ok(Preview::from_record(run, Action::Run))
    }

    async fn execute(&self, spec: &Spec, run: &Run<'_>) -> Result<Outputs> {
        let script = OneOff::new("busybox:1.37").command(["sh", "-c", &spec.script]);
        let done = run.container(script.env("TEXT", &spec.text).request(&spec.text).with_result()).await?;
        let place = run.place();
        Ok(Outputs::from([
            ("page".into(), Output::plain(fetch(&spec.service, run).await?)),
            ("output".into(), Output::plain(done.output)),
            ("result".into(), Output::secret(String::from_utf8_lossy(&done.result))),
            ("place".into(), Output::plain(format!("{} {}", place.target, place.namespace.unwrap_or_default()))),
        ]))
    }
}

fn main() -> std::process::ExitCode {
    shipway::main(shipway::built_in_targets().with_executor(Visit))
}
