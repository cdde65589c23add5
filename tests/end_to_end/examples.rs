//! The examples do what their files say, on every target.

use shipway_conformance::Outcome;
use shipway_conformance::scenarios::data::{PASSWORD, shared_server};
use shipway_conformance::{App, Site};

use crate::testbed::repository;

pub fn example<'a>(site: &'a dyn Site, name: &str) -> App<'a> {
    App::copy_of(site, &repository().join("examples").join(name))
}

fn shop_stores_a_row_and_reads_it_back(site: &dyn Site) {
    let app = example(site, "shop");
    app.edit("default: 8080", "default: 0");
    app.up();
    app.shell("web", "/app/busybox wget -qO- --post-data \"a robe'); DROP TABLE orders; --\" web:8080/cgi-bin/orders");
    assert!(
        app.shell("web", "/app/busybox wget -qO- web:8080/cgi-bin/orders").contains("a robe'); DROP TABLE orders; --")
    );
    assert_eq!(app.shell("web", "psql -tAc 'SELECT count(*) FROM orders'"), "1");
    app.destroy();
}

fn stores_reads_and_writes_all_three(site: &dyn Site) {
    let app = example(site, "stores");
    let read_back = |outcome: Outcome| {
        ["Postgres", "Redis", "the bucket"]
            .iter()
            .fold(outcome, |outcome, store| outcome.says(&format!("│ read back from {store}")))
    };
    read_back(app.up());
    let key = app.output("resources.files.secret_key");
    app.ok("down");
    // The bucket and its key outlive a restart, and a step that runs again keeps them.
    app.edit("curl -K /etc/curl.conf -X PUT -d \"read back from the bucket\" \"$OBJECT\"; ", "");
    app.ok("up --refresh").says("│ read back from the bucket");
    assert_eq!(app.output("resources.files.secret_key"), key);
    app.stack("resources: { s3: { class: s3.server } }");
    app.ok("up --delete-data").says("✓ resource files removed");
    app.destroy();

    let (_server, host, port) = shared_server(site);
    let mut shared = example(site, "stores");
    shared.environment = "shared".into();
    shared.set("POSTGRES_ADMIN_PASSWORD", PASSWORD);
    shared.ok(&format!("up try-postgres --set host={host} --set port={port}")).says("│ read back from Postgres");
    assert!(shared.instances("postgres").is_empty());
}

on_both_targets! { shop_stores_a_row_and_reads_it_back stores_reads_and_writes_all_three }
