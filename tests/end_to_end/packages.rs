//! Pushing, resolving, copying and deploying packages.

use std::process::Command;

use serde_json::Value as Json;
use shipway_conformance::{App, Running, Site};

use crate::docker::Docker;
use crate::kube::manifests::config_map;
use crate::kube::{Kube, object};
use crate::proxy::{Proxy, answer};
use crate::testbed::{PRIVATE_REGISTRY, REGISTRY, printed};

/// A job that says that it ran.
fn says(word: &str) -> String {
    format!("jobs: {{ say: {{ image: 'busybox:1.37', command: [echo, '{word} ran'] }} }}\n")
}

pub fn reference(app: &App<'_>, name: &str) -> String {
    format!("oci://{REGISTRY}/{}/{name}", app.name)
}

/// Pushes a stack as `NAME:TAG`, and gives its digest. In its text, `@/` starts the app's repositories.
pub fn push(app: &App<'_>, tagged: &str, text: &str) -> String {
    let (name, tag) = tagged.split_once(':').unwrap();
    app.write(
        &format!("{name}/shipway.yaml"),
        format!("name: {name}\nversion: {tag}\n{}", text.replace("@/", &reference(app, ""))),
    );
    app.ok(&format!("package push {name} {}", reference(app, tagged)))
        .stdout
        .trim()
        .rsplit('@')
        .next()
        .unwrap()
        .to_owned()
}

fn uses(app: &App<'_>, text: &str) {
    app.stack(&text.replace("@/", &reference(app, "")));
}

