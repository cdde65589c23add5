//! A deployment in its target, as a run has observed it.

use std::sync::Arc;

use shipway_exec::{Backend, Connection, Error, Lock, Sites, read_state};
use shipway_ops::{lease, random_hex};
use shipway_schema::{Digest, Site};
use shipway_state::{Base, Position, State};

use crate::{Failure, Targets};

/// Where a deployment is.
#[derive(Debug, Clone)]
pub struct Location {
    pub target: String,
    pub connection: Connection,
}

pub struct Deployed {
    pub backend: Arc<dyn Backend>,
    /// Empty where nothing was ever deployed.
    pub state: State,
    pub sites: Sites,
    pub(crate) position: Position,
    pub(crate) lock: Option<Box<dyn Lock>>,
}

impl Deployed {
    /// Reaches the deployment, and reads its state and what it has in the target. It writes nothing.
    pub async fn open(location: &Location, targets: &Targets) -> Result<Self, Failure> {
        let backend = targets.get(&location.target)?.connect(location.connection.clone()).await?;
        let state = State::new(location.connection.deployment.clone(), backend.identity(), random_hex(32)?.into());
        let mut sites = Arc::clone(&backend).executors();
        sites.at(Site::Main).extend(targets.executors());
        let mut deployed = Self { backend, state, sites, position: Position::default(), lock: None };
        deployed.observe().await?;
        Ok(deployed)
    }

    pub fn exists(&self) -> bool {
        !self.position.is_empty()
    }

    /// Whether a run that was cut off has left something to clean up.
    pub fn has_leftovers(&self) -> bool {
        self.position.is_unfinished() || self.backend.has_leftovers(&self.state)
    }

    /// What a saved plan remembers, to tell later whether the deployment is still as it was.
    pub fn base(&self) -> Base {
        let mark = self.exists().then(|| Digest::keyed(&self.state.key, "plan"));
        Base { revision: self.state.revision, position: self.position, mark }
    }

    /// The identities of the main site and of the infra layer's.
    pub async fn site_identities(&self) -> Result<[String; 2], Error> {
        Ok([self.backend.identity(), self.backend.infra_identity().await?])
    }

    pub(crate) async fn observe(&mut self) -> Result<(), Error> {
        let ((stored, position), ..) =
            tokio::try_join!(read_state(&*self.backend), self.backend.observe(), self.sites.observe())?;
        let deployment = &self.state.deployment;
        self.state = match stored {
            Some(stored) if stored.deployment == *deployment => stored,
            Some(State { deployment: other, .. }) => {
                let message = format!(
                    "the state under this deployment's name is that of {} → {}",
                    other.stack, other.environment
                );
                return Err(Error::refused(message)
                    .note("It was left as it is.")
                    .hint("restore each state under the name that it had"));
            }
            None => State::new(deployment.clone(), self.backend.identity(), self.state.key.clone()),
        };
        self.position = position;
        Ok(())
    }

    /// Takes the lock. What was observed before holds, unless another run was at work then or has been since.
    pub(crate) async fn lock(&mut self) -> Result<Freshness, Error> {
        if self.holds_lock() {
            return Ok(Freshness::AsObserved);
        }
        let had_leftovers = self.has_leftovers();
        self.lock = Some(self.backend.lock(&lease::this_process()).await?);
        if !had_leftovers && read_state(&*self.backend).await?.1 == self.position {
            return Ok(Freshness::AsObserved);
        }
        self.observe().await?;
        Ok(Freshness::ObservedAgain)
    }

    /// A run that holds it may have changed something.
    pub fn holds_lock(&self) -> bool {
        self.lock.is_some()
    }

    /// Frees the lock if it is held. A failure to do so counts only where `result` is a success.
    pub async fn unlock<T>(&mut self, result: Result<T, Failure>) -> Result<T, Failure> {
        let released = match self.lock.take() {
            Some(lock) => lock.release().await,
            None => Ok(()),
        };
        let value = result?;
        released.map_err(|error| Failure::from(error).after_changes())?;
        Ok(value)
    }
}

/// Whether a plan that was made before the lock was taken still holds.
#[derive(PartialEq, Eq)]
pub(crate) enum Freshness {
    AsObserved,
    ObservedAgain,
}
