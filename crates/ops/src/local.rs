//! Runs a provider's step as a program on this machine.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::pin::Pin;
use std::process::Stdio;

use futures::{FutureExt, StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process_group};
use shipway_exec::{Error, Result, ResultExt, Run};
use shipway_schema::Tree;
use shipway_schema::spec::STEP_FILES_FOLDER;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use crate::lines::{Tail, lines};
use crate::{RESULT_LIMIT, StepCall, Stepped};

/// Ends all that the step has started, however the step itself ends.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

pub(crate) async fn run_step(call: StepCall<'_>, run: &Run<'_>) -> Result<Stepped> {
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
    std::fs::write(&request, moved(&call.request)).cannot("write a step's request")?;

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
    command.env("SHIPWAY_REQUEST", request).env("SHIPWAY_RESULT", &result).process_group(0).kill_on_drop(true);
    let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = started
        .cannot(format!("run {} for {}", program.display(), call.title))
        .map_err(|error| error.hint("a local step runs in the stack's folder"))?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    run.release_slot();
    run.progress("running");

    let streams: [Option<Pin<Box<dyn AsyncRead + Send>>>; 2] =
        [child.stdout.take().map(|out| Box::pin(out) as _), child.stderr.take().map(|out| Box::pin(out) as _)];
    let printed = streams
        .into_iter()
        .flatten()
        .map(|stream| lines(ReaderStream::new(stream).map(|chunk| chunk.cannot("read a step's output"))).boxed());
    let (mut printed, mut tail) = (stream::select_all(printed.collect::<Vec<_>>()), Tail::default());
    let follow = async {
        while let Some(Ok(line)) = printed.next().await {
            (call.log)(&line);
            tail.push(line);
        }
    };
    let exit = async {
        let status = child.wait().await;
        drop(group);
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
    Ok(Stepped { ending: ending.map_err(|error| error.with_log(tail.lines())), result: read.ok().map(|_| bytes) })
}
