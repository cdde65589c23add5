//! The stack file's keys, stated once. Unknown keys, shorthands, overrides and the JSON Schema all follow from this.

use std::sync::{Arc, LazyLock};

#[derive(Clone)]
pub(crate) enum Shape {
    Text,
    Integer,
    Boolean,
    /// A list of words, or one line that is split as a shell would split it.
    Command,
    /// Some other schema gives its shape.
    Any,
    List(Arc<Shape>),
    /// The user chooses the keys.
    Map(Arc<Shape>),
    /// A list, or a map by name.
    Named(Arc<Shape>),
    Record(Arc<Record>),
}

#[derive(Clone, Default)]
pub(crate) struct Record {
    /// What it is called in an error.
    pub title: &'static str,
    pub fields: Vec<Field>,
    /// The key that a single value in its place is short for.
    pub shorthand: Option<&'static str>,
    /// Keys of which only one may stand.
    pub either: &'static [&'static str],
    /// An override that chooses among `either` replaces the whole record.
    pub whole: bool,
    /// An override that changes the first key drops the second.
    pub resets: Option<(&'static str, &'static str)>,
    /// It takes blocks named for targets.
    pub blocks: bool,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub key: &'static str,
    pub shape: Shape,
    pub about: &'static str,
}

impl Record {
    fn new(title: &'static str, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { title, fields: fields.into_iter().collect(), ..Self::default() }
    }

    fn shape(self) -> Shape {
        Shape::Record(Arc::new(self))
    }

    pub fn field(&self, key: &str) -> Option<&Shape> {
        self.fields.iter().find(|field| field.key == key).map(|field| &field.shape)
    }
}

use Shape::{Any, Boolean, Command, Integer, Text};

fn key(key: &'static str, shape: Shape, about: &'static str) -> Field {
    Field { key, shape, about }
}

fn list(of: Shape) -> Shape {
    Shape::List(Arc::new(of))
}

fn map(of: Shape) -> Shape {
    Shape::Map(Arc::new(of))
}

fn only() -> Field {
    key("only", list(Text), "The targets on which this entry exists. By default, all.")
}

fn protect() -> Field {
    key("protect", Boolean, "Refuse to delete the data, even with --delete-data.")
}

fn was() -> Field {
    key("was", Text, "Its earlier name. It keeps its data.")
}

fn requires() -> Field {
    key("requires", list(Text), "Entries, as KIND.NAME, that must be ready or complete first.")
}

fn secret() -> Shape {
    let generate = [
        key("bytes", Integer, "How many random bytes. By default, 32."),
        key("format", Text, "hex (the default), base64 or base32."),
    ];
    let fields = [
        key("env", Text, "The environment variable that holds it."),
        key("file", Text, "The file that holds it."),
        key("key", Text, "The variable that holds it, where `file` is a .env file."),
        key("command", Command, "The program that prints it."),
        key("generate", Record::new("generate", generate).shape(), "Made once, and kept in the target."),
        key("optional", Boolean, "Go on without it if its variable or file is missing."),
        only(),
    ];
    Record { either: &["env", "file", "command", "generate"], whole: true, ..Record::new("a secret", fields) }.shape()
}

fn volume() -> Shape {
    let fields = [key("size", Text, "Such as 5Gi."), was(), protect(), only()];
    Record { blocks: true, ..Record::new("a volume", fields) }.shape()
}

fn resource() -> Shape {
    let fields = [
        key("class", Text, "Its type, such as postgres.database."),
        key("provider", Text, "What makes it. By default, the class's default."),
        key("with", Any, "What to ask of the provider."),
        key("inputs", map(Text), "The resources that it is made from, by the provider's names for them."),
        was(),
        requires(),
        protect(),
        only(),
    ];
    Record { resets: Some(("provider", "with")), ..Record::new("a resource", fields) }.shape()
}

fn container(title: &'static str, more: impl IntoIterator<Item = Field>) -> Shape {
    let build = [
        key("context", Text, "The folder to build from."),
        key("dockerfile", Text, "Relative to the context. By default, Dockerfile."),
        key("target", Text, "The stage to build."),
        key("args", map(Text), "Values for ARG."),
    ];
    let mount = [
        key("volume", Text, "A volume, by name."),
        key("file", Text, "A file or folder, copied in."),
        key("text", Text, "A file with this text."),
        key("secret", Text, "A file with this secret, by name."),
        key(
            "temporary",
            Boolean,
            "An empty folder, shared with the init containers and sidecars that mount the same path.",
        ),
        key("readOnly", Boolean, "For a volume."),
    ];
    let build = Record { shorthand: Some("context"), ..Record::new("a build", build) };
    let either = &["volume", "file", "text", "secret", "temporary"];
    let mount = Record { either, whole: true, ..Record::new("a mount", mount) };
    let amounts =
        |title| Record::new(title, [key("cpu", Text, "Such as 0.5."), key("memory", Text, "Such as 512Mi.")]).shape();
    let fields = [
        key("image", Text, "The image to run."),
        key("build", build.shape(), "A folder with a Dockerfile, to build the image from."),
        key("entrypoint", Command, "Replaces the image's ENTRYPOINT, and drops its CMD."),
        key("command", Command, "Replaces the image's CMD."),
        key("platform", Text, "The image's platform, such as linux/amd64. By default, the target's."),
        key("workdir", Text, "Replaces the image's WORKDIR."),
        key("user", Text, "Replaces the image's USER."),
        key("env", map(Text), "Environment variables."),
        key("mounts", map(mount.shape()), "What stands at each path."),
        key("limits", amounts("limits"), "The most that it may use."),
        key("requests", amounts("requests"), "What is set aside for it."),
    ];
    Record { either: &["image", "build", "local"], blocks: true, ..Record::new(title, fields.into_iter().chain(more)) }
        .shape()
}

