//! The data that only Docker has: bound folders, unnamed volumes, and volumes restored from a copy.

use shipway_conformance::App;

use super::{Docker, docker};
use crate::testbed::REGISTRY;

#[test]
fn service_with_a_writable_bind_mount_stops_first_also_when_it_is_renamed() {
    let app = App::new(
        &Docker,
        "services: { old: { <<: *store, env: { VERSION: one }, docker: { volumes: ['./data:/data'] } } }",
    );
    app.write("data/owner", "");
    app.up();
    app.edit("VERSION: one", "VERSION: two");
    app.up().says("stops first: downtime");
    app.edit("{ old:", "{ new:");
    app.up().says("takes over from services.old");
    assert!(!app.path().join("data/overlap").exists());

    app.stack("services: { web: { <<: *web, env: { VERSION: one }, docker: { volumes: ['./data:/data:ro'] } } }");
    app.up();
    app.edit("VERSION: one", "VERSION: two");
    app.ok("plan").says("rolling restart");
}

fn unnamed_volume(app: &App<'_>) -> String {
    let format = r#"{{range .Mounts}}{{if eq .Destination "/data"}}{{.Name}}{{end}}{{end}}"#;
    docker(&["inspect", "--format", format, &app.instances("store")[0]]).trim().to_owned()
}

#[test]
fn unnamed_volume_is_data() {
    // As the stack runs it, and as Compose would.
    for block in ["{}", "{ restart: always }"] {
        let store = format!(
            "{{ <<: *store, image: null, build: app, ready: {{ running: true }}, env: {{ VERSION: one }}, docker: {block} }}"
        );
        let app = App::new(
            &Docker,
            &format!("services: {{ store: {store} }}\nenvironments: {{ local: {{ protect: true }} }}"),
        );
        app.write("app/Dockerfile", "FROM busybox:1.37\nVOLUME /data\n");
        app.up();
        app.shell("store", "echo kept >/data/file");
        let volume = unnamed_volume(&app);
        app.edit("VERSION: one", "VERSION: two");
        app.up().says("stops first: downtime");
        assert_eq!(app.shell("store", "cat /data/file; ls /data"), "kept\nfile\nowner");

        app.run("down --delete-data").exits(2).says("services.store is protected");
        app.edit("protect: true", "");
        app.run("down --delete-data").exits(2).says("services.store is protected");
        app.up();
        app.ok("down").says("at /data stays");
        app.ok("status").says(&format!("kept its unnamed volume {volume:.12} at /data"));
        app.up();
        if block == "{}" {
            assert_eq!(app.shell("store", "cat /data/file"), "kept");
            app.edit("docker: {}", "mounts: { /data: { temporary: true } }");
            app.up().says(&format!("starts without its unnamed volume {volume:.12} at /data, which is kept"));
        }
        app.destroy();
        assert!(!docker(&["volume", "ls"]).contains(&volume));
    }
}

#[test]
fn volumes_that_were_restored_from_a_copy_are_the_deployments() {
    let app = App::new(
        &Docker,
        r#"
secrets: { made: { generate: {} } }
volumes: { files: {} }
jobs: { seed: { <<: *box, command: [sh, -c, 'echo seed >>/data/rows'], mounts: { /data: { volume: files } } } }
services: { web: { <<: *web, env: { MADE: "${secrets.made}" }, mounts: { /data: { volume: files } } } }
"#,
    );
    app.up();
    let made = app.output("secrets.made");
    app.ok("down");
    let image = format!("{REGISTRY}/library/busybox:1.37");
    let backup = format!("{}:/backup", app.path().display());
    let within = |volume: &str, script: &str| {
        docker(&[
            "run",
            "--rm",
            "--volume",
            &format!("{}_local_{volume}:/v", app.name),
            "--volume",
            &backup,
            &image,
            "sh",
            "-c",
            script,
        ])
    };
    for volume in ["shipway_state", "files"] {
        within(volume, &format!("tar -C /v -cf /backup/{volume}.tar ."));
        docker(&["volume", "rm", &format!("{}_local_{volume}", app.name)]);
    }

    within("files", "tar -C /v -xf /backup/files.tar");
    app.run("up").exits(2).says("restore the state's volume too").never_says("remove");
    within("shipway_state", "mkdir /v/copy && tar -C /v/copy -xf /backup/shipway_state.tar");
    app.run("up").exits(2).says("has no state at its top").never_says("remove");
    within("shipway_state", "mv /v/copy/* /v");
    app.ok("list").says(&app.name);
    app.up();
    assert_eq!(app.shell("web", "echo $MADE; cat /data/rows"), format!("{made}\nseed"));
    app.destroy();
    assert!(!docker(&["volume", "ls"]).contains(&format!("{}_", app.name)));
}

#[test]
fn masking_a_secret_of_a_mebibyte_takes_little_memory() {
    let app = App::new(
        &Docker,
        "secrets: { big: { file: big.txt } }
jobs: { tell: { <<: *box, mounts: { /big: { secret: big } }, command: [sh, -c, 'head -c 2000 /big; echo; head -c 2000 /big | base64'] } }",
    );
    let line = |count: u64| format!("{:x} \"{count}\" ü/{}\n", count.wrapping_mul(0x9e37_79b9_7f4a_7c15), count % 7);
    let secret: String = (1..)
        .map(line)
        .scan(0, |size, line| {
            Some(line).filter(|line| {
                *size += line.len();
                *size < 1 << 20
            })
        })
        .collect();
    app.write("big.txt", &secret);
    let mut run = app.start("up");
    let mut peak_kb = 0;
    while !run.has_ended() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        peak_kb = peak.unwrap_or(peak_kb);
        assert!(peak_kb < 150_000, "it takes {peak_kb} kB");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    println!("its peak was {peak_kb} kB");
    run.finish().exits(0).says("│ [secret]").never_says(line(1).trim());
    assert!(peak_kb > 0);
}
