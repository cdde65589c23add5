//! Crashes, interrupts, the lock, the state and secrets.

use std::time::Duration;

use data_encoding::{BASE64, BASE64_NOPAD};
use shipway_schema::Filter;
use shipway_state::Format;

use super::data::{DATABASE, sql, with_database};
use crate::{App, Site, eventually};

pub fn killed_run_converges(site: &dyn Site) {
    let app = with_database(site, DATABASE);
    let moments = ["to add", "volume postgres-data (", "resource orders: running", "resource orders (", "is up"];
    for first in 0..moments.len() - 1 {
        let mut run = app.start("up");
        // The run before may have gone past this moment by the time that the signal reached it.
        run.awaits_any(&moments[first..]);
        run.signal("KILL");
        run.finish();
    }
    app.up();
    assert_eq!(sql(&app, "TABLE orders"), "seed");
    assert_eq!((app.instances("postgres").len(), app.instances("client").len()), (1, 1));
    assert!(app.inventory().keys().all(|name| !name.contains("step") && !name.contains("lock")));
    app.destroy();
}

const SLOW_JOB: &str = r#"
jobs:
  quick: { <<: *box, command: [echo, quick ran] }
  slow: { <<: *box, requires: [jobs.quick], command: [sh, -c, "echo begun $RANDOM; sleep 6"] }
services: { web: { <<: *web, requires: [jobs.slow] } }
"#;

pub fn second_run_is_told_who_holds_the_lock(site: &dyn Site) {
    let app = App::new(site, &SLOW_JOB.replace("sleep 6", "sleep 12"));
    let mut first = app.start("up");
    first.awaits("│ begun");
    app.run("up").exits(2).says("locked by").says(&format!("process {}", first.id()));
    app.run("plan --exit-code").exits(3);
    first.finish().exits(0);
    app.up().says("No changes");
}

pub fn interrupt_records_what_finished(site: &dyn Site) {
    let app = App::new(site, SLOW_JOB);
    let mut run = app.start("up");
    run.awaits("│ begun");
    run.signal("TERM");
    let stopped = run.finish().exits(1).says("interrupted").says("Left to do: job slow, service web");
    assert!(app.instances("web").is_empty());
    assert!(app.inventory().keys().all(|name| !name.contains("lock")));
    // The job that was running is awaited, and not run a second time.
    let begun = stopped.stderr.lines().find_map(|line| line.split_once("│ begun")).unwrap().1;
    app.up().never_says("quick ran");
    assert_eq!(app.ok("logs slow").stdout, format!("begun{begun}\n"));
}

pub fn unreadable_state_is_refused_and_left_alone(site: &dyn Site) {
    let app = App::new(
        site,
        "secrets: { made: { generate: {} } }\nservices: { web: { <<: *web, env: { A: '${secrets.made}' } } }",
    );
    app.up();
    let made = app.output("secrets.made");
    // Each change undoes itself when it is made twice.
    let newer = |mut piece: Vec<u8>| {
        piece["shipway-state ".len()] ^= (b'0' + Format::STATE.0 as u8) ^ b'9';
        piece
    };
    let damaged = |mut piece: Vec<u8>| {
        *piece.last_mut().unwrap() ^= 1;
        piece
    };
    for (change, cause) in [(&newer as &dyn Fn(_) -> _, "has format 9"), (&damaged, "state is damaged")] {
        site.alter_state(&app.owner(), change);
        let before = app.inventory();
        for command in ["up", "down --delete-data"] {
            app.run(command).exits(2).says(cause);
        }
        assert_eq!(app.inventory(), before);
        site.alter_state(&app.owner(), change);
    }
    app.up().says("No changes");
    assert_eq!(app.output("secrets.made"), made);
}

