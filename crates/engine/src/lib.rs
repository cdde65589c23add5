//! A run: it observes a deployment, plans, locks, executes and records. It knows no source, backend or terminal.
//!
//! [`Deployed::open`] reaches a deployment, and [`run()`] brings it to a [`Desired`]. Whether that came from a file, a
//! package, a program, a saved plan or a rollback makes no difference here.

mod approval;
mod aside;
mod declare;
mod deployed;
mod desired;
mod execute;
mod failure;
mod forget;
mod guards;
mod plan;
mod run;
mod summary;
mod targets;

pub use approval::Approval;
pub use aside::run_aside;
pub use declare::{Declared, declare};
pub use deployed::{Deployed, Location};
pub use desired::{Declare, Desired, Inquiry, Note, Strictness};
pub use failure::Failure;
pub use forget::forget;
pub use plan::{Prepared, evaluate, prepare};
pub use run::{run, run_round};
pub use summary::Summary;
pub use targets::Targets;
