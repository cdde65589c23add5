"""Registering entries, and awaiting values."""

from __future__ import annotations

from . import types
from ._monitor import Monitor
from ._values import Reference, Secret


class Entry:
    """Something that is registered. Its attributes are references: `db.url`, `api.http.port`."""

    def __init__(self, identifier: str) -> None:
        self.id = identifier
        """As `requires` takes it."""

    def __getattr__(self, name: str) -> Reference:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Reference:
        return Reference(f"${{{self.id}.{name}}}")


class Stack:
    """The stack that this program is part of. As a context manager, it commits unless the block raises."""

    def __init__(self) -> None:
        self._monitor = Monitor()
        hello = self._monitor.call("hello", protocol=1)
        self.name: str = hello["stack"]
        self.environment: str = hello["environment"]
        self.parameters: dict[str, str] = hello["parameters"]
        self.preview: bool = hello["preview"]

    def __enter__(self) -> Stack:  # noqa: PYI034 (typing.Self needs Python 3.11)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.commit()

    def register(self, kind: str, name: str, spec: object) -> Entry:
        """Adds an entry of any kind, as the stack file would have it. It returns at once."""
        return Entry(self._monitor.call("register", kind=kind, name=name, spec=spec)["id"])

    def service(self, name: str, spec: types.Service) -> Entry:
        return self.register("services", name, spec)

    def job(self, name: str, spec: types.Job) -> Entry:
        return self.register("jobs", name, spec)

    def resource(self, name: str, spec: types.Resource) -> Entry:
        return self.register("resources", name, spec)

    def volume(self, name: str, spec: types.Volume | None = None) -> Entry:
        return self.register("volumes", name, spec or {})

    def manifests(self, name: str, spec: types.ManifestsEntry) -> Entry:
        return self.register("manifests", name, spec)

    def op(self, name: str, spec: types.Op) -> Entry:
        return self.register("ops", name, spec)

    def secret(self, name: str, spec: types.Secret) -> Reference:
        return Reference(f"${{{self.register('secrets', name, spec).id}}}")

    def output(self, name: str, value: types.Text | Secret) -> None:
        self.register("outputs", name, value)

    def wait(self, value: str) -> str | int | bool | Secret | None:
        """Deploys what `value` needs, and gives it. In a preview that cannot know it, gives None."""
        answer = self._monitor.call("await", value=value)
        if answer["known"] and answer["secret"]:
            return Secret(answer["value"], str(value))
        known: str | int | bool | None = answer.get("value")
        return known

    def commit(self) -> None:
        """Says that all is registered, so that what is not may be pruned."""
        self._monitor.call("commit")
