//! All that depends on the wording of the engine's or BuildKit's messages.
//!
//! The engine gives most causes only in words. The same words can mean different things for different requests, so each
//! request has a function of its own.

use bollard::errors::Error as DockerError;

use crate::engine::result::{CONFLICT, status_of, words_of};

/// Why a request failed, where Shipway acts on that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// This user may not open the engine's socket.
    SocketForbidden,
    /// Another request is removing the container.
    RemovalInProgress,
    /// An endpoint in the network has the container's name or address.
    EndpointTaken,
    /// Something else listens on a port that the container publishes.
    PortTaken,
    /// Another network has a part of the subnet.
    SubnetTaken,
    /// The registry or the way to it has a fault that may be over soon.
    RegistryUnavailable,
    /// BuildKit could not get an image that the Dockerfile names.
    BaseImageUnavailable,
    /// The image lacks the program of a command, or that is not executable.
    ProgramUnusable,
    Other,
}

impl Refusal {
    pub fn of_connection(error: &DockerError) -> Self {
        Self::SocketForbidden.if_any(&words_of(error), &["Permission denied", "permission denied"])
    }

    pub fn of_removal(error: &DockerError) -> Self {
        if status_of(error) != Some(CONFLICT) {
            return Self::Other;
        }
        Self::RemovalInProgress.if_any(&words_of(error), &["in progress"])
    }

    /// Only its capital letter tells an address in a network from a port on the host.
    pub fn of_start(error: &DockerError) -> Self {
        let words = words_of(error);
        match Self::EndpointTaken.if_any(&words, &["already exists in network", "Address already in use"]) {
            Self::Other => Self::PortTaken.if_any(&words, &["address already in use", "port is already allocated"]),
            refusal => refusal,
        }
    }

    pub fn of_network_creation(error: &DockerError) -> Self {
        Self::SubnetTaken.if_any(&words_of(error), &["overlap"])
    }

    /// Each phrase must begin a word, since a digest or a port may have the same digits.
    pub fn of_pull(error: &DockerError) -> Self {
        let phrases = [" 503", " 502", " 504", " 429", " connection reset", " unexpected EOF"];
        Self::RegistryUnavailable.if_any(&format!(" {}", words_of(error)), &phrases)
    }

    pub fn of_build(error: &DockerError) -> Self {
        let phrases = ["load cache key", "load metadata", "resolve source", "pull access", "manifest"];
        Self::BaseImageUnavailable.if_any(&words_of(error), &phrases)
    }

    /// The engine reports a command that it could not start as that command's output.
    pub fn of_command(output: &str) -> Self {
        if !output.starts_with("OCI runtime exec failed") {
            return Self::Other;
        }
        Self::ProgramUnusable.if_any(output, &["not found", "no such file", "permission denied"])
    }

    fn if_any(self, words: &str, phrases: &[&str]) -> Self {
        if phrases.iter().any(|phrase| words.contains(phrase)) { self } else { Self::Other }
    }
}

/// What the engine is doing with one layer of a pull.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LayerPhase {
    Downloading,
    Unpacking,
}

impl LayerPhase {
    pub fn of(status: Option<&str>) -> Self {
        if status == Some("Downloading") { Self::Downloading } else { Self::Unpacking }
    }
}

/// A list of containers has the exit code only in a status such as `Exited (3) 2 minutes ago`.
pub(crate) fn exit_code_in(status: &str) -> Option<i64> {
    let (code, _) = status.strip_prefix("Exited (")?.split_once(')')?;
    code.parse().ok()
}

/// A push tells its digest in a status such as `v1: digest: sha256:… size: 528`.
pub(crate) fn pushed_digest_in(status: &str) -> Option<&str> {
    let (_, rest) = status.split_once("digest: ")?;
    rest.split(' ').next()
}

