//! A container that runs once, inside the deployment, and is gone afterwards.

use std::time::Duration;

use shipway_schema::spec::{ContainerSpec, ImageRef};
use shipway_schema::{Name, Text};

use crate::Result;

/// The variable that names the file with a one-off container's request.
pub const REQUEST_VARIABLE: &str = "SHIPWAY_REQUEST";
/// The variable that names the file to which it may write a result.
pub const RESULT_VARIABLE: &str = "SHIPWAY_RESULT";
/// The most bytes that are read of its result, and of its output.
pub const RESULT_LIMIT: usize = 1 << 20;

/// What [`Run::container`](crate::Run::container) runs.
///
/// ```
/// # use shipway_exec::{OneOff, Result, Run, Text};
/// # async fn count(run: &Run<'_>, password: &Text) -> Result<String> {
/// let psql = OneOff::new("postgres:17")
///     .command(["psql", "--host=postgres", "--username=postgres", "-tAc", "SELECT count(*) FROM pg_roles"])
///     .env("PGPASSWORD", password);
/// Ok(run.container(psql).await?.output.trim().to_owned())
/// # }
/// ```
#[derive(Clone)]
pub struct OneOff {
    pub(crate) container: ContainerSpec,
    pub(crate) request: Text,
    pub(crate) wants_result: bool,
    pub(crate) shows_log: bool,
    pub(crate) timeout: Option<Duration>,
}

fn words(words: impl IntoIterator<Item = impl Into<Text>>) -> Option<Vec<Text>> {
    Some(words.into_iter().map(Into::into).collect())
}

impl OneOff {
    /// `image` is pulled if the target lacks it, from a mirror where the user has set one.
    pub fn new(image: impl Into<Text>) -> Self {
        let image = ImageRef { reference: image.into(), id: Text::default() };
        let container = ContainerSpec { image, ..ContainerSpec::default() };
        Self { container, request: Text::default(), wants_result: false, shows_log: false, timeout: None }
    }

    /// Replaces the image's `CMD`. Others can read a command, so put no secret there. A secret [`Text`] is refused, and
    /// so is a word that holds the text of a known secret of 12 bytes or more.
    pub fn command(mut self, command: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        self.container.command = words(command);
        self
    }

    /// Replaces the image's `ENTRYPOINT`.
    pub fn entrypoint(mut self, entrypoint: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        self.container.entrypoint = words(entrypoint);
        self
    }

    /// Sets a variable. Each is passed as a secret would be.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<Text>) -> Self {
        self.container.env.insert(name.into(), Text::secret(value.into().expose()));
        self
    }

    /// As `UID` or `UID:GID`.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.container.user = Some(user.into());
        self
    }

    /// Puts `text`, such as a script, in the file that `$SHIPWAY_REQUEST` names. It may hold secrets.
    pub fn request(self, text: impl Into<Text>) -> Self {
        Self { request: text.into(), ..self }
    }

    /// Reads the file that `$SHIPWAY_RESULT` names into [`Done::result`]. Unlike its output, that reaches no log.
    pub fn with_result(self) -> Self {
        Self { wants_result: true, ..self }
    }

    /// Shows its lines to the user as it runs. Otherwise only the last are shown, and only if it fails.
    pub fn show_log(self) -> Self {
        Self { shows_log: true, ..self }
    }

    /// By default, the op's.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

/// What a one-off container that exited with 0 has left.
#[derive(Clone, Default)]
pub struct Done {
    /// All that it printed. A cluster does not tell standard output from standard error, so this has both.
    pub output: String,
    /// See [`OneOff::with_result`]. It is empty if nothing was written.
    pub result: Vec<u8>,
}

/// A one-off container as a target gets it, whether an executor asks for it or a provider's step.
pub struct OneOffCall<'a> {
    /// The start of its name in the target.
    pub name: &'a Name,
    /// Such as `the ensure step of resource "orders"`.
    pub title: &'a str,
    pub container: &'a ContainerSpec,
    pub image: ImageSource,
    /// The content of the file that [`REQUEST_VARIABLE`] names.
    pub request: &'a str,
    pub wants_result: bool,
    pub wants_output: bool,
    pub timeout: Duration,
    /// Takes each line that it prints.
    pub log: &'a (dyn Fn(&str) + Sync),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImageSource {
    /// An earlier op has given the name to run it by.
    Ensured,
    /// It is named as a user would write it.
    Written,
}

/// A one-off container that was started.
pub struct Ended {
    /// Its last log lines, or how it failed.
    pub ending: Result<Vec<String>>,
    /// What it wrote to its result's file, even if it failed. One that is too long has more than [`RESULT_LIMIT`] bytes.
    pub result: Option<Vec<u8>>,
    /// Its lines, if they were asked for and it succeeded. Reading stops soon after [`RESULT_LIMIT`] bytes.
    pub output: Vec<String>,
}

/// Where a deployment is, once defaults and the current context are filled in.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Place {
    /// Such as `docker` or `kube`.
    pub target: String,
    /// The Docker or kubeconfig context. `None` where the target was found without one.
    pub context: Option<String>,
    /// The address of the engine, or of the cluster's API.
    pub server: String,
    /// `None` on a target that has no namespaces.
    pub namespace: Option<String>,
}
