//! Sends `kill -9` at random moments of real deploys, updates and removals.
//!
//! `cargo xtask chaos` sets the number of kills and the seed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use shipway_conformance::{App, Outcome, Site};

const STACK: &str = r#"
secrets: { made: { generate: {} } }
volumes: { files: {} }
resources: { orders: { class: postgres.database } }
jobs:
  migrate:
    image: postgres:17
    entrypoint: [sh, -c, 'psql "$URL" -c "CREATE TABLE IF NOT EXISTS rows (row text)"']
    env: { URL: "${resources.orders.url}", VERSION: v0 }
services:
  api: { <<: *web, requires: [jobs.migrate], env: { VERSION: v0, MADE: "${secrets.made}" } }
  store:
    <<: *web
    image: postgres:17
    entrypoint: []
    env: { VERSION: v0, URL: "${resources.orders.url}" }
    mounts: { /data: { volume: files } }
"#;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

fn every_killed_run_converges(site: &dyn Site) {
    let (wanted, mut dice, app) =
        (setting("SHIPWAY_TEST_KILLS", 5), setting("SHIPWAY_TEST_SEED", 1), App::new(site, STACK));
    let (mut kills, mut version, mut passwords, mut lengths) = (0, 0, None, BTreeMap::new());
    for phase in ["deploy", "update", "down", "return", "remove"].into_iter().cycle() {
        let command = match phase {
            "down" => "down",
            "remove" => "down --delete-data",
            _ => "up",
        };
        if phase == "update" {
            app.edit(&format!("VERSION: v{version}"), &format!("VERSION: v{}", version + 1));
            version += 1;
        }
        // Up to three kills in a row, each within the time that the phase has been seen to take.
        let mut spent = Duration::ZERO;
        for _ in 0..(wanted - kills).min(1 + version % 3) {
            dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let moment =
                lengths.get(phase).unwrap_or(&Duration::from_secs(3)).mul_f64((dice >> 40) as f64 / f64::from(1 << 24));
            let (mut run, began) = (app.start(command), Instant::now());
            while began.elapsed() < moment && !run.has_ended() {
                std::thread::sleep(Duration::from_millis(2));
            }
            spent += began.elapsed();
            run.signal("KILL");
            match run.finish() {
                Outcome { code: None, .. } => kills += 1,
                ended => drop(ended.exits(0)),
            }
        }
        let began = Instant::now();
        app.ok(command);
        lengths.entry(phase).or_insert(spent + began.elapsed());

        let inventory = app.inventory();
        let is_leftover =
            |name: &&String| ["lock", "scratch", "_step", "Pod orders-step"].iter().any(|sign| name.contains(sign));
        assert_eq!(inventory.keys().find(is_leftover), None);
        let running = ["api", "store", "postgres"].map(|service| app.instances(service).len());
        assert_eq!(running, [usize::from(command == "up"); 3]);
        if phase == "remove" {
            assert_eq!(inventory, BTreeMap::new());
            passwords = None;
            if kills == wanted {
                break;
            }
        } else if command == "up" {
            app.ok("plan --exit-code");
            let now = [app.output("secrets.made"), app.output("resources.orders.url")];
            assert_eq!(*passwords.get_or_insert(now.clone()), now);
            let write = if phase == "deploy" {
                "psql -q \"$URL\" -c \"INSERT INTO rows VALUES ('row')\"; echo file >/data/file;"
            } else {
                ""
            };
            let read =
                format!("{write} psql -tA \"$URL\" -c 'TABLE rows'; cat /data/file; wget -qO- api:8080 store:8080");
            assert_eq!(app.shell("store", &read), format!("row\nfile\nv{version}\nv{version}"));
        }
    }
    println!("{kills} kills, and one more run converged after each");
}

on_both_targets! { every_killed_run_converges }
