//! The lists that a run has asked for. Ops share them, so a kind costs one request however many objects it has.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use shipway_exec::Result;
use shipway_schema::{Json, OpId};

use super::mirror::{ListSource, Mirror};
use crate::api::fields::{kind, uid};
use crate::api::{Api, Form, Reply, ReplyExt, Served};
use crate::memo::{Memo, locked};
use crate::owner::{ObjectOwner, is_made_by};

/// Which objects of a kind a mirror has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum MirrorView {
    Own,
    /// Those that are not the deployment's, as metadata.
    Foreign,
    All,
}

#[derive(PartialEq, Eq, Hash)]
struct MirrorKey {
    served: Served,
    /// Empty for all.
    namespace: String,
    view: MirrorView,
}

pub(crate) struct Mirrors {
    api: Arc<Api>,
    owner: Arc<ObjectOwner>,
    listed: Memo<MirrorKey, Reply<Arc<Mirror>>>,
    /// What this run has applied, by path. A mirror may not have seen it yet.
    applied: Mutex<HashMap<String, Arc<Json>>>,
    is_refreshed: AtomicBool,
}

impl Mirrors {
    pub fn new(api: Arc<Api>, owner: Arc<ObjectOwner>) -> Self {
        Self { api, owner, listed: Memo::default(), applied: Mutex::default(), is_refreshed: AtomicBool::new(false) }
    }

    /// A mirror that has the objects of `namespace`, and perhaps of others.
    pub async fn get(&self, served: &Served, namespace: &str, view: MirrorView) -> Reply<Arc<Mirror>> {
        if !served.is_namespaced {
            return self.get_exactly(served, "", view).await;
        }
        // One list serves any number of other namespaces, for a user who may see them all.
        if view == MirrorView::Own
            && namespace != self.owner.home
            && let Some(everywhere) = self.get_exactly(served, "", view).await.unless(&[403])?
        {
            return Ok(everywhere);
        }
        self.get_exactly(served, namespace, view).await
    }

    async fn get_exactly(&self, served: &Served, namespace: &str, view: MirrorView) -> Reply<Arc<Mirror>> {
        let key = MirrorKey { served: served.clone(), namespace: namespace.to_owned(), view };
        self.listed.get(key, async || self.list(served, namespace, view).await).await
    }

    async fn list(&self, served: &Served, namespace: &str, view: MirrorView) -> Reply<Arc<Mirror>> {
        let path = match view {
            MirrorView::Own => served.collection(namespace) + &self.owner.query(&[]),
            MirrorView::Foreign | MirrorView::All => served.all_in(namespace),
        };
        let form = if view == MirrorView::Foreign || served.is_only_data() { Form::Metadata } else { Form::Whole };
        let source = ListSource { api: Arc::clone(&self.api), served: served.clone(), path, form };
        let is_in_view = |object: &Json| view != MirrorView::Foreign || !self.owner.owns(object);
        Mirror::list(source, is_in_view).await.map(Arc::new)
    }

    pub async fn find(
        &self,
        served: &Served,
        namespace: &str,
        name: &str,
        view: MirrorView,
    ) -> Result<Option<Arc<Json>>> {
        let mirror =
            self.get(served, namespace, view).await.unless(&[404]).cannot(format!("list {}", served.plural))?;
        Ok(mirror.and_then(|mirror| mirror.now().get(served.scope(namespace), name)))
    }

    /// The deployment's object as this run has applied it, or else as it was listed.
    pub async fn latest(&self, served: &Served, namespace: &str, name: &str) -> Result<Option<Arc<Json>>> {
        let applied = locked(&self.applied).get(&served.path(namespace, name)).cloned();
        if applied.is_some() { Ok(applied) } else { self.find(served, namespace, name, MirrorView::Own).await }
    }

    /// What the deployment has of a kind in its own namespace. It has made none of a kind that it may not list.
    pub async fn own(&self, kind: &str) -> Result<Vec<Arc<Json>>> {
        let served = Served::known(kind);
        let mirror = self.get(&served, &self.owner.home, MirrorView::Own).await;
        let mirror = mirror.unless(&[403]).cannot(format!("list {}", served.plural))?;
        Ok(mirror.map(|mirror| mirror.now().all()).unwrap_or_default())
    }

    /// What one op has of these kinds in the deployment's namespace.
    pub async fn made_by(&self, op: &OpId, kinds: &[&str]) -> Result<Vec<Arc<Json>>> {
        let lists: Vec<_> = kinds.iter().map(|kind| self.own(kind)).collect();
        Ok(try_join_all(lists).await?.into_iter().flatten().filter(|live| is_made_by(live, op)).collect())
    }

    /// The same, with what this run has applied since the lists were made. A server that is started only so that data
    /// can be deleted is applied and removed in one run.
    pub async fn ever_made_by(&self, op: &OpId, kinds: &[&str]) -> Result<Vec<Arc<Json>>> {
        let mut objects = self.made_by(op, kinds).await?;
        for applied in locked(&self.applied).values() {
            let is_listed = || objects.iter().any(|listed| uid(listed) == uid(applied));
            if kinds.contains(&kind(applied)) && is_made_by(applied, op) && !is_listed() {
                objects.push(Arc::clone(applied));
            }
        }
        Ok(objects)
    }

    pub fn note_applied(&self, path: String, object: Arc<Json>) {
        locked(&self.applied).insert(path, object);
    }

    /// Makes the next lists of these kinds fresh ones.
    pub fn forget(&self, is_stale: impl Fn(&Served) -> bool) {
        self.listed.forget(|key| is_stale(&key.served));
    }

    /// Makes the next lists fresh ones, once for all the ops that ask at the end of a run.
    pub fn refresh_once(&self) {
        if !self.is_refreshed.swap(true, Ordering::Relaxed) {
            self.forget_objects();
        }
    }

    /// For the start of a run.
    pub fn reset(&self) {
        self.forget_objects();
        self.is_refreshed.store(false, Ordering::Relaxed);
    }

    fn forget_objects(&self) {
        self.listed.clear();
        locked(&self.applied).clear();
    }
}
