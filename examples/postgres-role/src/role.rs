//! A role as the server has it.

use std::collections::BTreeSet;

/// It has no `Debug`, so that the verifier cannot slip into a message.
#[derive(Default)]
pub struct Role {
    pub name: String,
    pub comment: Option<String>,
    /// The salted hash that Postgres keeps in place of the password.
    pub verifier: Option<String>,
    pub attributes: BTreeSet<Attribute>,
    pub connection_limit: Option<i32>,
    pub memberships: Vec<Membership>,
}

/// Since Postgres 16, a role can be in one group several times, once for each grantor.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Membership {
    pub group: String,
    pub grantor: String,
}

/// A right that a role either has or lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attribute {
    Login,
    CreateDb,
    CreateRole,
    Superuser,
    Replication,
    BypassRls,
}

impl Attribute {
    pub const ALL: [Self; 6] =
        [Self::Login, Self::CreateDb, Self::CreateRole, Self::Superuser, Self::Replication, Self::BypassRls];

    /// Its name in `ALTER ROLE`.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Login => "LOGIN",
            Self::CreateDb => "CREATEDB",
            Self::CreateRole => "CREATEROLE",
            Self::Superuser => "SUPERUSER",
            Self::Replication => "REPLICATION",
            Self::BypassRls => "BYPASSRLS",
        }
    }

    /// Its column in `pg_authid`.
    pub fn column(self) -> &'static str {
        match self {
            Self::Login => "rolcanlogin",
            Self::CreateDb => "rolcreatedb",
            Self::CreateRole => "rolcreaterole",
            Self::Superuser => "rolsuper",
            Self::Replication => "rolreplication",
            Self::BypassRls => "rolbypassrls",
        }
    }
}
