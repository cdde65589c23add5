//! One op for each Kubernetes object, ordered only where it must be.

use std::collections::{BTreeSet, HashMap};

use shipway_schema::manifest::{
    Hole, HookPhase, Layer, ManifestSource, Manifests, NamespaceSpec, Object, ObjectSpec, Piece, group_and_kind,
};
use shipway_schema::spec::op_type;
use shipway_schema::stack::Data;
use shipway_schema::{
    After, Category, Expr, Json, Kind, Located, Mistake, Name, Op, OpId, Problem, Site, Span, Stage, Tie,
};

use crate::Inputs;
use crate::lowering::Lowering;
use crate::scope::{Owner, Scope};

/// What an op's place in the order depends on.
struct Placed<'a> {
    op: Op,
    package: Option<&'a Name>,
    entry: &'a Manifests,
    object: &'a Object,
    /// The categories of its namespace and of its kind's definition.
    stands_on: [Category; 2],
    /// The category that it provides as a namespace or a definition.
    founds: Option<Category>,
}

fn is_foundation(object: &Object) -> bool {
    matches!(group_and_kind(&object.body), ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition"))
}

/// These put themselves in the way of other requests, before the pods behind them can answer.
fn intercepts(object: &Object) -> bool {
    let (group, kind) = group_and_kind(&object.body);
    group == "admissionregistration.k8s.io" || kind == "APIService"
}

impl Lowering<'_> {
    /// `scopes` are the stack's and its packages', each with what its packages make it wait for.
    pub fn manifests(&mut self, scopes: &[(&Scope<'_>, Vec<After>)]) {
        let Inputs { stack, folder, .. } = self.inputs;
        let (mut placed, mut owners) = (Vec::new(), HashMap::new());
        for (scope, first, (name, entry)) in scopes
            .iter()
            .flat_map(|(scope, first)| scope.entries.manifests.iter().map(move |entry| (*scope, first, entry)))
        {
            if let Some(target) = self.inputs.target().filter(|target| !target.capabilities.applies_objects) {
                let able = self.inputs.targets.iter().filter(|other| other.capabilities.applies_objects);
                let able: Vec<_> = able.map(|other| other.name).collect();
                let message = format!("manifests need a cluster, and this environment is on {}", target.noun());
                let hint = format!("add only: [{}], or choose an environment on a cluster", able.join(", "));
                self.out.problems.push(Problem::new(entry.span, message).hint(hint).of(Mistake::NeedsCluster));
            }
            let requires = [self.requires(scope, &entry.requires), first.clone()].concat();
            for object in folder.manifests.get(&scope.id(Kind::Manifests, name)).into_iter().flatten() {
                let one = self.object(scope, &scope.id(Kind::Manifests, name), entry, object, &requires);
                match owners.insert(one.op.identity.clone(), &object.origin) {
                    None => placed.push(Placed { package: scope.package, ..one }),
                    Some(first) => {
                        let message = format!("{} is in both {first} and {}", one.op.description, object.origin);
                        self.out.problems.push(Problem::new(entry.span, message).hint("remove one"));
                    }
                }
            }
        }
        order(&mut placed);
        let infra = stack.namespace(Layer::Infra);
        let category = Category::namespace(Site::Infra, &infra);
        let is_declared = placed.iter().any(|one| one.op.provides.contains(&category));
        let is_wanted =
            stack.environment.place.infra_namespace.is_some() || placed.iter().any(|one| one.stands_on[0] == category);
        if is_wanted && !is_declared && self.inputs.applies_objects() {
            let (id, description) = (OpId::of_namespace(&infra), format!("namespace {infra}"));
            let op = Op::new(id, op_type::ENSURE_NAMESPACE, description, NamespaceSpec { name: infra });
            self.add(
                Op { site: Site::Infra, provides: vec![category], protect: stack.environment.protect, ..op },
                Span::default(),
            );
        }
        for Placed { mut op, package, entry, .. } in placed {
            op.provides
                .extend(package.map(Category::package).into_iter().chain(entry.key.as_ref().map(Category::part)));
            self.add(op, entry.span);
        }
    }

    /// The objects that a `prepare` step gave for the resource `owner`. Gives their IDs.
    pub fn prepared_objects(&mut self, scope: &Scope<'_>, owner: &Owner<'_>, objects: &[Object]) -> Vec<OpId> {
        let entry = Manifests::new(ManifestSource::Path(Located::default()), owner.span);
        let mut placed: Vec<_> =
            objects.iter().map(|object| self.object(scope, &owner.op, &entry, object, &owner.requires)).collect();
        order(&mut placed);
        let ids = placed.iter().map(|one| one.op.id.clone()).collect();
        let of_layer = Category::ordinary_in_layer(Layer::Runtime);
        let outside = [owner.op.entry_id().into(), Category::layer(Layer::Runtime), of_layer.custom_peers(), of_layer];
        for Placed { mut op, .. } in placed {
            // The resource comes after them, and they have no place among the layers.
            op.provides.retain(|category| !outside.contains(category));
            op.after.retain(|after| after.tie == Tie::Need);
            self.add(op, owner.span);
        }
        ids
    }

    fn object<'o>(
        &mut self,
        scope: &Scope<'_>,
        parent: &OpId,
        entry: &'o Manifests,
        object: &'o Object,
        requires: &[After],
    ) -> Placed<'o> {
        let ((group, kind), metadata) = (group_and_kind(&object.body), &object.body["metadata"]);
        let (own, written) = (
            metadata["name"].as_str().unwrap_or_default(),
            metadata["namespace"].as_str().filter(|name| !name.is_empty()),
        );
        let release = if let ManifestSource::Helm(chart) = &entry.source { chart.namespace.as_deref() } else { None };
        let namespace = written.or(release).map_or_else(|| self.inputs.stack.namespace(entry.layer), str::to_owned);
        let site = if entry.layer == Layer::Infra { Site::Infra } else { Site::Main };
        let within = if is_foundation(object) { "" } else { namespace.as_str() };
        let identity = format!("{kind}.{group}:{within}:{own}");
        let stands_on = [Category::namespace(site, within), Category::definition(site, group, kind)];

        let spec = ObjectSpec {
            object: self.filled(scope, object, &object.body, &mut String::new()),
            origin: object.origin.clone(),
            namespace,
            never_replaced: !entry.force,
            once: object.once,
            kind_may_change: false,
        };
        let description =
            format!("{kind} {}{own}", written.map(|namespace| format!("{namespace}/")).unwrap_or_default());
        let mut op = Op::new(
            parent.object(&if site == Site::Infra { format!("infra:{identity}") } else { identity.clone() }),
            op_type::APPLY_OBJECT,
            description,
            spec,
        );
        (op.site, op.after, op.identity) = (site, requires.to_vec(), Some(format!("{} {identity}", site.word())));
        (op.never_pruned, op.protect) = (
            !entry.prune || metadata["annotations"]["helm.sh/resource-policy"] == "keep",
            scope.protect || entry.protect,
        );
        op.holds_data = entry.protect;
        op.timeout_ms = entry.timeout.map(|timeout| timeout.as_millis() as u64);
        op.provides.push(op.id.entry_id().into());
        let (names, defined) = (&object.body["spec"]["names"], object.body["spec"]["group"].as_str());
        let founds = is_foundation(object).then(|| match names["kind"].as_str().zip(defined) {
            Some((kind, group)) => Category::definition(site, group, kind),
            None => Category::namespace(site, own),
        });
        op.provides.extend(founds.clone());
        Placed { op, package: None, entry, object, stands_on, founds }
    }

    /// `value`, which stands at `pointer` in the object, with its holes filled.
    fn filled(&mut self, scope: &Scope<'_>, object: &Object, value: &Json, pointer: &mut String) -> Expr {
        if let Some(hole) = object.holes.get(pointer) {
            return self.hole(scope, hole, pointer, object);
        }
        if object.holes.is_empty() {
            return Expr::literal(value.clone());
        }
        let mut below = |step: &str, value| {
            let length = pointer.len();
            *pointer += &format!("/{}", step.replace('~', "~0").replace('/', "~1"));
            let filled = self.filled(scope, object, value, pointer);
            pointer.truncate(length);
            filled
        };
        match value {
            Json::Array(items) => {
                Expr::list(items.iter().enumerate().map(|(index, item)| below(&index.to_string(), item)))
            }
            Json::Object(fields) => Expr::object(fields.iter().map(|(key, value)| (key.clone(), below(key, value)))),
            scalar => Expr::literal(scalar.clone()),
        }
    }

    fn hole(&mut self, scope: &Scope<'_>, hole: &Hole, pointer: &str, object: &Object) -> Expr {
        let is_secret_data = group_and_kind(&object.body) == ("", "Secret")
            && ["/data/", "/stringData/"].iter().any(|start| pointer.starts_with(start));
        let pieces = hole.pieces.iter().map(|piece| match piece {
            Piece::Secret(name) => Expr::secret(name),
            Piece::Text(template) => {
                let value = self.value(scope, template);
                if !is_secret_data {
                    self.forbid_secrets(&value, &format!("an object other than a Secret's data ({})", object.origin));
                }
                value.expr
            }
        });
        match pieces.collect::<Vec<_>>() {
            pieces if hole.is_typed && pieces.len() == 1 => {
                pieces[0].as_text().and_then(|text| Data::typed(&text)).map_or_else(|| pieces[0].clone(), Expr::literal)
            }
            pieces => Expr::concat(pieces),
        }
    }
}

