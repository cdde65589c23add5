//! Talks to Postgres through a tunnel into the deployment.

use shipway_exec::{Error, Result, Run};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls, Row};

use crate::role::{Attribute, Membership, Role};
use crate::spec::Cluster;
use crate::sql::NO_LIMIT;

/// Roles belong to the whole server, so any database will do, and every server starts with this one.
const DATABASE: &str = "postgres";

/// Whoever has a verifier can guess at its password offline, so this session's statements stay out of the log.
const STOP_LOGGING_STATEMENTS: &str = "
    SET log_statement = none;
    SET log_min_error_statement = panic;
    SET log_min_duration_statement = -1;
    SET log_min_duration_sample = -1;
    SET log_transaction_sample_rate = 0";

const SELECT_ROLES: &str = "
    SELECT role.*,
        shobj_description(role.oid, 'pg_authid') AS comment,
        ARRAY(SELECT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = role.oid ORDER BY roleid, grantor)
            AS groups,
        ARRAY(SELECT pg_get_userbyid(grantor) FROM pg_auth_members WHERE member = role.oid ORDER BY roleid, grantor)
            AS grantors
    FROM pg_authid AS role";

pub struct Server {
    client: Client,
}

impl Server {
    pub async fn connect(cluster: &Cluster, run: &Run<'_>) -> Result<Self> {
        // The tunnel's error is passed on as it is: in a plan, that is how Shipway learns to ask again later.
        let tunnel = run.tunnel(&cluster.host, cluster.port).await?;

        let mut config = Config::new();
        config.user(&cluster.user).password(cluster.password.expose()).dbname(DATABASE).application_name("shipway");
        let log_in = format!("log in to {}:{} as {:?}", cluster.host, cluster.port, cluster.user);
        let (client, connection) = config.connect_raw(tunnel, NoTls).await.map_err(|error| cannot(&log_in, &error))?;
        // The task ends with the client. If it fails sooner, the client's next call says so.
        tokio::spawn(connection);

        client.batch_execute(STOP_LOGGING_STATEMENTS).await.map_err(|error| cannot("set up the session", &error))?;
        Ok(Self { client })
    }

    pub async fn roles(&self) -> Result<Vec<Role>> {
        let failed = |error| cannot("read the roles", &error);
        let rows = self.client.query(SELECT_ROLES, &[]).await.map_err(failed)?;
        rows.iter().map(|row| read_role(row).map_err(failed)).collect()
    }

    /// Runs all of the statements or none, so a run that is killed leaves no half-made role. `what` is for errors.
    pub async fn apply(&mut self, what: &str, statements: &[String]) -> Result<()> {
        let failed = |error| cannot(what, &error);
        let transaction = self.client.transaction().await.map_err(failed)?;
        for statement in statements {
            transaction.batch_execute(statement).await.map_err(failed)?;
        }
        transaction.commit().await.map_err(failed)
    }
}

fn read_role(row: &Row) -> Result<Role, tokio_postgres::Error> {
    let mut role = Role {
        name: row.try_get("rolname")?,
        comment: row.try_get("comment")?,
        verifier: row.try_get("rolpassword")?,
        ..Role::default()
    };
    for attribute in Attribute::ALL {
        if row.try_get(attribute.column())? {
            role.attributes.insert(attribute);
        }
    }
    let connection_limit = row.try_get("rolconnlimit")?;
    if connection_limit != NO_LIMIT {
        role.connection_limit = Some(connection_limit);
    }
    let groups: Vec<String> = row.try_get("groups")?;
    let grantors: Vec<String> = row.try_get("grantors")?;
    for (group, grantor) in groups.into_iter().zip(grantors) {
        role.memberships.push(Membership { group, grantor });
    }
    Ok(role)
}

/// The client prints every error of the server as "db error", so this shows what the server said.
fn cannot(what: &str, error: &tokio_postgres::Error) -> Error {
    let Some(answer) = error.as_db_error() else {
        let cause = std::error::Error::source(error).map(|cause| format!(": {cause}")).unwrap_or_default();
        return Error::failed(format!("cannot {what}: {error}{cause}"));
    };
    let details = answer.detail().unwrap_or_default().lines().map(str::to_owned).collect();
    let failure = Error::failed(format!("cannot {what}: {}", answer.message())).with_log(details);
    match *answer.code() {
        SqlState::DEPENDENT_OBJECTS_STILL_EXIST => failure.hint(
            "in each database that uses the role, run REASSIGN OWNED and then DROP OWNED. \
             To leave the role there, `shipway forget` the op",
        ),
        SqlState::INSUFFICIENT_PRIVILEGE => failure.hint("`cluster.user` must be a superuser"),
        SqlState::UNDEFINED_OBJECT => {
            failure.hint("each role in `memberOf` must exist. If an op makes it, refer to that op's `name` output")
        }
        _ => failure,
    }
}
