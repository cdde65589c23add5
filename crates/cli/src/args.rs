//! The command line. Its comments are the help text, and `docs/reference/cli.md` is made from them.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand};
use shipway_exec::Settings;
use shipway_project::{PackageOptions, Pull, Request, Selection};
use shipway_schema::stack::Place;
use shipway_schema::{DeleteData, Goal, Name, units};

/// Deploys an app with its databases and secrets from one file
#[derive(Parser)]
#[command(name = "shipway", version, max_term_width = 110)]
#[command(
    after_help = "Exit codes: 0 done; 1 the deploy or the target failed; 2 bad input or a refusal, with nothing changed."
)]
pub struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    #[command(flatten)]
    pub(crate) place: PlaceArgs,

    /// Trace each op; twice for more. RUST_LOG sets a filter instead
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Global options")]
    pub(crate) verbose: u8,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct PlaceArgs {
    /// The stack file, its folder, Kubernetes manifests, oci://REF, or Compose files, each after a -f of its own [default: the nearest stack or Compose file]
    #[arg(short, long, global = true, env = "SHIPWAY_FILE", value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Turn on a Compose file's profile
    #[arg(long, global = true, value_name = "NAME")]
    profile: Vec<String>,

    /// The environment [default: local]
    #[arg(short, long = "env", visible_alias = "environment", global = true, env = "SHIPWAY_ENV", value_name = "ENV")]
    environment: Option<String>,

    /// The stack's name, in place of the file's. A command that deploys nothing then needs no file
    #[arg(long, global = true, env = "SHIPWAY_NAME")]
    name: Option<Name>,

    /// The target, in place of the environment's
    #[arg(long, global = true, env = "SHIPWAY_TARGET")]
    target: Option<String>,

    /// The Docker or kubeconfig context, in place of the environment's
    #[arg(long, global = true, env = "SHIPWAY_CONTEXT")]
    context: Option<String>,

    /// The namespace on a cluster, in place of the environment's
    #[arg(long, global = true, env = "SHIPWAY_NAMESPACE")]
    namespace: Option<String>,

    /// The kubeconfig context for the infra layer, in place of the environment's
    #[arg(long, global = true, env = "SHIPWAY_INFRA_CONTEXT", value_name = "CONTEXT")]
    infra_context: Option<String>,
    /// Where built images go for a cluster, in place of the environment's
    #[arg(long, global = true, env = "SHIPWAY_REGISTRY")]
    registry: Option<String>,

    /// Pull a registry's images from another, as in docker.io=localhost:5000
    #[arg(long, global = true, env = "SHIPWAY_MIRROR", value_name = "FROM=TO", value_delimiter = ',', value_parser = mirror)]
    mirror: Vec<(String, String)>,

    /// The variant of the stack and of its packages
    #[arg(long, global = true, env = "SHIPWAY_VARIANT")]
    variant: Option<String>,
    /// When to ask registries for packages: always, missing or never
    #[arg(long, global = true, env = "SHIPWAY_PULL", default_value = "missing", value_name = "WHEN")]
    pull: Pull,
    /// Of two versions of a package, keep the first in the order written
    #[arg(long, global = true, env = "SHIPWAY_ACCEPT_FIRST", value_parser = clap::builder::FalseyValueParser::new())]
    accept_first: bool,
    /// Let the package that -f names reach this machine
    #[arg(long, global = true)]
    trusted: bool,
    /// Set a parameter for this run
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
}

