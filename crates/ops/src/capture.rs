//! Ops that only pass a value on, at the right moment.

use async_trait::async_trait;
use serde_json::json;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_schema::spec::{OutputSpec, Server, op_type, output};
use shipway_schema::{Action, Output, Outputs, reveal};

/// Gives a service's addresses to its dependants, once it is ready.
pub(crate) struct CaptureServerConfig;

fn server_outputs(server: &Server) -> Outputs {
    [(output::SERVER.into(), Output::plain(json!(server)))].into()
}

#[async_trait]
impl Executor for CaptureServerConfig {
    type Spec = Server;
    const OP_TYPE: &'static str = op_type::CAPTURE_SERVER_CONFIG;

    /// The service's own op tells what changes.
    async fn preview(&self, server: &Server, _: &Run<'_>) -> Result<Preview> {
        Ok(Preview::unchanged(server_outputs(server)))
    }

    async fn execute(&self, server: &Server, _: &Run<'_>) -> Result<Outputs> {
        Ok(server_outputs(server))
    }
}

/// Records one of the stack's outputs, so that it can be printed without the secrets' sources.
pub(crate) struct CaptureOutput;

#[async_trait]
impl Executor for CaptureOutput {
    type Spec = OutputSpec;
    const OP_TYPE: &'static str = op_type::CAPTURE_OUTPUT;

    async fn preview(&self, _: &OutputSpec, run: &Run<'_>) -> Result<Preview> {
        Ok(Preview::from_record(run, Action::Update))
    }

    async fn execute(&self, spec: &OutputSpec, _: &Run<'_>) -> Result<Outputs> {
        Ok(spec.value.iter().map(|value| (output::VALUE.into(), reveal(value))).collect())
    }
}
