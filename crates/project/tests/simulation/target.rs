//! A target in memory, as one run reaches it. It can keep a copy of itself from before every write, which is what a
//! `kill -9` there would leave, and let things happen between two requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use futures::stream::BoxStream;
use shipway_exec::{
    Backend, Connection, Error, ExecRequest, ExecSession, Holder, Lock, LogLine, LogRequest, Result, Run, Sites, Store,
    Stored, Target, WorkloadStatus,
};
use shipway_ops::lease;
use shipway_schema::{Json, Site};
use shipway_state::State;

use crate::executors;
use crate::world::{Deed, World};

/// Something that happens just before one of a run's writes.
pub enum Mishap {
    /// A deed, and a choice of what it is done to.
    Deed(Deed, usize),
    /// This write is carried out or not, and neither it nor so many more requests get an answer.
    Outage { is_carried_out: bool, requests: usize },
    /// The run is suspended while this is done to the target.
    Sleep(Box<dyn FnOnce(World) -> World + Send>),
}

#[derive(Default)]
struct Inner {
    world: World,
    /// The world as the run observed it.
    seen: World,
    cuts: Option<Vec<World>>,
    ready: BTreeSet<String>,
    dice: u64,
    /// What the lock knows this run by, once it has taken it.
    tenure: Option<u64>,
    /// By the number of the write that each comes before.
    mishaps: BTreeMap<usize, Mishap>,
    writes: usize,
    unanswered: usize,
    /// What others have changed since the run last executed an op.
    touched: BTreeSet<String>,
}

impl Inner {
    fn reach(&mut self) -> Result<()> {
        let Some(left) = self.unanswered.checked_sub(1) else { return Ok(()) };
        self.unanswered = left;
        Err(Error::failed("the connection is cut"))
    }

    fn fence(&self) -> Result<()> {
        if self.tenure.is_none() || self.tenure == self.world.holder { Ok(()) } else { Err(lease::lost()) }
    }
}

#[derive(Clone)]
pub struct Simulated(Arc<Mutex<Inner>>);

impl Simulated {
    /// `seed` decides how long each write takes, and so the order of concurrent ops.
    pub fn new(world: World, seed: u64, keeps_cuts: bool) -> Self {
        Self(Arc::new(Mutex::new(Inner { world, cuts: keeps_cuts.then(Vec::new), dice: seed, ..Inner::default() })))
    }

    pub fn with_mishaps(self, mishaps: BTreeMap<usize, Mishap>) -> Self {
        self.inner().mishaps = mishaps;
        self
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap()
    }

    pub fn world(&self) -> World {
        self.inner().world.clone()
    }

    pub fn cuts(&self) -> Vec<World> {
        self.inner().cuts.take().unwrap_or_default()
    }

    /// What others changed after the run's last op, where no run can know of it.
    pub fn touched_too_late(&self) -> BTreeSet<String> {
        self.inner().touched.clone()
    }

    /// A request that reads.
    pub fn look<T>(&self, read: impl FnOnce(&World) -> T) -> Result<T> {
        let mut inner = self.inner();
        inner.reach()?;
        Ok(read(&inner.world))
    }

    pub fn recall<T>(&self, read: impl FnOnce(&World) -> T) -> T {
        read(&self.inner().seen)
    }

    /// A request that writes.
    pub async fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> Result<T> {
        let turns = {
            let mut inner = self.inner();
            inner.dice = inner.dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            inner.dice >> 62
        };
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        let inner = &mut *self.inner();
        inner.writes += 1;
        let mut unanswered = 0;
        match inner.mishaps.remove(&(inner.writes - 1)) {
            Some(Mishap::Deed(deed, choice)) => inner.touched.extend(inner.world.suffer(deed, choice)),
            Some(Mishap::Outage { is_carried_out: true, requests }) => unanswered = requests + 1,
            Some(Mishap::Outage { is_carried_out: false, requests }) => inner.unanswered = requests + 1,
            Some(Mishap::Sleep(meanwhile)) => {
                inner.touched.extend(inner.world.things.keys().cloned());
                inner.world = meanwhile(inner.world.clone());
            }
            None => {}
        }
        inner.reach()?;
        inner.fence()?;
        inner.cuts.iter_mut().for_each(|cuts| cuts.push(inner.world.clone()));
        let result = change(&mut inner.world);
        inner.unanswered = unanswered;
        inner.reach().map(|()| result)
    }

