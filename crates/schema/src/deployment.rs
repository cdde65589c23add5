//! One environment of one stack, and the marks by which a target knows what is its.

use serde::{Deserialize, Serialize};

use crate::name::shorten;
use crate::{Digest, Name, OpId};

/// The labels on what Shipway makes in a target.
pub mod labels {
    pub const STACK: &str = "shipway.dev/stack";
    pub const ENVIRONMENT: &str = "shipway.dev/environment";
    /// The owner: [`Deployment::id`](super::Deployment::id).
    pub const DEPLOYMENT: &str = "shipway.dev/deployment";
    /// The service or job.
    pub const NAME: &str = "shipway.dev/name";
}

/// One environment of one stack. It owns what it makes in a target.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    pub stack: Name,
    pub environment: Name,
}

impl Deployment {
    pub const DEFAULT_ENVIRONMENT: &str = "local";

    /// The owner label's value. Names hold no dot, so no two deployments share it.
    pub fn id(&self) -> String {
        shorten(&format!("{}.{}", self.stack, self.environment), Name::MAX)
    }

    /// The deployment that has these labels.
    pub fn labelled<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self {
            stack: label(labels::STACK)?.parse().ok()?,
            environment: label(labels::ENVIRONMENT)?.parse().ok()?,
        })
    }

    /// The namespace on a cluster, where none is named.
    pub fn default_namespace(&self) -> String {
        let is_default = self.environment.as_str() == Self::DEFAULT_ENVIRONMENT;
        if is_default { self.stack.to_string() } else { self.stack.join(self.environment.as_str()).to_string() }
    }

    pub fn labels(&self) -> [(&'static str, String); 3] {
        [
            (labels::STACK, self.stack.to_string()),
            (labels::ENVIRONMENT, self.environment.to_string()),
            (labels::DEPLOYMENT, self.id()),
        ]
    }

    /// The `id` that a provider gets for a resource. Providers name data by it: never change this.
    pub fn resource_id(&self, site: &str, resource: &OpId, name: &Name) -> String {
        let unique = Digest::of_parts([site, self.stack.as_str(), self.environment.as_str(), resource.as_str()]);
        let readable = format!("{}-{}-{name}", self.stack, self.environment);
        format!("{}-{}", readable[..readable.len().min(39)].trim_end_matches('-'), unique.short(8))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deployment(stack: &str, environment: &str) -> Deployment {
        Deployment { stack: stack.parse().unwrap(), environment: environment.parse().unwrap() }
    }

    #[test]
    fn hyphens_do_not_make_two_deployments_one() {
        let one = deployment("a-b", "c");
        let two = deployment("a", "b-c");
        assert_ne!(one.id(), two.id());
        let id = |of: &Deployment| of.resource_id("site", &"resources.db".into(), &"db".parse().unwrap());
        assert_ne!(id(&one), id(&two));
    }

    #[test]
    fn names_that_find_stored_data_are_frozen() {
        let shop = deployment("shop", "local");
        assert_eq!(shop.id(), "shop.local");
        let id = shop.resource_id("engine", &"resources.orders".into(), &"orders".parse().unwrap());
        assert_eq!(id, "shop-local-orders-a7b6d92d");
        let long: Name = "a".repeat(60).parse().unwrap();
        assert_eq!(long.join("data").as_str(), format!("{}-47f470ec", "a".repeat(54)));
        assert!(deployment(long.as_str(), "local").resource_id("engine", &"resources.x".into(), &long).len() <= 48);
    }
}
