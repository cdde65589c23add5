//! Finds code that goes by words: a target's name, or the text of a message.

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, BinOp, Expr, ExprBinary, ExprMethodCall, Lit, LitStr, Macro, Member};

use super::source::{Source, arguments};

const TARGETS: [&str; 2] = ["docker", "kube"];
/// The names of fields and variables that hold words for people.
const WORDS: &[&str] =
    &["message", "hint", "note", "notes", "detail", "details", "description", "label", "why", "reason", "complaint"];
const ERRORS: &[&str] = &["error", "failure", "problem", "cause"];
const SEARCHES: &[&str] = &[
    "contains",
    "starts_with",
    "ends_with",
    "strip_prefix",
    "strip_suffix",
    "find",
    "split_once",
    "rsplit_once",
    "matches",
];

pub fn names_of_targets(source: &Source) -> Vec<String> {
    let mut literals = Literals::default();
    literals.visit_file(&source.file);
    // A host or a file, such as docker.io, is one word.
    let is_in_word = |c: char| c.is_alphanumeric() || "./-_".contains(c);
    let has_name =
        |text: &str| text.split(|c| !is_in_word(c)).any(|word| TARGETS.contains(&word.trim_end_matches('.')));
    // Registries' logins are kept by Docker's program, whatever the target.
    let naming = literals.0.iter().filter(|literal| has_name(&literal.value().replace("docker login", "")));
    naming
        .map(|literal| format!("{}: the core names a target; ask its `Capabilities`", source.place(literal)))
        .collect()
}

#[derive(Default)]
struct Literals(Vec<LitStr>);

impl Literals {
    fn add_tokens(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                TokenTree::Literal(literal) => self.visit_lit(&Lit::new(literal)),
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Literals {
    fn visit_lit_str(&mut self, literal: &LitStr) {
        self.0.push(literal.clone());
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.add_tokens(call.tokens.clone());
    }

    /// Comments may give a target as an example.
    fn visit_attribute(&mut self, _: &Attribute) {}
}

pub fn decisions_by_text(source: &Source) -> Vec<String> {
    let mut decisions = Decisions { source, found: Vec::new() };
    decisions.visit_file(&source.file);
    decisions.found
}

struct Decisions<'a> {
    source: &'a Source,
    found: Vec<String>,
}

impl Decisions<'_> {
    fn report(&mut self, words: &Expr) {
        self.found.push(format!("{}: a decision by a message's text; give the cause a type", self.source.place(words)));
    }
}

impl Visit<'_> for Decisions<'_> {
    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        let is_search = SEARCHES.iter().any(|search| call.method == search) && call.args.iter().all(may_be_wording);
        if is_search && is_words(&call.receiver) {
            self.report(&call.receiver);
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_binary(&mut self, comparison: &ExprBinary) {
        // One word is a code, as the reasons of Kubernetes are.
        let is_phrase = matches!(&*comparison.right, Expr::Lit(right) if matches!(&right.lit, Lit::Str(text) if text.value().contains(' ')));
        if matches!(comparison.op, BinOp::Eq(_) | BinOp::Ne(_)) && is_phrase && is_words(&comparison.left) {
            self.report(&comparison.left);
        }
        visit::visit_expr_binary(self, comparison);
    }

    fn visit_macro(&mut self, call: &Macro) {
        for argument in arguments(call) {
            self.visit_expr(&argument);
        }
    }
}

/// One character is layout, a variant is a type, and another message is looked for only so as not to say it twice.
fn may_be_wording(needle: &Expr) -> bool {
    match needle {
        Expr::Reference(inner) => may_be_wording(&inner.expr),
        Expr::Lit(literal) => !matches!(literal.lit, Lit::Char(_)),
        Expr::Path(path) => path.path.get_ident().is_some_and(|name| !ERRORS.iter().any(|error| name == error)),
        _ => true,
    }
}

fn name_of(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Path(variable) => variable.path.get_ident().map(ToString::to_string),
        Expr::Field(syn::ExprField { member: Member::Named(field), .. }) => Some(field.to_string()),
        Expr::Index(syn::ExprIndex { index, .. }) => match &**index {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(key), .. }) => Some(key.value()),
            _ => None,
        },
        _ => None,
    }
}

fn is_words(expression: &Expr) -> bool {
    let is_one_of = |names: &[&str], named: &Expr| name_of(named).is_some_and(|name| names.contains(&name.as_str()));
    match expression {
        Expr::MethodCall(call) if call.method == "to_string" && is_one_of(ERRORS, &call.receiver) => true,
        // A search among several messages is told by what its closure does.
        Expr::MethodCall(call) if call.method == "iter" => false,
        Expr::MethodCall(call) => WORDS.iter().any(|name| call.method == name) || is_words(&call.receiver),
        Expr::Paren(inner) => is_words(&inner.expr),
        Expr::Reference(inner) => is_words(&inner.expr),
        Expr::Try(inner) => is_words(&inner.expr),
        _ => is_one_of(WORDS, expression),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(check: fn(&Source) -> Vec<String>, body: &str) -> usize {
        check(&Source::parse("crates/core/src/lib.rs", &format!("fn f() {{ {body} }}")).unwrap()).len()
    }

    #[test]
    fn a_targets_name_is_found_in_any_text_but_a_host_or_a_file_is_not() {
        for body in [r#"target == "kube""#, r#"json!({ "docker": {} })"#, r#"format!("add --target kube.")"#] {
            assert_eq!(count(names_of_targets, body), 1, "{body}");
        }
        assert_eq!(count(names_of_targets, r#"["docker.io", "docker-compose.yaml", ".docker/config.json"]"#), 0);
    }

    #[test]
    fn a_search_in_a_message_is_found_however_it_is_reached() {
        let bodies = [
            r#"error.message.contains("exited")"#,
            r#"error.to_string().to_lowercase().starts_with("no")"#,
            r#"details.iter().any(|detail| detail.ends_with("changed"))"#,
            r#"status["message"].as_str()?.contains("quota")"#,
            r#"ensure!(problem.message == "it is missing")"#,
        ];
        for body in bodies {
            assert_eq!(count(decisions_by_text, body), 1, "{body}");
        }
        assert_eq!(count(decisions_by_text, r#"name.contains('.') || event.reason == "FailedMount""#), 0);
        assert_eq!(count(decisions_by_text, "change.details.contains(&Detail::Kept)"), 0);
    }
}
