//! What was listed at the start of a run, and what the run has added to it.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bollard::models::Volume;
use shipway_exec::{Error, Result};

use crate::engine::archive::FileContents;
use crate::names::label;
use crate::observe::container::Container;
use crate::observe::network::Network;

/// The one [`Observed`] that all ops of a run share.
#[derive(Default)]
pub(crate) struct Snapshot(Mutex<Observed>);

impl Snapshot {
    pub fn lock(&self) -> MutexGuard<'_, Observed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Observed {
    pub containers: Vec<Container>,
    /// By name, also those of another owner that have one of the deployment's names.
    pub volumes: HashMap<String, Volume>,
    pub network: Option<Network>,
    /// The tags of its built images and its pause image.
    pub images: Vec<String>,
    /// The content of each file in the index of the files volume, by its path there.
    pub index: FileContents,
    /// Addresses that this run has given out.
    pub reserved: HashSet<Ipv4Addr>,
}

impl Observed {
    pub fn with_role(&self, role: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.role() == role)
    }

    /// An address for a service's pod: `wanted` if that is in the network, or else one that no pod has, running or not.
    pub fn reserve_address(&mut self, wanted: Option<Ipv4Addr>) -> Result<Ipv4Addr> {
        let Some(halves) = self.network.as_ref().and_then(Network::halves) else {
            return Err(Error::failed("the deployment's network is gone").hint("run it again"));
        };
        let range = halves.shipway;
        if let Some(wanted) = wanted.filter(|wanted| range.contains(wanted)) {
            return Ok(wanted);
        }
        for container in &self.containers {
            self.reserved.extend(container.label(label::ADDRESS).parse::<Ipv4Addr>().ok());
        }
        let Some(free) = range.hosts().find(|address| !self.reserved.contains(address)) else {
            return Err(Error::failed(format!("the network has no free address in {range}"))
                .hint("give the engine larger default-address-pools"));
        };
        self.reserved.insert(free);
        Ok(free)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::container;
    use crate::names::role;

    fn with_subnet(subnet: &str) -> Observed {
        let network = Network { id: String::new(), is_owned: true, subnet: subnet.parse().ok(), is_split: true };
        Observed { network: Some(network), ..Observed::default() }
    }

    #[test]
    fn each_free_address_of_the_upper_half_is_given_once() {
        let mut observed = with_subnet("10.0.0.0/29");
        observed.containers.push(container(role::MAIN, &[(label::ADDRESS, "10.0.0.5")]));
        assert_eq!(observed.reserve_address(None), Ok(Ipv4Addr::new(10, 0, 0, 6)));
        assert!(observed.reserve_address(None).is_err());
    }

    #[test]
    fn a_predecessors_address_is_kept_unless_the_subnet_has_changed() {
        let mut observed = with_subnet("10.0.0.0/24");
        let inside = Ipv4Addr::new(10, 0, 0, 200);
        assert_eq!(observed.reserve_address(Some(inside)), Ok(inside));
        assert_eq!(observed.reserve_address(Some(Ipv4Addr::new(10, 9, 0, 200))), Ok(Ipv4Addr::new(10, 0, 0, 129)));
    }
}
