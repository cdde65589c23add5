//! An update changes what the plan said, and no more.

use crate::{App, Site, eventually};

const TWO_SERVICES: &str = r#"
secrets: { key: { env: KEY }, made: { generate: {} } }
volumes: { files: {} }
jobs: { once: { <<: *box, command: ["true"] } }
services:
  reader: { <<: *web, mounts: { /etc/app.conf: { file: app.conf }, /data: { volume: files } } }
  signer: { <<: *web, env: { KEY: "${secrets.key}", MADE: "${secrets.made}" } }
"#;

fn two_services(site: &dyn Site) -> App<'_> {
    let mut app = App::new(site, TWO_SERVICES);
    app.set("KEY", "first-key");
    app.write("app.conf", "first");
    app
}

pub fn unchanged_up_writes_nothing(site: &dyn Site) {
    let app = two_services(site);
    app.up();
    let before = (app.inventory(), app.instances("reader"), app.instances("signer"));
    app.up().says("No changes").says("revision 1");
    assert_eq!((app.inventory(), app.instances("reader"), app.instances("signer")), before);
}

pub fn new_commit_restarts_nothing(site: &dyn Site) {
    let app = App::new(site, "services: { web: *web }\njobs: { once: { <<: *box, command: [echo, it ran] } }");
    app.git("init -q");
    app.git("add .");
    app.git("commit -qm first");
    app.up();
    let before = app.instances("web");
    assert!(app.shell("web", "cat /shipway/config/buildvcs.json").contains(&app.git("rev-parse HEAD")));
    app.git("commit -qm second --allow-empty");
    app.up().says("buildvcs.json updated in place").never_says("restart").never_says("it ran");
    let revision = app.git("rev-parse HEAD");
    eventually("the file is updated", || app.shell("web", "cat /shipway/config/buildvcs.json").contains(&revision));
    assert_eq!(app.instances("web"), before);
}

pub fn changed_file_or_secret_restarts_exactly_its_consumers(site: &dyn Site) {
    let mut app = two_services(site);
    app.up();
    let reader = app.instances("reader");
    let signer = app.instances("signer");

    app.write("app.conf", "second");
    assert_eq!(app.changes(), ["update services.reader"]);
    app.up().says("mount /etc/app.conf changed");
    assert_eq!(app.shell("reader", "cat /etc/app.conf"), "second");
    assert_ne!(app.instances("reader"), reader);
    assert_eq!(app.instances("signer"), signer);

    let reader = app.instances("reader");
    app.set("KEY", "second-key");
    assert_eq!(app.changes(), ["update services.signer"]);
    app.up().says("env KEY (secret) changed").says("rolling restart");
    assert_eq!(app.shell("signer", "echo $KEY"), "second-key");
    assert_ne!(app.instances("signer"), signer);
    assert_eq!(app.instances("reader"), reader);
}

pub fn crashing_update_leaves_old_version_serving(site: &dyn Site) {
    let app = App::new(site, "services: { client: *web, api: { <<: *web, env: { VERSION: old } } }");
    app.up();
    let before = app.instances("api");
    app.edit("VERSION: old", "BEFORE: 'echo bad setting; exit 3'");
    let failed = app.run("up").exits(1).says("service \"api\" exited with code 3").says("│ bad setting");
    failed.says("The previous version is still serving.").never_says("within");
    assert_eq!(app.shell("client", "wget -qO- api:8080"), "old");
    app.run("plan --exit-code").exits(3);

    app.edit("BEFORE: 'echo bad setting; exit 3'", "VERSION: old");
    app.up();
    assert_eq!(app.instances("api"), before);
}

pub fn good_update_fails_no_request(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
services:
  api: { <<: *web, env: { VERSION: v1, BEFORE: sleep 1 } }
  client:
    <<: *web
    requires: [services.api]
    env: { BEFORE: "while :; do timeout 10 wget -qO- api:8080 || echo failed; usleep 10000; done >/tmp/answers 2>&1 &" }
"#,
    );
    app.up();
    for (old, new) in [("v1", "v2"), ("v2", "v3")] {
        app.edit(&format!("VERSION: {old}"), &format!("VERSION: {new}"));
        app.up().says("rolling restart");
    }
    assert_eq!(app.shell("client", "sleep 1; tail -n 1 /tmp/answers; sort -u /tmp/answers"), "v3\nv1\nv2\nv3");
}

