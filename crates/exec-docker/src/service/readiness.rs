//! Starts a service's pods, and waits until they work.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{select_all, try_join_all};
use shipway_exec::{CrashWatch, Error, Phase, Result, Run};
use shipway_schema::spec::{ProbeSpec, ServiceSpec};
use shipway_workload::crash::{STAYS_UP, must_stay_up, probation_by_count, survive};
use tokio::sync::Mutex;

use crate::engine::containers::{Containers, Exit};
use crate::engine::info::EngineInfo;
use crate::engine::logs::Logs;
use crate::image::local::LocalImages;
use crate::names::role;
use crate::observe::vitals::Vitals;
use crate::options::ContainerOptions;
use crate::pod::control::PodControl;
use crate::pod::model::{Member, Pod};
use crate::probe::answer::NotReady;
use crate::probe::probes::{ProbeTarget, Probes};

const RAISE_TIMEOUT: &str = "if it is only slow, raise its `timeout`";

/// What the waits of all services share.
pub(crate) struct PodWatcher {
    pub containers: Arc<Containers>,
    pub pods: Arc<PodControl>,
    pub probes: Arc<Probes>,
    pub logs: Arc<Logs>,
    pub images: Arc<LocalImages>,
    pub info: Arc<EngineInfo>,
}

impl PodWatcher {
    pub(super) fn readiness<'a>(&'a self, spec: &'a ServiceSpec, run: &'a Run<'a>) -> PodReadiness<'a> {
        PodReadiness { watcher: self, spec, run, title: shipway_workload::service::title(spec) }
    }
}

/// The wait of one service in one run.
pub(super) struct PodReadiness<'a> {
    watcher: &'a PodWatcher,
    spec: &'a ServiceSpec,
    run: &'a Run<'a>,
    pub title: String,
}

/// Whether a pod that runs has been ready before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Proven,
    Unproven,
}

enum WatchEnd<'p> {
    Ready,
    Crashed(&'p Member, Exit),
}

/// To Compose, a service may do its work and end. One that should answer, or that the engine would start again, may
/// not.
pub(super) fn may_end(spec: &ServiceSpec) -> bool {
    let is_published = spec.ports.values().any(|port| port.publish.is_some());
    let is_one_shot = ContainerOptions::of(&spec.workload.main)
        .is_ok_and(|options| options.is_standalone() && !options.always_restarts());
    is_one_shot && spec.ready.is_none() && !is_published
}

