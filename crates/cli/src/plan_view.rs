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
