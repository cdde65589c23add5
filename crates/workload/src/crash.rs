//! How long a program must stay up to be trusted, and when to start one again that has crashed.

use std::time::Duration;

use shipway_exec::{CrashWatch, Error, Result, Run};

/// How long a service with no probe must stay up.
pub const STAYS_UP: Duration = Duration::from_secs(2);
/// A program that ran for longer than this before it crashed is not in a loop that a deploy could wait out.
const LONGEST_LOOP: Duration = Duration::from_secs(30);

/// How long a program that crashed after `life` must run before it is trusted again.
pub fn probation(life: Duration) -> Duration {
    if life > LONGEST_LOOP { Duration::ZERO } else { life * 3 / 2 + Duration::from_secs(1) }
}

/// The same where only the number of its restarts is known.
pub fn probation_by_count(restarts: u32) -> Duration {
    LONGEST_LOOP * restarts.min(3) / 3
}

/// Whether a version that has never been ready must stay up for [`STAYS_UP`]. A sidecar has no probe, so it always must.
pub fn must_stay_up(has_probe: bool, has_sidecars: bool) -> bool {
    !has_probe || has_sidecars
}

/// Shows the first crash of a service that is starting. Ends when it is time to try again, or gives `crash` back.
pub async fn survive(crash: Error, tries: &mut CrashWatch<'_>, run: &Run<'_>) -> Result<()> {
    if tries.crashes() == 0 {
        run.warn_by_name(format!("{crash}; starting it again"), &crash.log);
    }
    if tries.try_again().await { Ok(()) } else { Err(crash) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_must_outlive_its_last_crash() {
        for seconds in [0, 1, 10, 30] {
            let life = Duration::from_secs(seconds);
            assert!(probation(life) > life);
        }
    }

    #[test]
    fn a_crash_after_a_long_life_is_no_loop_to_wait_out() {
        assert_eq!(probation(Duration::from_secs(31)), Duration::ZERO);
    }

    #[test]
    fn probation_by_restarts_grows_up_to_the_longest_loop() {
        assert_eq!([0, 1, 3, 100].map(|restarts| probation_by_count(restarts).as_secs()), [0, 10, 30, 30]);
    }

    #[test]
    fn only_a_probe_that_covers_every_container_spares_the_wait() {
        assert!(!must_stay_up(true, false));
        assert!(must_stay_up(true, true));
        assert!(must_stay_up(false, false));
    }
}
