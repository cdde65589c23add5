//! A target in memory, which keeps a copy of itself from before every write: what a `kill -9` there would leave.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use futures::stream::BoxStream;
use shipway_exec::{
    Backend, Connection, Error, ExecRequest, ExecSession, Executor, Holder, Lock, LogLine, LogRequest, Preview, Result,
    Run, Sites, Store, Stored, Target, WorkloadStatus,
};
use shipway_ops::{StepCall, StepRunner, Stepped};
use shipway_schema::spec::{op_type, output};
use shipway_schema::{Action, Digest, Json, Output, Outputs, Resolved, Retention, Site, State};

#[derive(Clone, Default)]
pub struct World {
    /// By the op that made it, or for a provider's, by the resource's ID.
    pub things: BTreeMap<String, Thing>,
    pub pieces: BTreeMap<(u8, u32), Vec<u8>>,
    pub is_locked: bool,
    /// The first secret that each op was given under each name. A real server would know no other.
    passwords: BTreeMap<String, Json>,
    made: u64,
}

#[derive(Clone)]
pub struct Thing {
    spec: Digest,
    /// Tells it from an earlier one of the same name.
    pub serial: u64,
    pub holds_data: bool,
}

#[derive(Default)]
struct Inner {
    world: World,
    cuts: Option<Vec<World>>,
    ready: BTreeSet<String>,
    dice: u64,
}

#[derive(Clone)]
pub struct Simulated(Arc<Mutex<Inner>>);

impl Simulated {
    /// `seed` decides how long each write takes, and so the order of concurrent ops.
    pub fn new(world: World, seed: u64, keeps_cuts: bool) -> Self {
        Self(Arc::new(Mutex::new(Inner { world, cuts: keeps_cuts.then(Vec::new), dice: seed, ..Inner::default() })))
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

    async fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let turns = {
            let mut inner = self.inner();
            inner.dice = inner.dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            inner.dice >> 62
        };
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        let Inner { world, cuts, .. } = &mut *self.inner();
        cuts.iter_mut().for_each(|cuts| cuts.push(world.clone()));
        change(world)
    }

    async fn make(&self, name: &str, holds_data: bool, run: &Run<'_>) -> u64 {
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
        self.change(|world| {
            let variables =
                [&run.spec()["env"], &run.spec()["ensure"]["env"]].into_iter().filter_map(Json::as_object).flatten();
            for (variable, value) in variables.filter(|(_, value)| Resolved::hidden(value).is_some()) {
                let first = world.passwords.entry(format!("{} {variable}", op.id)).or_insert_with(|| value.clone());
                assert_eq!(first, value, "{} was given another {variable}", op.id);
            }
            world.made += 1;
            let serial =
                world.things.get(name).filter(|thing| thing.holds_data).map_or(world.made, |thing| thing.serial);
            world
                .things
                .insert(name.to_owned(), Thing { spec: Digest::of(run.spec().to_string()), serial, holds_data });
            serial
        })
        .await
    }
}

trait OpType: Send + Sync + 'static {
    const NAME: &'static str;
}

struct Keeps<T>(Simulated, PhantomData<T>);

fn outputs(op_type: &str, serial: u64, run: &Run<'_>) -> Outputs {
    let text = if op_type == op_type::ENSURE_VOLUME {
        serial.to_string()
    } else {
        run.digest(run.spec().to_string()).to_string()
    };
    [output::NAME, output::INSTANCE, output::REFERENCE, output::ID]
        .map(|name| (name.to_owned(), Output::plain(text.clone())))
        .into()
}

#[async_trait]
impl<T: OpType> Executor for Keeps<T> {
    type Spec = Json;
    const OP_TYPE: &'static str = T::NAME;

    fn retention(&self, _: &Json) -> Retention {
        match T::NAME {
            op_type::ENSURE_VOLUME => Retention::Data,
            op_type::RUN_JOB => Retention::Memory,
            _ => Retention::Nothing,
        }
    }

    async fn preview(&self, spec: &Json, run: &Run<'_>) -> Result<Preview> {
        if T::NAME == op_type::RUN_JOB {
            return Ok(Preview::from_record(run, Action::Run));
        }
        Ok(match self.0.inner().world.things.get(run.op().id.as_str()) {
            Some(thing) if thing.spec == Digest::of(spec.to_string()) => {
                Preview::unchanged(outputs(T::NAME, thing.serial, run))
            }
            Some(_) => Preview::new(Action::Update),
            None => Preview::new(Action::Create),
        })
    }

