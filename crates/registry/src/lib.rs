//! Images' names, the user's credentials, and a registry's API.

mod client;
mod failure;
mod login;
mod reference;
mod session;

pub use client::{Answer, Registries, look_up};
pub use docker_credential::DockerCredential;
pub use login::{Login, config_folder, login};
pub use reference::Reference;

/// Chooses the cryptography for every TLS connection of this process. Call it before the first.
#[allow(deprecated, reason = "the post-quantum provider needs CMake to build")]
pub fn set_up_tls() {
    drop(rustls::crypto::ring::default_provider().install_default());
}
