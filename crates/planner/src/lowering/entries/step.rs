//! A provider's step, and the files that a resource hands to it.

use std::collections::BTreeMap;

use shipway_schema::spec::{ImageRef, STEP_FILES_FOLDER, StepSpec};
use shipway_schema::stack::Step;
use shipway_schema::{Expr, Located, Problem, Tree, TreeFile};

use super::container;
use crate::lowering::base::authors;
use crate::lowering::base::typed::Typed;
use crate::lowering::base::value::Value;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::Validators;

/// By their paths below [`STEP_FILES_FOLDER`].
pub(super) type StepFiles = BTreeMap<String, TreeFile>;

pub(super) fn lower(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    step: &Step,
    files: &StepFiles,
) -> StepSpec<Expr, Expr> {
    let mut container = container::lower(resolver, validators, &step.container);
    if !files.is_empty() {
        container.files.insert(STEP_FILES_FOLDER.into(), Tree::Folder(files.clone()));
    }
    if let Some(words) = &step.local {
        resolver.accept(authors::require_trust(resolver.inputs.packages, step.span, "run a program on this machine"));
        container.entrypoint = Some(resolver.public_words(words, "a command"));
        container.image = ImageRef { reference: Expr::literal(""), id: Expr::literal("") };
    }
    let timeout_ms = step.timeout.map(|timeout| timeout.as_millis() as u64);
    StepSpec { local: step.local.is_some(), container, timeout_ms }
}

/// Gathers the files that `with` names, and puts in their place the paths that they have in a step.
pub(super) fn gather_files(resolver: &mut Resolver<'_, '_>, with: &mut Typed) -> StepFiles {
    let mut files = StepFiles::new();
    let Typed::Map(fields, _) = with else { return files };
    for (key, field) in fields {
        let folder = key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        for value in field.data.files_mut() {
            let Some(path) = fixed_path(resolver, value) else { continue };
            let Some(file) = single_file(resolver, &path) else { continue };
            // The number makes the names sort in the order in which the files are listed.
            let file_name = path.rsplit('/').next().unwrap_or_default();
            let in_step = format!("{folder}/{:04}-{file_name}", files.len() + 1);
            value.expr = Expr::literal(format!("{STEP_FILES_FOLDER}/{in_step}"));
            files.insert(in_step, file);
        }
    }
    files
}

fn fixed_path(resolver: &mut Resolver<'_, '_>, value: &Value) -> Option<Located<String>> {
    if let Some(path) = value.expr.as_text() {
        return Some(Located { value: path.into_owned(), span: value.span });
    }
    if value.is_valid {
        let problem = Problem::new(value.span, "a file's path must be known before anything is deployed");
        resolver.report(problem.hint("write the path, or use a parameter"));
    }
    None
}

fn single_file(resolver: &mut Resolver<'_, '_>, path: &Located<String>) -> Option<TreeFile> {
    match resolver.tree(path)? {
        Tree::File(file) => Some(file),
        Tree::Folder(_) => {
            let problem = Problem::new(path.span, format!("{:?} is a folder", path.value));
            resolver.fail(problem.hint("list its files, in order"))
        }
    }
}
