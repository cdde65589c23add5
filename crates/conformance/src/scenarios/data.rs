//! Data is deleted only with `--delete-data`.

use crate::{App, Site};

pub(super) const DATABASE: &str = r#"
x-psql: &psql
  image: postgres:17
  entrypoint: [sh, -c, "trap exit TERM; touch /tmp/up; sleep 1000 & wait"]
  ready: { exec: [test, -e, /tmp/up] }
resources:
  orders: { class: postgres.database, with: { init: [schema.sql] } }
services:
  client: { <<: *psql, env: { URL: "${resources.orders.url}" } }
"#;

pub(super) fn with_database<'a>(site: &'a dyn Site, stack: &str) -> App<'a> {
    let app = App::new(site, stack);
    app.write("schema.sql", "CREATE TABLE orders (item text);\nINSERT INTO orders VALUES ('seed');\n");
    app
}

#[track_caller]
pub(super) fn sql(app: &App<'_>, statement: &str) -> String {
    app.shell("client", &format!("psql -qtA \"$URL\" -c \"{statement}\""))
}

pub fn row_and_password_outlive_down_and_the_checkout(site: &dyn Site) {
    let mut app = with_database(site, DATABASE);
    app.up();
    sql(&app, "INSERT INTO orders VALUES ('kept')");
    let url = app.output("resources.orders.url");

    app.ok("down").says("resource orders kept");
    assert!(app.instances("postgres").is_empty());
    app.ok("status").says("resource orders kept");
    app.change_checkout();
    app.up();
    assert_eq!(sql(&app, "TABLE orders"), "seed\nkept");
    assert_eq!(app.output("resources.orders.url"), url);

    std::fs::remove_file(app.path().join("shipway.yaml")).unwrap();
    app.ok(&format!("down --delete-data --name {}", app.name));
    assert_eq!(app.inventory(), Default::default());
}

pub fn postgres_18_keeps_its_rows_and_its_version(site: &dyn Site) {
    let stack = DATABASE
        .replace("resources:\n", "resources:\n  postgres: { class: postgres.cluster, with: { version: 18 } }\n");
    let app = with_database(site, &stack);
    app.up();
    assert!(sql(&app, "SHOW server_version").starts_with("18."));
    sql(&app, "INSERT INTO orders VALUES ('kept')");
    site.remove_service(&app.owner(), "postgres");
    app.up();
    app.ok("down");
    app.up();
    assert_eq!(sql(&app, "TABLE orders"), "seed\nkept");
    app.edit("version: 18", "version: 17");
    app.run("up").exits(2).says("cannot change its version from 18 to 17");
}

pub fn undeclared_data_is_kept_and_returns(site: &dyn Site) {
    let stack = DATABASE.replace("env: {", "mounts: { /data: { volume: files } }, env: {") + "volumes: { files: {} }";
    let app = with_database(site, &stack);
    app.up();
    app.shell("client", "echo kept >/data/file");
    sql(&app, "INSERT INTO orders VALUES ('kept')");
    let url = app.output("resources.orders.url");

    app.stack("services: { web: *web }");
    app.up().says("= volume files no longer declared; kept").says("= resource orders");
    app.ok("status").says("volume files kept").says("resource orders kept");
    app.stack(&stack);
    app.up().says("returns with its kept data");
    assert_eq!(
        (app.shell("client", "cat /data/file"), sql(&app, "TABLE orders")),
        ("kept".into(), "seed\nkept".into())
    );
    assert_eq!(app.output("resources.orders.url"), url);

    // Dropping the database starts its server again, although that is no longer declared either.
    app.stack("services: { web: *web }");
    app.up();
    app.ok("up --delete-data=resources.orders");
    assert!(app.instances("postgres").is_empty());
    app.stack(&stack);
    app.up();
    assert_eq!((app.shell("client", "cat /data/file"), sql(&app, "TABLE orders")), ("kept".into(), "seed".into()));
    assert_ne!(app.output("resources.orders.url"), url);
}

pub fn protected_data_is_never_deleted(site: &dyn Site) {
    let stack =
        "volumes: { files: { protect: true } }\nservices: { web: { <<: *web, mounts: { /data: { volume: files } } } }";
    let app = App::new(site, stack);
    app.up();
    let before = app.inventory();
    app.run("down --delete-data").exits(2).says("volumes.files is protected");
    // Neither dropping the entry nor losing the file lifts it.
    app.stack("services: { web: *web }");
    app.run("up --delete-data").exits(2).says("volumes.files is protected");
    app.run(&format!("down --delete-data --name {}", app.name)).exits(2);
    assert_eq!(app.inventory(), before);
    app.stack(&stack.replace("protect: true", ""));
    app.up().says("no longer protected");
    app.destroy();
}

pub fn environments_of_one_stack_stay_apart(site: &dyn Site) {
    let stack = "services: { web: { <<: *web, env: { VERSION: '${environment.name}' } } }\nenvironments: { pr-*: {} }";
    let local = App::new(site, stack);
    let preview = local.in_environment("pr-7");
    local.up();
    let before = local.inventory();
    preview.up();
    assert_eq!([&local, &preview].map(|app| app.shell("web", "wget -qO- web:8080")), ["local", "pr-7"]);
    preview.destroy();
    assert_eq!(local.inventory(), before);
}

/// The password of [`shared_server`].
pub const PASSWORD: &str = "p@ss/w%rd $(x) 'é\"";

/// A stack with a Postgres server, and the host and port at which other stacks reach it.
pub fn shared_server(site: &dyn Site) -> (App<'_>, String, u16) {
    let stack = r#"
secrets: { admin: { env: ADMIN } }
services:
  pg:
    image: postgres:17
    env: { POSTGRES_PASSWORD: "${secrets.admin}", URL: "postgresql://postgres:${secrets.admin|url}@127.0.0.1" }
    ports: { sql: { port: 5432, publish: "PUBLISH" } }
    ready: { exec: [sh, -c, 'psql "$URL" -c "SELECT 1"'] }
"#;
    let mut server = App::new(site, &stack.replace("PUBLISH", &site.shared_publish()));
    server.set("ADMIN", PASSWORD);
    server.up();
    let (host, port) = site.shared_address(&server.owner(), "pg", 5432);
    (server, host, port)
}

pub fn stacks_share_a_server_with_an_odd_password(site: &dyn Site) {
    let (server, host, port) = shared_server(site);
    let with = format!("host: {host}, port: {port}, user: postgres, password: '${{secrets.admin}}'");
    let external = format!(
        "secrets: {{ admin: {{ env: ADMIN }} }}\nresources:\n  postgres: {{ class: postgres.cluster, provider: external, with: {{ {with} }} }}\n"
    );
    let [one, other] = ["one", "other"].map(|item| {
        let mut app = with_database(site, &DATABASE.replace("resources:\n", &external));
        app.set("ADMIN", PASSWORD);
        app.up();
        sql(&app, &format!("INSERT INTO orders VALUES ('{item}')"));
        app
    });
    let theirs = format!("psql \"${{URL%/*}}/{}\" -c 'TABLE orders'", other.output("resources.orders.name"));
    one.try_shell("client", &theirs).exits(2).says("permission denied");
    one.destroy();
    assert_eq!(sql(&other, "TABLE orders"), "seed\nother");
    let count = "psql -qtA \"$URL\" -c \"SELECT count(*) FROM pg_database WHERE datname LIKE 'test-%'\"";
    assert_eq!(server.shell("pg", count), "1");
}
