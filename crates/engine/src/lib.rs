//! The steps of a run: load, observe, plan, lock, execute and record. It knows no backend and no terminal.
//!
//! [`Project::load`] reads a stack, [`Deployed::open`] reaches its deployment, and [`Deployed::run`] brings the one
//! to the other.

mod aside;
mod deployed;
mod guards;
mod listing;
mod prepare;
mod program;
mod project;
mod publish;
mod rollback;
mod saved;
mod source;
mod status;
mod summary;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use shipway_exec::{Error, ErrorKind, Executor, Registry, Report, Target};
use shipway_ops::Builder;
use shipway_schema::spec::OpType;
use shipway_schema::{Problem, Secret, Sources};

pub use deployed::{Deployed, Prepared};
pub use listing::{Listed, list};
pub use program::Rounds;
pub use project::{Place, Project, Reading};
pub use publish::{copy_package, push_package};
pub use saved::SavedPlan;
pub use shipway_package::{Options as PackageOptions, Pull};
pub use shipway_planner::Goal;
pub use shipway_schema::DeleteData;
pub use shipway_stackfile::{FILE_NAMES, Selection};
pub use source::{Imported, import};
pub use status::{EntryStatus, Status};
pub use summary::{Line, Summary};
pub use watch::Watched;

/// What the user said about which stack to read, and where it goes. What is given here wins over the file.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// A stack file or its folder. By default, the nearest one at or above the current folder.
    pub file: Option<PathBuf>,
    /// More Compose files, each over the ones before.
    pub more_files: Vec<PathBuf>,
    /// Compose's profiles.
    pub profiles: Vec<String>,
    pub selection: Selection,

    pub mirrors: BTreeMap<String, String>,
    pub packages: shipway_package::Options,
    /// Let the package that `file` names reach this machine.
    pub trusted: bool,
    /// A stack file's text, in the place of `file`. It has no folder and no lock file.
    pub text: Option<String>,
    /// Secrets that were read before in this run, so that no command asks for a passphrase twice.
    pub known_secrets: BTreeMap<String, Option<Secret>>,
}

/// The targets that this program can deploy to, and the executors that it adds to each.
#[derive(Clone, Default)]
pub struct Targets(Vec<Arc<dyn Target>>, Registry, Option<Arc<dyn Builder>>);

impl Targets {
    /// A stack file may name these whether or not this program has them.
    const STANDARD: [&str; 2] = ["docker", "kube"];

    pub fn with(mut self, target: impl Target + 'static) -> Self {
        self.0.push(Arc::new(target));
        self
    }

    /// Lets packages be pushed with their images.
    pub fn with_builder(self, builder: impl Builder + 'static) -> Self {
        Self(self.0, self.1, Some(Arc::new(builder)))
    }

    /// Lets stacks use another op type, on every target.
    pub fn with_executor(mut self, executor: impl Executor) -> Self {
        self.1.register(executor);
        self
    }

    fn op_types(&self) -> BTreeMap<String, OpType> {
        OpType::built_in().into_iter().chain(self.1.op_types()).collect()
    }

    pub fn names(&self) -> Vec<&'static str> {
        let own = self.0.iter().map(|target| target.name()).filter(|name| !Self::STANDARD.contains(name));
        Self::STANDARD.into_iter().chain(own).collect()
    }

    /// The stack file's JSON Schema.
    pub fn json_schema(&self) -> shipway_schema::Json {
        shipway_stackfile::json_schema(&self.names())
    }

    fn get(&self, name: &str) -> Result<&dyn Target, Error> {
        self.0.iter().find(|target| target.name() == name).map(Arc::as_ref).ok_or_else(|| {
            let known: Vec<_> = self.0.iter().map(|target| target.name()).collect();
            Error::refused(format!("this Shipway cannot deploy to the target {name:?}"))
                .hint(format!("it has: {}", known.join(", ")))
        })
    }
}

/// Why a command did not do what was asked.
#[derive(Debug)]
pub enum Failure {
    /// The input is wrong. Nothing was changed.
    Input(Vec<Problem>, Sources),
    /// Nothing was changed.
    Before(Vec<Error>),
    /// The run began, and did not succeed.
    During(Report),
}

impl Failure {
    /// The same failure, in a run that has changed something already.
    fn after_changes(self) -> Self {
        let errors = match self {
            Self::During(_) => return self,
            Self::Before(errors) => errors,
            Self::Input(problems, _) => problems
                .into_iter()
                .map(|problem| Error { hint: problem.label.or(problem.hint), ..Error::failed(problem.message) })
                .collect(),
        };
        Self::During(Report { errors, ..Report::default() })
    }

    /// Whether the input was bad or the request refused, as opposed to a failure of the deploy or the target.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Input(..) => true,
            Self::Before(errors) => errors.iter().all(|error| error.kind == ErrorKind::Refused),
            Self::During(_) => false,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Before(vec![error])
    }
}

impl From<Vec<Problem>> for Failure {
    fn from(problems: Vec<Problem>) -> Self {
        Self::Input(problems, Sources::default())
    }
}
