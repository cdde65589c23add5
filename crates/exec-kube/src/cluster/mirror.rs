//! A copy of one list, which a watch keeps current once somebody waits on it.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use shipway_schema::Json;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::api::fields::{name, namespace, owner_references, text};
use crate::api::{Api, ApiFailure, Form, Reply, Served, encoded};

/// How long the server is asked to keep one watch open.
const WATCH_SECONDS: u64 = 50;

pub(crate) struct Mirror {
    source: ListSource,
    objects: watch::Sender<ObjectIndex>,
    /// That of the list.
    version: String,
    watcher: OnceLock<AbortOnDropHandle<()>>,
}

impl Mirror {
    /// Lists `source`, and keeps those of the listed objects that `is_wanted`.
    pub(super) async fn list(source: ListSource, is_wanted: impl Fn(&Json) -> bool) -> Reply<Self> {
        let mut listed = source.api.list_versioned(&source.path, source.form).await?;
        listed.items.retain(is_wanted);
        let objects = watch::Sender::new(ObjectIndex::of(&source.served, listed.items));
        Ok(Self { source, objects, version: listed.version, watcher: OnceLock::new() })
    }

    pub fn now(&self) -> watch::Ref<'_, ObjectIndex> {
        self.objects.borrow()
    }

    /// Starts the watch, if nobody has.
    pub fn follow(&self) -> watch::Receiver<ObjectIndex> {
        self.watcher.get_or_init(|| {
            let watching = self.source.clone().keep_current(self.objects.clone(), self.version.clone());
            AbortOnDropHandle::new(tokio::spawn(watching))
        });
        self.objects.subscribe()
    }
}

/// The list that a mirror copies.
#[derive(Clone)]
pub(super) struct ListSource {
    pub api: Arc<Api>,
    pub served: Served,
    /// With its query.
    pub path: String,
    pub form: Form,
}

impl ListSource {
    /// A watch ends when the server likes. One that has expired, or broke, begins again from a new list.
    async fn keep_current(self, objects: watch::Sender<ObjectIndex>, mut version: String) {
        loop {
            let Err(failure) = self.watch(&objects, &mut version).await else { continue };
            let pause = match failure.code {
                401 | 403 => return objects.send_modify(|objects| objects.failure = Some(failure)),
                410 => Duration::ZERO,
                _ => Duration::from_millis(500),
            };
            tokio::time::sleep(pause).await;
            if let Ok(listed) = self.api.list_versioned(&self.path, self.form).await {
                objects.send_replace(ObjectIndex::of(&self.served, listed.items));
                version = listed.version;
            }
        }
    }

    async fn watch(&self, objects: &watch::Sender<ObjectIndex>, version: &mut String) -> Reply<()> {
        let broken = || ApiFailure::unanswered("");
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            self.path,
            encoded(version)
        );
        let follow = async {
            let mut lines = pin!(self.api.stream(&path, self.form.watch_type()).await?.lines());
            while let Some(line) = lines.next().await {
                let event = line.ok().and_then(|line| serde_json::from_str(&line).ok());
                let mut event = event.filter(Json::is_object).ok_or_else(broken)?;
                let object = event["object"].take();
                if event["type"] == "ERROR" {
                    return Err(ApiFailure::new(object["code"].as_u64().unwrap_or_default() as u16, ""));
                }
                text(&object, "/metadata/resourceVersion").clone_into(version);
                match text(&event, "/type") {
                    "BOOKMARK" => {}
                    "DELETED" => objects.send_modify(|objects| objects.remove(&object)),
                    _ => objects.send_modify(|objects| objects.insert(&self.served, object)),
                }
            }
            Ok(())
        };
        // A connection that was cut silently would otherwise be awaited for ever.
        tokio::time::timeout(Duration::from_secs(WATCH_SECONDS + 10), follow).await.unwrap_or_else(|_| Err(broken()))
    }
}

/// The objects of a mirror.
#[derive(Default)]
pub(crate) struct ObjectIndex {
    by_name: BTreeMap<NamespacedName, Arc<Json>>,
    /// By their owner's UID, then by their name.
    by_owner: HashMap<String, BTreeMap<String, Arc<Json>>>,
    /// Why the copy has stopped being kept current.
    pub failure: Option<ApiFailure>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NamespacedName {
    namespace: String,
    name: String,
}

impl NamespacedName {
    fn of(object: &Json) -> Self {
        Self { namespace: namespace(object).to_owned(), name: name(object).to_owned() }
    }
}

impl ObjectIndex {
    fn of(served: &Served, listed: Vec<Json>) -> Self {
        let mut objects = Self::default();
        for object in listed {
            objects.insert(served, object);
        }
        objects
    }

    fn insert(&mut self, served: &Served, mut object: Json) {
        if !object.is_object() {
            return;
        }
        // A list's items do not say what they are.
        object["apiVersion"] = served.api_version.as_str().into();
        object["kind"] = served.kind.as_str().into();
        let object = Arc::new(object);
        if let Some(old) = self.by_name.insert(NamespacedName::of(&object), Arc::clone(&object)) {
            self.remove_from_owners(&old);
        }
        for owner in owner_references(&object) {
            let owned = self.by_owner.entry(text(owner, "/uid").to_owned()).or_default();
            owned.insert(name(&object).to_owned(), Arc::clone(&object));
        }
    }

    fn remove(&mut self, object: &Json) {
        if let Some(old) = self.by_name.remove(&NamespacedName::of(object)) {
            self.remove_from_owners(&old);
        }
    }

    fn remove_from_owners(&mut self, old: &Json) {
        for owner in owner_references(old) {
            if let Some(owned) = self.by_owner.get_mut(text(owner, "/uid")) {
                owned.remove(name(old));
            }
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Json>> {
        self.by_name.get(&NamespacedName { namespace: namespace.to_owned(), name: name.to_owned() }).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Json>> {
        self.by_name.values().cloned().collect()
    }

    pub fn select(&self, is_wanted: impl Fn(&Json) -> bool) -> Vec<Arc<Json>> {
        self.by_name.values().filter(|object| is_wanted(object)).cloned().collect()
    }

    pub fn owned_by(&self, uid: &str) -> Vec<Arc<Json>> {
        self.by_owner.get(uid).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_found_under_its_latest_owner_until_it_is_deleted() {
        let served = Served::known("Pod");
        let pod =
            |owner| json!({ "metadata": { "namespace": "shop", "name": "a", "ownerReferences": [{ "uid": owner }] } });
        let mut index = ObjectIndex::of(&served, vec![pod("first")]);
        index.insert(&served, pod("second"));
        assert!(index.owned_by("first").is_empty());
        assert_eq!(index.owned_by("second")[0]["kind"], "Pod");

        index.remove(&pod("second"));
        assert!(index.owned_by("second").is_empty());
        assert_eq!(index.get("shop", "a"), None);
    }
}
