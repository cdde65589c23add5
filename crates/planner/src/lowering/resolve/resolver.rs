//! Resolves text with references, in one scope.
//!
//! Parameters, packages' outputs and services' images are themselves made from such text, so they are followed here.
//! All other references end in a [`Lookup`].

use std::collections::BTreeMap;

use shipway_schema::package::OUTER;
use shipway_schema::spec::{ImageRef, Server, output};
use shipway_schema::stack::{Build, Container, Image};
use shipway_schema::{Expr, Filter, Kind, Located, Name, Op, Part, Problem, Reference, Span, Template, Tree};

use super::images::{self, BuildLowering, Recipe};
use super::lookup::{self, Lookup};
use crate::lowering::base::authors;
use crate::lowering::base::draft::Draft;
use crate::lowering::base::inputs::Inputs;
use crate::lowering::base::problems::Checked;
use crate::lowering::base::scope::{ResourceRef, Scope};
use crate::lowering::base::value::Value;

/// A longer chain of references from one package to another is taken for a circle.
const MOST_CROSSINGS: usize = 64;
/// About what one file's path and digest add to a spec.
const BYTES_PER_FILE: usize = 100;

/// A method that gives `None` has reported why, or has noted what the inputs lack.
pub(crate) struct Resolver<'a, 'd> {
    pub inputs: &'a Inputs<'a>,
    pub scope: Scope<'a>,
    draft: &'d mut Draft,
    mentions: Mentions<'a>,
    /// How many references between packages led to this scope.
    crossings: usize,
}

/// What a resolver's text has referred to. A workload's runtime config lists these.
#[derive(Default)]
pub(crate) struct Mentions<'a> {
    pub resources: BTreeMap<String, ResourceRef<'a>>,
    pub services: BTreeMap<Name, Server>,
}

impl<'a, 'd> Resolver<'a, 'd> {
    pub fn new(inputs: &'a Inputs<'a>, scope: Scope<'a>, draft: &'d mut Draft) -> Self {
        Self { inputs, scope, draft, mentions: Mentions::default(), crossings: 0 }
    }

    /// A resolver for `scope`, whose mentions do not count as this one's.
    pub fn nested(&mut self, scope: Scope<'a>) -> Resolver<'a, '_> {
        Resolver { crossings: self.crossings, ..Resolver::new(self.inputs, scope, self.draft) }
    }

