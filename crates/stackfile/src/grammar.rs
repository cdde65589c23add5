//! The stack file's keys, stated once. Unknown keys, shorthands, overrides and the JSON Schema all follow from this.

use std::sync::{Arc, LazyLock};

use crate::shape::Shape::{Any, Boolean, Command, Integer, Text};
use crate::shape::{Field, Record, Replaces, Reset, Shape};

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
    key(
        "only",
        list(Text),
        "The entry exists only on these targets, and is left out on any other. By default it exists on all.",
    )
}

fn protect() -> Field {
    key("protect", Boolean, "If this is true, Shipway refuses to delete the data, even with `--delete-data`.")
}

fn was() -> Field {
    key("was", Text, "This is the entry's earlier name. The entry keeps the data that it had under that name.")
}

fn requires() -> Field {
    key(
        "requires",
        list(Text),
        "These entries must be ready, or have completed, before this one starts. Write each as `KIND.NAME`.",
    )
}

fn secret() -> Shape {
    let generate = [
        key(
            "bytes",
            Integer,
            "The secret is made from this many random bytes. The default is 32, and it cannot change later.",
        ),
        key(
            "format",
            Text,
            "The bytes are written as `hex`, `base64` or `base32`. The default is `hex`, and it cannot change later.",
        ),
    ];
    let fields = [
        key("env", Text, "Shipway reads the secret from this environment variable."),
        key("file", Text, "Shipway reads the secret from this file."),
        key("key", Text, "Shipway reads `file` as a `.env` file, and takes the secret from this variable in it."),
        key("command", Command, "Shipway runs this program, and takes what it prints as the secret."),
        key(
            "generate",
            Record::new("generate", generate).shape(),
            "Shipway makes a random secret once, and keeps it in the target.",
        ),
        key(
            "optional",
            Boolean,
            "If this is true, the secret may be missing. A variable or mount that holds it is then left out.",
        ),
        only(),
    ];
    Record::new("a secret", fields).one_of(&["env", "file", "command", "generate"], Replaces::TheWholeRecord).shape()
}

fn volume() -> Shape {
    let fields = [
        key(
            "size",
            Text,
            "The volume has this size on a cluster, such as `5Gi`. The default is 1Gi. Docker does not apply it.",
        ),
        was(),
        protect(),
        only(),
    ];
    Record::new("a volume", fields).with_blocks().shape()
}

fn resource() -> Shape {
    let fields = [
        key("class", Text, "The class is the resource's type, such as `postgres.database`. It is required."),
        key("provider", Text, "This provider makes the resource. By default, the class's default provider does."),
        key("with", Any, "These settings go to the provider, which says which ones it takes."),
        key(
            "inputs",
            map(Text),
            "The resource is made from these other resources. Each key is the provider's name for an input, and its \
             value is the name of a resource.",
        ),
        was(),
        requires(),
        protect(),
        only(),
    ];
    Record::new("a resource", fields).with_reset(Reset { changed: "provider", dropped: "with" }).shape()
}

fn build() -> Shape {
    let fields = [
        key("context", Text, "The image is built from this folder. By default it is the stack file's folder."),
        key(
            "dockerfile",
            Text,
            "This is the path of the Dockerfile, relative to the context. The default is `Dockerfile`.",
        ),
        key("target", Text, "Shipway builds this stage of the Dockerfile."),
        key("args", map(Text), "These are the values of the Dockerfile's `ARG`s. They cannot hold a secret."),
    ];
    Record::new("a build", fields).short_for("context").shape()
}

fn mount() -> Shape {
    let fields = [
        key("volume", Text, "The volume of this name is mounted. It starts empty, and any user can write to it."),
        key(
            "file",
            Text,
            "A read-only copy of this file or folder is mounted. Links are followed, and the executable bit is kept.",
        ),
        key("text", Text, "A read-only file with this text is mounted. The text may hold references."),
        key("secret", Text, "A read-only file that holds the secret of this name is mounted."),
        key(
            "temporary",
            Boolean,
            "If this is true, an empty folder is mounted. The init containers and sidecars that mount the same path \
             share it.",
        ),
        key("readOnly", Boolean, "If this is true, the container cannot write to the volume. It goes with `volume`."),
    ];
    Record::new("a mount", fields)
        .one_of(&["volume", "file", "text", "secret", "temporary"], Replaces::TheWholeRecord)
        .shape()
}

