//! Finds the engine as the `docker` command does.

use std::time::{Duration, Instant};

use bollard::errors::Error as DockerError;
use bollard::{API_DEFAULT_VERSION, Docker, context};
use shipway_exec::{Error, Result};
use shipway_registry::config_folder;
use shipway_schema::Digest;

use crate::engine::info::EngineInfo;
use crate::engine::refusal::Refusal;
use crate::engine::result::with_causes;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT_SECONDS: u64 = 120;
/// Engine 20.10.
const OLDEST_API: usize = 41;

const START_DOCKER: &str = "start Docker and try `docker info`; DOCKER_HOST or --context names another engine";
const JOIN_GROUP: &str =
    "join the group that owns the socket, often with `sudo usermod -aG docker $USER`, and log in again";

pub(crate) struct Connected {
    pub docker: Docker,
    pub info: EngineInfo,
}

/// Where an engine is.
struct Location {
    host: String,
    context: Option<String>,
}

/// The engine of the `named` context, or else of `DOCKER_HOST` or the current context.
pub(crate) async fn connect(named: Option<&str>) -> Result<Connected> {
    let location = locate(named)?;
    let host = &location.host;
    let unreachable = |cause: String| Error::failed(format!("cannot reach the Docker engine at {host}: {cause}"));
    let connected = match tokio::time::timeout(CONNECT_TIMEOUT, reach(&location)).await {
        Ok(Ok(connected)) => connected,
        Ok(Err(error)) => {
            let is_forbidden = Refusal::of_connection(&error) == Refusal::SocketForbidden;
            return Err(unreachable(with_causes(&error)).hint(if is_forbidden { JOIN_GROUP } else { START_DOCKER }));
        }
        Err(_) => {
            return Err(unreachable(format!("no answer within {} s", CONNECT_TIMEOUT.as_secs())).hint(START_DOCKER));
        }
    };
    let runs_linux = connected.info.system.os_type.as_deref().is_none_or(|os| os == "linux");
    if !connected.info.has_api(OLDEST_API) || !runs_linux {
        return Err(Error::failed(format!("the engine at {host} is not one that Shipway can use"))
            .hint("it takes Docker Engine 20.10 or newer, running Linux containers"));
    }
    Ok(connected)
}

fn locate(named: Option<&str>) -> Result<Location> {
    if named.is_none() {
        if let Some(host) = std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty()) {
            return Ok(Location { host, context: None });
        }
        if std::env::var_os("DOCKER_CONTEXT").is_none_or(|name| name.is_empty()) {
            check_config()?;
        }
    }
    let Some(name) = named.map(str::to_owned).or_else(context::current_context_name) else {
        return Ok(Location { host: DEFAULT_HOST.to_owned(), context: None });
    };
    let host = context::host_for_context(&name, DEFAULT_HOST).map_err(|_| {
        Error::refused(format!("there is no Docker context {name:?}")).hint("`docker context ls` lists them")
    })?;
    Ok(Location { host, context: Some(name) })
}

/// The config file names the current context. Going on without it would deploy to this machine in that one's place.
fn check_config() -> Result<()> {
    let path = config_folder().join("config.json");
    let text = std::fs::read_to_string(&path).unwrap_or_default();
    match serde_json::from_str::<serde::de::IgnoredAny>(&text) {
        Err(error) if !text.trim().is_empty() => {
            Err(Error::refused(format!("{} is not JSON, at line {}", path.display(), error.line()))
                .hint("mend it, or name the engine with --context"))
        }
        _ => Ok(()),
    }
}

async fn reach(location: &Location) -> Result<Connected, DockerError> {
    let Location { host, context } = location;
    let certificates =
        context.as_ref().map(|name| config_folder().join(format!("contexts/tls/{}/docker", Digest::of(name))));
    let docker = match certificates.filter(|folder| folder.is_dir()) {
        Some(folder) => Docker::connect_with_ssl(
            host,
            &folder.join("key.pem"),
            &folder.join("cert.pem"),
            &folder.join("ca.pem"),
            REQUEST_TIMEOUT_SECONDS,
            API_DEFAULT_VERSION,
        )?,
        None => Docker::connect_with_host(host)?,
    };
    let docker = docker.negotiate_version().await?;
    let system = docker.info().await?;
    let info = EngineInfo {
        host: host.clone(),
        context: context.clone(),
        system,
        read_at: Instant::now(),
        api_minor: docker.client_version().minor_version,
    };
    Ok(Connected { docker, info })
}
