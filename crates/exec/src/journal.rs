//! Keeps the state in a [`Store`], so that a write that is cut short loses nothing that was stored before it.
//!
//! A generation is a snapshot (piece 0) and the updates after it (pieces 1 and up). Generations take turns between the
//! two slots, and the older is whole until the newer is. Each piece is a line, then gzipped JSON:
//!
//! ```text
//! shipway-state FORMAT GENERATION SHA256\n
//! ```

use std::io::{BufWriter, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use shipway_schema::{Digest, STATE_FORMAT, State, Update};

use crate::{Error, Result, ResultExt, Store, Stored};

const MAGIC: &str = "shipway-state";

/// How far the stored state has come. Two reads with the same position saw the same state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
pub struct Position {
    /// 0 where nothing is stored.
    generation: u64,
    updates: u32,
}

impl Position {
    /// Whether a run was cut off before it could write its snapshot.
    pub fn is_unfinished(self) -> bool {
        self.updates > 0
    }

    fn slot(self) -> u8 {
        (self.generation % 2) as u8
    }
}

/// The newest whole state, or `None` if none was ever stored.
pub async fn read_state(store: &dyn Store) -> Result<(Option<State>, Position)> {
    // Without the lock, a read may meet a write half done. That does not repeat; damage does.
    match decode_state(store.read().await?) {
        Err(_) => decode_state(store.read().await?),
        read => read,
    }
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::refused(format!("the deployment's state is damaged: {why}"))
        .note("Nothing was changed.")
        .hint("keep a copy of it as it is, and restore it from a backup; it holds the generated passwords")
}

fn decode_state(mut pieces: Vec<Stored>) -> Result<(Option<State>, Position)> {
    pieces.sort_by_key(|piece| (piece.slot, piece.number));
    let mut slots = Vec::new();
    for slot in pieces.chunk_by(|one, other| one.slot == other.slot) {
        slots.push(slot.iter().map(|piece| Ok((piece.number, open(&piece.bytes)?))).collect::<Result<Vec<_>>>()?);
    }
    let snapshots = slots.iter().filter_map(|slot| match slot.first()? {
        (0, Some((generation, body))) => Some((*generation, *body, &slot[1..])),
        _ => None,
    });
    let Some((generation, body, updates)) = snapshots.max_by_key(|(generation, ..)| *generation) else {
        // The first snapshot comes before any change, so one that is cut short stands for nothing.
        let is_first = matches!(pieces.as_slice(), [] | [Stored { slot: 1, number: 0, .. }]);
        return if is_first { Ok((None, Position::default())) } else { Err(damaged("no snapshot is whole")) };
    };
    if slots.iter().flatten().any(|(_, piece)| piece.is_some_and(|(of, _)| of > generation)) {
        return Err(damaged("its newest snapshot is not whole"));
    }

    let (mut state, mut position): (State, _) = (inflate(body)?, Position { generation, updates: 0 });
    for (index, (number, piece)) in updates.iter().enumerate() {
        match piece {
            Some((of, body)) if *of == generation && *number == position.updates + 1 => {
                inflate::<Vec<Update>>(body)?.into_iter().for_each(|update| state.apply(update));
                position.updates += 1;
            }
            // A cut write. What it announced was not begun, and what it reported is found again.
            None if index + 1 == updates.len() => {}
            _ => return Err(damaged(format!("update {} is missing or not whole", position.updates + 1))),
        }
    }
    Ok((Some(state), position))
}

/// A whole piece's generation and body.
fn open(bytes: &[u8]) -> Result<Option<(u64, &[u8])>> {
    let Some(end) = bytes.iter().take(200).position(|&byte| byte == b'\n') else { return Ok(None) };
    let (header, body) = (String::from_utf8_lossy(&bytes[..end]), &bytes[end + 1..]);
    let words: Vec<_> = header.split(' ').collect();
    match words[..] {
        [MAGIC, format, ..] if format.parse().is_ok_and(|format: u32| format > STATE_FORMAT) => {
            let message =
                format!("the deployment's state has format {format}, and this Shipway reads up to {STATE_FORMAT}");
            Err(Error::refused(message).note("It was left as it is.").hint("upgrade Shipway"))
        }
        [MAGIC, _, generation, digest] if checksum(generation, body).as_str() == digest => {
            Ok(generation.parse().ok().map(|generation| (generation, body)))
        }
        _ => Ok(None),
    }
}

fn checksum(generation: &str, body: &[u8]) -> Digest {
    Digest::of_parts([generation.as_bytes(), body])
}

fn inflate<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut json = Vec::new();
    GzDecoder::new(body).read_to_end(&mut json).map_err(damaged)?;
    // The parser's own words could quote a secret.
    serde_json::from_slice(&json).map_err(|error| damaged(format!("it has the wrong shape at byte {}", error.column())))
}

