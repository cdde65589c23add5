//! The state as bytes, such that a write that is cut short loses nothing that was stored before it.
//!
//! A generation is a snapshot (piece 0) and the updates after it (pieces 1 and up). Generations take turns between two
//! slots, and the older is whole until the newer is. Each piece is a line, then gzipped JSON:
//!
//! ```text
//! shipway-state FORMAT GENERATION SHA256\n
//! ```

use std::io::{self, BufWriter, Read};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shipway_schema::Digest;

use crate::{Format, FormatError, State, Update};

const MAGIC: &str = "shipway-state";
const LONGEST_HEADER: usize = 200;

/// One piece, as a target stores it.
#[derive(Clone)]
pub struct Stored {
    /// 0 or 1.
    pub slot: u8,
    pub number: u32,
    pub bytes: Vec<u8>,
}

/// How far the stored state has come. Two reads with the same position saw the same state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// 0 where nothing is stored.
    generation: u64,
    updates: u32,
}

impl Position {
    pub fn is_empty(self) -> bool {
        self.generation == 0
    }

    /// Whether a run was cut off before it could write its snapshot.
    pub fn is_unfinished(self) -> bool {
        self.updates > 0
    }

    /// Whether a run should end with a snapshot even if it has nothing more to store.
    /// A first generation that stood alone could not be told from a cut first write if it were damaged.
    pub fn needs_snapshot(self) -> bool {
        self.is_unfinished() || self.generation == 1
    }

    /// The piece that starts the next generation with `state`, and the position once it is stored.
    pub fn snapshot(self, state: &State) -> io::Result<(Stored, Self)> {
        Self { generation: self.generation + 1, updates: 0 }.seal(state)
    }

    /// The piece that adds `updates` to this generation, and the position once it is stored.
    pub fn append(self, updates: &[Update]) -> io::Result<(Stored, Self)> {
        Self { updates: self.updates + 1, ..self }.seal(&updates)
    }

    fn seal(self, value: &impl Serialize) -> io::Result<(Stored, Self)> {
        let mut json = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        serde_json::to_writer(&mut json, value)?;
        let body = json.into_inner()?.finish()?;
        let generation = self.generation.to_string();
        let header = format!("{MAGIC} {} {generation} {}\n", Format::STATE.0, checksum(&generation, &body));
        let bytes = [header.as_bytes(), &body].concat();
        Ok((Stored { slot: (self.generation % 2) as u8, number: self.updates, bytes }, self))
    }
}

/// A piece whose checksum holds.
#[derive(Clone, Copy)]
struct Whole<'a> {
    generation: u64,
    body: &'a [u8],
}

struct Piece<'a> {
    slot: u8,
    number: u32,
    /// `None` if its write was cut short.
    whole: Option<Whole<'a>>,
}

/// The newest whole state, or `None` if none was ever stored.
pub fn decode_state(stored: &[Stored]) -> Result<(Option<State>, Position), FormatError> {
    let mut pieces = stored.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    pieces.sort_by_key(|piece| (piece.slot, piece.number));

    let snapshots =
        pieces.iter().filter(|piece| piece.number == 0).filter_map(|piece| Some((piece.slot, piece.whole?)));
    let Some((slot, snapshot)) = snapshots.max_by_key(|(_, whole)| whole.generation) else {
        // The first snapshot comes before any change, so one that is cut short stands for nothing.
        return match pieces[..] {
            [] | [Piece { slot: 1, number: 0, .. }] => Ok((None, Position::default())),
            _ => Err(FormatError::damaged("no snapshot is whole")),
        };
    };
    if pieces.iter().filter_map(|piece| piece.whole).any(|whole| whole.generation > snapshot.generation) {
        return Err(FormatError::damaged("its newest snapshot is not whole"));
    }

    let mut state: State = inflate(snapshot.body)?;
    let mut position = Position { generation: snapshot.generation, updates: 0 };
    let mut updates = pieces.iter().filter(|piece| piece.slot == slot && piece.number != 0).peekable();
    while let Some(piece) = updates.next() {
        let next = position.updates + 1;
        match piece.whole {
            Some(whole) if whole.generation == snapshot.generation && piece.number == next => {
                for update in inflate::<Vec<Update>>(whole.body)? {
                    state.apply(update);
                }
                position.updates = next;
            }
            // The last write was cut. What it announced was not begun, and what it reported is found again.
            None if updates.peek().is_none() => {}
            _ => return Err(FormatError::damaged(format!("update {next} is missing or not whole"))),
        }
    }
    Ok((Some(state), position))
}

fn open(stored: &Stored) -> Result<Piece<'_>, FormatError> {
    Ok(Piece { slot: stored.slot, number: stored.number, whole: verify(&stored.bytes)? })
}

fn verify(bytes: &[u8]) -> Result<Option<Whole<'_>>, FormatError> {
    let Some(end) = bytes.iter().take(LONGEST_HEADER).position(|&byte| byte == b'\n') else { return Ok(None) };
    let header = String::from_utf8_lossy(&bytes[..end]);
    let body = &bytes[end + 1..];
    let words: Vec<_> = header.split(' ').collect();
    if let [MAGIC, format, ..] = words[..] {
        Format::STATE.admit(format.parse().unwrap_or_default())?;
    }
    Ok(match words[..] {
        [MAGIC, _, generation, digest] if checksum(generation, body).as_str() == digest => {
            generation.parse().ok().map(|generation| Whole { generation, body })
        }
        _ => None,
    })
}

fn checksum(generation: &str, body: &[u8]) -> Digest {
    Digest::of_parts([generation.as_bytes(), body])
}

fn inflate<T: DeserializeOwned>(body: &[u8]) -> Result<T, FormatError> {
    let mut json = Vec::new();
    GzDecoder::new(body).read_to_end(&mut json).map_err(FormatError::damaged)?;
    // The parser's own words could quote a secret.
    serde_json::from_slice(&json)
        .map_err(|error| FormatError::damaged(format!("it has the wrong shape at byte {}", error.column())))
}
