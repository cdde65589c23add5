//! Text with `${kind.name}` references in it.

use std::fmt;

use serde::Serialize;

use crate::{Problem, Span};

/// Text as the stack file has it. Only `${a.b}`, with a dot, is a reference; `$${` writes `${`; any other `$` is text.
#[derive(Debug, Clone, Default)]
pub struct Template {
    parts: Vec<Part>,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Text(String),
    Reference(Reference),
}

/// `${resources.orders.url}`, or with a filter, `${secrets.password|url}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    /// At least two steps.
    pub path: Vec<String>,
    pub filter: Option<String>,
}

impl Template {
    pub fn parse(text: &str, span: Span) -> Self {
        let mut template = Self { parts: Vec::new(), span };
        let mut rest = text;
        while let Some(start) = rest.find("${") {
            let before = &rest[..start];
            let after = &rest[start + 2..];
            rest = after;
            if let Some(before) = before.strip_suffix('$') {
                template.push_text(before);
                template.push_text("${");
            } else if let Some((reference, after)) = Reference::parse(after) {
                template.push_text(before);
                template.push(Part::Reference(reference));
                rest = after;
            } else {
                template.push_text(before);
                template.push_text("${");
            }
        }
        template.push_text(rest);
        template
    }

    /// Text in which nothing is a reference.
    pub fn text(text: &str, span: Span) -> Self {
        let mut template = Self { parts: Vec::new(), span };
        template.push_text(text);
        template
    }

    pub fn push(&mut self, part: Part) {
        match part {
            Part::Text(text) => self.push_text(&text),
            reference => self.parts.push(reference),
        }
    }

    fn push_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.parts.iter().filter_map(|part| match part {
            Part::Reference(reference) => Some(reference),
            Part::Text(_) => None,
        })
    }

    /// The text, if there is no reference in it.
    pub fn as_text(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }
}

impl Reference {
    /// Reads what follows `${`, and gives the text after the closing brace.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let end = text.find(|c: char| !(c.is_ascii_alphanumeric() || "_-.|".contains(c)))?;
        let inside = &text[..end];
        let rest = text[end..].strip_prefix('}')?;
        let (path, filter) = inside.split_once('|').map_or((inside, None), |(path, filter)| (path, Some(filter)));
        let path: Vec<String> = path.split('.').map(str::to_owned).collect();
        // A shell's `${NAME-1.0}` has a dot too, but no kind is spelled like that.
        let is_kind = path[0].bytes().all(|byte| byte.is_ascii_alphabetic());
        let is_reference = is_kind && path.len() > 1 && path.iter().all(|step| !step.is_empty());
        is_reference.then(|| (Self { path, filter: filter.map(str::to_owned) }, rest))
    }

    /// A problem that points at one step of this reference, within `span`.
    pub fn problem(&self, span: Span, step: usize, message: impl Into<String>) -> Problem {
        let step = step.min(self.path.len() - 1);
        let start = 2 + self.path[..step].iter().map(|step| step.len() + 1).sum::<usize>();
        Problem::new(span, message).focus(self.to_string(), start..start + self.path[step].len())
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.filter {
            Some(filter) => write!(f, "${{{}|{filter}}}", self.path.join(".")),
            None => write!(f, "${{{}}}", self.path.join(".")),
        }
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in &self.parts {
            match part {
                Part::Reference(reference) => write!(f, "{reference}")?,
                Part::Text(text) => {
                    let mut rest = text.as_str();
                    while let Some((before, after)) = rest.split_once("${") {
                        let escape = before.ends_with('$') || Reference::parse(after).is_some();
                        write!(f, "{before}{}", if escape { "$${" } else { "${" })?;
                        rest = after;
                    }
                    f.write_str(rest)?;
                }
            }
        }
        Ok(())
    }
}

impl Serialize for Template {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Template {
        Template::parse(text, Span::default())
    }

    #[test]
    fn every_other_dollar_is_text() {
        for text in
            ["$HOME", "${HOME}", "$$", "$(date)", "${V:-1.0}", "${V-1.0}", "${f%.txt}", "${a.b", "${a..b}", "${"]
        {
            assert_eq!(parse(text).as_text(), Some(text));
        }
    }

    #[test]
    fn a_doubled_dollar_escapes_a_brace() {
        assert_eq!(parse("$${a.b} $${HOME}").as_text(), Some("${a.b} ${HOME}"));
    }

    #[test]
    fn references_are_found_among_text() {
        let template = parse("x${a.b-c.d|url}${e.f}y");
        let found: Vec<_> = template.references().map(|r| (r.path.join(" "), r.filter.as_deref())).collect();
        assert_eq!(found, [("a b-c d".into(), Some("url")), ("e f".into(), None)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn what_is_printed_reads_back_the_same(text in r"(\$|\{|\}|a|\.|é|\$\{a\.b\}){0,10}") {
            for template in [parse(&text), Template::text(&text, Span::default())] {
                prop_assert_eq!(parse(&template.to_string()).parts, template.parts);
            }
        }
    }
}
