//! Checks a package before anyone has given its parameters their values.

use std::collections::BTreeMap;
use std::sync::Arc;

use shipway_engine::{Failure, Targets};
use shipway_exec::Connection;
use shipway_project::{Blueprint, Draft, Reading, Request, draft};
use shipway_schema::package::Packages;
use shipway_schema::{Deployment, Mistake, Name, Span, Template};
use shipway_stackfile::Selection;

/// What each parameter with no default is while its package is checked and packed.
pub(crate) const STAND_IN: &str = "not-set-yet";
const OTHER_STAND_IN: &str = "still-not-set";

/// The package alone, without those that it builds on.
pub(crate) async fn read_as_package(
    mut request: Request,
    targets: &Targets,
    text: &str,
) -> Result<(Connection, Blueprint), Failure> {
    request.packages.accept_first = true;
    let unset = unset_parameters(text, targets);
    let mut read = with_stand_ins(&request, targets, &unset, STAND_IN).await?;
    // Its manifests are for the targets that take them, and a secret parameter gets its reference from its user.
    read.problems.retain(|problem| !matches!(problem.mistake, Mistake::NeedsCluster | Mistake::SecretAsText));
    if !read.problems.is_empty() && !unset.is_empty() {
        // A problem that is not the same with another stand-in is the stand-in's, and not the package's.
        let other = with_stand_ins(&request, targets, &unset, OTHER_STAND_IN).await?;
        read.problems.retain(|problem| other.problems.contains(problem));
    }
    let project = read.finish()?;
    let mut blueprint = Arc::unwrap_or_clone(project.blueprint);
    blueprint.packages = Packages::NONE;
    blueprint.folder.manifests.retain(|entry, _| entry.package().is_none());
    Ok((project.location.connection, blueprint))
}

fn as_package(parameters: BTreeMap<String, Template>) -> Option<(Name, BTreeMap<String, Template>)> {
    Name::closest(Deployment::DEFAULT_ENVIRONMENT).map(|environment| (environment, parameters))
}

async fn with_stand_ins(request: &Request, targets: &Targets, unset: &[String], value: &str) -> Result<Draft, Failure> {
    let mut request = request.clone();
    let parameters = unset.iter().map(|name| (name.clone(), Template::text(value, Span::default())));
    request.selection.as_package = as_package(parameters.collect());
    draft(&request, targets, Reading::NoSecrets).await
}

fn unset_parameters(text: &str, targets: &Targets) -> Vec<String> {
    let selection = Selection { as_package: as_package(BTreeMap::new()), ..Selection::default() };
    let problems = shipway_stackfile::parse("", text, &selection, targets.profiles()).problems;
    let name = |mistake| match mistake {
        Mistake::UnsetParameter(name) => Some(name.into()),
        _ => None,
    };
    problems.into_iter().filter_map(|problem| name(problem.mistake)).collect()
}
