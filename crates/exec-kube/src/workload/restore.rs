//! Gives an adopted workload back as it was, if its new version fails.

use std::sync::Arc;

use http::Method;
use shipway_exec::{Result, Run};
use shipway_schema::Json;
use shipway_workload::service::Previous;

use super::wait::Waiter;
use crate::api::fields::name;
use crate::api::{Api, PATCHER, ReplyExt, Served};
use crate::objects::Adoptions;

const MOST_CONFLICTS: usize = 10;

pub(crate) struct Restorer {
    pub api: Arc<Api>,
    pub adoptions: Arc<Adoptions>,
    pub waiter: Arc<Waiter>,
}

impl Restorer {
    /// If this run adopted the workload at `path`, puts it back as it was.
    pub async fn give_back(&self, served: &Served, path: &str, run: &Run<'_>) -> Result<Previous> {
        let Some(original) = self.adoptions.take_original(path) else { return Ok(Previous::Absent) };
        let title = format!("{} {}", served.kind, name(&original));
        // It keeps the deployment's labels while it is awaited, since the watch goes by them.
        let live = self.overwrite(path, |live| live["spec"] = original["spec"].clone()).await?;
        let ready = run.interruptible(self.waiter.await_ready(served, Arc::new(live), &title, run)).await;
        let restore_metadata = |live: &mut Json| {
            for key in ["labels", "annotations", "managedFields"] {
                live["metadata"][key] = original["metadata"][key].clone();
            }
        };
        // It goes back to its tool even if it has not become ready.
        self.overwrite(path, restore_metadata).await?;
        ready?;
        Ok(Previous::GivenBack(title))
    }

    /// Replaces an object with what `change` makes of it. Its controller may write to it in between.
    async fn overwrite(&self, path: &str, change: impl Fn(&mut Json)) -> Result<Json> {
        let mut conflicts = 0;
        loop {
            let mut object = self.api.get(path).await.cannot("read it")?;
            change(&mut object);
            match self.api.send(Method::PUT, &format!("{path}?fieldManager={PATCHER}"), Some(&object)).await {
                Err(failure) if failure.code == 409 && conflicts < MOST_CONFLICTS => conflicts += 1,
                written => return written.cannot("write it"),
            }
        }
    }
}
