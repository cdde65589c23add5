//! What a target that runs on other machines needs done on this one.

use async_trait::async_trait;
use shipway_exec::{Connection, Result, Run};
use shipway_schema::spec::BuildSpec;

#[async_trait]
pub trait Builder: Send + Sync {
    /// Builds an image for `platform`, such as `linux/amd64`, and pushes it as `name`. Gives its manifest's digest.
    async fn push(
        &self,
        connection: &Connection,
        spec: &BuildSpec,
        platform: &str,
        name: &str,
        run: &Run<'_>,
    ) -> Result<String>;
}
