//! Requests to one API server, in plain JSON.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::AsyncBufRead;
use http::{Method, Request};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use shipway_exec::{Error, Result, ResultExt};
use shipway_ops::lease::Heartbeat;
use shipway_schema::{Digest, Filter, Json};

const PATIENCE: Duration = Duration::from_secs(60);
const PAGE: usize = 2000;
/// What stands for the context where a pod's own account is used.
pub(crate) const IN_CLUSTER: &str = "in-cluster";
pub(crate) const MANAGER: &str = "shipway";
/// The manager of what Shipway sets for a while, or sets back.
pub(crate) const PATCHER: &str = "shipway-handover";

#[derive(Clone)]
pub(crate) struct Api {
    pub client: Client,
    pub context: String,
    pub server: String,
    /// Of the server's address and its certificate authority.
    pub fingerprint: Digest,
    /// No change is sent once its lock is lost.
    heartbeat: Heartbeat,
    /// How many seconds the server's clock is ahead of this machine's.
    clock_lead: Arc<AtomicI64>,
}

/// Why a request failed.
#[derive(Debug, Clone)]
pub(crate) struct Failure {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
    /// For each field that is invalid, its path and why.
    pub causes: Vec<(String, String)>,
}

pub(crate) type Reply<T> = Result<T, Failure>;

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let causes = status
                    .details
                    .into_iter()
                    .flat_map(|details| details.causes)
                    .map(|cause| (cause.field, cause.message));
                Self { code: status.code, message: status.message, causes: causes.collect() }
            }
            other => Self::unanswered(
                std::iter::successors(Some(&other as &dyn std::error::Error), |error| error.source())
                    .last()
                    .unwrap_or(&other),
            ),
        }
    }
}

impl Failure {
    fn unanswered(cause: impl std::fmt::Display) -> Self {
        Self { code: 0, message: cause.to_string(), causes: Vec::new() }
    }

    pub fn cannot(&self, what: impl std::fmt::Display) -> Error {
        let error = Error::failed(format!("cannot {what}: {}", self.message));
        match self.code {
            401 => error.hint("log in to the cluster again"),
            403 if self.message.contains(" cannot ") => error.hint("ask for a Role that allows it"),
            _ => error,
        }
    }
}

pub(crate) trait ReplyExt<T> {
    /// Gives "cannot `what`: the server's words".
    fn cannot(self, what: impl std::fmt::Display) -> Result<T>;

    /// Takes some HTTP statuses, such as 404, for an answer and not a failure.
    fn unless(self, codes: &[u16]) -> Reply<Option<T>>;
}

impl<T> ReplyExt<T> for Reply<T> {
    fn cannot(self, what: impl std::fmt::Display) -> Result<T> {
        self.map_err(|failure| failure.cannot(what))
    }

    fn unless(self, codes: &[u16]) -> Reply<Option<T>> {
        match self {
            Err(failure) if codes.contains(&failure.code) => Ok(None),
            other => other.map(Some),
        }
    }
}

pub(crate) fn encoded(text: &str) -> String {
    Filter::Url.apply(Some(text))
}

/// The text at a JSON pointer, or none.
pub(crate) fn text<'a>(object: &'a Json, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Json::as_str).unwrap_or_default()
}

pub(crate) fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name(object: &Json) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) fn uid(object: &Json) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub(crate) fn namespace(object: &Json) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

pub(crate) fn is_leaving(object: &Json) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// What a list or a watch asks for.
pub(crate) fn accept(only_metadata: bool, is_list: bool) -> &'static str {
    match (only_metadata, is_list) {
        (false, _) => "application/json",
        (true, true) => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        (true, false) => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
    }
}

impl Api {
    /// Reads the kubeconfig as `kubectl` does. In a pod with none, it uses the pod's account.
    pub async fn new(context: Option<&str>, user: Option<&str>) -> Result<Self> {
        let kubeconfig = match (Kubeconfig::read(), Config::incluster()) {
            (Ok(kubeconfig), _) => kubeconfig,
            (Err(_), Ok(config)) if context.is_none() && !has_kubeconfig() => {
                return Self::with(config, IN_CLUSTER, user);
            }
            (Err(error), _) => {
                return Err(Error::refused(format!("cannot read the kubeconfig: {}", without_excerpt(&error)))
                    .hint("KUBECONFIG names its files; the default is ~/.kube/config"));
            }
        };
        let known: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
        let wanted = context.map(str::to_owned).or(kubeconfig.current_context.clone()).unwrap_or_default();
        if !known.contains(&wanted) {
            let message = if wanted.is_empty() {
                "the kubeconfig has no current context".into()
            } else {
                format!("the kubeconfig has no context {wanted:?}")
            };
            return Err(Error::refused(message).hint(format!("it has: {}", known.join(", "))));
        }
        let options = KubeConfigOptions { context: Some(wanted.clone()), ..Default::default() };
        Self::with(
            ResultExt::cannot(
                Config::from_custom_kubeconfig(kubeconfig, &options).await,
                format!("use the context {wanted:?}"),
            )?,
            &wanted,
            user,
        )
    }

    fn with(mut config: Config, context: &str, user: Option<&str>) -> Result<Self> {
        config.auth_info.impersonate = user.map(str::to_owned).or(config.auth_info.impersonate);
        let server = config.cluster_url.to_string();
        let fingerprint =
            Digest::of_parts(config.root_cert.iter().flatten().map(Vec::as_slice).chain([server.as_bytes()]));
        let client = ResultExt::cannot(crate::client::client(config), format!("use the context {context:?}"))?;
        Ok(Self {
            client,
            context: context.to_owned(),
            server,
            fingerprint,
            heartbeat: Heartbeat::default(),
            clock_lead: Arc::default(),
        })
    }

