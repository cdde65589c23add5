//! Masks known secrets in text that others wrote: logs, and errors from a target.

mod base64;
mod literal;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shipway_schema::{Digest, Filter, Json, Outputs, Secret, SecretValues};
use shipway_state::State;

use self::literal::SHORTEST;

/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    secrets: HashSet<Digest>,
    literals: literal::Index,
    encoded: base64::Index,
}

impl Known {
    /// Adds the ways in which a program may print `text`.
    fn add_forms(&mut self, text: &str) {
        if text.len() < SHORTEST || !self.secrets.insert(Digest::of(text)) {
            return;
        }
        let quoted = Json::from(text).to_string();
        let percent_encoded = Filter::Url.apply(Some(text));
        for form in [text, &quoted[1..quoted.len() - 1], &percent_encoded, &percent_encoded.replace("%20", "+")] {
            self.literals.add(form);
        }
        self.encoded.add(text, &mut self.literals);
        // Logs come a line at a time.
        text.split(['\n', '\r']).for_each(|line| self.literals.add(line.trim()));
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if !self.secrets.is_empty() {
            self.literals.find(text.as_bytes(), &mut found);
            self.encoded.find(text.as_bytes(), &mut found);
        }
        found
    }

    fn mask(&self, text: &str) -> String {
        let mut found = self.find(text);
        found.sort_unstable_by_key(|range| range.start);
        let mut masked = String::new();
        let mut done = 0;
        for (index, range) in found.into_iter().enumerate() {
            // A piece of a long secret may begin or end inside a character.
            let start = text.floor_char_boundary(range.start);
            if index == 0 || start > done {
                masked.push_str(&text[done..start]);
                masked.push_str(Secret::MASK);
            }
            done = done.max(text.ceil_char_boundary(range.end));
        }
        masked + &text[done..]
    }
}

impl Redactor {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, secret: &str) {
        let mut known = self.known();
        for text in [secret, &without_colours(secret)] {
            known.add_forms(text);
            known.add_forms(text.trim());
        }
    }

    pub fn add_values(&self, secrets: &SecretValues) {
        secrets.values().flatten().for_each(|secret| self.add(secret.expose()));
    }

    pub fn add_outputs(&self, outputs: &Outputs) {
        outputs.values().filter(|output| output.secret).for_each(|output| self.add(&output.expose()));
    }

    /// Adds every secret that is in use, or was in the last attempt.
    pub fn add_state(&self, state: &State) {
        for applied in state.records.values().flat_map(|record| record.applied.iter().chain(&record.attempt)) {
            self.add_outputs(&applied.outputs);
        }
        state.secrets.named.values().chain(&state.secrets.replaced).for_each(|secret| self.add(secret.expose()));
    }

    pub fn finds_secret(&self, text: &str) -> bool {
        let known = self.known();
        !known.find(text).is_empty() || !known.find(&without_colours(text)).is_empty()
    }

    /// How many bytes the longest secret in `text` has.
    pub(crate) fn longest_secret_in(&self, text: &str) -> usize {
        self.known().find(text).iter().map(Range::len).max().unwrap_or_default()
    }

    /// Colour codes are dropped too: one could split a secret that is whole again once it is shown.
    pub fn redact(&self, text: &str) -> String {
        let known = self.known();
        let masked = known.mask(text);
        match without_colours(&masked) {
            Cow::Borrowed(_) => masked,
            Cow::Owned(bare) => known.mask(&bare),
        }
    }
}

fn without_colours(text: &str) -> Cow<'_, str> {
    /// The one character that stands for `ESC [`.
    const CSI: char = '\u{9b}';
    if !text.contains(['\x1b', CSI]) {
        return text.into();
    }
    anstream::adapter::strip_str(&text.replace(CSI, "\x1b[")).to_string().into()
}

#[cfg(test)]
mod tests;
