//! Fills the parameters and the environment's name into text. All other references are left to the planner.

use std::collections::BTreeMap;

use shipway_schema::{Filter, Part, Problem, Reference, Span, Template};

use crate::limits::LIMITS;

/// Each parameter's value, or `None` where it has none.
pub(crate) type Parameters = BTreeMap<String, Option<Template>>;

/// What a reference counts for against the limit.
const BYTES_PER_REFERENCE: usize = 64;

pub(super) struct Substitution<'a> {
    environment: &'a str,
    parameters: &'a Parameters,
    /// How many more bytes may be filled in. It is `None` once the limit is passed, which is reported only once.
    bytes_left: Option<usize>,
    has_met_unset: bool,
}

impl<'a> Substitution<'a> {
    pub fn new(environment: &'a str, parameters: &'a Parameters) -> Self {
        Self { environment, parameters, bytes_left: Some(LIMITS.text_bytes), has_met_unset: false }
    }

    /// Whether any text so far referred to a parameter with no value.
    pub fn has_met_unset(&self) -> bool {
        self.has_met_unset
    }

    /// Gives `None` if something cannot be filled in.
    pub fn apply(&mut self, text: &str, span: Span, problems: &mut Vec<Problem>) -> Option<Template> {
        let mut filled = Template::text("", span);
        let mut is_complete = true;
        for part in Template::parse(text, span).parts() {
            match part {
                Part::Reference(reference) if ["environment", "parameters"].contains(&reference.path[0].as_str()) => {
                    if self.fill(&mut filled, reference, problems).is_none() {
                        is_complete = false;
                    }
                }
                _ => filled.push(part.clone()),
            }
        }
        is_complete.then_some(filled)
    }

    /// Appends the value of `reference` to `filled`.
    fn fill(&mut self, filled: &mut Template, reference: &Reference, problems: &mut Vec<Problem>) -> Option<()> {
        let span = filled.span;
        let value = self.value_of(reference, span, problems)?;
        let is_encoded = match reference.filter.as_deref() {
            None => false,
            Some("url") => true,
            Some(_) => {
                problems.push(Problem::new(span, "a parameter takes only the filter |url"));
                return None;
            }
        };
        for part in value.parts() {
            self.count(part, span, problems)?;
            filled.push(if is_encoded { url_encoded(part) } else { part.clone() });
        }
        Some(())
    }

    fn value_of(&mut self, reference: &Reference, span: Span, problems: &mut Vec<Problem>) -> Option<Template> {
        let path: Vec<_> = reference.path.iter().map(String::as_str).collect();
        let problem = match path[..] {
            ["environment", "name"] => return Some(Template::text(self.environment, span)),
            ["environment", ..] => {
                reference.problem(span, 1, "the environment has only a name").hint("write ${environment.name}")
            }
            ["parameters", name] if self.parameters.contains_key(name) => {
                let value = self.parameters[name].clone();
                self.has_met_unset |= value.is_none();
                return value;
            }
            _ => {
                let name = path[1..].join(".");
                let problem = reference.problem(span, 1, format!("there is no parameter {name:?}"));
                problem.hint("declare it under `parameters`").suggest(&name, self.parameters.keys())
            }
        };
        problems.push(problem);
        None
    }

    /// Counts `part` against the limit, since a long value that is referred to often could fill the memory.
    fn count(&mut self, part: &Part, span: Span, problems: &mut Vec<Problem>) -> Option<()> {
        let size = match part {
            Part::Text(text) => text.len(),
            Part::Reference(_) => BYTES_PER_REFERENCE,
        };
        self.bytes_left = self.bytes_left?.checked_sub(size);
        if self.bytes_left.is_none() {
            let problem = Problem::new(span, "with its parameters filled in, the file is too large");
            problems.push(problem.hint("mount large text as a file"));
            return None;
        }
        Some(())
    }
}

/// A reference takes the filter along, to be applied when its value is known.
fn url_encoded(part: &Part) -> Part {
    match part {
        Part::Text(text) => Part::Text(Filter::Url.apply(Some(text))),
        Part::Reference(reference) => Part::Reference(Reference { filter: Some("url".into()), ..reference.clone() }),
    }
}
