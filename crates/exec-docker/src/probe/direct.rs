//! Probes an address that this machine can reach.

use std::net::SocketAddr;

use tokio::net::TcpStream;

use crate::probe::answer::{NotReady, ProbeAnswer};
use crate::probe::http;

pub(super) async fn connect(target: SocketAddr) -> ProbeAnswer {
    match TcpStream::connect(target).await {
        Ok(_) => ProbeAnswer::Ready,
        Err(_) => NotReady::PortClosed(target.port()).into(),
    }
}

pub(super) async fn get(target: SocketAddr, path: &str) -> ProbeAnswer {
    match TcpStream::connect(target).await {
        Ok(stream) => http::get(stream, target, path).await,
        Err(_) => NotReady::PortClosed(target.port()).into(),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    struct Exchange {
        target: SocketAddr,
        request: String,
        answer: ProbeAnswer,
    }

    /// Probes a server that reads the request, sends `response` and closes.
    async fn probe(path: &str, response: &str) -> Exchange {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target = listener.local_addr().unwrap();
        let serve = async {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                assert_ne!(stream.read_line(&mut request).await.unwrap(), 0);
            }
            stream.write_all(response.as_bytes()).await.unwrap();
            request
        };
        let (request, answer) = tokio::join!(serve, get(target, path));
        Exchange { target, request, answer }
    }

    #[tokio::test]
    async fn the_request_names_the_containers_address_as_its_host() {
        let Exchange { target, request, .. } = probe("/up?full=1", "HTTP/1.1 200 OK\r\n\r\n").await;
        let headers = "User-Agent: shipway-probe\r\nAccept: */*\r\nConnection: close";
        assert_eq!(request, format!("GET /up?full=1 HTTP/1.1\r\nHost: {target}\r\n{headers}\r\n\r\n"));
    }

    #[tokio::test]
    async fn a_path_is_escaped_only_where_it_must_be() {
        let request = probe("/<a>/%2F", "HTTP/1.1 200 OK\r\n\r\n").await.request;
        assert!(request.starts_with("GET /%3Ca%3E/%2F HTTP/1.1"), "{request}");
    }

    #[tokio::test]
    async fn a_status_from_200_to_399_is_ready() {
        for status in [200, 204, 302, 399] {
            assert_eq!(probe("/", &format!("HTTP/1.1 {status} X\r\n\r\n")).await.answer, ProbeAnswer::Ready);
        }
        for status in [400, 503] {
            let answer = probe("/", &format!("HTTP/1.1 {status} X\r\n\r\n")).await.answer;
            assert_eq!(answer, NotReady::Status { path: "/".into(), status }.into());
        }
    }

    #[tokio::test]
    async fn only_the_status_line_has_to_be_well_formed() {
        let responses = [
            "HTTP/1.0 200 OK\n\nhello",
            "HTTP/1.1 200",
            "HTTP/1.1 200 OK\r\nno header\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ncut",
        ];
        for response in responses {
            assert_eq!(probe("/", response).await.answer, ProbeAnswer::Ready, "{response:?}");
        }
    }

    #[tokio::test]
    async fn another_protocol_is_told_from_silence() {
        let other = probe("/", "-ERR unknown command\r\n").await;
        assert_eq!(other.answer, NotReady::NotHttp(other.target.port()).into());
        let silent = probe("/", "").await;
        assert_eq!(silent.answer, NotReady::NoResponse { port: silent.target.port(), path: "/".into() }.into());
    }

    #[tokio::test]
    async fn a_port_is_closed_until_something_listens() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let target = socket.local_addr().unwrap();
        assert_eq!(connect(target).await, NotReady::PortClosed(target.port()).into());
        assert_eq!(get(target, "/").await, NotReady::PortClosed(target.port()).into());
        let _listener = socket.listen(1).unwrap();
        assert_eq!(connect(target).await, ProbeAnswer::Ready);
    }
}
