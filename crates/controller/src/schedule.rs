//! When each Shipment runs next. Writing a status wakes the controller too, and that must start no run.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kube::ResourceExt;

use crate::shipment::Shipment;

/// The pause after a failure doubles this many times at most.
const MOST_DOUBLINGS: u32 = 8;

#[derive(Default)]
pub(crate) struct Schedule {
    by_uid: Mutex<HashMap<String, Due>>,
}

#[derive(Clone, Copy)]
struct Due {
    generation: Option<i64>,
    at: Instant,
    failures: u32,
}

impl Schedule {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Due>> {
        self.by_uid.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A new generation owes nothing to the one before.
    fn due(&self, shipment: &Shipment) -> Option<Due> {
        let due = self.all().get(&shipment.uid()?).copied()?;
        (due.generation == shipment.metadata.generation).then_some(due)
    }

    /// None if it is to run now.
    pub fn time_left(&self, shipment: &Shipment) -> Option<Duration> {
        self.due(shipment)?.at.checked_duration_since(Instant::now())
    }

    /// Gives the pause until its next run.
    pub fn at_its_interval(&self, shipment: &Shipment) -> Duration {
        self.set(shipment, shipment.interval(), 0)
    }

    /// The same after a failure that may pass.
    pub fn retry(&self, shipment: &Shipment) -> Duration {
        let failures = self.due(shipment).map_or(1, |due| due.failures + 1);
        let pause = Duration::from_secs(1 << failures.min(MOST_DOUBLINGS));
        self.set(shipment, pause.min(shipment.interval()), failures)
    }

    fn set(&self, shipment: &Shipment, pause: Duration, failures: u32) -> Duration {
        let due = Due { generation: shipment.metadata.generation, at: Instant::now() + pause, failures };
        self.all().insert(shipment.uid().unwrap_or_default(), due);
        pause
    }

    pub fn remove(&self, shipment: &Shipment) {
        self.all().remove(&shipment.uid().unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shipment(generation: i64) -> Shipment {
        let metadata = json!({ "name": "shop", "uid": "1", "generation": generation });
        let spec = json!({ "packages": [], "serviceAccountName": "deployer", "interval": "5s" });
        serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
    }

    #[test]
    fn pauses_double_up_to_the_interval_and_an_edit_ends_them() {
        let schedule = Schedule::default();
        let pauses = [(); 3].map(|()| schedule.retry(&shipment(1)).as_secs());
        assert_eq!(pauses, [2, 4, 5]);
        assert!(schedule.time_left(&shipment(1)).is_some());
        assert_eq!(schedule.time_left(&shipment(2)), None);
        assert_eq!(schedule.retry(&shipment(2)).as_secs(), 2);
    }
}
