//! What is wrong with an input, and where.

use std::ops::{Deref, Range};

use serde::Serialize;

/// One text that was read, such as a stack file.
#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(u32);

impl SourceId {
    /// That of no text, and of no span.
    pub const NONE: Self = Self(u32::MAX);
}

/// All texts that [`Span`]s point into.
#[derive(Debug, Clone, Default)]
pub struct Sources(Vec<Source>);

impl Sources {
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> SourceId {
        self.0.push(Source { name: name.into(), text: text.into() });
        SourceId(self.0.len() as u32)
    }

    /// Makes problems in a text that the user did not write point nowhere.
    pub fn hide(&mut self, name: &str) {
        self.0.iter_mut().filter(|source| source.name == name).for_each(|source| source.text.clear());
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|source| source.name.as_str())
    }

    pub fn get(&self, id: SourceId) -> Option<&Source> {
        self.0.get((id.0 as usize).checked_sub(1)?)
    }
}

/// Bytes of a source. The default span points nowhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub source: SourceId,
    start: u32,
    end: u32,
}

impl Default for Span {
    fn default() -> Self {
        Self { source: SourceId(0), start: 0, end: 0 }
    }
}

impl Span {
    pub fn new(source: SourceId, bytes: Range<usize>) -> Self {
        Self { source, start: bytes.start as u32, end: bytes.end as u32 }
    }

    pub fn bytes(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A value and the place where it was written.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Located<T> {
    pub value: T,
    #[serde(skip)]
    pub span: Span,
}

impl<T> Located<T> {
    /// A value that no file has.
    pub fn nowhere(value: T) -> Self {
        Self { value, span: Span::default() }
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// What kind of mistake a [`Problem`] is. Code decides by this, and never by a problem's message.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mistake {
    /// One that nothing treats apart.
    Other,
    /// It refers to something of this name, which the stack does not declare.
    Undeclared(Box<str>),
    /// Something lacks a key that it must have.
    Incomplete,
    /// A package reaches further than it is trusted to. Nothing of the stack may run then, not even a sound part.
    Overreach,
    /// It has manifests, and its target applies no objects.
    NeedsCluster,
    /// The parameter of this name has no value.
    UnsetParameter(Box<str>),
    /// A secret parameter was given text, and not a reference.
    SecretAsText,
    /// A YAML tag, which is most often a value that starts with `!`.
    YamlTag,
}

/// One mistake in an input.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub span: Span,
    pub message: String,
    /// Shown under the excerpt.
    pub label: Option<String>,
    pub hint: Option<String>,
    pub mistake: Mistake,
    /// Text within the span, and the bytes of it to point at.
    focus: Option<(String, usize, usize)>,
}

impl Problem {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), label: None, hint: None, mistake: Mistake::Other, focus: None }
    }

    /// A problem that has no place in a file, such as one with a flag.
    pub fn unplaced(message: impl Into<String>) -> Self {
        Self::new(Span::default(), message)
    }

    pub fn of(self, mistake: Mistake) -> Self {
        Self { mistake, ..self }
    }

    /// Marks it as a reference to `name`, which the stack does not declare.
    pub fn undeclared(self, name: &str) -> Self {
        self.of(Mistake::Undeclared(name.into()))
    }

    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Points at `bytes` of `text`, where the span's source holds that text.
    pub fn focus(self, text: impl Into<String>, bytes: Range<usize>) -> Self {
        Self { focus: Some((text.into(), bytes.start, bytes.end)), ..self }
    }

    /// Offers the nearest of `known` to a name that is not among them, or else lists them.
    pub fn suggest(self, wrong: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        const LISTED: usize = 30;
        let known: Vec<_> = known.into_iter().collect();
        if let Some(near) = nearest(wrong, known.iter().map(AsRef::as_ref)) {
            return self.label(format!("did you mean {near:?}?"));
        }
        let names: Vec<_> = known.iter().take(LISTED).map(AsRef::as_ref).collect();
        let more = if known.len() > LISTED { ", …" } else { "" };
        if names.is_empty() { self } else { self.hint(format!("choose from: {}{more}", names.join(", "))) }
    }

    /// The source and the bytes of it to point at.
    pub fn place<'a>(&self, sources: &'a Sources) -> Option<(&'a Source, Range<usize>)> {
        let source = sources.get(self.span.source)?;
        let bytes = self.span.bytes();
        let spanned = source.text.get(bytes.clone())?;
        let focused = self.focus.as_ref().and_then(|(text, start, end)| {
            let found = bytes.start + spanned.find(text.as_str())?;
            Some(found + start..found + end)
        });
        Some((source, focused.unwrap_or(bytes)))
    }
}

/// The name among `known` that `wrong` is most likely a slip for.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Bounds the work when a file has thousands of mistakes, or one very long one.
    const COMPARED: usize = 1000;
    if wrong.len() > 100 {
        return None;
    }
    let wrong = wrong.to_lowercase();
    let scored = known.into_iter().take(COMPARED).filter(|name| name.len() <= 100).filter_map(|name| {
        let lower = name.to_lowercase();
        let distance = strsim::osa_distance(&wrong, &lower);
        let abbreviates = wrong.len().min(lower.len()) >= 3 && (wrong.starts_with(&lower) || lower.starts_with(&wrong));
        (distance <= wrong.len().div_ceil(3) && distance < wrong.len() || abbreviates).then_some((distance, name))
    });
    scored.min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_find_their_name_and_strangers_do_not() {
        let known = ["url", "host", "env", "image"];
        assert_eq!(nearest("uri", known), Some("url"));
        assert_eq!(nearest("imgae", known), Some("image"));
        assert_eq!(nearest("environment", known), Some("env"));
        assert_eq!(nearest("volumes", known), None);
    }

    #[test]
    fn a_focus_narrows_the_place() {
        let mut sources = Sources::default();
        let source = sources.add("file", "key: x ${a.bad} y");
        let problem = Problem::new(Span::new(source, 5..17), "wrong").focus("${a.bad", 4..7);
        assert_eq!(problem.place(&sources).unwrap().1, 11..14);
    }
}