/// Whether a step of a build stands for an instruction of the Dockerfile, and not for BuildKit's own work.
pub(crate) fn is_instruction(step: &str) -> bool {
    step.starts_with('[') && !step.starts_with("[internal]")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status_code: u16, message: &str) -> DockerError {
        DockerError::DockerResponseServerError { status_code, message: message.to_owned() }
    }

    fn in_stream(message: &str) -> DockerError {
        DockerError::DockerStreamError { error: message.to_owned() }
    }

    #[test]
    fn a_forbidden_socket_is_told_from_a_missing_one() {
        let of = |kind: std::io::ErrorKind| Refusal::of_connection(&std::io::Error::from(kind).into());
        assert_eq!(of(std::io::ErrorKind::PermissionDenied), Refusal::SocketForbidden);
        assert_eq!(of(std::io::ErrorKind::NotFound), Refusal::Other);
    }

    #[test]
    fn a_removal_is_in_progress_only_with_a_conflict() {
        let words = "removal of container 3f9c is already in progress";
        assert_eq!(Refusal::of_removal(&answer(409, words)), Refusal::RemovalInProgress);
        assert_eq!(Refusal::of_removal(&answer(500, words)), Refusal::Other);
        assert_eq!(Refusal::of_removal(&answer(409, "container is paused")), Refusal::Other);
    }

    #[test]
    fn an_address_in_the_network_is_told_from_a_port_on_the_host() {
        let of = |words| Refusal::of_start(&answer(500, words));
        assert_eq!(of("endpoint with name web already exists in network shop"), Refusal::EndpointTaken);
        assert_eq!(of("Address already in use"), Refusal::EndpointTaken);
        assert_eq!(of("listen tcp4 0.0.0.0:80: bind: address already in use"), Refusal::PortTaken);
        assert_eq!(of("Bind for 0.0.0.0:80 failed: port is already allocated"), Refusal::PortTaken);
        assert_eq!(of("unable to find user app"), Refusal::Other);
    }

    #[test]
    fn a_subnet_that_was_taken_is_told_from_having_none_left() {
        let of = |words| Refusal::of_network_creation(&answer(403, words));
        assert_eq!(of("Pool overlaps with other one on this address space"), Refusal::SubnetTaken);
        assert_eq!(of("all predefined address pools have been fully subnetted"), Refusal::Other);
    }

    #[test]
    fn only_a_fault_of_the_registry_is_worth_another_pull() {
        let of = |words| Refusal::of_pull(&in_stream(words));
        assert_eq!(of("received unexpected HTTP status: 503 Service Unavailable"), Refusal::RegistryUnavailable);
        assert_eq!(of("unexpected EOF"), Refusal::RegistryUnavailable);
        assert_eq!(of("manifest for localhost:5030/web@sha256:ab429 not found"), Refusal::Other);
    }

    #[test]
    fn a_missing_base_image_is_told_from_a_failed_instruction() {
        let of = |words| Refusal::of_build(&in_stream(words));
        assert_eq!(of("web:1: failed to resolve source metadata"), Refusal::BaseImageUnavailable);
        assert_eq!(of("process \"/bin/sh -c make\" did not complete successfully"), Refusal::Other);
    }

    #[test]
    fn a_command_that_cannot_start_is_told_from_one_that_misses_a_file() {
        let unstarted = "OCI runtime exec failed: exec: \"curl\": executable file not found in $PATH";
        assert_eq!(Refusal::of_command(unstarted), Refusal::ProgramUnusable);
        assert_eq!(Refusal::of_command("cat: /ready: no such file"), Refusal::Other);
    }

    #[test]
    fn only_a_container_that_has_exited_has_an_exit_code() {
        assert_eq!(exit_code_in("Exited (3) 2 minutes ago"), Some(3));
        assert_eq!(exit_code_in("Restarting (1) 2 seconds ago"), None);
    }

    #[test]
    fn the_digest_of_a_push_is_cut_from_its_status() {
        assert_eq!(pushed_digest_in("v1: digest: sha256:ab12 size: 528"), Some("sha256:ab12"));
        assert_eq!(pushed_digest_in("Pushed"), None);
    }

    #[test]
    fn buildkits_own_steps_are_no_instructions() {
        assert!(is_instruction("[build 2/3] RUN make"));
        assert!(!is_instruction("[internal] load build context"));
        assert!(!is_instruction("exporting to image"));
    }
}
