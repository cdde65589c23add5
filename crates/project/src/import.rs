//! Writes down the stack that a Compose file comes to.

use std::path::PathBuf;

use shipway_engine::{Failure, Note, Targets};
use shipway_exec::Error;
use shipway_schema::{Json, Problem};
use shipway_stackfile::{Commands, FILE_NAMES, read_secrets};

use crate::source::{Found, Source, Translated, translate};
use crate::{Reading, Request, load};

/// The stack file that plans what a Compose file does.
pub struct Imported {
    pub stack: Json,
    pub path: PathBuf,
    /// What does not carry over.
    pub notes: Vec<Note>,
}

pub async fn import(request: &Request, targets: &Targets) -> Result<Imported, Failure> {
    let Source::Compose(files) = Source::of(request) else {
        return Err(Error::refused("that is not a Compose file").hint("name one, such as compose.yaml").into());
    };
    let notes = load(request, targets, Reading::NoSecrets).await?.notes();
    let Translated { found, stack, exposures: mut problems } = translate(&files, request, &request.selection, targets);
    let Found { loaded, folder, .. } = found;

    let read_back = |stack| read_secrets(stack, &folder, Commands::Skip, &|_| None, &mut Vec::new());
    let read_back = loaded.stack.as_ref().map(read_back).unwrap_or_default();
    for (name, _) in loaded.secrets.iter().filter(|(name, secret)| read_back.get(*name) != Some(secret)) {
        let problem = Problem::unplaced(format!("a stack file would read another value for the secret {name}"));
        problems.push(problem.hint("give it a line of its own in a .env file, with nothing in it from a third file"));
    }
    if !problems.is_empty() {
        return Err(Failure::Input(problems, loaded.sources));
    }
    Ok(Imported { stack, path: folder.join(FILE_NAMES[0]), notes })
}
