"""Finds initializers, optimizers and metrics by name."""

import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

_Base = TypeVar("_Base")
Class = TypeVar("Class", bound=type)


class Registry(Generic[_Base]):
    """The subclasses of one base class, under names that ignore case."""

    def __init__(self, kind: str, base: type[_Base]) -> None:
        self._kind = kind
        self._base = base
        self.classes: dict[str, type[_Base]] = {}

    def add(self, klass: Class, name: str | None = None) -> Class:
        """Files `klass` under `name`, or else under its own name, and returns it."""
        if self._base not in getattr(klass, "__mro__", ()):
            raise TypeError(f"expected a subclass of {self._base.__name__}, got {klass!r}")
        key = (name or klass.__name__).lower()
        if self.classes.get(key, klass) is not klass:
            warnings.warn(f"{klass!r} replaces the {self._kind} named {key!r}", stacklevel=3)
        self.classes[key] = klass
        return klass

    def add_with_aliases(self, *aliases: str) -> Callable[[Class], Class]:
        """A decorator that files a class under its own name and under each alias."""

        def decorate(klass: Class) -> Class:
            for alias in aliases:
                self.add(klass, alias)
            return self.add(klass)

        return decorate

    def create(self, spec: object, /, *args: Any, **kwargs: Any) -> _Base:
        """Builds what `spec` describes. An instance describes itself.

        `spec` is otherwise a name, a pair `[name, arguments]`, a mapping of arguments that holds
        the name under this registry's kind, or either of the last two as JSON.
        """
        if isinstance(spec, self._base):
            if args or kwargs:
                raise ValueError(f"the {self._kind} is already built, so it takes no arguments")
            return spec
        match self._decode(spec):
            case str(name):
                return self._find(name)(*args, **kwargs)
            case [str(name), Mapping() as arguments]:
                return self._find(name)(*args, **arguments, **kwargs)
            case Mapping() as config if self._kind in config:
                arguments = dict(config)
                return self.create(arguments.pop(self._kind), *args, **arguments, **kwargs)
        raise TypeError(f"expected an instance of {self._base.__name__} or a name, got {spec!r}")

    def _decode(self, spec: object) -> object:
        if not (isinstance(spec, str) and spec.startswith(("[", "{"))):
            return spec
        try:
            return json.loads(spec)
        except json.JSONDecodeError as error:
            raise ValueError(f"the {self._kind} {spec!r} is not valid JSON: {error}") from None

    def _find(self, name: str) -> type[_Base]:
        if name.lower() not in self.classes:
            known = ", ".join(sorted(self.classes))
            raise ValueError(f"unknown {self._kind} {name!r}; the known ones are {known}")
        return self.classes[name.lower()]
