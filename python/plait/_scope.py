"""Settings that a `with` block changes for the current thread."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class ScopeStack(threading.local, Generic[T]):
    """Each thread's open scopes, above a default of its own."""

    def __init__(self, make_default: Callable[[], T]) -> None:
        self._scopes = [make_default()]

    @property
    def current(self) -> T:
        return self._scopes[-1]

    def push(self, scope: T) -> None:
        self._scopes.append(scope)

    def pop(self) -> None:
        self._scopes.pop()


class CurrentScope(Generic[T]):
    """A class attribute that gives the innermost scope of a stack that is made later."""

    def __init__(self, stack: Callable[[], ScopeStack[T]]) -> None:
        self._stack = stack

    def __get__(self, instance: object, owner: type) -> T:
        return self._stack().current