fn seal(position: Position, value: &impl Serialize) -> Result<Stored> {
    let mut json = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    serde_json::to_writer(&mut json, value).cannot("encode the state")?;
    let body = json.into_inner().map_err(Into::into).and_then(GzEncoder::finish).cannot("compress the state")?;
    let generation = position.generation.to_string();
    let header = format!("{MAGIC} {STATE_FORMAT} {generation} {}\n", checksum(&generation, &body));
    Ok(Stored { slot: position.slot(), number: position.updates, bytes: [header.as_bytes(), &body].concat() })
}

/// The state during a run that holds the lock. Updates that arrive while one write is under way share the next.
pub struct Journal<'a> {
    store: &'a dyn Store,
    current: Mutex<Current>,
    /// Held during a write. After a failed one, nobody knows what is stored, so no more are made.
    writer: tokio::sync::Mutex<Result<Writer>>,
}

struct Current {
    state: State,
    pending: Vec<Update>,
    recorded: u64,
}

struct Writer {
    position: Position,
    stored: u64,
}

impl<'a> Journal<'a> {
    pub fn new(store: &'a dyn Store, state: State, position: Position) -> Self {
        let current = Mutex::new(Current { state, pending: Vec::new(), recorded: 0 });
        Self { store, current, writer: tokio::sync::Mutex::new(Ok(Writer { position, stored: 0 })) }
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies `update`. It is stored by the next [`Self::flush`].
    pub fn record(&self, update: Update) {
        let mut current = self.current();
        current.state.apply(update.clone());
        current.pending.push(update);
        current.recorded += 1;
    }

    pub fn with_state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.current().state)
    }

    /// Ends once all that was recorded before the call is stored.
    pub async fn flush(&self) -> Result<()> {
        let wanted = self.current().recorded;
        if wanted == 0 {
            return Ok(());
        }
        self.write(|writer| writer.stored < wanted, false).await
    }

    /// Stores the state as one snapshot, so that the next read is short.
    pub async fn compact(&self) -> Result<()> {
        self.current().state.drop_unused_files();
        let recorded = self.current().recorded;
        // A first generation that stood alone could not be told from a cut first write if it were damaged.
        self.write(
            |writer| writer.stored < recorded || writer.position.is_unfinished() || writer.position.generation == 1,
            true,
        )
        .await
    }

    /// Stores the state as one snapshot, where it is not the one that was read.
    pub async fn rewrite(&self) -> Result<()> {
        self.write(|_| true, true).await
    }

    /// Fails if this run has lost the lock.
    pub async fn confirm_lock(&self) -> Result<()> {
        self.store.confirm_lock().await
    }

    /// Makes every later write fail with `error`.
    pub async fn close(&self, error: Error) {
        *self.writer.lock().await = Err(error);
    }

    async fn write(&self, is_needed: impl FnOnce(&Writer) -> bool, as_snapshot: bool) -> Result<()> {
        let mut guard = self.writer.lock().await;
        let writer = guard.as_ref().map_err(Clone::clone)?;
        if !is_needed(writer) {
            return Ok(());
        }
        let Position { generation, updates } = writer.position;
        let (piece, next) = {
            let mut current = self.current();
            let pending = std::mem::take(&mut current.pending);
            let (position, piece) = if as_snapshot || generation == 0 {
                let position = Position { generation: generation + 1, updates: 0 };
                (position, seal(position, &current.state))
            } else {
                let position = Position { generation, updates: updates + 1 };
                (position, seal(position, &pending))
            };
            (piece, Writer { position, stored: current.recorded })
        };
        *guard = Err(Error::interrupted());
        *guard = async { self.store.write(piece?).await }.await.map(|()| next);
        guard.as_ref().map(drop).map_err(Clone::clone)
    }
}

#[cfg(test)]
mod tests;
