//! Cuts a container's output into lines.

use std::collections::VecDeque;

use futures::{Stream, StreamExt, stream};
use shipway_exec::Result;

/// How many of a container's last lines an error shows.
pub const TAIL: usize = 20;
/// Output with no line break is cut here, so that it cannot fill the memory.
const LONGEST: usize = 1 << 20;

pub fn lines(chunks: impl Stream<Item = Result<impl AsRef<[u8]>>>) -> impl Stream<Item = Result<String>> {
    let mut pending = Vec::new();
    chunks.map(Some).chain(stream::iter([None])).flat_map(move |chunk| {
        let (bytes, is_last) = match &chunk {
            Some(Ok(bytes)) => (bytes.as_ref(), false),
            Some(Err(error)) => return stream::iter(vec![Err(error.clone())]),
            None => (&[][..], true),
        };
        let mut lines = Vec::new();
        let mut finish = |pending: &mut Vec<u8>| {
            lines.push(Ok(String::from_utf8_lossy(&std::mem::take(pending)).trim_end_matches(['\r', '\n']).to_owned()));
        };
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") || pending.len() > LONGEST {
                finish(&mut pending);
            }
        }
        if is_last && !pending.is_empty() {
            finish(&mut pending);
        }
        stream::iter(lines)
    })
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
