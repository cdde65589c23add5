//! The rules that every executor must keep.

use shipway_exec::{Action, Error, Executor, Json, is_public_output};

use super::bench::{Bench, SECRET};

pub struct Cases<'a> {
    /// Specs for one op. Each is deployed over the one before.
    pub specs: &'a [Json],
    /// Describes all that the executor may have made or changed, without going through it.
    pub world: &'a dyn Fn() -> String,
}

/// Gives the first rule that `executor` breaks.
///
/// - A preview changes nothing. It sees a change in a new spec, and none once that is deployed.
/// - Drift shows in a preview, and a deploy repairs it.
/// - Repeating is harmless, also after a crash.
/// - Deletion is complete.
/// - No secret is in a preview, or in an output that is not marked.
pub fn check<E: Executor>(executor: E, cases: Cases<'_>) -> Result<(), String> {
    check_on(Bench::new(executor), cases)
}

/// The same on a bench that the test has set up, such as one with a way inside.
pub fn check_on(bench: Bench, cases: Cases<'_>) -> Result<(), String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(Trial { bench, world: cases.world }.run(cases.specs))
}

struct Trial<'a> {
    bench: Bench,
    world: &'a dyn Fn() -> String,
}

fn rule(holds: bool, broken: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(broken.into()) }
}

fn failed(error: Error) -> String {
    format!("it failed: {error}")
}

impl Trial<'_> {
    async fn run(mut self, specs: &[Json]) -> Result<(), String> {
        let empty = (self.world)();
        for spec in specs {
            let before = self.bench.clone();
            self.deploys(spec).await?;
            self.stays(spec).await?;
            self.repeats_after_a_crash(before, spec).await?;
            self.repairs_drift(spec).await?;
        }
        // The second time is as after a crash between the deletion and its record.
        for _ in 0..2 {
            self.bench.clone().delete().await.map_err(failed)?;
            let left = (self.world)();
            rule(left == empty, format!("deleting it left {left:?}"))?;
        }
        Ok(())
    }

    async fn preview(&self, spec: &Json) -> Result<Action, String> {
        let before = (self.world)();
        let change = self.bench.preview(spec).await.map_err(|error| format!("the preview failed: {error}"))?;
        rule((self.world)() == before, "the preview changed something")?;
        rule(!format!("{change:?}").contains(SECRET), "a secret is in a preview")?;
        Ok(change.action)
    }

    async fn deploys(&mut self, spec: &Json) -> Result<(), String> {
        rule(self.preview(spec).await? != Action::None, "the preview saw no change in a new spec")?;
        let outputs = self.bench.deploy(spec).await.map_err(failed)?;
        rule(!format!("{outputs:?}").contains(SECRET), "a secret is in an output that is not marked secret")?;
        for name in outputs.keys().filter(|name| is_public_output(name)) {
            rule(
                self.bench.declared_outputs.contains(&name.as_str()),
                format!("it gave the output {name:?}, which OUTPUTS lacks"),
            )?;
        }
        Ok(())
    }

    async fn stays(&mut self, spec: &Json) -> Result<(), String> {
        rule(self.preview(spec).await? == Action::None, "the preview still sees a change after it was made")?;
        let made = (self.world)();
        let state = self.bench.state.clone();
        self.bench.deploy(spec).await.map_err(failed)?;
        rule(self.bench.state == state && (self.world)() == made, "the preview gives other outputs than the deploy did")
    }

    /// `before` has no record of the deploy, as after a crash between the act and its record.
    async fn repeats_after_a_crash(&self, mut before: Bench, spec: &Json) -> Result<(), String> {
        let made = (self.world)();
        before.deploy(spec).await.map_err(failed)?;
        let now = (self.world)();
        rule(now == made, format!("doing it again was not harmless: from {made:?} came {now:?}"))
    }

    /// The drift is the executor's own deletion, of which the state does not hear.
    async fn repairs_drift(&mut self, spec: &Json) -> Result<(), String> {
        let made = (self.world)();
        self.bench.clone().delete().await.map_err(failed)?;
        let drifted = (self.world)();
        if drifted == made {
            return Ok(());
        }
        rule(
            self.preview(spec).await? != Action::None,
            "the preview sees no drift: what it made is gone, and it says that nothing changes",
        )?;
        self.bench.deploy(spec).await.map_err(failed)?;
        let is_repaired = (self.world)() != drifted && self.preview(spec).await? == Action::None;
        rule(is_repaired, "a deploy did not repair drift")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use serde_json::json;
    use shipway_exec::{Output, Outputs, Preview, Run, Text, async_trait};

    use super::*;

    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    enum Fault {
        None,
        PreviewWrites,
        AlwaysChanges,
        Appends,
        Leaks,
        GoesByItsRecord,
        DeletesNothing,
    }

    /// Keeps one word in a list.
    struct Faulty {
        fault: Fault,
        words: Arc<Mutex<Vec<String>>>,
    }

    #[async_trait]
    impl Executor for Faulty {
        type Spec = Text;
        const OP_TYPE: &'static str = "faulty";
        const OUTPUTS: &'static [&'static str] = &["word"];

        async fn preview(&self, _: &Text, run: &Run<'_>) -> Result<Preview, Error> {
            let mut words = self.words.lock().unwrap();
            if self.fault == Fault::PreviewWrites {
                words.push(String::new());
            }
            Ok(match self.fault {
                Fault::AlwaysChanges => Preview::new(Action::Update),
                _ if words.is_empty() && self.fault != Fault::GoesByItsRecord => Preview::new(Action::Create),
                _ => Preview::from_record(run, Action::Update),
            })
        }

        async fn execute(&self, word: &Text, _: &Run<'_>) -> Result<Outputs, Error> {
            let mut words = self.words.lock().unwrap();
            if self.fault != Fault::Appends {
                words.clear();
            }
            words.push(word.expose().into());
            let secret = word.is_secret() && self.fault != Fault::Leaks;
            Ok([("word".into(), Output { value: word.expose().into(), secret })].into())
        }

        async fn delete(&self, _: &Text, _: &Run<'_>) -> Result<(), Error> {
            if self.fault != Fault::DeletesNothing {
                self.words.lock().unwrap().clear();
            }
            Ok(())
        }
    }

    fn verdict(fault: Fault) -> Result<(), String> {
        let words = Arc::new(Mutex::new(Vec::new()));
        let world = || format!("{:?}", words.lock().unwrap());
        check(
            Faulty { fault, words: Arc::clone(&words) },
            Cases { specs: &[json!("one"), json!(SECRET)], world: &world },
        )
    }

    #[test]
    fn a_sound_executor_passes() {
        assert_eq!(verdict(Fault::None), Ok(()));
    }

    #[test]
    fn each_fault_fails_by_its_own_rule() {
        let rules = [
            (Fault::PreviewWrites, "the preview changed something"),
            (Fault::AlwaysChanges, "the preview still sees a change"),
            (Fault::Appends, "doing it again was not harmless"),
            (Fault::Leaks, "a secret is in an output"),
            (Fault::GoesByItsRecord, "the preview sees no drift"),
            (Fault::DeletesNothing, "deleting it left"),
        ];
        for (fault, rule) in rules {
            let broken = verdict(fault).unwrap_err();
            assert!(broken.starts_with(rule), "{fault:?}: {broken}");
        }
    }
}
