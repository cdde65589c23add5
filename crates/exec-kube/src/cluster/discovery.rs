//! Asks which kinds a cluster serves.

use std::sync::Arc;

use shipway_exec::{Error, Result};
use shipway_schema::Json;
use shipway_schema::manifest::group_and_kind;

use crate::api::fields::{is_terminating, items, kind, name, text};
use crate::api::{Api, Form, Reply, ReplyExt, Served, encoded, group_path};
use crate::memo::Memo;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub(crate) struct Discovery {
    api: Arc<Api>,
    by_api_version: Memo<String, Reply<Arc<Vec<Served>>>>,
}

impl Discovery {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, by_api_version: Memo::default() }
    }

    /// `is_stale` is given each API version.
    pub fn forget(&self, is_stale: impl Fn(&str) -> bool) {
        self.by_api_version.forget(|api_version| is_stale(api_version));
    }

    /// Each group is asked by itself, so that one which is broken stops only those who use it.
    pub async fn served_in(&self, api_version: &str) -> Reply<Arc<Vec<Served>>> {
        let ask = async || {
            let listed = self.api.get(&group_path(api_version)).await.unless(&[404])?.unwrap_or_default();
            Ok(Arc::new(stored_kinds(api_version, items(&listed["resources"]))))
        };
        self.by_api_version.get(api_version.to_owned(), ask).await
    }

    /// `None` if the cluster has no such kind.
    pub async fn served(&self, object: &Json) -> Result<Option<Served>> {
        let api_version = text(object, "/apiVersion");
        if Served::is_known(api_version, kind(object)) {
            return Ok(Some(Served::known(kind(object))));
        }
        let kinds = self.served_in(api_version).await.cannot(format!("look up the kinds of {api_version}"))?;
        Ok(kinds.iter().find(|served| served.kind == kind(object)).cloned())
    }

    /// For an object that was deployed earlier, since it outlives the version that it was written in.
    pub async fn served_in_any_version(&self, object: &Json) -> Result<Option<Served>> {
        if let Some(served) = self.served(object).await? {
            return Ok(Some(served));
        }
        let (group, kind) = group_and_kind(object);
        if group.is_empty() {
            return Ok(None);
        }
        let what = format!("look up the versions of {group}");
        let listed = self.api.get(&format!("/apis/{}", encoded(group))).await;
        let listed = listed.unless(&[404]).cannot(&what)?.unwrap_or_default();
        for version in items(&listed["versions"]) {
            let kinds = self.served_in(text(version, "/groupVersion")).await.cannot(&what)?;
            if let Some(served) = kinds.iter().find(|served| served.kind == kind) {
                return Ok(Some(served.clone()));
            }
        }
        self.fail_if_defined(group, kind).await?;
        Ok(None)
    }

    /// With no version served, the objects of a defined kind are still stored, and cannot be reached.
    async fn fail_if_defined(&self, group: &str, kind: &str) -> Result<()> {
        let listed = self.api.list(&format!("{DEFINITIONS}?"), Form::Metadata).await;
        let mut definitions = listed.unless(&[403]).cannot("list definitions")?.unwrap_or_default();
        // A definition is named `PLURAL.GROUP`.
        definitions.retain(|definition| name(definition).split_once('.').is_some_and(|(_, of)| of == group));
        for listed in &definitions {
            let name = name(listed);
            let read = self.api.get(&format!("{DEFINITIONS}/{}", encoded(name))).await;
            let definition = read.unless(&[404]).cannot("read a definition")?.unwrap_or_default();
            if definition["spec"]["names"]["kind"] == kind && !is_terminating(&definition) {
                let message =
                    format!("the cluster serves no version of the kind {kind}, so its objects cannot be reached");
                let hint = format!("set `served: true` on a version of the definition {name}");
                return Err(Error::failed(message).hint(hint));
            }
        }
        Ok(())
    }
}

/// Leaves out subresources, and kinds such as reviews, of which nothing is stored.
fn stored_kinds(api_version: &str, resources: &[Json]) -> Vec<Served> {
    let allows = |resource: &Json, verb: &str| items(&resource["verbs"]).iter().any(|allowed| allowed == verb);
    let has_status =
        |plural: &str| resources.iter().any(|other| text(other, "/name").strip_suffix("/status") == Some(plural));
    resources
        .iter()
        .filter(|resource| !text(resource, "/name").contains('/'))
        .filter(|resource| allows(resource, "list") && allows(resource, "delete"))
        .map(|resource| Served {
            api_version: api_version.to_owned(),
            kind: kind(resource).to_owned(),
            plural: text(resource, "/name").to_owned(),
            is_namespaced: resource["namespaced"] == true,
            has_status: has_status(text(resource, "/name")),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_can_be_listed_and_deleted_is_a_kind() {
        let resources = [
            json!({ "name": "widgets", "kind": "Widget", "namespaced": true, "verbs": ["list", "delete"] }),
            json!({ "name": "widgets/status", "kind": "Widget", "verbs": ["list", "delete"] }),
            json!({ "name": "reviews", "kind": "Review", "verbs": ["create"] }),
        ];
        let widget = Served {
            api_version: "example.com/v1".into(),
            kind: "Widget".into(),
            plural: "widgets".into(),
            is_namespaced: true,
            has_status: true,
        };
        assert_eq!(stored_kinds("example.com/v1", &resources), [widget]);
    }
}
