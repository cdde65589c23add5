//! Runs a provider's step as a program on this machine.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use futures::{FutureExt, StreamExt};
use shipway_exec::{Ended, Error, OneOffCall, REQUEST_VARIABLE, RESULT_LIMIT, RESULT_VARIABLE, Result, ResultExt, Run};
use shipway_schema::Tree;
use shipway_schema::spec::STEP_FILES_FOLDER;

use crate::lines::Tail;
use crate::tether::{Tether, printed_by};

pub(crate) async fn run_step(call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
    // Only its owner can enter it.
    let folder = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()
        .cannot("make a folder for a step")?;
    let [request, result, files] = ["request.json", "result.json", "files"].map(|name| folder.path().join(name));
    for (below, file) in call.container.files.get(STEP_FILES_FOLDER).map(Tree::files).unwrap_or_default() {
        let (path, blob) = (files.join(below), run.file(&file.digest)?);
        std::fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| std::fs::write(&path, &blob.0))
            .cannot("write a step's files")?;
    }
    let moved = |text: &str| text.replace(STEP_FILES_FOLDER, &files.to_string_lossy());
    std::fs::write(&request, moved(call.request)).cannot("write a step's request")?;

    let words: Vec<_> = call.container.entrypoint.iter().flatten().map(|word| moved(word.expose())).collect();
    let program = words
        .first()
        .map(|first| if first.contains('/') { run.folder().join(first) } else { first.into() })
        .unwrap_or_default();
    let mut command = tokio::process::Command::new(&program);
    command
        .args(words.iter().skip(1))
        .current_dir(run.folder())
        .envs(call.container.env.iter().map(|(name, value)| (name, moved(value.expose()))));
    command.env(REQUEST_VARIABLE, request).env(RESULT_VARIABLE, &result);
    let started = Tether::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let (mut child, tether) = started
        .cannot(format!("run {} for {}", program.display(), call.title))
        .map_err(|error| error.hint("a local step runs in the stack's folder"))?;

    run.release_slot();
    run.progress("running");

    let (mut printed, mut tail) = (printed_by(&mut child), Tail::default());
    let follow = async {
        while let Some(line) = printed.next().await {
            (call.log)(&line);
            tail.push(line);
        }
    };
    let exit = async {
        let status = child.wait().await;
        drop(tether);
        status
    };
    let ended =
        run.interruptible(tokio::time::timeout(call.timeout, async { tokio::join!(exit, follow).0 }).map(Ok)).await?;
    let ending = match ended.map(|status| status.cannot(format!("wait for {}", call.title))) {
        Ok(Ok(status)) if status.success() => Ok(tail.lines()),
        Ok(status) => Err(Error::failed(match status?.code() {
            Some(code) => format!("{} exited with code {code}", call.title),
            None => format!("{} was ended by a signal", call.title),
        })),
        Err(_) => {
            Err(Error::failed(format!("{} did not complete within {} s", call.title, call.timeout.as_secs_f64()))
                .hint("if it is only slow, raise its `timeout`"))
        }
    };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(result).and_then(|file| file.take(RESULT_LIMIT as u64 + 1).read_to_end(&mut bytes));
    Ok(Ended {
        output: Vec::new(),
        ending: ending.map_err(|error| error.with_log(tail.lines())),
        result: read.ok().map(|_| bytes),
    })
}
