//! Sends an HTTP probe over a connection that is open already.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use shipway_exec::Tunnel;
use tokio::io::AsyncReadExt;
use tokio_util::io::{InspectWriter, ReaderStream, StreamReader};
use tokio_util::sync::CancellationToken;

use crate::probe::answer::{NotReady, ProbeAnswer};

/// What a request's path cannot hold as it is.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

const DRAIN_TIME: Duration = Duration::from_millis(20);
const DRAIN_BYTES: usize = 1 << 16;

/// As on Kubernetes, a status from 200 to 399 is ready, and the `Host` is the container's address.
pub(super) async fn get(stream: impl Tunnel + 'static, target: SocketAddr, path: &str) -> ProbeAnswer {
    let port = target.port();
    let no_response = || NotReady::NoResponse { port, path: path.to_owned() }.into();
    let request = Request::get(utf8_percent_encode(path, ESCAPED).to_string())
        .header(header::HOST, target.to_string())
        .header(header::USER_AGENT, "shipway-probe")
        .header(header::ACCEPT, "*/*")
        .header(header::CONNECTION, "close")
        .body(Empty::new());
    let Ok(request) = request else { return no_response() };
    match exchange(stream, request).await.map(|status| status.as_u16()) {
        Ok(200..400) => ProbeAnswer::Ready,
        Ok(status) => NotReady::Status { path: path.to_owned(), status }.into(),
        Err(error) if error.is_parse() => NotReady::NotHttp(port).into(),
        Err(_) => no_response(),
    }
}

async fn exchange(stream: impl Tunnel + 'static, request: Request<Empty<Bytes>>) -> hyper::Result<StatusCode> {
    // Only the status counts, so a faulty header is no reason to fail.
    let (mut sender, connection) = http1::Builder::new()
        .title_case_headers(true)
        .ignore_invalid_headers_in_responses(true)
        .handshake(TokioIo::new(tolerant(stream)))
        .await?;
    let ask = async {
        let response = sender.send_request(request).await?;
        let status = response.status();
        // Closing with the answer unread would reset the connection, which many servers log as an error.
        drop(tokio::time::timeout(DRAIN_TIME, Limited::new(response.into_body(), DRAIN_BYTES).collect()).await);
        Ok(status)
    };
    let drive = async {
        // The request gets its error, if it has one.
        drop(connection.await);
        std::future::pending().await
    };
    tokio::select! {
        status = ask => status,
        never = drive => never,
    }
}

/// Makes up for two habits of servers that are a line of shell around `nc`, and that hyper would refuse.
///
/// They answer before they are asked, so nothing is read until the request is on its way. And they may close right
/// after the status line, so the end of the stream also ends the headers.
fn tolerant(stream: impl Tunnel + 'static) -> impl Tunnel + 'static {
    let (reader, writer) = tokio::io::split(stream);
    let has_written = CancellationToken::new();
    let chunks = ReaderStream::new(reader.chain(&b"\r\n\r\n"[..]));
    let held_back = has_written.clone().cancelled_owned().map(|()| chunks).flatten_stream();
    tokio::io::join(StreamReader::new(Box::pin(held_back)), InspectWriter::new(writer, move |_| has_written.cancel()))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_server_may_answer_before_it_is_asked() {
        let (client, mut server) = tokio::io::duplex(1024);
        server.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        assert_eq!(get(client, ([127, 0, 0, 1], 80).into(), "/").await, ProbeAnswer::Ready);
    }
}
