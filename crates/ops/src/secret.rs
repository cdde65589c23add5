//! Generated secrets. The state is the only place that holds them.

use async_trait::async_trait;
use data_encoding::{BASE32, BASE64, HEXLOWER};
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_schema::spec::{SecretFormat, SecretSpec, op_type, output};
use shipway_schema::{Action, Output, Outputs};
use shipway_state::Retention;

pub(crate) struct EnsureSecret;

fn random(bytes: usize) -> Result<Vec<u8>> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random)
        .map_err(|error| Error::failed(format!("the system gives no random bytes: {error}")))?;
    Ok(random)
}

/// So many random bytes, in hexadecimal.
pub fn random_hex(bytes: usize) -> Result<String> {
    Ok(HEXLOWER.encode(&random(bytes)?))
}

#[async_trait]
impl Executor for EnsureSecret {
    type Spec = SecretSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_SECRET;

    fn retention(&self, _: &SecretSpec) -> Retention {
        Retention::Data
    }

    async fn preview(&self, spec: &SecretSpec, run: &Run<'_>) -> Result<Preview> {
        match run.recorded_outputs() {
            // What was encrypted or signed with the old value would be lost with it.
            Some(_) if run.recorded_spec::<SecretSpec>().as_ref() != Some(spec) => {
                let message = format!("{} was made once, so its size and format cannot change", run.op().description);
                Err(Error::refused(message)
                    .hint("write them as they were; for a new value, declare a secret of another name"))
            }
            Some(outputs) => Ok(Preview::unchanged(outputs.clone())),
            None => Ok(Preview::new(Action::Create)),
        }
    }

    async fn execute(&self, spec: &SecretSpec, _: &Run<'_>) -> Result<Outputs> {
        let encoding = match spec.format {
            SecretFormat::Hex => HEXLOWER,
            SecretFormat::Base64 => BASE64,
            SecretFormat::Base32 => BASE32,
        };
        let value = encoding.encode(&random(spec.bytes as usize)?);
        Ok([(output::VALUE.into(), Output::secret(value))].into())
    }
}
