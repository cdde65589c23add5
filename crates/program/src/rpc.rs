//! JSON-RPC 2.0, with a message on each line.

use serde_json::json;
use shipway_schema::Json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const MAX_MESSAGE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(crate) enum ErrorCode {
    ParseError = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    /// An `await` has no answer, since its value is wrong or its deploy failed.
    NoValue = -32000,
}

pub(crate) struct RpcError {
    code: ErrorCode,
    message: String,
}

impl RpcError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

pub(crate) fn response(id: &Json, result: Result<Json, RpcError>) -> Json {
    match result {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(RpcError { code, message }) => {
            json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code as i64, "message": message } })
        }
    }
}

pub(crate) struct Request {
    /// `None` for a notification.
    pub id: Option<Json>,
    pub method: String,
    pub params: Json,
}

/// What a line holds.
pub(crate) enum Incoming {
    Request(Request),
    Invalid { id: Json, error: RpcError },
}

impl Incoming {
    fn parse(line: &[u8]) -> Self {
        let mut json: Json = match serde_json::from_slice(line) {
            Ok(json) => json,
            Err(error) => {
                let message = format!("the message is not JSON, at column {}", error.column());
                return Self::Invalid { id: Json::Null, error: RpcError::new(ErrorCode::ParseError, message) };
            }
        };
        match json["method"].as_str() {
            Some(method) if json["jsonrpc"] == "2.0" => Self::Request(Request {
                method: method.to_owned(),
                id: json.get("id").cloned(),
                params: json["params"].take(),
            }),
            _ => {
                let message = r#"a message is an object with "jsonrpc": "2.0" and a "method""#;
                Self::Invalid { id: json["id"].clone(), error: RpcError::new(ErrorCode::InvalidRequest, message) }
            }
        }
    }

    fn too_long() -> Self {
        let message = format!("a message has at most {} MiB", MAX_MESSAGE_BYTES >> 20);
        Self::Invalid { id: Json::Null, error: RpcError::new(ErrorCode::InvalidRequest, message) }
    }
}

pub(crate) struct RequestReader<R> {
    reader: BufReader<R>,
    /// The last read stopped within a line that is too long. The rest of that line is no message of its own.
    is_within_long_line: bool,
}

impl<R: AsyncRead + Unpin> RequestReader<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::new(reader), is_within_long_line: false }
    }

    /// Gives `None` once the stream has ended or broken.
    pub async fn next(&mut self) -> Option<Incoming> {
        loop {
            let mut line = Vec::new();
            let mut limited = (&mut self.reader).take(MAX_MESSAGE_BYTES as u64);
            if limited.read_until(b'\n', &mut line).await.ok()? == 0 {
                return None;
            }
            let is_rest_of_long_line = self.is_within_long_line;
            self.is_within_long_line = line.len() == MAX_MESSAGE_BYTES && !line.ends_with(b"\n");
            if is_rest_of_long_line || line.trim_ascii().is_empty() {
                continue;
            }
            return Some(if self.is_within_long_line { Incoming::too_long() } else { Incoming::parse(&line) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_line_that_is_too_long_is_refused_once_and_the_next_is_read() {
        let long = "x".repeat(2 * MAX_MESSAGE_BYTES + 1);
        let stream = format!("{long}\n\n{}\n", json!({ "jsonrpc": "2.0", "method": "commit" }));
        let mut reader = RequestReader::new(stream.as_bytes());

        let Some(Incoming::Invalid { id, error }) = reader.next().await else { panic!("the long line was taken") };
        assert_eq!(
            response(&id, Err(error))["error"],
            json!({ "code": -32600, "message": "a message has at most 4 MiB" })
        );
        let Some(Incoming::Request(request)) = reader.next().await else { panic!("the next line was not read") };
        assert_eq!(request.method, "commit");
        assert!(reader.next().await.is_none());
    }
}
