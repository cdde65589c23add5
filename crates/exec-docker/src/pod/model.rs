//! Groups containers into pods, by their labels.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use shipway_schema::OpId;

use crate::names::{label, role};
use crate::observe::container::{Container, Status};
use crate::observe::vitals::Vitals;

#[derive(Clone)]
pub(crate) struct Pod {
    pub name: String,
    pub op: String,
    pub replica: u32,
    pub version: String,
    /// Only a service's pod has one of its own choosing.
    pub address: Option<Ipv4Addr>,
    /// In the order in which they start: anchor, init containers, sidecars, main.
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub id: String,
    pub role: String,
    /// An init container's or sidecar's name.
    pub name: String,
    /// As it was listed. A container that this run made has none.
    pub listed: Option<Container>,
}

impl Member {
    /// What an error calls it, given what the workload is called.
    pub fn title(&self, workload: &str) -> String {
        match self.role.as_str() {
            role::INIT => format!("init container {:?} of {workload}", self.name),
            role::SIDECAR => format!("sidecar {:?} of {workload}", self.name),
            _ => workload.to_owned(),
        }
    }

    pub fn vitals(&self) -> Option<&Vitals> {
        self.listed.as_ref()?.vitals.as_ref()
    }

    pub fn status(&self) -> Status {
        self.listed.as_ref().map_or(Status::CREATED, |listed| listed.status)
    }

    pub fn is_up(&self) -> bool {
        self.listed.as_ref().is_some_and(Container::is_up)
    }

    fn start_order(&self) -> u8 {
        match self.role.as_str() {
            role::ANCHOR => 0,
            role::INIT => 1,
            role::SIDECAR => 2,
            _ => 3,
        }
    }
}

impl Pod {
    /// Groups containers into their pods.
    pub fn all<'c>(containers: impl IntoIterator<Item = &'c Container>) -> Vec<Self> {
        let mut pods = BTreeMap::new();
        for container in containers.into_iter().filter(|container| !container.label(label::POD).is_empty()) {
            let pod = pods.entry(container.label(label::POD)).or_insert_with(|| Self {
                name: container.label(label::POD).to_owned(),
                op: container.label(label::OP).to_owned(),
                replica: container.label(label::REPLICA).parse().unwrap_or_default(),
                version: container.label(label::VERSION).to_owned(),
                address: container.label(label::ADDRESS).parse().ok(),
                members: Vec::new(),
            });
            pod.members.push(Member {
                id: container.id.clone(),
                role: container.role().to_owned(),
                name: container.label(label::CONTAINER).to_owned(),
                listed: Some(container.clone()),
            });
        }
        for pod in pods.values_mut() {
            pod.members.sort_by_key(Member::start_order);
        }
        pods.into_values().collect()
    }

    pub fn of_op(containers: &[Container], op: &OpId) -> Vec<Self> {
        Self::all(containers.iter().filter(|container| container.belongs_to(op)))
    }

    pub fn belongs_to(&self, op: &OpId) -> bool {
        self.op == op.as_str()
    }

    pub fn with_role(&self, role: &str) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.role == role)
    }

    pub fn main(&self) -> Option<&Member> {
        self.with_role(role::MAIN).next()
    }

    /// The container that is connected to the network.
    pub fn connected(&self) -> Option<&Member> {
        self.with_role(role::ANCHOR).next().or_else(|| self.main())
    }

    /// All but the init containers.
    pub fn long_running(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role != role::INIT)
    }

    /// Its containers as they were listed.
    pub fn listed(&self) -> impl Iterator<Item = &Container> {
        self.members.iter().filter_map(|member| member.listed.as_ref())
    }

    pub fn listed_main(&self) -> Option<&Container> {
        self.main()?.listed.as_ref()
    }

    pub fn is_standalone(&self) -> bool {
        self.listed().any(|container| !container.label(label::STANDALONE).is_empty())
    }

    pub fn is_up(&self) -> bool {
        self.main().is_some_and(Member::is_up)
    }

    /// Whether any of its programs runs, or the engine is about to run it again.
    pub fn is_active(&self) -> bool {
        self.listed().any(|container| container.role() != role::ANCHOR && container.is_active())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::container;

    #[test]
    fn members_are_in_the_order_in_which_they_start_and_the_anchor_is_the_connected_one() {
        let roles = [role::MAIN, role::SIDECAR, role::ANCHOR, role::INIT];
        let mut containers = roles.map(|role| container(role, &[(label::POD, "web")])).to_vec();
        containers.push(container(role::KEEPER, &[]));
        let pods = Pod::all(&containers);
        assert_eq!(pods.len(), 1);
        let order: Vec<_> = pods[0].members.iter().map(|member| member.role.as_str()).collect();
        assert_eq!(order, [role::ANCHOR, role::INIT, role::SIDECAR, role::MAIN]);
        assert_eq!(pods[0].connected().unwrap().role, role::ANCHOR);
    }

    #[test]
    fn a_running_anchor_does_not_make_a_pod_active() {
        let in_pod = |role| container(role, &[(label::POD, "web")]);
        let with_main =
            |status| Pod::all(&[in_pod(role::ANCHOR), Container { status, ..in_pod(role::MAIN) }]).remove(0);
        assert!(!with_main(Status::EXITED).is_active());
        assert!(with_main(Status::RESTARTING).is_active());
    }
}
