//! The records that an op leaves at each phase.

use shipway_schema::Outputs;
use shipway_state::{Applied, Presence, Record, Retention};

use crate::Run;

/// The record of an op that is about to be executed.
pub(crate) fn intended(run: &Run<'_>, retention: Retention) -> Record {
    let ready = ready(run, retention, Outputs::new());
    let last_success = run.record().and_then(|record| record.applied.clone());
    Record { attempt: ready.applied, applied: last_success, ..ready }
}

/// The record of an op that is ready.
pub(crate) fn ready(run: &Run<'_>, retention: Retention, outputs: Outputs) -> Record {
    let held_data = run.record().is_some_and(|record| record.retention == Retention::Data);
    Record {
        op: run.op().clone(),
        retention: if held_data { Retention::Data } else { retention },
        presence: Presence::Live,
        applied: Some(Applied { spec: run.spec().clone(), outputs }),
        attempt: None,
        unready: false,
    }
}
