//! Chooses an environment, and decodes the stack as it is there.

use shipway_schema::Mistake;
use shipway_schema::TargetProfile;
use shipway_schema::package::OUTER;
use shipway_schema::stack::{Environment, Place, Stack, Variants};
use shipway_schema::{Deployment, Located, Name, Part, Problem, Span, Template};
use shipway_yaml::{Entry, Node};

use crate::decode::{Decoder, Parameters};
use crate::grammar::STACK;
use crate::merge::merge;
use crate::selection::{check_namespaces, default_target};
use crate::{LIMITS, Selection};

const MOST_ENVIRONMENTS: usize = 100;

/// A normalized stack file.
pub(crate) struct Document<'a> {
    pub root: &'a Node,
    pub targets: &'a [TargetProfile],
    /// Of a package: the override that its entry has.
    pub over: Option<&'a Node>,
    pub problems: &'a mut Vec<Problem>,
}

impl<'a> Document<'a> {
    fn decoder<'d>(&'d mut self, environment: &'d str, target: &'d str, parameters: &'d Parameters) -> Decoder<'d> {
        let budget = LIMITS.text_bytes;
        Decoder {
            targets: self.targets,
            target,
            environment,
            parameters,
            problems: self.problems,
            budget,
            met_unset: false,
        }
    }

    /// The stack in the selected environment, and in each of the others, whose mistakes are the file's too.
    pub fn stacks(&mut self, selection: &Selection) -> (Option<Stack>, Vec<Stack>) {
        let root = self.root;
        let declared = self.decoder("", "", &Parameters::new()).section(root, "environments");
        if let Some((key, _)) = declared.get(MOST_ENVIRONMENTS) {
            let problem = Problem::new(key.span, format!("a file has at most {MOST_ENVIRONMENTS} environments"));
            self.problems.push(problem.hint("one key with a pattern, such as pr-*, stands for many"));
            return (None, Vec::new());
        }
        if let Some((environment, _)) = &selection.as_package {
            return (self.stack(environment.clone(), None, selection, true), Vec::new());
        }
        let wanted = selection.environment.as_deref().unwrap_or(Deployment::DEFAULT_ENVIRONMENT);
        let entry = find(declared, wanted);
        let name = if entry.is_some() || wanted == Deployment::DEFAULT_ENVIRONMENT {
            self.decoder("", "", &Parameters::new()).name(wanted, Span::default())
        } else {
            let known = declared.iter().map(|(key, _)| &***key).chain([Deployment::DEFAULT_ENVIRONMENT]);
            let problem = Problem::new(Span::default(), format!("the stack has no environment {wanted:?}"));
            self.problems.push(problem.suggest(wanted, known));
            None
        };
        let selected = name.and_then(|name| self.stack(name, entry.map(|(_, node)| node), selection, true));

        let unselected =
            Selection { name: selection.name.clone(), variant: selection.variant.clone(), ..Selection::default() };
        let others = declared.iter().filter(|other| !entry.is_some_and(|entry| std::ptr::eq(entry, *other)));
        let others = others.filter_map(|(key, node)| {
            let name = self.decoder("", "", &Parameters::new()).name(&key.replace('*', "x"), key.span)?;
            self.stack(name, Some(node), &unselected, false)
        });
        let others = others.collect();
        (selected, others)
    }

    fn stack(
        &mut self,
        name: Name,
        settings: Option<&Node>,
        selection: &Selection,
        is_selected: bool,
    ) -> Option<Stack> {
        let Self { root, over, targets, .. } = *self;
        let settings = settings.cloned().unwrap_or_else(|| Node::map([], Span::default()));
        let (parameters, unset) = self.parameters(&name, &settings, selection);

        let mut decoder = self.decoder(name.as_str(), "", &parameters);
        decoder.record(&settings);
        let written = settings.get("target").and_then(|target| decoder.target_name(target));
        let given = |target: &str| Located { value: target.to_owned(), span: Span::default() };
        let target = selection
            .target
            .as_deref()
            .map(given)
            .or(written.clone())
            .unwrap_or_else(|| given(default_target(targets)));
        let mut setting = |key, given: &Option<String>| {
            given.clone().or(decoder.optional_text(&settings, key).map(|text| text.value))
        };
        let given = &selection.place;
        let place = Place {
            context: setting("context", &given.context),
            namespace: setting("namespace", &given.namespace),
            infra_context: setting("infraContext", &given.infra_context),
            infra_namespace: setting("infraNamespace", &given.infra_namespace),
            registry: setting("registry", &given.registry),
            pull_secret: setting("pullSecret", &given.pull_secret),
            impersonate: given.impersonate.clone(),
        };
        let place_of = |key: &str| settings.get(key).map(|node| node.span).unwrap_or_default();
        decoder.problems.extend(check_namespaces(&place, place_of));
        if let Some(written) = written.filter(|written| is_selected && written.value == target.value)
            && let Some(profile) = TargetProfile::find(targets, &target)
            && !decoder.met_unset
        {
            let required = profile.capabilities.required_settings.iter();
            for setting in required.filter(|setting| place.setting(setting.key).is_none()) {
                let message = format!("an environment on {} needs `{}`", profile.noun(), setting.key);
                decoder.problems.push(Problem::new(written.span, message).hint(setting.hint));
            }
        }
        let protect = decoder.flag(&settings, "protect");
        let variants = decoder.section(root, "variants");
        let variant = variants.iter().find(|(key, _)| selection.variant.as_deref() == Some(key)).map(|(_, node)| node);
        let layers: Vec<_> = [variant, settings.get("override"), over]
            .into_iter()
            .flatten()
            .filter(|over| decoder.record(over).is_some())
            .collect();
        let merged = layers.into_iter().fold(root.clone(), |base, over| merge(&STACK, Some(&base), over));
        let variants =
            Variants { names: variants.iter().map(|(key, _)| key.to_string()).collect(), is_chosen: variant.is_some() };

        let is_placed = !decoder.met_unset;
        let mut decoder = self.decoder(name.as_str(), &target, &parameters);
        let stack_name = selection.name.clone().or_else(|| {
            let top = Node { span: root.entries().first().map_or(root.span, |(key, _)| key.span), ..root.clone() };
            let text = decoder.required(&top, "name", "a stack file", "shop").and_then(|node| decoder.text(node))?;
            decoder.name(&text, text.span)
        });
        if is_selected && !(selection.locate_only && is_placed && !decoder.met_unset) {
            decoder.problems.extend(unset);
        }
        let entries = decoder.entries(&merged);
        let outputs = decoder.named(&merged, "outputs", Decoder::template);
        let catalog = decoder.catalog(&merged);
        let (packages, program, version) = (
            decoder.packages(&merged),
            decoder.program(root),
            decoder.optional_text(root, "version").map(|version| version.value),
        );
        // Under any name, the rest of the file can still be checked.
        let stack_name = stack_name.unwrap_or_else(|| name.clone());
        let environment = Environment { name, target, place, protect };
        Some(Stack {
            name: stack_name,
            version,
            packages,
            program,
            variants,
            environment,
            entries,
            outputs,
            classes: catalog.classes,
            providers: catalog.providers,
            parameters: parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        })
    }

