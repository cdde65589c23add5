//! Tells apart the ways in which a request to a registry fails.

use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};

/// The registry says that it has no such thing.
pub(crate) fn is_not_found(error: &OciDistributionError) -> bool {
    match error {
        OciDistributionError::ServerError { code, .. } => *code == 404,
        OciDistributionError::RegistryError { envelope, .. } => envelope.errors.iter().any(|error| {
            matches!(error.code, OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound)
        }),
        _ => false,
    }
}

/// The same request may succeed a moment later.
pub(crate) fn is_transient(error: &OciDistributionError) -> bool {
    match error {
        OciDistributionError::ServerError { code, .. } => *code == 429 || *code >= 500,
        OciDistributionError::RequestError(error) => match error.status() {
            Some(status) => status.as_u16() == 429 || status.is_server_error(),
            // Trying a registry that is out of reach again would only multiply the wait.
            None => !error.is_connect() && !error.is_timeout(),
        },
        OciDistributionError::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|error| matches!(error.code, OciErrorCode::Toomanyrequests))
        }
        _ => false,
    }
}

/// What is wrong with the digest of what came, if that is the failure.
pub(crate) fn digest_mismatch(error: &OciDistributionError) -> Option<&DigestError> {
    match error {
        OciDistributionError::DigestError(mismatch) => Some(mismatch),
        // A blob's stream reports a wrong digest as its last chunk.
        OciDistributionError::IoError(error) => error.get_ref()?.downcast_ref(),
        _ => None,
    }
}
