//! What only one entry of a deployment can have: a name in the target, or a published port.

use std::collections::HashMap;
use std::net::SocketAddr;

use shipway_schema::spec::Protocol;
use shipway_schema::stack::Port;
use shipway_schema::{Name, OpId, Problem, Span};

use crate::lowering::base::problems::Problems;

/// One set of names in the target, with the entry that has each.
#[derive(Default)]
pub(super) struct Names(HashMap<Name, OpId>);

impl Names {
    pub fn claim(&mut self, name: Name, id: OpId, span: Span, problems: &mut Problems) {
        let Some(other) = self.0.insert(name.clone(), id.clone()) else { return };
        let message = if id == other {
            format!("two packages, or a package and the stack, have {id}")
        } else {
            format!("{id} and {other} would both be named {:?}", name.as_str())
        };
        problems.report(Problem::new(span, message).hint("rename one"));
    }
}

/// The ports of this machine that services are published on.
#[derive(Default)]
pub(super) struct PublishedPorts(HashMap<(u16, Protocol), Vec<Listener>>);

struct Listener {
    address: SocketAddr,
    service: Name,
}

impl PublishedPorts {
    pub fn claim(&mut self, service: &Name, port: &Port, problems: &mut Problems) {
        let Some(address) = &port.publish else { return };
        // Port 0 stands for any free one.
        if address.port() == 0 {
            return;
        }
        let listeners = self.0.entry((address.port(), port.protocol)).or_default();
        if let Some(other) = listeners.iter().find(|other| overlap(other.address, address.value)) {
            let message = format!("service {:?} publishes port {} too", other.service.as_str(), address.port());
            problems.report(Problem::new(address.span, message).hint("choose another port, or 0 for any free one"));
        }
        listeners.push(Listener { address: address.value, service: service.clone() });
    }
}

fn overlap(one: SocketAddr, other: SocketAddr) -> bool {
    one.ip() == other.ip() || one.ip().is_unspecified() || other.ip().is_unspecified()
}
