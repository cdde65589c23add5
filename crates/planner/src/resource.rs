//! A resource: its intent, its inputs, what its provider brings along, and the op that invokes the provider.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::spec::{BaseType, ImageRef, ProviderSpec, STEP_FILES_FOLDER, StepSpec, op_type, output};
use shipway_schema::stack::{Class, Data, Input, Provider, Resource, Step};
use shipway_schema::{After, Expr, Json, Kind, Located, Mistake, Name, Need, OpId, Problem, Tree, TreeFile};

use crate::catalog::with_keys;
use crate::container::files;
use crate::data::Typed;
use crate::lowering::Lowering;
use crate::scope::{Bound, Owner, Scope};
use crate::value::Value;
use crate::workload::outputs_of;

const DEEPEST: usize = 8;

type Spec = ProviderSpec<Expr, Expr>;

impl<'a> Lowering<'a> {
    pub fn resource(&mut self, scope: &Scope<'_>, name: &Name, resource: &Resource) -> Option<()> {
        let class = self.checked_class(&resource.class)?;
        let Some(provider) = self.provider_name(resource) else {
            let problem =
                Problem::new(resource.span, format!("the class {:?} has no default provider", resource.class.value));
            return self.report(problem.hint("name one with `provider`; `external` takes the outputs in `with`"));
        };
        if let Some(named) = &resource.provider {
            self.check_provider_of(&resource.class, named)?;
        }
        let (id, name_in_target) = (scope.id(Kind::Resources, name), scope.name(Kind::Resources, name));
        let stored = scope.stored(Kind::Resources, name, self.inputs.origins);
        let mut spec = Spec {
            id: self.inputs.stack.deployment().resource_id(self.inputs.site, &stored.0, &stored.1),
            prepared: BTreeMap::new(),
            notes: Vec::new(),
            name: name_in_target,
            class: resource.class.value.clone(),
            provider,
            types: class.outputs.clone(),
            with: Expr::object([]),
            immutable: BTreeMap::new(),
            bindings: BTreeMap::new(),
            inputs: Expr::object([]),
            instances: BTreeMap::new(),
            brings_data: false,
            ensure: None,
            delete: None,
            declared: Default::default(),
            outputs: BTreeMap::new(),
        };
        let mut after = self.requires(scope, &resource.requires);
        let provider = self.provider(&spec.provider);
        let outputs = match provider {
            Some(provider) => self.provided(scope, (&id, stored), resource, provider, &mut spec, &mut after)?,
            None => self.external(scope, resource, class),
        };
        for (name, value) in outputs {
            self.declare_output(&id, &mut spec, name, value);
        }

        let mut op = scope.op(Kind::Resources, name, op_type::INVOKE_PROVIDER, json!(spec));
        op.after = after;
        op.files = files(spec.ensure.iter().chain(&spec.delete).map(|step| &step.container));
        op.protect = scope.protect || resource.protect;
        op.deletes_by_step = spec.delete.is_some();
        op.stored_in =
            provider.and_then(|provider| Some(spec.bindings.get(&provider.stored_in.as_ref()?.value)?.as_str().into()));
        self.add(op, scope.blame(resource.span));
        Some(())
    }

    fn intent(&mut self, scope: &Scope<'_>, resource: &Resource, schema: &Json, what: &str) -> Typed {
        let empty = Data::Map(Vec::new(), resource.span);
        self.checked(scope, resource.with.as_ref().unwrap_or(&empty), schema, what)
    }

    fn external(&mut self, scope: &Scope<'_>, resource: &Resource, class: &Class) -> Vec<(String, Value)> {
        self.check_bindings(resource, &BTreeMap::new());
        let json_type = |base: BaseType| if base == BaseType::Secret { "string" } else { base.as_str() };
        let properties: Json =
            class.outputs.iter().map(|(name, of)| (name, json!({ "type": json_type(of.base) }))).collect();
        let required: Vec<_> = class.outputs.iter().filter(|(_, of)| !of.optional).map(|(name, _)| name).collect();
        let schema =
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        let with =
            self.intent(scope, resource, &schema, &format!("the `with` of an external {}", resource.class.value));
        class.outputs.keys().filter_map(|name| Some((name.clone(), with.get(&[name])?.value()))).collect()
    }

