//! What the command line says about a stack, and the environment that this alone comes to.

use std::collections::BTreeMap;

use shipway_schema::stack::{Environment, Place};
use shipway_schema::{Deployment, Located, Name, Problem, Span, TargetProfile, Template};

/// What the command line says about how to read the file.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub environment: Option<String>,
    pub target: Option<String>,
    pub name: Option<Name>,
    pub place: Place,
    pub variant: Option<String>,
    /// Read it as a package: in this environment, whatever its own are, and with these parameters.
    pub as_package: Option<(Name, BTreeMap<String, Template>)>,
    /// More entries, as a second document with its name.
    pub additions: Option<(String, String)>,
    /// Parameters' values. They are plain text.
    pub set: Vec<(String, String)>,
    /// Only find the deployment: a parameter needs a value only if the stack's name or its place depends on it.
    pub locate_only: bool,
}

impl Selection {
    /// The environment of a stack that has no file to say more of it.
    pub fn bare_environment(&self, targets: &[TargetProfile]) -> Result<Environment, Vec<Problem>> {
        let name = self.environment.as_deref().unwrap_or(Deployment::DEFAULT_ENVIRONMENT);
        let name =
            name.parse().map_err(|why| vec![Problem::unplaced(format!("{name:?} cannot be a name")).hint(why)])?;
        let problems = check_namespaces(&self.place, |_| Span::default());
        if !problems.is_empty() {
            return Err(problems);
        }
        let target = Located::nowhere(self.target.as_deref().unwrap_or(default_target(targets)).to_owned());
        Ok(Environment { name, target, place: self.place.clone(), protect: false })
    }
}

/// Where a stack goes when nothing names a target: the first that is registered.
pub fn default_target(targets: &[TargetProfile]) -> &'static str {
    targets.first().map_or("", |target| target.name)
}

/// `span_of` gives where the setting of a key was written.
pub(crate) fn check_namespaces(place: &Place, span_of: impl Fn(&str) -> Span) -> Vec<Problem> {
    let mut problems = Vec::new();
    for key in ["namespace", "infraNamespace"] {
        if let Some(namespace) = place.setting(key)
            && !is_namespace(namespace)
        {
            let problem = Problem::new(span_of(key), format!("{namespace:?} cannot be a namespace"));
            problems.push(problem.hint("it has at most 63 lowercase letters, digits and hyphens"));
        }
    }
    problems
}

/// A namespace is spelled as a name is, except that it may start with a digit.
fn is_namespace(text: &str) -> bool {
    text.replacen(|c: char| c.is_ascii_digit(), "a", 1).parse::<Name>().is_ok()
}
