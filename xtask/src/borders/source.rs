//! The crates' files, parsed, and without their tests.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, File, Item, Macro, Token};

use crate::shell::files;

pub struct Source {
    pub path: String,
    /// Its path in its crate. That of `lib.rs` is empty.
    pub module: Vec<String>,
    pub file: File,
}

impl Source {
    /// `path` is `crates/NAME/src/…`.
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let mut file = syn::parse_file(text).with_context(|| format!("cannot parse {path}"))?;
        file.items.retain(|item| !matches!(item, Item::Mod(module) if module.attrs.iter().any(is_for_tests)));
        let steps = path.trim_end_matches(".rs").split('/').skip(3);
        let module = steps.filter(|step| !["lib", "mod"].contains(step)).map(str::to_owned).collect();
        Ok(Self { path: path.to_owned(), module, file })
    }

    /// As `FILE:LINE`.
    pub fn place(&self, node: &impl Spanned) -> String {
        format!("{}:{}", self.path, node.span().start().line)
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
}

pub fn by_crate() -> Result<Vec<Vec<Source>>> {
    let mut crates = BTreeMap::<String, Vec<Source>>::new();
    for path in files(&[":(glob)crates/*/src/**/*.rs"])? {
        if path.ends_with("/tests.rs") || path.contains("/tests/") {
            continue;
        }
        let source = Source::parse(&path, &std::fs::read_to_string(&path)?)?;
        crates.entry(path.split('/').nth(1).unwrap_or_default().to_owned()).or_default().push(source);
    }
    ensure!(!crates.is_empty(), "no source files were found");
    Ok(crates.into_values().collect())
}

/// Of a macro that is called like a function, as `format!` is.
pub fn arguments(call: &Macro) -> Vec<Expr> {
    call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).into_iter().flatten().collect()
}
