use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use shipway_policy::Policy;
use shipway_schema::OpId;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use crate::{Event, Redactor};

/// How a run goes, apart from what it deploys.
#[derive(Clone)]
pub struct Settings {
    /// The most ops that work at once. One that only waits is not counted.
    pub concurrency: usize,
    /// How long a wait lasts where its op does not say.
    pub timeout: Duration,
    /// Look again at what tags mean, and run providers' steps again.
    pub refresh: bool,
    /// Take over what is in the target under a name that the stack wants.
    pub adopt: bool,
    /// The one that the plan was made with.
    pub policy: Arc<Policy>,
    /// The stack's folder, if the run has one.
    pub folder: Option<PathBuf>,
    /// The ops that the user named.
    pub named: Vec<OpId>,
    pub events: Option<UnboundedSender<Event>>,
    /// Once cancelled, nothing new starts and waits end.
    pub cancel: CancellationToken,
    pub redactor: Redactor,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 16,
            timeout: Duration::from_secs(120),
            refresh: false,
            adopt: false,
            folder: None,
            policy: Arc::default(),
            named: Vec::new(),
            events: None,
            cancel: CancellationToken::new(),
            redactor: Redactor::default(),
        }
    }
}

impl Settings {
    /// Nobody may be listening any more, which is no reason to stop a deploy.
    pub fn emit(&self, event: Event) {
        if let Some(events) = &self.events {
            drop(events.send(event));
        }
    }
}
