//! Draws a plan so that it reads at a glance.

use console::Style;
use shipway_engine::Summary;
use shipway_schema::{Action, Impact};
use shipway_state::Line;

use crate::diagnostics::list;
use crate::terminal::{plain, table};

/// `base` says which stream the text is for, and so whether it gets colours.
pub(crate) fn plan(summary: &Summary, base: &Style) -> String {
    let deployment = &summary.deployment;
    let revision = summary.revision + u64::from(summary.makes_revision);
    let revision = if revision == 0 { String::new() } else { format!(", revision {revision}") };
    let title = base.clone().bold().apply_to(format!("{} → {}", deployment.stack, deployment.environment));
    let mut lines = vec![format!("{title} ({}){revision}", plain(&summary.site))];
    lines.extend(table(&summary.lines.iter().map(|line| row(line, base)).collect::<Vec<_>>()));
    lines.push(totals(summary));
    let notes = summary.notes.iter().map(|(note, entries)| {
        format!("{} {}", base.clone().cyan().apply_to("note:"), plain(&format!("{}: {note}", list(entries))))
    });
    lines.extend(notes);
    lines.join("\n")
}

fn row(line: &Line, base: &Style) -> Vec<String> {
    let style = base.clone();
    let (sign, style, lead) = match line.action {
        Action::Create => ("+", style.green(), ""),
        Action::None | Action::Update => ("~", style.yellow(), ""),
        Action::MayChange => ("?", style.yellow(), ""),
        Action::Run => ("±", style.yellow(), "runs again: "),
        Action::Replace => ("±", style.red(), "replace: "),
        Action::Keep => ("=", style.dim(), ""),
        Action::Remove | Action::Destroy => ("-", style.red(), ""),
    };
    let impact = match line.impact {
        Some(Impact::RollingRestart) => "rolling restart".to_owned(),
        Some(Impact::Downtime) => base.clone().red().apply_to("stops first: downtime").to_string(),
        None => String::new(),
    };
    let details: Vec<_> = line.details.iter().map(ToString::to_string).collect();
    let details = format!("{lead}{}", plain(&details.join("; ")));
    vec![
        format!("  {} {}", style.apply_to(sign), plain(&line.description)),
        details.trim_end_matches(": ").to_owned(),
        impact,
    ]
}

fn totals(summary: &Summary) -> String {
    let count = |actions: &[Action]| summary.lines.iter().filter(|line| actions.contains(&line.action)).count();
    let totals = [
        (count(&[Action::Create]), "to add"),
        (count(&[Action::Update, Action::Run, Action::Replace]), "to change"),
        (count(&[Action::MayChange]), "that may change"),
        (count(&[Action::Remove]), "to remove"),
        (count(&[Action::Destroy]), "to delete with data"),
        (count(&[Action::Keep]), "kept"),
        (summary.unchanged, "unchanged"),
    ];
    let mut parts = Vec::new();
    if !summary.alters {
        parts.push("No changes".to_owned());
    }
    parts.extend(totals.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use shipway_schema::{Deployment, Detail, OpId};

    use super::*;

    fn line(entry: &str, action: Action, details: &[Detail], impact: Option<Impact>) -> Line {
        let entry = OpId::from(entry);
        Line { description: entry.entry_title(), entry, action, details: details.to_vec(), impact }
    }

    fn draw(lines: Vec<Line>, notes: &[(&str, &str)]) -> String {
        let alters = lines.iter().any(|line| line.action != Action::Keep);
        let summary = Summary {
            deployment: Deployment { stack: "shop".parse().unwrap(), environment: "prod".parse().unwrap() },
            site: "cluster prod-eu, namespace shop".into(),
            revision: 11,
            lines,
            unchanged: 14,
            notes: notes.iter().map(|(about, note)| (note.to_string(), vec![about.to_string()])).collect(),
            alters,
            makes_revision: alters,
            busy: Vec::new(),
        };
        plan(&summary, &Style::new().force_styling(false))
    }

    #[test]
    fn each_action_has_its_sign_and_its_total() {
        let text = |text: &str| [Detail::Text(text.into())];
        let lines = vec![
            line("volumes.files", Action::Create, &[], None),
            line("jobs.migrate", Action::Run, &text("image changed"), None),
            line("services.api", Action::Update, &text("env KEY (secret) changed"), Some(Impact::RollingRestart)),
            line("services.store", Action::Update, &text("user \x1b[2Jchanged\n"), Some(Impact::Downtime)),
            line("ops.dns", Action::MayChange, &[Detail::MayChange], None),
            line("manifests.claim", Action::Replace, &[Detail::LosesData], None),
            line("services.old", Action::Remove, &[], None),
            line("resources.cache", Action::Destroy, &[Detail::DeletedWithData], None),
            line("resources.orders", Action::Keep, &[Detail::KeptUndeclared], None),
        ];
        insta::assert_snapshot!(draw(lines, &[("package audit", "skipped, since it has none of these layers")]), @r#"
        shop → prod (cluster prod-eu, namespace shop), revision 12
          + volume files
          ± job migrate       runs again: image changed
          ~ service api       env KEY (secret) changed   rolling restart
          ~ service store     user changed\n             stops first: downtime
          ? op dns            may change, by a value that only the deploy will tell
          ± manifest claim    replace: its data is deleted
          - service old
          - resource cache    deleted with its data
          = resource orders   no longer declared; kept. Remove it with --delete-data
        1 to add, 4 to change, 1 that may change, 1 to remove, 1 to delete with data, 1 kept, 14 unchanged
        note: package audit: skipped, since it has none of these layers
        "#);
    }

    #[test]
    fn kept_data_alone_is_no_change() {
        insta::assert_snapshot!(draw(vec![line("volumes.files", Action::Keep, &[Detail::KeptWithData], None)], &[]), @r#"
        shop → prod (cluster prod-eu, namespace shop), revision 11
          = volume files   kept, with its data
        No changes, 1 kept, 14 unchanged
        "#);
    }
}
