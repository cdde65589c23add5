"""The stack file's entries. `cargo xtask docs` writes this file from the JSON Schema."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

Text = str | int | float | bool

Build = TypedDict(
    "Build",
    {
        "args": "Mapping[str, Text]",
        "context": "Text",
        "dockerfile": "Text",
        "target": "Text",
    },
    total=False,
)

Chart = TypedDict(
    "Chart",
    {
        "apiVersions": "Sequence[Text] | str",
        "chart": "Text",
        "kubeVersion": "Text",
        "namespace": "Text",
        "release": "Text",
        "repo": "Text",
        "skipHooks": "Sequence[Text] | str",
        "values": "Any",
        "valuesFiles": "Sequence[Text] | str",
        "version": "Text",
    },
    total=False,
)

Class = TypedDict(
    "Class",
    {
        "default": "Text",
        "outputs": "Mapping[str, Text]",
    },
    total=False,
)

Generate = TypedDict(
    "Generate",
    {
        "bytes": "int | str",
        "format": "Text",
    },
    total=False,
)

Ingress = TypedDict(
    "Ingress",
    {
        "annotations": "Mapping[str, Text]",
        "class": "Text",
        "host": "Text",
        "path": "Text",
        "tls": "Text",
    },
    total=False,
)

InitContainer = TypedDict(
    "InitContainer",
    {
        "build": "Build | Text",
        "command": "Sequence[Text] | str",
        "docker": "Any",
        "entrypoint": "Sequence[Text] | str",
        "env": "Mapping[str, Text]",
        "image": "Text",
        "kube": "Any",
        "limits": "Limits",
        "mounts": "Mapping[str, Mount]",
        "name": "Text",
        "platform": "Text",
        "requests": "Requests",
        "user": "Text",
        "workdir": "Text",
    },
    total=False,
)

Input = TypedDict(
    "Input",
    {
        "class": "Text",
        "default": "Text",
    },
    total=False,
)

Job = TypedDict(
    "Job",
    {
        "after": "Sequence[Text] | str",
        "build": "Build | Text",
        "command": "Sequence[Text] | str",
        "docker": "Any",
        "entrypoint": "Sequence[Text] | str",
        "env": "Mapping[str, Text]",
        "image": "Text",
        "init": "Sequence[InitContainer] | Mapping[str, InitContainer]",
        "kube": "Any",
        "limits": "Limits",
        "manual": "bool | str",
        "mounts": "Mapping[str, Mount]",
        "only": "Sequence[Text] | str",
        "platform": "Text",
        "requests": "Requests",
        "requires": "Sequence[Text] | str",
        "schedule": "Text",
        "sidecars": "Sequence[Sidecar] | Mapping[str, Sidecar]",
        "stopTimeout": "Text",
        "timeout": "Text",
        "user": "Text",
        "uses": "Sequence[Text] | str",
        "workdir": "Text",
    },
    total=False,
)

Limits = TypedDict(
    "Limits",
    {
        "cpu": "Text",
        "memory": "Text",
    },
    total=False,
)

ManifestsEntry = TypedDict(
    "ManifestsEntry",
    {
        "force": "bool | str",
        "helm": "Chart | Text",
        "key": "Text",
        "kustomize": "Text",
        "layer": "Text",
        "only": "Sequence[Text] | str",
        "path": "Text",
        "protect": "bool | str",
        "prune": "bool | str",
        "requires": "Sequence[Text] | str",
        "substitute": "bool | str",
        "timeout": "Text",
    },
    total=False,
)

Mount = TypedDict(
    "Mount",
    {
        "file": "Text",
        "readOnly": "bool | str",
        "secret": "Text",
        "temporary": "bool | str",
        "text": "Text",
        "volume": "Text",
    },
    total=False,
)

Op = TypedDict(
    "Op",
    {
        "only": "Sequence[Text] | str",
        "protect": "bool | str",
        "requires": "Sequence[Text] | str",
        "spec": "Any",
        "timeout": "Text",
        "type": "Text",
    },
    total=False,
)

Package = TypedDict(
    "Package",
    {
        "from": "Text",
        "key": "Text",
        "only": "Sequence[Text] | str",
        "override": "Any",
        "parameters": "Mapping[str, Text]",
        "trusted": "bool | str",
    },
    total=False,
)

Port = TypedDict(
    "Port",
    {
        "ingress": "Ingress | Text",
        "port": "int | str",
        "protocol": "Text",
        "publish": "Text",
    },
    total=False,
)

Probe = TypedDict(
    "Probe",
    {
        "exec": "Sequence[Text] | str",
        "healthcheck": "bool | str",
        "http": "Text",
        "port": "Text",
        "running": "bool | str",
        "tcp": "Text",
    },
    total=False,
)

Provider = TypedDict(
    "Provider",
    {
        "class": "Text",
        "delete": "Step",
        "ensure": "Step",
        "immutable": "Sequence[Text] | str",
        "inputs": "Mapping[str, Input]",
        "jobs": "Mapping[str, Job]",
        "ops": "Mapping[str, Op]",
        "outputs": "Mapping[str, Text]",
        "prepare": "Step",
        "resources": "Mapping[str, Resource]",
        "secrets": "Mapping[str, Secret]",
        "services": "Mapping[str, Service]",
        "storedIn": "Text",
        "volumes": "Mapping[str, Volume]",
        "with": "Any",
    },
    total=False,
)

Requests = TypedDict(
    "Requests",
    {
        "cpu": "Text",
        "memory": "Text",
    },
    total=False,
)

Resource = TypedDict(
    "Resource",
    {
        "class": "Text",
        "inputs": "Mapping[str, Text]",
        "only": "Sequence[Text] | str",
        "protect": "bool | str",
        "provider": "Text",
        "requires": "Sequence[Text] | str",
        "was": "Text",
        "with": "Any",
    },
    total=False,
)

Secret = TypedDict(
    "Secret",
    {
        "command": "Sequence[Text] | str",
        "env": "Text",
        "file": "Text",
        "generate": "Generate",
        "key": "Text",
        "only": "Sequence[Text] | str",
        "optional": "bool | str",
    },
    total=False,
)

Service = TypedDict(
    "Service",
    {
        "after": "Sequence[Text] | str",
        "build": "Build | Text",
        "command": "Sequence[Text] | str",
        "docker": "Any",
        "entrypoint": "Sequence[Text] | str",
        "env": "Mapping[str, Text]",
        "image": "Text",
        "init": "Sequence[InitContainer] | Mapping[str, InitContainer]",
        "kube": "Any",
        "limits": "Limits",
        "live": "Probe",
        "mounts": "Mapping[str, Mount]",
        "only": "Sequence[Text] | str",
        "platform": "Text",
        "ports": "Mapping[str, Port | Text]",
        "ready": "Probe",
        "replicas": "int | str",
        "requests": "Requests",
        "requires": "Sequence[Text] | str",
        "sidecars": "Sequence[Sidecar] | Mapping[str, Sidecar]",
        "stopTimeout": "Text",
        "timeout": "Text",
        "user": "Text",
        "uses": "Sequence[Text] | str",
        "workdir": "Text",
    },
    total=False,
)

Sidecar = TypedDict(
    "Sidecar",
    {
        "build": "Build | Text",
        "command": "Sequence[Text] | str",
        "docker": "Any",
        "entrypoint": "Sequence[Text] | str",
        "env": "Mapping[str, Text]",
        "image": "Text",
        "kube": "Any",
        "limits": "Limits",
        "mounts": "Mapping[str, Mount]",
        "name": "Text",
        "platform": "Text",
        "requests": "Requests",
        "user": "Text",
        "workdir": "Text",
    },
    total=False,
)

Step = TypedDict(
    "Step",
    {
        "build": "Build | Text",
        "command": "Sequence[Text] | str",
        "docker": "Any",
        "entrypoint": "Sequence[Text] | str",
        "env": "Mapping[str, Text]",
        "image": "Text",
        "kube": "Any",
        "limits": "Limits",
        "local": "Sequence[Text] | str",
        "mounts": "Mapping[str, Mount]",
        "platform": "Text",
        "requests": "Requests",
        "timeout": "Text",
        "user": "Text",
        "workdir": "Text",
    },
    total=False,
)

Volume = TypedDict(
    "Volume",
    {
        "docker": "Any",
        "kube": "Any",
        "only": "Sequence[Text] | str",
        "protect": "bool | str",
        "size": "Text",
        "was": "Text",
    },
    total=False,
)
