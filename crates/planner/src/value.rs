//! Turns text with references into the values of a spec.

use shipway_schema::package::OUTER;
use shipway_schema::spec::{BaseType, output};
use shipway_schema::stack::SecretSource;
use shipway_schema::{Expr, Filter, Kind, Located, Name, Need, Part, Problem, Reference, Span, Template};

use crate::lowering::Lowering;
use crate::scope::{Bound, Owner, Scope};

#[derive(Clone)]
pub(crate) struct Value {
    pub expr: Expr,
    /// It holds a secret for certain. Outputs that it reads may turn out to hold one too.
    pub secret: bool,
    /// False if a reference in it has a problem.
    pub valid: bool,
    /// Where its text was written. For `${with.x}`, that is in the resource.
    pub span: Span,
}

impl Value {
    pub fn new(expr: Expr, span: Span) -> Self {
        Self { expr, secret: false, valid: true, span }
    }

    pub fn needs(&self) -> Vec<Need> {
        let mut needs = Vec::new();
        Expr::needs(self.expr.as_json(), &mut needs);
        needs
    }
}

impl<'a> Lowering<'a> {
    /// A value that may hold secrets. One that is a single reference keeps that reference's type.
    pub fn value(&mut self, scope: &Scope<'_>, template: &Template) -> Value {
        let mut parts: Vec<_> = template.parts().iter().map(|part| self.part(scope, part, template.span)).collect();
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let (secret, valid) = (parts.iter().any(|part| part.secret), parts.iter().all(|part| part.valid));
        let expr = Expr::concat(parts.into_iter().map(|part| part.expr).collect());
        Value { expr, secret, valid, span: template.span }
    }

    /// A value that must be one text, number or boolean.
    pub fn scalar(&mut self, scope: &Scope<'_>, template: &Template) -> Value {
        for reference in template.references().filter(|reference| reference.path[0] == "with") {
            let found = scope.owner.as_ref().and_then(|owner| owner.with.get(&reference.path[1..]));
            if found.is_some_and(|typed| !typed.is_scalar()) {
                let problem = reference.problem(template.span, 1, format!("{reference} is a list or a map, not text"));
                self.out.problems.push(problem.hint("a step can read it from the file that SHIPWAY_REQUEST names"));
            }
        }
        self.value(scope, template)
    }

    /// Text that anyone may see.
    pub fn public(&mut self, scope: &Scope<'_>, template: &Template, place: &str) -> Expr {
        let value = self.scalar(scope, template);
        self.forbid_secrets(&value, place);
        if value.expr.as_text().is_some() { value.expr } else { Expr::concat(vec![value.expr]) }
    }

    pub fn forbid_secrets(&mut self, value: &Value, place: &str) {
        let problem = || {
            let problem =
                Problem::new(value.span, format!("a secret cannot go into {place}, where others can read it"));
            problem.label("holds a secret").hint("pass it in `env` or in a mount")
        };
        if value.secret {
            self.out.problems.push(problem());
        } else {
            self.exposed.extend(value.needs().into_iter().map(|need| (need, problem())));
        }
    }

    /// Text that is known before anything is deployed.
    pub fn fixed(&mut self, scope: &Scope<'_>, template: &Template, place: &str) -> Option<Located<String>> {
        let value = self.scalar(scope, template);
        match value.expr.as_text() {
            _ if !value.valid || value.expr.is_absent() => None,
            Some(text) => Some(Located { value: text.into_owned(), span: value.span }),
            None if value.secret => {
                self.forbid_secrets(&value, place);
                None
            }
            None => {
                let problem = Problem::new(value.span, format!("{place} must be known before anything is deployed"));
                self.report(problem.hint("use a parameter, not a resource's output"))
            }
        }
    }

    pub fn amount(
        &mut self,
        scope: &Scope<'_>,
        template: Option<&Template>,
        what: &str,
        parse: fn(&str) -> Result<u64, String>,
    ) -> Option<u64> {
        let text = self.fixed(scope, template?, what)?;
        parse(&text).map_or_else(
            |hint| self.report(Problem::new(text.span, format!("{:?} is not {what}", text.value)).hint(hint)),
            Some,
        )
    }

