//! What must stop before a service's new version starts, and whose place that version takes.

use shipway_exec::Impact;

/// The order in which a new version and an old one change places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strategy {
    /// The old one serves until the new one is ready.
    #[default]
    StartFirst,
    StopFirst,
}

impl Strategy {
    pub fn impact(self) -> Impact {
        match self {
            Self::StartFirst => Impact::RollingRestart,
            Self::StopFirst => Impact::Downtime,
        }
    }
}

/// What the two versions would both have, and only one may.
#[derive(Debug, Clone, Copy, Default)]
pub struct Exclusive {
    /// Two servers on one data folder corrupt it.
    pub storage: bool,
    /// A port on the host.
    pub port: bool,
    /// The user says that there is something else.
    pub by_request: bool,
}

impl Exclusive {
    pub fn strategy(self) -> Strategy {
        if self.storage || self.port || self.by_request { Strategy::StopFirst } else { Strategy::StartFirst }
    }
}

/// Another op's service that runs, as the service that is being deployed sees it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Neighbour {
    /// The stack no longer has its op.
    pub is_undeclared: bool,
    pub has_same_name: bool,
    pub shares_storage: bool,
    /// It holds a port on the host that this service wants.
    pub holds_port: bool,
}

/// Why a neighbour has to stop first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Succession {
    /// It is this service under an earlier name, or it is leaving anyway. It is removed with its own op.
    Replaces,
    /// It stays in the stack, and gives up a port in this run.
    TakesPort,
}

impl Neighbour {
    /// `None` if the two can run side by side. Two declared services may share a volume, since the user asked for that.
    pub fn succession(self) -> Option<Succession> {
        if self.is_undeclared && (self.has_same_name || self.shares_storage || self.holds_port) {
            Some(Succession::Replaces)
        } else {
            self.holds_port.then_some(Succession::TakesPort)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_with_nothing_exclusive_starts_first() {
        assert_eq!(Exclusive::default().strategy().impact(), Impact::RollingRestart);
    }

    #[test]
    fn anything_exclusive_means_downtime() {
        let none = Exclusive::default();
        for one in [
            Exclusive { storage: true, ..none },
            Exclusive { port: true, ..none },
            Exclusive { by_request: true, ..none },
        ] {
            assert_eq!(one.strategy().impact(), Impact::Downtime);
        }
    }

    #[test]
    fn a_renamed_service_waits_for_its_old_self_to_leave_the_data() {
        let old_self = Neighbour { is_undeclared: true, shares_storage: true, ..Neighbour::default() };
        assert_eq!(old_self.succession(), Some(Succession::Replaces));
    }

    #[test]
    fn a_declared_service_on_the_same_volume_is_left_running() {
        assert_eq!(Neighbour { shares_storage: true, ..Neighbour::default() }.succession(), None);
    }

    #[test]
    fn an_unrelated_service_that_is_leaving_serves_until_it_is_pruned() {
        assert_eq!(Neighbour { is_undeclared: true, ..Neighbour::default() }.succession(), None);
    }

    #[test]
    fn a_port_changes_hands_whether_or_not_its_holder_stays() {
        let holder = Neighbour { holds_port: true, ..Neighbour::default() };
        assert_eq!(holder.succession(), Some(Succession::TakesPort));
        assert_eq!(Neighbour { is_undeclared: true, ..holder }.succession(), Some(Succession::Replaces));
    }
}
