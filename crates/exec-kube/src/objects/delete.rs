//! Deletes objects. Every one but the state and the lock is deleted through here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use http::Method;
use serde_json::json;
use shipway_exec::{Error, Permit, Result, Run};
use shipway_schema::Json;

use super::holdings::is_data_by_kind;
use crate::api::fields::{is_terminating, kind, name, namespace, uid};
use crate::api::{Api, ReplyExt, Served};
use crate::cluster::LiveReader;

pub(crate) struct Deleter {
    pub api: Arc<Api>,
    pub reader: Arc<LiveReader>,
}

/// How far a deletion has come when the server answers.
#[derive(PartialEq, Eq)]
pub(crate) enum DeleteProgress {
    Gone,
    Terminating,
}

impl Deleter {
    /// Asks for this very object to be deleted, and no other that has taken its name.
    ///
    /// One that stores data needs a `permit`. A namespace does not, since it is asked for only when it is empty.
    pub async fn begin(&self, served: &Served, live: &Json, permit: Option<&Permit>) -> Result<DeleteProgress> {
        let needs_permit = is_data_by_kind(live) && served.kind != "Namespace" && !is_terminating(live);
        if needs_permit && permit.is_none() {
            return Err(Error::refused(format!("{} {} holds data, so it stays", served.kind, name(live))));
        }
        let policy = if served.makes_pods() { "Foreground" } else { "Background" };
        let options = json!({ "preconditions": { "uid": uid(live) }, "propagationPolicy": policy });
        let answer = self.api.send(Method::DELETE, &served.path_of(live), Some(&options)).await;
        Ok(match answer.unless(&[404, 409]).cannot(format!("delete {} {}", served.kind, name(live)))? {
            Some(answer) if is_terminating(&answer) => DeleteProgress::Terminating,
            _ => DeleteProgress::Gone,
        })
    }

    /// Deletes an object, and waits until it is gone, with its pods.
    pub async fn delete(&self, served: &Served, live: &Json, permit: Option<&Permit>, run: &Run<'_>) -> Result<()> {
        if self.begin(served, live, permit).await? == DeleteProgress::Gone {
            return Ok(());
        }
        run.release_slot();
        run.progress(format!("waiting until {} {} is gone", served.kind, name(live)));
        run.interruptible(self.await_gone(served, live, run.timeout())).await
    }

    /// Deletes objects of Shipway's own kinds, unless another op has taken them over in this run.
    pub async fn delete_all(&self, all: &[Arc<Json>], run: &Run<'_>) -> Result<()> {
        let deletions: Vec<_> = all.iter().map(|listed| self.delete_unless_taken_over(listed, run)).collect();
        try_join_all(deletions).await?;
        Ok(())
    }

    async fn delete_unless_taken_over(&self, listed: &Json, run: &Run<'_>) -> Result<()> {
        let served = Served::known(kind(listed));
        match self.reader.if_made_by(&run.op().id, &served, namespace(listed), name(listed)).await? {
            Some(live) => self.delete(&served, &live, None, run).await,
            None => Ok(()),
        }
    }

    /// It polls, since a watch would not tell an object that is gone from one that it has not seen yet.
    pub async fn await_gone(&self, served: &Served, live: &Json, timeout: Duration) -> Result<()> {
        let path = served.path_of(live);
        let deadline = Instant::now() + timeout;
        let mut pause = Duration::from_millis(20);
        loop {
            let found = self.api.get(&path).await.unless(&[404]).cannot(format!("read {}", name(live)))?;
            let Some(remaining) = found.filter(|found| uid(found) == uid(live)) else { return Ok(()) };
            if Instant::now() > deadline {
                let message = format!("{} {} was not gone within {} s", served.kind, name(live), timeout.as_secs_f64());
                return Err(Error::failed(message)
                    .note(format!("Its finalizers are {}.", remaining["metadata"]["finalizers"]))
                    .hint("a claim stays while a pod uses it, and another object until its operator has let it go"));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(300));
        }
    }
}