fn workload(title: &'static str, more: impl IntoIterator<Item = Field>) -> Shape {
    let named = |title| Shape::Named(Arc::new(container(title, [key("name", Text, "Its name, in a list.")])));
    let fields = [
        key("init", named("an init container"), "Containers that run to completion first, in order."),
        key("sidecars", named("a sidecar"), "Containers that run beside it, and share its localhost."),
        requires(),
        key("after", list(Text), "Entries, as KIND.NAME, that must have started first."),
        key("uses", list(Text), "Resources to list in resources.json, beside those that it refers to."),
        key("stopTimeout", Text, "How long it may take to stop before it is killed. By default, 10s."),
        key("timeout", Text, "How long it may take to be ready, or to complete. By default, 120s."),
        only(),
    ];
    container(title, fields.into_iter().chain(more))
}

fn service() -> Shape {
    let ingress = [
        key("host", Text, "The public host name."),
        key("path", Text, "The path prefix. By default, /."),
        key("class", Text, "The ingress class."),
        key("tls", Text, "true, or the name of the Secret that holds the certificate."),
        key("annotations", map(Text), "For the ingress controller."),
    ];
    let ingress = Record { shorthand: Some("host"), ..Record::new("an ingress", ingress) };
    let port = [
        key("port", Integer, "The port that the container listens on."),
        key("protocol", Text, "tcp (the default) or udp."),
        key("publish", Text, "A port on this machine, as PORT or ADDRESS:PORT. 0 is any free one."),
        key("ingress", ingress.shape(), "A public host name, on clusters."),
    ];
    let port = Record { shorthand: Some("port"), ..Record::new("a port", port) };
    let probe = [
        key("http", Text, "A path that must answer with a status from 200 to 399."),
        key("port", Text, "For http: the port's name. By default, the one named http, or else the first."),
        key("tcp", Text, "The name of a port that must accept connections."),
        key("exec", Command, "A program in the container that must exit with 0."),
        key("running", Boolean, "It must only stay up for 2 s."),
        key("healthcheck", Boolean, "On Docker, the image's HEALTHCHECK if it has one. Else as `running`."),
    ];
    let probe = Record {
        either: &["http", "tcp", "exec", "running", "healthcheck"],
        whole: true,
        ..Record::new("a probe", probe)
    }
    .shape();
    let fields = [
        key("ports", map(port.shape()), "The ports that it listens on, by name."),
        key("ready", probe.clone(), "How to tell that it serves."),
        key("live", probe, "How a cluster tells that it must be restarted."),
        key("replicas", Integer, "How many copies run. By default, 1."),
    ];
    workload("a service", fields)
}

fn entries() -> [Field; 6] {
    let op = [
        key("type", Text, "The op type, which chooses the executor."),
        key("spec", Any, "What that executor takes."),
        key("timeout", Text, "How long its waits may last. By default, 120s."),
        requires(),
        protect(),
        only(),
    ];
    let job = [
        key("manual", Boolean, "Run only when named to `shipway up`."),
        key("schedule", Text, "A cron schedule, on clusters."),
    ];
    [
        key("secrets", map(secret()), "Values that are never shown."),
        key("volumes", map(volume()), "Folders that keep their data."),
        key("resources", map(resource()), "Databases and other typed things that providers make."),
        key("jobs", map(workload("a job", job)), "Containers that run to completion, once per change of their inputs."),
        key("services", map(service()), "Containers that keep running."),
        key("ops", map(Record::new("an op", op).shape()), "Work for any registered executor."),
    ]
}

fn provider() -> Shape {
    let input = [
        key("class", Text, "The class that it must have."),
        key("default", Text, "The resource to use when it is not bound. It is made if it is not declared."),
    ];
    let step = container(
        "a step",
        [
            key("local", Command, "A program on this machine, in the place of a container."),
            key("timeout", Text, "How long it may run. By default, 120s."),
        ],
    );
    let fields = [
        key("class", Text, "The class of the resources that it makes."),
        key("with", Any, "The JSON Schema of a resource's `with`."),
        key("immutable", list(Text), "Keys of `with` that cannot change once the resource exists."),
        key("inputs", map(Record::new("an input", input).shape()), "The resources that it makes one from."),
        key("storedIn", Text, "The input that holds all of a resource's data."),
        key("prepare", step.clone(), "Runs when the plan is made, with no network, inputs or secrets."),
        key("ensure", step.clone(), "Makes the resource, or brings it up to date. It must be safe to repeat."),
        key("delete", step, "Deletes the resource and its data. It must be safe to repeat."),
        key("outputs", map(Text), "The outputs that do not come from the result of `ensure`."),
    ];
    Record::new("a provider", fields.into_iter().chain(entries())).shape()
}

