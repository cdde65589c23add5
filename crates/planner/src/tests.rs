use std::collections::BTreeMap;

use serde_json::json;
use shipway_policy::{Policy, Protection};
use shipway_schema::{Blobs, DeleteData, Digest, Disposal, Goal, Json, Op, Problem, TargetProfile, Tree, TreeFile};
use shipway_stackfile::{Loaded, Selection};
use shipway_state::{Applied, Presence, Record, Retention, State};

use super::*;

const SHOP: &str = r#"
name: shop
secrets:
  stripe: { env: STRIPE_KEY }
  session: { generate: { bytes: 32 } }
resources:
  orders: { class: postgres.database, with: { init: [schema.sql] } }
  reports: { class: postgres.database }
  cache: { class: redis.server }
volumes:
  uploads: { size: 5Gi }
jobs:
  migrate: { build: api, env: { DATABASE_URL: "${resources.orders.url}" } }
services:
  api:
    build: ./api/
    ports: { http: 8080 }
    requires: [jobs.migrate]
    uses: [cache]
    env: { DATABASE_URL: "${resources.orders.url}", STRIPE_KEY: "${secrets.stripe}", WEB: "${services.web.http}" }
    mounts: { /data: { volume: uploads }, /run/secrets/session: { secret: session } }
  web:
    image: nginx:1.27
    ports: { http: 80 }
    env: { API: "http://${services.api.http}" }
"#;

/// Lowers a stack, as if every file that it names were there.
fn lowered(text: &str) -> (Loaded, Lowered) {
    let targets = ["docker", "kube"].map(TargetProfile::plain);
    let loaded = shipway_stackfile::parse("shipway.yaml", text, &Selection::default(), &targets);
    assert_eq!(loaded.problems, []);
    let mut folder = Folder::default();
    let run = |folder: &Folder| {
        lower(Inputs {
            stack: loaded.stack.as_ref().unwrap(),
            built_in: &loaded.built_in,
            site: "site",
            folder,
            targets: &targets,
            packages: &Default::default(),
            op_types: &BTreeMap::new(),
            origins: &BTreeMap::new(),
            prepared: &BTreeMap::new(),
        })
    };
    let first_pass = run(&folder);
    let file = |path: &str| Tree::File(TreeFile { digest: Digest::of(path), executable: false });
    folder.files = first_pass.unread_files.keys().map(|path| (path.clone(), file(path))).collect();
    folder.builds = first_pass.unread_builds.into_keys().map(|source| (source, Digest::of("context"))).collect();
    let lowered = run(&folder);
    (loaded, lowered)
}

fn ops(text: &str) -> Vec<Op> {
    let (_, lowered) = lowered(text);
    assert_eq!(lowered.problems, []);
    lowered.ops
}

fn spec<'a>(ops: &'a [Op], id: &str) -> &'a Json {
    &ops.iter().find(|op| op.id.as_str() == id).unwrap().spec
}

fn problems(text: &str) -> Vec<String> {
    let (loaded, mut lowered) = lowered(text);
    lowered.problems.sort();
    lowered.problems.dedup();
    let describe = |problem: &Problem| {
        assert!(problem.hint.is_some() || problem.label.is_some(), "{problem:?} has no hint");
        format!(
            "{}: {}",
            problem.place(&loaded.sources).map_or("", |(source, bytes)| &source.text[bytes]),
            problem.message
        )
    };
    lowered.problems.iter().map(describe).collect()
}

fn deployed(ops: &[Op]) -> State {
    let mut state = State::new(lowered(SHOP).0.stack.unwrap().deployment(), "site".into(), "key".into());
    for op in ops {
        let retention = match op.op_type.as_str() {
            "invoke-provider" if op.spec["provider"] == "external" => Retention::Nothing,
            "ensure-volume" | "ensure-secret" | "invoke-provider" => Retention::Data,
            "run-job" => Retention::Memory,
            _ => Retention::Nothing,
        };
        let applied = Some(Applied { spec: Json::Null, outputs: Default::default() });
        state.records.insert(
            op.id.clone(),
            Record { op: op.clone(), retention, presence: Presence::Live, applied, attempt: None, unready: false }
                .into(),
        );
    }
    state
}

fn plan(declared: Vec<Op>, files: Blobs, state: &State, goal: &Goal) -> Result<shipway_schema::Plan, Vec<Problem>> {
    let policy = Policy::new(goal.delete_data.clone(), Protection::default(), &declared, state);
    crate::plan(declared, files, state, goal, &policy)
}

