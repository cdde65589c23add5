//! What holds on both targets when someone, or the network, gets in the way.

use std::time::Duration;

use shipway_conformance::App;
use shipway_conformance::scenarios::jobs::MIGRATION;

use crate::hands::{Hands, Meddling};

fn stopped_paused_or_edited_service_is_drift(site: &dyn Hands) {
    let app = App::new(site, "services: { client: *web, web: { <<: *web, env: { VERSION: v0 } } }");
    app.up();
    for how in [Meddling::Stop, Meddling::Edit] {
        site.meddle(&app, "web", how);
        assert_eq!(app.changes(), ["update services.web"], "{how:?}");
        app.up();
        assert_eq!(app.shell("client", "wget -qO- web:8080"), "v0");
    }
    site.meddle(&app, "web", Meddling::Pause);
    app.edit("VERSION: v0", "VERSION: v1");
    app.up();
    assert_eq!(app.shell("client", "wget -qO- web:8080"), "v1");
}

fn removal_that_stops_halfway_keeps_the_passwords_of_what_is_left(site: &dyn Hands) {
    let app = App::new(
        site,
        r#"
resources: { orders: { class: postgres.database } }
x-psql: &psql { image: "postgres:17", env: { URL: "${resources.orders.url}" } }
jobs:
  seed: { <<: *psql, entrypoint: [sh, -c, 'psql "$URL" -c "CREATE TABLE seeds AS SELECT 1"'] }
services:
  client: { <<: [*psql, *web], entrypoint: [], requires: [jobs.seed] }
"#,
    );
    app.up();
    let url = app.output("resources.orders.url");
    let release = site.hold_volume(&app, "postgres-data");
    let stopped = app.run("down --delete-data --timeout 20s");
    release();
    stopped.exits(1).says("postgres-data");
    app.up();
    assert_eq!(
        (app.output("resources.orders.url"), app.shell("client", "psql -tA \"$URL\" -c 'TABLE seeds'")),
        (url, "1".into())
    );
    app.destroy();
}

fn job_outlives_a_dropped_connection(site: &dyn Hands) {
    let mut app = App::new(site, &MIGRATION.replace("TAKES: 8", "TAKES: 10"));
    let link = site.link(&mut app);
    let mut run = app.start("up");
    run.awaits("│ begin one");
    link.cut_for(Duration::ZERO);
    std::thread::sleep(Duration::from_secs(1));
    link.cut_for(Duration::from_secs(2));
    run.finish().exits(0);
    assert_eq!(app.shell("reader", "cat /data/log"), "begin one\nend one");

    // The connection comes back only when the job's timeout has passed, and the job has ended within it.
    app.edit("STEP: one, SECONDS_IT_TAKES: 10 }", "STEP: two, SECONDS_IT_TAKES: 3 }\n    timeout: 10s");
    let mut run = app.start("up");
    run.awaits("│ begin two");
    link.cut_for(Duration::from_secs(12));
    run.finish();
    app.up();
    assert_eq!(app.shell("reader", "cat /data/log"), "begin one\nend one\nbegin two\nend two");
}

on_both_targets! {
    stopped_paused_or_edited_service_is_drift
    removal_that_stops_halfway_keeps_the_passwords_of_what_is_left
    job_outlives_a_dropped_connection
}
