//! What a plan says of a service.

use shipway_exec::{Action, Detail, Outputs, Preview, Run};

use super::takeover::Strategy;
use crate::differences;

/// A service in the target, held against its spec.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// All that the spec asks for is there and runs, and nothing else of the service is.
    pub matches_spec: bool,
    /// What has happened to it since it was deployed, such as a replica that was stopped.
    pub faults: Vec<Detail>,
    /// What else is amiss. A deploy that was cut off leaves the same, and is the better explanation then.
    pub gaps: Vec<Detail>,
    /// What a first deploy would do to things that are there already.
    pub adoptions: Vec<Detail>,
    /// How its replicas would be replaced, if any that run would be.
    pub replacement: Option<Strategy>,
    /// The other things whose place it takes.
    pub predecessors: Vec<Predecessor>,
    /// What the user must know of a change, whatever its cause.
    pub consequences: Vec<Detail>,
    /// Its outputs if nothing changes.
    pub outputs: Outputs,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Predecessor {
    pub detail: Detail,
    /// `None` if it does not run.
    pub strategy: Option<Strategy>,
}

/// What the record says of a service.
#[derive(Debug, Clone, Default)]
pub(super) struct Recorded {
    pub was_deployed: bool,
    pub is_unfinished: bool,
    /// Some value of its spec will be known only during the deploy.
    pub is_uncertain: bool,
    /// How its spec differs from that of its last success.
    pub changes: Vec<Detail>,
}

impl Recorded {
    pub fn of(run: &Run<'_>) -> Self {
        Self {
            was_deployed: run.was_deployed(),
            is_unfinished: run.is_unfinished(),
            is_uncertain: !run.is_certain(),
            changes: differences::describe(&run.differences()),
        }
    }
}

pub(super) fn decide(observed: Observation, recorded: Recorded) -> Preview {
    if observed.matches_spec && observed.predecessors.is_empty() && !recorded.is_unfinished {
        return Preview { notes: observed.notes, ..Preview::unchanged(observed.outputs) };
    }
    let preview = if recorded.was_deployed {
        Preview::new(Action::Update).with(cause(&observed, recorded))
    } else {
        Preview::new(Action::Create).with(observed.adoptions)
    };
    let strategies = observed.predecessors.iter().map(|old| old.strategy).chain([observed.replacement]);
    let impact = strategies.flatten().max().map(Strategy::impact);
    let successions = observed.predecessors.into_iter().map(|old| old.detail);
    Preview { impact, notes: observed.notes, ..preview.with(successions).with(observed.consequences) }
}

/// Only the first cause is told, since the later ones mostly follow from it.
fn cause(observed: &Observation, recorded: Recorded) -> Vec<Detail> {
    // With an unknown value in the spec, the target cannot be compared with it.
    if !recorded.changes.is_empty() || recorded.is_uncertain {
        recorded.changes
    } else if !observed.faults.is_empty() {
        observed.faults.clone()
    } else if recorded.is_unfinished {
        vec![Detail::Unfinished]
    } else {
        observed.gaps.clone()
    }
}

#[cfg(test)]
mod tests {
    use shipway_exec::{Impact, Output};

    use super::*;

    fn deployed() -> Recorded {
        Recorded { was_deployed: true, ..Recorded::default() }
    }

    fn whole() -> Observation {
        Observation { matches_spec: true, ..Observation::default() }
    }

    fn broken() -> Observation {
        Observation { faults: vec!["stopped".into()], gaps: vec!["one is missing".into()], ..Observation::default() }
    }

    fn predecessor(strategy: Option<Strategy>) -> Predecessor {
        Predecessor { detail: Detail::TakesOverFrom("services.old".into()), strategy }
    }

    #[test]
    fn a_whole_service_keeps_its_outputs_and_its_notes() {
        let outputs = Outputs::from([("mark".into(), Output::plain(1))]);
        let preview =
            decide(Observation { outputs: outputs.clone(), notes: vec!["note".into()], ..whole() }, deployed());
        assert_eq!((preview.action, preview.impact), (Action::None, None));
        assert_eq!((preview.outputs, preview.notes), (outputs, vec!["note".into()]));
    }

    #[test]
    fn a_deploy_that_was_cut_off_is_finished_even_if_all_looks_whole() {
        let preview = decide(whole(), Recorded { is_unfinished: true, ..deployed() });
        assert_eq!((preview.action, preview.details), (Action::Update, vec![Detail::Unfinished]));
    }

    #[test]
    fn a_first_deploy_tells_what_it_adopts_and_not_what_is_missing() {
        let preview = decide(Observation { adoptions: vec!["adopted".into()], ..broken() }, Recorded::default());
        assert_eq!((preview.action, preview.details), (Action::Create, vec!["adopted".into()]));
    }

    #[test]
    fn an_edit_explains_before_a_fault_and_a_fault_before_a_cut_deploy() {
        let unfinished = Recorded { is_unfinished: true, ..deployed() };
        let edited = Recorded { changes: vec![Detail::ConfigChanged], ..unfinished.clone() };
        assert_eq!(decide(broken(), edited).details, [Detail::ConfigChanged]);
        assert_eq!(decide(broken(), unfinished).details, ["stopped".into()]);
    }

    #[test]
    fn a_gap_is_told_only_where_no_cut_deploy_explains_it() {
        let gap = Observation { faults: Vec::new(), ..broken() };
        assert_eq!(decide(gap.clone(), deployed()).details, ["one is missing".into()]);
        assert_eq!(decide(gap, Recorded { is_unfinished: true, ..deployed() }).details, [Detail::Unfinished]);
    }

    #[test]
    fn an_unknown_value_is_not_reported_as_drift() {
        assert_eq!(decide(broken(), Recorded { is_uncertain: true, ..deployed() }).details, []);
    }

    #[test]
    fn a_predecessor_that_stops_first_makes_a_rolling_restart_downtime() {
        let rolling = Observation { replacement: Some(Strategy::StartFirst), ..broken() };
        assert_eq!(decide(rolling.clone(), deployed()).impact, Some(Impact::RollingRestart));
        let renamed = Observation { predecessors: vec![predecessor(Some(Strategy::StopFirst))], ..rolling };
        assert_eq!(decide(renamed, deployed()).impact, Some(Impact::Downtime));
    }

    #[test]
    fn a_predecessor_that_does_not_run_is_work_and_no_downtime() {
        let preview = decide(Observation { predecessors: vec![predecessor(None)], ..whole() }, deployed());
        assert_eq!((preview.action, preview.impact), (Action::Update, None));
        assert_eq!(preview.details, [Detail::TakesOverFrom("services.old".into())]);
    }
}
