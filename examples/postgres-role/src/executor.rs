//! The calls that Shipway makes: preview, execute and delete.

use shipway_exec::{Action, Error, Executor, Output, Outputs, Preview, Result, Retention, Run, async_trait};

use crate::change::{self, Change};
use crate::ownership::{self, Foreign, Mark};
use crate::role::Role;
use crate::server::Server;
use crate::spec::Spec;
use crate::{password, sql};

/// Carries out ops of the type `postgres-role`.
pub struct PostgresRoleExecutor;

#[async_trait]
impl Executor for PostgresRoleExecutor {
    type Spec = Spec;
    const OP_TYPE: &'static str = "postgres-role";
    const OUTPUTS: &'static [&'static str] = &["name"];
    const STAYS_INSIDE: bool = true;

    /// A role that was dropped and made again would have lost what it was granted.
    fn retention(&self, _: &Spec) -> Retention {
        Retention::Data
    }

    async fn preview(&self, spec: &Spec, run: &Run<'_>) -> Result<Preview> {
        password::refuse_empty(spec)?;
        // A first plan is made before the server is there, so there is nothing to compare with.
        if !run.was_deployed() && !run.can_look_inside() {
            return Ok(Preview::new(Action::Create));
        }
        within_timeout(run, preview_role(spec, run)).await
    }

    async fn execute(&self, spec: &Spec, run: &Run<'_>) -> Result<Outputs> {
        within_timeout(run, deploy_role(spec, run)).await
    }

    async fn delete(&self, spec: &Spec, run: &Run<'_>) -> Result<()> {
        // Postgres refuses to drop a role that has privileges, and that must not keep the whole server from going.
        if run.deletes_data_of(&spec.cluster.host) {
            return Ok(());
        }
        within_timeout(run, drop_role(spec, run)).await
    }
}

async fn preview_role(spec: &Spec, run: &Run<'_>) -> Result<Preview> {
    let server = Server::connect(&spec.cluster, run).await?;
    let roles = server.roles().await?;
    let changes = needed_changes(spec, &roles, run)?;

    if changes.contains(&Change::Create) {
        return Ok(Preview::new(Action::Create).details(changes));
    }
    if !changes.is_empty() {
        return Ok(Preview::new(Action::Update).details(changes));
    }
    // The role is right, but `delete` will be given the recorded spec, so that must be brought up to date too.
    if !run.is_unchanged() {
        return Ok(Preview::new(Action::Update).details(run.differences()));
    }
    Ok(Preview::unchanged(outputs(spec, &roles, run)))
}

async fn deploy_role(spec: &Spec, run: &Run<'_>) -> Result<Outputs> {
    let mut server = Server::connect(&spec.cluster, run).await?;
    let mark = Mark::of(run);
    let changes = needed_changes(spec, &server.roles().await?, run)?;
    let statements: Vec<String> = changes.iter().map(|change| sql::for_change(change, spec, &mark)).collect();
    server.apply(&format!("set up role {}", spec.name), &statements).await?;
    if let Some(earlier) = run.recorded_spec::<Spec>()
        && !earlier.cluster.is_same_server(&spec.cluster)
    {
        run.warn(
            format!("role {} stays in {}, with what it was granted there", earlier.name, earlier.cluster.host),
            &[],
        );
    }
    Ok(outputs(spec, &server.roles().await?, run))
}

async fn drop_role(spec: &Spec, run: &Run<'_>) -> Result<()> {
    let mut server = Server::connect(&spec.cluster, run).await?;
    let roles = server.roles().await?;
    if let Some(role) = ownership::owned(&roles, &Mark::of(run))? {
        return server.apply(&format!("drop role {:?}", role.name), &[sql::drop_role(&role.name)]).await;
    }
    if roles.iter().any(|role| role.name == spec.name.as_str()) {
        run.warn(format!("role {} is not this op's, so it stays", spec.name), &[]);
    }
    Ok(())
}

fn needed_changes(spec: &Spec, roles: &[Role], run: &Run<'_>) -> Result<Vec<Change>> {
    let foreign = if run.adopts() { Foreign::Adopt } else { Foreign::Refuse };
    let claim = ownership::claim(spec, roles, &Mark::of(run), foreign)?;
    Ok(change::changes(spec, &claim, |role| password::state(spec, role, run)))
}

fn outputs(spec: &Spec, roles: &[Role], run: &Run<'_>) -> Outputs {
    let mut outputs = Outputs::from([("name".into(), Output::plain(spec.name.as_str()))]);
    if let Some(role) = roles.iter().find(|role| role.name == spec.name.as_str()) {
        outputs.extend(password::private_outputs(spec, role, run));
    }
    outputs
}

/// A statement waits without end for a lock that another session holds, so Ctrl-C and the op's `timeout` end the wait.
async fn within_timeout<T>(run: &Run<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let timeout = run.timeout();
    let limited = async {
        match tokio::time::timeout(timeout, work).await {
            Ok(result) => result,
            Err(_) => Err(Error::failed(format!("Postgres did not answer in {timeout:?}"))
                .hint("look in pg_stat_activity for an open transaction that has changed the role")),
        }
    };
    run.interruptible(limited).await
}
