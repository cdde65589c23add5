//! `init` and `import`: start a stack file that deploys as it is.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use shipway_engine::{Failure, Targets};
use shipway_exec::{Error, ResultExt};
use shipway_project::{FILE_NAMES, Imported, Request};
use shipway_schema::Name;

use crate::diagnostics::say_notes;
use crate::terminal::{plain, say};

pub(super) fn init(request: &Request) -> Result<(), Failure> {
    let path = match &request.file {
        Some(file) if !file.is_dir() => file.clone(),
        folder => {
            let paths = FILE_NAMES.map(|name| folder.clone().unwrap_or_default().join(name));
            paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]).clone()
        }
    };
    if path.exists() {
        return Err(Error::refused(format!("{} exists already", path.display()))
            .hint("`shipway check` validates it")
            .into());
    }
    let folder: PathBuf =
        std::path::absolute(&path).cannot("find the current folder")?.parent().map(Path::to_owned).unwrap_or_default();
    let from_folder = || Name::closest(&folder.file_name()?.to_string_lossy());
    let name =
        request.selection.name.clone().or_else(from_folder).map_or_else(|| "app".to_owned(), |name| name.to_string());
    let text = template(&name, std::fs::read_to_string(folder.join("Dockerfile")).ok().as_deref());
    create(&path, &text)
}

fn create(path: &Path, text: &str) -> Result<(), Failure> {
    std::fs::File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .cannot(format_args!("write {}", path.display()))?;
    say(format!("Wrote {}. Deploy it with `shipway up`.", plain(&path.display().to_string())));
    Ok(())
}

pub(super) async fn import(request: &Request, targets: &Targets, files: Vec<PathBuf>) -> Result<(), Failure> {
    let request =
        Request { file: files.first().cloned(), more_files: files.into_iter().skip(1).collect(), ..request.clone() };
    let Imported { stack, path, notes } = shipway_project::import(&request, targets).await?;
    if path.exists() {
        return Err(Error::refused(format!("{} exists already", path.display())).hint("move it away first").into());
    }
    let sections = ["name", "secrets", "volumes", "jobs", "services"].into_iter().filter(|key| !stack[key].is_null());
    let sections = sections
        .map(|key| serde_saphyr::to_string(&json!({ key: stack[key] })))
        .collect::<Result<Vec<_>, _>>()
        .cannot("write YAML")?;
    say_notes(&notes);
    create(&path, &sections.join("\n"))
}

fn template(name: &str, dockerfile: Option<&str>) -> String {
    let mut exposed = dockerfile.into_iter().flat_map(str::lines).filter_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| word.eq_ignore_ascii_case("expose"))?;
        words.next()?.trim_end_matches("/tcp").parse::<u16>().ok().filter(|port| *port > 0)
    });
    let ports = |port| format!("ports:\n      http: {{ port: {port}, publish: 8080 }}");
    let (source, ports) = match (dockerfile, exposed.next_back()) {
        (None, _) => ("image: nginx:1.27", ports(80)),
        (Some(_), Some(port)) => ("build: .", ports(port)),
        (Some(_), None) => ("build: .", "# ports: { http: { port: 8080, publish: 8080 } }".to_owned()),
    };
    let name = if name == "null" { "\"null\"" } else { name };
    format!(
        "name: {name}

services:
  web:
    {source}
    {ports}
    # ready: {{ http: /healthz }}
    # env:
    #   DATABASE_URL: ${{resources.db.url}}

# resources:
#   db: {{ class: postgres.database }}
"
    )
}
