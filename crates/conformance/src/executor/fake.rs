//! The inside of a deployment, as a test makes it up.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use shipway_exec::{Ended, Error, Inside, OneOffCall, Place, Result, ResultExt, Run, Text, Tunnel, async_trait};
use tokio::net::TcpStream;

type Answer = dyn Fn(&FakeContainer) -> Result<String> + Send + Sync;

/// Answers `run.container` with a function, and `run.tunnel` with a server that the test has started.
#[derive(Default)]
pub struct FakeInside {
    place: Place,
    answer: Option<Box<Answer>>,
    servers: BTreeMap<(String, u16), SocketAddr>,
}

/// A container that an executor has asked for, with its secrets in plain text.
#[derive(Debug, Clone)]
pub struct FakeContainer {
    pub image: String,
    /// Its entrypoint, if that was set, and then its command.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub request: String,
}

impl FakeInside {
    pub fn place(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// What `answer` gives is both the container's output and its result.
    pub fn containers(self, answer: impl Fn(&FakeContainer) -> Result<String> + Send + Sync + 'static) -> Self {
        Self { answer: Some(Box::new(answer)), ..self }
    }

    /// A tunnel to this port of this service leads to `server`.
    pub fn service(mut self, name: &str, port: u16, server: SocketAddr) -> Self {
        self.servers.insert((name.to_owned(), port), server);
        self
    }
}

#[async_trait]
impl Inside for FakeInside {
    fn place(&self) -> Place {
        self.place.clone()
    }

    async fn one_off(&self, call: &OneOffCall<'_>, _: &Run<'_>) -> Result<Ended> {
        let answer = self.answer.as_ref().ok_or_else(|| Error::failed("this FakeInside was given no `containers`"))?;
        let spec = call.container;
        let exposed = |text: &Text| text.expose().to_owned();
        let container = FakeContainer {
            image: exposed(&spec.image.reference),
            command: spec.entrypoint.iter().chain(&spec.command).flatten().map(exposed).collect(),
            env: spec.env.iter().map(|(name, value)| (name.clone(), exposed(value))).collect(),
            request: call.request.to_owned(),
        };
        let text = answer(&container)?;
        let output: Vec<_> = text.lines().map(str::to_owned).collect();
        Ok(Ended { ending: Ok(output.clone()), result: call.wants_result.then(|| text.into_bytes()), output })
    }

    async fn tunnel(&self, service: &str, port: u16, _: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        let server = self.servers.get(&(service.to_owned(), port));
        let server = server
            .ok_or_else(|| Error::failed(format!("this FakeInside has no service {service} with port {port}")))?;
        Ok(Box::new(TcpStream::connect(server).await.cannot(format!("connect to {server}"))?))
    }
}
