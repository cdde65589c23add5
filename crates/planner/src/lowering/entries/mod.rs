//! Makes ops of entries. The file of each kind returns that kind's ops, and `walk` adds them to the draft.

mod block;
mod claims;
mod container;
mod intent;
mod job;
mod own_op;
mod prepare;
mod probe;
mod requires;
mod resource;
mod service;
mod step;
mod volume;
mod walk;
mod workload;

pub(super) use self::requires::requires;
pub(super) use self::walk::EntryWalk;