fn amounts(title: &'static str) -> Shape {
    let fields = [
        key("cpu", Text, "This is a number of processors, such as `2`, `0.5` or `500m`."),
        key("memory", Text, "This is an amount of memory, such as `512Mi`."),
    ];
    Record::new(title, fields).shape()
}

/// The keys of every container, and `more`.
fn container(title: &'static str, more: impl IntoIterator<Item = Field>) -> Shape {
    let fields = [
        key("image", Text, "The container runs this image. Give either `image` or `build`."),
        key(
            "build",
            build(),
            "Shipway builds the image from a Dockerfile. A path alone is short for `{ context: PATH }`.",
        ),
        key(
            "entrypoint",
            Command,
            "This replaces the image's `ENTRYPOINT`, and drops its `CMD`. It is a list of words, or one line that is \
             split into words. No shell runs it.",
        ),
        key(
            "command",
            Command,
            "This replaces the image's `CMD`. It is a list of words, or one line that is split into words. No shell \
             runs it.",
        ),
        key(
            "platform",
            Text,
            "The image is pulled or built for this platform, such as `linux/amd64`. The default is the target's.",
        ),
        key("workdir", Text, "This replaces the image's `WORKDIR`."),
        key("user", Text, "This replaces the image's `USER`. A cluster takes it only as `UID` or `UID:GID`."),
        key(
            "env",
            map(Text),
            "The container gets these environment variables. A variable is left out if its whole value is an optional \
             secret or output that is not set.",
        ),
        key("mounts", map(mount()), "Each key is a path in the container, and its value says what is mounted there."),
        key("limits", amounts("limits"), "The container may use at most this much processor time and memory."),
        key("requests", amounts("requests"), "This much processor time and memory is set aside for the container."),
    ];
    Record::new(title, fields.into_iter().chain(more))
        .one_of(&["image", "build", "local"], Replaces::TheOtherKeys)
        .with_blocks()
        .shape()
}

fn workload(title: &'static str, more: impl IntoIterator<Item = Field>) -> Shape {
    let named = |title| {
        Shape::Named(Arc::new(container(
            title,
            [key("name", Text, "This names the container where it stands in a list. In a map, its key names it.")],
        )))
    };
    let fields = [
        key(
            "init",
            named("an init container"),
            "These containers run to completion, in order, before the main container starts.",
        ),
        key("sidecars", named("a sidecar"), "These containers run beside the main container, and share its localhost."),
        requires(),
        key(
            "after",
            list(Text),
            "These entries must have started before this one starts, but need not be ready. Write each as \
             `KIND.NAME`.",
        ),
        key(
            "uses",
            list(Text),
            "These resources are listed in the container's `resources.json`, beside those that it refers to.",
        ),
        key("stopTimeout", Text, "The container may take this long to stop, and is then killed. The default is 10s."),
        key(
            "timeout",
            Text,
            "A service may take this long to be ready, and a job this long to complete. The default is `--timeout`, \
             or else 120s.",
        ),
        only(),
    ];
    container(title, fields.into_iter().chain(more))
}

fn ingress() -> Shape {
    let fields = [
        key("host", Text, "Requests for this public host name go to the port. It is required."),
        key("path", Text, "Only requests whose path has this prefix go to the port. The default is `/`."),
        key("class", Text, "The Ingress has this ingress class."),
        key("tls", Text, "This turns TLS on. Write `true`, or the name of the Secret that holds the certificate."),
        key("annotations", map(Text), "The Ingress gets these annotations, for the ingress controller to read."),
    ];
    Record::new("an ingress", fields).short_for("host").shape()
}

