//! A plan in a file, to be reviewed here and applied elsewhere. It holds no secret, and needs no checkout.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use shipway_exec::{Error, Position, Settings};
use shipway_planner::Goal;
use shipway_schema::{Action, Blobs, Change, Deployment, Digest, Expr, Json, Op, Problem, Span, Vcs};
use shipway_stackfile::{FILE_NAMES, Selection};

use crate::project::in_order;
use crate::{Deployed, Failure, Prepared, Project, Reading, Request, Summary, Targets, aside};

const FORMAT: u32 = 1;
const MOST_BYTES: u64 = 512 << 20;

#[derive(Serialize, Deserialize)]
struct Envelope {
    shipway_plan: u32,
    sha256: Digest,
    plan: Json,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    deployment: Deployment,
    target: String,
    place: shipway_schema::stack::Place,
    mirrors: BTreeMap<String, String>,
    /// The identities of the main site and of the infra layer's.
    sites: [String; 2],
    base: Base,
    goal: Goal,
    adopt: bool,
    refresh: bool,
    renames: BTreeMap<String, String>,
    vcs: Option<Vcs>,
    variant: Option<String>,
    /// A stack file with only the secrets' sources.
    secrets: Json,
    /// The files in the stack's folder that `local` steps name. Such a step runs where the plan is applied.
    local_files: BTreeSet<String>,
    changes: Vec<Change>,
    ops: Vec<Op>,
    files: Blobs,
}

/// The state that the plan was made against.
#[derive(PartialEq, Serialize, Deserialize)]
struct Base {
    revision: u64,
    position: Position,
    /// Tells the deployment from an earlier one of the same name.
    mark: Option<Digest>,
}

fn local_files(prepared: &Prepared, folder: &Path) -> BTreeSet<String> {
    let changed: HashSet<_> =
        prepared.changes().iter().filter(|change| change.alters()).map(|change| &change.op).collect();
    let steps = prepared
        .plan
        .ops
        .iter()
        .filter(|op| changed.contains(&op.id))
        .map(|op| &op.spec["ensure"])
        .filter(|step| step["local"] == true);
    let words = steps.flat_map(|step| step["entrypoint"].as_array().into_iter().flatten()).filter_map(Json::as_str);
    words.filter(|word| folder.join(word).is_file()).map(str::to_owned).collect()
}

impl Deployed {
    fn base(&self) -> Base {
        Base {
            revision: self.state.revision,
            position: self.position,
            mark: self.exists().then(|| Digest::keyed(&self.state.key, "plan")),
        }
    }

    async fn site_identities(&self) -> Result<[String; 2], Error> {
        Ok([self.backend.identity(), self.backend.infra_identity().await?])
    }

