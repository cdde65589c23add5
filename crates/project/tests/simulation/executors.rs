//! The simulated target's executors. As real ones do, they decide by what the run observed when it began.

use std::marker::PhantomData;

use async_trait::async_trait;
use shipway_exec::{Ended, Error, Executor, Inside, OneOffCall, Place, Preview, Registry, Result, Run, Tunnel};
use shipway_schema::spec::{op_type, output};
use shipway_schema::{Action, Digest, Json, Kind, Output, Outputs, Resolved};
use shipway_state::Retention;

use crate::target::Simulated;
use crate::world::{Thing, World};

pub fn register(registry: &mut Registry, target: &Simulated) {
    macro_rules! register {
        ($($name:ident)*) => {$({
            struct Type;
            impl OpType for Type {
                const NAME: &'static str = op_type::$name;
            }
            registry.register(Keeps::<Type>(target.clone(), PhantomData));
        })*};
    }
    register!(ENSURE_IMAGE ENSURE_NETWORK ENSURE_RUNTIME_CONFIG ENSURE_SERVICE ENSURE_VOLUME RUN_JOB);
}

trait OpType: Send + Sync + 'static {
    const NAME: &'static str;

    fn is_service() -> bool {
        Self::NAME == op_type::ENSURE_SERVICE
    }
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

fn make(world: &mut World, name: &str, holds_data: bool, run: &Run<'_>) -> u64 {
    let op = &run.op().id;
    let variables =
        [&run.spec()["env"], &run.spec()["ensure"]["env"]].into_iter().filter_map(Json::as_object).flatten();
    for (variable, value) in variables.filter(|(_, value)| Resolved::hidden(value).is_some()) {
        let first = world.passwords.entry(format!("{op} {variable}")).or_insert_with(|| value.clone());
        assert_eq!(first, value, "{op} was given another {variable}");
    }
    let fresh = world.next_serial();
    let serial = world.things.get(name).filter(|thing| thing.holds_data).map_or(fresh, |thing| thing.serial);
    world.things.insert(name.to_owned(), Thing { spec: Digest::of(run.spec().to_string()), serial, holds_data });
    serial
}

impl<T: OpType> Keeps<T> {
    fn check(&self, run: &Run<'_>) -> Result<()> {
        let id = run.op().id.as_str();
        let wanted = Digest::of(run.spec().to_string());
        let works = |world: &World| world.serves(id) && world.things[id].spec == wanted;
        if T::is_service() && !self.0.look(works)? {
            return Err(Error::failed(format!("{id} does not answer")));
        }
        Ok(())
    }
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
        let id = run.op().id.as_str();
        Ok(self.0.recall(|seen| match seen.things.get(id) {
            Some(thing) if thing.spec == Digest::of(spec.to_string()) && (!T::is_service() || seen.serves(id)) => {
                Preview::unchanged(outputs(T::NAME, thing.serial, run))
            }
            Some(_) => Preview::new(Action::Update),
            None => Preview::new(Action::Create),
        }))
    }

    async fn execute(&self, _: &Json, run: &Run<'_>) -> Result<Outputs> {
        self.0.begin(run);
        let id = run.op().id.as_str();
        let has_volume = run.op().needs.iter().any(|need| need.op.as_str().contains("volumes."));
        let earlier: Vec<_> = self.0.recall(|seen| seen.copies_of(id).map(|(serial, _)| serial).collect());
        let retire = |world: &mut World| world.copies.retain(|serial, _| !earlier.contains(serial));
        if has_volume && !earlier.is_empty() {
            self.0.change(retire).await?;
        }
        let made = self.0.change(|world| {
            if T::is_service() {
                world.start(id, has_volume);
                retire(world);
            }
            make(world, id, T::NAME == op_type::ENSURE_VOLUME, run)
        });
        let serial = made.await?;
        self.0.executed();
        Ok(outputs(T::NAME, serial, run))
    }

    async fn ready(&self, _: &Json, run: &Run<'_>) -> Result<()> {
        tokio::task::yield_now().await;
        self.check(run)?;
        self.0.became_ready(run);
        Ok(())
    }

    async fn recheck(&self, _: &Json, run: &Run<'_>) -> Result<()> {
        self.check(run)
    }

    async fn delete(&self, _: &Json, run: &Run<'_>) -> Result<()> {
        self.0.assert_lock(run);
        let id = run.op().id.as_str();
        let deleted = self.0.change(|world| {
            if world.held.contains(id) {
                return Err(Error::failed(format!("{id} is in use")));
            }
            world.remove(id);
            if T::NAME == op_type::ENSURE_VOLUME {
                // A database goes with its server's volume.
                let inside = format!("inside {}", run.op().id.entry());
                world.things.retain(|name, _| !name.starts_with(&inside));
            }
            Ok(())
        });
        deleted.await?
    }
}

#[async_trait]
impl Inside for Simulated {
    fn place(&self) -> Place {
        Place::default()
    }

    async fn tunnel(&self, _: &str, _: u16, _: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        Err(Error::refused("the simulated target has no network"))
    }

    async fn one_off(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
        let request: Json = serde_json::from_str(call.request).unwrap();
        let server = run.op().stored_in.as_ref().unwrap();
        if !self.look(|world| world.serves(server.child(Kind::Services, &"server".parse().unwrap()).as_str()))? {
            return Err(Error::failed(format!("{} has no server", call.title)));
        }
        let name = format!("inside {server} {}", request["id"]);
        if request["action"] == "ensure" {
            self.begin(run);
            self.change(|world| make(world, &name, true, run)).await?;
        } else {
            self.change(|world| world.remove(&name)).await?;
        }
        Ok(Ended { ending: Ok(Vec::new()), output: Vec::new(), result: Some(br#"{"outputs": {}}"#.to_vec()) })
    }
}