    pub fn fenced_by(self, heartbeat: Heartbeat) -> Self {
        Self { heartbeat, ..self }
    }

    /// The time by the server's clock, to the second.
    pub fn now(&self) -> Timestamp {
        let lead = jiff::SignedDuration::from_secs(self.clock_lead.load(Ordering::Relaxed));
        Timestamp::now().checked_add(lead).unwrap_or_else(|_| Timestamp::now())
    }

    /// Gives the answer, and the server's time.
    pub async fn dated(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: Option<&Json>,
    ) -> Reply<(Json, Option<Timestamp>)> {
        let (header, body) = (
            if body.is_some() { "content-type" } else { "accept" },
            body.map(|body| body.to_string().into_bytes()).unwrap_or_default(),
        );
        let is_change = method != Method::GET && !path.contains("dryRun=All");
        let once = async || {
            if is_change {
                self.heartbeat.fence().await.map_err(Failure::unanswered)?;
            }
            let request =
                Request::builder().method(&method).uri(path).header(header, media_type).body(body.clone().into());
            let response = self.client.send(request.map_err(Failure::unanswered)?).await?;
            let date =
                response.headers().get("date").and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
            if let Some(date) = &date {
                self.clock_lead.store(date.timestamp().duration_since(Timestamp::now()).as_secs(), Ordering::Relaxed);
            }
            let (code, bytes) = (response.status(), response.into_body().collect().await?.to_bytes());
            tracing::trace!(%method, path, code = code.as_u16(), "request");
            if code.is_success() {
                return Ok((
                    serde_json::from_slice(&bytes).map_err(|_| Failure::unanswered("the answer is not JSON"))?,
                    date.map(|date| date.timestamp()),
                ));
            }
            let plain = || kube::core::Status::failure(String::from_utf8_lossy(&bytes).trim(), "");
            let status = serde_json::from_slice::<kube::core::Status>(&bytes).unwrap_or_else(|_| plain());
            Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()).into())
        };
        patiently(&method, once).await
    }

    pub async fn send(&self, method: Method, path: &str, body: Option<&Json>) -> Reply<Json> {
        Ok(self.dated(method, path, "application/json", body).await?.0)
    }

    pub async fn get(&self, path: &str) -> Reply<Json> {
        self.send(Method::GET, path, None).await
    }

    pub async fn apply(&self, path: &str, object: &Json, is_dry: bool) -> Reply<Json> {
        let path = format!(
            "{path}?fieldManager={MANAGER}&force=true&fieldValidation=Strict{}",
            if is_dry { "&dryRun=All" } else { "" }
        );
        Ok(self.dated(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await?.0)
    }

    /// Sets some fields, as a manager other than the one that applies.
    pub async fn patch(&self, path: &str, fields: &Json) -> Reply<Json> {
        let path = format!("{path}?fieldManager={PATCHER}");
        Ok(self.dated(Method::PATCH, &path, "application/merge-patch+json", Some(fields)).await?.0)
    }

    /// Every page of a list, and its version. `path` ends with its query, or with `?`.
    pub async fn list(&self, path: &str, only_metadata: bool) -> Reply<(Vec<Json>, String)> {
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            // What is asked for by label is the deployment's own, and comes in one round trip however much it is.
            let limit = if path.contains("labelSelector=") { 0 } else { PAGE };
            let next = format!("{path}&limit={limit}&continue={}", encoded(&token));
            let mut page = match self.dated(Method::GET, &next, accept(only_metadata, true), None).await {
                Err(failure) if failure.code == 410 && !token.is_empty() => {
                    (all, token) = (Vec::new(), String::new());
                    continue;
                }
                page => page?.0,
            };
            if let Json::Array(items) = page["items"].take() {
                all.extend(items);
            }
            token = text(&page, "/metadata/continue").to_owned();
            if token.is_empty() {
                return Ok((all, text(&page, "/metadata/resourceVersion").to_owned()));
            }
        }
    }

    /// The lines of an answer that lasts, such as a watch or a log.
    pub async fn lines(&self, path: &str, accept: &str) -> Reply<impl AsyncBufRead + use<>> {
        patiently(&Method::GET, async || {
            let request = Request::get(path).header("accept", accept).body(Vec::new()).map_err(Failure::unanswered)?;
            Ok(self.client.request_stream(request).await?)
        })
        .await
    }
}

/// Whether a kubeconfig was meant to be used. If that cannot be read, a pod's own cluster is not the one that was meant.
pub fn has_kubeconfig() -> bool {
    let is_named = std::env::var_os("KUBECONFIG").is_some_and(|files| !files.is_empty());
    is_named || std::env::home_dir().is_some_and(|home| home.join(".kube/config").symlink_metadata().is_ok())
}

/// Gives each try a time limit, and tries again after a failure that passes.
async fn patiently<T, F: Future<Output = Reply<T>>>(method: &Method, once: impl Fn() -> F) -> Reply<T> {
    let silent = || Err(Failure::unanswered(format!("no answer within {} s", PATIENCE.as_secs())));
    let timed = async || tokio::time::timeout(PATIENCE, once()).await.unwrap_or_else(|_| silent());
    // A kept connection may have been closed at the other end. Only a POST is not safe to repeat.
    let passes = |failure: &Failure| {
        failure.code == 429
            || method != Method::POST
                && ([502, 503, 504].contains(&failure.code)
                    || failure.message.contains("connection closed")
                    || failure.message.contains("reset"))
    };
    timed
        .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(5))
        .when(passes)
        .await
}

/// A YAML parser quotes the lines around a mistake, and a kubeconfig has tokens in them.
fn without_excerpt(error: &impl std::fmt::Display) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
