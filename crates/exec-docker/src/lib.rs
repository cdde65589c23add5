//! Deploys to a Docker engine, 20.10 or newer, through its API alone: the engine may be on another machine.
//!
//! Each module uses only those in the rows above it.
//!
//! | Modules | Job |
//! |---|---|
//! | `names`, `options` | names and labels; the `docker:` blocks |
//! | `engine` | the connection and its requests |
//! | `observe`, `image` | what the deployment has in the engine; pulls and builds |
//! | `state`, `network`, `probe` | the state, the lock and mounted files; networks; probes |
//! | `compose` | adopting from Compose, and running a container as it would |
//! | `volume` | declared and unnamed volumes |
//! | `pod` | the containers that run together |
//! | `service`, `job` | the drivers of the lifecycles in `shipway_workload` |
//! | `inspect`, `sweep` | `status`, `logs`, `exec` and tunnels; removing what is left |
//! | `parts` | makes each type, and hands it the others that it needs |
//! | `backend` | the traits of `shipway_exec` for one deployment |
//! | `target` | the entry point |

mod backend;
mod compose;
mod engine;
#[cfg(test)]
mod fixtures;
mod image;
mod inspect;
mod job;
mod names;
mod network;
mod observe;
mod options;
mod parts;
mod pod;
mod probe;
mod service;
mod state;
mod sweep;
mod target;
mod volume;

pub use target::DockerTarget;
