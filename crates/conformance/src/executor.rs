//! The rules that every executor must keep.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value as Json;
use shipway_exec::{Error, Executor, Journal, Position, Session, Settings, Sites, Store, Stored};
use shipway_planner::Goal;
use shipway_policy::{Policy, Protection};
use shipway_schema::{Action, DeleteData, Deployment, Expr, Name, Op, State};

/// Where this is a whole value in a spec, the executor is given it as a secret.
pub const SECRET: &str = "planted-secret-7f3a";

const OP: &str = "ops.case";

pub struct Cases<'a> {
    /// Specs for one op. Each is deployed over the one before.
    pub specs: &'a [Json],
    /// Describes all that the executor may have made or changed, without going through it.
    pub world: &'a dyn Fn() -> String,
}

struct Nowhere;

#[async_trait]
impl Store for Nowhere {
    async fn read(&self) -> Result<Vec<Stored>, Error> {
        Ok(Vec::new())
    }

    async fn write(&self, _: Stored) -> Result<(), Error> {
        Ok(())
    }
}

fn with_secrets(spec: &Json) -> Expr {
    match spec {
        Json::String(text) if text == SECRET => Expr::secret("planted"),
        Json::Array(items) => Expr::list(items.iter().map(with_secrets)),
        Json::Object(fields) => Expr::object(fields.iter().map(|(key, value)| (key.clone(), with_secrets(value)))),
        other => Expr::literal(other.clone()),
    }
}

struct Trial<'a> {
    sites: Sites,
    cases: Cases<'a>,
}

fn rule(holds: bool, broken: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| broken.to_owned())
}

impl Trial<'_> {
    /// Deploys `op`, or with none removes it. Gives the state after, and what the preview said.
    async fn run(&self, state: &State, op: Option<&Op>) -> Result<(State, Action), String> {
        let declared = Vec::from_iter(op.cloned());
        let asked = if op.is_some() { DeleteData::Only(vec![OP.into()]) } else { DeleteData::All };
        let policy = Policy::new(asked, Protection::default(), &declared, state);
        let plan = shipway_planner::plan(declared, Default::default(), state, &Goal::default(), &policy)
            .map_err(|problems| format!("{problems:?}"))?;
        // The redactor is told nothing, so that it hides no leak.
        let settings = Settings { timeout: Duration::from_secs(20), policy: policy.into(), ..Settings::default() };
        let session = Session {
            plan: &plan,
            state,
            sites: &self.sites,
            secrets: &[("planted".into(), Some(SECRET.into()))].into(),
            settings: &settings,
        };
        let before = (self.cases.world)();
        let previewed = session.preview().await.map_err(|errors| format!("the preview failed: {}", errors[0]))?;
        rule((self.cases.world)() == before, "the preview changed something")?;
        let (changes, journal) =
            (previewed.changes.clone(), Journal::new(&Nowhere, state.clone(), Position::default()));
        let report = session.execute(previewed, &journal).await;
        report.errors.first().map_or(Ok(()), |error| Err(format!("it failed: {error}")))?;
        let after = journal.with_state(State::clone);
        let outputs =
            after.records.values().flat_map(|record| &record.applied).flat_map(|applied| applied.outputs.values());
        rule(
            !format!("{changes:?} {:?}", outputs.collect::<Vec<_>>()).contains(SECRET),
            "a secret is in a preview, or in an output that is not marked secret",
        )?;
        Ok((after, changes[0].action))
    }
}

/// Gives the first rule that `executor` breaks.
///
/// Repeating is harmless, also after a crash; the preview matches the act; deletion is complete; secrets stay hidden.
pub fn check<E: Executor>(executor: E, cases: Cases<'_>) -> Result<(), String> {
    let mut trial = Trial { sites: Sites::default(), cases };
    trial.sites.at(shipway_schema::Site::Main).register(executor);
    let (name, world): (Name, _) = ("conformance".parse()?, trial.cases.world);
    let (empty, mut state) =
        (world(), State::new(Deployment { stack: name.clone(), environment: name }, "site".into(), "key".into()));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        for spec in trial.cases.specs {
            let (op, before) = (Op::new(OP.into(), E::OP_TYPE, "op case".into(), with_secrets(spec)), world());
            let (after, action) = trial.run(&state, Some(&op)).await?;
            let made = world();
            rule(action != Action::None, "the preview saw no change in a new spec")?;
            let outputs = &after.records[&op.id].applied.as_ref().unwrap().outputs;
            rule(
                outputs.keys().all(|name| name.starts_with('.') || E::OUTPUTS.contains(&name.as_str())),
                "it gave an output that OUTPUTS lacks",
            )?;
            let (again, action) = trial.run(&after, Some(&op)).await?;
            rule(
                action == Action::None && again == after && world() == made,
                "the preview still sees a change after it was made, or gives other outputs",
            )?;
            // As after a crash between the act and its record.
            trial.run(&state, Some(&op)).await?;
            rule(
                world() == made,
                &format!("doing it again was not harmless: from {before:?} came {made:?}, and then {:?}", world()),
            )?;
            state = after;
        }
        for _ in 0..2 {
            trial.run(&state, None).await?;
            rule(world() == empty, &format!("deleting it left {:?}", world()))?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use serde_json::json;
    use shipway_exec::{Output, Outputs, Preview, Run, Text};

    use super::*;

    /// Keeps one word in a list, with one fault.
    struct Faulty(&'static str, Arc<Mutex<Vec<String>>>);

    #[async_trait]
    impl Executor for Faulty {
        type Spec = Text;
        const OP_TYPE: &'static str = "faulty";
        const OUTPUTS: &'static [&'static str] = &["word"];

        async fn preview(&self, _: &Text, run: &Run<'_>) -> Result<Preview, Error> {
            self.1.lock().unwrap().extend((self.0 == "the preview changed").then(String::new));
            Ok(if self.0 == "still sees a change" {
                Preview::new(Action::Update)
            } else {
                Preview::from_record(run, Action::Update)
            })
        }

        async fn execute(&self, word: &Text, _: &Run<'_>) -> Result<Outputs, Error> {
            let mut words = self.1.lock().unwrap();
            words.retain(|_| self.0 == "not harmless");
            words.push(word.expose().into());
            Ok([(
                "word".into(),
                Output { value: word.expose().into(), secret: word.is_secret() && self.0 != "a secret" },
            )]
            .into())
        }

        async fn delete(&self, _: &Text, _: &Run<'_>) -> Result<(), Error> {
            self.1.lock().unwrap().retain(|_| self.0 == "deleting it left");
            Ok(())
        }
    }

    #[test]
    fn each_fault_fails_it() {
        for fault in ["", "the preview changed", "still sees a change", "not harmless", "a secret", "deleting it left"]
        {
            let words = Arc::new(Mutex::new(Vec::new()));
            let verdict = check(
                Faulty(fault, Arc::clone(&words)),
                Cases { specs: &[json!("one"), json!(SECRET)], world: &|| format!("{:?}", words.lock().unwrap()) },
            );
            assert!(
                if fault.is_empty() {
                    verdict.is_ok()
                } else {
                    verdict.as_ref().is_err_and(|rule| rule.contains(fault))
                },
                "{fault}: {verdict:?}"
            );
        }
    }
}
