//! Makes objects what they should be.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::try_join_all;
use shipway_exec::{Result, Run};
use shipway_readiness::Persistence;
use shipway_schema::{Json, Outputs};

use super::adoption::Adoptions;
use super::delete::Deleter;
use super::diff::Diff;
use super::differ::Differ;
use super::wanted::Wanted;
use crate::api::refusal::apply_persistence;
use crate::api::{Api, ReplyExt};
use crate::cluster::Mirrors;
use crate::owner::ObjectOwner;

/// How long an apply is repeated while it fails for a transient cause.
const RETRY_FOR: Duration = Duration::from_secs(30);
const RETRY_EVERY: Duration = Duration::from_millis(250);

pub(crate) struct Applier {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub mirrors: Arc<Mirrors>,
    pub differ: Arc<Differ>,
    pub deleter: Arc<Deleter>,
    pub adoptions: Arc<Adoptions>,
}

impl Applier {
    pub async fn ensure(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Arc<Json>> {
        let diff = self.differ.diff(wanted, run).await?;
        self.carry_out(wanted, diff, &wanted.title(), run).await
    }

    /// Gives their marks.
    pub async fn ensure_all(&self, all: &[Wanted], run: &Run<'_>) -> Result<Outputs> {
        let applies: Vec<_> = all.iter().map(|wanted| self.ensure(wanted, run)).collect();
        let applied = try_join_all(applies).await?;
        Ok(all.iter().zip(applied).map(|(wanted, live)| wanted.mark(&live)).collect())
    }

    /// Does what `diff` calls for. `title` is what an error calls the object.
    pub async fn carry_out(&self, wanted: &Wanted, diff: Diff, title: &str, run: &Run<'_>) -> Result<Arc<Json>> {
        let body = match diff {
            Diff::Unchanged(live) => return Ok(live),
            Diff::Missing => Cow::Borrowed(&wanted.body),
            Diff::Changed { live, .. } | Diff::Rejected { live, .. } => {
                if !self.owner.owns(&live) {
                    self.adoptions.begin(wanted).await?;
                }
                Cow::Owned(wanted.body_over(&live, &self.owner, run.recorded_outputs()))
            }
            Diff::Replaced { live, .. } => {
                self.deleter.delete(&wanted.served, &live, None, run).await?;
                Cow::Borrowed(&wanted.body)
            }
        };
        let path = wanted.path();
        let applied = Arc::new(self.apply(&path, &body, title, run).await?);
        if !wanted.served.is_only_data() {
            self.mirrors.note_applied(path, Arc::clone(&applied));
        }
        Ok(applied)
    }

    async fn apply(&self, path: &str, body: &Json, title: &str, run: &Run<'_>) -> Result<Json> {
        let deadline = Instant::now() + run.timeout().min(RETRY_FOR);
        loop {
            match self.api.apply(path, body).await {
                Err(failure) if Instant::now() < deadline && apply_persistence(&failure) == Persistence::Transient => {
                    run.progress(&failure.message);
                    run.interruptible(tokio::time::sleep(RETRY_EVERY).map(Ok)).await?;
                }
                applied => return applied.cannot(format!("apply {title}")),
            }
        }
    }
}