fn down(text: &str, delete_data: DeleteData) -> Result<shipway_schema::Plan, Vec<Problem>> {
    plan(Vec::new(), Default::default(), &deployed(&ops(text)), &Goal { down: true, delete_data, ..Goal::default() })
}

fn disposal(plan: &shipway_schema::Plan, id: &str) -> Disposal {
    plan.removals.iter().find(|removal| removal.op.as_str() == id).unwrap().disposal
}

#[test]
fn ops_and_what_each_waits_for() {
    let ops = ops(SHOP);
    let order = shipway_schema::OpOrder::new(&ops.iter().collect::<Vec<_>>()).unwrap();
    let mut lines: Vec<_> = (0..ops.len())
        .map(|at| {
            let mut earlier: Vec<_> =
                order.predecessors(at).into_iter().map(|at| ops[at].description.as_str()).collect();
            earlier.sort_unstable();
            format!("{} ({}) ← {}", ops[at].id, ops[at].op_type, earlier.join(", "))
        })
        .collect();
    lines.sort();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_service_gets_only_its_own_resources() {
    let ops = ops(SHOP);
    let resources = |id| spec(&ops, id)["resources"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(resources("services.api/config"), ["cache", "orders"]);
    assert_eq!(resources("jobs.migrate/config"), ["orders"]);
    assert!(resources("services.web/config").is_empty());
    let api = json!({ "api": { "name": "api", "host": "api", "ports": { "http": 8080 } } });
    assert_eq!(spec(&ops, "services.web/config")["runtime"]["dependencies"], api);
    assert_eq!(spec(&ops, "services.web")["env"]["API"], "http://api:8080");
}

#[test]
fn an_intent_is_typed_by_its_schema_and_gets_its_defaults() {
    let text = "
name: a
classes: { c: {} }
providers:
  p: { class: c, with: { properties: { text: { type: string }, count: { type: integer }, on: { type: boolean, default: true } } } }
resources: { r: { class: c, with: { text: 1.10, count: '4', free: 5, spelled: 0755, quoted: '5' } } }";
    let expected = json!({ "text": "1.10", "count": 4, "on": true, "free": 5, "spelled": "0755", "quoted": "5" });
    assert_eq!(spec(&ops(text), "resources.r")["with"], expected);
}

#[test]
fn every_wrong_reference_is_reported() {
    let text = r#"
name: a
resources:
  orders: { class: postgres.database, with: { inti: [] } }
  cache: { class: redis.server, with: { version: new, size: big } }
  other: { class: mysql }
  outside: { class: redis.server, provider: external, with: { host: h, port: many, password: p } }
jobs: { later: { image: a, manual: true } }
services:
  cache: { image: a }
  cluster: { image: a, only: [kube] }
  api:
    image: ./api
    requires: [jobs.later, services.cluster]
    ready: { http: / }
    mounts: { /a: { volume: nothing } }
    env:
      A: ${resources.orders.uri}
      B: ${resource.orders.url} ${services.api.http} ${secrets.key}
      C: ${resources.other.url}"#;
    insta::assert_snapshot!(problems(text).join("\n"));
}

#[test]
fn a_secret_may_not_go_where_others_can_read_it() {
    let text = r#"
name: a
secrets: { key: { env: KEY } }
resources:
  db: { class: postgres.database }
  postgres: { class: postgres.cluster, provider: external, with: { host: "${secrets.key}", port: 1, user: u, password: p } }
services:
  api:
    build: { args: { A: "${secrets.key}" } }
    command: ["--url=${resources.db.url}", "${resources.db.host}", "${resources.db.port}"]
    ready: { exec: ["${secrets.key}"] }"#;
    let places: Vec<_> =
        problems(text).iter().map(|problem| problem.split(": a secret cannot").next().unwrap().to_owned()).collect();
    assert_eq!(
        places,
        [r#""${secrets.key}""#, r#""--url=${resources.db.url}""#, r#""${resources.db.host}""#, r#""${secrets.key}""#]
    );
}

#[test]
fn a_cycle_is_reported_with_its_path() {
    let text = "
name: a
jobs: { j: { image: a, requires: [services.b] } }
services: { a: { image: a, requires: [jobs.j] }, b: { image: a, requires: [services.a] } }";
    assert_eq!(problems(text), ["j: a cycle: jobs.j → services.b → services.a → jobs.j"]);
}

#[test]
fn a_service_runs_the_image_that_it_takes_from_another_unless_that_leads_in_a_circle() {
    let text = "
name: a
services:
  a: { image: '${services.b.image}' }
  b: { image: '${services.c.image}' }
  c: { image: nginx }";
    let ops = ops(text);
    assert!(!spec(&ops, "services.c")["image"].is_null());
    assert_eq!(spec(&ops, "services.a")["image"], spec(&ops, "services.c")["image"]);

    let in_a_circle = problems(&text.replace("nginx", "'${services.a.image}'"));
    assert_eq!(in_a_circle.len(), 3);
    assert!(in_a_circle.iter().all(|problem| problem.ends_with("these images refer to each other")));
}

#[test]
fn a_provider_that_brings_itself_along_is_refused() {
    let text = "name: a\nclasses: { c: {} }\nproviders: { p: { class: c, resources: { again: { class: c } } } }\nresources: { r: { class: c } }";
    assert_eq!(problems(text), ["again: providers bring each other along: p → p"]);
}

#[test]
fn down_keeps_data_and_remembers_what_deleting_it_will_need() {
    let plan = down(SHOP, DeleteData::Nothing).unwrap();
    for kept in ["volumes.uploads", "secrets.session", "resources.orders", "resources.postgres/volumes.data"] {
        assert_eq!(disposal(&plan, kept), Disposal::Keep);
    }
    assert_eq!(disposal(&plan, "resources.postgres/services.server"), Disposal::Retire);
    assert_eq!(disposal(&plan, "jobs.migrate"), Disposal::Retire);
    assert_eq!(disposal(&plan, "services.api"), Disposal::Delete);
    assert!(plan.revivals.is_empty());
}

#[test]
fn a_database_is_dropped_by_its_step_unless_its_servers_volume_goes_too() {
    let all = down(SHOP, DeleteData::All).unwrap();
    assert_eq!(disposal(&all, "resources.orders"), Disposal::Forget);
    assert!(all.revivals.is_empty());

    let one = down(SHOP, DeleteData::Only(vec!["resources.orders".into()])).unwrap();
    assert_eq!(disposal(&one, "resources.orders"), Disposal::Delete);
    assert_eq!(disposal(&one, "resources.reports"), Disposal::Keep);
    assert_eq!(disposal(&one, "jobs.migrate"), Disposal::Delete);
    assert!(one.revivals.iter().any(|op| op.description == "service postgres"));

    let external = "  postgres: { class: postgres.cluster, provider: external, with: { host: h, port: 1, user: u, password: p } }\nvolumes:";
    assert_eq!(
        disposal(&down(&SHOP.replace("volumes:", external), DeleteData::All).unwrap(), "resources.orders"),
        Disposal::Delete
    );
}

#[test]
fn protected_data_and_what_it_stands_on_are_never_deleted() {
    let protected = SHOP.replace("reports: {", "reports: { protect: true,");
    assert!(down(&protected, DeleteData::All).unwrap_err()[0].message.contains("resources.reports is protected"));
    assert!(down(&protected, DeleteData::Only(vec!["resources.postgres".into(), "resources.orders".into()])).is_err());
    assert!(down(&protected, DeleteData::Only(vec!["resources.orders".into()])).is_ok());

    let goal = Goal { down: true, delete_data: DeleteData::All, ..Goal::default() };
    assert!(plan(ops(&protected), Default::default(), &deployed(&ops(SHOP)), &goal).is_err());
}

#[test]
fn a_narrowed_run_has_what_its_names_need_and_prunes_nothing_else() {
    let state = deployed(&ops(&SHOP.replace("  web:", "  old: { image: old }\n  web:")));
    let plan = plan(ops(SHOP), Default::default(), &state, &Goal { names: vec!["migrate".into()], ..Goal::default() })
        .unwrap();
    let has = |id: &str| plan.ops.iter().any(|op| op.id.as_str() == id);
    assert!(has("jobs.migrate") && has("resources.orders") && !has("services.api") && !has("resources.reports"));
    assert_eq!(plan.removals, []);
}

#[test]
fn a_secret_from_outside_hides_no_other_entry_of_after() {
    let ops = ops("name: shop
secrets: { key: { env: KEY } }
services: { db: { image: db }, web: { image: web, after: [secrets.key, services.db] } }");
    let web = ops.iter().find(|op| op.id.as_str() == "services.web").unwrap();
    let awaited: Vec<_> = web.after.iter().map(|after| after.category.as_str()).collect();
    assert!(awaited.contains(&"services.db") && !awaited.contains(&"secrets.key"), "{awaited:?}");
}
