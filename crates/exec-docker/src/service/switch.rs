//! Moves a service's name from one pod to another.
//!
//! Others find a service by a network alias, and the engine can change an alias only by reconnecting. So a new pod
//! starts with none. Once it is ready it is reconnected with the alias, and then the old one without it. Each keeps its
//! address and is frozen meanwhile, so its connections see a pause and nothing else.

use std::sync::Arc;

use bollard::models::{ContainerUpdateBody, EndpointSettings, NetworkDisconnectRequest};
use futures::future::{join_all, try_join_all};
use shipway_exec::Result;
use shipway_schema::Name;

use crate::engine::body::{endpoint, unless_stopped};
use crate::engine::client::Client;
use crate::engine::info::EngineInfo;
use crate::engine::networks::Networks;
use crate::engine::result::DockerResult;
use crate::names::Names;
use crate::pod::model::{Member, Pod};

/// Engine 25 takes a hardware address for an endpoint.
const MAC_ADDRESS_API: usize = 44;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Alias {
    Present,
    Absent,
}

pub(crate) struct NameSwitch {
    pub client: Arc<Client>,
    pub networks: Arc<Networks>,
    pub info: Arc<EngineInfo>,
    pub names: Arc<Names>,
}

impl NameSwitch {
    /// Lets a ready pod be found by name, and lets the engine restart it from now on.
    pub async fn promote(&self, pod: &Pod, name: &Name, title: &str) -> Result<()> {
        let update = async |member: &Member| {
            let body = ContainerUpdateBody { restart_policy: Some(unless_stopped()), ..Default::default() };
            self.client.changing().await?.update_container(&member.id, body).await
        };
        let updated = try_join_all(pod.long_running().map(update).collect::<Vec<_>>()).await;
        updated.cannot(format_args!("set the restart policy of {title}"))?;
        self.set_alias(pod, name, Alias::Present, title).await
    }

    /// Takes the name from a pod, which goes on serving those who have its address.
    pub async fn demote(&self, pod: &Pod, name: &Name, title: &str) -> Result<()> {
        self.set_alias(pod, name, Alias::Absent, title).await
    }

    async fn set_alias(&self, pod: &Pod, name: &Name, wanted: Alias, title: &str) -> Result<()> {
        let network = self.names.network();
        let what = format!("reconnect {title}");
        let Some(connected) = pod.connected() else { return Ok(()) };
        let inspected = self.client.direct().inspect_container(&connected.id, None).await.cannot(&what)?;
        let current =
            inspected.network_settings.and_then(|settings| settings.networks?.remove(network)).unwrap_or_default();
        let is_wanted = wanted == Alias::Present;
        if current.aliases.iter().flatten().any(|alias| alias == name.as_str()) == is_wanted {
            return Ok(());
        }
        // Its peers have its hardware address cached.
        let mac_address = if self.info.has_api(MAC_ADDRESS_API) { current.mac_address } else { None };
        let settings = EndpointSettings { mac_address, ..endpoint(pod.address, is_wanted.then_some(name)) };

        // Without a freezer, as under some rootless set-ups, it goes on running through the gap.
        let freeze = async |member: &Member| self.client.changing().await?.pause_container(&member.id).await;
        let frozen = join_all(pod.long_running().map(freeze).collect::<Vec<_>>()).await;
        let reconnect = async {
            let leave = NetworkDisconnectRequest { container: connected.id.clone(), force: None };
            self.networks.disconnect(network, leave).await?;
            self.networks.connect(network, &connected.id, settings).await
        };
        let reconnected = reconnect.await;
        let thaw = async |member: &Member| self.client.changing().await?.unpause_container(&member.id).await;
        let thawing =
            pod.long_running().zip(frozen).filter(|(_, frozen)| frozen.is_ok()).map(|(member, _)| thaw(member));
        let thawed = try_join_all(thawing.collect::<Vec<_>>()).await;
        reconnected.and(thawed.map(drop)).cannot(&what)
    }
}
