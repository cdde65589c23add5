//! Chooses among a file's environments, and reads the stack in each.

use shipway_schema::stack::Stack;
use shipway_schema::{Deployment, Name, Problem, Span};
use shipway_yaml::Entry;

use crate::decode::Reader;
use crate::selection::Selection;
use crate::stack::{Purpose, StackFile};

const MOST_ENVIRONMENTS: usize = 100;

#[derive(Default)]
pub(crate) struct Stacks {
    pub selected: Option<Stack>,
    /// The stack in each of the other environments, whose mistakes are the file's too.
    pub others: Vec<Stack>,
}

pub(crate) fn stacks(file: StackFile<'_>, selection: &Selection, problems: &mut Vec<Problem>) -> Stacks {
    let declared = Reader::without_parameters("", problems).section(file.root, "environments");
    if let Some((key, _)) = declared.get(MOST_ENVIRONMENTS) {
        let problem = Problem::new(key.span, format!("a file has at most {MOST_ENVIRONMENTS} environments"));
        problems.push(problem.hint("one key with a pattern, such as pr-*, stands for many"));
        return Stacks::default();
    }
    if let Some((environment, _)) = &selection.as_package {
        let stack = file.read(environment.clone(), None, selection, Purpose::Deploy, problems);
        return Stacks { selected: Some(stack), others: Vec::new() };
    }

    let mut stacks = Stacks::default();
    let wanted = selection.environment.as_deref().unwrap_or(Deployment::DEFAULT_ENVIRONMENT);
    let chosen = find(declared, wanted);
    if chosen.is_none() && wanted != Deployment::DEFAULT_ENVIRONMENT {
        let known = declared.iter().map(|(key, _)| &*key.value).chain([Deployment::DEFAULT_ENVIRONMENT]);
        problems.push(Problem::unplaced(format!("the stack has no environment {wanted:?}")).suggest(wanted, known));
    } else if let Some(name) = environment_name(wanted, Span::default(), problems) {
        let settings = chosen.map(|(_, settings)| settings);
        stacks.selected = Some(file.read(name, settings, selection, Purpose::Deploy, problems));
    }

    // The other flags are about the selected environment alone.
    let for_others =
        Selection { name: selection.name.clone(), variant: selection.variant.clone(), ..Selection::default() };
    for (key, settings) in declared {
        if chosen.is_some_and(|(chosen_key, _)| chosen_key.value == key.value) {
            continue;
        }
        // A pattern is checked under one of the names that it matches.
        if let Some(name) = environment_name(&key.replace('*', "x"), key.span, problems) {
            stacks.others.push(file.read(name, Some(settings), &for_others, Purpose::Check, problems));
        }
    }
    stacks
}

fn environment_name(text: &str, span: Span, problems: &mut Vec<Problem>) -> Option<Name> {
    Reader::without_parameters("", problems).name(text, span)
}

/// The environment of this name, or else the longest pattern that matches it. Of two as long, the first counts.
fn find<'n>(declared: &'n [Entry], name: &str) -> Option<&'n Entry> {
    if let Some(exact) = declared.iter().find(|(key, _)| &*key.value == name) {
        return Some(exact);
    }
    // A pattern never takes the default environment, or a bare `up` could deploy to a cluster.
    if name == Deployment::DEFAULT_ENVIRONMENT {
        return None;
    }
    declared.iter().rev().filter(|(key, _)| matches(key, name)).max_by_key(|(key, _)| key.len())
}

/// Whether `pattern` has a `*`, and matches `name` with each `*` standing for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let pieces: Vec<_> = pattern.split('*').collect();
    let [first, middle @ .., last] = pieces.as_slice() else { return false };
    let Some(mut rest) = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else { return false };
    for piece in middle {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    true
}
