//! Removes a service or a job.

use std::sync::Arc;

use shipway_exec::{Result, Run};

use crate::observe::lister::Lister;
use crate::pod::control::PodControl;
use crate::pod::model::Pod;
use crate::volume::unnamed::UnnamedVolumes;

pub(crate) struct Teardown {
    pub lister: Arc<Lister>,
    pub pods: Arc<PodControl>,
    pub unnamed: Arc<UnnamedVolumes>,
}

impl Teardown {
    /// Removes every pod of the run's op, and its unnamed volumes if the run may delete data.
    pub async fn remove_workload(&self, run: &Run<'_>) -> Result<()> {
        run.release_slot();
        let pods = Pod::of_op(&self.lister.containers().await?, &run.op().id);
        self.pods.remove_all(&Vec::from_iter(&pods)).await?;
        let containers: Vec<_> = pods.iter().flat_map(Pod::listed).collect();
        self.unnamed.delete(&containers, run).await
    }
}
