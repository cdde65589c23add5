//! A copy of one list, which a watch keeps current once somebody waits on it.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use shipway_exec::Result;
use shipway_schema::Json;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Api, Failure, Reply, ReplyExt, accept, encoded, items, name, text};
use crate::cluster::Cluster;
use crate::kinds::Served;
use tokio::sync::watch;

/// Which objects of a kind a mirror has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum View {
    Own,
    /// Those that are not the deployment's, as metadata.
    Foreign,
    All,
}

pub(crate) struct Mirror {
    source: Source,
    objects: watch::Sender<Objects>,
    /// That of the list.
    version: String,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

#[derive(Clone)]
struct Source {
    api: Api,
    served: Served,
    path: String,
    only_metadata: bool,
}

#[derive(Default)]
pub(crate) struct Objects {
    by_name: BTreeMap<(String, String), Arc<Json>>,
    /// By their owner's UID, then by their name.
    by_owner: HashMap<String, BTreeMap<String, Arc<Json>>>,
    /// Why the copy is no longer kept current.
    pub failure: Option<Failure>,
}

impl Objects {
    fn take(&mut self, served: &Served, mut object: Json, is_deleted: bool) {
        if !object.is_object() {
            return;
        }
        // A list's items do not say what they are.
        (object["apiVersion"], object["kind"]) = (served.api_version.as_str().into(), served.kind.as_str().into());
        let (key, object) =
            ((text(&object, "/metadata/namespace").to_owned(), name(&object).to_owned()), Arc::new(object));
        let old =
            if is_deleted { self.by_name.remove(&key) } else { self.by_name.insert(key.clone(), Arc::clone(&object)) };
        for owner in old.iter().flat_map(|old| items(&old["metadata"]["ownerReferences"])) {
            self.by_owner.entry(text(owner, "/uid").to_owned()).or_default().remove(&key.1);
        }
        for owner in items(&object["metadata"]["ownerReferences"]).iter().filter(|_| !is_deleted) {
            self.by_owner.entry(text(owner, "/uid").to_owned()).or_default().insert(key.1.clone(), Arc::clone(&object));
        }
    }

    fn listed(served: &Served, listed: Vec<Json>) -> Self {
        let mut objects = Self::default();
        listed.into_iter().for_each(|object| objects.take(served, object, false));
        objects
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Json>> {
        self.by_name.get(&(namespace.to_owned(), name.to_owned())).cloned()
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

impl Mirror {
    pub fn now(&self) -> watch::Ref<'_, Objects> {
        self.objects.borrow()
    }

    /// Starts the watch, if nobody has.
    pub fn follow(&self) -> watch::Receiver<Objects> {
        self.watching.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(
                self.source.clone().keep_current(self.objects.clone(), self.version.clone()),
            ))
        });
        self.objects.subscribe()
    }
}

impl Source {
    /// A watch ends when the server likes. One that has expired, or broke, begins again from a new list.
    async fn keep_current(self, objects: watch::Sender<Objects>, mut version: String) {
        loop {
            let Err(failure) = self.watch(&objects, &mut version).await else { continue };
            if [401, 403].contains(&failure.code) {
                return objects.send_modify(|objects| objects.failure = Some(failure));
            }
            tokio::time::sleep(Duration::from_millis(if failure.code == 410 { 0 } else { 500 })).await;
            if let Ok((listed, now)) = self.api.list(&self.path, self.only_metadata).await {
                objects.send_replace(Objects::listed(&self.served, listed));
                version = now;
            }
        }
    }

    async fn watch(&self, objects: &watch::Sender<Objects>, version: &mut String) -> Reply<()> {
        const SECONDS: u64 = 50;
        let broken = |code| Failure { code, message: String::new(), causes: Vec::new() };
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={SECONDS}&resourceVersion={}",
            self.path,
            encoded(version)
        );
        let follow = async {
            let mut lines = pin!(self.api.lines(&path, accept(self.only_metadata, false)).await?.lines());
            while let Some(line) = lines.next().await {
                let mut event: Json = line
                    .ok()
                    .and_then(|line| serde_json::from_str(&line).ok())
                    .filter(Json::is_object)
                    .ok_or_else(|| broken(0))?;
                let object = event["object"].take();
                if event["type"] == "ERROR" {
                    return Err(broken(object["code"].as_u64().unwrap_or_default() as u16));
                }
                text(&object, "/metadata/resourceVersion").clone_into(version);
                if event["type"] != "BOOKMARK" {
                    objects.send_modify(|objects| objects.take(&self.served, object, event["type"] == "DELETED"));
                }
            }
            Ok(())
        };
        // A connection that was cut without a word would otherwise be awaited for ever.
        tokio::time::timeout(Duration::from_secs(SECONDS + 10), follow).await.unwrap_or_else(|_| Err(broken(0)))
    }
}

impl Cluster {
    /// A mirror that has the objects of `namespace`, and perhaps of others.
    pub async fn mirror(&self, served: &Served, namespace: &str, view: View) -> Reply<Arc<Mirror>> {
        let listed = async |namespace: &str| {
            self.mirrors
                .get((served.clone(), namespace.to_owned(), view), async || {
                    self.new_mirror(served, namespace, view).await
                })
                .await
        };
        // One list serves any number of other namespaces, for one who may see them all.
        if !served.is_namespaced || namespace != self.owner.home && view == View::Own {
            match listed("").await {
                Err(failure) if failure.code == 403 && served.is_namespaced => {}
                everywhere => return everywhere,
            }
        }
        listed(namespace).await
    }

    async fn new_mirror(&self, served: &Served, namespace: &str, view: View) -> Reply<Arc<Mirror>> {
        let query = if view == View::Own { self.owner.query("") } else { "?".to_owned() };
        let only_metadata = view == View::Foreign || served.is_only_data();
        let source = Source {
            api: self.api.clone(),
            served: served.clone(),
            path: served.collection(namespace) + &query,
            only_metadata,
        };
        let (mut listed, version) = self.api.list(&source.path, only_metadata).await?;
        listed.retain(|object| view != View::Foreign || !self.owner.owns(object));
        Ok(Arc::new(Mirror {
            source,
            objects: watch::Sender::new(Objects::listed(served, listed)),
            version,
            watching: OnceLock::new(),
        }))
    }

    /// What the deployment has of a kind in its own namespace. It has made none of a kind that it may not list.
    pub async fn own(&self, kind: &str) -> Result<Vec<Arc<Json>>> {
        let served = Served::known(kind);
        let mirror = self
            .mirror(&served, &self.owner.home, View::Own)
            .await
            .unless(&[403])
            .cannot(format!("list {}", served.plural))?;
        Ok(mirror.map(|mirror| mirror.now().all()).unwrap_or_default())
    }

    /// The same, asked anew and in full, with more terms of a label selector.
    pub async fn own_now(&self, kind: &str, terms: &str) -> Result<Vec<Json>> {
        let served = Served::known(kind);
        let path = served.collection(&self.owner.home) + &self.owner.query(terms);
        Ok(self.api.list(&path, served.is_only_data()).await.cannot(format!("list {}", served.plural))?.0)
    }
}
