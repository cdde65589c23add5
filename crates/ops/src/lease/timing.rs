//! The times by which a lock's holder and those who wait for it go.

use std::time::Duration;

/// How often a holder renews its lease.
pub(super) const RENEW_EVERY: Duration = Duration::from_secs(4);
/// A holder that could not renew it for this long stops. That is before anyone may take its lock.
pub(super) const GIVE_UP_AFTER: Duration = Duration::from_secs(15);
/// A holder that has not renewed it for this long is dead.
pub const EXPIRES_AFTER: Duration = Duration::from_secs(25);
