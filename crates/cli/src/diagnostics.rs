//! Draws failures: the thing, the cause and the way out.

use std::fmt::{self, Write};
use std::ops::Range;

use console::style;
use miette::{
    Diagnostic, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents, SourceCode,
    SourceSpan, SpanContents,
};
use shipway_engine::{Failure, Note};
use shipway_exec::Error;
use shipway_schema::{Problem, Source, Sources};

use crate::terminal::{is_command, plain, say};

const MOST_PROBLEMS: usize = 200;

pub(crate) fn describe(failure: &Failure) -> String {
    match failure {
        Failure::Input(problems, sources) => {
            let mut text: String =
                problems.iter().take(MOST_PROBLEMS).map(|found| problem(found, sources) + "\n").collect();
            match problems.len() {
                1 => {}
                count if count > MOST_PROBLEMS => {
                    text += &format!("{count} errors; the first {MOST_PROBLEMS} are shown. Nothing was changed.")
                }
                count => text += &format!("{count} errors. Nothing was changed."),
            }
            text
        }
        Failure::Before(errors) => errors.iter().map(error).collect(),
        Failure::During(report) => {
            let mut errors = report.errors.clone();
            if report.interrupted {
                errors.push(Error::interrupted().note("What had finished is recorded.").hint("run it again to go on"));
            }
            if !report.skipped.is_empty()
                && let Some(last) = errors.last_mut()
            {
                let lead = if report.interrupted { "Left to do" } else { "Skipped" };
                last.notes.push(format!("{lead}: {}.", list(&report.skipped)));
            }
            errors.iter().map(error).collect()
        }
    }
}

pub(crate) fn say_notes(notes: &[Note]) {
    for Note { about, text } in notes {
        say(format!("note: {}", plain(&format!("{about}: {text}"))));
    }
}

/// Names the first few, and counts the rest.
pub(crate) fn list(names: &[impl AsRef<str>]) -> String {
    const NAMED: usize = 12;
    let named: Vec<_> = names.iter().take(NAMED).map(AsRef::as_ref).collect();
    let rest = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    named.join(", ") + &rest
}

fn heading(message: &str) -> String {
    let lines: Vec<_> = message.lines().map(plain).collect();
    format!("{} {}\n", style("error:").red().bold().for_stderr(), lines.join("\n  "))
}

fn hint(text: Option<&str>) -> String {
    text.map(|text| format!("  {} {}\n", style("hint:").cyan().for_stderr(), plain(text))).unwrap_or_default()
}

/// A program's last lines, set off from Shipway's own.
pub(crate) fn quoted(log: &[String]) -> String {
    const LONGEST: usize = 500;
    let line = |line: &String| {
        format!("  {} {}\n", style("│").dim().for_stderr(), console::truncate_str(&plain(line), LONGEST, "…"))
    };
    log.iter().map(line).collect()
}

fn error(error: &Error) -> String {
    let notes = if error.notes.is_empty() { String::new() } else { format!("  {}\n", plain(&error.notes.join(" "))) };
    heading(&error.message) + &quoted(&error.log) + &notes + &hint(error.hint.as_deref())
}

fn problem(problem: &Problem, sources: &Sources) -> String {
    let mut text = heading(&plain(&problem.message));
    match problem.place(sources) {
        Some((source, bytes)) => {
            let theme = if console::colors_enabled_stderr() {
                GraphicalTheme::unicode()
            } else {
                GraphicalTheme::unicode_nocolor()
            };
            let mut drawn = String::new();
            let excerpt = Excerpt::new(source, bytes, problem.label.as_deref());
            let _ = GraphicalReportHandler::new_themed(theme).with_context_lines(0).render_report(&mut drawn, &excerpt);
            // The excerpt alone: the lines above it would repeat the heading.
            for line in drawn.lines().skip_while(|line| !line.contains('╭')) {
                let _ = writeln!(text, "{line}");
            }
        }
        None => text += &hint(problem.label.as_deref()),
    }
    text + &hint(problem.hint.as_deref())
}

/// The part of one line that a problem points at, and a little around it.
#[derive(Debug)]
struct Excerpt {
    name: String,
    text: String,
    line: usize,
    column: usize,
    marked: Range<usize>,
    label: Option<String>,
}

impl Excerpt {
    fn new(source: &Source, bytes: Range<usize>, label: Option<&str>) -> Self {
        const AROUND: usize = 100;
        let text = &source.text;
        let start = bytes.start;
        let line_start = text[..start].rfind('\n').map_or(0, |end| end + 1);
        let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |end| start + end);
        let from = text.ceil_char_boundary(start.saturating_sub(AROUND).max(line_start));
        let to = text.floor_char_boundary(line_end.min(start + 2 * AROUND));
        // Byte for byte, so that the mark stays in its place.
        let shown =
            text[from..to].chars().map(|c| if is_command(c) { "?".repeat(c.len_utf8()) } else { c.to_string() });
        Self {
            name: plain(&source.name).into_owned(),
            text: shown.collect::<String>() + " ",
            line: text[..start].matches('\n').count(),
            column: text[line_start..start].chars().count(),
            marked: start - from..bytes.end.min(to).max(start) - from,
            label: label.map(|label| plain(label).into_owned()),
        }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

impl std::error::Error for Excerpt {}

impl Diagnostic for Excerpt {
    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new([LabeledSpan::new_primary_with_span(self.label.clone(), self.marked.clone())].into_iter()))
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let bytes = self.text.as_bytes();
        let all = (0..bytes.len()).into();
        Ok(Box::new(MietteSpanContents::new_named(self.name.clone(), bytes, all, self.line, self.column, 1)))
    }
}

#[cfg(test)]
mod tests {
    use shipway_exec::Report;

    use super::*;

    fn draw(failure: Failure) -> String {
        console::strip_ansi_codes(&describe(&failure)).into_owned()
    }

    #[test]
    fn a_failed_run_shows_the_log_what_holds_now_what_was_skipped_and_the_way_out() {
        let error = Error::failed("service \"web\" is not ready: GET /healthz answered 400")
            .with_log(vec!["listening on :8000".into(), "bad host\x07".into()])
            .note("The previous version is still serving.")
            .hint("shipway logs web");
        let skipped = (1..=14).map(|number| format!("job j{number}")).collect();
        insta::assert_snapshot!(draw(Failure::During(Report { skipped, ..Report::of(vec![error]) })), @r#"
        error: service "web" is not ready: GET /healthz answered 400
          │ listening on :8000
          │ bad host\u{7}
          The previous version is still serving. Skipped: job j1, job j2, job j3, job j4, job j5, job j6, job j7, job j8, job j9, job j10, job j11, job j12 and 2 more.
          hint: shipway logs web
        "#);
    }

    #[test]
    fn an_interrupted_run_says_what_is_left() {
        let report = Report { interrupted: true, skipped: vec!["service web".into()], ..Report::of(Vec::new()) };
        insta::assert_snapshot!(draw(Failure::During(report)), @r#"
        error: interrupted
          What had finished is recorded. Left to do: service web.
          hint: run it again to go on
        "#);
    }
}
