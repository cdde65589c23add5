//! A service's new version proves itself before the old one goes, and the old one comes back if it does not.

mod executor;
mod preview;
mod rollout;
mod takeover;

pub use executor::{EnsureService, ServiceDriver, title};
pub use preview::{Observation, Predecessor};
pub use rollout::{Fallback, Previous, Rollout};
pub use takeover::{Exclusive, Neighbour, Strategy, Succession};
