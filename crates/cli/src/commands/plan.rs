//! `plan`.

use std::path::Path;

use console::Style;
use shipway_engine::{Deployed, Failure, Prepared, Summary, Targets, prepare};
use shipway_exec::{ResultExt, Settings};
use shipway_project::{Reading, Request, Rounds, complete, load, save_plan};
use shipway_schema::Goal;

use crate::plan_view;
use crate::terminal::{plain, print, say};
use crate::watch::Watch;

/// What `--exit-code` exits with.
pub(super) const HAS_CHANGES: u8 = 3;

pub(super) async fn plan(
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    watch: Watch,
    out: Option<&Path>,
) -> Result<Prepared, Failure> {
    let project = load(request, targets, Reading::Everything).await?;
    let deployed = Deployed::open(&project.location, targets).await?;
    let planning = async |settings: &Settings, _: &dyn Fn(&Summary)| {
        let project =
            complete(project, request, Reading::Everything, settings, Rounds::Preview(&deployed, goal)).await?;
        let Some(path) = out else { return prepare(&deployed, &project.desired(goal), settings).await };
        let (saved, prepared) = save_plan(&project, &deployed, goal, settings).await?;
        std::fs::write(path, saved.to_text()).cannot(format_args!("write {}", path.display()))?;
        Ok(prepared)
    };
    let prepared = watch.show(planning).await?;
    if let Some(path) = out {
        say(format!("Saved. Carry it out with `shipway apply {}`.", plain(&path.display().to_string())));
    }
    Ok(prepared)
}

pub(super) fn show(prepared: &Prepared, json: bool) {
    if json {
        print(format_args!("{:#}", serde_json::json!(prepared.summary.as_json(&prepared.plan))));
    } else {
        print(plan_view::plan(&prepared.summary, &Style::new()));
    }
}
