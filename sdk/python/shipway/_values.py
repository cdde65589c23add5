"""Values that stand for others."""

from __future__ import annotations


class Reference(str):
    """A value that Shipway fills in, such as `${resources.db.url}`.

    It is that text, so it composes into f-strings. An attribute or an item goes one step further.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> Reference:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.output(name)

    def output(self, name: str) -> Reference:
        """The same as an attribute, for a name that has a hyphen or that `str` has a method of."""
        return Reference(f"{self[:-1]}.{name}}}")


class Secret:
    """An awaited value that holds a secret. It does not print, and in a spec it stands as its reference."""

    __slots__ = ("_value", "reference")

    def __init__(self, value: object, reference: str) -> None:
        self._value = value
        self.reference = reference

    def reveal(self) -> str:
        return str(self._value)

    def __repr__(self) -> str:
        return "[secret]"

    def __format__(self, spec: str) -> str:
        # In an f-string for a spec, a mask would be deployed in the secret's place.
        return self.reference


def literal(text: str) -> str:
    """Text from elsewhere, made safe for a spec: nothing in it is taken for a reference."""
    return text.replace("${", "$${")