impl PodReadiness<'_> {
    /// Starts the `created` pods, and waits until they and the `running` ones are ready.
    /// The new ones must stay up for `probation` at least.
    pub async fn bring_up(&self, created: &[Pod], running: &[Pod], probation: Duration) -> Result<()> {
        let stays_up = self.first_stay().await?.max(probation);
        let standing = if self.run.phase() == Some(Phase::Ready) { Standing::Proven } else { Standing::Unproven };
        // The replicas crash for one reason, so only one at a time is started again, and it speaks for all.
        let crashes = Mutex::new(self.run.crash_watch());
        let first = async {
            let Some(pod) = created.first() else { return Ok(()) };
            self.launch(pod, stays_up, Some(&mut *crashes.lock().await)).await
        };
        let further = async |pod| {
            if self.launch(pod, stays_up, None).await.is_ok() {
                return Ok(());
            }
            self.launch(pod, stays_up, Some(&mut *crashes.lock().await)).await
        };
        let others: Vec<_> = created.iter().skip(1).map(further).collect();
        let confirmations: Vec<_> = running.iter().map(|pod| self.confirm(pod, standing)).collect();
        let all = async { tokio::try_join!(first, try_join_all(others), try_join_all(confirmations)) };
        self.run.interruptible(all).await.map(drop)
    }

    /// Makes sure that a pod which this run did not start is ready.
    pub async fn confirm(&self, pod: &Pod, standing: Standing) -> Result<()> {
        let first_stay = match standing {
            Standing::Proven => Duration::ZERO,
            Standing::Unproven => self.first_stay().await?,
        };
        let probation = self.probation(pod);
        if !probation.is_zero() {
            self.run.progress("it has crashed, and must stay up");
        } else if first_stay.is_zero() && self.probe().await?.is_none() {
            return Ok(());
        }
        match self.watch(pod, first_stay.max(probation)).await? {
            WatchEnd::Ready => Ok(()),
            WatchEnd::Crashed(member, exit) => {
                let error = Error::failed(format!("{} {exit}", member.title(&self.title)));
                Err(error.with_log(self.watcher.logs.tail(&member.id).await))
            }
        }
    }

    /// How much longer a running pod must stay up because the engine has had to restart it.
    pub fn probation(&self, pod: &Pod) -> Duration {
        let now = self.watcher.info.now();
        let left = |vitals: &Vitals| probation_by_count(vitals.restarts).saturating_sub(vitals.uptime(now));
        pod.long_running().filter_map(Member::vitals).map(left).max().unwrap_or_default()
    }

    /// Its own probe, or else its image's if it asks for that.
    async fn probe(&self) -> Result<Option<ProbeSpec>> {
        if !self.spec.asks_image {
            return Ok(self.spec.ready.clone());
        }
        let image = self.watcher.images.find(self.spec.workload.main.image.reference.expose()).await?;
        Ok(image.and_then(|image| probe_of_healthcheck(&image.healthcheck)))
    }

    /// How long a pod that has never been ready must stay up.
    async fn first_stay(&self) -> Result<Duration> {
        let has_probe = self.probe().await?.is_some();
        Ok(if must_stay_up(has_probe, !self.spec.workload.sidecars.is_empty()) { STAYS_UP } else { Duration::ZERO })
    }

    /// Runs a pod's init containers, starts the rest, and restarts what crashes for as long as `crashes` allows.
    async fn launch(&self, pod: &Pod, stays_up: Duration, mut crashes: Option<&mut CrashWatch<'_>>) -> Result<()> {
        for init in pod.with_role(role::INIT) {
            self.run_init(init, crashes.as_deref_mut()).await?;
        }
        loop {
            self.run.progress("starting");
            self.watcher.pods.start(pod, &self.title).await?;
            self.run.release_slot();
            match self.watch(pod, stays_up).await? {
                WatchEnd::Ready => return Ok(()),
                WatchEnd::Crashed(member, exit) => self.await_retry(member, exit, crashes.as_deref_mut()).await?,
            }
        }
    }

    async fn run_init(&self, init: &Member, mut crashes: Option<&mut CrashWatch<'_>>) -> Result<()> {
        self.run.progress(format!("running init container {}", init.name));
        loop {
            self.watcher.pods.start_member(init, &self.title).await?;
            self.run.release_slot();
            match tokio::time::timeout(self.run.timeout(), self.watcher.containers.await_exit(&init.id)).await {
                Ok(Ok(Exit { code: 0, .. })) => return Ok(()),
                Ok(exit) => self.await_retry(init, exit?, crashes.as_deref_mut()).await?,
                Err(_) => return Err(self.timed_out(init, "did not complete", None).await),
            }
        }
    }

    /// Shows a crash, and ends when it is time to try again. Without `crashes` it fails at once.
    async fn await_retry(&self, member: &Member, exit: Exit, crashes: Option<&mut CrashWatch<'_>>) -> Result<()> {
        let ending = if member.role == role::INIT { "" } else { " before it was ready" };
        let error = Error::failed(format!("{} {exit}{ending}", member.title(&self.title)))
            .with_log(self.watcher.logs.unseen_tail(&member.id).await);
        let Some(crashes) = crashes else { return Err(error) };
        self.run.progress(format!("{exit}; waiting to start it again"));
        survive(error, crashes, self.run).await
    }

    /// Waits until a pod's probe has passed and `stays_up` is over, or one of its containers exits.
    async fn watch<'p>(&self, pod: &'p Pod, stays_up: Duration) -> Result<WatchEnd<'p>> {
        let probe = self.probe().await?;
        let Some(main) = pod.main() else {
            return Err(Error::failed(format!("a container of {} is gone", self.title)).hint("run it again"));
        };
        let target = ProbeTarget { container: &main.id, address: pod.address.unwrap_or(Ipv4Addr::UNSPECIFIED) };
        let mut exits = Vec::new();
        for member in pod.long_running() {
            exits.push(self.watcher.containers.await_exit(&member.id).map(move |exit| (member, exit)).boxed());
        }
        let mut last_answer = None;
        // It is made here, so that the time of the probing counts.
        let stays_up = tokio::time::sleep(stays_up);
        let ready = async {
            let probed = match &probe {
                Some(probe) => {
                    let probing = self.watcher.probes.await_ready(probe, target, &mut last_answer, self.run);
                    tokio::time::timeout(self.run.timeout(), probing).await
                }
                None => Ok(Ok(())),
            };
            stays_up.await;
            probed
        };
        let probed = tokio::select! {
            biased;
            ((member, exit), ..) = select_all(exits) => {
                let exit = exit?;
                let has_done_its_work = exit.code == 0 && may_end(self.spec);
                return Ok(if has_done_its_work { WatchEnd::Ready } else { WatchEnd::Crashed(member, exit) });
            }
            probed = ready => probed,
        };
        match probed {
            Ok(ready) => ready.map(|()| WatchEnd::Ready),
            Err(_) => Err(self.timed_out(main, "was not ready", last_answer).await),
        }
    }

    async fn timed_out(&self, member: &Member, what: &str, last_answer: Option<NotReady>) -> Error {
        let subject = format!("{} {what}", member.title(&self.title));
        timeout_error(&subject, self.run.timeout(), last_answer)
            .with_log(self.watcher.logs.unseen_tail(&member.id).await)
    }
}

