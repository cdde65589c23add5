//! Masks known secrets in text that others wrote: logs, and errors from a target.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use aho_corasick::AhoCorasick;
use data_encoding::{BASE64_NOPAD, BASE64URL_NOPAD};
use shipway_schema::{Filter, Json, Outputs, Resolved, Secret, State};

/// Anything shorter would mask parts of ordinary words, and so give itself away.
const SHORTEST: usize = 4;

/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    secrets: BTreeSet<String>,
    /// Built when it is first needed after a secret was added.
    matcher: Option<Arc<AhoCorasick>>,
}

impl Redactor {
    pub fn add(&self, secret: &str) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= SHORTEST && known.secrets.insert(secret.to_owned()) {
            known.matcher = None;
        }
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

    pub fn redact(&self, text: &str) -> String {
        let Some(matcher) = self.matcher() else { return Secret::MASK.to_owned() };
        let mut found: Vec<_> = matcher.find_overlapping_iter(text).map(|found| (found.start(), found.end())).collect();
        found.sort_unstable();
        let (mut redacted, mut done) = (String::new(), 0);
        for (index, (start, end)) in found.into_iter().enumerate() {
            if index == 0 || start > done {
                redacted.push_str(&text[done..start]);
                redacted.push_str(Secret::MASK);
            }
            done = done.max(end);
        }
        redacted + &text[done..]
    }

    fn matcher(&self) -> Option<Arc<AhoCorasick>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.matcher.is_none() {
            let forms: BTreeSet<_> = known.secrets.iter().flat_map(|secret| forms(secret)).collect();
            known.matcher = AhoCorasick::new(forms).ok().map(Arc::new);
        }
        known.matcher.clone()
    }
}

/// The ways in which a program may print `secret`.
fn forms(secret: &str) -> Vec<String> {
    let quoted = Json::from(secret).to_string();
    let encoded = Filter::Url.apply(Some(secret));
    let mut forms =
        vec![secret.to_owned(), quoted[1..quoted.len() - 1].to_owned(), encoded.replace("%20", "+"), encoded];
    for encoding in [BASE64_NOPAD, BASE64URL_NOPAD] {
        forms.push(encoding.encode(secret.as_bytes()));
        // Inside longer text it may start at any of three offsets. These are the digits that depend on it alone.
        for offset in 0..3 {
            let digits = encoding.encode(&[&[0; 2][..offset], secret.as_bytes()].concat());
            forms.push(digits[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6].to_owned());
        }
    }
    // Logs come a line at a time.
    if secret.contains('\n') {
        forms.extend(secret.lines().map(str::trim).filter(|line| line.len() >= 2 * SHORTEST).map(str::to_owned));
    }
    forms.retain(|form| form.len() >= SHORTEST);
    forms
}

/// Whether a resolved value holds secret text anywhere.
pub(crate) fn holds_secret(value: &Json) -> bool {
    Resolved::hidden(value).is_some()
        || match value {
            Json::Array(items) => items.iter().any(holds_secret),
            Json::Object(fields) => fields.values().any(holds_secret),
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use data_encoding::BASE64;

    use super::*;

    fn knowing(secrets: &[&str]) -> Redactor {
        let redactor = Redactor::default();
        secrets.iter().for_each(|secret| redactor.add(secret));
        redactor
    }

    #[test]
    fn a_secret_is_masked_raw_and_encoded() {
        let redactor = knowing(&["p@ss/w\"ord"]);
        assert_eq!(
            redactor.redact(r#"a p@ss/w"ord b p%40ss%2Fw%22ord c "p@ss/w\"ord""#),
            r#"a [secret] b [secret] c "[secret]""#
        );
        for before in ["", "a", "user:"] {
            let redacted = redactor.redact(&BASE64.encode(format!("{before}p@ss/w\"ord@host").as_bytes()));
            assert!(redacted.contains("[secret]"), "{redacted}");
        }
    }

    #[test]
    fn overlapping_secrets_leave_nothing_between_them() {
        assert_eq!(knowing(&["abcdef", "defghi"]).redact("é abcdefghi é"), "é [secret] é");
    }

    #[test]
    fn each_line_of_a_key_is_masked() {
        assert_eq!(knowing(&["first line\nsecond line\n"]).redact("> second line"), "> [secret]");
    }
}
