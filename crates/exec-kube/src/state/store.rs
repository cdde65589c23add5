//! The state is in Secrets named `shipway.STACK.ENV.state.SLOT.NUMBER.PART`, each under the limit of 1 MiB.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use async_trait::async_trait;
use data_encoding::BASE64;
use http::Method;
use serde_json::json;
use shipway_exec::{Result, Store, Stored};
use shipway_ops::lease::Heartbeat;
use shipway_schema::Json;

use crate::api::fields::name;
use crate::api::{Api, Form, ReplyExt, Served};
use crate::owner::{ObjectOwner, label, role};

const PART_SIZE: usize = 900 << 10;

pub(crate) struct SecretStore {
    api: Arc<Api>,
    owner: Arc<ObjectOwner>,
    heartbeat: Heartbeat,
    newest_slot: AtomicU8,
}

impl SecretStore {
    pub fn new(api: Arc<Api>, owner: Arc<ObjectOwner>, heartbeat: Heartbeat) -> Self {
        Self { api, owner, heartbeat, newest_slot: AtomicU8::new(0) }
    }

    /// The older slot goes first, so that a run which is cut off leaves the newest state.
    pub async fn erase(&self) -> Result<()> {
        let newest = self.newest_slot.load(Ordering::Relaxed);
        self.clear(1 - newest).await?;
        self.clear(newest).await
    }

    async fn clear(&self, slot: u8) -> Result<()> {
        let path = self.path(&[&format!("{}={slot}", label::SLOT)]);
        self.api.send(Method::DELETE, &path, None).await.cannot("delete old state")?;
        Ok(())
    }

    /// That of the state's Secrets, narrowed by `terms` of a label selector.
    fn path(&self, terms: &[&str]) -> String {
        let is_state = format!("{}={}", label::ROLE, role::STATE);
        let query = self.owner.query(&[&[is_state.as_str()], terms].concat());
        Served::known("Secret").collection(&self.owner.home) + &query
    }
}

#[async_trait]
impl Store for SecretStore {
    async fn read(&self) -> Result<Vec<Stored>> {
        let secrets = self.api.list(&self.path(&[]), Form::Whole).await.cannot("read the state")?;
        Ok(join(&secrets))
    }

    async fn write(&self, piece: Stored) -> Result<()> {
        self.heartbeat.confirm().await?;
        if piece.number == 0 {
            self.clear(piece.slot).await?;
        }
        self.newest_slot.store(piece.slot, Ordering::Relaxed);
        for secret in split(&self.owner, &piece) {
            let path = Served::known("Secret").path(&self.owner.home, name(&secret));
            self.api.apply(&path, &secret).await.cannot("write the state")?;
        }
        Ok(())
    }

    async fn confirm_lock(&self) -> Result<()> {
        self.heartbeat.fence().await
    }
}

/// The numbers at the end of a Secret's name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PartId {
    slot: u32,
    number: u32,
    part: u32,
}

impl PartId {
    fn of(secret: &Json) -> Option<Self> {
        let mut from_the_end = name(secret).rsplit('.');
        let part = from_the_end.next()?.parse().ok()?;
        let number = from_the_end.next()?.parse().ok()?;
        let slot = from_the_end.next()?.parse().ok()?;
        Some(Self { slot, number, part })
    }
}

/// The Secrets that hold one piece.
fn split(owner: &ObjectOwner, piece: &Stored) -> Vec<Json> {
    let count = piece.bytes.len().div_ceil(PART_SIZE).to_string();
    let slot = piece.slot.to_string();
    let secret = |(part, bytes): (usize, &[u8])| {
        let name = owner.own_name(&format!("state.{slot}.{}.{part}", piece.number));
        let mut secret = owner.object("Secret", &name, &[(label::ROLE, role::STATE), (label::SLOT, &slot)]);
        secret["type"] = "shipway.dev/state".into();
        secret["data"] = json!({ "bytes": BASE64.encode(bytes), "parts": BASE64.encode(count.as_bytes()) });
        secret
    };
    piece.bytes.chunks(PART_SIZE).enumerate().map(secret).collect()
}

/// The pieces that some Secrets hold.
fn join(secrets: &[Json]) -> Vec<Stored> {
    let parts: BTreeMap<_, _> = secrets.iter().filter_map(|secret| Some((PartId::of(secret)?, secret))).collect();
    let mut pieces = Vec::new();
    for (&first, secret) in parts.iter().filter(|(id, _)| id.part == 0) {
        // A piece that was cut short and written again may have left parts beyond its end.
        let count = String::from_utf8_lossy(&decoded(secret, "parts")).parse().unwrap_or(1);
        let end = PartId { part: count, ..first };
        let bytes = parts.range(first..end).flat_map(|(_, secret)| decoded(secret, "bytes")).collect();
        pieces.push(Stored { slot: first.slot as u8, number: first.number, bytes });
    }
    pieces
}

fn decoded(secret: &Json, key: &str) -> Vec<u8> {
    BASE64.decode(secret["data"][key].as_str().unwrap_or_default().as_bytes()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(bytes: &[u8]) -> Vec<Json> {
        split(&ObjectOwner::example(), &Stored { slot: 1, number: 7, bytes: bytes.to_vec() })
    }

    #[test]
    fn a_piece_that_is_too_large_for_one_secret_is_read_back_whole() {
        let bytes = [vec![1; PART_SIZE], vec![2; 5]].concat();
        let secrets = secrets(&bytes);
        let names: Vec<_> = secrets.iter().map(name).collect();
        assert_eq!(names, ["shipway.shop.prod.state.1.7.0", "shipway.shop.prod.state.1.7.1"]);
        let pieces = join(&secrets);
        assert_eq!((pieces.len(), pieces[0].slot, pieces[0].number), (1, 1, 7));
        assert!(pieces[0].bytes == bytes);
    }

    #[test]
    fn a_part_left_by_a_longer_earlier_write_is_ignored() {
        let mut stored = secrets(&vec![1; PART_SIZE + 5]);
        stored[0] = secrets(b"short").remove(0);
        assert_eq!(join(&stored)[0].bytes, b"short");
    }
}
