//! A deployment of one op that lives in memory.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use shipway_exec::{Error, Executor, Inside, Journal, NoStore, Run, Session, Settings, Sites};
use shipway_policy::{Policy, Protection};
use shipway_schema::{
    Change, DeleteData, Deployment, Disposal, Expr, Json, Name, Op, OpId, Outputs, Plan, Removal, SecretValues, Site,
};
use shipway_state::{Position, State};

/// Where this is a whole value in a spec, the executor is given it as a secret.
pub const SECRET: &str = "planted-secret-7f3a";

const OP: &str = "ops.case";
const SECRETS_NAME: &str = "planted";

/// Runs one executor as Shipway would, for the op `ops.case`, and remembers what it has deployed.
///
/// ```
/// # use shipway_conformance::executor::{Bench, FakeInside};
/// # use shipway_exec::{Executor, Json};
/// # async fn test<E: Executor>(executor: E, spec: Json) {
/// let inside = FakeInside::default().containers(|container| Ok(format!("ran {}", container.image)));
/// let mut bench = Bench::new(executor).inside(inside);
/// bench.deploy(&spec).await.unwrap();
/// assert_eq!(bench.preview(&spec).await.unwrap().action, shipway_exec::Action::None);
/// # }
/// ```
#[derive(Clone)]
pub struct Bench {
    sites: Sites,
    op_type: &'static str,
    pub(super) declared_outputs: &'static [&'static str],
    pub(super) state: State,
    folder: Option<PathBuf>,
    secrets: SecretValues,
}

impl Bench {
    /// Its stack's folder is the current one, and it has no way inside.
    pub fn new<E: Executor>(executor: E) -> Self {
        let mut sites = Sites::default();
        sites.at(Site::Main).register(executor);
        let name: Name = "conformance".parse().unwrap();
        Self {
            sites,
            op_type: E::OP_TYPE,
            declared_outputs: E::OUTPUTS,
            state: State::new(Deployment { stack: name.clone(), environment: name }, "site".into(), "key".into()),
            folder: Some(PathBuf::new()),
            secrets: [(SECRETS_NAME.into(), Some(SECRET.into()))].into(),
        }
    }

    /// What answers `run.container`, `run.tunnel` and `run.place`.
    pub fn inside(mut self, inside: impl Inside + 'static) -> Self {
        let mut sites = Sites::new(Arc::new(inside));
        sites.at(Site::Main).extend(self.sites.at(Site::Main));
        Self { sites, ..self }
    }

    /// With `None`, runs have no folder, as under `down --name`.
    pub fn folder(self, folder: Option<PathBuf>) -> Self {
        Self { folder, ..self }
    }

    /// What `shipway plan` would show.
    pub async fn preview(&self, spec: &Json) -> Result<Change, Error> {
        let plan = self.plan(Some(spec));
        let settings = self.settings(&plan);
        let mut previewed = shipway_exec::preview(self.session(&plan, &settings)).await.map_err(first)?;
        Ok(previewed.changes.remove(0))
    }

    /// What `shipway up` would do. Gives the op's outputs.
    pub async fn deploy(&mut self, spec: &Json) -> Result<Outputs, Error> {
        self.carry_out(self.plan(Some(spec))).await?;
        Ok(self.state.records[OP].outputs().cloned().unwrap_or_default())
    }

    /// What `shipway down --delete-data` would do.
    pub async fn delete(&mut self) -> Result<(), Error> {
        self.carry_out(self.plan(None)).await
    }

    /// Gives `work` the `Run` that the executor would get for `spec` now. Nothing is recorded.
    pub async fn with_run<T>(&self, spec: &Json, work: impl AsyncFnOnce(&Run<'_>) -> T) -> T {
        let plan = self.plan(Some(spec));
        let settings = self.settings(&plan);
        self.session(&plan, &settings).rehearse(&plan.ops[0], work).await
    }

    async fn carry_out(&mut self, plan: Plan) -> Result<(), Error> {
        let settings = self.settings(&plan);
        let session = self.session(&plan, &settings);
        let previewed = shipway_exec::preview(session).await.map_err(first)?;
        let journal = Journal::new(&NoStore, self.state.clone(), Position::default());
        let report = shipway_exec::execute(session, previewed, &journal).await;
        self.state = journal.with_state(State::clone);
        if report.errors.is_empty() { Ok(()) } else { Err(first(report.errors)) }
    }

    /// With no spec, it removes the op.
    fn plan(&self, spec: Option<&Json>) -> Plan {
        let op = spec.map(|spec| Op::new(OP.into(), self.op_type, "op case".into(), with_secrets(spec)));
        let leaving: Vec<OpId> = if op.is_some() { Vec::new() } else { self.state.records.keys().cloned().collect() };
        Plan {
            deployment: self.state.deployment.clone(),
            base_revision: self.state.revision,
            ops: Vec::from_iter(op),
            revivals: Vec::new(),
            removals: leaving
                .iter()
                .map(|op| Removal { op: op.clone(), disposal: Disposal::Delete, reason: None })
                .collect(),
            undeclared: leaving.into_iter().collect(),
            held: Default::default(),
            files: Default::default(),
        }
    }

    /// Its redactor is told nothing, so that it hides no leak.
    fn settings(&self, plan: &Plan) -> Settings {
        let policy = Policy::new(DeleteData::Only(vec![OP.into()]), Protection::default(), &plan.ops, &self.state);
        Settings {
            timeout: Duration::from_secs(20),
            policy: policy.into(),
            folder: self.folder.clone(),
            ..Settings::default()
        }
    }

    fn session<'a>(&'a self, plan: &'a Plan, settings: &'a Settings) -> Session<'a> {
        Session { plan, state: &self.state, sites: &self.sites, secrets: &self.secrets, settings }
    }
}

fn first(mut errors: Vec<Error>) -> Error {
    errors.remove(0)
}

fn with_secrets(spec: &Json) -> Expr {
    match spec {
        Json::String(text) if text == SECRET => Expr::secret(SECRETS_NAME),
        Json::Array(items) => Expr::list(items.iter().map(with_secrets)),
        Json::Object(fields) => Expr::object(fields.iter().map(|(key, value)| (key.clone(), with_secrets(value)))),
        other => Expr::literal(other.clone()),
    }
}
