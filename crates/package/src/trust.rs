//! What no package may have, and what only a trusted one may. The planner checks what it alone can see.

use std::collections::BTreeMap;

use shipway_schema::manifest::ManifestSource;
use shipway_schema::package::Packages;
use shipway_schema::stack::{SecretSource, Stack};
use shipway_schema::{OpType, Problem, Span};

const READ_OUTSIDE: &str = "read a file outside itself";

/// Something that only a trusted author may write.
struct Privilege {
    span: Span,
    /// What it lets the author do, for the message.
    action: &'static str,
}

/// Each thing is judged by who wrote it, since an override puts one file's words into another's stack.
/// `arguments_of_trusted` is where trusted packages are given parameters and overrides.
pub(crate) fn check(
    packages: &Packages,
    arguments_of_trusted: &[Span],
    op_types: &BTreeMap<String, OpType>,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut privileges = Vec::new();
    for stack in packages.all.iter().flat_map(|package| &package.stack) {
        if let Some(program) = &stack.program {
            let problem = Problem::new(program.command.span, "a package cannot have a program");
            problems.push(problem.hint("write its entries in the file"));
        }
        privileges.extend(privileges_in(stack, op_types));
    }
    for &span in arguments_of_trusted {
        privileges.push(Privilege { span, action: "set anything of a package that is trusted" });
    }

    for Privilege { span, action } in privileges {
        if let Some(author) = packages.author(span)
            && !author.is_trusted
        {
            problems.push(author.distrusted(span, action));
        }
    }
    problems
}

fn privileges_in(stack: &Stack, op_types: &BTreeMap<String, OpType>) -> Vec<Privilege> {
    let mut privileges = Vec::new();
    for secret in stack.entries.secrets.values() {
        let span = match &secret.source {
            SecretSource::Env(text) | SecretSource::File(text) => text.span,
            SecretSource::Command(words) => words.span,
            SecretSource::Generate { .. } => continue,
        };
        privileges.push(Privilege { span, action: "read a secret from this machine" });
    }
    privileges.extend(stack.entries.manifests.values().filter_map(|entry| privilege_to_read(&entry.source)));

    let ops_of_providers = stack.providers.values().flat_map(|provider| provider.entries.ops.values());
    for op in stack.entries.ops.values().chain(ops_of_providers) {
        let is_contained = op_types.get(&op.op_type.value).is_some_and(|op_type| op_type.is_contained);
        if !is_contained {
            privileges
                .push(Privilege { span: op.op_type.span, action: "have `ops`, whose executors run on this machine" });
        }
    }
    privileges
}

fn privilege_to_read(source: &ManifestSource) -> Option<Privilege> {
    match source {
        ManifestSource::Path(path) => {
            leaves_folder(path).then_some(Privilege { span: path.span, action: READ_OUTSIDE })
        }
        // Kustomize follows a base to any folder or repository.
        ManifestSource::Kustomize(path) => {
            Some(Privilege { span: path.span, action: "run Kustomize, which can read outside it" })
        }
        ManifestSource::Helm(chart) => {
            // Helm fetches values from a URL of any scheme that it or a plugin knows, with this machine's access.
            let has_outside_values = chart.values_files.iter().any(|file| leaves_folder(file) || file.contains(':'));
            let has_outside_chart = leaves_folder(&chart.chart) || chart.chart.to_lowercase().starts_with("file:");
            (has_outside_values || has_outside_chart)
                .then_some(Privilege { span: chart.chart.span, action: READ_OUTSIDE })
        }
    }
}

fn leaves_folder(path: &str) -> bool {
    path.starts_with('/') || path.split('/').any(|step| step == "..")
}
