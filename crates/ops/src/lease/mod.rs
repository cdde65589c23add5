//! The rules of a deployment's lock, which are the same on every target.

mod heartbeat;
mod holder;
mod timing;

pub use heartbeat::{Heartbeat, Lease, lost};
pub use holder::{held_by, is_dead, this_process};
pub use timing::EXPIRES_AFTER;
