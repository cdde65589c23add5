//! Stacks written as programs, and ops of other executors.

use std::process::Command;

use serde_json::json;
use shipway_conformance::{App, Site, eventually};

use crate::docker::Docker;
use crate::examples::example;
use crate::testbed::{free_port, printed, repository};

pub fn with_sdk(mut app: App<'_>) -> App<'_> {
    app.set("PYTHONPATH", repository().join("sdk/python").to_str().unwrap());
    app.set("PYTHONDONTWRITEBYTECODE", "1");
    app
}

fn program(body: &str) -> App<'static> {
    let app = with_sdk(App::new(&Docker, "program: { command: [python3, -u, stack.py] }"));
    app.write("stack.py", format!("from shipway import *\nstack = Stack()\n{body}"));
    app
}

fn tenants_get_a_database_each_and_keep_it(site: &dyn Site) {
    let app = with_sdk(example(site, "tenants"));
    app.ok("check");
    app.up();
    assert_eq!(app.ok("history --json").json().as_array().unwrap().len(), 1, "all rounds share one revision");
    assert!(app.shell("acme", "echo $SHARD").parse::<u8>().unwrap() < 16);
    assert_eq!(app.shell("globex", "psql -q \"$URL\" -c 'CREATE TABLE kept ()'; echo $ADDRESS"), "postgres:5432");

    app.ok("up --set tenants=acme").says("- service globex").says("= resource globex-db");
    assert!(app.instances("globex").is_empty());
    app.up();
    app.shell("globex", "psql \"$URL\" -c 'TABLE kept'");
    app.write("stack.py", "raise SystemExit('it must not run')");
    app.ok("rollback 2");
    app.destroy();
}

on_both_targets! { tenants_get_a_database_each_and_keep_it }

#[test]
fn program_with_no_sdk_previews_incompletely_and_then_deploys() {
    let app = example(&Docker, "no-sdk");
    app.ok("plan").says("this plan is incomplete").never_says("job toss");
    app.run("plan --out saved.plan").exits(2).says("cannot be saved");
    app.up().says("│ it is ");
}

#[test]
fn revealed_secret_that_is_registered_is_a_secret_again() {
    let app = program(
        "key = stack.wait(stack.secret('key', {'generate': {}})).reveal()\nstack.output('copy', f'<{key}>')\nstack.commit()",
    );
    app.up();
    let key = app.output("secrets.key");
    assert_eq!(app.output("copy"), format!("<{key}>"));
    app.ok("plan --json").never_says(&key);
    app.ok("output").never_says(&key);
}

#[test]
fn resource_that_a_program_awaits_can_be_replaced() {
    let stack = |provider: &str| {
        format!(
            "classes: {{ c: {{ outputs: {{ text: string }} }} }}\nproviders: {{ p: {{ class: c, outputs: {{ text: made }} }} }}\nresources: {{ r: {{ class: c, provider: {provider} }} }}\nprogram: {{ command: [python3, stack.py] }}"
        )
    };
    let app = program("print('got', stack.wait('${resources.r.text}'))\nstack.commit()");
    app.stack(&stack("p"));
    app.up().says("got made");
    app.stack(&stack("external, with: { text: given }"));
    app.run("up").exits(2).says("--replace resources.r");
    app.ok("up --replace resources.r").says("got given");
}

#[test]
fn thousand_registrations_give_the_ops_of_the_equal_file() {
    let app = program(
        "for at in range(500):\n  v = stack.volume(f'v{at}')\n  stack.service(f's{at}', {'image': 'busybox:1.37', 'requires': [v.id], 'env': {'A': at, 'B': 'no'}})\nstack.commit()",
    );
    let registered = app.ok("plan --json").json();
    let entries = |prefix: &str, spec: &dyn Fn(u32) -> serde_json::Value| {
        (0..500).map(|at| (format!("{prefix}{at}"), spec(at))).collect::<serde_json::Value>()
    };
    let service =
        |at| json!({ "image": "busybox:1.37", "requires": [format!("volumes.v{at}")], "env": { "A": at, "B": "no" } });
    app.stack(&format!("volumes: {}\nservices: {}", entries("v", &|_| json!({})), entries("s", &service)));
    assert!(
        registered["ops"] == app.ok("plan --json").json()["ops"] && registered["ops"].as_array().unwrap().len() > 2000
    );
}

