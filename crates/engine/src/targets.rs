use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use shipway_exec::{Error, Executor, Registry, Target};
use shipway_ops::Builder;
use shipway_schema::{Capabilities, OpType, TargetProfile};

/// The targets that this program can deploy to, and the executors that it adds to each.
#[derive(Clone, Default)]
pub struct Targets {
    targets: Vec<Arc<dyn Target>>,
    profiles: Vec<TargetProfile>,
    executors: Registry,
    builder: Option<Arc<dyn Builder>>,
}

impl Targets {
    /// The first target is where a stack goes that names none. No two may have one name: see [`Self::check`].
    pub fn with(mut self, target: impl Target + 'static) -> Self {
        self.profiles.push(TargetProfile {
            name: target.name(),
            capabilities: target.capabilities(),
            container_schema: target.container_schema(),
            volume_schema: target.volume_schema(),
        });
        self.targets.push(Arc::new(target));
        self
    }

    /// Lets packages be pushed with their images.
    pub fn with_builder(self, builder: impl Builder + 'static) -> Self {
        Self { builder: Some(Arc::new(builder)), ..self }
    }

    /// Lets stacks use another op type, on every target.
    pub fn with_executor(mut self, executor: impl Executor) -> Self {
        self.executors.register(executor);
        self
    }

    /// Refuses a target that is registered twice, since a stack could not say which it means.
    pub fn check(&self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        match self.profiles.iter().find(|profile| !seen.insert(profile.name)) {
            Some(twice) => Err(Error::refused(format!("the target {:?} is registered twice", twice.name))
                .hint("give one of them another name, or start from `Targets::default()` and add each once")),
            None => Ok(()),
        }
    }

    pub fn profiles(&self) -> &[TargetProfile] {
        &self.profiles
    }

    /// The name of the first target that can do something.
    pub fn first_that(&self, can: impl Fn(&Capabilities) -> bool) -> Option<&'static str> {
        self.profiles.iter().find(|profile| can(&profile.capabilities)).map(|profile| profile.name)
    }

    /// The types that `ops` may use.
    pub fn op_types(&self) -> BTreeMap<String, OpType> {
        OpType::built_in().into_iter().chain(self.executors.op_types()).collect()
    }

    pub fn builder(&self) -> Option<Arc<dyn Builder>> {
        self.builder.clone()
    }

    pub fn get(&self, name: &str) -> Result<&dyn Target, Error> {
        self.check()?;
        let found = self.targets.iter().find(|target| target.name() == name);
        found.map(Arc::as_ref).ok_or_else(|| {
            let known: Vec<_> = self.profiles.iter().map(|profile| profile.name).collect();
            Error::refused(format!("this Shipway cannot deploy to the target {name:?}"))
                .hint(format!("it has: {}", known.join(", ")))
        })
    }

    pub(crate) fn executors(&self) -> &Registry {
        &self.executors
    }
}
