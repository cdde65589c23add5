//! What an object's managed fields tell about who has changed it.

use shipway_schema::{Digest, Json};

use crate::api::MANAGER;
use crate::api::fields::{managed_fields, text};

/// Parts of the names of controllers that may scale a workload to 0.
const SCALE_TO_ZERO: [&str; 3] = ["keda", "kube-controller-manager", "autoscal"];

/// People scale through the same subresource as controllers, with all sorts of programs. So 0 replicas count as a
/// controller's doing only if that controller is known to scale to 0.
pub(super) fn is_scaled_by_a_controller(live: &Json) -> bool {
    managed_fields(live).iter().any(|entry| {
        let manager = text(entry, "/manager");
        let has_scaled = entry["subresource"] == "scale" && entry.pointer("/fieldsV1/f:spec/f:replicas").is_some();
        let scales_to_zero = SCALE_TO_ZERO.iter().any(|known| manager.contains(known));
        has_scaled && !manager.starts_with("kubectl") && (live["spec"]["replicas"] != 0 || scales_to_zero)
    })
}

pub(crate) fn is_stopped_by_hand(live: &Json) -> bool {
    live["spec"]["replicas"] == 0 && !is_scaled_by_a_controller(live)
}

/// A digest of which fields Shipway manages, but for the replicas.
pub(super) fn own_fields_digest(live: &Json) -> Digest {
    let own = managed_fields(live).iter().find(|entry| entry["manager"] == MANAGER && entry["operation"] == "Apply");
    let mut fields = own.map(|entry| entry["fieldsV1"].clone()).unwrap_or_default();
    if let Some(spec) = fields.get_mut("f:spec").and_then(Json::as_object_mut) {
        spec.remove("f:replicas");
    }
    Digest::of(fields.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn zero_replicas_are_a_persons_doing_unless_a_known_autoscaler_set_them() {
        let stopped_by = |manager| {
            let entry =
                json!({ "manager": manager, "subresource": "scale", "fieldsV1": { "f:spec": { "f:replicas": {} } } });
            json!({ "metadata": { "managedFields": [entry] }, "spec": { "replicas": 0 } })
        };
        assert!(is_stopped_by_hand(&stopped_by("kubectl")));
        assert!(is_stopped_by_hand(&stopped_by("k9s")));
        assert!(!is_stopped_by_hand(&stopped_by("keda")));
    }
}
