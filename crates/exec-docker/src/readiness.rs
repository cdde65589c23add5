//! Starts a service's pods, and waits until they work.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{select_all, try_join_all};
use shipway_exec::{CrashWatch, Error, Phase, Result, Run};
use shipway_schema::spec::{ProbeSpec, ServiceSpec};
use shipway_workload::crash::{STAYS_UP, must_stay_up, probation_by_count, survive};
use tokio::sync::Mutex;

use crate::engine::{Engine, Exit};
use crate::names::role;
use crate::pod::{Member, Pod};
use crate::standalone::options_of;
use crate::vitals::Vitals;

pub(crate) struct Readiness<'a> {
    engine: &'a Engine,
    spec: &'a ServiceSpec,
    run: &'a Run<'a>,
    pub title: String,
}

enum Try<'p> {
    Ready,
    Crashed(&'p Member, Exit),
}

/// To Compose, a service may do its work and end. One that should answer, or that the engine would start again, may not.
pub(crate) fn may_end(spec: &ServiceSpec) -> bool {
    let is_published = spec.ports.values().any(|port| port.publish.is_some());
    let is_one_shot =
        options_of(&spec.workload).is_ok_and(|options| options.is_standalone() && !options.always_restarts());
    is_one_shot && spec.ready.is_none() && !is_published
}

impl<'a> Readiness<'a> {
    pub fn new(engine: &'a Engine, spec: &'a ServiceSpec, run: &'a Run<'a>) -> Self {
        Self { engine, spec, run, title: shipway_workload::service::title(spec) }
    }

    /// Its own probe, or else its image's if it asks for that.
    async fn probe(&self) -> Result<Option<ProbeSpec>> {
        if !self.spec.asks_image {
            return Ok(self.spec.ready.clone());
        }
        let check = self
            .engine
            .local_image(self.spec.workload.main.image.reference.expose())
            .await?
            .map(|image| image.healthcheck)
            .unwrap_or_default();
        let shell = match check.first().map(String::as_str) {
            Some("CMD") => &[][..],
            Some("CMD-SHELL") => &["/bin/sh", "-c"],
            _ => return Ok(None),
        };
        Ok(Some(ProbeSpec::Exec(
            shell.iter().copied().chain(check[1..].iter().map(String::as_str)).map(Into::into).collect(),
        )))
    }

    /// How long a pod that has never been ready must stay up.
    async fn first_stay(&self) -> Result<Duration> {
        let has_probe = self.probe().await?.is_some();
        Ok(if must_stay_up(has_probe, !self.spec.workload.sidecars.is_empty()) { STAYS_UP } else { Duration::ZERO })
    }

    /// How much longer a running pod must stay up because the engine has had to restart it.
    pub fn probation(&self, pod: &Pod) -> Duration {
        let left =
            |vitals: &Vitals| probation_by_count(vitals.restarts).saturating_sub(vitals.uptime(self.engine.now()));
        pod.lasting().filter_map(Member::vitals).map(left).max().unwrap_or_default()
    }

    /// Starts the `created` pods, and waits until they and the `running` ones are ready.
    /// The new ones must stay up for `probation` at least.
    pub async fn bring_up(&self, created: &[Pod], running: &[Pod], probation: Duration) -> Result<()> {
        let stays_up = self.first_stay().await?.max(probation);
        let was_ready = self.run.phase() == Some(Phase::Ready);
        // The replicas crash for one reason, so one of them speaks for all.
        let (first, others) = (Mutex::new(self.run.crash_watch()), created.iter().skip(1));
        let lead = async {
            let Some(pod) = created.first() else { return Ok(()) };
            self.launch(pod, stays_up, Some(&mut *first.lock().await)).await
        };
        let follow = async |pod| {
            if self.launch(pod, stays_up, None).await.is_ok() {
                return Ok(());
            }
            self.launch(pod, stays_up, Some(&mut *first.lock().await)).await
        };
        let all = async {
            let followers = try_join_all(others.map(follow).collect::<Vec<_>>());
            tokio::try_join!(
                lead,
                followers,
                try_join_all(running.iter().map(|pod| self.confirm(pod, was_ready)).collect::<Vec<_>>())
            )
        };
        self.run.interruptible(all).await.map(drop)
    }

