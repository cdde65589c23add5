//! Executors from other crates, on every target.

use std::path::Path;
use std::process::Command;

use shipway_conformance::{App, Outcome, Running, Site};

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

    let before = app.inventory().into_keys().collect::<Vec<_>>();
    app.edit("; true'", "; echo it went wrong; exit 3'");
    own("up").exits(1).says("the container of op look exited with code 3").says("it went wrong");
    assert_eq!(app.inventory().into_keys().collect::<Vec<_>>(), before);

    // The stock binary cannot remove the op, and tells the way out.
    app.stack("services: { web: { <<: *web, env: { VERSION: seven } } }");
    app.run("up").exits(2).says("shipway forget ops.look");
    app.run("forget services.web").exits(2).says("cannot be forgotten");
    let serving = app.instances("web");
    app.ok("forget ops.look");
    app.up();
    assert_eq!(app.instances("web"), serving);
    app.destroy();
}

on_both_targets! { executor_gets_a_container_a_tunnel_and_the_place }
