//! Fetches the secrets that come from the environment, a file or a command.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use shipway_schema::stack::{SecretEntry, SecretSource, Stack};
use shipway_schema::{Name, Problem, Secret, Span};

use crate::limits::read_text;

const MOST_BYTES: u64 = 1 << 20;

/// Whether to run the programs that print secrets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commands {
    Run,
    Skip,
}

/// The stack's secrets, with `None` for an optional one that is not set. Generated ones are not among them.
pub fn read_secrets(
    stack: &Stack,
    folder: &Path,
    commands: Commands,
    known: &dyn Fn(&Name) -> Option<Secret>,
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, Option<Secret>> {
    let mut secrets = BTreeMap::new();
    for (name, entry) in &stack.entries.secrets {
        if let Some(secret) = known(name) {
            secrets.insert(name.to_string(), Some(secret));
            continue;
        }
        let Some(attempt) = fetch(entry, folder, commands) else { continue };
        match attempt.text.and_then(require_usable) {
            Ok(text) => {
                secrets.insert(name.to_string(), Some(text.into()));
            }
            Err(error) if entry.optional && error.kind() == io::ErrorKind::NotFound => {
                secrets.insert(name.to_string(), None);
            }
            Err(error) => {
                let message = format!("the secret {:?} is missing: {error}", name.as_str());
                problems.push(Problem::new(attempt.span, message).hint(attempt.hint));
            }
        }
    }
    secrets
}

/// The files that secrets are read from in any of `stacks`.
pub fn secret_files<'a>(stacks: impl IntoIterator<Item = &'a Stack>) -> Vec<String> {
    let mut files = BTreeSet::new();
    for secret in stacks.into_iter().flat_map(|stack| stack.entries.secrets.values()) {
        if let SecretSource::File(path) = &secret.source {
            files.insert(path.value.clone());
        }
    }
    files.into_iter().collect()
}

/// What came of fetching a secret, and what to say if that is an error.
struct Attempt {
    text: io::Result<String>,
    span: Span,
    hint: String,
}

/// Gives `None` for a secret that is generated, or whose command is not to be run.
fn fetch(entry: &SecretEntry, folder: &Path, commands: Commands) -> Option<Attempt> {
    match &entry.source {
        SecretSource::Env(variable) => Some(Attempt {
            text: from_env(variable),
            span: variable.span,
            hint: format!("export {}=…, or add optional: true", variable.value),
        }),
        SecretSource::File(path) => Some(Attempt {
            text: from_file(path, entry.key.as_deref(), folder),
            span: path.span,
            hint: "it must be a text file; its path is relative to the stack file".into(),
        }),
        SecretSource::Command(words) if commands == Commands::Run => Some(Attempt {
            text: from_command(words, folder).map(without_line_end),
            span: words.span,
            hint: "run it by hand to see why".into(),
        }),
        SecretSource::Command(_) | SecretSource::Generate { .. } => None,
    }
}

fn require_usable(text: String) -> io::Result<String> {
    // A CI system gives an empty variable for a secret that it does not have.
    if text.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "it is empty"));
    }
    if text.contains('\0') {
        return Err(io::Error::other("it holds a NUL byte; encode it as base64"));
    }
    Ok(text)
}

/// The whole file, or with a `key`, that variable in it.
fn from_file(path: &str, key: Option<&str>, folder: &Path) -> io::Result<String> {
    let text = read_text(&folder.join(path), MOST_BYTES)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot read {path}: {error}")))?;
    match key {
        Some(key) => from_dotenv(&text, key, folder),
        None => Ok(without_line_end(text)),
    }
}

/// As for Compose, its values may refer to the shell's variables, and to those of the folder's own `.env`.
fn from_dotenv(text: &str, key: &str, folder: &Path) -> io::Result<String> {
    let from_shell = |name: &str| std::env::var(name).ok();
    let mut of_folder = BTreeMap::new();
    if let Ok(other) = read_text(&folder.join(".env"), MOST_BYTES)
        && other != text
        && let Ok(variables) = shipway_dotenv::parse(&other, &mut |name| from_shell(name))
    {
        of_folder.extend(variables);
    }
    let variables = shipway_dotenv::parse(text, &mut |name| from_shell(name).or_else(|| of_folder.get(name).cloned()))
        .map_err(|(line, why)| io::Error::other(format!("line {line}: {why}")))?;
    match variables.into_iter().rfind(|(name, _)| name == key) {
        Some((_, value)) => Ok(value),
        None => Err(io::Error::new(io::ErrorKind::NotFound, format!("its file has no {key}"))),
    }
}

fn from_env(variable: &str) -> io::Result<String> {
    std::env::var(variable).map_err(|error| match error {
        std::env::VarError::NotPresent => io::Error::new(io::ErrorKind::NotFound, format!("{variable} is not set")),
        std::env::VarError::NotUnicode(_) => io::Error::other(format!("{variable} is not UTF-8")),
    })
}

/// The program keeps the terminal, so that it can ask for a passphrase and say why it failed.
fn from_command(words: &[String], folder: &Path) -> io::Result<String> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let path = if program.contains('/') { std::path::absolute(folder.join(program))? } else { program.into() };
    let started = Command::new(path).args(arguments).current_dir(folder).stdout(Stdio::piped()).spawn();
    let mut child = started.map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
    let text = child.stdout.take().map(|stdout| io::read_to_string(io::Read::take(stdout, MOST_BYTES + 1)));
    let status = child.wait()?;
    let text = text.transpose()?.unwrap_or_default();
    if text.len() as u64 > MOST_BYTES {
        return Err(io::Error::other(format!("{program} printed more than 1 MiB")));
    }
    if !status.success() {
        return Err(io::Error::other(format!("{program} failed ({status})")));
    }
    Ok(text)
}

/// Editors and programs end a one-line value with a line break that is no part of it. Longer text, such as a key,
/// keeps it.
fn without_line_end(text: String) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains('\n') { text.to_owned() } else { line.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_loses_its_ending_and_a_key_keeps_it() {
        for saved in ["pass word ", "pass word \n", "\u{feff}pass word \r\n", "pass word \n\n"] {
            assert_eq!(without_line_end(saved.into()), "pass word ");
        }
        assert_eq!(without_line_end("a\nb\n".into()), "a\nb\n");
    }
}
