//! Fetches the secrets that come from the environment, a file or a command.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use shipway_schema::stack::{SecretSource, Stack};
use shipway_schema::{Name, Problem, Secret};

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
        let (span, read, hint) = match &entry.source {
            SecretSource::Env(variable) => {
                (variable.span, from_env(variable), format!("export {}=…, or add optional: true", variable.value))
            }
            SecretSource::File(path) => {
                let read = crate::read_text(&folder.join(&path.value), MOST_BYTES);
                let read =
                    read.map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.value)));
                (
                    path.span,
                    read.and_then(|text| {
                        entry
                            .key
                            .as_ref()
                            .map_or_else(|| Ok(without_line_end(text.clone())), |key| from_dotenv(&text, key, folder))
                    }),
                    "it must be a text file; its path is relative to the stack file".into(),
                )
            }
            SecretSource::Command(words) if commands == Commands::Run => {
                (words.span, from_command(words, folder).map(without_line_end), "run it by hand to see why".into())
            }
            SecretSource::Command(_) | SecretSource::Generate { .. } => continue,
        };
        let checked = read.and_then(|text| match text {
            // A CI system gives an empty variable for a secret that it does not have.
            _ if text.is_empty() => Err(io::Error::new(io::ErrorKind::NotFound, "it is empty")),
            _ if text.contains('\0') => Err(io::Error::other("it holds a NUL byte; encode it as base64")),
            _ => Ok(text),
        });
        match checked {
            Ok(text) => drop(secrets.insert(name.to_string(), Some(text.into()))),
            Err(error) if entry.optional && error.kind() == io::ErrorKind::NotFound => {
                drop(secrets.insert(name.to_string(), None))
            }
            Err(error) => {
                let message = format!("the secret {:?} is missing: {error}", name.as_str());
                problems.push(Problem::new(span, message).hint(hint));
            }
        }
    }
    secrets
}

/// The files that secrets are read from in any of `stacks`.
pub fn secret_files<'a>(stacks: impl IntoIterator<Item = &'a Stack>) -> Vec<String> {
    let sources = stacks.into_iter().flat_map(|stack| stack.entries.secrets.values()).map(|entry| &entry.source);
    let mut files: Vec<_> = sources
        .filter_map(|source| if let SecretSource::File(path) = source { Some(path.value.clone()) } else { None })
        .collect();
    files.sort();
    files.dedup();
    files
}

/// As for Compose, its values may refer to the shell's variables, and to those of the folder's own `.env`.
fn from_dotenv(text: &str, key: &str, folder: &Path) -> io::Result<String> {
    let usual =
        crate::read_text(&folder.join(".env"), MOST_BYTES).ok().filter(|usual| usual != text).unwrap_or_default();
    let usual: BTreeMap<_, _> =
        shipway_dotenv::parse(&usual, &mut |name| std::env::var(name).ok()).into_iter().flatten().collect();
    let all = shipway_dotenv::parse(text, &mut |name| std::env::var(name).ok().or_else(|| usual.get(name).cloned()))
        .map_err(|(line, why)| io::Error::other(format!("line {line}: {why}")))?;
    all.into_iter()
        .rfind(|(name, _)| name == key)
        .map(|(_, value)| value)
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("its file has no {key}")))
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
    match text.transpose()?.unwrap_or_default() {
        text if text.len() as u64 > MOST_BYTES => Err(io::Error::other(format!("{program} printed more than 1 MiB"))),
        _ if !status.success() => Err(io::Error::other(format!("{program} failed ({status})"))),
        text => Ok(text),
    }
}

/// Editors and programs end a one-line value with a line break that is no part of it. Longer text, such as a key, keeps it.
fn without_line_end(text: String) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains('\n') { text } else { line }.to_owned()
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
