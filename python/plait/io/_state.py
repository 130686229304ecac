"""What the saved positions of all iterators have in common."""

from collections.abc import Mapping
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]

_VERSION = 1


def make_state(kind: str, setup: Mapping[str, Any], **position: Any) -> State:
    """`setup` holds what the position would be meaningless without, such as the size of the data.

    Its values must come back from JSON unchanged, so it has lists and no tuples.
    """
    return {"kind": kind, "version": _VERSION, "setup": dict(setup), **position}


def check_state(state: object, kind: str, setup: Mapping[str, Any]) -> None:
    """Raises unless `state` was made with this kind and setup."""
    if not isinstance(state, Mapping) or not {"kind", "version", "setup"} <= state.keys():
        raise ValueError(f"{kind}.set_state takes what get_state gave, got {state!r:.80}")
    if state["kind"] != kind:
        raise ValueError(f"the state is that of a {state['kind']}, not of a {kind}")
    if state["version"] != _VERSION:
        raise ValueError(f"the state has version {state['version']}, which needs a later Plait")
    for name, value in setup.items():
        if (saved := state["setup"].get(name)) != value:
            raise ValueError(
                f"the state is that of a {kind} with {name} = {saved!r}, but this has {value!r}"
            )
