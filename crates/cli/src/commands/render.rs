//! `render`: the stack as plain YAML, for tools that apply it themselves.

use std::process::ExitCode;

use shipway_engine::{Goal, Reading, Request, Targets};
use shipway_exec::ResultExt;

use super::Outcome;
use crate::terminal::{plain, print, say};

pub(super) async fn render(request: &Request, targets: &Targets, goal: &Goal, reveal: bool) -> Outcome {
    let reading = if reveal { Reading::Everything } else { Reading::NoSecrets };
    let mut request = request.clone();
    request.selection.target.get_or_insert("kube".into());
    let project = super::deploy::load_offline(&request, targets, reading).await?;
    let rendered = project.render(targets, goal, reveal)?;
    for document in &rendered.documents {
        print(format_args!(
            "---\n{}",
            serde_saphyr::to_string(document).cannot("write YAML")?.strip_suffix('\n').unwrap_or_default()
        ));
    }
    rendered.notes.iter().for_each(|note| say(format!("note: {}", plain(note))));
    Ok(ExitCode::SUCCESS)
}