    fn provided(
        &mut self,
        outer: &Scope<'_>,
        (op, stored): (&OpId, (OpId, Name)),
        resource: &Resource,
        provider: &'a Provider,
        spec: &mut Spec,
        after: &mut Vec<After>,
    ) -> Option<Vec<(String, Value)>> {
        let mut providers = outer.owner.as_ref().map(|owner| owner.providers.clone()).unwrap_or_default();
        let is_endless = providers.contains(&spec.provider) || providers.len() >= DEEPEST;
        providers.push(spec.provider.clone());
        if is_endless {
            let problem =
                Problem::new(resource.span, format!("providers bring each other along: {}", providers.join(" → ")));
            return self
                .report(problem.hint(format!("the chain may not return to a provider, nor be longer than {DEEPEST}")));
        }
        if self.is_full() {
            return None;
        }
        let schema = provider.with.as_ref().map_or(&Json::Bool(true), |schema| &schema.value);
        let mut with = self.intent(outer, resource, schema, &format!("the `with` of {}", spec.provider));
        let step_files = self.step_files(&mut with);
        self.check_bindings(resource, &provider.inputs);
        let inputs: BTreeMap<_, _> =
            provider.inputs.iter().map(|(key, input)| (key.clone(), self.bind(outer, resource, key, input))).collect();
        let bound = || inputs.iter().filter_map(|(key, input)| Some((key.clone(), input.as_ref()?)));

        spec.with = with.value().expr;
        spec.immutable = provider
            .immutable
            .iter()
            .map(|key| {
                let text = |typed: &Typed| {
                    if typed.is_scalar() {
                        typed.value().expr
                    } else {
                        Expr::literal(typed.value().expr.as_json().to_string())
                    }
                };
                (key.value.clone(), with.get(&[&key.value]).map_or_else(|| Expr::literal(""), text))
            })
            .collect();
        spec.bindings = bound().map(|(key, input)| (key, input.op.to_string())).collect();
        spec.inputs =
            Expr::object(bound().map(|(key, input)| (key, outputs_of(&input.op, input.class.outputs.keys()))));
        spec.instances = bound().map(|(key, input)| (key, Expr::output(&input.op, output::INSTANCE))).collect();

        let owner = Owner {
            op: op.clone(),
            name: spec.name.clone(),
            id: spec.id.clone(),
            stored,
            with,
            with_keys: with_keys(provider),
            inputs,
            requires: after.clone(),
            span: outer.blame(resource.span),
            providers,
        };
        let protect = outer.protect || resource.protect;
        let scope = Scope {
            entries: &provider.entries,
            root: outer.root,
            package: outer.package,
            owner: Some(owner),
            protect,
            mentions: Default::default(),
        };
        self.entries(&scope);
        for kind in Kind::ALL {
            for name in provider.entries.names(kind) {
                let child = scope.id(kind, name);
                if [Kind::Volumes, Kind::Resources].contains(&kind) {
                    spec.brings_data = true;
                    spec.instances.insert(format!("{}.{name}", kind.plural()), Expr::output(&child, output::INSTANCE));
                }
                after.push(After::ready(child));
            }
        }
        [spec.ensure, spec.delete] =
            [&provider.ensure, &provider.delete].map(|step| Some(self.step(&scope, step.as_ref()?, &step_files)));
        if spec.ensure.iter().chain(&spec.delete).any(|step| !step.local) {
            after.push(self.network());
        }
        let mut outputs = provider
            .prepare
            .as_ref()
            .and_then(|step| self.prepared(&scope, step, &step_files, spec, after))
            .unwrap_or_default();
        outputs.extend(provider.outputs.iter().map(|(name, template)| (name.clone(), self.scalar(&scope, template))));
        Some(outputs)
    }

    pub fn step(&mut self, scope: &Scope<'_>, step: &Step, files: &BTreeMap<String, TreeFile>) -> StepSpec<Expr, Expr> {
        let mut container = self.container(scope, &step.container);
        if !files.is_empty() {
            container.files.insert(STEP_FILES_FOLDER.into(), Tree::Folder(files.clone()));
        }
        if let Some(words) = &step.local {
            self.forbid_untrusted(step.span, "run a program on this machine");
            container.entrypoint = Some(words.iter().map(|word| self.public(scope, word, "a command")).collect());
            container.image = ImageRef { reference: Expr::literal(""), id: Expr::literal("") };
        }
        StepSpec {
            local: step.local.is_some(),
            container,
            timeout_ms: step.timeout.map(|timeout| timeout.as_millis() as u64),
        }
    }

