//! Repeats a probe until it passes, and opens connections by the same route.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::models::ExecConfig;
use futures::{StreamExt, TryStreamExt};
use shipway_exec::{Error, Result, ResultExt, Run, Tunnel};
use shipway_ops::lines::{Tail, lines};
use shipway_schema::spec::ProbeSpec;
use tokio::net::TcpStream;
use tokio_util::io::StreamReader;

use crate::engine::execs::{Attached, Execs};
use crate::engine::refusal::Refusal;
use crate::engine::result::failure;
use crate::probe::answer::{NotReady, ProbeAnswer};
use crate::probe::prober::{Prober, Route};
use crate::probe::{direct, http};

/// How long one probe may take.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause between two probes, which grows by a quarter each time.
struct Pace {
    first: Duration,
    longest: Duration,
}

const DIRECT_PACE: Pace = Pace { first: Duration::from_millis(5), longest: Duration::from_millis(200) };
/// A command costs the engine far more than a connection does.
const COMMAND_PACE: Pace = Pace { first: Duration::from_millis(50), longest: Duration::from_millis(500) };

/// What is probed.
#[derive(Clone, Copy)]
pub(crate) struct ProbeTarget<'a> {
    pub container: &'a str,
    pub address: Ipv4Addr,
}

pub(crate) struct Probes {
    pub execs: Arc<Execs>,
    pub prober: Prober,
}

impl Probes {
    /// Probes until the service is ready. `last` holds the last answer meanwhile, for a caller that gives up.
    pub async fn await_ready(
        &self,
        probe: &ProbeSpec,
        target: ProbeTarget<'_>,
        last: &mut Option<NotReady>,
        run: &Run<'_>,
    ) -> Result<()> {
        let is_command = matches!(probe, ProbeSpec::Exec(_));
        let route = if is_command { &Route::Direct } else { self.prober.route(run).await? };
        let pace = if is_command || matches!(route, Route::Prober(_)) { COMMAND_PACE } else { DIRECT_PACE };
        let mut pause = pace.first;
        loop {
            let answer = match tokio::time::timeout(PROBE_TIMEOUT, self.ask(probe, target, route)).await {
                Ok(answer) => answer?,
                Err(_) => NotReady::TimedOut(PROBE_TIMEOUT).into(),
            };
            let ProbeAnswer::NotReady(cause) = answer else { return Ok(()) };
            if last.as_ref() != Some(&cause) {
                run.progress(format!("not ready: {cause}"));
                *last = Some(cause);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(pace.longest);
        }
    }

    /// Connects to an address in the deployment's network.
    pub async fn dial(&self, address: SocketAddr, run: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        match self.prober.route(run).await? {
            Route::Direct => {
                let stream = TcpStream::connect(address).await.cannot("connect")?;
                stream.set_nodelay(true).cannot("connect")?;
                Ok(Box::new(stream))
            }
            Route::Prober(prober) => {
                self.relay(prober, vec!["nc".to_owned(), address.ip().to_string(), address.port().to_string()]).await
            }
        }
    }

    async fn ask(&self, probe: &ProbeSpec, target: ProbeTarget<'_>, route: &Route) -> Result<ProbeAnswer> {
        let at = |port: &u16| SocketAddr::from((target.address, *port));
        match (probe, route) {
            (ProbeSpec::Exec(words), _) => {
                self.run_command(target.container, words.iter().map(|word| word.expose().to_owned()).collect()).await
            }
            (ProbeSpec::Tcp { port }, Route::Direct) => Ok(direct::connect(at(port)).await),
            (ProbeSpec::Http { port, path }, Route::Direct) => Ok(direct::get(at(port), path).await),
            (ProbeSpec::Tcp { port }, Route::Prober(prober)) => {
                let mut command = connect_command(at(port));
                command.extend(["-e".to_owned(), "true".to_owned()]);
                Ok(match self.run_command(prober, command).await? {
                    ProbeAnswer::Ready => ProbeAnswer::Ready,
                    ProbeAnswer::NotReady(_) => NotReady::PortClosed(*port).into(),
                })
            }
            (ProbeSpec::Http { port, path }, Route::Prober(prober)) => {
                let stream = self.relay(prober, connect_command(at(port))).await?;
                Ok(http::get(stream, at(port), path).await)
            }
        }
    }

    /// The input and output of `command` in the prober, as one stream.
    async fn relay(&self, prober: &str, command: Vec<String>) -> Result<Box<dyn Tunnel>> {
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            cmd: Some(command),
            ..Default::default()
        };
        let attached = self.execs.start(prober, config).await.map_err(|error| failure(error, "run the prober"))?;
        let output = attached.output.map_ok(LogOutput::into_bytes).map_err(std::io::Error::other);
        Ok(Box::new(tokio::io::join(StreamReader::new(output), attached.input)))
    }

    async fn run_command(&self, container: &str, command: Vec<String>) -> Result<ProbeAnswer> {
        let config = ExecConfig {
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            cmd: Some(command),
            ..Default::default()
        };
        // A container that has just exited refuses the command. The one who waits for it reports that better.
        let Ok(Attached { id, output, input: _input }) = self.execs.start(container, config).await else {
            return Ok(NotReady::CommandRefused.into());
        };
        let chunks = output.map_err(|error| failure(error, "read a probe's output"));
        let mut lines = std::pin::pin!(lines(chunks));
        let mut tail = Tail::default();
        while let Some(Ok(line)) = lines.next().await {
            if !line.trim().is_empty() {
                tail.push(line);
            }
        }
        let output = tail.lines().join("; ");
        let code = self.execs.exit_code(&id).await?;
        if code == 0 {
            return Ok(ProbeAnswer::Ready);
        }
        if Refusal::of_command(&output) == Refusal::ProgramUnusable {
            return Err(Error::failed(format!("a probe cannot be run: {output}"))
                .hint("`exec` needs its program in the image; `http` and `tcp` need none"));
        }
        Ok(NotReady::CommandFailed { code, output }.into())
    }
}

/// It gives up by itself, before [`PROBE_TIMEOUT`] is over.
fn connect_command(target: SocketAddr) -> Vec<String> {
    ["nc", "-w", "4", &target.ip().to_string(), &target.port().to_string()].map(str::to_owned).to_vec()
}
