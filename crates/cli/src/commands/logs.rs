//! `logs`.

use console::style;
use futures::TryStreamExt;
use shipway_engine::{Failure, Targets};
use shipway_exec::{Error, LogRequest, Redactor};
use shipway_project::Request;
use shipway_status::workload_names;

use super::open::{open_existing, workload};
use crate::terminal::{is_unread, plain, print};

pub(super) fn masked(line: &str, redactor: &Redactor) -> String {
    plain(&redactor.redact(line)).into_owned()
}

pub(super) async fn logs(request: &Request, targets: &Targets, mut wanted: LogRequest) -> Result<(), Failure> {
    if !wanted.follow && request.file.as_ref().is_some_and(|file| !file.exists()) {
        let error = Error::refused("-f names a stack file, and that one is not there");
        return Err(error.hint("to keep printing new lines, write --follow").into());
    }
    let deployed = open_existing(request, targets).await?;
    wanted.names = wanted.names.iter().map(|name| workload(&deployed, name)).collect::<Result<_, _>>()?;
    let names = if wanted.names.is_empty() {
        workload_names(&deployed.state)
    } else {
        wanted.names.iter().map(String::as_str).collect()
    };
    let width = names.iter().map(|name| name.len()).max().unwrap_or_default();
    // The lines of the one workload that was asked for need no name before them.
    let only = match wanted.names.as_slice() {
        [only] => Some(only.clone()),
        _ => None,
    };

    let redactor = Redactor::default();
    redactor.add_state(&deployed.state);
    let mut lines = deployed.backend.logs(wanted).await?;
    while !is_unread()
        && let Some(line) = lines.try_next().await?
    {
        let text = masked(&line.text, &redactor);
        if only.as_ref() == Some(&line.source) {
            print(text);
        } else {
            print(format_args!("{} {text}", style(format!("{:width$} │", plain(&line.source))).dim()));
        }
    }
    Ok(())
}
