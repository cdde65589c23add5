//! `render`: the stack as plain YAML, for tools that apply it themselves.

use shipway_engine::{Failure, Targets};
use shipway_exec::ResultExt;
use shipway_project::{Reading, Request};
use shipway_schema::Goal;

use super::open::load_offline;
use crate::terminal::{plain, print, say};

pub(super) async fn render(request: &Request, targets: &Targets, goal: &Goal, reveal: bool) -> Result<(), Failure> {
    let reading = if reveal { Reading::Everything } else { Reading::NoSecrets };
    let mut request = request.clone();
    if request.selection.target.is_none() {
        request.selection.target = targets.first_that(|can| can.renders).map(str::to_owned);
    }
    let rendered = load_offline(&request, targets, reading).await?.render(goal, reveal)?;
    for document in &rendered.documents {
        let yaml = serde_saphyr::to_string(document).cannot("write YAML")?;
        print(format_args!("---\n{}", yaml.strip_suffix('\n').unwrap_or(&yaml)));
    }
    for note in &rendered.notes {
        say(format!("note: {}", plain(note)));
    }
    Ok(())
}