    /// Builds and pushes the images, and plans with them. It writes no state.
    pub async fn save(
        &self,
        project: &Project,
        goal: &Goal,
        settings: &Settings,
    ) -> Result<(SavedPlan, Prepared), Failure> {
        if project.is_incomplete {
            return Err(Error::refused("the program awaited a value that only a deploy will tell, so the plan is incomplete and cannot be saved").hint("deploy it with `up` first").into());
        }
        let Prepared { plan, moved, .. } = self.prepare(project, goal, settings).await?;
        // A narrowed plan has only a part of them.
        let mut declared = self.declared(project, moved.as_ref().unwrap_or(&self.state), false, settings).await?;
        let images = aside::run(
            plan.ops.into_iter().filter(Op::is_image).collect(),
            project,
            &self.state,
            &self.sites,
            settings,
        )
        .await?;
        declared.iter_mut().for_each(|op| images.get(&op.id).into_iter().for_each(|outputs| op.pin(outputs)));
        let mut pinned = project.clone();
        pinned.given = Some(declared);
        let prepared = self.prepare(&pinned, goal, settings).await?;

        let (stack, connection) = (json!(project.stack), &project.place.connection);
        let has_secrets =
            |name: &str| project.secrets.keys().any(|secret| secret.starts_with(&format!("manifests.{name}/")));
        let manifests: Json = stack["manifests"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| has_secrets(name))
            .map(|(name, entry)| (name, entry.clone()))
            .collect();
        // Packages that have secrets of their own are fetched again, by their digests.
        let mut packages = if project.secrets.keys().any(|name| {
            name.split('/').next().is_some_and(|entry| entry.trim_start_matches("manifests.").contains('.'))
        }) {
            stack["packages"].clone()
        } else {
            Json::Null
        };
        for (name, entry) in packages.as_object_mut().into_iter().flatten() {
            let resolved = project
                .packages
                .roots
                .get(name.as_str())
                .and_then(|name| project.packages.get(name.as_str()))
                .map(|package| &package.resolution);
            if let Some((resolved, digest)) = resolved.and_then(|resolved| Some((resolved, resolved.digest.as_ref()?)))
            {
                entry["from"] = format!("{}@{digest}", resolved.from.split('@').next().unwrap_or_default()).into();
            }
        }
        let saved = SavedPlan {
            deployment: connection.deployment.clone(),
            target: project.place.target.clone(),
            place: connection.place.clone(),
            mirrors: connection.mirrors.clone(),
            sites: self.site_identities().await?,
            base: self.base(),
            goal: Goal {
                protect: project.stack.as_ref().is_some_and(|stack| stack.environment.protect),
                ..goal.clone()
            },
            adopt: settings.adopt,
            refresh: settings.refresh,
            renames: project.renames.clone(),
            vcs: project.folder.vcs.clone(),
            variant: project.packages.all.iter().find_map(|package| package.resolution.variant.clone()),
            secrets: json!({ "name": stack["name"], "secrets": stack["secrets"], "manifests": manifests, "packages": packages, "environments": { connection.deployment.environment.as_str(): {} } }),
            local_files: local_files(&prepared, &connection.folder),
            changes: prepared.changes().iter().filter(|change| change.action != Action::None).cloned().collect(),
            ops: pinned.given.unwrap_or_default(),
            files: project.blobs.clone(),
        };
        Ok((saved, prepared))
    }

    /// Carries out a saved plan, if it is for this very deployment as it is now. `project` is [`SavedPlan::project`].
    pub async fn apply(
        &mut self,
        saved: &SavedPlan,
        project: &Project,
        settings: &Settings,
        announce: impl FnOnce(&Summary),
    ) -> Result<(), Failure> {
        let refuse = |message: String| {
            Failure::from(Error::refused(message).note("Nothing was changed.").hint("make a new plan"))
        };
        if self.site_identities().await? != saved.sites {
            return Err(refuse(format!(
                "the plan was made for another engine, cluster or namespace than this {}",
                self.backend.describe()
            )));
        }
        let is_current = |deployed: &Self| match (saved.base.revision, deployed.state.revision) {
            _ if deployed.base() == saved.base => Ok(()),
            (then, now) if then == now => {
                Err(refuse("the plan is stale: another run has written to the deployment since".into()))
            }
            (then, now) => Err(refuse(format!(
                "the plan is stale: it was made against revision {then}, and the deployment is at {now}"
            ))),
        };
        is_current(self)?;
        let allows = |deployed: &Self, prepared: &Prepared| {
            is_current(deployed)?;
            shipway_policy::unreviewed(&saved.changes, prepared.changes()).map_or(Ok(()), |(harm, change)| {
                let (verb, what) = (harm.verb(), &change.description);
                Err(refuse(format!("applying the plan now would {verb} {what}, which it did not show")))
            })
        };
        self.run_if(
            project,
            &saved.goal,
            &Settings { adopt: saved.adopt, refresh: saved.refresh, ..settings.clone() },
            allows,
            announce,
        )
        .await
    }
}