impl PlaceArgs {
    pub fn request(self) -> Request {
        let place = Place {
            context: self.context,
            namespace: self.namespace,
            infra_context: self.infra_context,
            registry: self.registry,
            ..Place::default()
        };
        let selection = Selection {
            place,
            environment: self.environment,
            target: self.target,
            name: self.name,
            set: self.set,
            variant: self.variant,
            ..Selection::default()
        };
        let mirrors = self.mirror.into_iter().filter(|(from, _)| !from.is_empty()).collect();
        let packages = PackageOptions { pull: self.pull, accept_first: self.accept_first, ..PackageOptions::default() };
        Request {
            file: self.file.first().cloned(),
            more_files: self.file.into_iter().skip(1).collect(),
            profiles: self.profile,
            selection,
            mirrors,
            packages,
            trusted: self.trusted,
            ..Request::default()
        }
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or_else(|| "it needs an =".into())
}

fn mirror(text: &str) -> Result<(String, String), String> {
    let is_host = |host: &str| host.contains(['.', ':']) || host == "localhost";
    match pair(text) {
        _ if text.is_empty() => Ok(Default::default()),
        Ok((from, to)) if is_host(&from) && !to.contains("://") && to.split('/').next().is_some_and(is_host) => {
            Ok((from, to))
        }
        _ => Err("write two registries' hosts, as in docker.io=localhost:5000".into()),
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a stack file in this folder
    Init,

    /// Write a stack file beside a Compose file that plans the same
    Import {
        /// The Compose file, and those over it
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Deploy, follow the logs, and deploy again on each save
    Dev {
        #[command(flatten)]
        deploy: DeployArgs,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Validate the stack, with no engine or cluster
    Check {
        /// Print the resolved stack, in the stack file's shape
        #[arg(long)]
        json: bool,
    },

    /// Show what `up` would change, and change nothing
    Plan {
        #[command(flatten)]
        deploy: DeployArgs,

        /// Build and push the images, and save the plan for `apply`
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Print the changes and the ops as JSON
        #[arg(long)]
        json: bool,

        /// Exit with 3 if there are changes
        #[arg(long)]
        exit_code: bool,
    },

    /// Deploy the stack, and wait until it is ready
    Up {
        #[command(flatten)]
        deploy: DeployArgs,

        /// Show the critical path, and what each op on it waited for
        #[arg(long)]
        timings: bool,

        #[command(flatten)]
        wait: WaitArgs,
    },

    /// Carry out a saved plan. It needs no checkout, only the secrets' sources
    Apply {
        /// What `plan --out` wrote
        #[arg(value_name = "FILE")]
        plan: PathBuf,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Deploy an earlier revision as a new one. Resources and volumes are left alone, and no job runs
    Rollback {
        /// [default: the one before, or after a failed deploy the last that succeeded]
        revision: Option<u64>,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Remove what runs. Volumes, databases and generated secrets are kept
    Down {
        #[command(flatten)]
        data: DataArgs,

        #[command(flatten)]
        wait: WaitArgs,
    },

    /// Drop the record of an entry, and leave what it has made where it is
    Forget {
        /// The entries, such as ops.dns or resources.orders
        #[arg(value_name = "KIND.NAME", required = true)]
        entries: Vec<String>,

        /// Forget the entries' secrets too, although their records may be the only copy
        #[arg(long)]
        delete_data: bool,
    },

    /// Show what is deployed, and what data is kept
    Status {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },

    /// List the deployments in the engine or cluster
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// List the last revisions
    History {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Draw the ops and what each waits for
    Graph {
        /// The language to draw in
        #[arg(long, value_enum, default_value_t)]
        format: crate::graph::Format,
    },
    /// Print what services and jobs have logged, with secrets masked
    Logs {
        /// The services and jobs [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,

        /// Keep printing new lines
        #[arg(long)]
        follow: bool,

        /// Start with only the last lines of each
        #[arg(long, value_name = "LINES")]
        tail: Option<usize>,
    },

    /// Run a command in a service's container, and exit with its code
    Exec {
        /// The service
        #[arg(value_name = "NAME")]
        service: String,

        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<String>,
    },

    /// Reach services on a cluster from this machine, at their `publish` ports
    Forward {
        /// The services [default: all that publish a port]. A port with no `publish` gets a free one
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Print the stack as plain Kubernetes YAML, and say what that lacks
    Render {
        #[command(flatten)]
        select: SelectArgs,
        /// Print the Secrets too
        #[arg(long)]
        reveal: bool,
    },
    /// Print the stack's outputs
    Output {
        /// One output, resources.NAME.OUTPUT, ops.NAME.OUTPUT, or a generated secret as secrets.NAME
        #[arg(value_name = "NAME")]
        output: Option<String>,

        /// Print secrets too
        #[arg(long)]
        reveal: bool,

        /// Print as JSON
        #[arg(long)]
        json: bool,
    },

    /// Push, resolve and copy packages
    #[command(subcommand)]
    Package(PackageCommand),
    /// Keep a cluster on the packages that its Shipments list
    #[command(subcommand)]
    Controller(ControllerCommand),
    /// Print the stack file's JSON Schema, for editors
    Schema,

    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },

    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

#[derive(Subcommand)]
pub(crate) enum PackageCommand {
    /// Build and pin a stack's images, and push it with its dependencies
    Push {
        /// The stack's folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// oci://REGISTRY/NAME:TAG
        #[arg(value_name = "REF")]
        to: String,
        /// What to build its images for
        #[arg(long, env = "SHIPWAY_PLATFORM", default_value = "linux/amd64")]
        platform: String,
    },
    /// List the stack's packages, and pin those that shipway.lock lacks
    Resolve {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Pin what each tag means now
    Update,
    /// Copy a package with its dependencies and images
    Copy {
        /// oci://REF, or a folder in the OCI layout as FOLDER[:TAG]
        from: String,
        /// The same
        to: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum ControllerCommand {
    /// Add the Shipment kind, and run the controller in the cluster
    Install {
        /// The controller's image
        #[arg(long, env = "SHIPWAY_CONTROLLER_IMAGE")]
        image: String,
        /// The Secret in the controller's namespace with which that is pulled
        #[arg(long, value_name = "NAME")]
        pull_secret: Option<String>,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Run the controller in this process
    Run,
}

#[derive(Args)]
pub(crate) struct SelectArgs {
    /// Only these entries and what they need. A manual job runs when it is named
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Only these layers: runtime, infra, or the key of an optional part
    #[arg(long, env = "SHIPWAY_LAYERS", value_delimiter = ',', value_name = "LAYER")]
    pub layers: Vec<String>,
}

impl SelectArgs {
    pub fn goal(self) -> Goal {
        Goal { names: self.names, layers: self.layers, ..Goal::default() }
    }
}

#[derive(Args)]
pub(crate) struct DeployArgs {
    #[command(flatten)]
    select: SelectArgs,
    /// Make a resource anew if its provider or inputs have changed. The old data is kept
    #[arg(long, value_name = "resources.NAME", value_delimiter = ',')]
    replace: Vec<String>,
    /// Take over objects that exist already under the stack's names
    #[arg(long)]
    adopt: bool,
    /// Look again at what tags mean, and run providers' steps again
    #[arg(long)]
    pub refresh: bool,

    #[command(flatten)]
    pub data: DataArgs,
}

impl DeployArgs {
    /// What the run is to do, and how it goes about that.
    pub fn split(self) -> (Goal, Settings) {
        let goal = Goal { replace: self.replace, delete_data: self.data.delete_data(), ..self.select.goal() };
        let settings = Settings { refresh: self.refresh, adopt: self.adopt, ..Settings::default() };
        (goal, settings)
    }
}

#[derive(Args)]
pub(crate) struct DataArgs {
    /// Delete the data of what is not deployed afterwards, or that of the named entries, which may also be replaced
    #[arg(long, value_name = "KIND.NAME", num_args = 0..=1, require_equals = true, value_delimiter = ',', default_missing_value = ALL_DATA)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    delete_data: Vec<String>,
}

/// No shell gives this for a variable that is empty or not set.
const ALL_DATA: &str = "\0";

impl DataArgs {
    pub fn delete_data(self) -> DeleteData {
        match self.delete_data {
            entries if entries.is_empty() => DeleteData::Nothing,
            entries if entries.iter().any(|entry| entry == ALL_DATA) => DeleteData::All,
            entries => DeleteData::Only(entries),
        }
    }
}

#[derive(Args)]
pub(crate) struct WaitArgs {
    /// How long each wait may last, where the stack file does not say
    #[arg(long, env = "SHIPWAY_TIMEOUT", default_value = "120s", value_name = "DURATION", value_parser = units::duration)]
    pub timeout: Duration,
}
