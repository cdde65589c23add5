//! Only its own timeout ends a running job.

use crate::{App, Site};

pub fn timed_out_job_is_never_taken_for_done(site: &dyn Site) {
    let app = App::new(
        site,
        "jobs: { slow: { <<: *box, timeout: 5s, command: [sh, -c, \"trap 'exit 0' TERM; sleep 1000 & wait\"] } }",
    );
    for _ in 0..2 {
        app.run("up").exits(1).says("did not complete within 5 s");
    }
}

/// A job that writes down when it begins and ends, and a service that can read that.
pub const MIGRATION: &str = r#"
volumes: { files: {} }
jobs:
  migrate:
    <<: *box
    command:
      - sh
      - -c
      - trap 'exit 1' TERM; echo begin $STEP | tee -a /data/log; sleep $SECONDS_IT_TAKES & wait; echo end $STEP >>/data/log
    env: { STEP: one, SECONDS_IT_TAKES: 8 }
    mounts: { /data: { volume: files } }
services:
  reader: { <<: *web, requires: [jobs.migrate], mounts: { /data: { volume: files } } }
"#;

fn interrupt(app: &App<'_>, once_it_says: &str) {
    let mut run = app.start("up");
    run.awaits(once_it_says);
    run.signal("INT");
    run.finish().exits(1).says("goes on in the");
}

pub fn running_job_outlives_an_edit_and_down(site: &dyn Site) {
    let app = App::new(site, MIGRATION);
    interrupt(&app, "│ begin one");
    app.edit("STEP: one", "STEP: two");
    interrupt(&app, "│ begin two");
    app.ok("down");
    app.edit("STEP: two, SECONDS_IT_TAKES: 8", "STEP: three, SECONDS_IT_TAKES: 0");
    app.up();
    assert_eq!(app.shell("reader", "cat /data/log"), "begin one\nend one\nbegin two\nend two\nbegin three\nend three");
}

pub fn job_that_ends_during_down_does_not_run_again(site: &dyn Site) {
    let app = App::new(site, &MIGRATION.replace("TAKES: 8", "TAKES: 4"));
    interrupt(&app, "│ begin one");
    app.ok("down");
    app.up();
    assert_eq!(app.shell("reader", "cat /data/log"), "begin one\nend one");
}

pub fn earlier_job_is_ended_by_its_own_timeout(site: &dyn Site) {
    let app = App::new(site, &MIGRATION.replace("TAKES: 8 }", "TAKES: 1000 }\n    timeout: 15s\n    stopTimeout: 0s"));
    interrupt(&app, "│ begin one");
    app.edit("STEP: one, SECONDS_IT_TAKES: 1000 }\n    timeout: 15s", "STEP: two, SECONDS_IT_TAKES: 0 }");
    app.up().says("did not complete within 15 s");
    assert_eq!(app.shell("reader", "cat /data/log"), "begin one\nbegin two\nend two");
}
