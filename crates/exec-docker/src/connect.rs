//! Finds the engine as the `docker` command does.

use std::time::Duration;

use bollard::models::SystemInfo;
use bollard::{API_DEFAULT_VERSION, Docker, context};
use shipway_exec::{Error, Result, ResultExt};
use shipway_registry::config_folder;
use shipway_schema::Digest;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
const PATIENCE: Duration = Duration::from_secs(10);
/// Engine 20.10.
const OLDEST_API: usize = 41;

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

pub(crate) struct Reached {
    pub docker: Docker,
    pub info: SystemInfo,
    pub host: String,
    pub context: Option<String>,
}

/// The engine of the `named` context, or else of `DOCKER_HOST` or the current context.
pub(crate) async fn connect(named: Option<&str>) -> Result<Reached> {
    let from_env = std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty() && named.is_none());
    if named.is_none() && from_env.is_none() && std::env::var_os("DOCKER_CONTEXT").is_none_or(|name| name.is_empty()) {
        check_config()?;
    }
    let name = named.map(str::to_owned).or_else(context::current_context_name).filter(|_| from_env.is_none());
    let host = match (from_env, &name) {
        (Some(host), _) => host,
        (None, Some(name)) => context::host_for_context(name, DEFAULT_HOST).map_err(|_| {
            Error::refused(format!("there is no Docker context {name:?}")).hint("`docker context ls` lists them")
        })?,
        (None, None) => DEFAULT_HOST.to_owned(),
    };
    let certificates =
        name.as_ref().map(|name| config_folder().join(format!("contexts/tls/{}/docker", Digest::of(name))));
    let reach = async {
        let docker = match certificates.filter(|folder| folder.is_dir()) {
            Some(folder) => {
                let [key, cert, ca] = ["key.pem", "cert.pem", "ca.pem"].map(|file| folder.join(file));
                Docker::connect_with_ssl(&host, &key, &cert, &ca, 120, API_DEFAULT_VERSION)?
            }
            None => Docker::connect_with_host(&host)?,
        };
        let docker = docker.negotiate_version().await?;
        let info = docker.info().await?;
        Ok::<_, bollard::errors::Error>((docker, info))
    };
    let what = format!("reach the Docker engine at {host}");
    let reached = match tokio::time::timeout(PATIENCE, reach).await {
        Ok(reached) => reached.cannot(&what),
        Err(_) => Err(Error::failed(format!("cannot {what}: no answer within {} s", PATIENCE.as_secs()))),
    };
    let (docker, info) = reached.map_err(|error| match error.message.contains("ermission denied") {
        true => error
            .hint("join the group that owns the socket, often with `sudo usermod -aG docker $USER`, and log in again"),
        false => error.hint("start Docker and try `docker info`; DOCKER_HOST or --context names another engine"),
    })?;
    if docker.client_version().minor_version < OLDEST_API || info.os_type.as_deref().is_some_and(|os| os != "linux") {
        return Err(Error::failed(format!("the engine at {host} is not one that Shipway can use"))
            .hint("it takes Docker Engine 20.10 or newer, running Linux containers"));
    }
    Ok(Reached { docker, info, host, context: name })
}
