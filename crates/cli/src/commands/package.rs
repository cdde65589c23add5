//! `package`.

use serde_json::json;
use shipway_engine::{Failure, Targets};
use shipway_project::{Pull, Request, resolve_packages};
use shipway_publish::push_package;
use shipway_schema::package::Resolution;

use crate::args::PackageCommand;
use crate::terminal::{plain, print, print_table, say};
use crate::watch::Watch;

pub(super) async fn run(
    request: &Request,
    targets: &Targets,
    command: PackageCommand,
    watch: Watch,
) -> Result<(), Failure> {
    match command {
        PackageCommand::Push { folder, to, platform } => {
            let pushed = watch
                .show(async |settings, _| push_package(request, targets, &folder, &to, &platform, settings).await)
                .await?;
            for note in &pushed.notes {
                say(format!("note: {}", plain(note)));
            }
            print(format_args!("{to}@{}", pushed.digest));
        }
        PackageCommand::Copy { from, to } => {
            let digest = shipway_package::copy(&request.fetcher(None)?, &from, &to).await?;
            print(format_args!("{to}@{digest}"));
        }
        PackageCommand::Resolve { json } => resolve(request, targets, json).await?,
        PackageCommand::Update => {
            let mut request = request.clone();
            request.packages.pull = Pull::Always;
            resolve(&request, targets, false).await?;
        }
    }
    Ok(())
}

/// Lists them in the order in which they are deployed.
async fn resolve(request: &Request, targets: &Targets, json: bool) -> Result<(), Failure> {
    let resolved = resolve_packages(request, targets).await?;
    if json {
        print(format_args!("{:#}", json!(resolved)));
    } else {
        print_table(&resolved.iter().map(row).collect::<Vec<_>>());
    }
    Ok(())
}

fn row(package: &Resolution) -> Vec<String> {
    let mut variant = Vec::from_iter(package.variant.as_deref());
    if package.variant_digest != package.digest {
        variant.extend(package.variant_digest.as_deref());
    }
    let cells = [
        package.name.to_string(),
        package.version.clone().unwrap_or_default(),
        package.digest.clone().unwrap_or(package.from.clone()),
        variant.join(" "),
        package.skipped.as_ref().map(|why| format!("skipped, since {why}")).unwrap_or_default(),
    ];
    cells.iter().map(|cell| plain(cell).into_owned()).collect()
}
