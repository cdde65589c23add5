//! Waits for a save. The system tells when to look, and the files' stamp tells whether it was one that counts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::Watched;

/// An editor may take several writes for one save. They have ended when the files stay as they are for this long.
const SETTLE: Duration = Duration::from_millis(100);
/// The system tells nothing of a network share or of a virtual machine's, nor once a user has too many watches.
const LOOK_ANYWAY_AFTER: Duration = Duration::from_secs(1);

pub struct Saves {
    watched: Watched,
    /// Of the files as they were when this was made.
    stamp: u64,
    watcher: Option<RecommendedWatcher>,
    patience: Duration,
    changed: Arc<Notify>,
}

impl Saves {
    /// Of those from here on.
    pub fn of(watched: &Watched) -> Self {
        let changed = Arc::new(Notify::new());
        let wake = Arc::clone(&changed);
        let on_event = move |event: notify::Result<Event>| {
            // Looking at the files is itself an access.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                wake.notify_one();
            }
        };
        let watcher = notify::recommended_watcher(on_event).ok();
        let mut saves = Self { watched: watched.clone(), stamp: 0, watcher, patience: LOOK_ANYWAY_AFTER, changed };
        saves.stamp = saves.look();
        // A save may have come between the look at a folder and the start of its watch.
        saves.changed.notify_one();
        saves
    }

    /// Ends when a save has ended.
    pub async fn next(&mut self) {
        let mut last = self.stamp;
        loop {
            if last == self.stamp {
                drop(tokio::time::timeout(self.patience, self.changed.notified()).await);
            }
            let began = Instant::now();
            let before = self.look();
            // A large context is looked at less often, and never takes most of a core.
            tokio::time::sleep(SETTLE.max(began.elapsed() * 4)).await;
            // This also sees what was saved in a new folder before its watch began.
            last = self.look();
            if last != self.stamp && last == before {
                return;
            }
        }
    }

    /// Watches each folder on its own, since one that `.dockerignore` leaves out may hold thousands more.
    fn look(&mut self) -> u64 {
        let look = self.watched.look();
        if let Some(watcher) = &mut self.watcher {
            for folder in &look.folders {
                drop(watcher.watch(folder, RecursiveMode::NonRecursive));
            }
        }
        look.stamp
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use shipway_project::Request;

    use super::*;

    /// It looks only when the system tells it to.
    fn saves_of(path: &Path) -> Saves {
        let watched = Watched::before_loading(&Request { file: Some(path.to_owned()), ..Request::default() });
        Saves { patience: Duration::from_hours(1), ..Saves::of(&watched) }
    }

    /// Waits until it has nothing left to look at, so that only the system's word can wake it.
    async fn assert_no_save(saves: &mut Saves) {
        assert!(tokio::time::timeout(SETTLE * 5, saves.next()).await.is_err());
    }

    async fn assert_save(saves: &mut Saves) {
        tokio::time::timeout(Duration::from_secs(30), saves.next()).await.unwrap();
    }

    #[tokio::test]
    async fn a_file_that_an_editor_swaps_in_is_a_save_and_its_neighbour_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let [file, neighbour] = ["shipway.yaml", ".shipway.yaml.swp"].map(|name| folder.path().join(name));
        fs::write(&file, "one").unwrap();
        let mut saves = saves_of(&file);
        fs::write(&neighbour, "other").unwrap();
        assert_no_save(&mut saves).await;
        fs::rename(&neighbour, &file).unwrap();
        assert_save(&mut saves).await;
    }

    #[tokio::test]
    async fn a_file_in_a_new_folder_is_a_save() {
        let folder = tempfile::tempdir().unwrap();
        let mut saves = saves_of(folder.path());
        fs::create_dir_all(folder.path().join("a/b")).unwrap();
        assert_no_save(&mut saves).await;
        fs::write(folder.path().join("a/b/c.yaml"), "one").unwrap();
        assert_save(&mut saves).await;
    }

    #[tokio::test]
    async fn a_save_is_seen_where_the_system_tells_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut saves = Saves { watcher: None, patience: LOOK_ANYWAY_AFTER, ..saves_of(folder.path()) };
        assert_no_save(&mut saves).await;
        fs::write(folder.path().join("a.yaml"), "one").unwrap();
        assert_save(&mut saves).await;
    }

    #[tokio::test]
    async fn a_write_behind_a_link_is_a_save() {
        let [here, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let target = elsewhere.path().join("real.yaml");
        let link = here.path().join("shipway.yaml");
        fs::write(&target, "one").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        let mut saves = saves_of(&link);
        assert_no_save(&mut saves).await;
        fs::write(&target, "three").unwrap();
        assert_save(&mut saves).await;
    }
}
