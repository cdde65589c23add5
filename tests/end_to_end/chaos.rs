//! Sends `kill -9` at random moments of real deploys, updates and removals, and meddles with them as people do.
//!
//! `cargo xtask chaos` sets the number of rounds and the seed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use shipway_conformance::{App, Outcome, Running, Site};

use crate::hands::{Hands, Meddling};
use crate::link::Link;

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

fn rounds() -> u64 {
    setting("SHIPWAY_TEST_ROUNDS", 5)
}

struct Dice(u64);

impl Dice {
    fn new() -> Self {
        Self(setting("SHIPWAY_TEST_SEED", 1))
    }

    /// A number below 2 to the 24.
    fn roll(&mut self) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 40) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.roll() % choices.len()]
    }

    fn part_of(&mut self, whole: Duration) -> Duration {
        whole.mul_f64(self.roll() as f64 / f64::from(1 << 24))
    }
}

fn let_run(run: &mut Running, time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time && !run.has_ended() {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn every_killed_run_converges(site: &dyn Site) {
    let wanted = rounds();
    let mut dice = Dice::new();
    let app = App::new(site, STACK);
    let mut kills = 0;
    let mut version = 0;
    let mut passwords = None;
    let mut lengths = BTreeMap::new();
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
            let moment = dice.part_of(*lengths.get(phase).unwrap_or(&Duration::from_secs(3)));
            let mut run = app.start(command);
            let began = Instant::now();
            let_run(&mut run, moment);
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

/// The job notes its beginning and its end. Nobody meddles with `client`, through which the test looks.
const MEDDLED: &str = r#"
secrets: { made: { generate: {} } }
volumes: { files: {} }
resources: { orders: { class: postgres.database } }
jobs:
  migrate:
    <<: *box
    command: [sh, -c, 'echo begin >>/data/jobs; sleep 1; echo end >>/data/jobs']
    env: { VERSION: v0 }
    mounts: { /data: { volume: files } }
services:
  api: { <<: *web, requires: [jobs.migrate], env: { VERSION: v0, MADE: "${secrets.made}" } }
  store: { <<: *store, env: { VERSION: v0, BEFORE: "" }, mounts: { /data: { volume: files } } }
  client:
    <<: *web
    image: postgres:17
    entrypoint: []
    env: { URL: "${resources.orders.url}" }
    mounts: { /data: { volume: files } }
"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Work {
    Nothing,
    Update,
    /// An update whose `store` crashes.
    Bad,
    Down,
}

struct Meddler<'a> {
    site: &'a dyn Hands,
    app: App<'a>,
    link: Link,
    dice: Dice,
    version: u32,
    rows: u32,
}

impl Meddler<'_> {
    fn meddle(&mut self, is_during_a_run: bool) {
        let how = self.dice.pick(&Meddling::ALL);
        let mut service = self.dice.pick(&["api", "store", "store", "postgres"]);
        // `docker restart` would itself start the old container again, beside the successor that it was stopped for.
        if is_during_a_run && how == Meddling::Restart {
            service = "api";
        }
        println!("meddling: {how:?} {service}");
        self.site.meddle(&self.app, service, how);
    }

    /// What the two services answer, once a row has gone into the database.
    fn answers(&mut self) -> String {
        self.rows += 1;
        let insert = format!("psql -q \"$URL\" -c 'INSERT INTO rows VALUES ({})'", self.rows);
        self.app.shell("client", &format!("{insert} && timeout 20 wget -qO- api:8080 store:8080"))
    }

    /// Meddles before a run and during it. Gives whether that run ended well although it had all of that to see.
    fn disturb(&mut self, work: Work) -> bool {
        (0..self.dice.pick(&[0, 1, 1, 2])).for_each(|_| self.meddle(false));
        let mut run = self.app.start(if work == Work::Down { "down --timeout 40s" } else { "up --timeout 40s" });
        let finished = |outcome: &Outcome| outcome.stderr.matches("✓ service").count();
        let mut finished_by_then = None;
        if self.dice.pick(&[true, true, false]) {
            let_run(&mut run, self.dice.part_of(Duration::from_secs(5)));
            if self.dice.pick(&[true, false, false]) {
                println!("cutting the connection");
                self.link.cut_for(self.dice.part_of(Duration::from_secs(3)));
            } else {
                self.meddle(true);
                finished_by_then = Some(finished(&run.so_far()));
            }
        }
        let outcome = run.finish();
        assert!(matches!(outcome.code, Some(0 | 1)), "it ended with {:?}", outcome.code);
        // What is done after a run's last look is the next run's to find.
        outcome.code == Some(0) && finished_by_then.is_none_or(|then| finished(&outcome) > then)
    }

    fn round(&mut self) {
        let work = self.dice.pick(&[Work::Nothing, Work::Update, Work::Update, Work::Bad, Work::Down]);
        println!("--- {work:?}");
        match work {
            Work::Update => {
                self.app.edit(&format!("VERSION: v{}", self.version), &format!("VERSION: v{}", self.version + 1));
                self.version += 1;
            }
            Work::Bad => self.app.edit("BEFORE: \"\"", "BEFORE: exit 3"),
            Work::Nothing | Work::Down => {}
        }
        if self.disturb(work) && work != Work::Down {
            assert_ne!(work, Work::Bad, "a version that crashes was taken for ready");
            assert_eq!(self.answers().lines().count(), 2);
        }
        if work == Work::Bad {
            self.app.edit("BEFORE: exit 3", "BEFORE: \"\"");
        }

        self.app.up();
        assert_eq!(self.answers(), format!("v{0}\nv{0}", self.version));
        let kept = self
            .app
            .shell("client", "psql -tA \"$URL\" -c 'SELECT count(*) FROM rows'; ls /data/overlap; cat /data/jobs");
        assert_eq!(kept, format!("{}{}", self.rows, "\nbegin\nend".repeat(self.version as usize + 1)));
    }
}

fn meddling_is_repaired(site: &dyn Hands) {
    let mut app = App::new(site, MEDDLED);
    let link = site.link(&mut app);
    app.up();
    app.shell("client", "psql -q \"$URL\" -c 'CREATE TABLE rows (row int)'");
    let made = app.output("secrets.made");
    let mut meddler = Meddler { site, app, link, dice: Dice::new(), version: 0, rows: 0 };
    (0..rounds()).for_each(|_| meddler.round());
    assert_eq!(meddler.app.output("secrets.made"), made);
    meddler.app.destroy();
    println!("{} rounds of meddling, and all {} rows are there", rounds(), meddler.rows);
}

on_both_targets! { every_killed_run_converges meddling_is_repaired }