    async fn execute(&self, _: &Json, run: &Run<'_>) -> Result<Outputs> {
        let serial = self.0.make(run.op().id.as_str(), T::NAME == op_type::ENSURE_VOLUME, run).await;
        Ok(outputs(T::NAME, serial, run))
    }

    async fn ready(&self, _: &Json, run: &Run<'_>) -> Result<()> {
        tokio::task::yield_now().await;
        self.0.inner().ready.insert(run.op().id.to_string());
        Ok(())
    }

    async fn delete(&self, _: &Json, run: &Run<'_>) -> Result<()> {
        let id = run.op().id.as_str();
        // A database goes with its server's volume.
        let inside = format!("inside {}", run.op().id.entry());
        self.0
            .change(|world| {
                world
                    .things
                    .retain(|name, _| name != id && !(T::NAME == op_type::ENSURE_VOLUME && name.starts_with(&inside)))
            })
            .await;
        Ok(())
    }
}

#[async_trait]
impl StepRunner for Simulated {
    async fn run_step(&self, call: StepCall<'_>, run: &Run<'_>) -> Result<Stepped> {
        let request: Json = serde_json::from_str(&call.request).unwrap();
        let server = run.op().stored_in.as_ref().unwrap();
        assert!(
            self.inner().world.things.contains_key(server.child("services.server").as_str()),
            "{} has no server",
            call.title
        );
        let name = format!("inside {server} {}", request["id"]);
        if request["action"] == "ensure" {
            self.make(&name, true, run).await;
        } else {
            self.change(|world| world.things.remove(&name)).await;
        }
        Ok(Stepped { ending: Ok(Vec::new()), result: Some(br#"{"outputs": {}}"#.to_vec()) })
    }
}

#[async_trait]
impl Store for Simulated {
    async fn read(&self) -> Result<Vec<Stored>> {
        Ok(self
            .inner()
            .world
            .pieces
            .iter()
            .map(|(&(slot, number), bytes)| Stored { slot, number, bytes: bytes.clone() })
            .collect())
    }

    async fn write(&self, Stored { slot, number, bytes }: Stored) -> Result<()> {
        assert!(self.inner().world.is_locked, "the state was written without the lock");
        self.change(|world| {
            world.pieces.retain(|(of, _), _| number > 0 || *of != slot);
            world.pieces.insert((slot, number), bytes[..bytes.len() / 2].to_vec());
        })
        .await;
        self.change(|world| world.pieces.insert((slot, number), bytes)).await;
        Ok(())
    }
}

#[async_trait]
impl Lock for Simulated {
    async fn lost(&self) {
        std::future::pending().await
    }

    async fn release(self: Box<Self>) -> Result<()> {
        self.change(|world| world.is_locked = false).await;
        Ok(())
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
        let mut sites = Sites::default();
        macro_rules! register {
            ($($name:ident)*) => {$({
                struct Type;
                impl OpType for Type {
                    const NAME: &'static str = op_type::$name;
                }
                sites.at(Site::Main).register(Keeps::<Type>((*self).clone(), PhantomData));
            })*};
        }
        register!(ENSURE_IMAGE ENSURE_NETWORK ENSURE_RUNTIME_CONFIG ENSURE_SERVICE ENSURE_VOLUME RUN_JOB);
        shipway_ops::register(sites.at(Site::Main), self);
        sites
    }

    async fn observe(&self) -> Result<()> {
        Ok(())
    }

    fn observed_data(&self) -> Vec<String> {
        self.inner().world.things.iter().filter(|(_, thing)| thing.holds_data).map(|(name, _)| name.clone()).collect()
    }

    fn has_leftovers(&self, _: &State) -> bool {
        self.inner().world.is_locked
    }

    async fn lock(&self, _: &Holder) -> Result<Box<dyn Lock>> {
        self.change(|world| world.is_locked = true).await;
        Ok(Box::new(self.clone()))
    }

    async fn sweep(&self, _: &State) -> Result<()> {
        Ok(())
    }

    async fn erase(&self) -> Result<()> {
        self.change(|world| world.pieces.clear()).await;
        Ok(())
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
        "docker"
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
