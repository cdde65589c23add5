//! What Shipway promises to the author of an executor.

use std::sync::{Arc, Mutex};

use insta::assert_snapshot;
use schemars::JsonSchema;
use serde::Deserialize;
use shipway_engine::Targets;
use shipway_exec::{Action, Error, Executor, OneOff, Output, Outputs, Preview, Result, Run, Text, async_trait};
use shipway_schema::DeleteData;

use crate::checkout::{Checkout, errors};
use crate::target::Simulated;
use crate::world::World;

/// Takes note of what it is asked.
#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Vec<String>>>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Spec {
    word: String,
    #[serde(default)]
    does: Deed,
    count: Option<u8>,
    text: Option<Text>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Deed {
    #[default]
    Nothing,
    Fail,
    FailForEver,
    UseFolder,
    LookInside,
    PutTextInCommand,
}

impl Witness {
    fn heard(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[async_trait]
impl Executor for Witness {
    type Spec = Spec;
    const OP_TYPE: &'static str = "witness";
    const OUTPUTS: &'static [&'static str] = &["word"];

    async fn preview(&self, spec: &Spec, run: &Run<'_>) -> Result<Preview> {
        if spec.does == Deed::LookInside {
            let answer = run.tunnel("web", 80).await.map(drop);
            // The simulated target refuses every tunnel that it is asked for.
            if !run.can_look_inside() {
                answer?;
            }
            self.0.lock().unwrap().push("look inside".into());
        }
        Ok(Preview::from_record(run, Action::Update))
    }

    async fn execute(&self, spec: &Spec, run: &Run<'_>) -> Result<Outputs> {
        self.0.lock().unwrap().push(format!("execute {}", spec.word.repeat(spec.count.unwrap_or(1).into())));
        match spec.does {
            Deed::Fail | Deed::FailForEver => return Err(Error::failed("it was told to fail")),
            Deed::PutTextInCommand => drop(run.container(OneOff::new("box").command(&spec.text)).await?),
            _ => {}
        }
        Ok([("word".into(), Output::plain(spec.word.as_str()))].into())
    }

    async fn delete(&self, spec: &Spec, run: &Run<'_>) -> Result<()> {
        if spec.does == Deed::UseFolder && !run.folder().join("shipway.yaml").exists() {
            // As most executors would, it takes a file that is not there for one that is deleted already.
            return Ok(());
        }
        if spec.does == Deed::FailForEver {
            return Err(Error::failed("it cannot be reached"));
        }
        let server = if run.deletes_data_of("postgres") { " with its server" } else { "" };
        self.0.lock().unwrap().push(format!("delete {}{server}", spec.word));
        Ok(())
    }
}

fn checkout() -> (Checkout, Witness) {
    let witness = Witness::default();
    (Checkout::new().with(witness.clone()), witness)
}

fn op(spec: &str) -> String {
    format!("ops: {{ it: {{ type: witness, spec: {spec} }} }}\n")
}

#[test]
fn delete_hears_of_the_spec_that_failed_and_of_the_one_that_was_applied() {
    let (mut checkout, witness) = checkout();
    checkout.up(&op("{ word: one }")).unwrap();
    checkout.up(&op("{ word: two, does: fail }")).unwrap_err();
    checkout.down(DeleteData::Nothing).unwrap();
    assert_eq!(witness.heard(), ["execute one", "execute two", "delete two", "delete one"]);
}

#[test]
fn the_applied_spec_is_deleted_even_if_the_failed_one_cannot_be() {
    let (mut checkout, witness) = checkout();
    checkout.up(&op("{ word: one }")).unwrap();
    checkout.up(&op("{ word: two, does: fail-for-ever }")).unwrap_err();
    let told = errors(checkout.down(DeleteData::Nothing));
    assert_eq!(told, "it cannot be reached\n  hint: to leave what it has made, run `shipway forget ops.it`");
    assert_eq!(witness.heard(), ["execute one", "execute two", "delete one"]);
}

#[test]
fn a_renamed_op_does_not_delete_what_it_has_just_made() {
    let (mut checkout, witness) = checkout();
    checkout.up(&op("{ word: one }")).unwrap();
    checkout.up(&op("{ word: one }").replace("it:", "renamed:")).unwrap();
    assert_eq!(witness.heard(), ["execute one", "execute one"]);
    checkout.up(&op("{ word: two }")).unwrap();
    assert_eq!(witness.heard(), ["execute two", "delete one"]);
}

#[test]
fn an_op_is_deleted_although_an_older_one_has_the_same_spec() {
    let (mut checkout, witness) = checkout();
    checkout.up("ops: { it: &it { type: witness, spec: { word: one } }, twin: *it }").unwrap();
    checkout.up(&op("{ word: one }")).unwrap();
    assert_eq!(witness.heard(), ["execute one", "execute one", "delete one"]);
}

#[test]
fn delete_is_told_when_its_server_loses_its_data_too() {
    let (mut checkout, witness) = checkout();
    let stack = op("{ word: '${resources.postgres.host}' }") + "resources: { postgres: { class: postgres.cluster } }";
    for (delete_data, heard) in
        [(DeleteData::Nothing, "delete postgres"), (DeleteData::All, "delete postgres with its server")]
    {
        checkout.up(&stack).unwrap();
        checkout.down(delete_data).unwrap();
        assert_eq!(witness.heard()[1..], [heard]);
    }
}

#[test]
fn an_op_that_asks_for_a_folder_that_the_run_lacks_fails_and_keeps_its_record() {
    let (mut checkout, witness) = checkout();
    checkout.up(&op("{ word: one, does: use-folder }")).unwrap();
    let beside_the_file = checkout.request.file.take();
    checkout.request.selection.name = Some("shop".parse().unwrap());
    assert_snapshot!(errors(checkout.down(DeleteData::Nothing)), @r#"
    op it needs the stack's folder, and this run has none
      hint: name the stack file with -f
    "#);

    checkout.request.file = beside_the_file;
    checkout.down(DeleteData::Nothing).unwrap();
    assert_eq!(witness.heard(), ["execute one", "delete one"]);
}

#[test]
fn a_preview_looks_inside_only_once_what_it_needs_is_deployed() {
    let (mut checkout, witness) = checkout();
    let stack = "services: { web: { image: web } }
ops: { it: { type: witness, spec: { word: one, does: look-inside }, requires: [services.web] } }";
    let first = checkout.up(stack).unwrap();
    assert_eq!(first.lines.last().unwrap().action, Action::Create);
    assert_eq!(witness.heard(), ["look inside", "execute one"]);
    let update = checkout.up(&stack.replace("image: web", "image: web:2")).unwrap();
    assert_eq!(update.lines.last().unwrap().action, Action::MayChange);
    assert_eq!(witness.heard(), ["look inside"]);
    assert!(!checkout.up(&stack.replace("image: web", "image: web:2")).unwrap().alters);
}

#[test]
fn an_error_in_a_spec_names_the_op_and_the_field() {
    let (mut checkout, witness) = checkout();
    let secret = "secrets: { key: { generate: {} } }\n";
    let other = "ops: { first: { type: witness, spec: { word: many } }, it: { type: witness, spec: { word: one, count: '${ops.first.word}' } } }";
    let told =
        [op("{ word: one, count: 300 }"), op("{ wrod: one }"), op("{ word: '${secrets.key}' }") + secret, other.into()]
            .map(|stack| errors(checkout.up(&stack)));
    assert_snapshot!(told.join("\n"), @r#"
    in the spec of op "it" (witness): count is greater than the maximum of 255
      hint: its schema is {"format":"uint8","maximum":255,"minimum":0,"type":["integer","null"]}
    the spec of op "it" (witness) needs the key "word"
      hint: add it
    the spec of op "it" (witness) has no key "wrod"
      hint: did you mean "word"?
    ops.it (witness): spec.word cannot take a secret
      hint: give it a plain value; an executor takes secrets in fields of the type `Text`
    ops.it (witness): spec.count is wrong: invalid type: string "many", expected u8
    "#);
    assert_eq!(witness.heard(), ["execute many"]);
}

#[test]
fn a_secret_is_refused_in_a_containers_command() {
    let (mut checkout, _) = checkout();
    let stack =
        op("{ word: one, does: put-text-in-command, text: 'a${secrets.key}' }") + "secrets: { key: { generate: {} } }";
    assert_snapshot!(errors(checkout.up(&stack)), @r#"
    the command of the container of op it holds a secret, which others could read there
      hint: its executor must pass that with `env` or `request`
    "#);
}

#[test]
fn an_op_whose_executor_is_gone_can_be_forgotten() {
    let (mut checkout, witness) = checkout();
    checkout.up(&(op("{ word: one }") + "services: { web: { image: web } }")).unwrap();
    checkout.lose_executors();
    assert_snapshot!(errors(checkout.up("services: { web: { image: web } }")), @r#"
    ops.it has the op type "witness", which no executor here serves
      hint: use a Shipway that has it; or `shipway forget ops.it`, which leaves what it made
    "#);

    checkout.forget("ops.it", DeleteData::Nothing).unwrap();
    assert!(!checkout.up("services: { web: { image: web } }").unwrap().alters);
    assert_eq!(witness.heard(), ["execute one"]);
    assert_eq!(checkout.state().revision, 1, "a rollback must find no revision that no deploy has made");
}

#[test]
fn forget_refuses_what_runs_a_volume_and_the_only_copy_of_a_secret() {
    let mut checkout = Checkout::new();
    checkout.up("volumes: { files: {} }\nservices: { web: { image: web } }\nresources: { orders: { class: postgres.database } }").unwrap();
    let before = checkout.state();
    let told = ["services.web", "volumes.files", "resources.orders", "resources.order", "network"]
        .map(|entry| errors(checkout.forget(entry, DeleteData::Nothing)));
    assert_snapshot!(told.join("\n"), @r#"
    services.web cannot be forgotten while service web is deployed
      hint: take it out of the stack file and run `shipway up`, which removes it
    volumes.files cannot be forgotten, since volume files holds data
      hint: take it out of the stack file, and its data is kept; --delete-data then deletes it
    resources.orders has a secret, and its record may be the only copy
      hint: `shipway output resources.orders.OUTPUT --reveal` prints it; --delete-data lets it go
    the deployment has no record of "resources.order"
      hint: did you mean "resources.orders"?
    the deployment has no record of "network"
      hint: choose from: resources.orders, resources.postgres, services.web, volumes.files
    "#);
    assert!(checkout.state() == before);

    let data = checkout.world.data().len();
    checkout.forget("resources.orders", DeleteData::Only(vec!["resources.orders".into()])).unwrap();
    assert!(checkout.state().records.keys().all(|op| op.entry() != "resources.orders"));
    assert!(
        checkout.world.things.keys().any(|thing| thing.starts_with("inside")) && checkout.world.data().len() == data
    );
}

#[test]
fn a_target_cannot_be_registered_twice() {
    let target = || Simulated::new(World::default(), 0, false);
    let error = Targets::default().with(target()).with(target()).check().unwrap_err();
    assert_eq!(error.message, r#"the target "simulated" is registered twice"#);
}

#[test]
fn the_schema_has_the_specs_of_registered_ops() {
    let schema = shipway_project::json_schema(&Targets::default().with_executor(Witness::default()));
    let validator = jsonschema::validator_for(&schema).unwrap();
    let takes = |spec| {
        validator.is_valid(&serde_json::json!({ "name": "shop", "ops": { "it": { "type": "witness", "spec": spec } } }))
    };
    assert!(takes(serde_json::json!({ "word": "one", "count": "${ops.other.count}" })));
    assert!(!takes(serde_json::json!({ "wrod": "one" })));
}
