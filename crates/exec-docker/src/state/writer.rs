//! Stores the state's pieces as the files `SLOT/NUMBER` of the state volume.

use std::sync::Arc;

use shipway_exec::{Result, Stored};
use shipway_ops::lease::Heartbeat;

use crate::engine::archive::Archive;
use crate::engine::transfer::Transfer;
use crate::state::keeper::{Keeper, STATE_FOLDER};

pub(crate) struct StateWriter {
    pub keeper: Arc<Keeper>,
    pub transfer: Arc<Transfer>,
    pub heartbeat: Heartbeat,
}

impl StateWriter {
    /// Piece 0 replaces all that its slot held.
    pub async fn write(&self, piece: Stored) -> Result<()> {
        self.heartbeat.confirm().await?;
        let slot = piece.slot.to_string();
        let mut archive = Archive::default();
        if piece.number == 0 {
            archive.erase(&slot).folder(&slot, 0o700);
        }
        archive.file(format!("{slot}/{}", piece.number), 0o600, piece.bytes);
        self.transfer.upload(&self.keeper.ensure().await?, STATE_FOLDER, &archive).await
    }
}
