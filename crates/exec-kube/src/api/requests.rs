//! Requests to one API server, in plain JSON.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::AsyncBufRead;
use http::{HeaderMap, Method, Request};
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use kube::core::Status;
use shipway_exec::{Result, ResultExt};
use shipway_ops::lease::Heartbeat;
use shipway_schema::{Digest, Json};

use super::client::client;
use super::failure::ApiFailure;
use super::fields::text;
use super::kubeconfig::{self, KubeContext};
use super::refusal::Delivery;
use super::reply::Reply;
use super::served::encoded;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: usize = 2000;
const JSON: &str = "application/json";
/// The field manager of what Shipway applies.
pub(crate) const MANAGER: &str = "shipway";
/// The field manager of what Shipway sets for a while, or sets back.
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

/// How much of each object a list or a watch asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Whole,
    Metadata,
}

impl Form {
    fn list_type(self) -> &'static str {
        match self {
            Self::Whole => JSON,
            Self::Metadata => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        }
    }

    pub fn watch_type(self) -> &'static str {
        match self {
            Self::Whole => JSON,
            Self::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        }
    }
}

/// An answer, and the server's time when it gave that.
pub(crate) struct Dated {
    pub body: Json,
    pub date: Option<Timestamp>,
}

pub(crate) struct VersionedList {
    pub items: Vec<Json>,
    /// Where a watch of the list begins.
    pub version: String,
}

