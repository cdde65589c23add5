//! Whether a Kubernetes object is ready, by the rules of kstatus, and stricter where those are weak: a Job must
//! complete, a failed Pod fails, and a rollout is ready only when its new pods are.

mod conditions;
mod kinds;
mod pod;
mod verdict;

pub use conditions::{UnmetCondition, explain, unmet_conditions};
pub use kinds::verdict;
pub use pod::{Crash, Persistence, StartStage, Trouble, trouble};
pub use verdict::Verdict;

#[cfg(test)]
mod tests;