fn port() -> Shape {
    let fields = [
        key("port", Integer, "The container listens on this port. It is required."),
        key("protocol", Text, "The protocol is `tcp` or `udp`. The default is `tcp`."),
        key(
            "publish",
            Text,
            "You reach the port from this machine at this `PORT` or `ADDRESS:PORT`. The default address is 127.0.0.1, \
             and port 0 means any free port. On a cluster, `shipway forward` listens there.",
        ),
        key(
            "ingress",
            ingress(),
            "On a cluster, this gives the port a public host name. A name alone is short for `{ host: NAME }`.",
        ),
    ];
    Record::new("a port", fields).short_for("port").shape()
}

fn probe() -> Shape {
    let fields = [
        key("http", Text, "A request for this path must be answered with a status from 200 to 399."),
        key(
            "port",
            Text,
            "The `http` request goes to the port of this name. By default it goes to the port named `http`, or else \
             to the first.",
        ),
        key("tcp", Text, "The port of this name must accept connections."),
        key("exec", Command, "This command runs in the container, and must exit with 0."),
        key("running", Boolean, "If this is true, the process only has to stay up for 2 s."),
        key(
            "healthcheck",
            Boolean,
            "If this is true, the image's `HEALTHCHECK` must pass on Docker. On a cluster, or if the image has none, \
             it means the same as `running`.",
        ),
    ];
    Record::new("a probe", fields)
        .one_of(&["http", "tcp", "exec", "running", "healthcheck"], Replaces::TheWholeRecord)
        .shape()
}

fn service() -> Shape {
    let fields = [
        key(
            "ports",
            map(port()),
            "The service listens on these ports, each of which has a name. A number alone is short for `{ port: \
             NUMBER }`.",
        ),
        key(
            "ready",
            probe(),
            "The service is ready when this probe passes. Without it, the first TCP port must accept connections. \
             With no port, the process must stay up for 2 s.",
        ),
        key(
            "live",
            probe(),
            "This is a liveness probe. When it fails three times in a row, a cluster restarts the container. It takes \
             `http`, `tcp` or `exec`, as `ready` does. Docker does not apply it.",
        ),
        key(
            "replicas",
            Integer,
            "This many copies of the service run. The default is 1, and a service with a volume cannot have more.",
        ),
    ];
    workload("a service", fields)
}

fn job() -> Shape {
    let fields = [
        key("manual", Boolean, "If this is true, the job runs only when you name it, as in `shipway up NAME`."),
        key(
            "schedule",
            Text,
            "On a cluster, the job is a CronJob with this schedule of five cron fields. On Docker the job is manual.",
        ),
    ];
    workload("a job", fields)
}

fn op() -> Shape {
    let fields = [
        key(
            "type",
            Text,
            "The type, such as `http-check`, chooses the executor that carries out the op. It is required.",
        ),
        key("spec", Any, "These settings go to the executor, which says which ones it takes."),
        key("timeout", Text, "Each wait of the op may last this long. The default is `--timeout`, or else 120s."),
        requires(),
        protect(),
        only(),
    ];
    Record::new("an op", fields).shape()
}

/// The sections that a stack and a provider both have.
fn entries() -> [Field; 6] {
    [
        key(
            "secrets",
            map(secret()),
            "A secret is a value that Shipway masks in plans and logs. Each entry says where its value comes \
             from.",
        ),
        key(
            "volumes",
            map(volume()),
            "A volume is a folder that keeps its data until you delete it with `--delete-data`.",
        ),
        key("resources", map(resource()), "A resource is a database or another typed thing that a provider makes."),
        key(
            "jobs",
            map(job()),
            "A job is a container that runs to completion. It runs again when its image, command, variables, mounts \
             or resources change.",
        ),
        key("services", map(service()), "A service is a container that keeps running."),
        key("ops", map(op()), "An op is a piece of work for the executor that is registered for its type."),
    ]
}

