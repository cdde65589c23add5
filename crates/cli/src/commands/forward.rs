//! `forward`: listens on this machine, and passes each connection to a service.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;

use shipway_engine::{Deployed, Request, Targets};
use shipway_exec::{Backend, Error, ResultExt};
use shipway_schema::spec::Protocol;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Outcome;
use crate::commands::inspect::{addresses, open_existing, url, workload};
use crate::terminal::{plain, print, say, table};

pub(super) async fn forward(request: &Request, targets: &Targets, names: &[String]) -> Outcome {
    let deployed = open_existing(request, targets).await?;
    let names: Vec<_> = names.iter().map(|name| workload(&deployed, name)).collect::<Result<_, _>>()?;
    if !deployed.backend.needs_forwarding() {
        let entries = deployed
            .status()
            .await?
            .entries
            .into_iter()
            .filter(|entry| names.is_empty() || names.contains(&entry.name));
        let rows: Vec<_> = entries
            .flat_map(|entry| addresses(&entry).map(|address| vec![entry.name.clone(), address]).collect::<Vec<_>>())
            .collect();
        table(&rows).into_iter().for_each(print);
        say("note: on this target a port with `publish` is reached directly, so nothing is forwarded");
        return Ok(ExitCode::SUCCESS);
    }
    let listening = listen(&deployed, &names).await?;
    if listening.is_empty() {
        return Err(Error::refused("there is no TCP port to forward")
            .hint("give a port a `publish`, or name a service")
            .into());
    }
    say("forwarding; Ctrl-C stops");
    futures::future::join_all(listening).await;
    Ok(ExitCode::SUCCESS)
}

/// Listens for the named services' TCP ports, or for all published ones, and prints where.
pub(super) async fn listen(deployed: &Deployed, names: &[String]) -> Result<Vec<AbortOnDropHandle<()>>, Error> {
    let (mut listening, mut rows) = (Vec::new(), Vec::new());
    for (service, name, port) in deployed.ports().into_iter().filter(|(.., port)| port.protocol == Protocol::Tcp) {
        if if names.is_empty() { port.publish.is_none() } else { names.iter().all(|named| named != service) } {
            continue;
        }
        let address = port.publish.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let listener = TcpListener::bind(address).await.cannot(format_args!("listen on {address} for {service}"))?;
        rows.push(vec![service.to_owned(), url(name.as_str(), &listener.local_addr().unwrap_or(address).to_string())]);
        listening.push(AbortOnDropHandle::new(tokio::spawn(serve(
            listener,
            Arc::clone(&deployed.backend),
            service.into(),
            port.port,
        ))));
    }
    table(&rows).into_iter().for_each(print);
    Ok(listening)
}

/// Each connection finds a replica anew, so forwarding outlives an update.
async fn serve(listener: TcpListener, backend: Arc<dyn Backend>, service: Arc<str>, port: u16) {
    while let Ok((mut near, _)) = listener.accept().await {
        let (backend, service) = (Arc::clone(&backend), Arc::clone(&service));
        tokio::spawn(async move {
            match backend.tunnel(&service, port).await {
                Ok(mut far) => drop(tokio::io::copy_bidirectional(&mut near, &mut far).await),
                Err(error) => say(format!("warning: {}", plain(&error.message))),
            }
        });
    }
}
