use async_trait::async_trait;
use shipway_schema::Deployment;
use shipway_state::Stored;

use super::*;

#[derive(Default)]
struct Memory(Mutex<Vec<Stored>>);

#[async_trait]
impl Store for Memory {
    async fn read(&self) -> Result<Vec<Stored>> {
        Ok(self.0.lock().unwrap().clone())
    }

    async fn write(&self, piece: Stored) -> Result<()> {
        tokio::task::yield_now().await;
        let mut pieces = self.0.lock().unwrap();
        pieces.retain(|old| old.slot != piece.slot || (piece.number != 0 && old.number != piece.number));
        pieces.push(piece);
        Ok(())
    }
}

impl Memory {
    async fn open(&self) -> Journal<'_> {
        let (state, position) = read_state(self).await.unwrap();
        let deployment = Deployment { stack: "a".parse().unwrap(), environment: "b".parse().unwrap() };
        Journal::new(self, state.unwrap_or_else(|| State::new(deployment, "site".into(), "key".into())), position)
    }

    /// Stores each revision with a write of its own.
    async fn run(&self, revisions: &[u64], compact: bool) {
        let journal = self.open().await;
        for &revision in revisions {
            journal.record(success(revision));
            journal.flush().await.unwrap();
        }
        if compact {
            journal.compact().await.unwrap();
        }
    }

    /// Cuts the piece that was written `back` writes ago.
    fn cut(&self, back: usize) {
        let mut pieces = self.0.lock().unwrap();
        let piece = pieces.iter_mut().nth_back(back).unwrap();
        piece.bytes.truncate(piece.bytes.len() - 1);
    }

    async fn revision(&self) -> Result<Option<u64>> {
        Ok(read_state(self).await?.0.map(|state| state.revision))
    }
}

#[tokio::test]
async fn a_cut_write_loses_only_itself() {
    let store = Memory::default();
    store.run(&[1], false).await;
    store.cut(0);
    assert_eq!(store.revision().await, Ok(None));

    store.run(&[1, 2, 3], false).await;
    store.cut(0);
    assert_eq!(store.revision().await, Ok(Some(2)));

    store.run(&[4], true).await;
    store.cut(0);
    assert_eq!(store.revision().await, Ok(Some(4)));

    store.run(&[5], true).await;
    assert_eq!(store.revision().await, Ok(Some(5)));
}

#[tokio::test]
async fn damage_is_never_taken_for_an_older_or_empty_state() {
    let middle = Memory::default();
    middle.run(&[1, 2, 3], false).await;
    middle.cut(1);

    let snapshot = Memory::default();
    snapshot.run(&[1], true).await;
    snapshot.run(&[2], false).await;
    snapshot.cut(1);

    let both = Memory::default();
    both.run(&[1], true).await;
    both.cut(0);
    both.cut(1);

    for store in [middle, snapshot, both] {
        assert!(store.revision().await.unwrap_err().message.contains("damaged"));
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let store = Memory::default();
    store.run(&[1], true).await;
    store.write(Stored { slot: 1, number: 0, bytes: b"shipway-state 99 whatever\n".to_vec() }).await.unwrap();
    assert!(store.revision().await.unwrap_err().message.contains("format 99"));
}

#[tokio::test]
async fn updates_that_arrive_together_share_a_write() {
    let store = Memory::default();
    let journal = store.open().await;
    let update = async |revision| {
        journal.record(success(revision));
        journal.flush().await.unwrap();
    };
    futures::future::join_all((1..=20).map(update)).await;
    assert_eq!(store.read().await.unwrap().len(), 2);
    assert_eq!(store.revision().await, Ok(Some(20)));
}

fn success(number: u64) -> Update {
    let (time, by, changed, commit) = Default::default();
    let command = shipway_state::Command::Down;
    Update::Success(Some(shipway_state::Revision { number, time, by, command, changed, commit }))
}
