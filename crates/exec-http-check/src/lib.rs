//! The op type `http-check`: asks a URL from this machine until it answers as it should.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use shipway_exec::{Action, Error, Executor, Output, Outputs, Preview, Result, ResultExt, Run, Text, async_trait};

const PATIENCE: Duration = Duration::from_secs(10);
const MOST_BODY: usize = 1 << 20;

pub struct HttpCheck;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// An http:// or https:// URL.
    #[schemars(regex(pattern = "^https?://"))]
    url: Text,
    /// The status that it must give. By default, any from 200 to 299.
    #[schemars(range(min = 100, max = 599))]
    status: Option<u16>,
    /// Text that the first MiB of its body must hold.
    contains: Option<Text>,
    #[serde(default)]
    headers: BTreeMap<String, Text>,
}

/// The URL may hold a secret, so the cause is told without it.
fn answered<T>(result: reqwest::Result<T>) -> Result<T, String> {
    result.map_err(reqwest::Error::without_url).cannot("ask it").map_err(|error| error.message)
}

/// The status, or why it is not as it should be.
async fn ask(client: &reqwest::Client, spec: &Spec) -> Result<u16, String> {
    let mut request = client.get(spec.url.expose());
    for (name, value) in &spec.headers {
        request = request.header(name, value.expose());
    }
    let mut response = answered(request.send().await)?;
    let status = response.status().as_u16();
    if spec.status.map_or(!response.status().is_success(), |wanted| wanted != status) {
        return Err(format!("it gave {status}"));
    }
    let Some(wanted) = &spec.contains else { return Ok(status) };
    let mut body = Vec::new();
    while body.len() < MOST_BODY
        && let Some(chunk) = answered(response.chunk().await)?
    {
        body.extend(chunk);
    }
    if String::from_utf8_lossy(&body).contains(wanted.expose()) {
        Ok(status)
    } else {
        Err(format!("its body lacks \"{wanted}\""))
    }
}

async fn check(spec: &Spec, run: &Run<'_>) -> Result<u16> {
    // A redirect would take the headers, which may be secret, to another host.
    let client = reqwest::Client::builder()
        .timeout(PATIENCE)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .cannot("make an HTTP client")?;
    let deadline = Instant::now() + run.timeout();
    run.release_slot();
    run.interruptible(async {
        loop {
            match ask(&client, spec).await {
                Ok(status) => return Ok(status),
                Err(why) if Instant::now() > deadline => {
                    return Err(Error::failed(format!(
                        "{} did not pass within {} s: {why}",
                        spec.url,
                        run.timeout().as_secs_f64()
                    )));
                }
                Err(why) => run.progress(why),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    })
    .await
}

#[async_trait]
impl Executor for HttpCheck {
    type Spec = Spec;
    const OP_TYPE: &'static str = "http-check";
    const OUTPUTS: &'static [&'static str] = &["status"];

    async fn preview(&self, _: &Spec, run: &Run<'_>) -> Result<Preview> {
        Ok(Preview::from_record(run, Action::Run))
    }

    async fn execute(&self, spec: &Spec, run: &Run<'_>) -> Result<Outputs> {
        Ok([("status".into(), Output::plain(check(spec, run).await?))].into())
    }

    /// It passed once, but what it checks may have been updated since.
    async fn ready(&self, spec: &Spec, run: &Run<'_>) -> Result<()> {
        if run.was_executed() { Ok(()) } else { check(spec, run).await.map(drop) }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use serde_json::json;
    use shipway_conformance::executor::{Cases, SECRET, check};

    #[test]
    fn conforms() {
        shipway_registry::set_up_tls();
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in server.incoming().flatten() {
                drop(client.read(&mut [0; 4096]).and_then(|_| client.write_all(b"HTTP/1.0 200 OK\r\n\r\nall is well")));
            }
        });
        let specs = [json!({ "url": url, "headers": { "token": SECRET } }), json!({ "url": url, "contains": "well" })];
        assert_eq!(check(super::HttpCheck, Cases { specs: &specs, world: &String::new }), Ok(()));
    }
}
