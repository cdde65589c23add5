//! Walks a scope's entries, and those that providers bring along for its resources, and adds their ops to the draft.

use std::mem;

use shipway_schema::manifest::Object;
use shipway_schema::spec::{SecretSpec, op_type};
use shipway_schema::stack::{Provider, Resource, SecretEntry, SecretSource, Step, Volume, Workload};
use shipway_schema::{After, Kind, Name, Need, Op, OpId, Span};

use super::claims::{Names, PublishedPorts};
use super::intent::{self, Intent};
use super::requires::network_op;
use super::resource::ResourceOp;
use super::step::{self, StepFiles};
use super::{job, own_op, prepare, service, volume};
use crate::lowering::base::draft::Draft;
use crate::lowering::base::inputs::Inputs;
use crate::lowering::base::lowered::Preparation;
use crate::lowering::base::scope::{Owner, Scope};
use crate::lowering::base::value::Value;
use crate::lowering::base::{authors, catalog};
use crate::lowering::objects;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::Validators;

/// A resource's outputs that are known without running a step. Of two with one name, the later counts.
type DeclaredOutputs = Vec<(String, Value)>;

/// One walk serves a stack and all its packages, since their names and ports must not clash.
pub(crate) struct EntryWalk<'a> {
    inputs: &'a Inputs<'a>,
    validators: Validators,
    /// Services and jobs share one set of names.
    workload_names: Names,
    volume_names: Names,
    published_ports: PublishedPorts,
}