fn timeout_error(subject: &str, timeout: Duration, last_answer: Option<NotReady>) -> Error {
    let overdue = format!("{subject} within {} s", timeout.as_secs_f64());
    match last_answer {
        None => Error::failed(overdue).hint(RAISE_TIMEOUT),
        Some(cause @ NotReady::PortClosed(_)) => Error::failed(format!("{overdue}: {cause}"))
            .hint(format!("{RAISE_TIMEOUT}. It must listen on 0.0.0.0, not on localhost")),
        Some(cause) => Error::failed(format!("{overdue}: {cause}")).hint(RAISE_TIMEOUT),
    }
}

fn probe_of_healthcheck(healthcheck: &[String]) -> Option<ProbeSpec> {
    let (form, words) = healthcheck.split_first()?;
    let shell: &[&str] = match form.as_str() {
        "CMD" => &[],
        "CMD-SHELL" => &["/bin/sh", "-c"],
        _ => return None,
    };
    Some(ProbeSpec::Exec(shell.iter().copied().chain(words.iter().map(String::as_str)).map(Into::into).collect()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_closed_port_gets_the_hint_about_localhost() {
        let error = |cause| timeout_error("web was not ready", Duration::from_secs(2), Some(cause));
        let closed = error(NotReady::PortClosed(80));
        assert_eq!(closed.message, "web was not ready within 2 s: port 80 accepts no connection");
        assert!(closed.hint.unwrap().ends_with("not on localhost"));
        let failed = error(NotReady::CommandFailed { code: 1, output: "no connection to the database".into() });
        assert_eq!(failed.hint.unwrap(), RAISE_TIMEOUT);
    }

    #[test]
    fn a_healthcheck_gets_a_shell_only_in_its_shell_form() {
        let probe = |words: &[&str]| {
            let words: Vec<_> = words.iter().map(ToString::to_string).collect();
            json!(probe_of_healthcheck(&words))
        };
        assert_eq!(probe(&["CMD", "check", "-q"]), json!({ "exec": ["check", "-q"] }));
        assert_eq!(probe(&["CMD-SHELL", "check -q"]), json!({ "exec": ["/bin/sh", "-c", "check -q"] }));
        assert_eq!(probe(&["NONE"]), json!(null));
        assert_eq!(probe(&[]), json!(null));
    }
}