fn provider() -> Shape {
    let input = [
        key("class", Text, "The input must be a resource of this class. It is required."),
        key(
            "default",
            Text,
            "The resource of this name is the input unless `inputs` names another. If the stack does not declare it, \
             it is made once for the whole deployment.",
        ),
    ];
    let step = container(
        "a step",
        [
            key(
                "local",
                Command,
                "The step runs this program on this machine, in the place of a container. It then takes only `env` \
                 and `timeout`.",
            ),
            key("timeout", Text, "The step may run for this long. The default is `--timeout`, or else 120s."),
        ],
    );
    let fields = [
        key("class", Text, "The provider makes resources of this class. It is required."),
        key("with", Any, "A resource's `with` must fit this JSON Schema. The schema's defaults are filled in."),
        key("immutable", list(Text), "These keys of `with` cannot change once the resource exists."),
        key(
            "inputs",
            map(Record::new("an input", input).shape()),
            "The provider needs these other resources to make one of its own.",
        ),
        key(
            "storedIn",
            Text,
            "The input of this name holds all of a resource's data. When that input is deleted too, `delete` is \
             skipped.",
        ),
        key("prepare", step.clone(), "This step runs when the plan is made. It gets no network, inputs or secrets."),
        key(
            "ensure",
            step.clone(),
            "This step makes the resource, or brings it up to date. It must be safe to repeat.",
        ),
        key("delete", step, "This step deletes the resource and its data. It must be safe to repeat."),
        key(
            "outputs",
            map(Text),
            "The provider states these outputs itself. The others come from the results of its steps.",
        ),
    ];
    Record::new("a provider", fields.into_iter().chain(entries())).shape()
}

fn manifests() -> Shape {
    let chart = [
        key(
            "chart",
            Text,
            "The chart is a folder, an archive, an `oci://` reference, or a name in `repo`. It is required.",
        ),
        key("repo", Text, "Helm fetches the chart from the repository at this URL."),
        key("version", Text, "Helm fetches this version of the chart."),
        key("release", Text, "The release has this name. The default is the entry's name."),
        key("namespace", Text, "The release has this namespace. The default is the deployment's namespace."),
        key("values", Any, "The chart is rendered with these values."),
        key(
            "valuesFiles",
            list(Text),
            "The chart is rendered with the values in these files. `values` wins over them.",
        ),
        key("kubeVersion", Text, "The chart sees this version of Kubernetes."),
        key("apiVersions", list(Text), "The chart sees these API versions too."),
        key("skipHooks", list(Text), "The hooks of these names are left out."),
    ];
    let fields = [
        key(
            "path",
            Text,
            "The objects come from this file, or from the `.yaml`, `.yml` and `.json` files in and below this folder.",
        ),
        key(
            "kustomize",
            Text,
            "The objects come from this folder, as `kustomize` renders it. If that program is missing, `kubectl` \
             renders it.",
        ),
        key(
            "helm",
            Record::new("a chart", chart).short_for("chart").shape(),
            "The objects come from this chart, as `helm template` renders it. Text alone is short for `{ chart: TEXT \
             }`.",
        ),
        key("layer", Text, "The objects belong to the layer `runtime` or `infra`. The default is `runtime`."),
        key("key", Text, "This names the entry as an optional part, which `--layers` selects as it does a layer."),
        key(
            "substitute",
            Boolean,
            "If this is true, references inside the objects' scalars are filled in. Any other `${a.b}` stays as it \
             is. A secret may go only into a Secret's data.",
        ),
        key(
            "force",
            Boolean,
            "Shipway replaces an object when an immutable field changes. If this is false, it refuses the change.",
        ),
        key(
            "prune",
            Boolean,
            "Shipway deletes an object that has left the entry. If this is false, the object stays, also through \
             `down`.",
        ),
        key("timeout", Text, "Each object may take this long to be ready. The default is `--timeout`, or else 120s."),
        requires(),
        protect(),
        only(),
    ];
    Record::new("a manifests entry", fields)
        .one_of(&["path", "kustomize", "helm"], Replaces::TheOtherKeys)
        .short_for("path")
        .shape()
}

