//! Reads the stack as it is in one environment.

use shipway_schema::stack::{Environment, Place, Stack, Variants};
use shipway_schema::{Located, Name, Problem, Span, TargetProfile};
use shipway_yaml::Node;

use crate::decode::{self, Reader, Targets};
use crate::grammar::STACK;
use crate::merge::merge;
use crate::parameters::{self, ParameterValues};
use crate::selection::{Selection, check_namespaces, default_target};

/// Why an environment is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It is the selected one, so it must be complete.
    Deploy,
    /// To find its mistakes. What the command line could still give it may be missing.
    Check,
}

/// A normalized stack file.
#[derive(Clone, Copy)]
pub(crate) struct StackFile<'a> {
    pub root: &'a Node,
    pub targets: &'a [TargetProfile],
    /// If it is a package, the override that its entry has.
    pub package_override: Option<&'a Node>,
}

/// The stack file with its overrides merged in.
struct Merged {
    root: Node,
    variants: Variants,
}

impl StackFile<'_> {
    /// `settings` are what the file has for the environment `name`.
    pub fn read(
        self,
        name: Name,
        settings: Option<&Node>,
        selection: &Selection,
        purpose: Purpose,
        problems: &mut Vec<Problem>,
    ) -> Stack {
        let no_settings = Node::map([], Span::default());
        let settings = settings.unwrap_or(&no_settings);
        let ParameterValues { values, unset } = parameters::resolve(self.root, &name, settings, selection, problems);

        let mut reader = Reader::new(name.as_str(), &values, problems);
        let environment = self.environment(&mut reader, name.clone(), settings, selection, purpose);
        let merged = self.merge_overrides(&mut reader, settings, selection);
        let place_needs_unset = reader.has_met_unset_parameter();

        let mut reader = Reader::new(name.as_str(), &values, problems);
        let stack_name = selection.name.clone().or_else(|| self.stack_name(&mut reader));
        let can_be_located = !place_needs_unset && !reader.has_met_unset_parameter();
        let may_lack_parameters = purpose == Purpose::Check || (selection.locate_only && can_be_located);
        if !may_lack_parameters {
            for problem in unset {
                reader.report(problem);
            }
        }

        let targets = Targets::new(self.targets, &environment.target);
        let entries = decode::entries(&mut reader, targets, &merged.root);
        let outputs = reader.named(&merged.root, "outputs", Reader::template);
        let catalog = decode::catalog(&mut reader, targets, &merged.root);
        let packages = decode::packages(&mut reader, targets, &merged.root);
        let program = decode::program(&mut reader, self.root);
        let version = reader.string_at(self.root, "version");
        Stack {
            // Under any name, the rest of the file can still be checked.
            name: stack_name.unwrap_or(name),
            version,
            packages,
            program,
            variants: merged.variants,
            environment,
            entries,
            outputs,
            classes: catalog.classes,
            providers: catalog.providers,
            parameters: values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        }
    }

    fn stack_name(self, reader: &mut Reader<'_>) -> Option<Name> {
        // If it is missing, the problem points at the first key, and not at the whole file.
        let first_key = self.root.entries().first().map_or(self.root.span, |(key, _)| key.span);
        let root = Node { span: first_key, ..self.root.clone() };
        let text = reader.required_text(&root, "name", "a stack file", "shop")?;
        reader.name(&text, text.span)
    }

    /// Where the stack goes. The command line wins over the settings.
    fn environment(
        self,
        reader: &mut Reader<'_>,
        name: Name,
        settings: &Node,
        selection: &Selection,
        purpose: Purpose,
    ) -> Environment {
        reader.map(settings);
        let written = settings.get("target").and_then(|node| Targets::none_chosen(self.targets).name(reader, node));
        let target = match (&selection.target, &written) {
            (Some(given), _) => Located::nowhere(given.clone()),
            (None, Some(written)) => written.clone(),
            (None, None) => Located::nowhere(default_target(self.targets).to_owned()),
        };
        let place = place(reader, settings, &selection.place);
        // A setting whose parameter has no value is not missing, and that parameter is reported.
        if purpose == Purpose::Deploy
            && !reader.has_met_unset_parameter()
            && let Some(written) = written
            && written.value == target.value
            && let Some(profile) = TargetProfile::find(self.targets, &target)
        {
            check_required_settings(reader, profile, &place, written.span);
        }
        Environment { name, target, place, protect: reader.flag(settings, "protect") }
    }

    /// Merges in the variant, then the environment's override, then that of the package's entry.
    fn merge_overrides(self, reader: &mut Reader<'_>, settings: &Node, selection: &Selection) -> Merged {
        let declared = reader.section(self.root, "variants");
        let chosen = declared.iter().find(|(key, _)| selection.variant.as_deref() == Some(key));
        let variant = chosen.map(|(_, node)| node);
        let mut root = self.root.clone();
        for changes in [variant, settings.get("override"), self.package_override].into_iter().flatten() {
            if reader.map(changes).is_some() {
                root = merge(&STACK, Some(&root), changes);
            }
        }
        let names = declared.iter().map(|(key, _)| key.to_string()).collect();
        Merged { root, variants: Variants { names, is_chosen: variant.is_some() } }
    }
}

fn place(reader: &mut Reader<'_>, settings: &Node, given: &Place) -> Place {
    let mut setting = |key| {
        // It is read even where a flag replaces it, so that its mistakes show.
        let written = reader.string_at(settings, key);
        given.setting(key).map(str::to_owned).or(written)
    };
    let place = Place {
        context: setting("context"),
        namespace: setting("namespace"),
        infra_context: setting("infraContext"),
        infra_namespace: setting("infraNamespace"),
        registry: setting("registry"),
        pull_secret: setting("pullSecret"),
        impersonate: given.impersonate.clone(),
    };
    for problem in check_namespaces(&place, |key| settings.get(key).map(|node| node.span).unwrap_or_default()) {
        reader.report(problem);
    }
    place
}

fn check_required_settings(reader: &mut Reader<'_>, target: &TargetProfile, place: &Place, span: Span) {
    for setting in target.capabilities.required_settings {
        if place.setting(setting.key).is_none() {
            let message = format!("an environment on {} needs `{}`", target.noun(), setting.key);
            reader.report(Problem::new(span, message).hint(setting.hint));
        }
    }
}
