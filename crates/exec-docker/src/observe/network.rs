//! The deployment's network, as the engine shows it.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use bollard::models::Ipam;
use ipnet::Ipv4Net;

use crate::names::Names;

#[derive(Clone)]
pub(crate) struct Network {
    pub id: String,
    pub is_owned: bool,
    pub subnet: Option<Ipv4Net>,
    /// Whether the engine keeps to a part of the subnet. False for the one that is made only to learn a free subnet.
    pub is_split: bool,
}

/// The two halves of a subnet, by who gives out their addresses.
pub(crate) struct Halves {
    pub engine: Ipv4Net,
    pub shipway: Ipv4Net,
}

impl Network {
    pub fn new(id: Option<String>, labels: &HashMap<String, String>, ipam: Option<Ipam>, names: &Names) -> Self {
        let mut network =
            Self { id: id.unwrap_or_default(), is_owned: names.owns(labels), subnet: None, is_split: false };
        for config in ipam.and_then(|ipam| ipam.config).unwrap_or_default() {
            if let Some(subnet) = config.subnet.and_then(|subnet| subnet.parse().ok()) {
                network.subnet = Some(subnet);
                network.is_split = config.ip_range.is_some_and(|range| !range.is_empty());
                break;
            }
        }
        network
    }

    pub fn gateway(&self) -> Option<Ipv4Addr> {
        self.subnet?.hosts().next()
    }

    pub fn halves(&self) -> Option<Halves> {
        let subnet = self.subnet?;
        let mut halves = subnet.subnets(subnet.prefix_len() + 1).ok()?;
        Some(Halves { engine: halves.next()?, shipway: halves.next()? })
    }
}
