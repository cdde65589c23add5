//! Tests for one executor, with no binary, engine or cluster.
//!
//! [`check`] holds it to the rules that every executor must keep. A [`Bench`] gives it a [`Run`](shipway_exec::Run),
//! so that a test can call its methods. One that goes inside the deployment gets a [`FakeInside`] there.

mod bench;
mod fake;
mod rules;

pub use bench::{Bench, SECRET};
pub use fake::{FakeContainer, FakeInside};
pub use rules::{Cases, check, check_on};
