//! Providers through their whole life, and data through renames and replacements.

use super::data::{DATABASE, sql, with_database};
use crate::{App, Site};

/// The code blocks of the provider guide that start so.
fn from_guide(start: &str) -> &'static str {
    // It is a link, so that the crate's package has the text too.
    let guide = include_str!("provider-guide");
    guide.split(start).nth(1).and_then(|rest| rest.split("```").next()).unwrap()
}

pub fn provider_guide_example_ensures_changes_and_deletes(site: &dyn Site) {
    let client = "services:\n  client: { image: postgres:17, entrypoint: [sh, -c, 'trap exit TERM; sleep 1000 & wait'], uses: [events], env: { URL: '${resources.events.url}' } }";
    let stack = format!("{}{client}", from_guide("```yaml\n"));
    let app = App::new(site, &stack);
    app.write("queue.sh", from_guide("```sh\n"));
    app.up().says("+ resource queue-store").says("events │ ensured 4 partitions");
    let partitions = format!("SELECT count(*) FROM partitions WHERE queue = '{}'", app.output("resources.events.name"));
    assert_eq!(sql(&app, &partitions), "4");
    app.up().never_says("ensured");

    app.edit("partitions: 4", "partitions: 6");
    app.up().says("with partitions 4 → 6");
    assert_eq!(sql(&app, &partitions), "6");
    app.ok("up --refresh").says("ensured 6 partitions");
    app.edit("partitions: 6", "partitions: many");
    app.run("up").exits(2).says("integer");

    app.stack(
        &stack
            .replace("events: { class: queue, with: { partitions: 4 } }", "queue-store: { class: postgres.database }")
            .replace("uses: [events], ", "")
            .replace("resources.events", "resources.queue-store"),
    );
    app.up().says("= resource events");
    assert_eq!(sql(&app, &partitions), "6");
    app.ok("up --delete-data=resources.events");
    assert_eq!(sql(&app, &partitions), "0");
}

const SCRIPTED: &str = r#"
classes: { thing: { outputs: { size: integer } } }
secrets: { key: { generate: {} } }
providers:
  scripted:
    class: thing
    ensure: { <<: *box, timeout: 15s, env: { KEY: "${with.key}" }, command: [sh, -c, 'echo "begun with $KEY"; eval "$0"', "${with.script}"] }
    delete: { <<: *box, command: [sh, -c, 'timeout 3 wget -qO- gate:8080/open'] }
"#;

pub fn bad_provider_is_reported_and_leaves_nothing(site: &dyn Site) {
    let cases = [
        ("fails", "exit 7", "exited with code 7"),
        ("hangs", "sleep 1000", "did not complete within 15 s"),
        ("silent", "true", "wrote no result"),
        ("garbled", "echo { >$SHIPWAY_RESULT", "wrote a result that is not JSON"),
        (
            "wrong",
            r#"echo '{"outputs": {"size": "1"}}' >$SHIPWAY_RESULT"#,
            "gave an output \"size\" that is not of type integer",
        ),
        ("huge", "head -c 3000000 /dev/zero >$SHIPWAY_RESULT", "wrote a result of more than 1 MiB"),
    ];
    let resources = cases
        .map(|(name, script, _)| {
            format!("  {name}: {{ class: thing, with: {{ key: '${{secrets.key}}', script: {script:?} }} }}\n")
        })
        .concat();
    let app =
        App::new(site, &format!("{SCRIPTED}resources:\n{resources}services: {{ web: {{ <<: *web, uses: [fails] }} }}"));
    let failed = app.run("up").exits(1).says("│ begun with [secret]").says("Skipped: service web");
    cases.iter().fold(failed, |failed, (name, _, cause)| {
        failed.says(&format!("the ensure step of resource \"{name}\" {cause}"))
    });
    assert!(app.inventory().keys().all(
        |name| !name.contains("step") || !name.to_lowercase().starts_with("pod") && !name.starts_with("container")
    ));
}

pub fn failed_delete_is_tried_again(site: &dyn Site) {
    let thing = r#"resources: { one: { class: thing, with: { key: k, script: "echo '{\"outputs\": {\"size\": 1}}' >$SHIPWAY_RESULT" } } }"#;
    let app = App::new(site, &format!("{SCRIPTED}{thing}\nservices: {{ gate: *web }}"));
    app.up();
    app.edit(thing, "");
    app.run("up --delete-data")
        .exits(1)
        .says("the delete step of resource \"one\" exited with code 1")
        .says("stays recorded");
    app.ok("status").says("resource one");
    app.shell("gate", "touch /tmp/www/open");
    app.ok("up --delete-data");
    app.ok("status").never_says("resource one");
}

