//! The op type `postgres-role`, which keeps a role in one of a deployment's Postgres servers.
//!
//! A preview and a deploy take the same steps: `server` reads the roles, `ownership` picks the op's own, and `change`
//! compares it with the spec. A preview shows those changes, and a deploy runs their `sql` in one transaction.

mod change;
mod executor;
mod name;
mod ownership;
mod password;
mod role;
mod server;
mod spec;
mod sql;

pub use executor::PostgresRoleExecutor;