impl Api {
    /// `user` is whom to impersonate.
    pub async fn new(context: Option<&str>, user: Option<&str>) -> Result<Self> {
        let KubeContext { name, mut config } = kubeconfig::load(context).await?;
        if let Some(user) = user {
            config.auth_info.impersonate = Some(user.to_owned());
        }
        let server = config.cluster_url.to_string();
        let certificates = config.root_cert.iter().flatten().map(Vec::as_slice);
        let fingerprint = Digest::of_parts(certificates.chain([server.as_bytes()]));
        Ok(Self {
            client: client(config).cannot(format!("use the context {name:?}"))?,
            context: name,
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
        let lead = SignedDuration::from_secs(self.clock_lead.load(Ordering::Relaxed));
        Timestamp::now().checked_add(lead).unwrap_or_else(|_| Timestamp::now())
    }

    pub async fn get(&self, path: &str) -> Reply<Json> {
        self.send(Method::GET, path, None).await
    }

    pub async fn get_dated(&self, path: &str) -> Reply<Dated> {
        self.request(Method::GET, path, JSON, None).await
    }

    pub async fn send(&self, method: Method, path: &str, body: Option<&Json>) -> Reply<Json> {
        Ok(self.request(method, path, JSON, body).await?.body)
    }

    pub async fn apply(&self, path: &str, object: &Json) -> Reply<Json> {
        self.apply_with(path, "", object).await
    }

    /// What [`Self::apply`] would make of the object.
    pub async fn apply_dry(&self, path: &str, object: &Json) -> Reply<Json> {
        self.apply_with(path, "&dryRun=All", object).await
    }

    async fn apply_with(&self, path: &str, options: &str, object: &Json) -> Reply<Json> {
        let path = format!("{path}?fieldManager={MANAGER}&force=true&fieldValidation=Strict{options}");
        Ok(self.request(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await?.body)
    }

    /// Sets some fields, as a manager other than the one that applies.
    pub async fn patch(&self, path: &str, fields: &Json) -> Reply<Json> {
        self.merge_patch(&format!("{path}?fieldManager={PATCHER}"), fields).await
    }

    /// Sets some fields, and leaves it to the server to name their manager.
    pub async fn merge_patch(&self, path: &str, fields: &Json) -> Reply<Json> {
        Ok(self.request(Method::PATCH, path, "application/merge-patch+json", Some(fields)).await?.body)
    }

    /// Every page of a list. `path` ends with its query, or with `?`.
    pub async fn list(&self, path: &str, form: Form) -> Reply<Vec<Json>> {
        Ok(self.list_versioned(path, form).await?.items)
    }

    pub async fn list_versioned(&self, path: &str, form: Form) -> Reply<VersionedList> {
        // What is asked for by label is the deployment's own, and comes in one round trip however much it is.
        let limit = if path.contains("labelSelector=") { 0 } else { PAGE_SIZE };
        let mut items = Vec::new();
        let mut token = String::new();
        loop {
            let next = format!("{path}&limit={limit}&continue={}", encoded(&token));
            let mut page = match self.request(Method::GET, &next, form.list_type(), None).await {
                // The token has expired, so the list begins again.
                Err(failure) if failure.code == 410 && !token.is_empty() => {
                    items.clear();
                    token.clear();
                    continue;
                }
                page => page?.body,
            };
            if let Json::Array(more) = page["items"].take() {
                items.extend(more);
            }
            token = text(&page, "/metadata/continue").to_owned();
            if token.is_empty() {
                return Ok(VersionedList { items, version: text(&page, "/metadata/resourceVersion").to_owned() });
            }
        }
    }

    /// The body of an answer that lasts, such as a watch or a log.
    pub async fn stream(&self, path: &str, accept: &str) -> Reply<impl AsyncBufRead + use<>> {
        with_retries(&Method::GET, async || {
            let request =
                Request::get(path).header("accept", accept).body(Vec::new()).map_err(ApiFailure::unanswered)?;
            Ok(self.client.request_stream(request).await?)
        })
        .await
    }

    /// `media_type` is that of the body, or with none, that of the answer.
    async fn request(&self, method: Method, path: &str, media_type: &str, body: Option<&Json>) -> Reply<Dated> {
        let header = if body.is_some() { "content-type" } else { "accept" };
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let is_change = method != Method::GET && !path.contains("dryRun=All");
        let once = async || {
            if is_change {
                self.heartbeat.fence().await.map_err(ApiFailure::unanswered)?;
            }
            let request =
                Request::builder().method(&method).uri(path).header(header, media_type).body(body.clone().into());
            let response = self.client.send(request.map_err(ApiFailure::unanswered)?).await?;
            let date = self.note_date(response.headers());
            let code = response.status();
            let bytes = response.into_body().collect().await?.to_bytes();
            tracing::trace!(%method, path, code = code.as_u16(), "request");
            if !code.is_success() {
                return Err(failure_from(code.as_u16(), &bytes));
            }
            let body = serde_json::from_slice(&bytes).map_err(|_| ApiFailure::unanswered("the answer is not JSON"))?;
            Ok(Dated { body, date })
        };
        with_retries(&method, once).await
    }

    /// Gives the server's time, and keeps how far its clock is ahead.
    fn note_date(&self, headers: &HeaderMap) -> Option<Timestamp> {
        let date = jiff::fmt::rfc2822::parse(headers.get("date")?.to_str().ok()?).ok()?.timestamp();
        self.clock_lead.store(date.duration_since(Timestamp::now()).as_secs(), Ordering::Relaxed);
        Some(date)
    }
}

/// The API server fails with a Status. A proxy in front of it may answer with any text.
fn failure_from(code: u16, body: &[u8]) -> ApiFailure {
    let status = serde_json::from_slice::<Status>(body)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(body).trim(), ""));
    kube::Error::Api(status.with_code(code).boxed()).into()
}

/// Gives each try a time limit, and tries again after a transient failure.
async fn with_retries<T, F: Future<Output = Reply<T>>>(method: &Method, once: impl Fn() -> F) -> Reply<T> {
    let timed_out = || Err(ApiFailure::unanswered(format!("no answer within {} s", REQUEST_TIMEOUT.as_secs())));
    let timed = async || tokio::time::timeout(REQUEST_TIMEOUT, once()).await.unwrap_or_else(|_| timed_out());
    let may_repeat = |failure: &ApiFailure| match Delivery::of(failure) {
        Delivery::Throttled => true,
        // Only a POST is not safe to carry out twice.
        Delivery::Interrupted => method != Method::POST,
        Delivery::Final => false,
    };
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(5);
    timed.retry(backoff).when(may_repeat).await
}