fn package() -> Shape {
    let fields = [
        key("from", Text, "The package comes from `oci://REGISTRY/NAME:TAG`, or from a folder. It is required."),
        key(
            "parameters",
            map(Text),
            "These are the values of the package's parameters. They may hold references to this stack's entries.",
        ),
        key(
            "override",
            Any,
            "This is merged over the package's stack. References in it mean the package's entries, and paths mean \
             this stack's files.",
        ),
        key(
            "trusted",
            Boolean,
            "If this is true, the package may reach this machine, for example to run a program or read a file.",
        ),
        key("key", Text, "`cosign verify` must find the package signed with this key. No transparency log is asked."),
        only(),
    ];
    Record::new("a package", fields).short_for("from").shape()
}

pub(crate) static OVERRIDE: LazyLock<Shape> = LazyLock::new(|| Record::new("an override", overridable()).shape());

/// What an override may change.
fn overridable() -> Vec<Field> {
    let class = [
        key(
            "outputs",
            map(Text),
            "Each resource of the class has these outputs. An output's type is `string`, `integer`, `boolean` or \
             `secret`, followed by `?` if it may be absent.",
        ),
        key("default", Text, "This provider makes the resources of the class that name no provider."),
    ];
    let fields = [
        key(
            "packages",
            map(package()),
            "A package is another stack that this one builds on. Text alone is short for `{ from: TEXT }`.",
        ),
        key(
            "manifests",
            map(manifests()),
            "Manifests are Kubernetes objects that are applied as written. A path alone is short for `{ path: PATH \
             }`.",
        ),
        key("outputs", map(Text), "`shipway output` prints these values. They may hold references."),
        key(
            "classes",
            map(Record::new("a class", class).shape()),
            "A class is a type of resource. It says which outputs such a resource has.",
        ),
        key("providers", map(provider()), "A provider makes the resources of one class."),
    ];
    entries().into_iter().chain(fields).collect()
}

fn parameter() -> Shape {
    let fields = [
        key(
            "default",
            Text,
            "The parameter has this value unless another is set. Without a default, each run needs a value.",
        ),
        key("description", Text, "This tells the reader what the parameter is for."),
        key("secret", Boolean, "If this is true, the parameter takes only a reference to a secret."),
    ];
    Record::new("a parameter", fields).short_for("default").shape()
}

fn environment() -> Shape {
    let fields = [
        key("target", Text, "The environment deploys to {targets}. The default is {default target}."),
        key(
            "context",
            Text,
            "This Docker or kubeconfig context says which engine or cluster to use. An environment on a cluster \
             requires it.",
        ),
        key(
            "namespace",
            Text,
            "On a cluster, the deployment is in this namespace. The default is `STACK-ENV`, or `STACK` in the \
             environment `local`.",
        ),
        key(
            "infraContext",
            Text,
            "Manifests of the infra layer go to this kubeconfig context. The default is `context`.",
        ),
        key(
            "infraNamespace",
            Text,
            "Manifests of the infra layer go to this namespace. It is created if it is absent.",
        ),
        key("registry", Text, "Shipway pushes the images that it builds for a cluster to this registry."),
        key("pullSecret", Text, "The cluster pulls from the registry with the Secret of this name."),
        protect(),
        key(
            "parameters",
            map(Text),
            "The stack's parameters have these values in this environment. `--set` wins over them.",
        ),
        key("override", OVERRIDE.clone(), "This is merged over the stack in this environment."),
    ];
    Record::new("an environment", fields).shape()
}

pub(crate) static STACK: LazyLock<Shape> = LazyLock::new(|| {
    let fields = [
        key("name", Text, "This is the stack's name. It is required."),
        key("version", Text, "The stack has this version when it is pushed as a package."),
        key("variants", map(OVERRIDE.clone()), "A variant is merged over the stack when `--variant` names it."),
        key(
            "program",
            Record::new(
                "a program",
                [key("command", Command, "Shipway runs this command in the stack's folder. It is required.")],
            )
            .shape(),
            "This program adds more entries to the stack.",
        ),
        key(
            "parameters",
            map(parameter()),
            "A parameter is a value that differs between environments or runs. A value alone is short for `{ default: \
             VALUE }`.",
        ),
        key(
            "environments",
            map(environment()),
            "An environment is a place to deploy to, with its own settings. A key that holds `*` is a pattern.",
        ),
    ];
    Record::new("a stack file", fields.into_iter().chain(overridable())).shape()
});
