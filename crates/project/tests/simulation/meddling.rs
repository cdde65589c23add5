//! People meddle with the target between and during runs, the connection fails, and other runs get in between.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use shipway_project::Project;
use shipway_schema::{DeleteData, Goal};

use crate::stacks::{Shape, shapes};
use crate::target::{Mishap, Simulated};
use crate::world::{Deed, World, deeds};
use crate::{goal, load, plan, run, seeded, stacks, try_run};

/// How many versions of a stack the runs of one case choose from.
const VERSIONS: usize = 2;

#[derive(Debug, Clone)]
enum Trouble {
    Deed(Deed, usize),
    Outage {
        is_carried_out: bool,
        requests: usize,
    },
    /// Another run deploys this version.
    Rival(usize),
}

#[derive(Debug, Clone)]
struct Round {
    before: Vec<(Deed, usize)>,
    version: usize,
    down: bool,
    deletes_data: bool,
    /// By the number of the write that each comes before.
    during: BTreeMap<usize, Trouble>,
}

fn rounds() -> impl Strategy<Value = Round> {
    let deed = || (deeds(), 0..64usize);
    let trouble = prop_oneof![
        3 => deed().prop_map(|(deed, choice)| Trouble::Deed(deed, choice)),
        1 => (any::<bool>(), 0..6usize).prop_map(|(is_carried_out, requests)| Trouble::Outage { is_carried_out, requests }),
        1 => (0..VERSIONS).prop_map(Trouble::Rival),
    ];
    let write = prop_oneof![1 => Just(0), 6 => 0..12usize, 3 => 12..48usize];
    let flags = (prop::bool::weighted(0.25), prop::bool::weighted(0.25));
    (prop::collection::vec(deed(), 0..3), 0..VERSIONS, flags, prop::collection::btree_map(write, trouble, 0..3))
        .prop_map(|(before, version, (down, deletes_data), during)| Round {
            before,
            version,
            down,
            deletes_data,
            during,
        })
}

fn mishap(trouble: &Trouble, projects: &[Arc<Project>], seed: u64) -> Mishap {
    match *trouble {
        Trouble::Deed(deed, choice) => Mishap::Deed(deed, choice),
        Trouble::Outage { is_carried_out, requests } => Mishap::Outage { is_carried_out, requests },
        Trouble::Rival(version) => {
            let project = Arc::clone(&projects[version]);
            Mishap::Sleep(Box::new(move |mut world| {
                // The run that sleeps may have deleted data, and was free to forget its passwords.
                forget_free_passwords(&mut world);
                let rival = move || run(&Simulated::new(world, seed, false), &project, &Goal::default());
                std::thread::spawn(rival).join().unwrap()
            }))
        }
    }
}

/// Keeps the passwords of the servers whose volumes are still there.
fn forget_free_passwords(world: &mut World) {
    let volumes = world.things.keys().filter_map(|name| name.split_once("/volumes."));
    let servers: Vec<_> = volumes.map(|(entry, _)| format!("{entry}/")).collect();
    world.passwords.retain(|key, _| servers.iter().any(|server| key.starts_with(server)));
}

fn services(project: &Project) -> BTreeSet<String> {
    let names = project.stack().entries.services.keys();
    names.map(|name| format!("services.{name}")).collect()
}

fn keeps_its_promises(versions: &[Shape], rounds: &[Round], seed: u64) -> Result<(), TestCaseError> {
    let projects: Vec<_> = versions.iter().map(|shape| Arc::new(load(shape))).collect();
    let mut world = World::default();
    for round in rounds {
        world.held.clear();
        for &(deed, choice) in &round.before {
            world.suffer(deed, choice);
        }
        let project = &projects[round.version];
        let goal = goal(round.down, if round.deletes_data { DeleteData::All } else { DeleteData::Nothing });
        let mishaps = round.during.iter().map(|(&write, trouble)| (write, mishap(trouble, &projects, seed)));
        let target = Simulated::new(world.clone(), seed, false).with_mishaps(mishaps.collect());
        let outcome = try_run(&target, project, &goal);
        let mut after = target.world();

        if round.deletes_data {
            forget_free_passwords(&mut after);
        } else {
            let is_kept = |(name, serial): (&String, u64)| after.data().get(name) == Some(&serial);
            prop_assert!(world.data().into_iter().all(is_kept), "data was lost without the flag");
        }
        match outcome {
            Ok(()) if round.down => {
                let too_late = target.touched_too_late();
                prop_assert!(after.copies.is_empty() || !too_late.is_empty(), "`down` left a service");
            }
            Ok(()) => {
                for service in services(project).difference(&target.touched_too_late()) {
                    prop_assert!(after.serves(service), "the run succeeded, and {service} does not answer");
                }
            }
            Err(failure) => {
                let had_trouble = !round.during.is_empty() || !after.held.is_empty();
                prop_assert!(had_trouble, "a run that nothing disturbed failed: {failure:?}");
            }
        }
        world = after;
    }

    let project = &projects[0];
    let up = Goal::default();
    let repaired = run(&Simulated::new(world.clone(), seed, false), project, &up);
    prop_assert!(services(project).iter().all(|service| repaired.serves(service)));
    prop_assert!(world.data().into_iter().all(|(name, serial)| repaired.data().get(name) == Some(&serial)));
    prop_assert!(!plan(&repaired, project, &up).1);
    Ok(())
}

#[test]
fn server_whose_volume_is_gone_is_not_started_to_drop_its_database() {
    // A volume and a database. The former is held, so only the volume of the latter's server is deleted at first.
    let versions = [vec![None, Some((0, 0)), Some((0, 0))], Vec::new()];
    let up = Round { before: Vec::new(), version: 0, down: false, deletes_data: false, during: BTreeMap::new() };
    let halfway = Round { before: vec![(Deed::HoldVolume, 1)], down: true, deletes_data: true, ..up.clone() };
    let again = Round { before: Vec::new(), ..halfway.clone() };
    keeps_its_promises(&versions, &[up, halfway, again], 0).unwrap();
}

proptest! {
    #![proptest_config(seeded(stacks(), 4))]

    #[test]
    fn promises_hold_while_people_meddle(
        versions in prop::collection::vec(shapes(12), VERSIONS),
        rounds in prop::collection::vec(rounds(), 5),
        seed: u64,
    ) {
        keeps_its_promises(&versions, &rounds, seed)?;
    }
}
