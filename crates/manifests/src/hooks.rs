//! Gives a chart's hooks their places in the order of a deploy.

use shipway_schema::Problem;
use shipway_schema::manifest::{Chart, Object};

const EVENTS_ANNOTATION: &str = "helm.sh/hook";
const WEIGHT_ANNOTATION: &str = "helm.sh/hook-weight";

/// The chart's other objects are in phase 0.
const BEFORE: i8 = -1;
const AFTER: i8 = 1;

/// The objects that are deployed, with each hook in its phase.
pub(crate) fn schedule(objects: Vec<Object>, chart: &Chart, problems: &mut Vec<Problem>) -> Vec<Object> {
    let mut deployed = Vec::with_capacity(objects.len());
    for object in objects {
        match schedule_one(object, chart) {
            Ok(object) => deployed.extend(object),
            Err(problem) => problems.push(*problem),
        }
    }
    deployed
}

/// Gives `None` for a hook that the entry skips.
fn schedule_one(mut object: Object, chart: &Chart) -> Result<Option<Object>, Box<Problem>> {
    let metadata = &object.body["metadata"];
    let Some(events) = metadata["annotations"][EVENTS_ANNOTATION].as_str() else { return Ok(Some(object)) };
    let name = metadata["name"].as_str().unwrap_or_default();
    if chart.skip_hooks.iter().any(|skipped| skipped == name) {
        return Ok(None);
    }

    let runs_at = |wanted: &str| events.split(',').any(|event| event.trim() == wanted);
    let weight =
        metadata["annotations"][WEIGHT_ANNOTATION].as_str().and_then(|weight| weight.parse().ok()).unwrap_or(0);
    if runs_at("pre-install") {
        object.phase = (BEFORE, weight);
        object.once = !runs_at("pre-upgrade");
    } else if runs_at("post-install") {
        object.phase = (AFTER, weight);
        object.once = !runs_at("post-upgrade");
    } else {
        let message = format!("the chart's hook {name:?} is for {events}, and Shipway runs only install hooks");
        let hint = format!("if the chart works without it, add skipHooks: [{name}]");
        return Err(Box::new(Problem::new(chart.chart.span, message).hint(hint)));
    }
    Ok(Some(object))
}
