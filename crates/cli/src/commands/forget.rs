//! `forget`.

use shipway_engine::{Deployed, Failure, Targets};
use shipway_project::{Located, Request};
use shipway_schema::DeleteData;

use crate::diagnostics::list;
use crate::terminal::{plain, say};

pub(super) async fn forget(
    request: &Request,
    targets: &Targets,
    entries: Vec<String>,
    delete_data: bool,
) -> Result<(), Failure> {
    let located = Located::find(request, targets).await?;
    let mut deployed = Deployed::open(&located.location, targets).await?;
    let delete_data = if delete_data { DeleteData::Only(entries.clone()) } else { DeleteData::Nothing };
    let desired = located.down(&deployed.state, delete_data);
    shipway_engine::forget(&mut deployed, &desired, &entries).await?;
    say(format!("Forgot {}. Nothing was removed from the target.", plain(&list(&entries))));
    Ok(())
}
