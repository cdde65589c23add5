//! The plans and refusals of one deployment's life, as snapshots.

use insta::assert_snapshot;
use shipway_engine::{Failure, Summary};
use shipway_schema::{DeleteData, Detail, Goal};

use crate::checkout::{Checkout, errors};

const SHOP: &str = "
secrets: { session: { generate: {} } }
volumes: { uploads: {} }
resources: { orders: { class: postgres.database } }
jobs: { migrate: { image: api, uses: [orders] } }
services:
  api:
    image: api
    uses: [orders]
    requires: [jobs.migrate]
    env: { SESSION: '${secrets.session}' }
    mounts: { /uploads: { volume: uploads } }
";

fn deployed() -> Checkout {
    let mut checkout = Checkout::new();
    checkout.up(SHOP).unwrap();
    checkout
}

fn plan(result: Result<Summary, Failure>) -> String {
    let summary = result.unwrap();
    let mut text = String::new();
    for line in &summary.lines {
        let told = format!("{:?} {}: {}", line.action, line.description, Detail::join(&line.details, "; "));
        text += told.trim_end_matches(": ");
        text += "\n";
    }
    for (note, about) in &summary.notes {
        text += &format!("note on {}: {note}\n", about.join(", "));
    }
    text + &format!("{} unchanged", summary.unchanged)
}

#[test]
fn a_first_deploy_lists_each_entry_once_in_the_order_in_which_they_start() {
    assert_snapshot!(plan(Checkout::new().up(SHOP)), @r#"
    Create image api
    Create image postgres:17
    Create network
    Create secret session
    Create volume uploads
    Create resource postgres: postgres.cluster
    Create resource orders: postgres.database
    Create job migrate
    Create service api
    0 unchanged
    "#);
}

#[test]
fn what_leaves_the_file_is_removed_unless_it_holds_data() {
    assert_snapshot!(plan(deployed().up("services: { web: { image: web } }")), @r#"
    Create image web
    Create service web
    Remove service api
    Remove job migrate
    Keep resource orders: no longer declared; kept. Remove it with --delete-data
    Keep resource postgres: no longer declared; kept. Remove it with --delete-data
    Keep volume uploads: no longer declared; kept. Remove it with --delete-data
    Keep secret session: no longer declared; kept. Remove it with --delete-data
    0 unchanged
    "#);
}

#[test]
fn down_keeps_data_and_the_next_up_brings_it_back() {
    let mut checkout = deployed();
    assert_snapshot!(plan(checkout.down(DeleteData::Nothing)), @r#"
    Remove service api
    Remove job migrate
    Keep resource orders: kept, with its data
    Keep resource postgres: kept, with its data
    Keep volume uploads: kept, with its data
    Keep secret session: kept, with its data
    0 unchanged
    "#);
    assert_snapshot!(plan(checkout.up(SHOP)), @r#"
    Create image api
    Create image postgres:17
    Create network
    Create secret session: returns with its kept data
    Create volume uploads: returns with its kept data
    Create resource postgres: returns with its kept data
    Create resource orders: returns
    MayChange job migrate: may change, by a value that only the deploy will tell
    Create service api
    0 unchanged
    "#);
}

#[test]
fn down_with_the_flag_says_what_it_deletes() {
    assert_snapshot!(plan(deployed().down(DeleteData::All)), @r#"
    Remove service api
    Remove job migrate
    Destroy resource orders: deleted with its data
    Destroy resource postgres: deleted with its data
    Destroy volume uploads: deleted with its data
    Destroy secret session: deleted with its data
    0 unchanged
    "#);
}

#[test]
fn a_misspelled_was_beside_a_deletion_is_refused() {
    let renamed =
        SHOP.replace("{ uploads: {} }", "{ files: { was: upload } }").replace("volume: uploads", "volume: files");
    let goal = Goal { delete_data: DeleteData::All, ..Goal::default() };
    assert_snapshot!(errors(deployed().up_with(&renamed, &goal)), @r#"
    volumes.files was volumes.upload, which is not deployed, while volumes.uploads would be deleted
      hint: correct `was`, or leave out --delete-data
    "#);
}

#[test]
fn protected_data_is_not_deleted() {
    let mut checkout = deployed();
    checkout.up(&SHOP.replace("uploads: {}", "uploads: { protect: true }")).unwrap();
    assert_snapshot!(errors(checkout.down(DeleteData::All)), @r#"
    volumes.uploads is protected, so its data cannot be deleted
      hint: deploy it without `protect: true` first. To delete other data, name it: --delete-data=KIND.NAME
    "#);
}

#[test]
fn data_without_a_state_is_refused() {
    let mut checkout = deployed();
    checkout.world.pieces.clear();
    let told = errors(checkout.up(SHOP));
    assert!(told.starts_with("the deployment's state is missing, but its data is there"), "{told}");
}