impl SavedPlan {
    pub fn to_text(&self) -> String {
        let plan = json!(self);
        format!("{:#}\n", json!(Envelope { shipway_plan: FORMAT, sha256: Digest::of(plan.to_string()), plan }))
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let refuse = |why: String| {
            Error::refused(format!("{} {why}", path.display())).hint("`shipway plan --out FILE` saves a plan")
        };
        let text = shipway_stackfile::read_text(path, MOST_BYTES)
            .map_err(|error| refuse(format!("cannot be read: {error}")))?;
        let envelope: Envelope = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| refuse(format!("is not a whole saved plan, at line {}", error.line())))?;
        if envelope.shipway_plan > FORMAT {
            return Err(refuse(format!("has format {}, and this Shipway reads up to {FORMAT}", envelope.shipway_plan))
                .hint("upgrade Shipway"));
        }
        if Digest::of(envelope.plan.to_string()) != envelope.sha256 {
            return Err(refuse("was altered after it was saved".into()));
        }
        serde_json::from_value(envelope.plan).map_err(|error| refuse(format!("is not a saved plan: {error}")))
    }

    /// Reads the secrets from their sources, relative to the current folder or the one that `-f` names. The request may
    /// name other contexts, since each machine has its own names for them.
    pub fn project(&self, request: &Request, targets: &Targets) -> Result<Project, Failure> {
        let (asked, saved) = (&request.selection, self.place.clone());
        let (name, environment) = (&self.deployment.stack, self.deployment.environment.to_string());
        if asked.name.as_ref().is_some_and(|other| other != name)
            || asked.environment.as_ref().is_some_and(|other| *other != environment)
            || asked.target.as_ref().is_some_and(|other| *other != self.target)
        {
            return Err(Error::refused(format!("the plan was made for {name} → {environment} on {}", self.target))
                .hint("name no other stack, environment or target")
                .into());
        }
        let place = shipway_schema::stack::Place {
            context: asked.place.context.clone().or(saved.context),
            namespace: asked.place.namespace.clone().or(saved.namespace),
            infra_context: asked.place.infra_context.clone().or(saved.infra_context),
            ..saved
        };
        let selection = Selection {
            environment: Some(environment),
            target: Some(self.target.clone()),
            variant: self.variant.clone(),
            place,
            ..Selection::default()
        };

        let folder = request
            .file
            .as_deref()
            .map(|path| if path.is_dir() { path.to_owned() } else { path.with_file_name("") })
            .unwrap_or_default();
        if let Some(file) = self.local_files.iter().find(|file| !folder.join(file).is_file()) {
            return Err(Error::refused(format!("a `local` step of the plan needs {file}, which is not here"))
                .hint("apply it in the stack's folder, or name that with -f")
                .into());
        }
        let request = Request {
            file: Some(folder.join(FILE_NAMES[0])),
            text: Some(format!("{:#}", self.secrets)),
            selection,
            mirrors: self.mirrors.clone(),
            ..Request::default()
        };
        let (mut project, mut problems, sources) = Project::read(&request, targets, Reading::Everything)?;
        project.stack = None;
        let mut used = BTreeSet::new();
        self.ops.iter().for_each(|op| Expr::secrets(&op.spec, &mut used));
        let lacking = used.into_iter().find(|name| !project.secrets.contains_key(*name));
        // It is only a part of the stack, so it has mistakes that do not matter here.
        problems.retain(|problem| lacking.is_some() && !problem.message.starts_with("there is no "));
        problems.extend(lacking.filter(|_| problems.is_empty()).map(|name| {
            Problem::new(Span::default(), format!("the plan needs the secret {name}, which its source no longer has"))
                .hint("make a new plan")
        }));
        if !problems.is_empty() {
            return Err(Failure::Input(in_order(problems), sources));
        }
        (project.given, project.blobs, project.renames) =
            (Some(self.ops.clone()), self.files.clone(), self.renames.clone());
        (project.command, project.folder.vcs) = (Some("apply".into()), self.vcs.clone());
        Ok(project)
    }
}
