//! Green means serving, and a failure shows its cause.

use crate::{App, Site, eventually};

pub fn job_runs_once_per_change(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
jobs:
  greet: { <<: *box, command: [sh, -c, 'echo "said $WORD"'], env: { WORD: one } }
  by-hand: { <<: *box, manual: true, command: [echo, by request] }
"#,
    );
    app.up().says("said one").never_says("by request");
    app.up().never_says("said one");
    app.edit("WORD: one", "WORD: two");
    assert_eq!(app.changes(), ["run jobs.greet"]);
    app.up().says("said two");
    for _ in 0..2 {
        app.ok("up by-hand").says("by request");
    }
    app.ok("status").says("job greet completed");
    app.ok("logs greet").says("said two").never_says("said one");
    app.destroy();
}

pub fn failed_job_blocks_its_dependants(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
jobs: { migrate: { <<: *box, command: [sh, -c, "echo no such column; exit 4"] } }
services:
  api: { <<: *web, requires: [jobs.migrate] }
  other: *web
"#,
    );
    app.run("up")
        .exits(1)
        .says("job \"migrate\" exited with code 4")
        .says("│ no such column")
        .says("Skipped: service api");
    assert_eq!((app.instances("api").len(), app.instances("other").len()), (0, 1));
    app.run("up").exits(1).says("exited with code 4");
    app.edit("exit 4", "exit 0");
    app.up();
    assert_eq!(app.instances("api").len(), 1);
}

pub fn slow_start_is_waited_for(site: &dyn Site) {
    let app = App::new(
        site,
        r##"
services:
  late: { <<: *web, ports: { http: { port: 8080, publish: 0 } }, env: { BEFORE: sleep 3 } }
  warming:
    <<: *web
    ready: { http: /cgi-bin/health }
    mounts: { /etc/health: { text: "#!/bin/sh\n[ -e /tmp/warm ] && echo 'Status: 200 OK' || echo 'Status: 503 Busy'; echo" } }
    env: { BEFORE: "mkdir -p /tmp/www/cgi-bin; cp /etc/health /tmp/www/cgi-bin; chmod +x /tmp/www/cgi-bin/*; (sleep 3; touch /tmp/warm) &" }
jobs:
  client:
    <<: *box
    requires: [services.late, services.warming]
    command: [wget, -qO-, "late:8080", "warming:8080/cgi-bin/health"]
"##,
    );
    app.up().says("client │ 1");
}

pub fn dependant_reaches_the_new_version_at_its_first_try(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
x-version: &version { VERSION: v1 }
services:
  api: { <<: *web, env: *version }
jobs:
  client: { <<: *box, requires: [services.api], env: *version, command: [wget, -qO-, "api:8080"] }
"#,
    );
    app.up().says("client │ v1");
    for (old, new) in [("v1", "v2"), ("v2", "v3")] {
        app.edit(&format!("VERSION: {old}"), &format!("VERSION: {new}"));
        app.up().says(&format!("client │ {new}"));
    }
}

pub fn probe_that_never_passes_times_out_with_its_answer(site: &dyn Site) {
    let app = App::new(
        site,
        "services: { web: { <<: *web, ready: { http: /missing }, timeout: 12s, env: { BEFORE: echo begun } } }",
    );
    app.run("up").exits(1).says("service \"web\" was not ready within 12 s").says("404").says("│ begun");
    app.run("plan --exit-code").exits(3);
}

pub fn missing_image_fails_with_its_name(site: &dyn Site) {
    let app = App::new(site, "services: { web: { image: 'busybox:no-such-tag' } }");
    app.run("up").exits(1).says("busybox:no-such-tag").never_says("within");
    app.destroy();
}

pub fn app_that_exits_until_its_peer_is_up_deploys(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
services:
  db: { <<: *web, env: { BEFORE: sleep 9 } }
  api: { <<: *web, env: { BEFORE: "timeout 3 wget -qO- db:8080 || { echo no database; exit 1; }" } }
"#,
    );
    app.up().says("no database");
}

pub fn each_of_many_crashes_shows_its_first_words(site: &dyn Site) {
    // So many starts at once keep the target busy while the first lines are written.
    let service = |at| format!("\n  s{at}: {{ <<: *web, env: {{ BEFORE: 'echo words of {at}.; exit 3' }} }}");
    let app = App::new(site, &format!("services:{}", (0..8).map(service).collect::<String>()));
    (0..8).fold(app.run("up").exits(1), |failed, at| failed.says(&format!("│ words of {at}.")));
}

pub fn crashing_sidecar_fails_the_deploy(site: &dyn Site) {
    let app = App::new(
        site,
        "services: { web: { <<: *web, sidecars: { side: { <<: *box, command: [sh, -c, 'echo boom; exit 3'] } } } }",
    );
    app.run("up").exits(1).says("\"side\" of service \"web\" exited with code 3").says("│ boom");
}

pub fn crash_loop_fails_every_deploy_until_it_is_mended(site: &dyn Site) {
    // It answers for 6 s each time, which is long enough to pass for ready.
    let dies = "echo started >>/data/starts; [ -e /data/mended ] || { sleep 6; kill 1; } &";
    let app = App::new(
        site,
        &format!(
            "volumes: {{ files: {{}} }}
x-data: &data {{ /data: {{ volume: files }} }}
services:
  web: {{ <<: *web, mounts: *data, env: {{ BEFORE: '{dies}' }} }}
  other: {{ <<: *web, mounts: *data }}"
        ),
    );
    app.run("up");
    eventually("it has crashed twice", || app.shell("other", "wc -l </data/starts").parse::<u32>().unwrap() > 2);
    for _ in 0..3 {
        app.run("up").exits(1).says("service \"web\"").never_says("within");
    }
    app.shell("other", "touch /data/mended");
    app.up();
    assert_eq!(app.shell("other", "wget -qO- web:8080"), "1");
}

pub fn service_that_dies_later_in_the_run_fails_it(site: &dyn Site) {
    let app = App::new(
        site,
        "services: { web: *web }\njobs: { slow: { <<: *box, requires: [services.web], command: [sh, -c, 'echo begun; sleep 8'] } }",
    );
    let mut run = app.start("up");
    run.awaits("│ begun");
    site.remove_service(&app.owner(), "web");
    run.finish().exits(1).says("service \"web\" was ready earlier");
    app.up().never_says("│ begun");
}