pub fn secrets_show_nowhere(site: &dyn Site) {
    let mut app = App::new(
        site,
        r#"
secrets:
  from-env: { env: PLANTED }
  from-file: { file: planted.txt }
  from-command: { command: [cat, printed.txt] }
  made: { generate: {} }
classes: { token: { outputs: { value: secret, url: string } } }
providers:
  chatty:
    class: token
    ensure:
      <<: *box
      env: { KEY: "${with.key}" }
      mounts: { /etc/step: { file: step.sh } }
      command: [sh, /etc/step]
    outputs: { url: "https://user:${with.key|url}@example.com" }
resources: { token: { class: token, with: { key: "${secrets.from-command}" } } }
x-leak: &leak
  env:
    A: ${secrets.from-env}
    B: ${resources.token.url}
    C: ${resources.token.value}
    BEFORE: &tell 'echo "told $A $B $C"; cat /run/file /run/made; echo; echo "$A" | base64; cat /shipway/config/resources.json'
  mounts: { /run/file: { secret: from-file }, /run/made: { text: "key=${secrets.made}" } }
jobs: { tell: { <<: [*box, *leak], command: [sh, -c, *tell] } }
services: { web: { <<: [*web, *leak] } }
outputs: { url: "${resources.token.url}" }
"#,
    );
    let step = r#"cat "$SHIPWAY_REQUEST"; echo "$KEY"; printf '{"outputs": {"value": "step-%s"}}' "$(echo x | sha1sum | cut -c1-20)" | tee "$SHIPWAY_RESULT""#;
    app.write("step.sh", step);
    let mut planted =
        ["env/pl@nted+1", "file pl@nted/2", "command/pl@nted 3", "env/pl@nted+4"].map(str::to_owned).to_vec();
    app.set("PLANTED", &planted[0]);
    app.write("planted.txt", &planted[1]);
    app.write("printed.txt", &planted[2]);

    let mut seen = app.ok("plan --json").text() + &app.ok("up -vv").says("told [secret]").text();
    planted.extend([app.output("secrets.made"), app.output("resources.token.value")]);
    app.set("PLANTED", &planted[3]);
    app.edit("echo; echo", "[ -z \"$BEFORE\" ] || echo; echo");
    for command in [
        "check --json",
        "plan",
        "plan --json -vv",
        "up -vv",
        "status",
        "status --json",
        "logs",
        "output",
        "output --json",
        "output url",
        "history --json",
        "graph",
        "list",
    ] {
        seen += &app.ok(command).text();
    }
    app.ok("plan --out saved.plan");
    seen += &std::fs::read_to_string(app.path().join("saved.plan")).unwrap();
    app.edit("resources.json'", "resources.json; exit 1'");
    seen += &app.run("up").exits(1).says("│ told [secret]").text();
    seen += &site.public_text(&app.owner());

    for secret in planted {
        let base64 = BASE64_NOPAD.encode(secret.as_bytes());
        for form in [&secret, &base64[..base64.len() - 1], &Filter::Url.apply(Some(&secret))] {
            assert_eq!(seen.lines().find(|line| line.contains(form)), None, "{form:?} is shown");
        }
    }
}

pub fn rotated_secret_stays_masked(site: &dyn Site) {
    let mut app = App::new(
        site,
        "secrets: { key: { env: KEY } }\njobs: { tell: { <<: *box, manual: true, command: [sh, -c, 'echo told $KEY'], env: { KEY: '${secrets.key}' } } }",
    );
    app.set("KEY", "old-secret");
    app.ok("up tell");
    app.set("KEY", "new-secret");
    app.up();
    app.ok("logs tell").says("told [secret]");
}

pub fn run_that_wakes_without_the_lock_changes_nothing(site: &dyn Site) {
    let app = App::new(site, "services: { client: *web, web: { <<: *web, timeout: 20s, env: { VERSION: old } } }");
    app.up();
    app.edit("VERSION: old", "VERSION: new, BEFORE: sleep 5");
    let mut sleeper = app.start("up");
    sleeper.awaits_any(&["web: not ready", "pods are"]);
    sleeper.signal("STOP");

    // The next run carries on with the very pod that the sleeper has started. The sleeper's wait for that runs out meanwhile.
    eventually("the lock is free", || {
        std::thread::sleep(Duration::from_secs(1));
        app.run("up").code == Some(0)
    });
    let serving = app.instances("web");
    sleeper.signal("CONT");
    sleeper.finish().exits(1).says("lost the deployment's lock");
    assert_eq!((app.instances("web"), app.shell("client", "wget -qO- web:8080")), (serving, "new".into()));
    app.ok("plan --exit-code");
}

pub fn secret_is_masked_however_it_is_printed(site: &dyn Site) {
    let mut app = App::new(
        site,
        r#"
secrets: { padded: { env: PADDED }, long: { env: LONG }, lines: { env: LINES } }
jobs:
  tell:
    <<: *box
    env: { PADDED: "${secrets.padded}", LONG: "${secrets.long}", LINES: "${secrets.lines}" }
    command:
      - sh
      - -c
      - |
        echo trimmed $PADDED
        echo "coloured $LONG" | sed "s/word/$(printf '\033')[31m&/"
        echo "$LONG" | base64
        echo "$LINES"
        exit 1
"#,
    );
    let long = (0..20).map(|count| format!("word{count}")).collect::<Vec<_>>().join("-");
    app.set("PADDED", "  inner-text ");
    app.set("LONG", &long);
    app.set("LINES", "first of two\n7391");
    let wrapped = BASE64.encode(format!("{long}\n").as_bytes());
    let wrapped = wrapped.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap());
    let hidden: Vec<_> = ["inner-text", "word7-word8", "│ 7391", "\n7391"].into_iter().chain(wrapped).collect();
    for shown in [app.run("up").exits(1), app.ok("logs tell")] {
        let shown = shown.says("trimmed [secret]").says("coloured [secret]").text();
        assert_eq!(hidden.iter().find(|form| shown.contains(*form)), None);
    }
}
