//! The HTTP client for an API server.

use std::time::Duration;

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{Builder, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Load balancers drop a quiet connection, such as a followed log's, and tell neither end.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// kube's stock client leaves Nagle's algorithm on, so a connection's first request waits 40 ms for the server to
/// acknowledge the end of the handshake. It also runs an exec plugin three times.
pub(crate) fn client(mut config: Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        // Only the stock client knows proxies. Its retries go on for minutes, also against an API that is down.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        return Client::try_from(config);
    }
    let credentials = config.auth_layer()?;
    if credentials.is_some() {
        // A plugin that gave a token has no certificate to give, so it need not run again.
        config.auth_info.exec = None;
    }

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    // This limit is shared out among the host's addresses. The outer one covers the handshake too.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().no_br().no_deflate().no_zstd().gzip(!config.disable_compression))
        .option_layer(credentials)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector));
    Ok(Client::new(service, config.default_namespace))
}
