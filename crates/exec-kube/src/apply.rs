//! Applies, replaces and deletes objects.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use http::Method;
use serde_json::json;
use shipway_exec::{Error, ErrorKind, Permit, Result, Run};
use shipway_schema::{Detail, Json, Outputs};

use crate::api::{Failure, ReplyExt, is_leaving, name, text, uid};
use crate::cluster::{Cluster, annotation, annotation_of};
use crate::holdings::is_data_by_kind;
use crate::kinds::Served;
use crate::verdict::{Verdict, Wanted};

/// The verdicts on the objects of one op, and what they come to.
#[derive(Default)]
pub(crate) struct Survey {
    pub is_changed: bool,
    /// How those that are there would change.
    pub details: Vec<String>,
    /// The titles of those that are not there.
    pub missing: Vec<String>,
    /// Of those that are unchanged.
    pub marks: Outputs,
}

impl Survey {
    /// For an op that was deployed, so that what is missing was removed.
    pub fn drift(&self) -> Vec<Detail> {
        self.missing
            .iter()
            .map(|title| format!("{title} was removed"))
            .chain(self.details.clone())
            .map(Detail::Text)
            .collect()
    }
}

pub(crate) fn rejected(what: impl std::fmt::Display, failure: &Failure) -> Error {
    Error { kind: ErrorKind::Refused, ..failure.cannot(format!("apply {what}")) }
}

impl Cluster {
    pub async fn survey(&self, all: &[Wanted], run: &Run<'_>) -> Result<Survey> {
        let (mut survey, mut refusals) = (Survey::default(), Vec::new());
        for (wanted, verdict) in
            all.iter().zip(join_all(all.iter().map(|wanted| self.verdict(wanted, run)).collect::<Vec<_>>()).await)
        {
            match verdict {
                Ok(Verdict::Unchanged(live)) => {
                    survey.marks.extend([wanted.mark(&live)]);
                    continue;
                }
                Ok(Verdict::Missing) => survey.missing.push(wanted.title()),
                Ok(Verdict::Immutable(_, why)) => {
                    survey.details.push(format!("{} is replaced: {}", wanted.title(), why.join(", ")))
                }
                Ok(Verdict::Changed(_, told)) => {
                    survey.details.push(format!("{}: {}", wanted.title(), told.join(", ")))
                }
                Ok(Verdict::Rejected(_, failure)) => refusals.push(rejected(wanted.title(), &failure)),
                Err(error) => refusals.push(error),
            }
            survey.is_changed = true;
        }
        let joined = refusals.into_iter().reduce(|first, next| {
            if first == next { first } else { Error { message: format!("{}\n{next}", first.message), ..first } }
        });
        joined.map_or(Ok(survey), Err)
    }

    /// Carries out a verdict. `what` is what an error calls the object.
    pub async fn carry_out(&self, wanted: &Wanted, verdict: Verdict, what: &str, run: &Run<'_>) -> Result<Arc<Json>> {
        let body = match verdict {
            Verdict::Unchanged(live) => return Ok(live),
            Verdict::Missing => Cow::Borrowed(&wanted.body),
            Verdict::Changed(live, _) | Verdict::Rejected(live, _) => {
                if !self.owner.owns(&live) {
                    self.begin_adopting(wanted).await?;
                }
                Cow::Owned(wanted.body_over(&live, self.owner.owns(&live), run))
            }
            Verdict::Immutable(live, _) => {
                self.delete(&wanted.served, &live, None, run).await?;
                Cow::Borrowed(&wanted.body)
            }
        };
        let (path, deadline) = (wanted.path(), Instant::now() + run.timeout().min(Duration::from_secs(30)));
        let applied = loop {
            match self.api.apply(&path, &body, false).await {
                // A webhook's pods, a new namespace's account and a new definition all take a moment.
                Err(failure) if Instant::now() < deadline && passes(&failure) => {
                    run.progress(&failure.message);
                    run.interruptible(tokio::time::sleep(Duration::from_millis(250)).map(Ok)).await?;
                }
                applied => break Arc::new(applied.cannot(format!("apply {what}"))?),
            }
        };
        if !wanted.served.is_only_data() {
            self.applied.lock().unwrap_or_else(PoisonError::into_inner).insert(path, Arc::clone(&applied));
        }
        Ok(applied)
    }

