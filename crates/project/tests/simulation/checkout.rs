//! A stack's folder and its simulated deployment, driven as the commands drive them.

use shipway_engine::{Deployed, Failure, Summary, Targets};
use shipway_exec::{Executor, Settings};
use shipway_project::{Located, Reading, Request, load};
use shipway_schema::{DeleteData, Goal};
use shipway_state::State;
use tempfile::TempDir;

use crate::block_on;
use crate::target::Simulated;
use crate::world::World;

pub struct Checkout {
    folder: TempDir,
    pub world: World,
    /// All but the target, which is made anew for each run.
    executors: Targets,
    pub request: Request,
}

impl Checkout {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let request = Request { file: Some(folder.path().into()), ..Request::default() };
        Self { folder, world: World::default(), executors: Targets::default(), request }
    }

    pub fn with(self, executor: impl Executor) -> Self {
        Self { executors: self.executors.with_executor(executor), ..self }
    }

    pub fn lose_executors(&mut self) {
        self.executors = Targets::default();
    }

    pub fn write(&self, entries: &str) {
        std::fs::write(self.folder.path().join("shipway.yaml"), format!("name: shop\n{entries}")).unwrap();
    }

    fn command<T>(&mut self, work: impl AsyncFnOnce(&Request, &Targets) -> Result<T, Failure>) -> Result<T, Failure> {
        let target = Simulated::new(self.world.clone(), 0, false);
        let result = block_on(work(&self.request, &self.executors.clone().with(target.clone())));
        self.world = target.world();
        result
    }

    /// Gives the plan that was carried out.
    pub fn up_with(&mut self, entries: &str, goal: &Goal) -> Result<Summary, Failure> {
        self.write(entries);
        self.command(async |request, targets| {
            let project = load(request, targets, Reading::Everything).await?;
            let mut deployed = Deployed::open(&project.location, targets).await?;
            run(&mut deployed, &project.desired(goal)).await
        })
    }

    pub fn up(&mut self, entries: &str) -> Result<Summary, Failure> {
        self.up_with(entries, &Goal::default())
    }

    pub fn down(&mut self, delete_data: DeleteData) -> Result<Summary, Failure> {
        self.command(async |request, targets| {
            let (located, mut deployed) = open(request, targets).await?;
            let desired = located.down(&deployed.state, delete_data);
            run(&mut deployed, &desired).await
        })
    }

    pub fn forget(&mut self, entry: &str, delete_data: DeleteData) -> Result<(), Failure> {
        self.command(async |request, targets| {
            let (located, mut deployed) = open(request, targets).await?;
            let desired = located.down(&deployed.state, delete_data);
            shipway_engine::forget(&mut deployed, &desired, &[entry.to_owned()]).await
        })
    }

    pub fn state(&mut self) -> State {
        self.command(async |request, targets| Ok(open(request, targets).await?.1.state)).unwrap()
    }
}

async fn open(request: &Request, targets: &Targets) -> Result<(Located, Deployed), Failure> {
    let located = Located::find(request, targets).await?;
    let deployed = Deployed::open(&located.location, targets).await?;
    Ok((located, deployed))
}

async fn run(deployed: &mut Deployed, desired: &shipway_engine::Desired) -> Result<Summary, Failure> {
    let mut announced = None;
    shipway_engine::run(deployed, desired, &Settings::default(), |summary| announced = Some(summary.clone())).await?;
    Ok(announced.unwrap())
}

/// Each message of a command that failed, with its hint.
#[track_caller]
pub fn errors<T>(result: Result<T, Failure>) -> String {
    let line = |message: &String, hint: &Option<String>| match hint {
        Some(hint) => format!("{message}\n  hint: {hint}"),
        None => message.clone(),
    };
    let lines: Vec<_> = match result {
        Ok(_) => panic!("it succeeded"),
        Err(Failure::Input(problems, _)) => problems
            .iter()
            .map(|problem| line(&problem.message, &problem.label.clone().or(problem.hint.clone())))
            .collect(),
        Err(failure) => failure.errors().iter().map(|error| line(&error.message, &error.hint)).collect(),
    };
    lines.join("\n")
}