    /// Runs a pod's init containers, starts the rest, and restarts what crashes for as long as `crashes` allows.
    async fn launch(&self, pod: &Pod, stays_up: Duration, mut crashes: Option<&mut CrashWatch<'_>>) -> Result<()> {
        for init in pod.with_role(role::INIT) {
            self.run.progress(format!("running init container {}", init.name));
            loop {
                self.engine.start_member(init, &self.title).await?;
                self.run.release_slot();
                match tokio::time::timeout(self.run.timeout(), self.engine.exit(&init.id)).await {
                    Ok(Ok(Exit { code: 0, .. })) => break,
                    Ok(exit) => self.survive(init, exit?, crashes.as_deref_mut()).await?,
                    Err(_) => return Err(self.timed_out(init, "did not complete", "").await),
                }
            }
        }
        loop {
            self.run.progress("starting");
            self.engine.start_pod(pod, &self.title).await?;
            self.run.release_slot();
            match self.watch(pod, stays_up).await? {
                Try::Ready => return Ok(()),
                Try::Crashed(member, exit) => self.survive(member, exit, crashes.as_deref_mut()).await?,
            }
        }
    }

    /// Shows a crash, and ends when it is time to try again.
    async fn survive(&self, member: &Member, exit: Exit, crashes: Option<&mut CrashWatch<'_>>) -> Result<()> {
        let ending = if member.role == role::INIT { "" } else { " before it was ready" };
        let error = Error::failed(format!("{} {exit}{ending}", member.title(&self.title)))
            .with_log(self.engine.news(&member.id).await);
        let Some(crashes) = crashes else { return Err(error) };
        self.run.progress(format!("{exit}; waiting to start it again"));
        survive(error, crashes, self.run).await
    }

    /// Waits until a pod's probe has passed and `stays_up` is over, or one of its containers exits.
    async fn watch<'p>(&self, pod: &'p Pod, stays_up: Duration) -> Result<Try<'p>> {
        let (address, probe) = (pod.address.unwrap_or(Ipv4Addr::UNSPECIFIED), self.probe().await?);
        let Some(main) = pod.main() else {
            return Err(Error::failed(format!("a container of {} is gone", self.title)).hint("run it again"));
        };
        let exits = pod.lasting().map(|member| self.engine.exit(&member.id).map(move |exit| (member, exit)).boxed());
        let (exits, mut why_not) = (select_all(exits.collect::<Vec<_>>()), String::new());
        let stays_up = tokio::time::sleep(stays_up);
        let ready = async {
            let probed = match &probe {
                Some(probe) => {
                    let probing = self.engine.await_probe(probe, &main.id, address, &mut why_not, self.run);
                    tokio::time::timeout(self.run.timeout(), probing).await
                }
                None => Ok(Ok(())),
            };
            stays_up.await;
            probed
        };
        let ready = tokio::select! {
            biased;
            ((member, exit), ..) = exits => {
                let exit = exit?;
                return Ok(if exit.code == 0 && may_end(self.spec) { Try::Ready } else { Try::Crashed(member, exit) });
            }
            ready = ready => ready,
        };
        match ready {
            Ok(ready) => ready.map(|()| Try::Ready),
            Err(_) => Err(self.timed_out(main, "was not ready", &why_not).await),
        }
    }

    async fn timed_out(&self, member: &Member, what: &str, why: &str) -> Error {
        let (seconds, colon) = (self.run.timeout().as_secs_f64(), if why.is_empty() { "" } else { ": " });
        Error::failed(format!("{} {what} within {seconds} s{colon}{why}", member.title(&self.title)))
            .with_log(self.engine.news(&member.id).await)
            .hint(format!(
                "if it is only slow, raise its `timeout`{}",
                if why.contains("no connection") { ". It must listen on 0.0.0.0, not on localhost" } else { "" }
            ))
    }

    /// Makes sure that a pod which this run did not start is ready.
    pub async fn confirm(&self, pod: &Pod, was_ready: bool) -> Result<()> {
        let first_stay = if was_ready { Duration::ZERO } else { self.first_stay().await? };
        let probation = self.probation(pod);
        if !probation.is_zero() {
            self.run.progress("it has crashed, and must stay up");
        } else if first_stay.is_zero() && self.probe().await?.is_none() {
            return Ok(());
        }
        match self.watch(pod, first_stay.max(probation)).await? {
            Try::Ready => Ok(()),
            Try::Crashed(member, exit) => {
                let error = Error::failed(format!("{} {exit}", member.title(&self.title)));
                Err(error.with_log(self.engine.tail(&member.id).await))
            }
        }
    }
}
