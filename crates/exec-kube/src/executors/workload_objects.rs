//! Makes a service's or a job's objects for one cluster and one run.

use std::sync::Arc;

use shipway_exec::{Connection, Result, Run};
use shipway_schema::spec::{JobSpec, ServiceSpec};

use crate::cluster::ClusterInfo;
use crate::make::{JobObjects, ServiceObjects, WorkloadMaker};
use crate::objects::Wanted;
use crate::owner::ObjectOwner;
use crate::parts::Parts;

pub(super) struct WorkloadObjects {
    owner: Arc<ObjectOwner>,
    info: Arc<ClusterInfo>,
    pull_secret: Option<String>,
}

impl WorkloadObjects {
    pub fn new(parts: &Parts, connection: &Connection) -> Self {
        Self { owner: parts.owner.clone(), info: parts.info.clone(), pull_secret: connection.place.pull_secret.clone() }
    }

    pub async fn service(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<ServiceObjects<Wanted>> {
        let objects = self.maker(run).await?.service(spec)?;
        Ok(objects.map(|body| Wanted::at_home(&self.owner, body, run)))
    }

    pub async fn job(&self, spec: &JobSpec, run: &Run<'_>) -> Result<JobObjects<Wanted>> {
        let objects = self.maker(run).await?.job(spec)?;
        Ok(objects.map(|body| Wanted::at_home(&self.owner, body, run)))
    }

    async fn maker<'a>(&'a self, run: &'a Run<'_>) -> Result<WorkloadMaker<'a>> {
        let can_drain = self.info.is_at_least(30).await?;
        Ok(WorkloadMaker { owner: &self.owner, materials: run, pull_secret: self.pull_secret.as_deref(), can_drain })
    }
}
