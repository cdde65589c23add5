//! What a stack writes under the op's `spec`.

use schemars::JsonSchema;
use serde::Deserialize;
use shipway_exec::Text;

use crate::name::RoleName;

/// A role in one of the deployment's Postgres servers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// The server that has the role.
    pub cluster: Cluster,
    /// The role's name. Changing it renames the role, which keeps its privileges.
    pub name: RoleName,
    /// The role's password. Without this key, the role has none.
    pub password: Option<Text>,
    /// Whether the role may log in.
    #[serde(default)]
    pub login: bool,
    /// Whether the role may create databases.
    #[serde(default)]
    pub createdb: bool,
    /// How many connections the role may have at once. Without this key, there is no limit.
    pub connection_limit: Option<u16>,
    /// The roles that it is a member of. Any other membership is revoked.
    #[serde(default)]
    pub member_of: Vec<RoleName>,
}

/// The outputs of a `postgres.cluster` resource.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// The name of the server's service.
    pub host: String,
    /// The port that the service listens on. It need not be published.
    pub port: u16,
    /// A superuser, since no other user can see whether a password has changed.
    pub user: String,
    /// The password of `user`.
    pub password: Text,
}

impl Cluster {
    pub fn is_same_server(&self, other: &Self) -> bool {
        self.host == other.host && self.port == other.port
    }
}

#[cfg(test)]
impl Spec {
    /// A role named `reporter`, with `keys` set over the defaults.
    pub fn example(keys: serde_json::Value) -> Self {
        let mut spec = serde_json::json!({
            "cluster": { "host": "postgres", "port": 5432, "user": "admin", "password": "admin-password" },
            "name": "reporter",
        });
        for (key, value) in keys.as_object().unwrap() {
            spec[key] = value.clone();
        }
        serde_json::from_value(spec).unwrap()
    }
}
