//! Looks up what a reference names, for the references that lead to no further text.

use shipway_schema::spec::{BaseType, Server, output};
use shipway_schema::stack::{SecretSource, Service, Stack};
use shipway_schema::{Expr, Kind, Name, Problem, Reference, Span, Template};

use crate::lowering::base::catalog::FullCatalog;
use crate::lowering::base::inputs::Inputs;
use crate::lowering::base::problems::{Checked, Failure};
use crate::lowering::base::scope::{Owner, ResourceRef, Scope};
use crate::lowering::base::value::Value;

/// A reference, and the place of the text that holds it.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'r> {
    pub reference: &'r Reference,
    pub span: Span,
}

/// An output of a package, as its stack file has it.
pub(super) struct PackageOutput<'a> {
    pub package: &'a Name,
    pub template: &'a Template,
}

impl Lookup<'_> {
    /// A problem that points at one step of the reference.
    pub fn problem(self, step: usize, message: String) -> Problem {
        self.reference.problem(self.span, step, message)
    }

    /// In `KIND.NAME.REST`, the rest.
    fn output_name(self) -> String {
        self.reference.path[2..].join(".")
    }

    /// `${resources.KEY.OUTPUT}` or `${inputs.KEY.OUTPUT}`.
    pub fn resource_output(self, key: &str, resource: &ResourceRef<'_>) -> Checked<Value> {
        let name = self.output_name();
        let Some(output_type) = resource.class.outputs.get(&name) else {
            let message = if name.is_empty() {
                format!("{} does not say which output", self.reference)
            } else {
                format!("resource {key:?} has no output {name:?}")
            };
            return Err(self.problem(2, message).suggest(&name, resource.class.outputs.keys()).into());
        };
        let value = Value::new(Expr::output(&resource.op, &name), self.span);
        Ok(Value { is_secret: output_type.base == BaseType::Secret, ..value })
    }

    /// The resource in `${inputs.KEY.OUTPUT}`.
    pub fn input<'a>(self, owner: &Owner<'a>, key: &str) -> Checked<ResourceRef<'a>> {
        match owner.inputs.get(key) {
            Some(input) => input.clone().ok_or(Failure::ReportedElsewhere),
            None => {
                let problem = self.problem(1, format!("the provider has no input {key:?}"));
                Err(problem.suggest(key, owner.inputs.keys()).into())
            }
        }
    }

    /// `${services.NAME.REST}`. An address is known in advance, so it is plain text and waits for nothing.
    pub fn address(self, name: &Name, service: &Service, server: &Server, rest: &[&str]) -> Checked<Value> {
        let named_port = rest.first().and_then(|port| server.ports.get(*port)).copied();
        let expr = match (rest, named_port, service.ports.first()) {
            (["host"], ..) | ([_, "host"], Some(_), _) => Expr::literal(server.host.as_str()),
            (["port"], _, Some(first)) => Expr::literal(first.port),
            ([_], Some(port), _) => Expr::literal(format!("{}:{port}", server.host)),
            ([_, "port"], Some(port), _) => Expr::literal(port),
            _ => {
                let wanted = rest.join(".");
                let known = server.ports.keys().map(Name::as_str).chain(["host", "image"]);
                let problem = self.problem(2, format!("service {:?} has no port {wanted:?}", name.as_str()));
                return Err(problem.suggest(&wanted, known).into());
            }
        };
        Ok(Value::new(expr, self.span))
    }

    /// `${with.KEY}`. A key that the resource leaves out gives an absent value.
    pub fn with(self, owner: &Owner<'_>) -> Checked<Value> {
        if let Some(typed) = owner.with.get(&self.reference.path[1..]) {
            let value = typed.value();
            return if value.is_valid { Ok(value) } else { Err(Failure::ReportedElsewhere) };
        }
        let key = self.reference.path[1].as_str();
        if let Some(keys) = &owner.with_keys
            && !keys.contains(&key)
        {
            let problem = self.problem(1, format!("the provider's `with` has no property {key:?}"));
            return Err(problem.suggest(key, keys).into());
        }
        Ok(Value::new(Expr::absent(), self.span))
    }

    /// `${ops.NAME.OUTPUT}`.
    pub fn op_output(self, inputs: &Inputs<'_>, scope: &Scope<'_>, name: &str) -> Checked<Value> {
        let name = scope.find(Kind::Ops, name, |message| self.problem(1, message))?;
        let op_type = inputs.op_types.get(&scope.entries.ops[name].op_type.value).ok_or(Failure::ReportedElsewhere)?;
        let output = self.output_name();
        if !op_type.outputs.contains(&output.as_str()) {
            let problem = self.problem(2, format!("op {:?} has no output {output:?}", name.as_str()));
            return Err(problem.hint("its type has none").suggest(&output, op_type.outputs).into());
        }
        Ok(Value::new(Expr::output(&scope.id(Kind::Ops, name), &output), self.span))
    }

    /// The text of `${parameters.NAME}`.
    pub fn parameter<'a>(self, stack: &'a Stack, name: &str) -> Checked<&'a Template> {
        stack.parameters.get(name).ok_or_else(|| {
            let problem = self.problem(1, format!("there is no parameter {name:?}"));
            problem.undeclared(name).suggest(name, stack.parameters.keys()).into()
        })
    }

    /// The text of `${packages.ENTRY.OUTPUT}`.
    pub fn package_output<'a>(self, inputs: &Inputs<'a>, scope: &Scope<'_>) -> Checked<PackageOutput<'a>> {
        let entry = self.reference.path[1].as_str();
        let dependencies = inputs.dependencies_of(scope.package);
        let Some(package) = dependencies.get(entry).and_then(|name| inputs.packages.get(name.as_str())) else {
            // Only the packages of the chosen environment are fetched, so a declared one may be missing.
            if scope.package.is_none() && inputs.stack.packages.iter().any(|(name, _)| name.as_str() == entry) {
                return Err(Failure::ReportedElsewhere);
            }
            let problem = self.problem(1, format!("there is no package {entry:?}"));
            let problem = problem.hint("declare it under `packages`").undeclared(entry);
            return Err(problem.suggest(entry, dependencies.keys()).into());
        };
        let Some(stack) = &package.stack else {
            let problem = self.problem(1, format!("package {entry:?} is skipped, so it has no outputs"));
            return Err(problem.hint("choose one of its variants with --variant").into());
        };
        let output = self.output_name();
        let Some(template) = stack.outputs.get(&output) else {
            let problem = self.problem(2, format!("package {entry:?} has no output {output:?}"));
            return Err(problem.hint("it has none").suggest(&output, stack.outputs.keys()).into());
        };
        Ok(PackageOutput { package: package.name(), template })
    }

    /// The problem of a reference whose first step means nothing in `scope`.
    pub fn unknown_kind(self, scope: &Scope<'_>) -> Problem {
        let reference = self.reference;
        let mut kinds = vec!["resources", "services", "secrets", "ops", "packages", "parameters", "environment"];
        if scope.owner.is_some() {
            kinds.extend(["with", "inputs", "resource"]);
        }
        self.problem(0, format!("{reference} is no reference that Shipway knows"))
            .suggest(&reference.path[0], kinds)
            .hint(format!("to keep it as text, write ${reference}"))
    }
}

/// The value of a secret of this scope.
pub(crate) fn secret(scope: &Scope<'_>, name: &str, span: Span, at: impl FnOnce(String) -> Problem) -> Checked<Value> {
    let name = scope.find(Kind::Secrets, name, at)?;
    let expr = match (&scope.entries.secrets[name].source, scope.package) {
        (SecretSource::Generate { .. }, _) => Expr::output(&scope.id(Kind::Secrets, name), output::VALUE),
        (_, Some(package)) => Expr::secret(&format!("{package}.{name}")),
        (_, None) => Expr::secret(name.as_str()),
    };
    Ok(Value { is_secret: true, ..Value::new(expr, span) })
}

/// A resource of this scope.
pub(crate) fn resource<'a>(
    catalog: FullCatalog<'a>,
    scope: &Scope<'_>,
    name: &str,
    at: impl FnOnce(String) -> Problem,
) -> Checked<ResourceRef<'a>> {
    let name = scope.find(Kind::Resources, name, at)?;
    let class = catalog.class(&scope.entries.resources[name].class).ok_or(Failure::ReportedElsewhere)?;
    Ok(ResourceRef { op: scope.id(Kind::Resources, name), class })
}
