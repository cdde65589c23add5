//! Finds the deployments in a cluster by their state.

use shipway_exec::{Connection, Result};
use shipway_schema::{Deployment, Json};

use crate::api::fields::label_of;
use crate::api::{Api, Form, Reply, ReplyExt, Served};
use crate::owner::{label, role};

/// Gives each with its namespace. It looks in the namespace that is named; else in all, or for a user who may not see
/// all, in the context's.
pub(crate) async fn deployments(connection: &Connection) -> Result<Vec<(Deployment, Option<String>)>> {
    let api = Api::new(connection.place.context.as_deref(), None).await?;
    let named = connection.place.namespace.as_deref();
    let listed = match state_secrets(&api, named.unwrap_or_default()).await {
        Err(failure) if failure.code == 403 && named.is_none() => {
            state_secrets(&api, api.client.default_namespace()).await
        }
        listed => listed,
    };
    let mut found = Vec::new();
    for secret in &listed.cannot("list deployments")? {
        if let Some(deployment) = Deployment::labelled(|key| Some(label_of(secret, key))) {
            found.push((deployment, Some(label_of(secret, label::HOME).to_owned())));
        }
    }
    found.dedup();
    Ok(found)
}

async fn state_secrets(api: &Api, namespace: &str) -> Reply<Vec<Json>> {
    let secrets = Served::known("Secret").collection(namespace);
    api.list(&format!("{secrets}?labelSelector={}%3D{}", label::ROLE, role::STATE), Form::Metadata).await
}
