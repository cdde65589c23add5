//! `controller install`.

use std::time::Instant;

use shipway_engine::{Deployed, Failure, Targets};
use shipway_project::Request;
use shipway_schema::Goal;

use super::deploy::{carry_out, conclude};
use crate::watch::Watch;

pub(super) async fn install(
    request: &Request,
    targets: &Targets,
    image: &str,
    pull_secret: Option<&str>,
    watch: Watch,
) -> Result<(), Failure> {
    let began = Instant::now();
    let project = shipway_controller::installation(request, targets, image, pull_secret).await?;
    let mut deployed = Deployed::open(&project.location, targets).await?;
    carry_out(&mut deployed, &project.desired(&Goal::default()), watch).await?;
    conclude(&deployed, "up", began).await
}