/// Namespaces and definitions come before what is in them, a chart's hooks around the rest, and webhooks last. Runtime
/// objects are applied before infra ones, and awaited after them.
fn order(placed: &mut [Placed<'_>]) {
    let waits = |one: &Placed<'_>| !one.op.after.is_empty() || !one.op.needs.is_empty();
    let foundations: HashMap<Category, bool> =
        placed.iter().filter_map(|one| Some((one.founds.clone()?, waits(one)))).collect();
    let mut phases: HashMap<OpId, BTreeSet<HookPhase>> = HashMap::new();
    for one in placed.iter().filter(|one| !is_foundation(one.object)) {
        phases.entry(one.op.id.entry_id()).or_default().insert(one.object.phase);
    }
    for one in placed.iter_mut().filter(|one| !is_foundation(one.object)) {
        let (entry, phase) = (one.op.id.entry_id(), one.object.phase);
        let earlier = phases[&entry].range(..phase).next_back();
        // What waits for something to be ready has its own place: in its layer's, it could wait for itself.
        let is_free = !waits(one)
            && one.object.body["spec"]["ttlSecondsAfterFinished"].is_null()
            && phases[&entry].len() == 1
            && !one.stands_on.iter().any(|category| foundations.get(category) == Some(&true));
        if !one.op.after.is_empty() || earlier.is_some() || foundations.contains_key(&one.stands_on[1]) {
            one.op.expect_kind_to_change();
        }
        let (op, layer) = (&mut one.op, one.entry.layer);
        op.after.extend(one.stands_on.clone().map(After::ready));
        op.after.extend(earlier.map(|earlier| After::ready(Category::phase(&entry, *earlier))));
        op.provides.extend((phases[&entry].len() > 1).then(|| Category::phase(&entry, phase)));
        let peers =
            if is_free { Category::ordinary_in_layer(layer) } else { Category::ordinary_in_phase(&entry, phase) };
        let custom = peers.custom_peers();
        if intercepts(one.object) {
            op.after.extend([peers, custom].map(|category| After::new(category, Stage::Applied, Tie::Order)));
        } else if foundations.contains_key(&one.stands_on[1]) {
            // So it is deleted first, while the operator that must clear its finalizers still runs.
            op.after.push(After::new(peers, Stage::Applied, Tie::Order));
            op.provides.push(custom);
        } else {
            op.provides.push(peers);
        }
        if is_free {
            op.provides.push(Category::layer(layer));
            op.after.push(match layer {
                Layer::Runtime => After::new(Category::layer(Layer::Infra), Stage::Ready, Tie::Wait),
                Layer::Infra => After::new(Category::layer(Layer::Runtime), Stage::Applied, Tie::Order),
            });
        }
    }
}
