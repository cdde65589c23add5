//! Starts a stack's program, and serves it the resource monitor: JSON-RPC 2.0 on a private socket, a message a line.
//!
//! `docs/programs.md` describes the protocol.

mod monitor;
mod registered;

pub use monitor::{Awaited, Monitor, Start};
pub use registered::Registered;
