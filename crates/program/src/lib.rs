//! Starts a stack's program, and serves it the resource monitor: JSON-RPC 2.0 on a private socket, a message a line.
//!
//! `docs/reference/programs.md` describes the protocol.

mod connection;
mod monitor;
mod registered;
mod rpc;

pub use connection::Awaited;
pub use monitor::{Monitor, Start};
pub use registered::Registered;
