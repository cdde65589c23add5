//! Executors from other crates, on every target.

use std::path::Path;
use std::process::Command;

use shipway_conformance::{App, Outcome, Running, Site};

use crate::examples::example;

/// Shipway with the op type `visit`.
pub const WITH_VISITOR: &str = env!("CARGO_BIN_EXE_shipway-with-visitor");

/// Runs another binary as `app` would run Shipway.
pub fn run_as(program: impl AsRef<Path>, app: &App<'_>, line: &str) -> Outcome {
    let usual = app.command(&line.split(' ').collect::<Vec<_>>());
    let mut command = Command::new(program.as_ref());
    command.args(usual.get_args()).current_dir(app.path());
    for (name, value) in usual.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Running::new(command).finish()
}

const VISIT: &str = r#"
secrets: { text: { env: TEXT } }
services: { web: { <<: *web, env: { VERSION: seven } } }
ops:
  look:
    type: visit
    requires: [services.web]
    spec:
      service: web
      text: ${secrets.text}
      script: 'wget -qO- web:8080; printf %s "$TEXT" | cat - "$SHIPWAY_REQUEST" > "$SHIPWAY_RESULT"; true'
"#;

fn executor_gets_a_container_a_tunnel_and_the_place(site: &dyn Site) {
    const TEXT: &str = "it's \"$(odd)\"\n\\ é";
    let mut app = App::new(site, VISIT);
    app.set("TEXT", TEXT);
    let own = |line: &str| run_as(WITH_VISITOR, &app, line);
    own("up").exits(0).never_says("$(odd)");
    assert_eq!(app.output("ops.look.page"), "seven");
    assert_eq!(app.output("ops.look.output").trim_end(), "seven");
    assert_eq!(app.output("ops.look.result"), TEXT.repeat(2));
    let place = app.output("ops.look.place");
    assert!(place.trim_end() == "docker" || place.starts_with(&format!("kube {}", app.name)), "{place}");
    assert!(!site.public_text(&app.owner()).contains("$(odd)"));

    let things = || app.inventory().into_keys().filter(|name| !name.contains(".state.")).collect::<Vec<_>>();
    let before = things();
    app.edit("; true'", "; echo it went wrong; exit 3'");
    own("up").exits(1).says("the container of op look exited with code 3").says("it went wrong");
    assert_eq!(things(), before);

    // The stock binary cannot remove the op, and tells the way out.
    app.stack("services: { web: { <<: *web, env: { VERSION: seven } } }");
    app.run("up").exits(2).says("shipway forget ops.look");
    app.run("forget services.web").exits(2).says("cannot be forgotten");
    let serving = app.instances("web");
    app.run("forget ops.look").exits(2).says("has a secret");
    app.ok("forget ops.look --delete-data");
    app.up();
    assert_eq!(app.instances("web"), serving);
    app.destroy();
}

fn postgres_role_is_created_updated_repaired_and_deleted(site: &dyn Site) {
    let app = example(site, "postgres-role");
    let binary = Path::new(WITH_VISITOR).with_file_name("shipway-exec-postgres-role");
    let own = |line: &str| run_as(&binary, &app, line);
    let admin = as_admin(&app);
    let roles = || admin("SELECT rolname, rolconnlimit FROM pg_roles WHERE rolname IN ('reporter', 'analyst')");

    own("up").exits(0).says("+ op reporter");
    own("plan --exit-code").exits(0);
    assert_eq!(roles(), "reporter|5");
    let password = app.output("secrets.reporter");
    let logs_in = |role: &str| {
        let script = format!("PGPASSWORD='{password}' psql -h postgres -U {role} -d postgres -tAc 'SELECT 1'");
        app.try_shell("postgres", &script).stdout == "1\n"
    };
    assert!(logs_in("reporter"));

    app.edit("name: reporter", "name: analyst");
    app.edit("connectionLimit: 5", "connectionLimit: 7");
    own("up").exits(0).says("rename the role").never_says(&password);
    assert_eq!(roles(), "analyst|7");

    for drift in ["ALTER ROLE analyst PASSWORD 'other'", "DROP ROLE analyst"] {
        admin(drift);
        assert!(!logs_in("analyst"), "{drift}");
        own("plan --exit-code").exits(3).says("op reporter");
        own("up").exits(0);
        assert!(logs_in("analyst"), "{drift}");
    }

    let with_role = std::fs::read_to_string(app.path().join("shipway.yaml")).unwrap();
    app.stack("resources: { postgres: { class: postgres.cluster } }");
    own("up").exits(0).says("= op reporter");
    own("up --delete-data").exits(0).says("- op reporter");
    assert_eq!(roles(), "");

    // A role that cannot be dropped goes with its server, also when that is down.
    app.write("shipway.yaml", with_role);
    own("up").exits(0);
    admin("CREATE TABLE t (); GRANT SELECT ON t TO analyst");
    own("down").exits(0);
    own("down --delete-data").exits(0);
    assert_eq!(app.inventory(), Default::default());
}

/// Runs SQL as the user that the server of the resource `postgres` was made with.
fn as_admin<'a>(app: &'a App<'_>) -> impl Fn(&str) -> String + 'a {
    |sql| {
        let user = app.output("resources.postgres.user");
        let password = app.output("resources.postgres.password");
        app.shell("postgres", &format!("PGPASSWORD='{password}' psql -h postgres -U {user} -d postgres -tAc \"{sql}\""))
    }
}

on_both_targets! {
    executor_gets_a_container_a_tunnel_and_the_place
    postgres_role_is_created_updated_repaired_and_deleted
}
