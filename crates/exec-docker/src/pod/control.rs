//! Starts, stops, renames and removes pods that exist.

use std::sync::Arc;

use futures::future::try_join_all;
use shipway_exec::{Error, Result};
use shipway_workload::crash::STAYS_UP;

use crate::engine::containers::Containers;
use crate::engine::networks::Networks;
use crate::engine::refusal::Refusal;
use crate::engine::result::{DockerResult, failure};
use crate::names::Names;
use crate::observe::container::{Container, Status};
use crate::pod::model::{Member, Pod};

pub(crate) struct PodControl {
    pub containers: Arc<Containers>,
    pub networks: Arc<Networks>,
    pub names: Arc<Names>,
}

impl PodControl {
    /// An error calls the workload `title`.
    pub async fn start_member(&self, member: &Member, title: &str) -> Result<()> {
        let mut started = self.containers.start(&member.id).await;
        if started.as_ref().is_err_and(|error| Refusal::of_start(error) == Refusal::EndpointTaken) {
            self.networks.drop_dead_endpoints(self.names.network()).await?;
            started = self.containers.start(&member.id).await;
        }
        let Err(error) = started else { return Ok(()) };
        let refusal = Refusal::of_start(&error);
        let error = failure(error, format_args!("start {}", member.title(title)));
        if refusal == Refusal::PortTaken {
            return Err(error.hint("something else has that port; stop it, or `publish` another"));
        }
        Err(error)
    }

    /// Starts all but the init containers.
    pub async fn start(&self, pod: &Pod, title: &str) -> Result<()> {
        for member in pod.long_running() {
            self.start_member(member, title).await?;
        }
        Ok(())
    }

    /// The main container stops first, since it may need its sidecars until it has.
    pub async fn stop(&self, pod: &Pod) -> Result<()> {
        for member in pod.members.iter().rev() {
            if member.status() == Status::PAUSED {
                self.containers.unpause(&member.id).await?;
            }
            self.containers.stop(&member.id).await?;
        }
        Ok(())
    }

    /// Ends a pod without waiting out its stop timeout, which suits one that has no data to save.
    pub async fn kill(&self, pod: &Pod) -> Result<()> {
        let ids: Vec<_> = pod.members.iter().map(|member| member.id.as_str()).collect();
        self.containers.kill_all(&ids).await?;
        self.stop(pod).await
    }

    /// Removes pods as they were listed.
    pub async fn remove_all(&self, pods: &[&Pod]) -> Result<()> {
        try_join_all(pods.iter().map(|pod| self.remove(pod))).await.map(drop)
    }

    async fn remove(&self, pod: &Pod) -> Result<()> {
        self.stop(pod).await?;
        let removals: Vec<_> =
            pod.listed().map(|listed| self.containers.remove(&listed.id, listed.removal())).collect();
        try_join_all(removals).await.map(drop)
    }

    /// Renames its main container.
    pub async fn rename(&self, pod: &Pod, name: &str) -> Result<()> {
        let Some(main) = pod.main() else { return Ok(()) };
        if main.listed.as_ref().is_some_and(|listed| listed.name == name) {
            return Ok(());
        }
        self.containers.rename(&main.id, name).await.cannot(format!("name a container {name}"))
    }

    /// Fails if one of them exits soon. It is for containers that were started again, and whose probes are not known.
    pub async fn check_stay_up(&self, containers: &[&Container]) -> Result<()> {
        try_join_all(containers.iter().map(|container| self.check_stays_up(container))).await.map(drop)
    }

    async fn check_stays_up(&self, container: &Container) -> Result<()> {
        match tokio::time::timeout(STAYS_UP, self.containers.await_exit(&container.id)).await {
            Ok(exit) => Err(Error::failed(format!("{} {}", container.name, exit?))),
            Err(_) => Ok(()),
        }
    }
}