pub fn service_with_a_volume_stops_first_and_comes_back(site: &dyn Site) {
    // The lock is held for as long as the server runs, so a successor that overlapped with it would fail.
    let app = App::new(
        site,
        r#"
volumes: { files: {} }
services:
  store:
    <<: *box
    user: "1234"
    ports: { http: 8080 }
    mounts: { /data: { volume: files } }
    command:
      - sh
      - -c
      - |
        [ $VERSION != bad ] || exit 3
        mkdir /data/lock || { echo overlap >>/data/log; exit 1; }
        trap 'sleep 1; rmdir /data/lock; exit' TERM
        echo $VERSION >>/data/log
        httpd -p 8080 -h /data
        sleep 1000 & wait
    env: { VERSION: one }
"#,
    );
    app.up();
    app.edit("VERSION: one", "VERSION: two");
    app.up().says("stops first: downtime");
    app.edit("VERSION: two", "VERSION: bad");
    app.run("up").exits(1).says("exited with code 3").says("The previous version was started again, and is serving.");
    assert_eq!(app.shell("store", "wget -qO- store:8080/log"), "one\ntwo\ntwo");
}

pub fn failed_rename_leaves_the_old_name_serving_its_data(site: &dyn Site) {
    let store = |name: &str, variables: &str| {
        let service =
            format!("{name}: {{ <<: *store, mounts: {{ /data: {{ volume: files }} }}, env: {{ {variables} }} }}");
        format!("volumes: {{ files: {{}} }}\nservices: {{ client: *web, {service} }}")
    };
    let app = App::new(site, &store("old", "VERSION: one"));
    app.up();
    app.stack(&store("new", "BEFORE: exit 3"));
    app.run("up").exits(1).says("takes over from services.old").says("was started again, and is serving");
    assert_eq!(app.shell("client", "wget -qO- old:8080"), "one");

    // Nothing prunes the old name here, and it must not come back beside the new one.
    app.stack(&store("new", "VERSION: two"));
    app.ok("up new");
    app.stack(&store("new", "BEFORE: exit 3"));
    app.run("up").exits(1).says("was started again, and is serving");
    assert!(app.instances("old").is_empty());
    app.stack(&store("new", "VERSION: two"));
    app.up();
    assert_eq!(app.shell("new", "wget -qO- new:8080; ls /data"), "two\nowner");
    assert!(app.instances("old").is_empty());
}

pub fn removed_service_is_restored(site: &dyn Site) {
    let app = App::new(site, "services: { web: *web, other: *web }");
    app.up();
    let other = app.instances("other");
    site.remove_service(&app.owner(), "web");
    assert_eq!(app.changes(), ["update services.web"]);
    app.up().says("was removed");
    assert_eq!(app.shell("other", "wget -qO- web:8080"), "1");
    assert_eq!(app.instances("other"), other);
}

pub fn replicas_scale_and_dropped_entries_are_pruned(site: &dyn Site) {
    let app = App::new(site, "services:\n  web: { <<: *web, replicas: 1 }\n  legacy: *web");
    app.up();
    let first = app.instances("web");
    app.edit("replicas: 1", "replicas: 3");
    app.edit("  legacy: *web", "");
    // A narrowed run prunes nothing outside its selection.
    app.ok("up web");
    assert_eq!((app.instances("web").len(), app.instances("legacy").len()), (3, 1));
    assert!(app.instances("web").contains(&first[0]));
    app.up().says("- service legacy");
    assert!(app.inventory().keys().all(|name| !name.contains("legacy")));
    app.edit("replicas: 3", "replicas: 2");
    app.up();
    app.ok("status").says("service web running 2/2");
}

pub fn changed_build_is_deployed(site: &dyn Site) {
    let mut app = App::new(
        site,
        "services: { web: { build: { context: app, target: run, args: { WORD: built } }, command: *serve, ports: { http: 8080 } } }",
    );
    let dockerfile = "FROM busybox:1.37 AS run\nARG WORD\nCOPY . /app\nRUN echo $WORD >/word\n\nFROM run\nRUN false\n";
    app.write("app/Dockerfile", dockerfile);
    app.write("app/.dockerignore", "*.log\n");
    app.write("app/code", "first");
    app.up();
    app.write("app/debug.log", "noise");
    app.change_checkout();
    app.ok("plan --exit-code");
    app.write("app/code", "again");
    app.up();
    assert_eq!(app.shell("web", "cat /word /app/code; ls /app/*.log || true"), "built\nagain");

    app.write("app/Dockerfile", dockerfile.replace("RUN echo", "RUN echo does not compile && exit 9 && echo"));
    app.run("up").exits(1).says("does not compile").says("Skipped: service web");
    assert_eq!(app.shell("web", "cat /word"), "built");
    app.destroy();
}
