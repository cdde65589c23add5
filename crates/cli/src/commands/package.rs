//! `package`.

use std::process::ExitCode;

use serde_json::json;
use shipway_engine::{Failure, PackageOptions, Project, Pull, Request, Targets, copy_package, push_package};
use shipway_schema::package::Resolution;

use super::Outcome;
use crate::args::PackageCommand;
use crate::terminal::{plain, print, say, table};
use crate::watch::Watch;

pub(super) async fn run(request: &Request, targets: &Targets, command: PackageCommand, watch: Watch) -> Outcome {
    match command {
        PackageCommand::Push { folder, to, platform } => {
            let (digest, notes) = watch
                .show(async |settings, _| push_package(request, targets, &folder, &to, &platform, settings).await)
                .await?;
            notes.iter().for_each(|note| say(format!("note: {}", plain(note))));
            print(format_args!("{to}@{digest}"));
        }
        PackageCommand::Copy { from, to } => print(format_args!("{to}@{}", copy_package(request, &from, &to).await?)),
        PackageCommand::Resolve { json } => resolve(request, targets, json)?,
        PackageCommand::Update => resolve(
            &Request { packages: PackageOptions { pull: Pull::Always, ..request.packages.clone() }, ..request.clone() },
            targets,
            false,
        )?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Lists them in the order in which they are deployed.
fn resolve(request: &Request, targets: &Targets, json: bool) -> Result<(), Failure> {
    let resolved = Project::resolve(request, targets)?;
    let row = |package: &Resolution| {
        let variant = package
            .variant
            .iter()
            .chain(package.variant_digest.iter().filter(|digest| Some(*digest) != package.digest.as_ref()))
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let cells = [
            package.name.to_string(),
            package.version.clone().unwrap_or_default(),
            package.digest.clone().unwrap_or(package.from.clone()),
            variant,
            package.skipped.as_ref().map(|why| format!("skipped, since {why}")).unwrap_or_default(),
        ];
        cells.iter().map(|cell| plain(cell).into_owned()).collect()
    };
    if json {
        print(format_args!("{:#}", json!(resolved)));
    } else {
        table(&resolved.iter().map(row).collect::<Vec<_>>()).into_iter().for_each(print);
    }
    Ok(())
}
