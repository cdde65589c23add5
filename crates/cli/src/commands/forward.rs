//! `forward`: listens on this machine, and passes each connection to a service.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use shipway_engine::{Deployed, Failure, Targets};
use shipway_exec::{Backend, Error, ResultExt};
use shipway_project::Request;
use shipway_schema::spec::Protocol;
use shipway_status::{ServedPort, ports};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::open::{open_existing, workload};
use super::status::{print_addresses, url};
use crate::terminal::{plain, print_table, say};

pub(super) async fn forward(request: &Request, targets: &Targets, names: &[String]) -> Result<(), Failure> {
    let deployed = open_existing(request, targets).await?;
    let names: Vec<_> = names.iter().map(|name| workload(&deployed, name)).collect::<Result<_, _>>()?;
    if !deployed.backend.needs_forwarding() {
        let mut entries = shipway_status::status(&deployed).await?.entries;
        entries.retain(|entry| names.is_empty() || names.contains(&entry.name));
        print_addresses(&entries);
        say("note: on this target a port with `publish` is reached directly, so nothing is forwarded");
        return Ok(());
    }
    let listening = listen(&deployed, &names).await?;
    if listening.is_empty() {
        return Err(Error::refused("there is no TCP port to forward")
            .hint("give a port a `publish`, or name a service")
            .into());
    }
    say("forwarding; Ctrl-C stops");
    futures::future::join_all(listening).await;
    Ok(())
}

/// Listens for the named services' TCP ports, or for all published ones, and prints where.
pub(super) async fn listen(deployed: &Deployed, names: &[String]) -> Result<Vec<AbortOnDropHandle<()>>, Error> {
    let mut listening = Vec::new();
    let mut rows = Vec::new();
    for ServedPort { workload, name, spec } in ports(&deployed.state) {
        let is_wanted = if names.is_empty() { spec.publish.is_some() } else { names.contains(&workload) };
        if !is_wanted || spec.protocol != Protocol::Tcp {
            continue;
        }
        let address = spec.publish.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let listener = TcpListener::bind(address).await.cannot(format_args!("listen on {address} for {workload}"))?;
        let address = listener.local_addr().unwrap_or(address);
        rows.push(vec![workload.clone(), url(name.as_str(), &address.to_string())]);
        let serving = serve(listener, Arc::clone(&deployed.backend), workload.into(), spec.port);
        listening.push(AbortOnDropHandle::new(tokio::spawn(serving)));
    }
    print_table(&rows);
    Ok(listening)
}

/// Each connection finds a replica anew, so forwarding outlives an update.
async fn serve(listener: TcpListener, backend: Arc<dyn Backend>, service: Arc<str>, port: u16) {
    while let Ok((mut near, _)) = listener.accept().await {
        let backend = Arc::clone(&backend);
        let service = Arc::clone(&service);
        tokio::spawn(async move {
            match backend.tunnel(&service, port).await {
                Ok(mut far) => drop(tokio::io::copy_bidirectional(&mut near, &mut far).await),
                Err(error) => say(format!("warning: {}", plain(&error.message))),
            }
        });
    }
}
