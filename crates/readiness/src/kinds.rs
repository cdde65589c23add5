//! The built-in kinds that have rules of their own.

use serde_json::Value as Json;

use crate::{Verdict, condition, explain};

pub(crate) fn built_in(object: &Json) -> Option<Verdict> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let group = object["apiVersion"].as_str()?.rsplit_once('/').map_or("", |(group, _)| group);
    let count = |key: &str| status[key].as_i64().unwrap_or_default();
    let pending = |why: &str| Verdict::Pending(why.to_owned());
    // Ready once each of these counts has come to `wanted`.
    let reaches = |wanted: i64, counts: &[(&str, &str)]| match counts.iter().find(|(key, _)| count(key) < wanted) {
        _ if status["observedGeneration"].is_null() => pending("its controller has not seen it"),
        Some((key, what)) => Verdict::Pending(format!("{} of {wanted} pods are {what}", count(key))),
        None if count("replicas") > wanted => {
            Verdict::Pending(format!("{} old pods are still serving", count("replicas") - wanted))
        }
        None => Verdict::Ready,
    };
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let has_yet_to_roll = count("replicas") > count("updatedReplicas") || count("updatedReplicas") == 0 && replicas > 0;
    Some(match (group, object["kind"].as_str()?) {
        ("apps", "Deployment") => match condition(object, "Progressing", "False") {
            _ if spec["paused"] == true && !status["observedGeneration"].is_null() && has_yet_to_roll => {
                Verdict::Failed("its rollout is paused".into())
            }
            Some(why) if why.starts_with("ProgressDeadlineExceeded") => Verdict::Failed(why),
            _ => reaches(
                replicas,
                &[("updatedReplicas", "new"), ("readyReplicas", "ready"), ("availableReplicas", "available")],
            ),
        },
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            reaches(replicas, &[("readyReplicas", "ready"), ("availableReplicas", "available")])
        }
        ("apps", "StatefulSet") => {
            let held_back = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or_default();
            let counts = [("readyReplicas", "ready"), ("availableReplicas", "available")];
            let must_stay_up = spec["minReadySeconds"].as_i64() > Some(0);
            match reaches(replicas, &counts[..1 + usize::from(must_stay_up)]) {
                Verdict::Ready
                    if spec["updateStrategy"]["type"] != "OnDelete"
                        && count("updatedReplicas") < replicas - held_back =>
                {
                    Verdict::Pending(format!("{} of {} pods are new", count("updatedReplicas"), replicas - held_back))
                }
                verdict => verdict,
            }
        }
        ("apps", "DaemonSet") => {
            let counts =
                [("updatedNumberScheduled", "new"), ("numberReady", "ready"), ("numberAvailable", "available")];
            reaches(
                count("desiredNumberScheduled"),
                &counts[usize::from(spec["updateStrategy"]["type"] == "OnDelete")..],
            )
        }
        ("batch", "Job") => match ["Failed", "FailureTarget"]
            .into_iter()
            .find_map(|name| condition(object, name, "True"))
        {
            Some(why) => Verdict::Failed(why),
            None if ["Complete", "SuccessCriteriaMet"].iter().any(|name| condition(object, name, "True").is_some()) => {
                Verdict::Ready
            }
            None if spec["suspend"] == true => pending("it is suspended"),
            None => pending("it has not completed"),
        },
        ("", "Pod") => match status["phase"].as_str() {
            Some("Succeeded") => Verdict::Ready,
            Some("Failed") => {
                Verdict::Failed(if status["reason"].is_null() { "it failed".into() } else { explain(status) })
            }
            _ if condition(object, "Ready", "True").is_some() => Verdict::Ready,
            _ => pending("its containers are not ready"),
        },
        ("", "PersistentVolumeClaim") => match status["phase"].as_str() {
            Some("Bound") => Verdict::Ready,
            Some("Lost") => Verdict::Failed("its volume is lost".into()),
            _ => pending("it is not bound"),
        },
        ("", "Service") if spec["type"] == "LoadBalancer" && spec["clusterIP"].as_str().is_none_or(str::is_empty) => {
            pending("it has no address")
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => match condition(object, "NamesAccepted", "False") {
            Some(why) => Verdict::Failed(why),
            None => condition(object, "Established", "True")
                .map_or_else(|| pending("it is not established"), |_| Verdict::Ready),
        },
        ("apiregistration.k8s.io", "APIService") => {
            condition(object, "Available", "True").map_or_else(|| pending("it is not available"), |_| Verdict::Ready)
        }
        _ => return None,
    })
}
