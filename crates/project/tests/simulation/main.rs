//! Seeded runs of the whole engine against a simulated target.
//!
//! The target itself checks, at every op, that the run has the lock, that the op's predecessors are ready, that no
//! password has changed, and that no other copy of a service has its volume.

#![allow(clippy::unwrap_used)]

mod checkout;
mod executors;
mod meddling;
mod own_ops;
mod plans;
mod stacks;
mod target;
mod world;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use shipway_engine::{Deployed, Failure, Targets};
use shipway_exec::Settings;
use shipway_project::{Project, Reading, Request};
use shipway_schema::{DeleteData, Goal};

use crate::stacks::{Shape, shapes};
use crate::target::Simulated;
use crate::world::World;

fn seeded(cases: u32, seed: u64) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}

fn load(shape: &Shape) -> Project {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shipway.yaml"), stacks::text(shape)).unwrap();
    let request = Request { file: Some(folder.path().into()), ..Request::default() };
    let targets = Targets::default().with(Simulated::new(World::default(), 0, false));
    block_on(shipway_project::load(&request, &targets, Reading::Everything)).unwrap()
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

fn with_deployment<T>(target: &Simulated, project: &Project, work: impl AsyncFnOnce(Deployed) -> T) -> T {
    block_on(async {
        work(Deployed::open(&project.location, &Targets::default().with(target.clone())).await.unwrap()).await
    })
}

fn try_run(target: &Simulated, project: &Project, goal: &Goal) -> Result<(), Failure> {
    with_deployment(target, project, async |mut deployed| {
        shipway_engine::run(&mut deployed, &project.desired(goal), &Settings::default(), |_| ()).await
    })
}

fn run(target: &Simulated, project: &Project, goal: &Goal) -> World {
    try_run(target, project, goal).unwrap();
    target.world()
}

/// The plan as JSON, and whether it changes anything.
fn plan(world: &World, project: &Project, goal: &Goal) -> (String, bool) {
    with_deployment(&Simulated::new(world.clone(), 0, false), project, async |deployed| {
        let prepared = shipway_engine::prepare(&deployed, &project.desired(goal), &Settings::default()).await.unwrap();
        (serde_json::to_string(&(&prepared.plan, prepared.changes())).unwrap(), prepared.summary.alters)
    })
}

fn goal(down: bool, delete_data: DeleteData) -> Goal {
    Goal { down, delete_data, ..Goal::default() }
}

proptest! {
    #![proptest_config(seeded(100, 1))]

    #[test]
    fn ops_follow_their_predecessors_and_the_next_plan_is_empty(versions in prop::collection::vec(shapes(16), 3), seed: u64) {
        let mut world = World::default();
        let up = Goal::default();
        for project in versions.iter().map(load) {
            let after = run(&Simulated::new(world.clone(), seed, false), &project, &up);
            prop_assert!(!plan(&after, &project, &up).1);
            prop_assert!(world.data().iter().all(|(name, serial)| after.data().get(name) == Some(serial)), "data was lost");
            let again = Simulated::new(after.clone(), seed, true);
            run(&again, &project, &up);
            prop_assert!(again.cuts().is_empty(), "an unchanged run wrote");
            world = after;
        }
    }

    #[test]
    fn plans_repeat_byte_for_byte(first in shapes(16), second in shapes(16), seed: u64) {
        let up = Goal::default();
        prop_assert_eq!(plan(&World::default(), &load(&first), &up), plan(&World::default(), &load(&first), &up));
        let world = run(&Simulated::new(World::default(), seed, false), &load(&first), &up);
        prop_assert_eq!(plan(&world, &load(&second), &up), plan(&world, &load(&second), &up));
    }
}

/// Deploys one stack, goes on to another by one of four ways, and resumes from before every write of both runs.
fn converges_from_every_cut(first: &Shape, second: &Shape, way: u8, seed: u64) -> Result<(), TestCaseError> {
    let then = goal(way % 2 == 1, if way < 2 { DeleteData::Nothing } else { DeleteData::All });
    let mut world = World::default();
    for (project, goal) in [(load(first), Goal::default()), (load(second), then)] {
        let target = Simulated::new(world, seed, true);
        world = run(&target, &project, &goal);
        for cut in target.cuts() {
            let resumed = run(&Simulated::new(cut.clone(), seed, false), &project, &goal);
            prop_assert_eq!(resumed.things.keys().collect::<Vec<_>>(), world.things.keys().collect::<Vec<_>>());
            prop_assert_eq!((resumed.holder, resumed.pieces.is_empty()), (None, world.pieces.is_empty()));
            let is_same = |(name, serial): (&String, u64)| cut.data().get(name).is_none_or(|before| *before == serial);
            prop_assert!(resumed.data().into_iter().all(is_same), "data was made anew");
            prop_assert!(!plan(&resumed, &project, &goal).1);
        }
    }
    Ok(())
}

fn stacks() -> u32 {
    std::env::var("SHIPWAY_TEST_STACKS").map_or(40, |stacks| stacks.parse().unwrap())
}

/// For each of the two tests below, which share the stacks.
fn pairs() -> u32 {
    stacks() / 4
}

// Two tests, so that two cores share the work.
proptest! {
    #![proptest_config(seeded(pairs(), 2))]

    #[test]
    fn killed_update_converges(first in shapes(6), second in shapes(6), deletes: bool, seed: u64) {
        converges_from_every_cut(&first, &second, 2 * u8::from(deletes), seed)?;
    }
}

proptest! {
    #![proptest_config(seeded(pairs(), 3))]

    #[test]
    fn killed_removal_converges(first in shapes(6), second in shapes(6), deletes: bool, seed: u64) {
        converges_from_every_cut(&first, &second, 1 + 2 * u8::from(deletes), seed)?;
    }
}
