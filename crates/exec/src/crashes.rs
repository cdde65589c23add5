//! Decides when a service that keeps crashing has failed.
//!
//! Many apps exit until a peer is up. So a crash is final only when it has happened before, nothing has become ready
//! since that try began, and all else that is running is in the same plight.

use std::time::Duration;

use tokio::sync::watch;

#[derive(Default, Clone, Copy)]
struct Counts {
    active: usize,
    /// Of the active, those that have crashed again since the last progress.
    stuck: usize,
    progress: u64,
}

/// What a run's ops are doing.
#[derive(Default)]
pub(crate) struct Activity(watch::Sender<Counts>);

impl Activity {
    pub fn begin(&self) {
        self.0.send_modify(|counts| counts.active += 1);
    }

    pub fn end(&self, succeeded: bool) {
        self.0.send_modify(|counts| {
            counts.active -= 1;
            if succeeded {
                (counts.progress, counts.stuck) = (counts.progress + 1, 0);
            }
        });
    }
}

/// Follows one op's tries at starting.
pub struct CrashWatch<'a> {
    activity: &'a Activity,
    crashes: u32,
    /// The progress when the current try began.
    began_at: u64,
    stuck_at: Option<u64>,
}

impl<'a> CrashWatch<'a> {
    pub(crate) fn new(activity: &'a Activity) -> Self {
        Self { activity, crashes: 0, began_at: activity.0.borrow().progress, stuck_at: None }
    }

    pub fn crashes(&self) -> u32 {
        self.crashes
    }

    /// Records a crash. Gives true, after a pause, if another try may succeed.
    pub async fn try_again(&mut self) -> bool {
        self.crashes += 1;
        let began_at = self.began_at;
        if self.crashes > 1 && self.activity.0.borrow().progress == began_at {
            if self.stuck_at.replace(began_at) != Some(began_at) {
                self.activity.0.send_modify(|counts| counts.stuck += 1);
            }
            let pause = Duration::from_millis(250 << (self.crashes - 2).min(3));
            let mut counts = self.activity.0.subscribe();
            let settled = counts.wait_for(|counts| counts.progress != began_at || counts.stuck >= counts.active);
            if tokio::time::timeout(pause, settled)
                .await
                .is_ok_and(|counts| counts.is_ok_and(|counts| counts.progress == began_at))
            {
                // It stays counted as stuck while it reports its failure, so that the others reach the same verdict.
                return false;
            }
        }
        self.began_at = self.activity.0.borrow().progress;
        true
    }
}

impl Drop for CrashWatch<'_> {
    fn drop(&mut self) {
        self.activity.0.send_modify(|counts| counts.stuck -= usize::from(self.stuck_at == Some(counts.progress)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_second_crash_is_final_only_when_nothing_else_is_starting() {
        let activity = Activity::default();
        activity.begin();
        activity.begin();
        let mut app = CrashWatch::new(&activity);
        assert!(app.try_again().await);
        assert!(app.try_again().await, "its database is still starting");
        activity.end(true);
        assert!(app.try_again().await, "this try began before the database was ready");
        assert!(!app.try_again().await);
    }

    #[tokio::test]
    async fn two_that_crash_do_not_wait_for_each_other() {
        let activity = Activity::default();
        activity.begin();
        activity.begin();
        let mut one = CrashWatch::new(&activity);
        let mut other = CrashWatch::new(&activity);
        assert!(one.try_again().await && other.try_again().await);
        assert_eq!(tokio::join!(one.try_again(), other.try_again()), (false, false));
    }
}
