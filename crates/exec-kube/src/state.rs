//! The state is in Secrets named `shipway.STACK.ENV.state.SLOT.NUMBER.PART`, each under the limit of 1 MiB.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use data_encoding::BASE64;
use http::Method;
use serde_json::json;
use shipway_exec::{Connection, Result, Store, Stored};
use shipway_schema::{Deployment, Json};

use crate::api::{Api, ReplyExt, name};
use crate::backend::Kube;
use crate::cluster::{label, label_of, role};
use crate::kinds::Served;

const PART: usize = 900 << 10;
const SLOT: &str = "shipway.dev/slot";

impl Kube {
    fn state_query(&self, more: &str) -> String {
        Served::known("Secret").collection(&self.main.owner.home)
            + &self.main.owner.query(&format!(",{}={}{more}", label::ROLE, role::STATE))
    }

    async fn clear(&self, slot: u8) -> Result<()> {
        self.main
            .api
            .send(Method::DELETE, &self.state_query(&format!(",{SLOT}={slot}")), None)
            .await
            .cannot("delete old state")
            .map(drop)
    }

    /// The older slot goes first, so that what a cut leaves is the newest state.
    pub async fn erase_state(&self) -> Result<()> {
        let newest = self.newest_slot.load(Ordering::Relaxed);
        self.clear(1 - newest).await?;
        self.clear(newest).await
    }
}

#[async_trait]
impl Store for Kube {
    async fn read(&self) -> Result<Vec<Stored>> {
        let (secrets, _) = self.main.api.list(&self.state_query(""), false).await.cannot("read the state")?;
        let decoded = |secret: &Json, key: &str| {
            BASE64.decode(secret["data"][key].as_str().unwrap_or_default().as_bytes()).unwrap_or_default()
        };
        let numbers = |secret: &Json| {
            <[u32; 3]>::try_from(
                name(secret).rsplit('.').take(3).map_while(|number| number.parse().ok()).collect::<Vec<_>>(),
            )
            .ok()
        };
        let parts: BTreeMap<_, _> = secrets
            .iter()
            .filter_map(|secret| numbers(secret).map(|[part, number, slot]| ((slot, number, part), secret)))
            .collect();
        let pieces = parts.iter().filter(|((.., part), _)| *part == 0).map(|(&(slot, number, _), first)| {
            // A piece that was cut short and written again may have left parts beyond its end.
            let count = String::from_utf8_lossy(&decoded(first, "parts")).parse().unwrap_or(1);
            let bytes = parts
                .range((slot, number, 0)..(slot, number, count))
                .flat_map(|(_, secret)| decoded(secret, "bytes"))
                .collect();
            Stored { slot: slot as u8, number, bytes }
        });
        Ok(pieces.collect())
    }

    async fn write(&self, piece: Stored) -> Result<()> {
        self.heartbeat.confirm().await?;
        if piece.number == 0 {
            self.clear(piece.slot).await?;
        }
        self.newest_slot.store(piece.slot, Ordering::Relaxed);
        let (owner, count) = (&self.main.owner, piece.bytes.len().div_ceil(PART).to_string());
        for (part, bytes) in piece.bytes.chunks(PART).enumerate() {
            let name = owner.own_name(&format!("state.{}.{}.{part}", piece.slot, piece.number));
            let mut secret =
                owner.object("Secret", &name, &[(label::ROLE, role::STATE), (SLOT, &piece.slot.to_string())]);
            secret["type"] = "shipway.dev/state".into();
            secret["data"] = json!({ "bytes": BASE64.encode(bytes), "parts": BASE64.encode(count.as_bytes()) });
            self.main
                .api
                .apply(&Served::known("Secret").path(&owner.home, &name), &secret, false)
                .await
                .cannot("write the state")?;
        }
        Ok(())
    }

    async fn confirm_lock(&self) -> Result<()> {
        self.heartbeat.fence().await
    }
}

/// Those in the namespace that is named; else in all, or for one who may not see all, in the context's.
pub(crate) async fn deployments(connection: &Connection) -> Result<Vec<(Deployment, Option<String>)>> {
    let api = Api::new(connection.place.context.as_deref(), None).await?;
    let list = async |namespace: &str| {
        api.list(
            &format!(
                "{}?labelSelector={}%3D{}",
                Served::known("Secret").collection(namespace),
                label::ROLE,
                role::STATE
            ),
            true,
        )
        .await
    };
    let (secrets, _) = match list(connection.place.namespace.as_deref().unwrap_or_default()).await {
        Err(failure) if failure.code == 403 && connection.place.namespace.is_none() => {
            list(api.client.default_namespace()).await
        }
        listed => listed,
    }
    .cannot("list deployments")?;
    let found = secrets.iter().filter_map(|secret| {
        Some((Deployment::labelled(|key| Some(label_of(secret, key)))?, Some(label_of(secret, label::HOME).to_owned())))
    });
    let mut found: Vec<_> = found.collect();
    found.dedup();
    Ok(found)
}