impl<'a> EntryWalk<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self {
            inputs,
            validators: Validators::default(),
            workload_names: Names::default(),
            volume_names: Names::default(),
            published_ports: PublishedPorts::default(),
        }
    }

    /// Lowers all entries of the scope but its manifests, which are ordered across stacks.
    pub fn lower(&mut self, scope: Scope<'_>, draft: &mut Draft) {
        for (name, secret) in &scope.entries.secrets {
            if let Some(op) = generated_secret_op(scope, name, secret) {
                draft.ops.add(op, secret.span);
            }
        }
        for (name, volume) in &scope.entries.volumes {
            self.volume(scope, name, volume, draft);
        }
        for (name, resource) in &scope.entries.resources {
            if let Some(op) = self.resource(scope, name, resource, draft) {
                draft.ops.add(op, scope.blame(resource.span));
            }
        }
        for (name, job) in &scope.entries.jobs {
            self.claim_workload_name(scope, Kind::Jobs, name, &job.workload, draft);
            let ops = job::lower(Resolver::new(self.inputs, scope, draft), &mut self.validators, name, job);
            add_workload(ops, &job.workload, draft);
        }
        for (name, service) in &scope.entries.services {
            self.claim_workload_name(scope, Kind::Services, name, &service.workload, draft);
            for port in &service.ports {
                self.published_ports.claim(name, port, &mut draft.problems);
            }
            let ops = service::lower(Resolver::new(self.inputs, scope, draft), &mut self.validators, name, service);
            add_workload(ops, &service.workload, draft);
        }
        for (name, entry) in &scope.entries.ops {
            let mut resolver = Resolver::new(self.inputs, scope, draft);
            if let Some(op) = own_op::lower(&mut resolver, &mut self.validators, name, entry) {
                draft.ops.add(op, scope.blame(entry.span));
            }
        }
    }

    fn claim_workload_name(&mut self, scope: Scope<'_>, kind: Kind, name: &Name, entry: &Workload, draft: &mut Draft) {
        let span = scope.blame(entry.span);
        self.workload_names.claim(scope.name(kind, name), scope.id(kind, name), span, &mut draft.problems);
    }

    fn volume(&mut self, scope: Scope<'_>, name: &Name, entry: &Volume, draft: &mut Draft) {
        let name_in_target = scope.stored_as(Kind::Volumes, name, self.inputs.origins).name;
        let id = scope.id(Kind::Volumes, name);
        self.volume_names.claim(name_in_target.clone(), id, scope.blame(entry.span), &mut draft.problems);

        let mut resolver = Resolver::new(self.inputs, scope, draft);
        let op = volume::lower(&mut resolver, &mut self.validators, name, name_in_target, entry);
        draft.ops.add(op, entry.span);
    }

    fn resource(&mut self, scope: Scope<'_>, name: &Name, entry: &Resource, draft: &mut Draft) -> Option<Op> {
        let mut resolver = Resolver::new(self.inputs, scope, draft);
        let mut resource = ResourceOp::start(&mut resolver, name, entry)?;
        let outputs = match resource.provider {
            Some(provider) => self.provide(scope, provider, &mut resource, draft)?,
            None => intent::external_outputs(&mut resolver, &mut self.validators, entry, resource.class),
        };
        for (name, value) in outputs {
            // An output that the class lacks is reported with the provider.
            if resource.class.outputs.contains_key(&name) {
                draft.secret_flow.note_output(Need { op: resource.id.clone(), name: name.clone() }, &value);
                resource.declare_output(name, value, &mut draft.problems);
            }
        }
        Some(resource.finish(&scope, name))
    }

    /// Lowers a provider for one resource: the entries that it brings along, its steps and its outputs.
    fn provide(
        &mut self,
        outside: Scope<'_>,
        provider: &Provider,
        resource: &mut ResourceOp<'_>,
        draft: &mut Draft,
    ) -> Option<DeclaredOutputs> {
        let providers = draft.problems.accept(resource.provider_chain(&outside))?;
        if draft.is_full() {
            return None;
        }
        let entry = resource.entry;
        let mut resolver = Resolver::new(self.inputs, outside, draft);
        let intent = Intent::resolve(&mut resolver, &mut self.validators, entry, &resource.spec.provider, provider);
        resource.set_intent(provider, &intent);

        let Intent { with, files, inputs } = intent;
        let owner = Owner {
            op: resource.id.clone(),
            name: resource.spec.name.clone(),
            id: resource.spec.id.clone(),
            stored_as: resource.stored_as.clone(),
            with,
            with_keys: catalog::with_keys(provider),
            inputs,
            requires: resource.after.clone(),
            span: outside.blame(entry.span),
            providers,
        };
        let protect = outside.protect || entry.protect;
        let inside = Scope { entries: &provider.entries, owner: Some(&owner), protect, ..outside };
        self.lower(inside, draft);
        resource.wait_for_provider_entries(&inside);

        let mut resolver = Resolver::new(self.inputs, inside, draft);
        let mut lower_step = |step| step::lower(&mut resolver, &mut self.validators, step, &files);
        resource.spec.ensure = provider.ensure.as_ref().map(&mut lower_step);
        resource.spec.delete = provider.delete.as_ref().map(&mut lower_step);
        if resource.has_container_step() {
            draft.ops.add(network_op(), Span::default());
            resource.after.push(After::ready(OpId::network()));
        }

        let prepared = provider.prepare.as_ref().and_then(|step| self.prepare(inside, step, &files, resource, draft));
        let mut outputs = prepared.unwrap_or_default();
        let mut resolver = Resolver::new(self.inputs, inside, draft);
        for (name, template) in &provider.outputs {
            outputs.push((name.clone(), resolver.scalar(template)));
        }
        Some(outputs)
    }

    /// Adds what the result of a `prepare` step asks for, and gives its outputs. A step that has not run is noted as
    /// missing.
    fn prepare(
        &mut self,
        inside: Scope<'_>,
        step: &Step,
        files: &StepFiles,
        resource: &mut ResourceOp<'_>,
        draft: &mut Draft,
    ) -> Option<DeclaredOutputs> {
        let owner = inside.owner?;
        let preparation = self.preparation(inside, step, files, draft)?;
        let key = prepare::key(&preparation);
        let Some(result) = self.inputs.prepared.get(&key) else {
            draft.missing.preparations.insert(key, preparation);
            return None;
        };
        if !result.entries.ops.is_empty() {
            let action = "add `ops` from a `prepare` step";
            draft.problems.accept(authors::require_trust(self.inputs.packages, step.span, action))?;
        }
        resource.spec.prepared.insert(key, result.text.clone());

        let of_result = Scope { entries: &result.entries, ..inside };
        self.lower(of_result, draft);
        resource.wait_for_prepared_entries(&of_result);
        self.prepared_objects(inside, owner, &result.objects, resource, draft);
        draft.problems.accept(prepare::outputs(result, &resource.spec, owner.span))
    }

    fn preparation(
        &mut self,
        inside: Scope<'_>,
        step: &Step,
        files: &StepFiles,
        draft: &mut Draft,
    ) -> Option<Preparation> {
        // The step's image is of no use to the target, so its op is kept out of the draft.
        let ops_so_far = mem::take(&mut draft.ops);
        let spec = step::lower(&mut Resolver::new(self.inputs, inside, draft), &mut self.validators, step, files);
        let images = mem::replace(&mut draft.ops, ops_so_far);
        draft.problems.accept(prepare::preparation(inside.owner?, spec, images))
    }

    fn prepared_objects(
        &self,
        inside: Scope<'_>,
        owner: &Owner<'_>,
        objects: &[Object],
        resource: &mut ResourceOp<'_>,
        draft: &mut Draft,
    ) {
        if objects.is_empty() {
            return;
        }
        if !self.inputs.applies_objects() {
            resource.spec.notes.push("the Kubernetes objects from its `prepare` step apply to clusters".into());
            return;
        }
        let ops = objects::prepared::lower(&mut Resolver::new(self.inputs, inside, draft), owner, objects);
        for op in ops {
            resource.after.push(After::ready(&op.id));
            draft.ops.add(op, owner.span);
        }
    }
}

/// Any other secret is read before the run, and has no op.
fn generated_secret_op(scope: Scope<'_>, name: &Name, secret: &SecretEntry) -> Option<Op> {
    let SecretSource::Generate { bytes, format } = secret.source else { return None };
    let mut op = scope.op(Kind::Secrets, name, op_type::ENSURE_SECRET, SecretSpec { bytes, format });
    op.protect = scope.protect;
    Some(op)
}

fn add_workload(ops: Vec<Op>, entry: &Workload, draft: &mut Draft) {
    draft.ops.add(network_op(), Span::default());
    for op in ops {
        draft.ops.add(op, entry.span);
    }
}
