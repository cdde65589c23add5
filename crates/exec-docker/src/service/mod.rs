//! Keeps a service's pods as its spec says. `survey` tells what must change, and `rollout` changes it.

mod claims;
pub(crate) mod driver;
mod fault;
pub(crate) mod readiness;
pub(crate) mod rollout;
mod survey;
pub(crate) mod surveyor;
pub(crate) mod switch;
pub(crate) mod takeover;