fn graph_deploys_in_order(site: &dyn Site) {
    let app = App::new(site, "");
    let base = "parameters: { word: none, token: { secret: true, default: '${secrets.own}' } }\nsecrets: { own: { generate: {} } }\noutputs: { word: '${parameters.word}', token: '${parameters.token}' }\n";
    push(&app, "base:1", &(says("base") + base + "classes: { note: { outputs: { text: string } } }"));
    push(
        &app,
        "left:1",
        &format!(
            "packages: {{ base: '@/base:1' }}\nvariants:\n  eks:\n    {}  generic:\n    {}",
            says("left-eks"),
            says("left-generic")
        ),
    );
    push(&app, "aws:1", &format!("packages: {{ base: '@/base:1' }}\nvariants:\n  eks:\n    {}", says("aws")));
    app.write("right/app/Dockerfile", "FROM busybox:1.37\nCOPY said /\n");
    app.write("right/app/said", "right ran\n");
    app.write("right/conf", "its own file\n");
    push(
        &app,
        "right:1",
        "packages: { aws: '@/aws:1' }\njobs: { say: { build: app, command: [cat, /said, /conf], mounts: { /conf: { file: conf } } } }",
    );
    push(&app, "all:1", "packages: { left: '@/left:1', right: '@/right:1' }");
    uses(
        &app,
        r#"
secrets: { token: { generate: {} } }
resources: { note: { class: note, provider: external, with: { text: "${packages.base.word}" } } }
packages:
  all: "@/all:1"
  base: { from: "@/base:1", parameters: { word: passed, token: "${secrets.token}" }, override: { outputs: { more: added } } }
jobs: { top: { <<: *box, command: [echo, "top ran ${resources.note.text} ${packages.base.more}"] } }
outputs: { token: "${packages.base.token}" }
"#,
    );
    let resolved = app.ok("package resolve --json --variant generic").json();
    let names: Vec<_> = resolved.as_array().unwrap().iter().map(|package| package["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["base", "left", "aws", "right", "all"]);
    assert!(resolved[1]["variantDigest"] != resolved[1]["digest"] && resolved[1]["version"] == "1");

    let deployed = app
        .ok("up --variant generic")
        .says("package aws: skipped, since it has no variant generic")
        .says("package all: skipped, since it only has dependencies");
    let deployed =
        deployed.says("│ its own file").says("top ran passed added").never_says("left-eks ran").never_says("aws ran");
    let at = |text: &str| deployed.stderr.find(text).unwrap_or_else(|| panic!("{text}"));
    for (first, then) in [("base", "left-generic"), ("base", "right"), ("left-generic", "top"), ("right", "top")] {
        assert!(at(&format!("│ {first} ran")) < at(&format!("│ {then} ran")), "{first} before {then}");
    }
    app.ok("plan --exit-code --variant generic --pull never");
    assert_eq!(app.output("token"), app.output("secrets.token"));
    app.ok("up --variant eks").says("│ aws ran").says("│ left-eks ran");
    app.destroy();
}

on_both_targets! { graph_deploys_in_order }

#[test]
fn lock_pins_a_moved_tag_and_a_conflict_prints_both_paths() {
    let app = App::new(&Docker, "");
    let one = push(&app, "c:1", &says("one"));
    let two = push(&app, "c:2", &says("two"));
    assert_eq!(push(&app, "c:2", &says("two")), two, "the same content has the same digest");
    push(&app, "b:1", "packages: { c: '@/c:1' }");
    push(&app, "a:1", "packages: { b: '@/b:1' }");
    uses(&app, "packages: { a: '@/a:1', c: '@/c:2' }");
    app.run("package resolve")
        .exits(2)
        .says(&format!("→ a → b → c ({}): {one}", reference(&app, "c:1")))
        .says(&format!("{} → c ({}): {two}", app.name, reference(&app, "c:2")));
    app.ok("package resolve --accept-first").says(&one).never_says(&two);

    uses(&app, "packages: { c: '@/c:2' }");
    let moved = push(&app, "c:2", &says("moved"));
    app.ok("package resolve").says(&two);
    app.ok("check --pull always");
    app.ok("package resolve").says(&two);
    app.ok("package update").says(&moved);
    assert!(std::fs::read_to_string(app.path().join("shipway.lock")).unwrap().contains(&moved));

    app.write("x/shipway.yaml", "name: x\npackages: { y: ../y }");
    app.write("y/shipway.yaml", "name: y\npackages: { x: ../x }");
    uses(&app, "packages: { x: x }");
    app.run("check").exits(2).says("a cycle among packages").says("→ x → y → x");
}

#[test]
fn layers_select_by_type_or_key_and_an_empty_result_prunes_nothing() {
    let app = App::new(&Kube, "");
    for name in ["core", "extra", "cloud"] {
        app.write(&format!("parts/{name}.yaml"), config_map(name, "a"));
    }
    app.write("parts/.env", "not named by the stack");
    push(
        &app,
        "parts:1",
        "manifests: { core: core.yaml, extra: { path: extra.yaml, key: metrics }, cloud: { path: cloud.yaml, layer: infra } }",
    );
    let manifest: Json =
        serde_json::from_str(&printed(Command::new("crane").args(["manifest", &reference(&app, "parts:1")[6..]])))
            .unwrap();
    let layers: Vec<_> = manifest["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|layer| (layer["mediaType"].as_str().unwrap(), layer["annotations"]["dev.shipway.layer.key"].as_str()))
        .collect();
    let runtime = "application/vnd.shipway.layer.runtime.v1.tar";
    assert_eq!(
        layers,
        [(runtime, None), (runtime, Some("metrics")), ("application/vnd.shipway.layer.infra.v1.tar", None)]
    );

    let up = |flags: &str| app.run(&format!("up -f {} --name {}{flags}", reference(&app, "parts:1"), app.name));
    let present =
        || ["core", "extra", "cloud"].map(|name| object(&format!("configmap {name} -n {}", app.name)).is_object());
    up(" --layers metrics").exits(0);
    assert_eq!(present(), [false, true, false]);
    up("").exits(0);
    push(&app, "parts:1", "variants: { eks: { manifests: { core: core.yaml } } }");
    up("").exits(2).says("all packages are empty").says("package parts: skipped");
    assert_eq!(present(), [true; 3]);
}

#[test]
fn copy_by_crane_or_through_a_folder_deploys_with_the_first_registry_stopped() {
    let mut app = App::new(&Docker, "");
    let first = Proxy::start();
    app.set("SHIPWAY_MIRROR", &format!("docker.io={}", first.address));
    app.write("base/shipway.yaml", format!("name: base\n{}", says("base")));
    app.write("top/app/Dockerfile", "FROM busybox:1.37\nRUN echo built ran >/said\n");
    app.write(
        "top/shipway.yaml",
        "name: top\npackages: { base: ../base }\njobs: { say: { build: app, command: [cat, /said] } }",
    );
    let source = format!("oci://{}/{}/top:1", first.address, app.name);
    app.ok(&format!("package push top {source}"));
    printed(Command::new("crane").args([
        "copy",
        "--all-tags",
        source[6..].trim_end_matches(":1"),
        &reference(&app, "by-crane")[6..],
    ]));
    app.ok(&format!("up -f {} --name {}", reference(&app, "by-crane:1"), app.name))
        .says("│ base ran")
        .says("│ built ran");
    app.ok(&format!("down --name {}", app.name));

    app.ok(&format!("package copy {source} layout"));
    first.intercept(|_| answer(404, ""));
    first.requests();
    std::fs::remove_dir_all(app.cache()).unwrap();
    let second = format!("oci://{PRIVATE_REGISTRY}/{}/site:1", app.name);
    app.run(&format!("package copy layout {second}")).exits(1).says("docker login");
    let config = app.write(
        "docker/config.json",
        format!(r#"{{"auths": {{"{PRIVATE_REGISTRY}": {{"auth": "dGVzdGVyOmxldC1tZS1pbg=="}}}}}}"#),
    );
    app.set("DOCKER_CONFIG", config.parent().unwrap().to_str().unwrap());
    app.ok(&format!("package copy layout {second}"));
    app.ok(&format!("up -f {second} --name {}", app.name)).says("│ base ran").says("│ built ran");
    assert_eq!(first.requests(), [""; 0]);
}

#[test]
fn two_hundred_packages_take_one_fetch_per_manifest_and_then_none() {
    let app = App::new(&Docker, "");
    let registry = Proxy::start();
    for at in 0..200 {
        // A tree, and every package on the last as well.
        let children = [2 * at + 1, 2 * at + 2, 199]
            .into_iter()
            .filter(|child| *child > at && *child < 200)
            .collect::<std::collections::BTreeSet<_>>();
        let entries: Vec<_> = children.iter().map(|child| format!("p{child}: ../p{child}")).collect();
        app.write(
            &format!("p{at}/shipway.yaml"),
            format!("name: p{at}\npackages: {{ {} }}\nvolumes: {{ data: {{}} }}", entries.join(", ")),
        );
    }
    app.ok(&format!("package push p0 {}", reference(&app, "many:1")));
    std::fs::remove_dir_all(app.cache()).unwrap();
    app.stack(&format!("packages: {{ all: 'oci://{}/{}/many:1' }}", registry.address, app.name));
    assert_eq!(app.ok("package resolve").stdout.lines().count(), 200);
    let mut fetched: Vec<_> = registry
        .requests()
        .into_iter()
        .filter(|line| line.contains("/manifests/") && !line.contains(".images"))
        .collect();
    let count = fetched.len();
    fetched.sort();
    fetched.dedup();
    // An index and a variant for each, but for the last, which is one manifest.
    assert_eq!((count, fetched.len()), (399, 399));
    app.ok("check");
    assert_eq!(registry.requests(), [""; 0]);
}

#[test]
fn bad_package_is_refused_and_leaves_nothing_in_the_cache() {
    let app = App::new(&Docker, "");
    let registry = Proxy::start();
    push(&app, "good:1", &says("good"));
    std::fs::remove_dir_all(app.cache()).unwrap();
    app.stack(&format!("packages: {{ good: 'oci://{}/{}/good:1' }}", registry.address, app.name));
    registry.intercept(|line| line.contains("/blobs/").then(|| answer(200, "something else")).flatten());
    app.run("up").exits(2).says("digest");
    assert!(!printed(Command::new("grep").args(["-rc", "", "--"]).arg(app.cache())).contains("unpacked"));
    let mut failures = [429, 503].into_iter();
    registry.intercept(move |line| line.contains("/blobs/").then(|| answer(failures.next()?, "")).flatten());
    app.ok("check");

    app.stack(&format!("packages: {{ image: 'oci://{REGISTRY}/library/busybox:1.37' }}"));
    app.run("up").exits(2).says("is not a Shipway package");
    assert_eq!(app.inventory(), Default::default());
}

#[test]
fn package_reaches_this_machine_only_if_it_is_trusted() {
    let app = App::new(&Docker, "");
    let job = |more: &str| format!("jobs: {{ a: {{ image: 'busybox:1.37', {more} }} }}");
    let cases = [
        "secrets: { key: { command: [sh, -c, 'echo key; touch ran'] } }".to_owned(),
        job("docker: { volumes: ['/etc:/host'] }"),
        job("docker: { privileged: true }"),
        "classes: { c: { outputs: {} } }\nproviders: { p: { class: c, ensure: { local: ['true'] } } }\nresources: { r: { class: c } }".to_owned(),
    ];
    for (at, text) in cases.iter().enumerate() {
        push(&app, &format!("reach:{at}"), text);
        uses(&app, &format!("packages: {{ reach: {{ from: '@/reach:{at}' }} }}"));
        app.run("plan").exits(2).says("the package \"reach\" may not").says("trusted: true");
        assert_eq!(printed(Command::new("find").arg(app.cache()).args(["-name", "ran"])), "", "{text}");
        app.edit("' }", "', trusted: true }");
        app.ok("check");
    }
    app.write("inside/conf", "a");
    push(
        &app,
        "inside:1",
        &format!("parameters: {{ path: conf }}\n{}", job("mounts: { /a: { file: '${parameters.path}' } }")),
    );
    uses(&app, "packages: { inside: { from: '@/inside:1', parameters: { path: /etc/passwd } } }");
    app.run("check").exits(2).says("may not read a file outside itself");
}

#[test]
fn signature_is_verified_by_the_real_cosign() {
    let app = App::new(&Docker, "");
    let digest = push(&app, "signed:1", &says("signed"));
    let cosign = |line: &str| {
        let mut cosign = Command::new("cosign");
        cosign.args(line.split(' ')).current_dir(app.path()).env("COSIGN_PASSWORD", "");
        Running::new(cosign).finish().exits(0)
    };
    cosign("generate-key-pair --output-key-prefix ours");
    cosign("generate-key-pair --output-key-prefix theirs");
    cosign(&format!(
        "sign --yes --key ours.key --tlog-upload=false --use-signing-config=false --new-bundle-format=false {}@{digest}",
        &reference(&app, "signed")[6..]
    ));
    uses(&app, "packages: { signed: { from: '@/signed:1', key: theirs.pub } }");
    app.run("check").exits(2).says("signed with theirs.pub");
    app.edit("theirs.pub", "ours.pub");
    app.ok("check");
}

#[test]
fn untrusted_package_gains_nothing_through_another() {
    let app = App::new(&Docker, "");
    let secret = format!("secrets: {{ key: {{ command: [touch, {}/ran] }} }}", app.path().display());
    push(&app, "leaf:1", &says("leaf"));
    push(&app, "leaf:2", &secret);
    push(&app, "mid:1", &format!("packages: {{ leaf: {{ from: '@/leaf:1', override: {{ {secret} }} }} }}"));
    push(&app, "mid:2", "packages: { leaf: { from: '@/leaf:1', override: { jobs: { say: { command: [id] } } } } }");
    push(&app, "mid:3", "packages: { leaf: { from: '@/leaf:2', trusted: true } }");
    for (packages, flags, why) in [
        ("mid: '@/mid:1'", "", "\"mid\" may not read a secret"),
        ("mid: '@/mid:2', leaf: { from: '@/leaf:1', trusted: true }", "", "\"mid\" may not set anything"),
        (
            "mid: '@/mid:3', leaf: { from: '@/leaf:1', trusted: true }",
            " --accept-first",
            "would give what is meant for",
        ),
    ] {
        uses(&app, &format!("packages: {{ {packages} }}"));
        app.run(&format!("plan{flags}")).exits(2).says(why);
    }

    let provider = |step: &str| {
        format!(
            "classes: {{ c: {{ outputs: {{ x: string }} }} }}\nproviders: {{ p: {{ class: c, {step} }} }}\nresources: {{ r: {{ class: c }} }}\noutputs: {{ x: '${{resources.r.x}}' }}"
        )
    };
    let result = r#"{"outputs": {"x": "x"}, "ops": {"a": {"type": "http-check", "spec": {"url": "http://localhost:5555/v2/"}}}}"#;
    push(
        &app,
        "adds:1",
        &provider(&format!(
            "prepare: {{ image: 'busybox:1.37', env: {{ R: '{result}' }}, command: [sh, -c, 'echo $R >$SHIPWAY_RESULT'] }}"
        )),
    );
    uses(&app, "packages: { adds: '@/adds:1' }");
    app.run("plan").exits(2).says("may not add `ops`");

    push(&app, "local:1", &provider(&format!("ensure: {{ local: [touch, {}/ran] }}", app.path().display())));
    app.write("stack.py", format!("from shipway import *\nstack = Stack()\nstack.register('packages', 'local', '{}')\nstack.wait('${{packages.local.x}}')", reference(&app, "local:1")));
    app.stack("program: { command: [python3, stack.py] }");
    let app = crate::programs::with_sdk(app);
    app.run("up").exits(2).says("may not run a program");
    assert!(!app.path().join("ran").exists());
}

#[test]
fn folder_package_keeps_its_secret_file_and_its_data_as_a_stack_does() {
    let app = App::new(&Docker, "packages: { lib: lib }");
    let lib = |more: &str| {
        app.write("lib/shipway.yaml", format!("name: lib\nsecrets: {{ key: {{ file: conf/key }} }}\nservices: {{ web: {{ image: 'busybox:1.37', command: [sleep, '1000'], stopTimeout: 0, ready: {{ exec: ['true'] }}, env: {{ KEY: '${{secrets.key}}' }}, mounts: {{ /conf: {{ file: conf }} }} }} }}\n{more}"))
    };
    app.write("lib/conf/key", "first-secret");
    app.write("lib/conf/other", "plain");
    lib("volumes: { a: {} }");
    app.up();
    assert_eq!(app.shell("web", "ls /conf"), "other");
    lib("volumes: { a: {}, b: { was: a } }");
    app.run("up").exits(2).says("another volume is, or was, \"a\"");
    lib("volumes: { a: {}, c: {} }");
    app.up();
    app.write("lib/conf/key", "second-secret");
    app.ok("rollback");
    assert_eq!(app.shell("web", "echo $KEY"), "second-secret");
}

#[test]
fn forgotten_or_mistyped_variant_removes_nothing() {
    let app = App::new(&Docker, "packages: { lib: lib }\nvolumes: { own: {} }");
    app.write("lib/shipway.yaml", "name: lib\nvariants: { big: { volumes: { data: {} } } }");
    app.ok("up --variant big");
    for flags in ["", " --variant bgi"] {
        app.run(&format!("up --delete-data{flags}")).exits(2).says("the package lib is deployed");
    }
}

#[test]
fn name_of_a_values_file_is_one_file_within_the_package() {
    let app = App::new(&Kube, "");
    let outside = app.write("outside.yaml", "word: from-outside\n");
    app.write("app/chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    app.write("app/chart/templates/map.yaml", config_map("main", "{{ .Values.word }}"));
    app.write("app/own.yaml", "word: own\n");
    app.write("app/a,\"b\".yaml", "word: odd-name\n");
    let render = |tag: &str, file: &str| {
        push(
            &app,
            &format!("app:{tag}"),
            &format!("manifests: {{ all: {{ helm: {{ chart: chart, valuesFiles: ['{file}'] }} }} }}"),
        );
        uses(&app, &format!("packages: {{ app: '@/app:{tag}' }}"));
        app.run("render")
    };
    render("1", "a,\"b\".yaml").exits(0).says("odd-name");
    // Its author has such a file, so it can be pushed.
    let joined = format!("own.yaml,{}", outside.display());
    app.write(&format!("app/{joined}"), "word: inside\n");
    render("2", &joined).exits(0).says("key: inside").never_says("from-outside");
}