pub fn prepare_runs_once_with_no_network(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
classes: { plan: { outputs: { word: string, made: secret } } }
providers:
  planner:
    class: plan
    prepare: { <<: *box, command: [sh, /etc/steps/prepare], mounts: { /etc/steps/prepare: { file: prepare.sh } } }
    ensure: { <<: *box, command: [sh, -c, 'echo "{\"outputs\": {\"made\": \"at-deploy\"}}" >$SHIPWAY_RESULT'] }
resources: { layout: { class: plan, with: { size: 1 } } }
services: { web: { <<: *web, uses: [layout] } }
"#,
    );
    let added = r#""resources": {"cache": {"class": "redis.server"}}, "ops": {"token": {"type": "ensure-secret", "spec": {"bytes": 8, "format": "hex"}}},
        "objects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "prepared"}}]"#;
    let word = r#"$(ls /sys/class/net | grep -c eth)-$(touch /x 2>/dev/null && echo open || echo closed)"#;
    app.write(
        "prepare.sh",
        format!(
            "echo preparing\ncat >$SHIPWAY_RESULT <<END\n{{\"outputs\": {{\"word\": \"{word}\"}}, {added}}}\nEND\n"
        ),
    );
    app.ok("check").never_says("preparing");
    app.ok("plan").says("preparing").says("word = \"0-closed\"");
    assert_eq!(app.inventory(), Default::default());
    let deployed = app.up().never_says("preparing").says("✓ service layout-cache").says("✓ op layout-token");
    assert!(deployed.text().contains("apply to clusters") != app.inventory().contains_key("ConfigMap prepared"));
    assert!(
        app.shell("web", "tr -d ' \n' </shipway/config/resources.json")
            .contains(r#"{"made":"at-deploy","word":"0-closed"}"#)
    );

    // Another machine has no cache, and finds the result in the state.
    std::fs::remove_dir_all(app.cache()).unwrap();
    app.ok("plan --exit-code").never_says("preparing");
    app.edit("size: 1", "size: 2");
    app.ok("plan").says("preparing");
    app.edit("with: { size: 2 } } }", "with: { size: '${secrets.key}' } } }\nsecrets: { key: { generate: {} } }");
    app.run("check").exits(2).says("is given a secret");
}

pub fn local_step_runs_in_the_stacks_folder(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
classes: { note: { outputs: { text: string } } }
providers:
  by-hand:
    class: note
    with: { properties: { source: { type: string, format: file } } }
    ensure: { local: [sh, -c, 'echo ran >made; printf "{\"outputs\": {\"text\": \"%s\"}}" "$(cat "$SOURCE")" >"$SHIPWAY_RESULT"'], env: { SOURCE: "${with.source}" } }
    delete: { local: [rm, -f, made] }
resources: { one: { class: note, with: { source: note.txt } } }
"#,
    );
    app.write("note.txt", "from here");
    app.up();
    assert!(app.output("resources.one.text") == "from here" && app.path().join("made").exists());
    app.destroy();
    assert!(!app.path().join("made").exists());
}

pub fn renamed_data_is_kept(site: &dyn Site) {
    let stack = DATABASE.replace("env: {", "mounts: { /data: { volume: files } }, env: {") + "volumes: { files: {} }";
    let app = with_database(site, &stack);
    app.up();
    app.shell("client", "echo kept >/data/file");
    sql(&app, "INSERT INTO orders VALUES ('kept')");
    let password = app.output("resources.orders.password");

    app.edit("orders: { class: postgres.database,", "db: { class: postgres.cluster, was: postgres }\n  sales: { class: postgres.database, was: orders, inputs: { cluster: db },");
    app.edit("resources.orders", "resources.sales");
    app.edit("volume: files", "volume: uploads");
    app.edit("files: {}", "uploads: { was: files }");
    app.up().says("renamed from files").says("renamed from orders").never_says("kept.");
    assert_eq!(
        (app.shell("client", "cat /data/file"), sql(&app, "TABLE orders")),
        ("kept".into(), "seed\nkept".into())
    );
    assert_eq!((app.output("resources.sales.password"), app.output("resources.sales.host")), (password, "db".into()));

    // The old name is free again once `was` is gone, and starts empty.
    app.edit("uploads: { was: files }", "uploads: {}, files: {}");
    app.edit("mounts: {", "mounts: { /new: { volume: files },");
    app.up();
    assert_eq!(app.shell("client", "cat /data/file; ls /new"), "kept");
    app.destroy();
}

pub fn replaced_resource_keeps_its_old_data(site: &dyn Site) {
    let app = with_database(
        site,
        &DATABASE
            .replace("resources:\n", "resources:\n  postgres: { class: postgres.cluster, with: { version: 17 } }\n"),
    );
    app.up();
    sql(&app, "INSERT INTO orders VALUES ('old')");
    app.edit("version: 17", "version: 18");
    app.run("up").exits(2).says("--replace resources.postgres");
    app.run("up --replace resources.postgres").exits(2).says("--replace resources.orders");
    for _ in 0..2 {
        app.ok("up --replace resources.postgres,resources.orders")
            .says("= resource orders-replaced-1")
            .never_says("replaced-2");
    }
    app.ok("plan --exit-code");
    assert_eq!(sql(&app, "TABLE orders"), "seed");
    let has_old_volume = || app.inventory().keys().any(|name| name.ends_with("postgres-data"));
    assert!(has_old_volume());
    app.run("up --delete-data=resources.orders-replaced-1").exits(2).says("delete both");
    app.ok("up --delete-data");
    assert!(!has_old_volume());
    assert_eq!(sql(&app, "TABLE orders"), "seed");
}

pub fn kept_volume_is_given_to_no_other_entry(site: &dyn Site) {
    let app = App::new(site, "resources: { cache: { class: redis.server } }");
    app.up();
    app.run("down --delete-data=resources.cache/volumes.data").exits(2).says("cannot be deleted alone");
    app.stack("volumes: { cache-data: {} }");
    app.run("up").exits(2).says("would get the kept data of resources.cache");
}
