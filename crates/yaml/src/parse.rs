//! Runs the parser, and explains its errors.

use granit_parser::{ErrorKind, Parser, ScanError};
use shipway_schema::{Problem, SourceId, Span};

use crate::builder::Builder;
use crate::limits::Limits;
use crate::node::Node;

/// Gives the documents of `text` that are not empty. After a problem that leaves the rest unreadable, gives `None`.
pub fn parse(text: &str, source: SourceId, limits: Limits, problems: &mut Vec<Problem>) -> Option<Vec<Node>> {
    parse_with_tags(text, source, limits, &[], problems)
}

/// The same, for a format that has `tags` of its own. `!tag value` reads as the map `{ "!tag": value }`.
pub fn parse_with_tags(
    text: &str,
    source: SourceId,
    limits: Limits,
    tags: &[&str],
    problems: &mut Vec<Problem>,
) -> Option<Vec<Node>> {
    let mut builder = Builder::new(tags, limits, problems);
    for event in Parser::new_from_str(text) {
        let taken = match event {
            Ok((event, place)) => builder.take(event, Span::new(source, place.byte_range().unwrap_or_default())),
            Err(error) => Err(Box::new(syntax_problem(&error, text, source))),
        };
        if let Err(problem) = taken {
            problems.push(*problem);
            return None;
        }
    }
    Some(builder.into_documents())
}

fn syntax_problem(error: &ScanError, text: &str, source: SourceId) -> Problem {
    let start = text.floor_char_boundary(error.marker().byte_offset().unwrap_or_default());
    let end = start + text[start..].chars().next().map_or(0, char::len_utf8);
    let span = Span::new(source, start..end);
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return Problem::new(span, "the file nests too deeply").hint("close the brackets before this one");
    }
    let line_before = text[..start].rsplit('\n').next().unwrap_or_default();
    let hint = if line_before.contains('\t') || text[start..].starts_with('\t') {
        "indent with spaces, not tabs"
    } else if line_before.contains('$') {
        "inside { } or [ ], put quotes around a value with a reference: \"${…}\""
    } else {
        "check the indentation, and put quotes around text that holds \": \", \" #\" or brackets"
    };
    Problem::new(span, format!("invalid YAML: {}", error.kind())).hint(hint)
}