    /// A value from `--set` wins over the environment's, and that over the default. Gives a problem for each that has none.
    fn parameters(&mut self, environment: &Name, settings: &Node, selection: &Selection) -> (Parameters, Vec<Problem>) {
        let (root, none) = (self.root, Parameters::new());
        let mut decoder = self.decoder(environment.as_str(), "", &none);
        let declared = decoder.named(root, "parameters", |decoder, node| {
            decoder.record(node);
            Some((node.span, node.get("default").map(|default| decoder.template(default))))
        });
        let mut values: std::collections::BTreeMap<_, _> =
            declared.iter().map(|(name, (_, default))| (name.clone(), default.clone())).collect();
        let written: Vec<_> = decoder.section(settings, "parameters").iter().collect();
        let written = written.into_iter().map(|(key, value)| (key.to_string(), key.span, decoder.template(value)));
        let given = selection
            .set
            .iter()
            .map(|(name, value)| (name.clone(), Span::default(), Some(Template::text(value, Span::default()))));
        let passed = selection
            .as_package
            .iter()
            .flat_map(|(_, passed)| passed)
            .map(|(name, value)| (name.clone(), value.span, Some(value.clone())));
        for (name, span, value) in written.chain(given).chain(passed).collect::<Vec<_>>() {
            match values.get_mut(&name) {
                Some(slot) => *slot = Some(value),
                None => {
                    let problem = Problem::new(span, format!("the stack has no parameter {name:?} to set"));
                    self.problems.push(problem.hint("declare it under `parameters`").suggest(&name, declared.keys()));
                }
            }
        }
        let is_secret = |name: &str| {
            root.get("parameters")
                .and_then(|all| all.get(name)?.get("secret")?.text())
                .is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
        };
        for (name, value) in values.iter().filter_map(|(name, value)| Some((name, value.as_ref()?.as_ref()?))) {
            let names_secret = matches!(value.parts(), [Part::Reference(to)] if to.path[2 * usize::from(to.path[0] == OUTER)..].first().is_some_and(|kind| ["secrets", "resources", "packages"].contains(&kind.as_str())));
            if is_secret(name) && !names_secret {
                // Not at the value, since an excerpt would show it.
                let problem = Problem::new(
                    declared[name].0,
                    format!("the parameter {name:?} takes only a reference to a secret"),
                );
                self.problems.push(
                    problem
                        .hint("declare the value under `secrets`, and pass ${secrets.NAME}")
                        .of(Mistake::SecretAsText),
                );
            }
        }
        let unset = values.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| {
            let problem = Problem::new(declared[name].0, format!("the parameter {name:?} has no value"))
                .of(Mistake::UnsetParameter(name.as_str().into()));
            problem.hint(if is_secret(name) {
                format!(
                    "in a stack file that uses this one, give its entry parameters: {{ {name}: \"${{secrets.NAME}}\" }}"
                )
            } else {
                format!("pass --set {name}=VALUE, or give it a default")
            })
        });
        let unset = unset.collect();
        (values.into_iter().map(|(name, value)| (name, value.flatten())).collect(), unset)
    }
}

/// The environment of this name, or else the longest pattern that matches it.
fn find<'n>(declared: &'n [Entry], name: &str) -> Option<&'n Entry> {
    let exact = declared.iter().find(|(key, _)| &***key == name);
    // A pattern never takes the default environment, or a bare `up` could deploy to a cluster.
    let patterns =
        declared.iter().rev().filter(|(key, _)| name != Deployment::DEFAULT_ENVIRONMENT && matches(key, name));
    exact.or_else(|| patterns.max_by_key(|(key, _)| key.len()))
}

fn matches(pattern: &str, name: &str) -> bool {
    let pieces: Vec<_> = pattern.split('*').collect();
    let [first, middle @ .., last] = pieces.as_slice() else { return false };
    let rest = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