    /// Gathers the files that `with` names, and puts in their place the paths that they have in a step.
    fn step_files(&mut self, with: &mut Typed) -> BTreeMap<String, TreeFile> {
        let mut files = BTreeMap::new();
        let Typed::Map(fields, _) = with else { return files };
        for (key, (_, field)) in fields {
            let folder = key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            field.each_file(&mut |value| {
                let Some(path) =
                    value.expr.as_text().map(|path| Located { value: path.into_owned(), span: value.span })
                else {
                    let problem = Problem::new(value.span, "a file's path must be known before anything is deployed");
                    self.out.problems.extend(value.valid.then(|| problem.hint("write the path, or use a parameter")));
                    return;
                };
                match self.tree(&path) {
                    Some(Tree::File(file)) => {
                        let inside =
                            format!("{folder}/{:04}-{}", files.len() + 1, path.rsplit('/').next().unwrap_or_default());
                        value.expr = Expr::literal(format!("{STEP_FILES_FOLDER}/{inside}"));
                        files.insert(inside, file);
                    }
                    Some(Tree::Folder(_)) => {
                        let problem = Problem::new(path.span, format!("{:?} is a folder", path.value));
                        self.out.problems.push(problem.hint("list its files, in order"));
                    }
                    None => {}
                }
            });
        }
        files
    }

    fn check_bindings(&mut self, resource: &Resource, inputs: &BTreeMap<String, Input>) {
        for (key, name) in resource.inputs.iter().filter(|(key, _)| !inputs.contains_key(*key)) {
            let problem = Problem::new(name.span, format!("the provider has no input {key:?}"));
            self.out.problems.push(problem.hint("remove it").suggest(key, inputs.keys()));
        }
    }

    /// The resource that an input stands for: the one that is named, or the deployment's default.
    fn bind(&mut self, scope: &Scope<'_>, resource: &Resource, key: &str, input: &Input) -> Option<Bound<'a>> {
        let root = Scope::root(scope.root, false);
        let (scope, name, span) = match (resource.inputs.get(key), &input.default) {
            (Some(name), _) => (scope, name.as_str(), name.span),
            (None, Some(default)) if scope.owner.is_none() && scope.entries.resources.contains_key(&default.value) => {
                (scope, default.as_str(), resource.span)
            }
            (None, Some(default)) => (&root, default.as_str(), scope.blame(resource.span)),
            (None, None) => {
                let problem = Problem::new(resource.span, format!("the provider needs the input {key:?}"))
                    .of(Mistake::Incomplete);
                return self
                    .report(problem.hint(format!("add inputs: {{ {key}: NAME }}, naming a {}", input.class.value)));
            }
        };
        let passed_on = name.strip_prefix("inputs.").and_then(|name| scope.owner.as_ref()?.inputs.get(name));
        let bound = match passed_on {
            Some(bound) => bound.as_ref().map(|bound| (bound.op.clone(), bound.class))?,
            None => {
                let name = name.strip_prefix("resources.").unwrap_or(name);
                self.bound(scope, name, |message| Problem::new(span, message)).map(|bound| (bound.op, bound.class))?
            }
        };
        let class = self.class(&input.class)?;
        if !std::ptr::eq(bound.1, class) {
            let problem =
                Problem::new(span, format!("the input {key:?} takes a {}, and {name:?} is not one", input.class.value));
            return self.report(
                problem.hint(format!("name another resource with inputs: {{ {key}: NAME }}, or rename {name:?}")),
            );
        }
        Some(Bound { op: bound.0, class })
    }

    /// Adds an output that the provider declares, and notes whether it holds a secret.
    fn declare_output(&mut self, op: &OpId, spec: &mut Spec, name: String, value: Value) {
        let Some(of) = spec.types.get(&name) else { return };
        if value.valid && value.expr.as_text().is_some_and(|text| of.base.parse(&text).is_none()) {
            let problem = Problem::new(value.span, format!("the output {name:?} must be of type {}", of.base.as_str()));
            self.out.problems.push(problem.hint("change the value, or the type in the class"));
        }
        let output = Need { op: op.clone(), name: name.clone() };
        value.needs().into_iter().for_each(|source| self.derived.entry(source).or_default().push(output.clone()));
        self.tainted.extend(value.secret.then_some(output));
        spec.declared.insert(name.clone());
        spec.outputs.insert(name, value.expr);
    }
}