    fn part(&mut self, scope: &Scope<'_>, part: &Part, span: Span) -> Value {
        let value = match part {
            _ if self.is_full() => None,
            Part::Text(text) => Some(Value::new(Expr::literal(text.as_str()), span)),
            Part::Reference(reference) => self.reference(scope, reference, span).and_then(|value| {
                let filter = match reference.filter.as_deref() {
                    None => return Some(value),
                    Some("url") => Filter::Url,
                    Some("query") => Filter::Query(reference.path.last()?.clone()),
                    Some(other) => {
                        return self.report(
                            Problem::new(span, format!("there is no filter {other:?}"))
                                .suggest(other, ["url", "query"]),
                        );
                    }
                };
                Some(Value { expr: value.expr.filtered(filter), ..value })
            }),
        };
        self.copied += value.as_ref().map_or(0, |value| value.expr.as_json().to_string().len());
        value.unwrap_or(Value { valid: false, ..Value::new(Expr::absent(), span) })
    }

    /// Finds an entry, or reports that it is not there.
    pub fn find<'s>(
        &mut self,
        scope: &Scope<'s>,
        kind: Kind,
        name: &str,
        at: impl FnOnce(String) -> Problem,
    ) -> Option<&'s Name> {
        scope.find(kind, name, at).map_err(|problem| self.out.problems.extend(problem.map(|problem| *problem))).ok()
    }

    pub fn reference(&mut self, scope: &Scope<'_>, reference: &Reference, span: Span) -> Option<Value> {
        let at = |step: usize| move |message: String| reference.problem(span, step, message);
        let path: Vec<_> = reference.path.iter().map(String::as_str).collect();
        let text = |text: &str| Some(Value::new(Expr::literal(text), span));
        match (path.as_slice(), &scope.owner) {
            (["secrets", name], _) => self.secret(scope, name, span, at(1)),
            (["resources", name, ..], _) => {
                let resource = self.bound(scope, name, at(1))?;
                self.output(scope, &resource, reference, span)
            }
            (["services", name, rest @ ..], _) => {
                let name = self.find(scope, Kind::Services, name, at(1))?;
                if rest == ["image"] {
                    let image = self.image(scope, &scope.entries.services[name].workload.main, 0)?;
                    return Some(Value::new(image.reference, span));
                }
                self.address(scope, name, rest, at(2)).map(|expr| Value::new(expr, span))
            }
            (["environment", "name"], None) => text(self.inputs.stack.environment.name.as_str()),
            (["parameters", name], None) => {
                let parameters = &self.stack_of(scope.package).parameters;
                let Some(value) = parameters.get(*name) else {
                    return self.report(
                        at(1)(format!("there is no parameter {name:?}"))
                            .undeclared(name)
                            .suggest(name, parameters.keys()),
                    );
                };
                Some(self.value(scope, value))
            }
            ([OUTER | "packages", ..], _) => self.across(scope, reference, span),
            (["ops", name, ..], _) => self.op_output(scope, name, reference, span),
            (["with", ..], Some(owner)) => self.with(owner, reference, span),
            (["inputs", name, ..], Some(owner)) => match owner.inputs.get(*name) {
                Some(input) => self.output(scope, input.as_ref()?, reference, span),
                None => {
                    self.report(at(1)(format!("the provider has no input {name:?}")).suggest(name, owner.inputs.keys()))
                }
            },
            (["resource", "id"], Some(owner)) => text(&owner.id),
            (["resource", "name"], Some(owner)) => text(owner.name.as_str()),
            (["resource", other, ..], Some(_)) => {
                self.report(at(1)(format!("{reference} means nothing")).suggest(other, ["id", "name"]))
            }
            (["secrets", ..], _) => self.report(at(2)("a secret has no parts".into()).hint("write ${secrets.NAME}")),
            _ => {
                let own = if scope.owner.is_some() { &["with", "inputs", "resource"][..] } else { &[] };
                let kinds = ["resources", "services", "secrets", "ops", "packages", "parameters", "environment"]
                    .iter()
                    .chain(own);
                let problem = at(0)(format!("{reference} is no reference that Shipway knows")).suggest(path[0], kinds);
                self.report(problem.hint(format!("to keep it as text, write ${reference}")))
            }
        }
    }

    pub fn secret(
        &mut self,
        scope: &Scope<'_>,
        name: &str,
        span: Span,
        at: impl FnOnce(String) -> Problem,
    ) -> Option<Value> {
        let name = self.find(scope, Kind::Secrets, name, at)?;
        let expr = match scope.entries.secrets[name].source {
            SecretSource::Generate { .. } => Expr::output(&scope.id(Kind::Secrets, name), output::VALUE),
            _ => Expr::secret(&scope.package.map_or_else(|| name.to_string(), |package| format!("{package}.{name}"))),
        };
        Some(Value { secret: true, ..Value::new(expr, span) })
    }

    /// A resource of this scope. One whose class is unknown is reported where it is declared.
    pub fn bound(&mut self, scope: &Scope<'_>, name: &str, at: impl FnOnce(String) -> Problem) -> Option<Bound<'a>> {
        let name = self.find(scope, Kind::Resources, name, at)?;
        Some(Bound { op: scope.id(Kind::Resources, name), class: self.class(&scope.entries.resources[name].class)? })
    }

    fn output(&mut self, scope: &Scope<'_>, resource: &Bound<'_>, reference: &Reference, span: Span) -> Option<Value> {
        let (key, name) = (&reference.path[1], reference.path[2..].join("."));
        let Some(of) = resource.class.outputs.get(&name) else {
            let message = match name.as_str() {
                "" => format!("{reference} does not say which output"),
                _ => format!("resource {key:?} has no output {name:?}"),
            };
            return self.report(reference.problem(span, 2, message).suggest(&name, resource.class.outputs.keys()));
        };
        scope.mention(key, resource);
        Some(Value { secret: of.base == BaseType::Secret, ..Value::new(Expr::output(&resource.op, &name), span) })
    }

    /// A service's address is known in advance, so it is plain text and waits for nothing.
    fn address(
        &mut self,
        scope: &Scope<'_>,
        name: &Name,
        rest: &[&str],
        at: impl FnOnce(String) -> Problem,
    ) -> Option<Expr> {
        let service = &scope.entries.services[name];
        let server = scope.server(name, service);
        let port = rest.first().and_then(|port| server.ports.get(*port)).copied();
        let expr = match (rest, port, service.ports.first()) {
            (["host"], ..) | ([_, "host"], Some(_), _) => Expr::literal(server.host.as_str()),
            (["port"], _, Some(first)) => Expr::literal(first.port),
            ([_], Some(port), _) => Expr::literal(format!("{}:{port}", server.host)),
            ([_, "port"], Some(port), _) => Expr::literal(port),
            _ => {
                let known = server.ports.keys().map(Name::as_str).chain(["host", "image"]);
                let problem = at(format!("service {:?} has no port {:?}", name.as_str(), rest.join(".")));
                return self.report(problem.suggest(&rest.join("."), known));
            }
        };
        scope.mentions.borrow_mut().services.insert(name.clone(), server);
        Some(expr)
    }

    fn with(&mut self, owner: &Owner<'_>, reference: &Reference, span: Span) -> Option<Value> {
        let key = reference.path[1].as_str();
        match (owner.with.get(&reference.path[1..]), &owner.with_keys) {
            (Some(typed), _) => Some(typed.value()).filter(|value| value.valid),
            (None, Some(keys)) if !keys.contains(&key) => {
                let problem = reference.problem(span, 1, format!("the provider's `with` has no property {key:?}"));
                self.report(problem.suggest(key, keys))
            }
            (None, _) => Some(Value::new(Expr::absent(), span)),
        }
    }
}