    pub async fn ensure(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Arc<Json>> {
        self.carry_out(wanted, self.verdict(wanted, run).await?, &wanted.title(), run).await
    }

    /// Gives their marks.
    pub async fn ensure_all(&self, all: &[Wanted], run: &Run<'_>) -> Result<Outputs> {
        let applied = try_join_all(all.iter().map(|wanted| self.ensure(wanted, run)).collect::<Vec<_>>()).await?;
        Ok(all.iter().zip(applied).map(|(wanted, live)| wanted.mark(&live)).collect())
    }

    /// Asks for this very object to be deleted, and no other that has taken its name. Gives whether it is still there.
    ///
    /// Every object is deleted through here, and one that stores data only with a `permit`. A namespace is asked for only
    /// when it is empty.
    pub async fn begin_delete(&self, served: &Served, live: &Json, permit: Option<&Permit>) -> Result<bool> {
        if permit.is_none() && is_data_by_kind(live) && served.kind != "Namespace" && !is_leaving(live) {
            return Err(Error::refused(format!("{} {} holds data, so it stays", served.kind, name(live))));
        }
        let policy = if served.has_pods() && served.kind != "Pod" { "Foreground" } else { "Background" };
        let options = json!({ "preconditions": { "uid": uid(live) }, "propagationPolicy": policy });
        let deleted = self
            .api
            .send(Method::DELETE, &served.path(text(live, "/metadata/namespace"), name(live)), Some(&options))
            .await;
        Ok(deleted
            .unless(&[404, 409])
            .cannot(format!("delete {} {}", served.kind, name(live)))?
            .is_some_and(|answer| is_leaving(&answer)))
    }

    /// Deletes an object, and waits until it is gone, with its pods.
    pub async fn delete(&self, served: &Served, live: &Json, permit: Option<&Permit>, run: &Run<'_>) -> Result<()> {
        if !self.begin_delete(served, live, permit).await? {
            return Ok(());
        }
        run.release_slot();
        run.progress(format!("waiting until {} {} is gone", served.kind, name(live)));
        run.interruptible(self.await_gone(served, live, run.timeout())).await
    }

    pub async fn await_gone(&self, served: &Served, live: &Json, timeout: Duration) -> Result<()> {
        let (path, deadline, mut pause) = (
            served.path(text(live, "/metadata/namespace"), name(live)),
            Instant::now() + timeout,
            Duration::from_millis(20),
        );
        // A watch would not tell an object that is gone from one that it has not seen yet.
        while let Some(still) = self
            .api
            .get(&path)
            .await
            .unless(&[404])
            .cannot(format!("read {}", name(live)))?
            .filter(|found| uid(found) == uid(live))
        {
            if Instant::now() > deadline {
                let message = format!("{} {} was not gone within {} s", served.kind, name(live), timeout.as_secs_f64());
                return Err(Error::failed(message)
                    .note(format!("Its finalizers are {}.", still["metadata"]["finalizers"]))
                    .hint("a claim stays while a pod uses it, and another object until its operator has let it go"));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(300));
        }
        Ok(())
    }

    /// What the run's op has of these kinds, but for `kept`.
    pub async fn others_of_op(&self, kinds: &[&str], kept: &[Wanted], run: &Run<'_>) -> Result<Vec<Arc<Json>>> {
        let all =
            try_join_all(kinds.iter().map(|kind| self.own(kind)).collect::<Vec<_>>()).await?.into_iter().flatten();
        let is_kept =
            |live: &Json| kept.iter().any(|wanted| live["kind"] == wanted.served.kind && name(live) == wanted.name());
        Ok(all.filter(|live| annotation_of(live, annotation::OP) == run.op().id.as_str() && !is_kept(live)).collect())
    }

    /// Deletes objects of Shipway's own kinds, unless another op has taken them over in this run.
    pub async fn delete_all(&self, all: &[Arc<Json>], run: &Run<'_>) -> Result<()> {
        let delete = async |live: &Json| {
            let served = Served::known(text(live, "/kind"));
            match self.still_of_op(&served, &self.owner.home, name(live), run).await? {
                Some(live) => self.delete(&served, &live, None, run).await,
                None => Ok(()),
            }
        };
        try_join_all(all.iter().map(|live| delete(live)).collect::<Vec<_>>()).await.map(drop)
    }

    /// The object as it is now, if it is the deployment's and the run's op made it.
    pub async fn still_of_op(
        &self,
        served: &Served,
        namespace: &str,
        name: &str,
        run: &Run<'_>,
    ) -> Result<Option<Json>> {
        let live = self
            .api
            .get(&served.path(namespace, name))
            .await
            .unless(&[404])
            .cannot(format!("read {} {name}", served.kind))?;
        Ok(live.filter(|live| self.owner.owns(live) && annotation_of(live, annotation::OP) == run.op().id.as_str()))
    }
}

pub(crate) fn passes(failure: &Failure) -> bool {
    let says = |sign| failure.message.contains(sign);
    says("failed calling webhook")
        || says("error looking up service account")
        || failure.code == 404 && !says("namespaces \"")
}
