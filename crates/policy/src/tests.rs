use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use shipway_schema::spec::op_type;
use shipway_schema::{Action, Change, Deployment};
use shipway_state::Presence;

use super::*;

fn object(id: &str, api_version: &str) -> Op {
    let spec = json!({ "object": { "apiVersion": api_version, "kind": "Thing" } });
    Op::new(id.into(), op_type::APPLY_OBJECT, id.into(), spec)
}

fn protected(op: Op) -> Op {
    Op { protect: true, holds_data: true, ..op }
}

fn state(records: &[(&Op, Presence)]) -> State {
    let name = "shop".parse().unwrap();
    let deployment = Deployment { stack: name, environment: "local".parse().unwrap() };
    let mut state = State::new(deployment, "site".into(), "key".into());
    for &(op, presence) in records {
        let retention = Retention::Nothing;
        let record = Record { op: op.clone(), retention, presence, applied: None, attempt: None, unready: false };
        state.records.insert(op.id.clone(), record.into());
    }
    state
}

fn only(entry: &str) -> DeleteData {
    DeleteData::Only(vec![entry.into()])
}

#[test]
fn declared_data_is_replaced_only_when_it_is_named() {
    let op = object("manifests.db/claim", "v1");
    let permit = |asked, occasion| Policy::new(asked, Protection::default(), &[], &state(&[])).permit(&op.id, occasion);
    assert!(permit(DeleteData::All, Occasion::Removal).is_ok());
    assert!(permit(only("manifests.db"), Occasion::Replacement).is_ok());
    for asked in [DeleteData::Nothing, DeleteData::All, only("manifests.d"), only("manifests.db/other")] {
        assert_eq!(permit(asked, Occasion::Replacement).unwrap_err(), Denial::NotAsked);
    }
}

#[test]
fn a_protected_environment_makes_data_of_operators_objects_alone() {
    let protection = Protection { environment: true, ..Protection::default() };
    let policy = Policy::new(DeleteData::Nothing, protection, &[], &state(&[]));
    let counts = |api_version| policy.counts_as_data(&object("manifests.all/a", api_version));
    assert!(counts("postgresql.cnpg.io/v1") && counts("snapshot.storage.k8s.io/v1"));
    assert!(!counts("v1") && !counts("apps/v1") && !counts("networking.k8s.io/v1"));
}

#[test]
fn a_dropped_object_is_protected_until_its_entry_was_deployed_without() {
    let dropped = protected(object("manifests.db/a", "v1"));
    let sibling = object("manifests.db/b", "v1");
    let permit = |deployed: &Op| {
        let state = state(&[(&dropped, Presence::Kept), (deployed, Presence::Live)]);
        let policy = Policy::new(DeleteData::All, Protection::default(), std::slice::from_ref(&sibling), &state);
        assert!(policy.has_data(&state.records[&dropped.id]));
        policy.permit(&dropped.id, Occasion::Removal).err()
    };
    assert_eq!(permit(&protected(sibling.clone())), Some(Denial::Protected));
    assert_eq!(permit(&sibling), None);
}

#[test]
fn a_replacement_that_was_reviewed_does_not_cover_a_loss_of_data() {
    let replace = Change {
        op: "manifests.db/a".into(),
        description: String::new(),
        action: Action::Replace,
        details: Vec::new(),
        impact: None,
        loses_data: false,
        notes: Vec::new(),
    };
    let harmless = [replace.clone()];
    let lossy = [Change { loses_data: true, ..replace }];
    assert_eq!(unreviewed(&harmless, &lossy).map(|(harm, _)| harm), Some(Harm::DeleteData));
    assert_eq!(unreviewed(&lossy, &harmless), None);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_permit_takes_the_flag_and_no_protection_from_anywhere(flag in 0..3usize, sources: [bool; 4], replaces: bool) {
        let [environment, in_the_file, as_declared, as_recorded] = sources;
        let op = |protect| Op { protect, ..object("manifests.db/a", "v1") };
        let manifests = BTreeSet::from_iter(in_the_file.then(|| "manifests.db".to_owned()));
        let asked = [DeleteData::Nothing, DeleteData::All, only("manifests.db")][flag].clone();
        let state = state(&[(&op(as_recorded), Presence::Live)]);
        let policy = Policy::new(asked, Protection { environment, manifests }, &[op(as_declared)], &state);
        let occasion = if replaces { Occasion::Replacement } else { Occasion::Removal };
        let is_asked = flag == 2 || flag == 1 && !replaces;
        prop_assert_eq!(policy.permit(&op(false).id, occasion).is_ok(), is_asked && !sources.contains(&true));
    }
}
