//! Tells whether a role's password is still the spec's.
//!
//! Logging in as the role would not tell, since it may lack `login` or be at its connection limit. So a deploy records
//! a fingerprint of the password together with the server's verifier. A change to either gives another fingerprint.

use shipway_exec::{Error, Outputs, Private, Result, Run, Text};

use crate::role::Role;
use crate::spec::Spec;

const FINGERPRINT: Private<String> = Private::new("password-fingerprint");

#[derive(Clone, Copy)]
pub enum PasswordState {
    Current,
    Stale,
}

/// Postgres takes an empty password for none, with only a notice.
pub fn refuse_empty(spec: &Spec) -> Result<()> {
    if spec.password.as_ref().is_some_and(|password| password.expose().is_empty()) {
        return Err(Error::refused("the role's password is empty").hint("for a role without one, leave `password` out"));
    }
    Ok(())
}

pub fn state(spec: &Spec, role: &Role, run: &Run<'_>) -> PasswordState {
    let is_current = match (&spec.password, &role.verifier) {
        (Some(password), Some(verifier)) => {
            FINGERPRINT.read(run.recorded_outputs()) == Some(fingerprint(password, verifier, run))
        }
        (None, None) => true,
        (Some(_), None) | (None, Some(_)) => false,
    };
    if is_current { PasswordState::Current } else { PasswordState::Stale }
}

/// The private outputs that [`state`] reads in the next run. `role` must have the spec's password.
pub fn private_outputs(spec: &Spec, role: &Role, run: &Run<'_>) -> Outputs {
    match (&spec.password, &role.verifier) {
        (Some(password), Some(verifier)) => [FINGERPRINT.output(&fingerprint(password, verifier, run))].into(),
        _ => Outputs::new(),
    }
}

fn fingerprint(password: &Text, verifier: &str, run: &Run<'_>) -> String {
    run.digest(format!("{verifier}\0{}", password.expose())).to_string()
}
