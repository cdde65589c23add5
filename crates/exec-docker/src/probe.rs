//! Asks a service whether it is ready, from outside, so that its image needs no shell.
//!
//! Probes go to the container's own address: a published port accepts connections before the app listens. Where that
//! address cannot be reached from here, as with Docker Desktop or a remote engine, they go through a prober container.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::pin::Pin;
use std::time::Duration;

use bollard::exec::StartExecResults;
use bollard::models::{ContainerCreateBody, EndpointSettings, ExecConfig};
use futures::{StreamExt, TryStreamExt};
use shipway_exec::{Error, Result, Run, Tunnel};
use shipway_ops::lines::{Tail, lines};
use shipway_schema::spec::ProbeSpec;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::io::StreamReader;

use crate::engine::{DockerResult, Engine};
use crate::names::role;

const PROBER_IMAGE: &str = "busybox:1.37";
/// How long one probe may take.
const PATIENCE: Duration = Duration::from_secs(5);

type Output =
    Pin<Box<dyn futures::Stream<Item = Result<bollard::container::LogOutput, bollard::errors::Error>> + Send>>;

/// Ready, or why not.
type Verdict = Result<(), String>;

impl Engine {
    /// Probes until the service is ready. `why_not` holds the last answer meanwhile.
    pub async fn await_probe(
        &self,
        probe: &ProbeSpec,
        container: &str,
        address: Ipv4Addr,
        why_not: &mut String,
        run: &Run<'_>,
    ) -> Result<()> {
        let prober = if matches!(probe, ProbeSpec::Exec(_)) { None } else { self.prober(run).await?.as_deref() };
        let is_cheap = prober.is_none() && !matches!(probe, ProbeSpec::Exec(_));
        let mut pause = Duration::from_millis(if is_cheap { 5 } else { 50 });
        loop {
            let verdict = tokio::time::timeout(PATIENCE, self.probe(probe, container, address, prober)).await;
            match verdict
                .unwrap_or_else(|_| Ok(Err(format!("its probe gave no answer within {} s", PATIENCE.as_secs()))))?
            {
                Ok(()) => return Ok(()),
                Err(why) if why == *why_not => {}
                Err(why) => {
                    run.progress(format!("not ready: {why}"));
                    *why_not = why;
                }
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(Duration::from_millis(if is_cheap { 200 } else { 500 }));
        }
    }

    async fn probe(
        &self,
        probe: &ProbeSpec,
        container: &str,
        address: Ipv4Addr,
        prober: Option<&str>,
    ) -> Result<Verdict> {
        let (port, path) = match probe {
            ProbeSpec::Exec(words) => {
                return self.run_check(container, words.iter().map(|word| word.expose().to_owned()).collect()).await;
            }
            ProbeSpec::Tcp { port } => (*port, None),
            ProbeSpec::Http { port, path } => (*port, Some(path.as_str())),
        };
        let (target, closed) = (SocketAddr::from((address, port)), format!("port {port} accepts no connection"));
        let connect = ["nc", "-w", "4", &address.to_string(), &port.to_string()].map(str::to_owned).to_vec();
        Ok(match (prober, path) {
            (None, _) => match (TcpStream::connect(target).await, path) {
                (Ok(stream), Some(path)) => {
                    let (reader, writer) = stream.into_split();
                    get(reader, writer, target, path).await
                }
                (Ok(_), None) => Ok(()),
                (Err(_), _) => Err(closed),
            },
            (Some(prober), None) => {
                self.run_check(prober, [connect, vec!["-e".into(), "true".into()]].concat()).await?.map_err(|_| closed)
            }
            (Some(prober), Some(path)) => {
                let config = ExecConfig {
                    attach_stdin: Some(true),
                    attach_stdout: Some(true),
                    cmd: Some(connect),
                    ..Default::default()
                };
                let (_, output, input) = self.attach(prober, config).await.cannot("run the prober")?;
                let output = output.map_ok(bollard::container::LogOutput::into_bytes).map_err(std::io::Error::other);
                get(StreamReader::new(output), input, target, path).await
            }
        })
    }

    /// Connects to an address in the deployment's network, directly or through the prober.
    pub async fn dial(&self, address: SocketAddr, run: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        let Some(prober) = self.prober(run).await? else {
            let stream = shipway_exec::ResultExt::cannot(TcpStream::connect(address).await, "connect")?;
            shipway_exec::ResultExt::cannot(stream.set_nodelay(true), "connect")?;
            return Ok(Box::new(stream));
        };
        let command = vec!["nc".to_owned(), address.ip().to_string(), address.port().to_string()];
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            cmd: Some(command),
            ..Default::default()
        };
        let (_, output, input) = self.attach(prober, config).await.cannot("run the prober")?;
        let output = output.map_ok(bollard::container::LogOutput::into_bytes).map_err(std::io::Error::other);
        Ok(Box::new(tokio::io::join(StreamReader::new(output), input)))
    }