#[test]
fn program_that_does_not_finish_prunes_nothing_and_ends_with_the_engine() {
    let web = "stack.service('web', {'image': 'busybox:1.37', 'command': ['sleep', '1000'], 'stopTimeout': 0})\n";
    let app = program(&format!("{web}stack.commit()"));
    app.up();
    let rewrite =
        |body: &str| app.write("stack.py", format!("from shipway import *\nimport os, time\nstack = Stack()\n{body}"));
    rewrite("key = stack.wait(stack.secret('key', {'generate': {}}))\nprint(key, key.reveal())\n1 / 0");
    app.run("up")
        .exits(1)
        .says("the program exited with code 1")
        .says("│ ZeroDivisionError")
        .says("[secret] [secret]")
        .says("Nothing was pruned");
    rewrite("");
    app.run("up").exits(1).says("exited without `commit`");
    rewrite("print('pid', os.getpid(), 'is waiting')\ntime.sleep(1000)");
    for signal in ["INT", "KILL"] {
        let mut run = app.start("up");
        run.awaits("is waiting");
        run.signal(signal);
        let pid = run.finish().stderr.split("pid ").nth(1).unwrap().split(' ').next().unwrap().to_owned();
        eventually("the program has ended", || {
            std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z"))
        });
    }
    assert_eq!(app.instances("web").len(), 1);
    assert!(app.inventory().keys().all(|name| !name.contains("lock")));
}

#[test]
fn bad_requests_get_errors_that_name_their_cause() {
    let app = App::new(&Docker, "program: { command: [python3, -u, raw.py] }\nvolumes: { taken: {} }");
    let script = r#"
import json, os, socket
s = socket.socket(socket.AF_UNIX); s.connect(os.environ["SHIPWAY_MONITOR"]); f = s.makefile("rw")
def call(method, **params): return json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
volume = lambda name: call("register", kind="volumes", name=name, spec={})
batches = [["{"], ["[]"], ["x" * 5_000_000], [call("hello", protocol=2)], [call("hello", protocol=1)], [call("nothing")],
    [volume("a"), volume("a"), volume("taken")], [call("await", value="${resources.never.url}")],
    [call("register", kind="services", name="early", spec={"image": "a", "requires": ["volumes.late"]}),
     call("await", value="${services.web.host}"), call("register", kind="services", name="web", spec={"image": "a"})],
    [volume("late"), call("commit")]]
for batch in batches:
    f.write("\n".join(batch) + "\n"); f.flush()
    for _ in batch: print(f.readline().strip())
"#;
    app.write("raw.py", script);
    let causes = [
        "not JSON",
        "a message is an object",
        "at most 4 MiB",
        "speaks protocol 1, not 2",
        "no method",
        "volumes.a is registered already",
        "in the stack file already",
        r#"there is no resource \"never\""#,
        r#""value":"web""#,
    ];
    causes.iter().fold(app.ok("check"), |outcome, cause| outcome.says(cause));
}

#[test]
fn sdk_installs_with_pip() {
    let folder = tempfile::tempdir().unwrap();
    printed(
        Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", "--target"])
            .arg(folder.path())
            .arg(repository().join("sdk/python")),
    );
    let script =
        "from shipway import *; print(f'{Entry(\"resources.db\").url}/x', Secret('hidden', 'r'), literal('${a.b}'))";
    assert_eq!(
        printed(Command::new("python3").args(["-c", script]).env("PYTHONPATH", folder.path())),
        "${resources.db.url}/x [secret] $${a.b}\n"
    );
}

#[test]
fn http_check_gates_what_requires_it() {
    let port = free_port();
    let stack = format!(
        r#"
services: {{ web: {{ <<: *web, ports: {{ http: {{ port: 8080, publish: {port} }} }}, env: {{ VERSION: broken }} }} }}
ops: {{ smoke: {{ type: http-check, spec: {{ url: "http://127.0.0.1:{port}", contains: fine }}, requires: [services.web], timeout: 2s }} }}
jobs: {{ announce: {{ <<: *box, command: [echo, "it gave ${{ops.smoke.status}}"] }} }}
"#
    );
    let app = App::new(&Docker, &stack);
    app.run("up").exits(1).says("its body lacks \"fine\"").says("Skipped: job announce");
    app.edit("VERSION: broken", "VERSION: fine");
    app.up().says("│ it gave 200");
    app.edit("ops.smoke.status", "ops.smoke.code");
    app.run("check").exits(2).says("has no output \"code\"");
}
