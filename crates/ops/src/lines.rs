//! Cuts a container's output into lines.

use std::collections::VecDeque;

use futures::{Stream, StreamExt, stream};
use shipway_exec::Result;

/// How many of a container's last lines an error shows.
pub const TAIL: usize = 20;
/// Output with no line break is cut here, so that it cannot fill the memory.
const MAX_LINE_BYTES: usize = 1 << 20;

pub fn lines(chunks: impl Stream<Item = Result<impl AsRef<[u8]>>>) -> impl Stream<Item = Result<String>> {
    let mut splitter = Splitter::default();
    // `None` marks the end, where a last line may still lack its line break.
    chunks.map(Some).chain(stream::iter([None])).flat_map(move |chunk| {
        let lines = match chunk {
            Some(Ok(bytes)) => splitter.feed(bytes.as_ref()),
            Some(Err(error)) => vec![Err(error)],
            None if splitter.pending.is_empty() => Vec::new(),
            None => vec![Ok(splitter.take_line())],
        };
        stream::iter(lines)
    })
}

#[derive(Default)]
struct Splitter {
    /// The start of a line whose end has not come.
    pending: Vec<u8>,
}

impl Splitter {
    /// Gives the lines that `bytes` completes.
    fn feed(&mut self, bytes: &[u8]) -> Vec<Result<String>> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.pending.len() > MAX_LINE_BYTES {
                lines.push(Ok(self.take_line()));
            }
        }
        lines
    }

    fn take_line(&mut self) -> String {
        let bytes = std::mem::take(&mut self.pending);
        String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).to_owned()
    }
}

/// The last [`TAIL`] lines that were pushed.
#[derive(Default)]
pub struct Tail(VecDeque<String>);

impl Tail {
    pub fn push(&mut self, line: String) {
        if self.0.len() == TAIL {
            self.0.pop_front();
        }
        self.0.push_back(line);
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_spans_chunks_is_one_line() {
        let chunks = stream::iter([&b"sec"[..], b"ret \xc3", b"\xa9\r\n\nlast"].map(Ok));
        let found: Vec<_> = futures::executor::block_on(lines(chunks).map(Result::unwrap).collect());
        assert_eq!(found, ["secret é", "", "last"]);
    }
}