    /// A write that is under way when the lock goes is the backend's to stop. An op that has not begun is the engine's.
    pub fn assert_lock(&self, run: &Run<'_>) {
        let inner = self.inner();
        assert!(inner.tenure.is_some() && inner.fence().is_ok(), "{} began without the lock", run.op().id);
    }

    /// Checks what must hold when an op is executed.
    pub fn begin(&self, run: &Run<'_>) {
        self.assert_lock(run);
        let op = run.op();
        for earlier in
            op.after.iter().map(|after| after.category.as_str()).chain(op.needs.iter().map(|need| need.op.as_str()))
        {
            let kind = earlier.rsplit('/').next().unwrap().split('.').next().unwrap();
            let is_simulated = ["network", "images", "volumes", "services", "jobs", "config"].contains(&kind);
            assert!(
                !is_simulated || self.inner().ready.contains(earlier),
                "{} began before {earlier} was ready",
                op.id
            );
        }
    }

    pub fn executed(&self) {
        self.inner().touched.clear();
    }

    pub fn became_ready(&self, run: &Run<'_>) {
        self.inner().ready.insert(run.op().id.to_string());
    }
}

#[async_trait]
impl Store for Simulated {
    async fn read(&self) -> Result<Vec<Stored>> {
        self.look(|world| {
            world.pieces.iter().map(|(&(slot, number), bytes)| Stored { slot, number, bytes: bytes.clone() }).collect()
        })
    }

    async fn write(&self, Stored { slot, number, bytes }: Stored) -> Result<()> {
        assert!(self.inner().tenure.is_some(), "the state was written without the lock");
        self.change(|world| {
            world.pieces.retain(|(of, _), _| number > 0 || *of != slot);
            world.pieces.insert((slot, number), bytes[..bytes.len() / 2].to_vec());
        })
        .await?;
        self.change(|world| drop(world.pieces.insert((slot, number), bytes))).await
    }

    async fn confirm_lock(&self) -> Result<()> {
        self.inner().fence()
    }
}

#[async_trait]
impl Lock for Simulated {
    /// A run that wakes learns of it only at its next beat, which may be too late.
    async fn lost(&self) {
        std::future::pending().await
    }

    async fn release(self: Box<Self>) -> Result<()> {
        self.change(|world| world.holder = None).await
    }
}

#[async_trait]
impl Backend for Simulated {
    fn describe(&self) -> String {
        "a simulation".into()
    }

    fn identity(&self) -> String {
        "simulation".into()
    }

    fn executors(self: Arc<Self>) -> Sites {
        let mut sites = Sites::new(self.clone());
        executors::register(sites.at(Site::Main), &self);
        shipway_ops::register(sites.at(Site::Main));
        sites
    }

    async fn observe(&self) -> Result<()> {
        let seen = self.look(World::clone)?;
        self.inner().seen = seen;
        Ok(())
    }

    fn observed_data(&self) -> Vec<String> {
        self.recall(|seen| seen.data().into_keys().cloned().collect())
    }

    fn has_leftovers(&self, _: &State) -> bool {
        self.recall(|seen| seen.holder.is_some())
    }

    /// Whoever has it is dead or asleep, and the lease has run out.
    async fn lock(&self, _: &Holder) -> Result<Box<dyn Lock>> {
        let taken = self.change(|world| {
            world.holder = Some(world.next_serial());
            world.holder
        });
        let tenure = taken.await?;
        self.inner().tenure = tenure;
        Ok(Box::new(self.clone()))
    }

    async fn sweep(&self, _: &State) -> Result<()> {
        Ok(())
    }

    async fn erase(&self) -> Result<()> {
        self.change(|world| world.pieces.clear()).await
    }

    async fn workloads(&self) -> Result<Vec<WorkloadStatus>> {
        Ok(Vec::new())
    }

    async fn logs(&self, _: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        Err(Error::refused("a simulation runs nothing"))
    }

    async fn exec(&self, _: ExecRequest) -> Result<ExecSession> {
        Err(Error::refused("a simulation runs nothing"))
    }
}

#[async_trait]
impl Target for Simulated {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn container_schema(&self) -> Json {
        true.into()
    }

    fn volume_schema(&self) -> Json {
        true.into()
    }

    async fn connect(&self, _: Connection) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(self.clone()))
    }
}