    /// Starts a command in a container. Gives its ID, its output and its input.
    pub async fn attach(
        &self,
        container: &str,
        config: ExecConfig,
    ) -> Result<(String, Output, Pin<Box<dyn AsyncWrite + Send>>), bollard::errors::Error> {
        let options = bollard::exec::StartExecOptions { tty: config.tty.unwrap_or_default(), ..Default::default() };
        let id = self.docker.create_exec(container, config).await?.id;
        match self.docker.start_exec(&id, Some(options)).await? {
            StartExecResults::Attached { output, input } => Ok((id, output, input)),
            StartExecResults::Detached => Err(std::io::Error::other("the engine did not attach").into()),
        }
    }

    async fn run_check(&self, container: &str, command: Vec<String>) -> Result<Verdict> {
        let config = ExecConfig {
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            cmd: Some(command),
            ..Default::default()
        };
        // A container that has just exited refuses the command. The one who waits for it reports that better.
        let Ok((id, output, _input)) = self.attach(container, config).await else {
            return Ok(Err("its probe cannot be run".into()));
        };
        let mut output = std::pin::pin!(lines(output.map(|chunk| chunk.cannot("read a probe's output"))));
        let mut tail = Tail::default();
        while let Some(Ok(line)) = output.next().await {
            if !line.trim().is_empty() {
                tail.push(line);
            }
        }
        let said = tail.lines().join("; ");
        match exec_exit_code(&self.docker, &id).await? {
            0 => Ok(Ok(())),
            _ if said.starts_with("OCI runtime exec failed")
                && ["not found", "no such file", "permission denied"].iter().any(|sign| said.contains(sign)) =>
            {
                Err(Error::failed(format!("a probe cannot be run: {said}"))
                    .hint("`exec` needs its program in the image; `http` and `tcp` need none"))
            }
            code => {
                Ok(Err(format!("its probe exited with code {code}{}{said}", if said.is_empty() { "" } else { ": " })))
            }
        }
    }

    /// The prober's ID, or `None` where containers can be reached from here.
    async fn prober(&self, run: &Run<'_>) -> Result<&Option<String>> {
        let ensure = async {
            let gateway = self.observed().network.as_ref().and_then(|network| network.gateway);
            // The network's gateway is an address of this machine only if the engine's bridges are.
            let is_here = self.info.name.as_deref() == gethostname::gethostname().to_str()
                && gateway.is_some_and(|gateway| UdpSocket::bind((gateway, 0)).is_ok());
            if is_here && std::env::var("SHIPWAY_DOCKER_PROBE").as_deref() != Ok("relay") {
                Ok(None)
            } else {
                self.start_prober(run).await.map(Some)
            }
        };
        self.prober.get_or_try_init(|| ensure).await
    }

    async fn start_prober(&self, run: &Run<'_>) -> Result<String> {
        let found = self.observed().with_role(role::PROBER).cloned();
        match found {
            Some(prober) if prober.is_up() && prober.address.is_some() => return Ok(prober.id),
            Some(prober) => self.remove(&prober.id).await?,
            None => {}
        }
        let image = self.find_or_pull(PROBER_IMAGE, run).await.map_err(|error| {
            error.note("It reaches services where their addresses cannot be reached from this machine.")
        })?;
        let mut body = ContainerCreateBody {
            image: Some(image),
            cmd: Some(vec!["sleep".into(), i32::MAX.to_string()]),
            user: Some("65534".into()),
            stop_signal: Some("SIGKILL".into()),
            labels: Some(self.names.labels(role::PROBER)),
            ..Default::default()
        };
        self.join_network(&mut body, EndpointSettings::default());
        let id = self.create(&self.names.own(role::PROBER), body).await.cannot("create the prober")?;
        self.start(&id).await.cannot("start the prober")?;
        Ok(id)
    }
}

/// The engine may end a command's output a moment before it knows its exit code.
pub(crate) async fn exec_exit_code(docker: &bollard::Docker, id: &str) -> Result<i64> {
    loop {
        match docker.inspect_exec(id).await.unless(404).cannot("learn how a command ended")? {
            Some(state) if state.running == Some(true) => tokio::time::sleep(Duration::from_millis(10)).await,
            state => return Ok(state.and_then(|state| state.exit_code).unwrap_or(126)),
        }
    }
}

/// As on Kubernetes, a status from 200 to 399 is ready, and the `Host` is the container's address.
async fn get(
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    target: SocketAddr,
    path: &str,
) -> Verdict {
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: {target}\r\nUser-Agent: shipway-probe\r\nAccept: */*\r\nConnection: close\r\n\r\n"
    );
    let mut start = [0; "HTTP/1.1 200".len()];
    let exchange = async {
        writer.write_all(request.as_bytes()).await.and(writer.flush().await).and(reader.read_exact(&mut start).await)
    };
    exchange.await.map_err(|_| format!("GET {path} on port {} got no answer", target.port()))?;
    // Closing with the answer unread would reset the connection, which many servers log as an error.
    drop(
        tokio::time::timeout(
            Duration::from_millis(20),
            tokio::io::copy(&mut reader.take(1 << 16), &mut tokio::io::sink()),
        )
        .await,
    );
    match str::from_utf8(&start)
        .ok()
        .and_then(|line| line.strip_prefix("HTTP/")?.split(' ').nth(1)?.parse::<u16>().ok())
    {
        Some(200..400) => Ok(()),
        Some(status) => Err(format!("GET {path} gave {status}")),
        None => Err(format!("port {} does not speak HTTP", target.port())),
    }
}
