//! A job runs once for each change of its inputs, and never twice at once.

mod decide;
mod flow;

pub use decide::{Age, JobRun, RunState};
pub use flow::{Follower, JobDriver, RunJob, await_earlier, title};
