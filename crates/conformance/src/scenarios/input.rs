//! What the file says is what the container gets.

use serde_json::{Value as Json, json};

use crate::{App, Site};

pub fn text_arrives_byte_for_byte(site: &dyn Site) {
    const ODD: &str = "a $ b $$ c $(HOME) $$(HOME) ${HOME} 'q' \"d\" \\n é漢\nsecond line";
    let stack = r#"
secrets: { odd: { env: ODD } }
services:
  web:
    <<: *box
    ports: { http: 8080 }
    command: [sh, -c, 'printf %s "$0" >/tmp/word; trap exit TERM; httpd -p 8080; sleep 1000 & wait', &odd QUOTED]
    env: { A: no, B: off, C: 1.10, D: 0755, E: 72044e0, F: "", PLAIN: *odd, SECRET: "${secrets.odd}", ESCAPED: "$${secrets.odd}" }
    mounts:
      /etc/text: { text: *odd }
      /run/secrets/odd: { secret: odd }
      /etc/bytes: { file: bytes }
      /opt/tree: { file: tree }
"#;
    let mut app = App::new(site, &stack.replace("QUOTED", &json!(ODD).to_string()));
    app.set("ODD", ODD);
    app.write("bytes", [0xff, 0, b'\r', b'\n']);
    app.write("tree/deep/é $x.txt", "leaf");
    let script = app.write("tree/run", "#!/bin/sh\necho ran");
    std::fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    app.up();

    assert_eq!(
        app.shell("web", r#"echo "$A $B $C $D $E [${F-unset}] $ESCAPED""#),
        "no off 1.10 0755 72044e0 [] ${secrets.odd}"
    );
    for script in
        [r#"printf %s "$PLAIN""#, r#"printf %s "$SECRET""#, "cat /tmp/word", "cat /etc/text", "cat /run/secrets/odd"]
    {
        assert_eq!(app.shell("web", script), ODD, "{script}");
    }
    assert_eq!(app.shell("web", "od -An -tx1 /etc/bytes").trim(), "ff 00 0d 0a");
    assert_eq!(app.shell("web", "cat /opt/tree/deep/*x.txt; /opt/tree/run"), "leafran");
    app.try_shell("web", "echo x >/etc/text || exit 7").exits(7);
}

pub fn runtime_config_holds_only_its_own_resources(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
classes: { note: { outputs: { text: string, token: secret } } }
secrets: { token: { generate: {} } }
resources:
  one: { class: note, provider: external, with: { text: first, token: "${secrets.token}" } }
  two: { class: note, provider: external, with: { text: second, token: other-token } }
services:
  api: { <<: *web, user: "1234", env: { TEXT: "${resources.one.text}", PEER: "${services.web.http}" } }
  web: { <<: *web, uses: [two], env: { PEER: "${services.api.http}" } }
"#,
    );
    app.up();
    let read = |service, file| {
        serde_json::from_str::<Json>(&app.shell(service, &format!("cat /shipway/config/{file}"))).unwrap()
    };
    assert_eq!(
        read("api", "resources.json"),
        json!({ "one": { "text": "first", "token": app.output("secrets.token") } })
    );
    assert_eq!(read("web", "resources.json"), json!({ "two": { "text": "second", "token": "other-token" } }));
    let server = |name| json!({ "name": name, "host": name, "ports": { "http": 8080 } });
    let runtime = json!({ "environment": { "name": "local" }, "current": server("api"), "dependencies": { "web": server("web") } });
    assert_eq!(read("api", "runtime.json"), runtime);
    assert_eq!(app.shell("api", "ls /shipway/config; wget -qO- http://$PEER"), "resources.json\nruntime.json\n1");
    app.try_shell("web", "touch /shipway/config/x || exit 7").exits(7);
}

pub fn init_containers_and_sidecars_share_the_pod(site: &dyn Site) {
    let app = App::new(
        site,
        r#"
services:
  web:
    <<: *web
    env: { VERSION: main }
    mounts: &shared { /shared: { temporary: true } }
    init:
      - { <<: *box, command: [sh, -c, "echo first >/shared/order"], mounts: *shared }
      - { <<: *box, user: "1234", command: [sh, -c, "cat /shared/order >/shared/seen"], mounts: *shared }
    sidecars:
      files: { <<: *box, command: [sh, -c, "trap exit TERM; httpd -p 9000 -h /shared; echo beside; sleep 1000 & wait"], mounts: *shared }
  worker: { <<: *box, command: [sh, -c, "trap exit TERM; httpd -p 7000 -h /shipway/config; sleep 1000 & wait"] }
jobs:
  report:
    <<: *box
    command: [sh, -c, "until wget -qO- localhost:8080; do sleep 0.1; done"]
    sidecars: { helper: { <<: *box, command: *serve } }
"#,
    );
    app.up();
    assert_eq!(app.shell("web", "wget -qO- localhost:9000/seen"), "first");
    assert_eq!(app.shell("worker", "wget -qO- web:8080"), "main");
    // A service that declares no port is reached on any.
    assert!(app.shell("web", "wget -qO- worker:7000/runtime.json").contains("worker"));
    app.ok("logs web").says("web/files │ beside");
    app.edit("VERSION: main", "VERSION: next");
    app.up();
    assert_eq!(app.shell("worker", "wget -qO- web:8080"), "next");
    app.destroy();
}

pub fn bad_input_changes_nothing(site: &dyn Site) {
    let app = App::new(site, "services: { web: *web }");
    app.up();
    let before = app.inventory();
    app.stack("secrets: { key: { env: NOT_SET_ANYWHERE } }\nservices: { api: { <<: *web, replicass: 2, env: { A: '${secrets.kye}' } } }");
    app.run("up").exits(2).says("NOT_SET_ANYWHERE").says("\"replicas\"?").says("\"key\"?").says("3 errors");
    assert_eq!(app.inventory(), before);
}