fn manifests() -> Shape {
    let chart = [
        key("chart", Text, "A folder, an archive, an oci:// reference, or a name in `repo`."),
        key("repo", Text, "The URL of a chart repository."),
        key("version", Text, "The chart's version."),
        key("release", Text, "The release's name. By default, the entry's."),
        key("namespace", Text, "The release's namespace. By default, the deployment's."),
        key("values", Any, "The chart's values."),
        key("valuesFiles", list(Text), "Files of values, which `values` wins over."),
        key("kubeVersion", Text, "The Kubernetes version that the chart sees."),
        key("apiVersions", list(Text), "More API versions for the chart to see."),
        key("skipHooks", list(Text), "The names of hooks to leave out."),
    ];
    let fields = [
        key("path", Text, "A file or folder of Kubernetes objects."),
        key("kustomize", Text, "A folder for Kustomize to render."),
        key(
            "helm",
            Record { shorthand: Some("chart"), ..Record::new("a chart", chart) }.shape(),
            "A chart for Helm to render.",
        ),
        key("layer", Text, "runtime (the default) or infra."),
        key("key", Text, "Names it as an optional part, for --layers."),
        key("substitute", Boolean, "Fill in the references in its scalars."),
        key("force", Boolean, "Replace an object when an immutable field changes. By default, true."),
        key("prune", Boolean, "Delete an object that is no longer there. By default, true."),
        key("timeout", Text, "How long each object may take to be ready. By default, 120s."),
        requires(),
        protect(),
        only(),
    ];
    Record {
        either: &["path", "kustomize", "helm"],
        shorthand: Some("path"),
        ..Record::new("a manifests entry", fields)
    }
    .shape()
}

fn package() -> Shape {
    let fields = [
        key("from", Text, "oci://REGISTRY/NAME:TAG, or a folder."),
        key("parameters", map(Text), "Values for its parameters."),
        key("override", Any, "Merged over its stack."),
        key("trusted", Boolean, "Let it reach this machine."),
        key("key", Text, "The cosign key that must have signed it."),
        only(),
    ];
    Record { shorthand: Some("from"), ..Record::new("a package", fields) }.shape()
}

pub(crate) static OVERRIDE: LazyLock<Shape> = LazyLock::new(|| Record::new("an override", body()).shape());

/// What an override may change.
fn body() -> Vec<Field> {
    let class = [
        key(
            "outputs",
            map(Text),
            "Each output's type: string, integer, boolean or secret, with ? if it may be absent.",
        ),
        key("default", Text, "The provider of resources that name none."),
    ];
    let fields = [
        key("packages", map(package()), "Stacks that this one builds on."),
        key("manifests", map(manifests()), "Kubernetes objects, applied as written."),
        key("outputs", map(Text), "Values that `shipway output` prints."),
        key("classes", map(Record::new("a class", class).shape()), "Types of resources."),
        key("providers", map(provider()), "Ways to make resources."),
    ];
    entries().into_iter().chain(fields).collect()
}

pub(crate) static STACK: LazyLock<Shape> = LazyLock::new(|| {
    let parameter = [
        key("default", Text, "Its value where none is set. Without one, it is required."),
        key("description", Text, "What it is for."),
        key("secret", Boolean, "It takes only a reference to a secret."),
    ];
    let parameter = Record { shorthand: Some("default"), ..Record::new("a parameter", parameter) };
    let environment = [
        key("target", Text, "docker (the default) or kube."),
        key("context", Text, "The Docker or kubeconfig context."),
        key("namespace", Text, "The namespace, on clusters."),
        key("infraContext", Text, "The kubeconfig context for the infra layer. By default, `context`."),
        key("infraNamespace", Text, "The namespace for the infra layer. It is created if it is absent."),
        key("registry", Text, "Where built images go, for clusters."),
        key("pullSecret", Text, "The cluster's credential for the registry."),
        protect(),
        key("parameters", map(Text), "Values for the stack's parameters."),
        key("override", OVERRIDE.clone(), "Merged over the stack."),
    ];
    let fields = [
        key("name", Text, "The stack's name."),
        key("version", Text, "Its version, as a package."),
        key("variants", map(OVERRIDE.clone()), "Each is merged over the stack when --variant names it."),
        key(
            "program",
            Record::new("a program", [key("command", Command, "The program and its arguments.")]).shape(),
            "Registers more entries.",
        ),
        key("parameters", map(parameter.shape()), "Values that differ between environments or runs."),
        key(
            "environments",
            map(Record::new("an environment", environment).shape()),
            "Places to deploy to. A key may hold *.",
        ),
    ];
    Record::new("a stack file", fields.into_iter().chain(body())).shape()
});