    pub fn mentions(&self) -> &Mentions<'a> {
        &self.mentions
    }

    pub fn mention(&mut self, key: &str, resource: ResourceRef<'a>) {
        self.mentions.resources.entry(key.to_owned()).or_insert(resource);
    }

    pub fn report(&mut self, problem: Problem) {
        self.draft.problems.report(problem);
    }

    /// Reports a problem that leaves no value to give.
    pub fn fail<T>(&mut self, problem: Problem) -> Option<T> {
        self.report(problem);
        None
    }

    /// Gives the value, or reports why there is none.
    pub fn accept<T>(&mut self, checked: Checked<T>) -> Option<T> {
        self.draft.problems.accept(checked)
    }

    /// A value that may hold secrets. One that is a single reference keeps that reference's type.
    pub fn value(&mut self, template: &Template) -> Value {
        if let [only] = template.parts() {
            return self.part(only, template.span);
        }
        let parts = template.parts().iter().map(|part| self.part(part, template.span)).collect();
        Value::joined(parts, template.span, Expr::concat)
    }

    /// A value that must be one text, number or boolean.
    pub fn scalar(&mut self, template: &Template) -> Value {
        for reference in template.references().filter(|reference| reference.path[0] == "with") {
            let found = self.scope.owner.and_then(|owner| owner.with.get(&reference.path[1..]));
            if found.is_some_and(|typed| !typed.is_scalar()) {
                let problem = reference.problem(template.span, 1, format!("{reference} is a list or a map, not text"));
                self.report(problem.hint("a step can read it from the file that SHIPWAY_REQUEST names"));
            }
        }
        self.value(template)
    }

    /// Words that anyone may see, such as those of a command. `place` names them in a problem.
    pub fn public_words(&mut self, words: &[Template], place: &str) -> Vec<Expr> {
        let mut exprs = Vec::with_capacity(words.len());
        for word in words {
            let value = self.scalar(word);
            self.forbid_secrets(&value, place);
            // An output may be a number, and a word must be text.
            let is_known = value.expr.as_text().is_some();
            exprs.push(if is_known { value.expr } else { Expr::concat(vec![value.expr]) });
        }
        exprs
    }

    pub fn forbid_secrets(&mut self, value: &Value, place: &str) {
        let problem = || {
            Problem::new(value.span, format!("a secret cannot go into {place}, where others can read it"))
                .label("holds a secret")
                .hint("pass it in `env` or in a mount")
        };
        if value.is_secret {
            self.report(problem());
            return;
        }
        for output in value.needs() {
            self.draft.secret_flow.note_public_use(output, problem());
        }
    }

    /// Text that is known before anything is deployed.
    pub fn fixed_text(&mut self, template: &Template, place: &str) -> Option<Located<String>> {
        let value = self.scalar(template);
        if !value.is_valid || value.expr.is_absent() {
            return None;
        }
        if let Some(text) = value.expr.as_text() {
            return Some(Located { value: text.into_owned(), span: value.span });
        }
        if value.is_secret {
            self.forbid_secrets(&value, place);
            return None;
        }
        let problem = Problem::new(value.span, format!("{place} must be known before anything is deployed"));
        self.fail(problem.hint("use a parameter, not a resource's output"))
    }

    /// A fixed number, read by `parse`, whose error says how to write it.
    pub fn amount(
        &mut self,
        template: Option<&Template>,
        what: &str,
        parse: fn(&str) -> Result<u64, String>,
    ) -> Option<u64> {
        let text = self.fixed_text(template?, what)?;
        match parse(&text) {
            Ok(amount) => Some(amount),
            Err(hint) => self.fail(Problem::new(text.span, format!("{:?} is not {what}", text.value)).hint(hint)),
        }
    }

    /// The file or folder that a path names.
    pub fn tree(&mut self, path: &Located<String>) -> Option<Tree> {
        let path = self.accept(authors::locate(self.inputs.packages, path))?;
        let Some(tree) = self.inputs.folder.files.get(&path.value) else {
            self.draft.missing.files.entry(path.value).or_insert(path.span);
            return None;
        };
        self.draft.copied_bytes += tree.files().len() * BYTES_PER_FILE;
        Some(tree.clone())
    }

    /// The image of a container. Adds the op that pulls or builds it.
    pub fn image(&mut self, container: &Container) -> Option<ImageRef<Expr>> {
        let container = self.accept(images::follow_aliases(&self.scope, container))?;
        let platform = container.platform.clone();
        let op = match container.image.as_ref()? {
            Image::Image(name) => self.pull(name, platform)?,
            Image::Build(build) => self.build(build, platform)?,
        };
        let image =
            ImageRef { reference: Expr::output(&op.id, output::REFERENCE), id: Expr::output(&op.id, output::ID) };
        self.draft.ops.add(op.value, op.span);
        Some(image)
    }

    fn pull(&mut self, template: &Template, platform: Option<String>) -> Option<Located<Op>> {
        let name = self.image_text(template, "an image's name")?;
        let op = self.accept(images::pull(self.inputs.packages, &self.scope, name, template.span, platform))?;
        Some(Located { value: op, span: template.span })
    }

    fn build(&mut self, build: &Build, platform: Option<String>) -> Option<Located<Op>> {
        let target = build.target.as_ref().and_then(|target| self.image_text(target, "a build's target"));
        let mut args = BTreeMap::new();
        for (name, template) in &build.args {
            if let Some(text) = self.image_text(template, "a build's argument") {
                args.insert(name.clone(), text.value);
            }
        }
        let recipe = Recipe { build, target: target.map(|target| target.value), args, platform };
        match self.accept(recipe.lower(self.inputs))? {
            BuildLowering::Done(op) => Some(Located { value: *op, span: build.context.span }),
            BuildLowering::NeedsContext(source) => {
                self.draft.missing.builds.entry(source).or_insert(build.context.span);
                None
            }
        }
    }

    /// Fixed text that an image is made from. Another image's name is never known that early.
    fn image_text(&mut self, template: &Template, place: &str) -> Option<Located<String>> {
        let names_an_image = |reference: &&Reference| {
            reference.path[0] == "services" && reference.path.last().is_some_and(|key| key == "image")
        };
        if let Some(reference) = template.references().find(names_an_image) {
            let problem = reference.problem(template.span, 2, format!("{reference} cannot be part of {place}"));
            return self.fail(problem.hint("it can only be the whole of `image`"));
        }
        self.fixed_text(template, place)
    }

    fn part(&mut self, part: &Part, span: Span) -> Value {
        if self.draft.is_full() {
            return Value::invalid(span);
        }
        let value = match part {
            Part::Text(text) => Some(Value::new(Expr::literal(text.as_str()), span)),
            Part::Reference(reference) => self.filtered(Lookup { reference, span }),
        };
        let Some(value) = value else { return Value::invalid(span) };
        self.draft.copied_bytes += value.expr.as_json().to_string().len();
        value
    }

    fn filtered(&mut self, lookup: Lookup<'_>) -> Option<Value> {
        let value = self.reference(lookup)?;
        let filter = match lookup.reference.filter.as_deref() {
            None => return Some(value),
            Some("url") => Filter::Url,
            Some("query") => Filter::Query(lookup.reference.path.last()?.clone()),
            Some(other) => {
                let problem = Problem::new(lookup.span, format!("there is no filter {other:?}"));
                return self.fail(problem.suggest(other, ["url", "query"]));
            }
        };
        Some(Value { expr: value.expr.filtered(filter), ..value })
    }

    fn reference(&mut self, lookup: Lookup<'_>) -> Option<Value> {
        let Lookup { reference, span } = lookup;
        let at_name = |message| lookup.problem(1, message);
        let text = |text: &str| Some(Value::new(Expr::literal(text), span));
        let path: Vec<_> = reference.path.iter().map(String::as_str).collect();
        match (path.as_slice(), self.scope.owner) {
            (["secrets", name], _) => self.accept(lookup::secret(&self.scope, name, span, at_name)),
            (["secrets", ..], _) => {
                self.fail(lookup.problem(2, "a secret has no parts".into()).hint("write ${secrets.NAME}"))
            }
            (["resources", name, ..], _) => {
                let resource = self.accept(lookup::resource(self.inputs.catalog(), &self.scope, name, at_name))?;
                self.resource_output(lookup, name, resource)
            }
            (["services", name, rest @ ..], _) => self.service(lookup, name, rest),
            (["ops", name, ..], _) => self.accept(lookup.op_output(self.inputs, &self.scope, name)),
            (["packages", ..], _) => self.package_output(lookup),
            ([OUTER, ..], _) => self.passed_to_package(lookup),

            (["environment", "name"], None) => text(self.inputs.stack.environment.name.as_str()),
            (["parameters", name], None) => {
                let template = self.accept(lookup.parameter(self.inputs.stack_of(self.scope.package), name))?;
                Some(self.value(template))
            }

            (["with", ..], Some(owner)) => self.accept(lookup.with(owner)),
            (["inputs", key, ..], Some(owner)) => {
                let resource = self.accept(lookup.input(owner, key))?;
                self.resource_output(lookup, key, resource)
            }
            (["resource", "id"], Some(owner)) => text(&owner.id),
            (["resource", "name"], Some(owner)) => text(owner.name.as_str()),
            (["resource", other, ..], Some(_)) => {
                self.fail(at_name(format!("{reference} means nothing")).suggest(other, ["id", "name"]))
            }

            _ => self.fail(lookup.unknown_kind(&self.scope)),
        }
    }

    fn resource_output(&mut self, lookup: Lookup<'_>, key: &str, resource: ResourceRef<'a>) -> Option<Value> {
        let value = self.accept(lookup.resource_output(key, &resource))?;
        self.mention(key, resource);
        Some(value)
    }

    fn service(&mut self, lookup: Lookup<'_>, name: &str, rest: &[&str]) -> Option<Value> {
        let name = self.accept(self.scope.find(Kind::Services, name, |message| lookup.problem(1, message)))?;
        let service = &self.scope.entries.services[name];
        if rest == ["image"] {
            let image = self.image(&service.workload.main)?;
            return Some(Value::new(image.reference, lookup.span));
        }
        let server = self.scope.server(name, service);
        let value = self.accept(lookup.address(name, service, &server, rest))?;
        self.mentions.services.insert(name.clone(), server);
        Some(value)
    }

    fn package_output(&mut self, lookup: Lookup<'_>) -> Option<Value> {
        self.check_crossings(lookup.span)?;
        let output = self.accept(lookup.package_output(self.inputs, &self.scope))?;
        let value = self.cross_to(Some(output.package)).value(output.template);
        Some(Value { span: lookup.span, ..value })
    }

    /// A reference that was passed to a package as a parameter. It is resolved in the stack that wrote it.
    fn passed_to_package(&mut self, lookup: Lookup<'_>) -> Option<Value> {
        self.check_crossings(lookup.span)?;
        let path = &lookup.reference.path;
        let author = self.inputs.packages.get(&path[1]).map(|package| package.name());
        let as_written = Reference { path: path[2..].to_vec(), filter: None };
        self.cross_to(author).reference(Lookup { reference: &as_written, span: lookup.span })
    }

    fn check_crossings(&mut self, span: Span) -> Option<()> {
        if self.crossings > MOST_CROSSINGS {
            let problem = Problem::new(span, "packages' outputs and parameters refer to each other");
            return self.fail(problem.hint("give one of them a value of its own"));
        }
        Some(())
    }

    /// A resolver for the top of a package, or of the main stack.
    fn cross_to(&mut self, package: Option<&'a Name>) -> Resolver<'a, '_> {
        let mut scope = Scope::root(self.scope.root);
        if package.is_some() {
            scope.entries = &self.inputs.stack_of(package).entries;
            scope.package = package;
        }
        let mut resolver = self.nested(scope);
        resolver.crossings += 1;
        resolver
    }
}
